"""PyTorch's tensors and operators. scripts/check-package runs these; without PyTorch they are skipped."""

import copy
import gc
from collections.abc import Callable

import pytest

import weft

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("element", list(weft.DType))
def test_every_type_goes_in_and_comes_back(element: weft.DType) -> None:
    given = torch.tensor([1, 0, 2, 100]).to(getattr(torch, element))
    x = weft.placeholder("x", given.dtype, given.shape)
    (result,) = weft.compile(weft.Schedule(weft.compute("y", [4], lambda i: x[3 - i])), x).run(given)
    assert (type(result), result.dtype, result.tolist()) == (torch.Tensor, given.dtype, given.tolist()[::-1])


def test_tensors_are_used_where_they_lie(double: weft.Kernel) -> None:
    whole = torch.arange(12.0).reshape(3, 4)
    expected = whole * torch.tensor([1, 2, 2, 1])
    double.run([whole[:, 1:3].T], [whole[:, 1:3].T])
    assert torch.equal(whole, expected)
    assert double.run(torch.empty(0, 3))[0].shape == (0, 3)
    assert torch.equal(double.run(torch.nn.Parameter(whole, requires_grad=False))[0], 2 * whole)


def test_a_bound_tensor_may_lose_its_memory(product: tuple) -> None:
    x, w, y, a, b = product
    weights = torch.tensor(b)
    kernel = weft.compile(weft.Schedule(y), [x, w]).bind([weights])
    weights.resize_(1 << 20).zero_()
    gc.collect()
    assert kernel.run([a])[0].tolist() == (a @ b).tolist()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(2, 2, requires_grad=True), r"detach\(\)"),
        (lambda: torch.ones(2, 2, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (lambda: torch.ones(2, 2, dtype=torch.complex64), "complex64"),
        (lambda: torch.ones(2, 2).to_sparse(), "layout"),
        (lambda: torch.ones(2, 2, device="meta"), "meta"),
        (lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.ones(3, 2))[1:], "__torch_dispatch__"),
    ],
)
def test_bad_tensors(double: weft.Kernel, make: Callable, message: str) -> None:
    with pytest.raises(weft.CallError, match=message):
        double.run([make()])


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


@pytest.fixture(scope="module")
def layer() -> Callable:
    """A strided convolution of any batch and length, and a tanh."""
    x = weft.placeholder("x", "float64", (weft.size_var("n"), 2, weft.size_var("length", least=3)))
    w = weft.parameter("w", "float64", (4, 2, 3))
    c = weft.conv(x, w, strides=[2])
    return weft.torch.custom_op("tests::layer", [weft.compute("y", c.shape, lambda *at: weft.tanh(c[at]))], [x, w])


