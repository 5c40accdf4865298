"""Tunes layers with weft and with TVM's MetaSchedule, then times the results in turn."""

import argparse
import json
import logging
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm.s_tir.tensor_intrin  # slow to load, and otherwise charged to the first search
from tvm import te, topi
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

Json = dict[str, Any]
THREADS = len(os.sched_getaffinity(0))


def define(line: Json) -> tvm.IRModule:
    """The weights are free to be packed beforehand, as weft's are."""
    inputs = [te.placeholder(shape, name=f"input{i}") for i, shape in enumerate(line["inputs"])]
    attrs = line["attrs"]
    if line["op"] == "MatMul":
        output = topi.matmul(*inputs)
    elif line["op"] == "Conv" and len(line["inputs"][0]) == 4 and attrs.get("group", 1) == 1:
        sums = topi.nn.conv2d_nchw(inputs[0], inputs[1], attrs["strides"], attrs["pads"], attrs.get("dilations", 1))
        output = te.compute(sums.shape, lambda n, k, i, j: sums[n, k, i, j] + inputs[2][k], name="biased")
    else:
        raise SystemExit(f"{line['name']}: only MatMul and dense two-dimensional Conv are written out for TVM")
    function = te.create_prim_func([*inputs, output]).with_attr("layout_free_buffers", [1])
    return tvm.IRModule({"main": function})


def build(module: tvm.IRModule, target: tvm.target.Target, _parameters: object = None) -> tvm.runtime.Module:
    """Builds for weights that are packed already.

    MetaSchedule's own function does the same after importing its tensor intrinsics, anew for each batch. That takes
    longer than a short search, and no float32 schedule for a CPU uses them.
    """
    return tvm.tirx.build(RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module), target=target)


def tune_tvm(module: tvm.IRModule, target: tvm.target.Target, seconds: float) -> tuple[tvm.IRModule, float, int]:
    """MetaSchedule has no budget in seconds, so it is stopped after the batch in which the time runs out."""
    start = time.monotonic()
    spent = 0.0

    def stop(*_: object) -> None:
        nonlocal spent
        spent = time.monotonic() - start
        if spent >= seconds:
            raise RuntimeError("the time is up")

    callback = derived_object(type("Deadline", (ms.measure_callback.PyMeasureCallback,), {"apply": stop}))
    with tempfile.TemporaryDirectory() as folder:
        database = ms.database.JSONDatabase(work_dir=folder)
        try:
            ms.tune_tir(
                module,
                target,
                folder,
                max_trials_global=1_000_000,
                # On a few cores, one batch of the default 64 would overrun a short budget several times.
                num_trials_per_iter=64 if seconds > 60 else 8,
                builder=ms.builder.LocalBuilder(max_workers=THREADS, timeout_sec=120, f_build=build),
                database=database,
                measure_callbacks=[*ms.measure_callback.MeasureCallback.create("default"), callback()],
                num_tuning_cores=THREADS,
                seed=1,
            )
        except RuntimeError:
            if spent < seconds:
                raise
        schedule = ms.tir_integration.compile_tir(database, module, target)
        if schedule is None:
            raise SystemExit("MetaSchedule found no schedule that runs")
        return schedule.mod, spent, len(database)


def check(module: tvm.IRModule, target: tvm.target.Target, folder: Path) -> None:
    """The folder holds inputs, and weft's output for them."""
    expected = np.load(folder / "output_0.npy")
    arrays = [np.load(file) for file in sorted(folder.glob("input_*.npy"))]
    tensors = [tvm.runtime.tensor(array) for array in [*arrays, np.zeros_like(expected)]]
    tvm.tirx.build(module, target=target)(*tensors)
    distance = np.linalg.norm(tensors[-1].numpy() - expected) / np.linalg.norm(expected)
    if not distance < 1e-5:
        raise SystemExit(f"TVM's result lies {distance:.2g} from weft's")


def timer(module: tvm.IRModule, target: tvm.target.Target) -> Callable[[], float]:
    shapes = [[int(n) for n in info.shape] for info in ms.arg_info.ArgInfo.from_entry_func(module, remove_preproc=True)]
    tensors = [tvm.runtime.tensor(np.random.default_rng(1).uniform(-1, 1, s).astype(np.float32)) for s in shapes]
    evaluator = build(module, target).time_evaluator("main", tvm.cpu(), number=1, repeat=100)
    return lambda: float(evaluator(*tensors).median) * 1e6


def compare(line: Json, options: argparse.Namespace, folder: Path) -> None:
    def weft(command: str, *words: object) -> str:
        arguments = [options.weft, command, options.workloads, "--case", line["name"], "--threads", THREADS, *words]
        return subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.PIPE, text=True).stdout

    def weft_timer(*words: object) -> Callable[[], float]:
        return lambda: float(json.loads(weft("bench", "--json", "--seconds", 0.15, *words))["median_us"])

    files = [folder / f"input_{i}.npy" for i in range(len(line["inputs"]))]
    for seed, (file, shape) in enumerate(zip(files, line["inputs"], strict=True)):
        np.save(file, np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32))
    weft("run", "--output-dir", folder, *(f"--input={file}" for file in files))

    log = folder / "log.jsonl"
    weft("tune", "--seconds", options.seconds, "--log", log)
    timers = {"weft, untuned": weft_timer(), f"weft, {options.seconds:g} s": weft_timer("--log", log)}
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": THREADS})
    for seconds in options.tvm_seconds:
        module, spent, trials = tune_tvm(define(line), target, seconds)
        check(module, target, folder)
        timers[f"MetaSchedule, {seconds:g} s (took {spent:.0f} s, {trials} trials)"] = timer(module, target)

    rounds = [[measure() for measure in timers.values()] for _ in range(options.rounds)]
    for label, times in zip(timers, zip(*rounds, strict=True), strict=True):
        print(f"{line['name']:22} {label:48} {statistics.median(times):10.1f} us", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["resnet50.3x3.28", "resnet50.1x1.expand", "gemm.512"])
    parser.add_argument("--weft", required=True, help="the weft command")
    parser.add_argument("--workloads", type=Path, default=Path(__file__).with_name("layers.jsonl"))
    parser.add_argument("--seconds", type=float, default=20, help="weft's budget for a case")
    parser.add_argument("--tvm-seconds", type=float, nargs="+", default=[20, 300], help="a search for each budget")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    os.environ["TVM_NUM_THREADS"] = str(THREADS)  # TVM would take half of the cores for hyperthreads
    logging.disable(logging.INFO)
    lines = {line["name"]: line for line in map(json.loads, options.workloads.read_text().splitlines())}
    print(f"TVM {tvm.__version__}, {THREADS} threads")
    for name in options.cases:
        if name not in lines:
            parser.error(f"{options.workloads} has no case named {name}")
        with tempfile.TemporaryDirectory() as folder:
            compare(lines[name], options, Path(folder))


if __name__ == "__main__":
    main()
