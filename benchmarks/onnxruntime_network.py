"""onnxruntime's side of compare_networks.py: times a model, or with --check measures errors. It prints JSON."""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np


def peak_kib() -> int:
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)


def open_session(model: Path, threads: int) -> Any:  # noqa: ANN401
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(session: Any, inputs: list[Any]) -> list[Any]:  # noqa: ANN401
    return list(session.run(None, {slot.name: x for slot, x in zip(session.get_inputs(), inputs, strict=True)}))


def measure_errors(arguments: argparse.Namespace, inputs: list[Any]) -> dict[str, float]:
    theirs = run(open_session(arguments.model, arguments.threads), inputs)
    expected = run(open_session(arguments.float_model, arguments.threads), inputs) if arguments.float_model else theirs

    def worst(outputs: list[Any]) -> float:
        pairs = zip(outputs, (y.astype(np.float64) for y in expected), strict=True)
        return float(np.max([np.linalg.norm(x - y) / np.linalg.norm(y) for x, y in pairs]))

    ours = [[np.load(folder / f"output_{i}.npy") for i in range(len(expected))] for folder in arguments.check]
    return {"weft": float(np.max([worst(outputs) for outputs in ours])), "onnxruntime": worst(theirs)}


def measure_time(arguments: argparse.Namespace, inputs: list[Any]) -> dict[str, float]:
    # Loading onnxruntime counts for memory, and what Python and NumPy hold does not.
    python_kib = peak_kib()
    import onnxruntime as ort

    start = time.perf_counter()
    session = open_session(arguments.model, arguments.threads)
    ready = time.perf_counter() - start

    binding = session.io_binding()
    for slot, x in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_ortvalue_input(slot.name, ort.OrtValue.ortvalue_from_numpy(x))
    for slot, y in zip(session.get_outputs(), run(session, inputs), strict=True):
        binding.bind_ortvalue_output(slot.name, ort.OrtValue.ortvalue_from_numpy(y))
    times: list[float] = []
    while len(times) < 2 or sum(times) < arguments.seconds:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
    median = statistics.median(times[max(1, len(times) // 4) :])
    return {"ms": median * 1e3, "ready": ready, "mib": (peak_kib() - python_kib) / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", action="append", type=Path, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--check", action="append", type=Path, help="a folder with weft's outputs")
    parser.add_argument("--float-model", type=Path, help="what a quantized model's errors are measured from")
    arguments = parser.parse_args()
    measure = measure_errors if arguments.check else measure_time
    print(json.dumps(measure(arguments, [np.load(file) for file in arguments.input])))


if __name__ == "__main__":
    main()
