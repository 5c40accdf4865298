"""Runs the operator cases and random programs on a GPU, and times the layers beside PyTorch's cuDNN and cuBLAS.

It runs from the folder that `scripts/check-gpu bundle` builds, and installs nothing. Each part is a process of its own,
since a kernel that faults spoils its context.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

BUNDLE = Path(__file__).resolve().parent
# More than a GPU's second cache level holds. Clearing it also takes longer than Python needs to queue the next call.
FLUSH_BYTES = 512 << 20
RANDOM_SECONDS = 90
# What each part may take on a device, which is under eight minutes in all.
PART_SECONDS = {"operators": 120, "views": 20, "random": 120, "layers": 200}
# The largest difference from PyTorch's result, over that result's largest element.
TOLERANCE = 1e-4

Case = dict[str, Any]


@dataclass
class Machine:
    weft: Any  # the module, which is imported once the wheel is unpacked
    target: Any
    device: str  # PyTorch's name for the place of the arrays

    def compile(self, case: Case) -> tuple[Any, list[Any]]:
        line = self.weft.WorkloadLine(name=case["name"], text=json.dumps(case), origin=case["name"])
        workload = self.weft.build_workload(line)
        return self.weft.auto_compile(workload.outputs, workload.inputs, target=self.target), workload.inputs

    def stream(self) -> int:
        return 0 if self.target.emulated else int(torch.cuda.current_stream().cuda_stream)

    def microseconds(self, call: Callable[[], object], repeats: int) -> float:
        """The median time of a call, with nothing in the cache."""
        if self.target.emulated:
            began = time.perf_counter()
            call()
            return 1e6 * (time.perf_counter() - began)
        flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device=self.device)
        events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(repeats)]
        call()
        for start, end in events:
            flush.zero_()
            start.record()
            call()
            end.record()
        torch.cuda.synchronize()
        return 1e3 * statistics.median(float(start.elapsed_time(end)) for start, end in events)


def read_cases(*files: Path) -> list[Case]:
    return [json.loads(line) for file in files for line in file.read_text().splitlines() if line.strip()]


def count_failures(cases: list[Case], check: Callable[[Case], None]) -> int:
    failures = 0
    for case in cases:
        try:
            check(case)
        except (AssertionError, RuntimeError, sys.modules["weft"].Error) as error:
            print(f"{case['name']} FAILED: {error}")
            failures += 1
    return failures


def check_operators(machine: Machine) -> int:
    def tensor_of(data: list[Any], shape: list[int], dtype: torch.dtype) -> Tensor:
        return torch.tensor([float(value) for value in data], dtype=torch.float64).to(dtype).reshape(shape)

    def check(case: Case) -> None:
        kernel, _ = machine.compile(case)
        dtype = getattr(torch, case.get("dtype", "float32"))
        inputs = [tensor_of(*each, dtype).to(machine.device) for each in zip(case["data"], case["inputs"], strict=True)]
        tolerance = 1e-3 if dtype == torch.float16 else 1e-6
        for result, expected in zip(kernel.run(inputs), case["expect"], strict=True):
            wanted = tensor_of(expected["data"], expected["shape"], result.dtype).to(machine.device)
            torch.testing.assert_close(result, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)

    cases = [case for case in read_cases(*sorted(BUNDLE.glob("cases/*.jsonl"))) if "error" not in case]
    failures = count_failures(cases, check)
    print(f"Operator cases: {len(cases) - failures} of {len(cases)} are right.\n")
    return failures


def check_views(machine: Machine) -> int:
    """Tensors that need a copy on the device, and one that another stream is still writing."""
    x = machine.weft.placeholder("x", "float32", (300, 300))
    y = machine.weft.compute("y", x.shape, lambda i, j: 2 * x[j, i])
    kernel = machine.weft.auto_compile([y], [x], target=machine.target)

    def matrix(offset: int = 0) -> Tensor:
        return torch.randn(offset + 300 * 300, device=machine.device)[offset:].view(300, 300)

    def check(case: Case) -> None:
        wanted = 2 * case["input"].T
        kernel.run([case["input"]], [case["output"]])
        torch.testing.assert_close(case["output"], wanted)

    def check_late_input(_: Case) -> None:
        with torch.cuda.stream(torch.cuda.Stream()):
            late, busy = matrix(), torch.ones(8192, 8192, device=machine.device)
            late.copy_((busy @ busy)[:300, :300])
            torch.testing.assert_close(kernel.run([late])[0], torch.full_like(late, 2 * 8192))

    both = matrix()
    cases = [
        {"name": "strided", "input": matrix().T, "output": matrix().T},
        {"name": "misaligned", "input": matrix(1), "output": matrix(3)},
        {"name": "broadcast", "input": matrix()[:1].expand(300, 300), "output": matrix()},
        {"name": "in place", "input": both, "output": both},
    ]
    late = [] if machine.target.emulated else [{"name": "another stream"}]
    failures = count_failures(cases, check) + count_failures(late, check_late_input)
    print(f"Views and streams: {len(cases + late) - failures} of {len(cases + late)} are right.\n")
    return failures


def check_random_programs(machine: Machine, site: Path, count: int) -> int:
    command = [str(BUNDLE / "weft_fuzz"), "--emulator" if machine.target.emulated else "--gpu", "--count", str(count)]
    command += ["--seconds", str(RANDOM_SECONDS), "--failures", "10", "--shrink-seconds", "0"]
    command += ["--jobs", str(min(len(os.sched_getaffinity(0)), 8))]
    paths = [str(site / "weft/lib"), str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths))}
    outcome = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    print(*(line for line in outcome.stdout.splitlines() if line and not line.startswith("|")), sep="\n", end="\n\n")
    return int(outcome.returncode != 0)


def pytorch_call(case: Case) -> Callable[..., Any]:
    """The layers are channels first, and have the same padding at both ends."""
    attrs, rank = case["attrs"], len(case["inputs"][0]) - 2
    if case["op"] == "MatMul":
        return torch.matmul  # type: ignore[no-any-return]
    options = {"stride": attrs["strides"], "padding": attrs["pads"][: len(attrs["strides"])]}
    options["dilation"] = attrs.get("dilations", 1)
    if case["op"] == "Col2Im":
        return lambda x: functional.fold(x, attrs["image_shape"], attrs["block_shape"], **options)
    if case["op"] == "MaxPool":
        options |= {"ceil_mode": bool(attrs.get("ceil_mode")), "return_indices": case.get("outputs") == 2}
        return lambda x: getattr(functional, f"max_pool{rank}d")(x, attrs["kernel_shape"], **options)
    options["groups"] = attrs.get("group", 1)
    if case["op"] == "ConvTranspose":
        options["output_padding"] = attrs.get("output_padding", 0)
    function = getattr(functional, f"conv{rank}d" if case["op"] == "Conv" else f"conv_transpose{rank}d")
    return lambda *inputs: function(*inputs, **options)


def kind_of(case: Case) -> str:
    is_depthwise = case["attrs"].get("group") == case["inputs"][0][1]
    return "pooling, col2im and depthwise" if is_depthwise or len(case["inputs"]) == 1 else "dense and grouped"


def check_layers(machine: Machine, batch: int, repeats: int) -> int:
    ratios = defaultdict(list)

    def check(case: Case) -> None:
        first = case["inputs"][0]
        case["inputs"][0] = [batch, *(first if case["op"] == "MatMul" else first[1:])]
        inputs = [torch.randn(shape, device=machine.device) for shape in case["inputs"]]
        kernel = machine.compile(case)[0].bind(inputs[1:])
        peer = pytorch_call(case)
        outputs = kernel.run(inputs[:1])
        outputs[0].fill_(torch.nan)
        ours = machine.microseconds(lambda: kernel.run_on(machine.stream(), inputs[:1], outputs), repeats)
        theirs = machine.microseconds(lambda: peer(*inputs), repeats)
        # PyTorch counts pooling's indices within each plane, so only the values are compared.
        wanted = peer(*inputs)[0] if len(outputs) > 1 else peer(*inputs)
        error = float((outputs[0] - wanted).abs().max() / wanted.abs().max())
        assert error <= TOLERANCE, f"it differs from PyTorch's result by {error:.1e}"
        print(f"| {case['name']} | {ours:,.1f} | {theirs:,.1f} | {theirs / ours:.2f} | {error:.1e} |")
        ratios[kind_of(case)].append(theirs / ours)

    print(f"| layer, batch {batch} | weft, µs | PyTorch, µs | ratio | difference |\n|---|--:|--:|--:|--:|")
    failures = count_failures(read_cases(BUNDLE / "layers.jsonl"), check)
    print()
    for kind, values in ratios.items():
        print(f"{kind}: a geometric mean of {statistics.geometric_mean(values):.2f}, and at least {min(values):.2f}")
    return failures


def run_part(part: str, arguments: argparse.Namespace) -> int:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    sys.path.insert(0, str(arguments.site))
    weft = importlib.import_module("weft")
    is_emulated = arguments.emulator
    target = weft.target_named("sm_90" if is_emulated or torch.cuda.get_device_capability() >= (9, 0) else "sm_80")
    machine = Machine(weft, target.replace(emulated=is_emulated), "cpu" if is_emulated else "cuda")
    if part == "layers":
        return check_layers(machine, 1 if is_emulated else 32, arguments.repeats)
    if part == "random":
        return check_random_programs(machine, arguments.site, arguments.pairs)
    return check_views(machine) if part == "views" else check_operators(machine)


def passes_apart(part: str, site: str, is_emulated: bool) -> bool:
    command = [sys.executable, "-u", *sys.argv, "--only", part, "--site", site]
    try:
        return subprocess.run(command, timeout=None if is_emulated else PART_SECONDS[part], check=False).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"The part '{part}' was stopped after {PART_SECONDS[part]} seconds.", flush=True)
        return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(PART_SECONDS), help="run one part")
    parser.add_argument("--emulator", action="store_true", help="use the emulator and PyTorch's CPU code, at batch 1")
    parser.add_argument("--pairs", type=int, default=1000, help=f"random programs, for at most {RANDOM_SECONDS} s")
    parser.add_argument("--repeats", type=int, default=20, help="timed calls of each layer")
    parser.add_argument("--site", type=Path, help=argparse.SUPPRESS)  # the unpacked wheel, for a part's process
    arguments = parser.parse_args()
    if arguments.site:
        return int(run_part(arguments.only, arguments) > 0)
    if not arguments.emulator and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. To try the rest without one, add --emulator.")
    name = "The emulator, whose times say nothing of a GPU's" if arguments.emulator else torch.cuda.get_device_name()
    print(f"{name}; PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}\n", flush=True)

    began = time.monotonic()
    with tempfile.TemporaryDirectory() as site, zipfile.ZipFile(next(BUNDLE.glob("*.whl"))) as wheel:
        wheel.extractall(site)
        parts = [arguments.only] if arguments.only else list(PART_SECONDS)
        failed = [part for part in parts if not passes_apart(part, site, arguments.emulator)]
    print(f"\nParts that failed: {', '.join(failed) or 'none'}. It took {time.monotonic() - began:.0f} seconds.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
