"""What scripts/check-package runs on an installed Python package, and checks against its stubs."""

from pathlib import Path

import numpy as np

import weft

n = weft.size_var("n")
x = weft.placeholder("x", "float32", (n, 3))
w = weft.parameter("w", np.float32, (3, 2))
k = weft.reduce_axis("k", 3)
y = weft.compute("y", (n, 2), lambda i, j: weft.sum(x[i, k] * w[k, j], [k]))

kernel = weft.compile(weft.auto_schedule([y]), [x, w])
a, b = np.arange(12, dtype=np.float32).reshape(4, 3), np.ones((3, 2), np.float32)
(result,) = kernel.run([a, b])
assert np.array_equal(result, a @ b) and weft.verify(kernel, [a, b]).ok


def space(choose: weft.Choices) -> weft.Schedule:
    schedule = weft.Schedule([y])
    _, inner = schedule[y].split(schedule[y].axes[0], choose.one_of("rows", [2, 4]))
    schedule[y].unroll(inner)
    return schedule


tuned = weft.tune([y], [x, w], [a, b], space=space, strategy=weft.exhaustive_search())
assert [trial.ok for trial in tuned.trials] == [True, True]
assert [weft.compile(tuned.best, [x, w], cache=Path("cache")).is_from_cache for _ in range(2)] == [False, True]
assert Path("dense.o") in weft.export_kernel(weft.auto_schedule([y]), [x, w], "dense")

model = weft.import_onnx("model.onnx")
network = weft.auto_compile(model.outputs, model.inputs).bind(model.parameters)
assert weft.verify(network, [weft.random_buffer(image, 1) for image in network.inputs])
