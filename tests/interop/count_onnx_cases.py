"""Runs the node cases of the installed ONNX release through `weft run`, and counts those that pass."""

import argparse
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

# docs/onnx.md explains both kinds. In these, weft follows onnxruntime.
KNOWN_TO_DIFFER = re.compile(
    "resize_downsample_scales_(linear|cubic)_align_corners"
    "|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
# These ask for more than their own arithmetic gives, or hold its rounding errors where the result is 0.
WITHIN_ROUNDING = re.compile("logsoftmax_small_log_probability_.*_expanded|dft_inverse")
ROUNDING = 2**-22


def as_proto(value: object) -> onnx.TensorProto:
    return value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))


def agrees(actual: np.ndarray[Any, Any], expected: np.ndarray[Any, Any], case: TestCase, slack: float = 0) -> bool:
    """By the tolerances of ONNX's own runner, which allows bfloat16 two last places."""
    is_bfloat16 = expected.dtype.name == "bfloat16"
    if is_bfloat16:
        actual = actual.view(expected.dtype)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if expected.dtype.kind in "biu":
        return bool(np.array_equal(actual, expected))
    relative = max(case.rtol, 2**-6) if is_bfloat16 else case.rtol
    return bool(np.allclose(actual.astype(float), expected.astype(float), relative, case.atol + slack, equal_nan=True))


def outcome(weft: str, case: TestCase, folder: Path) -> tuple[str, str]:
    """Gives the verdict, and the reason unless it is "passed"."""
    inputs, outputs = case.data_sets[0]
    onnx.save(case.model, folder / "model.onnx")
    command = [weft, "run", str(folder / "model.onnx"), "--output-dir", str(folder)]
    graph = case.model.graph
    # A model with other inputs is refused for their types, with no files.
    if all(declared.type.HasField("tensor_type") for declared in graph.input):
        for number, value in enumerate(inputs):
            onnx.save_tensor(as_proto(value), folder / f"input_{number}.pb")
            command += ["--input", str(folder / f"input_{number}.pb")]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        refusal = re.search(r"^.* not supported.*$", result.stderr.replace(f"{folder}/", ""), re.MULTILINE)
        return ("refused", refusal[0].strip()) if refusal else ("wrong", result.stderr.strip())
    for number, value in enumerate(outputs):
        actual, expected = np.load(folder / f"output_{number}.npy"), numpy_helper.to_array(as_proto(value))
        if agrees(actual, expected, case):
            continue
        if KNOWN_TO_DIFFER.search(case.name):
            return "known to differ", f"output {number} differs"
        if WITHIN_ROUNDING.search(case.name) and len(outputs) == 1 and agrees(actual, expected, case, ROUNDING):
            return "within rounding", f"output {number} differs by {ROUNDING:.2g} at most"
        return "wrong", f"output {number} differs"
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", required=True, help="the command")
    parser.add_argument("--case", default="", metavar="REGEX", help="only the cases whose names contain a match")
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases() if re.search(options.case, case.name)]
    counts: Counter[str] = Counter()
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            verdict, reason = outcome(options.weft, case, Path(folder))
        counts[verdict] += 1
        if verdict != "passed":
            print(f"{verdict}: {case.name}: {reason}", flush=True)
    print(f"ONNX {onnx.__version__}, {len(cases)} cases:", ", ".join(f"{n} {word}" for word, n in counts.most_common()))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
