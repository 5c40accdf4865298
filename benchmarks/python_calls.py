"""Times the same kernels from C++ and from Python, in turn, and prints the medians as a table."""

import argparse
import statistics
import subprocess
import timeit
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import weft

WORKLOADS = Path(__file__).with_suffix(".jsonl")
SECONDS_A_TURN = 0.02
KINDS: dict[str, Callable[[Any], Any]] = {"NumPy": lambda array: array, "PyTorch": torch.from_numpy}


def mean_seconds(calls: int, call: Callable[[], object]) -> float:
    return timeit.timeit(call, number=calls) / calls


def measure(line: weft.WorkloadLine, program: Path, rounds: int) -> list[list[float]]:
    """For a call that returns its outputs and for one that is given them: C++'s time, and that of each kind."""
    workload = weft.build_workload(line)
    kernel = weft.auto_compile(workload.outputs, workload.inputs)
    inputs = {kind: [convert(weft.random_buffer(x, 1)) for x in workload.inputs] for kind, convert in KINDS.items()}
    outputs = {kind: kernel.run(arrays) for kind, arrays in inputs.items()}
    calls = max(3, int(SECONDS_A_TURN / mean_seconds(20, partial(kernel.run, inputs["NumPy"]))))
    returned: dict[str, list[float]] = defaultdict(list)
    given: dict[str, list[float]] = defaultdict(list)
    pipe = subprocess.PIPE
    with subprocess.Popen([str(program), str(WORKLOADS), line.name], stdin=pipe, stdout=pipe, text=True) as cpp:
        assert cpp.stdin and cpp.stdout
        for _ in range(rounds):
            print(calls, file=cpp.stdin, flush=True)
            for times, seconds in zip((returned, given), cpp.stdout.readline().split(), strict=True):
                times["C++"].append(float(seconds))
            for kind, arrays in inputs.items():
                returned[kind].append(mean_seconds(calls, partial(kernel.run, arrays)))
                given[kind].append(mean_seconds(calls, partial(kernel.run, arrays, outputs[kind])))
    return [[statistics.median(seconds) for seconds in times.values()] for times in (returned, given)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="call_times")
    parser.add_argument("--rounds", type=int, default=31)
    arguments = parser.parse_args()
    print(f"| microseconds | outputs | C++ | {' | '.join(KINDS)} |\n|---|---|--:|--:|--:|")
    for line in weft.read_workloads(WORKLOADS):
        rows = measure(line, arguments.program, arguments.rounds)
        for form, times in zip(("returned", "given"), rows, strict=True):
            print(f"| {line.name} | {form} | {' | '.join(f'{seconds * 1e6:.1f}' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    main()
