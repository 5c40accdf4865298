"""Compares weft with onnxruntime on ONNX models: accuracy, speed, time to ready and peak memory.

Each side runs in a fresh process for each round, and the two take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

Figures = dict[str, float]
TOLERANCE = 1e-4


def peak_kib() -> int:
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)


def time_onnxruntime(model: Path, arguments: argparse.Namespace) -> Figures:
    # NumPy and onnxruntime are imported here, so that the memory which only Python needs can be left out.
    import numpy as np

    x = np.load(model.with_suffix(".npy"))
    python_kib = peak_kib()
    import onnxruntime as ort

    start = time.perf_counter()
    options = ort.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    ready = time.perf_counter() - start

    source, result = session.get_inputs()[0].name, session.get_outputs()[0].name
    expected = session.run(None, {source: x})[0].astype(np.float64)
    error = np.linalg.norm(np.load(arguments.check) - expected) / np.linalg.norm(expected)
    binding = session.io_binding()
    binding.bind_ortvalue_input(source, ort.OrtValue.ortvalue_from_numpy(x))
    binding.bind_ortvalue_output(result, ort.OrtValue.ortvalue_from_shape_and_type(expected.shape, np.float32))
    times: list[float] = []
    while len(times) < 2 or sum(times) < arguments.seconds:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
    median = statistics.median(times[max(1, len(times) // 4) :])
    return {"ms": median * 1e3, "ready": ready, "mib": (peak_kib() - python_kib) / 1024, "error": float(error)}


def time_weft(command: list[str]) -> Figures:
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout
    text = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    line = json.loads(text)
    ready = (line["compile_ms"] + line["bind_ms"]) / 1e3
    return {"ms": line["median_us"] / 1e3, "ready": ready, "mib": usage.ru_maxrss / 1024}


def compare(model: Path, arguments: argparse.Namespace) -> tuple[Figures, Figures]:
    source = [str(model), "--input", str(model.with_suffix(".npy")), f"--threads={arguments.threads}"]
    timing = [f"--seconds={arguments.seconds}"]
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        run = [arguments.weft, "run", *source, "--inexact", "--output-dir", folder]
        subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
        peer = [sys.executable, __file__, str(model), f"--check={folder}/output_0.npy", source[-1], *timing]
        for _ in range(arguments.rounds):
            theirs.append(json.loads(subprocess.check_output(peer)))
            if not theirs[-1]["error"] <= TOLERANCE:
                sys.exit(f"{model}: the results differ by {theirs[-1]['error']:.1e} in relative L2")
            ours.append(time_weft([arguments.weft, "bench", *source, "--json", *timing]))

    def medians(rounds: list[Figures]) -> Figures:
        return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}

    return medians(ours), medians(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="each with its input beside it, as NAME.npy")
    parser.add_argument("--weft", default="weft", help="the command")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--check", help=argparse.SUPPRESS)  # be onnxruntime's side, and compare with this result
    arguments = parser.parse_args()
    if arguments.check:
        print(json.dumps(time_onnxruntime(arguments.models[0], arguments)))
        return

    print(f"onnxruntime {version('onnxruntime')}, {arguments.threads} threads. Pairs are weft / onnxruntime.\n")
    print("| model | relative L2 | ms | speed-up | seconds to ready | peak MiB |\n|---|--:|--:|--:|--:|--:|")
    ratios = []
    for model in arguments.models:
        a, b = compare(model, arguments)
        ratios.append(b["ms"] / a["ms"])
        print(
            f"| {model.stem} | {b['error']:.1e} | {a['ms']:.2f} / {b['ms']:.2f} | {ratios[-1]:.2f} "
            f"| {a['ready']:.2f} / {b['ready']:.2f} | {a['mib']:.0f} / {b['mib']:.0f} |",
            flush=True,
        )
    print(f"\nSpeed-up: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
