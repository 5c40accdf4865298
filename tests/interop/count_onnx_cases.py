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

# weft follows onnxruntime in these, as docs/onnx.md explains.
KNOWN_TO_DIFFER = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")}


def as_proto(value: object) -> onnx.TensorProto:
    return value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))


def agrees(actual: np.ndarray[Any, Any], expected: np.ndarray[Any, Any], case: TestCase) -> bool:
    """By the tolerances of ONNX's own runner, which allows bfloat16 two last places."""
    is_bfloat16 = expected.dtype.name == "bfloat16"
    if is_bfloat16:
        actual = actual.view(expected.dtype)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if expected.dtype.kind in "biu":
        return bool(np.array_equal(actual, expected))
    relative = max(case.rtol, 2**-6) if is_bfloat16 else case.rtol
    return bool(np.allclose(actual.astype(float), expected.astype(float), relative, case.atol, equal_nan=True))


def outcome(weft: str, case: TestCase, folder: Path) -> tuple[str, str]:
    """Gives "passed", "refused" or "wrong", and the reason."""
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
    for number, expected in enumerate(outputs):
        if not agrees(np.load(folder / f"output_{number}.npy"), numpy_helper.to_array(as_proto(expected)), case):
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
        if verdict == "wrong" and case.name in KNOWN_TO_DIFFER:
            verdict = "known to differ"
        counts[verdict] += 1
        if verdict != "passed":
            print(f"{verdict}: {case.name}: {reason}", flush=True)
    print(f"ONNX {onnx.__version__}, {len(cases)} cases:", ", ".join(f"{n} {word}" for word, n in counts.most_common()))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
