"""weft in one process with libraries that bring their own LLVM, Protobuf, ONNX or threads.

scripts/check-package runs these on the wheel. Each test takes the libraries that are installed.
"""

import importlib.util
from collections.abc import Callable

import pytest

INSTALLED = [name for name in ("torch", "onnx", "onnxruntime", "halide", "numba") if importlib.util.find_spec(name)]

PROGRAM = """
    import sys

    for name in sys.argv[1:]:
        __import__(name)
    import numpy as np

    MODEL = "/usr/share/libonnx-testdata/data/pytorch-converted/test_Conv2d/model.onnx"
    a = np.arange(4096, dtype=np.float32).reshape(64, 64) % 5

    def use_weft():
        import weft
        x = weft.placeholder("x", "float32", a.shape)
        best = weft.tune(weft.matmul(x, x), x, trials=2).best
        model = weft.import_onnx(MODEL)
        kernel = weft.auto_compile(model.outputs, model.inputs).bind(model.parameters)
        verdict = weft.verify(kernel, weft.random_buffer(kernel.inputs[0], 1))
        return verdict.ok and (weft.compile(best, x).run(a)[0] == a @ a).all()

    def use_torch():
        import torch
        return (torch.from_numpy(a).mm(torch.from_numpy(a)).numpy() == a @ a).all()

    def use_onnx():
        import onnx
        onnx.checker.check_model(MODEL)
        return onnx.load(MODEL).graph.node[0].op_type == "Conv"

    def use_onnxruntime():
        import onnxruntime
        onnxruntime.set_default_logger_severity(3)
        session = onnxruntime.InferenceSession(MODEL.replace("pytorch-converted/test_Conv2d", "node/test_relu"))
        x = a.ravel()[:60].reshape(3, 4, 5) - 2
        return (session.run(None, {"x": x})[0] == np.maximum(x, 0)).all()

    def use_halide():
        import halide
        f, i = halide.Func(), halide.Var()
        f[i] = i * i
        return np.asarray(f.parallel(i).realize([4])).tolist() == [0, 1, 4, 9]

    def use_numba():
        import numba
        return numba.njit(parallel=True)(lambda x: (2 * x).sum())(a) == 2 * a.sum()

    print([name for name in 2 * sys.argv[1:] if not globals()["use_" + name]()])
"""


@pytest.mark.skipif(not INSTALLED, reason="none of the libraries is installed")
@pytest.mark.parametrize("order", [["weft", *INSTALLED], [*INSTALLED, "weft"]], ids=["weft first", "weft last"])
def test_all_work_in_one_process(run_python: Callable[..., str], order: list[str]) -> None:
    assert run_python(PROGRAM, *order) == "[]\n"
