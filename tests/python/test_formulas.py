import math
import operator
import pickle
from collections.abc import Callable

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft

A = np.array([-2.5, -1.25, 0.5, 1.5, 3.75, 7.0])
B = np.array([2.0, -1.25, 3.0, 0.25, -4.0, 1.5])
M = np.array([-7, -1, 0, 5, 12, 100], np.int32)
N = np.array([2, 3, 1, 5, 7, 4], np.int32)


def evaluate(function: Callable, *arrays: np.ndarray) -> np.ndarray:
    inputs = [weft.placeholder(f"x{place}", array.dtype, array.shape) for place, array in enumerate(arrays)]
    y = weft.compute("y", arrays[0].shape, lambda *at: function(*(x[at] for x in inputs)))
    return weft.interpret([y], inputs, arrays)[0]


def assert_same(actual: np.ndarray, expected: np.ndarray) -> None:
    assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge"])
def test_operators_on_floats(name: str) -> None:
    apply = getattr(operator, name)
    assert_same(evaluate(apply, A, B), apply(A, B))
    assert_same(evaluate(lambda a: apply(a, 1.5), A), apply(A, 1.5))
    assert_same(evaluate(lambda a: apply(1.5, a), A), apply(1.5, A))
    assert_same(evaluate(lambda a: apply(np.float32(1.5), a), A), apply(1.5, A))


@pytest.mark.parametrize("name", ["floordiv", "mod", "and_", "or_", "xor", "lshift", "rshift"])
def test_operators_on_integers(name: str) -> None:
    apply = getattr(operator, name)
    assert_same(evaluate(apply, M, N), apply(M, N))
    assert_same(evaluate(lambda n: apply(np.int64(-9), n), N), apply(-9, N))


@pytest.mark.parametrize("apply", [operator.neg, operator.pos, operator.invert, abs])
def test_unary_operators(apply: Callable) -> None:
    assert_same(evaluate(apply, M), apply(M))


