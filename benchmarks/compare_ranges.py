"""Compares one kernel for a range of sentence lengths with kernels for single lengths.

At each length, and at the ends of the range, its result is first checked against onnxruntime's. The two sides then
run in fresh processes, and take turns.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from compare_networks import check, open_model, time_weft
from report import Table

DIMENSION = "sequence_length"
LEAST, MOST = 1, 512


def write_sentence(folder: Path, length: int) -> list[str]:
    """Seeded tokens, a mask that hides none, and their types."""
    tokens = np.random.default_rng(length).integers(1000, 30000, (1, length))
    files = [folder / f"{length}.input_{i}.npy" for i in range(3)]
    for file, values in zip(files, (tokens, np.ones_like(tokens), np.zeros_like(tokens)), strict=True):
        np.save(file, values)
    return [f"--input={file}" for file in files]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=["minilm", "minilm_quantized"])
    parser.add_argument("--folder", type=Path, required=True, help="where export_networks.py has put them")
    parser.add_argument("--weft", default="weft", help="the command")
    parser.add_argument("--lengths", type=int, nargs="+", default=[LEAST, 16, 37, 128, MOST])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    ranged = [f"--dim={DIMENSION}={LEAST}:{MOST}"]
    print(f"{arguments.threads} threads. Pairs are the kernel for {LEAST} to {MOST} / the one for that length.\n")
    table = Table(["model", "length", "relative L2", "milliseconds", "speed", "seconds to ready"], 16)
    print(table.head())
    for name in arguments.names:
        model = open_model(arguments.folder / f"{name}.onnx")
        for length in arguments.lengths:
            with tempfile.TemporaryDirectory() as folder:
                source = [str(model.file), *write_sentence(Path(folder), length), f"--threads={arguments.threads}"]
                error = check(model, source, arguments.weft, ranged)
                bench = [arguments.weft, "bench", *source, "--json", f"--seconds={arguments.seconds}"]
                rounds = [(time_weft(bench + ranged), time_weft(bench)) for _ in range(arguments.rounds)]
            ms, ready = (
                [statistics.median(pair[i][key] for pair in rounds) for i in (0, 1)] for key in ("ms", "ready")
            )
            cells = [name, str(length), error, f"{ms[0]:.2f} / {ms[1]:.2f}", f"{ms[1] / ms[0]:.2f}"]
            print(table.row([*cells, f"{ready[0]:.2f} / {ready[1]:.2f}"]), flush=True)


if __name__ == "__main__":
    main()
