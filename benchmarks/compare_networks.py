"""Compares weft with onnxruntime on ONNX models: accuracy, speed, time to ready and peak memory.

Each side runs in a fresh process for each round, and they take turns. weft is a side twice: by default and exact.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from report import CAP, Table, capped_mean
from sides import huge_page_mode, with_huge_pages

Figures = dict[str, float]
PEER = [sys.executable, str(Path(__file__).with_name("onnxruntime_network.py"))]
TOLERANCE = 1e-4
# A last bit can move a quantized value by a whole step, so two right results differ by some of their error.
QUANTIZED_SLACK = 1.25


@dataclass
class Model:
    file: Path
    inputs: list[str]
    group: str
    float_model: Path | None


def open_model(file: Path) -> Model:
    facts = json.loads(file.with_suffix(".json").read_text())
    inputs = [f"--input={file.with_name(name)}" for name in facts["inputs"]]
    float_model = file.with_name(facts["float_model"]) if "float_model" in facts else None
    return Model(file, inputs, facts["group"], float_model)


def check(model: Model, source: list[str], weft: str, options: Sequence[str] = ()) -> str:
    """The relative L2 error of the worst output: from onnxruntime's, or for a quantized model from its float one."""
    with tempfile.TemporaryDirectory() as folder:
        peer = [*PEER, *source, *([f"--float-model={model.float_model}"] if model.float_model else [])]
        for mode in ("inexact", "exact"):
            run = [weft, "run", *source, *options, f"--{mode}", "--output-dir", f"{folder}/{mode}"]
            subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
            peer.append(f"--check={folder}/{mode}")
        errors = json.loads(subprocess.check_output(peer))
    ours, theirs = errors["weft"], errors["onnxruntime"]
    most = max(TOLERANCE, QUANTIZED_SLACK * theirs)
    if not ours <= most:
        sys.exit(f"{model.file}: the error is {ours:.1e} in relative L2, and at most {most:.1e} is allowed")
    return f"{ours:.2e} / {theirs:.2e}" if model.float_model else f"{ours:.1e}"


def time_weft(command: list[str]) -> Figures:
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout
    text = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    line = json.loads(text)
    # Compiling starts with reading the file.
    ready = (line["compile_ms"] + line["bind_ms"]) / 1e3
    return {"ms": line["median_us"] / 1e3, "ready": ready, "mib": usage.ru_maxrss / 1024}


def compare(source: list[str], arguments: argparse.Namespace) -> tuple[Figures, Figures, Figures]:
    """The medians of weft, of weft with inexact algorithms off, and of onnxruntime."""
    timed = [*source, f"--seconds={arguments.seconds}"]
    bench = [arguments.weft, "bench", *timed, "--json"]
    ours, exact, theirs = [], [], []
    for _ in range(arguments.rounds):
        theirs.append(json.loads(subprocess.check_output([*PEER, *timed], env=os.environ | with_huge_pages({}))))
        with tempfile.TemporaryDirectory() as cache:
            cold = time_weft([*bench, f"--cache={cache}"])
            warm = time_weft([arguments.weft, "bench", *source, "--json", "--seconds=0.01", f"--cache={cache}"])
        ours.append(cold | {"warm": warm["ready"]})
        exact.append(time_weft([*bench, "--exact"]))

    def medians(rounds: list[Figures]) -> Figures:
        return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}

    return medians(ours), medians(exact), medians(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the models; by default, all in the folder")
    parser.add_argument("--folder", type=Path, default=Path(), help="holds NAME.onnx, its inputs and NAME.json")
    parser.add_argument("--weft", default="weft", help="the command")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    known = sorted(file.stem for file in arguments.folder.glob("*.json"))
    names = arguments.names or known
    if not names or not set(names) <= set(known):
        parser.error(f"the models in {arguments.folder} are: {', '.join(known) or 'none'}")
    models = sorted((open_model(arguments.folder / f"{name}.onnx") for name in names), key=lambda model: model.group)

    print(f"onnxruntime {version('onnxruntime')}, {arguments.threads} threads.")
    print(f"Transparent huge pages: {huge_page_mode()}. Pairs are weft / onnxruntime.\n")
    headings = [
        "model",
        "relative L2",
        "milliseconds",
        "exact ms",
        "ratio",
        "exact ratio",
        "seconds to ready",
        "with a warm cache",
        "peak MiB",
    ]
    table = Table(headings, max(map(len, names)))
    print(table.head())
    ratios: dict[str, list[float]] = {}
    for model in models:
        source = [str(model.file), *model.inputs, f"--threads={arguments.threads}"]
        error = check(model, source, arguments.weft)
        ours, exact, peer = compare(source, arguments)
        cells = [model.file.stem, error, f"{ours['ms']:.2f} / {peer['ms']:.2f}", f"{exact['ms']:.2f}"]
        for mode, side in (("default", ours), ("exact", exact)):
            ratio = peer["ms"] / side["ms"]
            ratios.setdefault(f"{model.group}, {mode}", []).append(ratio)
            cells.append(f"{ratio:.2f}")
        cells += [f"{ours['ready']:.2f} / {peer['ready']:.2f}", f"{ours['warm']:.2f}"]
        cells.append(f"{ours['mib']:.0f} / {peer['mib']:.0f}")
        print(table.row(cells), flush=True)
    print(f"\nMeans are geometric, with no model counted above {CAP:g}x.")
    for name, values in ratios.items():
        print(
            f"{name}: mean {capped_mean(values):.2f}, median {statistics.median(values):.2f}, worst {min(values):.2f}."
        )


if __name__ == "__main__":
    main()