@pytest.mark.parametrize("name", ["abs", "floor", "ceil", "round", "trunc", "exp", "tanh", "sin", "cos"])
def test_functions_of_one_float(name: str) -> None:
    assert_allclose(evaluate(getattr(weft, name), A), getattr(np, name)(A), rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda a, b: weft.sqrt(abs(a)) + weft.log(abs(b)), np.sqrt(abs(A)) + np.log(abs(B))),
        (lambda a, b: weft.erf(a) + weft.sigmoid(b), np.vectorize(math.erf)(A) + 1 / (1 + np.exp(-B))),
        (lambda a, b: weft.pow(abs(a), b) + a**2 + 2**b, abs(A) ** B + A**2 + 2**B),
        (lambda a, b: weft.min(a, b) - 2 * weft.max(a, 1), np.minimum(A, B) - 2 * np.maximum(A, 1)),
        (lambda a, b: weft.clamp(a, -1, 2) + weft.fma(a, b, 3), np.clip(A, -1, 2) + A * B + 3),
        (lambda a, b: weft.select((a > 0) & ~(b > 1) | False, a, b), np.where((A > 0) & ~(B > 1), A, B)),
        (lambda a, b: weft.cast(np.int8, a) + weft.lowest("int8") // weft.highest("int8"), A.astype(np.int8) - 2),
        (lambda a, b: weft.reinterpret("uint64", b) == 0xC010000000000000, B == -4),
    ],
)
def test_other_functions(formula: Callable, expected: np.ndarray) -> None:
    assert_allclose(evaluate(formula, A, B), expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("spelling", ["float32", weft.f32, np.float32, np.dtype("f4")])
def test_spellings_of_a_type(spelling: object) -> None:
    x = weft.placeholder("x", spelling, np.int64(3))
    assert x.type is weft.f32
    assert_same(np.zeros(x.shape, x.type), np.zeros(3, np.float32))


def test_shapes_hold_ints_and_size_variables() -> None:
    n = weft.size_var("n", typical=8, most=16)
    x = weft.placeholder("x", bool, [n, 3])
    assert (x.name, x.type, x.rank, x.shape[1], repr(x)) == ("x", "bool", 2, 3, "<Tensor x: bool[n, 3]>")
    assert x.shape[0].same_as(n)
    assert {n: "found"}[x.shape[0]] == "found"
    with pytest.raises(weft.CallError, match="16"):
        weft.interpret(weft.compute("y", x.shape, lambda i, j: ~x[i, j]), x, np.zeros((17, 3), bool))


@pytest.mark.parametrize(
    ("body", "names"),
    [
        (lambda row, column: 0, ["row", "column"]),
        (lambda n, *rest: 0, ["n", "rest0"]),
        (lambda i, j, scale=2: scale, ["i", "j"]),
    ],
)
def test_axes_are_named_after_the_arguments(body: Callable, names: list[str]) -> None:
    y, z = weft.compute("y", (2, 3), body), weft.compute("z", (2, 3), body, axis_names=["p", "q"])
    assert [(axis.name, axis.extent) for axis in weft.Schedule(y)[y].axes] == list(zip(names, (2, 3), strict=True))
    assert [axis.name for axis in weft.Schedule(z)[z].axes] == ["p", "q"]


def test_reductions() -> None:
    x, k = weft.placeholder("x", float, [6]), weft.reduce_axis("k", 6)
    both = weft.Reducer("both", [0, 1], lambda a, b: [a[0] + b[0], a[1] * b[1]])
    values = [
        *(reduction(x[k], k, where=k > 0) for reduction in (weft.sum, weft.product, weft.minimum, weft.maximum)),
        *weft.argmin(x[k], [k]),
        weft.argmax(x[k], [k], index=10 * k).index,
        *weft.reduce(both, [x[k], x[k] + 1], [k]),
    ]
    results = weft.interpret(weft.compute_tuple("y", (), lambda: values), [x], [B])
    assert results == [B[1:].sum(), B[1:].prod(), -4, 3, -4, 4, 20, B.sum(), (B + 1).prod()]


def test_scans_and_scatters() -> None:
    x, n, k = weft.placeholder("x", float, [6]), weft.placeholder("n", "int32", [6]), weft.reduce_axis("k", 6)
    back = weft.scan("b", float, [6], 0, lambda h, t: weft.select(t < 5, h[t + 1], 0) + x[t], backwards=True)
    fibonacci = weft.scan_tuple(
        "f",
        [int, int],
        [6],
        0,
        lambda f, t: [weft.select(t > 0, e, 1) for e in (f[1][t - 1], f[0][t - 1] + f[1][t - 1])],
    )
    totals = weft.scatter("totals", [3], [n[k] % 3], weft.sum(x[k], [k]))
    _, places = weft.scatter_tuple("best", [3], [n[k] % 3], [*weft.argmax(x[k], [k])])
    results = weft.interpret([back, fibonacci[0], totals, places], [x, n], [A, N])
    assert_same(results[0], np.cumsum(A[::-1])[::-1])
    assert results[1].tolist() == [1, 1, 2, 3, 5, 8]
    assert_same(results[2], np.bincount(N % 3, A))
    assert results[3].tolist() == [1, 5, 3]


@pytest.mark.parametrize("mode", list(weft.PadMode))
def test_padding_and_constants(mode: str) -> None:
    x = weft.constant("x", A)
    results = weft.interpret([weft.pad(x, [2], [1], mode), weft.pad(x, [0], [2], 9)], [], [])
    assert_same(results[0], np.pad(A, (2, 1), mode))
    assert_same(results[1], np.pad(A, (0, 2), constant_values=9))


def test_gradient(product: tuple) -> None:
    x, w, y, a, b = product
    dy = weft.placeholder("dy", y.type, y.shape)
    seed = weft.random_buffer(dy, 1).round()
    dx, dw = weft.auto_compile(weft.gradient([y], [dy], [x, w]), [x, w, dy]).run([a, b, seed])
    assert_same(dx, seed @ b.T)
    assert_same(dw, a.T @ seed)
    assert y.producers == [x, w]


X = weft.placeholder("x", "float32", (4, 3))


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (lambda i: 1 if X[i, 0] > 0 else 0, weft.DefinitionError, r"weft\.select"),
        (lambda i: 1 if i == 0 else 0, weft.DefinitionError, r"weft\.select"),
        (lambda i: 0 < i < 2, weft.DefinitionError, r"weft\.select"),
        (lambda i: max(X[i, 0], 0), weft.DefinitionError, r"weft\.max"),
        (lambda i: X[i / 2, 0], weft.DefinitionError, "Use //"),
        (lambda i: X[i, 0] // 2, weft.DefinitionError, "floor"),
        (lambda i: X[i], weft.DefinitionError, "takes 2 indices, not 1"),
        (lambda i: X[i, 3], weft.DefinitionError, "'x'"),
        (lambda i: i + 2**64, weft.DefinitionError, "64 bits"),
        (lambda i, j: 0, weft.DefinitionError, "takes 2 indices"),
        (lambda i: weft.sum(X[i, 0], [i + 1]), weft.DefinitionError, "not an axis"),
        (lambda i: weft.cast("i8", i), weft.Error, "unknown DType 'i8'; the names are bool, int8"),
        (lambda i: weft.cast(np.complex64, i), weft.Error, "complex64"),
        (lambda i: weft.cast(4, i), TypeError, "DType or its name, but got int"),
        (lambda i: X[i, :], TypeError, "one index for each axis"),
        (lambda i: X, TypeError, r"x\[i, j\]"),
        (lambda i: i * "2", TypeError, "Axis|Expr"),
        (lambda i: list(X), TypeError, "not iterable"),
        (lambda i: None, TypeError, "an expression or a number, but got None"),
        (lambda i: {}["mine"], KeyError, "mine"),
    ],
)
def test_bad_bodies(body: Callable, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        weft.compute("y", [4], body)


@pytest.mark.parametrize("kind", [weft.DefinitionError, weft.ScheduleError, weft.CallError, weft.InternalError])
def test_errors_are_one_family_and_cross_processes(kind: type[Exception]) -> None:
    error = pickle.loads(pickle.dumps(kind("cause")))
    assert (type(error), isinstance(error, weft.Error), str(error)) == (kind, True, "cause")


def test_a_message_need_not_be_utf8() -> None:
    with pytest.raises(weft.Error, match=r"cannot read 'no\\xffne'"):
        weft.read_workloads(b"no\xffne")


def test_a_forgotten_index_is_no_constant_condition() -> None:
    x, pad = weft.placeholder("x", "int32", 4), weft.placeholder("pad", "int32", ())
    for compare in (lambda: x[0] == pad, lambda: pad != x[0], lambda: x == 5, lambda: x[0] * pad):
        with pytest.raises(TypeError, match=r"x\[\(\)\]"):
            compare()
    with pytest.raises(TypeError, match="ndarray"):
        weft.select(x[0] == np.array(5), 0, 1)
    assert x not in (pad, None, "x")


def test_a_dicts_values_are_a_list() -> None:
    assert weft.placeholder("x", "float32", {"rows": 2, "columns": 3}.values()).shape == (2, 3)