def plain_layer(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.conv1d(x, w, stride=2).tanh()


def test_values_and_gradients(layer: Callable) -> None:
    x, w = random(3, 2, 8), random(4, 2, 3)
    torch.testing.assert_close(torch.ops.tests.layer(x, w), plain_layer(x, w))
    assert torch.autograd.gradcheck(layer, (x, w))
    assert torch.autograd.gradcheck(layer, (x.detach(), w))
    assert torch.autograd.gradgradcheck(layer, (x, w))


def test_opcheck(layer: Callable) -> None:
    for arguments in [(random(3, 2, 8), random(4, 2, 3)), (random(7, 2, 5).permute(2, 1, 0), random(4, 2, 3).detach())]:
        assert set(torch.library.opcheck(layer, arguments).values()) == {"SUCCESS"}


def test_torch_compile_with_changing_sizes(layer: Callable) -> None:
    compiled = torch.compile(lambda x, w: layer(2 * x, w).square().sum(), fullgraph=True, dynamic=True)
    for x, w in [(random(3, 2, 8), random(4, 2, 3)), (random(5, 2, 13), random(4, 2, 3))]:
        losses = compiled(x, w), plain_layer(2 * x, w).square().sum()
        torch.testing.assert_close(*losses)
        torch.testing.assert_close(*(torch.autograd.grad(loss, (x, w)) for loss in losses))


def test_several_outputs_integers_and_a_schedule() -> None:
    table, rows = weft.placeholder("table", "float64", (5, 3)), weft.placeholder("rows", "int64", [weft.size_var("n")])
    k = weft.reduce_axis("k", 3)
    outputs = weft.compute_tuple("best", rows.shape, lambda i: [*weft.argmax(table[rows[i], k], k)])
    op = weft.torch.custom_op("tests::best", weft.Schedule(outputs), [table, rows])
    arguments = random(5, 3), torch.tensor([4, 0, 4, 2])
    torch.testing.assert_close(op(*arguments), tuple(arguments[0][arguments[1]].max(1)))
    assert torch.autograd.gradcheck(op, arguments)
    assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_equal_gradients_share_no_memory() -> None:
    a, b, unused = (weft.placeholder(name, "float64", ()) for name in "abc")
    op = weft.torch.custom_op("tests::add", weft.compute("y", (), lambda: a[()] + b[()]), [a, b, unused])
    arguments = random(), random(), random()
    assert torch.autograd.grad(op(*arguments), arguments) == (1, 1, 0)
    assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_traced_shapes_are_the_kernels() -> None:
    m, n = weft.size_var("m"), weft.size_var("n")
    x = weft.placeholder("x", "float32", (m, n))
    shape = [m * n - n, weft.min(m, n) + weft.max(m, 4) % 3, weft.select((m < n) & (m != 2), abs(m - n), n // m)]
    op = weft.torch.custom_op("tests::shapes", weft.compute("y", shape, lambda *at: 1.0), [x])
    traced = torch.compile(lambda x: torch.zeros_like(op(x)), backend="aot_eager", dynamic=True, fullgraph=True)
    for given, expected in [((3, 5), (10, 4, 2)), ((5, 12), (48, 7, 7)), ((2, 7), (7, 3, 3))]:
        assert op(torch.ones(given)).shape == traced(torch.ones(given)).shape == expected


def test_bad_operators(layer: Callable, product: tuple) -> None:
    with pytest.raises(weft.DefinitionError, match="namespace::name"):
        weft.torch.custom_op("plain", product.y, [product.x, product.w])
    with pytest.raises(weft.Error, match="'w'"):
        weft.torch.custom_op("tests::lacking", product.y, [product.x])
    x, w = random(3, 2, 8), random(4, 2, 3)
    with pytest.raises(weft.CallError, match="forward mode"):
        torch.func.jvp(layer, (x, w), (x, w))
    for device in ("cpu", "meta"):
        with pytest.raises(weft.CallError, match="float32"):
            layer(torch.ones(3, 2, 8, device=device), torch.ones(4, 2, 3, device=device))


def test_an_operator_outlives_another_of_its_name() -> None:
    x = weft.placeholder("x", "float64", 2)

    def times(factor: int) -> Callable:
        return weft.torch.custom_op("tests::again", weft.compute("y", 2, lambda i: factor * x[i]), [x])

    given = torch.ones(2, dtype=torch.float64, requires_grad=True)
    old = times(2)
    pending = old(given).sum()
    new = times(3)
    assert torch.autograd.grad(pending, given)[0].tolist() == old(given).tolist() == [2, 2]
    assert torch.ops.tests.again(given).tolist() == new(given).tolist() == [3, 3]
    assert copy.deepcopy(old) is old is times(2)


def test_autograd_notices_an_output_that_was_overwritten(double: weft.Kernel) -> None:
    saved = torch.ones(2, 2)
    loss = (torch.ones(2, 2, requires_grad=True) * saved).sum()
    double.run([torch.ones(2, 2)], [saved])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert double.run([torch.ones(1, 1)], [torch.ones(1, 1)])[0].item() == 2
