"""How arrays cross to kernels and back."""

import gc
import weakref
from types import SimpleNamespace

import ml_dtypes  # noqa: F401 - it gives NumPy the name bfloat16
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft

GRID = np.arange(48, dtype=np.float32).reshape(6, 8)
GRID.flags.writeable = False


@pytest.mark.parametrize("element", list(weft.DType))
def test_every_type_goes_in_and_comes_back(element: weft.DType) -> None:
    x = weft.placeholder("x", element, [4])
    given = np.array([1, 0, 2, 100]).astype(element)
    (result,) = weft.compile(weft.Schedule(weft.compute("y", [4], lambda i: x[3 - i])), x).run(given)
    assert type(result) is np.ndarray
    assert result.flags.writeable
    assert_array_equal(result, given[::-1], strict=True)


@pytest.mark.parametrize(
    "view", [GRID, GRID.T, GRID[1:4, 2:7], GRID[::-1, ::-2], np.broadcast_to(GRID[0], (3, 8)), GRID[:0]]
)
def test_any_strides(double: weft.Kernel, view: np.ndarray) -> None:
    assert_array_equal(double.run([view])[0], 2 * view, strict=True)


def test_outputs_are_written_where_they_lie(double: weft.Kernel) -> None:
    whole, expected = GRID.copy(), GRID.copy()
    crop = whole[1:3, 2:5]
    assert double.run([crop], [crop])[0] is crop
    expected[1:3, 2:5] *= 2
    assert_array_equal(whole, expected)


def test_inputs_are_not_copied(double: weft.Kernel) -> None:
    whole = GRID.copy()
    with pytest.raises(weft.CallError, match="overlap"):
        double.run([whole[:5]], [whole[1:]])


def test_numbers_take_the_type_of_their_tensor() -> None:
    scale, count = weft.placeholder("scale", "float32", ()), weft.placeholder("count", "uint64", ())
    outputs = weft.compute_tuple("y", (), lambda: [2 * scale[()], count() - 1])
    kernel = weft.compile(weft.Schedule(outputs), [scale, count])
    assert [y.item() for y in kernel.run([1.5, 2**64 - 1])] == [3, 2**64 - 2]
    assert [y.item() for y in kernel.run([np.float32(4), np.uint64(3)])] == [8, 2]
    for bad, cause in [(0.5, "must be uint64"), (-1, "out of bounds")]:
        with pytest.raises(weft.CallError, match=f"'count'.*{cause}"):
            kernel.run([1, bad])
    with pytest.raises(TypeError, match="write an output to, but got float"):
        kernel.run([1, 1], [1.0, 1])


class Foreign:
    """An array of another library, with the array API's namespace and DLPack from before its version 1.0."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __dlpack__(self) -> object:
        return self.array.__dlpack__()

    def __array_namespace__(self) -> SimpleNamespace:
        return SimpleNamespace(from_dlpack=lambda exporter: Foreign(np.from_dlpack(exporter)))


def test_results_are_of_the_kind_that_went_in(double: weft.Kernel) -> None:
    (result,) = double.run([Foreign(GRID.copy())])
    assert isinstance(result, Foreign)
    assert_array_equal(result.array, 2 * GRID)


def test_a_call_lets_go_of_its_arrays(double: weft.Kernel) -> None:
    given, wrong = GRID.copy(), GRID.astype(np.complex64)
    watched = [weakref.ref(given), weakref.ref(wrong)]
    (result,) = double.run([given])
    with pytest.raises(weft.CallError):
        double.run([wrong], [given])
    del given, wrong
    gc.collect()
    assert [watch() for watch in watched] == [None, None]
    assert_array_equal(result, 2 * GRID)


def test_a_bound_kernel_keeps_its_parameters(product: tuple) -> None:
    x, w, y, a, b = product
    weights = b.copy()
    watch = weakref.ref(weights)
    kernel = weft.compile(weft.Schedule(y), [x, w]).bind([weights])
    del weights
    assert watch() is not None
    assert kernel.inputs == [x]
    assert_array_equal(kernel.run([a])[0], a @ b)
    assert_array_equal(kernel.bind([2 * b]).run([a])[0], 2 * a @ b)
    del kernel
    assert watch() is None


@pytest.mark.parametrize(
    ("inputs", "outputs", "kind", "message"),
    [
        ([GRID.astype(float)], None, weft.CallError, "float32.*float64|float64.*float32"),
        ([GRID[0]], None, weft.CallError, "'x'"),
        ([GRID, GRID], None, weft.CallError, "2"),
        ([], None, weft.CallError, "0"),
        ([GRID], [GRID[::-1]], weft.CallError, "read-only"),
        ([GRID.astype(np.complex64)], None, weft.CallError, "complex64 that was given for 'x'"),
        ([GRID.astype(">f4")], None, weft.CallError, "'x'.*byte order"),
        ([GRID.astype(object)], None, weft.CallError, "object that was given for 'x'"),
        ([np.zeros(17, np.uint8)[1:].view(np.float32).reshape(2, 2)], None, weft.CallError, "not aligned"),
        ([[[1.0]]], None, TypeError, "an array.*but got list"),
        ([None], None, TypeError, "an array.*but got None"),
    ],
)
def test_bad_arrays(double: weft.Kernel, inputs: list, outputs: list | None, kind: type, message: str) -> None:
    with pytest.raises(kind, match=message):
        double.run(inputs, outputs)
