"""Formulas as PyTorch operators. Importing this module imports PyTorch."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from weft import _core
from weft._enums import DType
from weft._errors import CallError, DefinitionError

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("weft.torch needs PyTorch, which is not installed", name="torch") from error

__all__ = ["custom_op"]

_FLOATS = (DType.f16, DType.bf16, DType.f32, DType.f64)

# What an extent may be made of, on ints and on the symbols that torch.compile traces with.
_SIZE_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: sum(terms),
    "-": lambda a, b=None: -a if b is None else a - b,
    "*": operator.mul,
    "/": lambda a, b: 0 if b == 0 else a // b,
    "%": lambda a, b: 0 if b == 0 else a % b,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "abs": abs,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    "&": operator.and_,
    "|": operator.or_,
    "~": torch.sym_not,
    "select": lambda condition, a, b: a if condition else b,
}


def _size(extent: Any, sizes: dict[_core.Expr, Any]) -> Any:  # noqa: ANN401
    """An int or an `Expr`, as an int or a `SymInt`."""
    if isinstance(extent, int):
        return extent
    if (constant := extent.as_integer()) is not None:
        return constant
    if extent in sizes:
        return sizes[extent]
    name, operands = extent._parts()
    if name not in _SIZE_OPERATIONS:
        raise DefinitionError(f"PyTorch cannot trace the extent {extent}. Keep to +, -, *, //, %, min, max and select.")
    return _SIZE_OPERATIONS[name](*(_size(operand, sizes) for operand in operands))


@dataclass(frozen=True)
class _Formula:
    outputs: list[_core.Tensor]
    inputs: list[_core.Tensor]

    def seeded(self, gradients: Sequence[Any]) -> list[Any]:
        """Of one thing for each output, those that belong to an output with a gradient."""
        return [gradient for gradient, y in zip(gradients, self.outputs, strict=True) if y.type in _FLOATS]

    def derivative(self, wanted: str) -> _Formula:
        """It takes the inputs and then the outputs' gradients. `wanted` has a 1 for each input that gets one."""
        outputs = self.seeded(self.outputs)
        seeds = [_core.placeholder(f"{y.name}.seed", y.type, y.shape) for y in outputs]
        return _Formula(_core.gradient(outputs, seeds, _marked(self.inputs, wanted)), self.inputs + seeds)

    def empty_outputs(self, arguments: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        sizes: dict[_core.Expr, Any] = {}
        for x, argument in zip(self.inputs, arguments, strict=True):
            if argument.dim() != x.rank or argument.dtype != getattr(torch, x.type):
                raise CallError(f"{x!r} was given {argument.dtype} of shape {list(argument.shape)}")
            for extent, size in zip(x.shape, argument.shape, strict=True):
                if not isinstance(extent, int):
                    sizes.setdefault(extent, size)
        return [
            arguments[0].new_empty([_size(extent, sizes) for extent in y.shape], dtype=getattr(torch, y.type))
            for y in self.outputs
        ]


def _marked(items: Sequence[Any], marks: str) -> list[Any]:
    return [item for item, mark in zip(items, marks, strict=False) if mark == "1"]


def _run(kernel: _core.Kernel, arguments: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    # PyTorch would take the tangent of a custom operator to be zero, and has no public way to ask for this.
    if getattr(torch.autograd.forward_ad, "_current_level", -1) >= 0:
        raise CallError("weft's operators cannot be differentiated in forward mode. Use backward() or autograd.grad().")
    results: list[torch.Tensor] = kernel.run([x.detach() if x.requires_grad else x for x in arguments])
    return results


class _Derivatives:
    """One operator for all gradients of a formula, of any order. Each is compiled when it is first needed.

    A path says which: "10 011" is the gradient by the first input, differentiated by its second and third. Operators
    cannot be made as they are needed, since PyTorch's cache of compiled graphs refers to them in later processes.
    """

    def __init__(self, name: str, root: _Formula, compile_formula: Callable[[_Formula], _core.Kernel]) -> None:
        @functools.cache
        def formula(path: str) -> _Formula:
            earlier, _, wanted = path.rpartition(" ")
            return formula(earlier).derivative(wanted) if path else root

        kernel = functools.cache(lambda path: compile_formula(formula(path)))
        self._formula = formula
        self._op = torch.library.custom_op(
            name,
            lambda arguments, path: _run(kernel(path), arguments),
            mutates_args=(),
            device_types="cpu",
            schema="(Tensor[] arguments, str path) -> Tensor[]",
        )
        self._op.register_fake(
            lambda arguments, path: [x.new_empty(x.shape) for x in _marked(arguments, path.rpartition(" ")[2])]
        )

        def save(ctx: Any, inputs: tuple[list[torch.Tensor], str], output: object) -> None:  # noqa: ANN401
            ctx.save_for_backward(*inputs[0])
            ctx.path = inputs[1]

        self._op.register_autograd(
            lambda ctx, gradients: (self.of(ctx.path, ctx.saved_tensors, gradients, ctx.needs_input_grad[0]), None),
            setup_context=save,
        )

    def of(
        self, path: str, arguments: Sequence[torch.Tensor], gradients: Sequence[torch.Tensor], needed: Sequence[bool]
    ) -> list[torch.Tensor | None]:
        wanted = "".join("1" if is_needed else "0" for is_needed in needed)
        results = iter(self._op([*arguments, *self._formula(path).seeded(gradients)], f"{path} {wanted}".strip()))
        return [next(results) if is_needed else None for is_needed in needed]


def _register(name: str, kernel: _core.Kernel, derivatives: _Derivatives) -> Callable[..., Any]:
    formula = _Formula(kernel.outputs, kernel.inputs)

    def returned(results: list[torch.Tensor]) -> torch.Tensor | tuple[torch.Tensor, ...]:
        return results[0] if len(results) == 1 else tuple(results)

    takes = ", ".join(f"Tensor input{place}" for place in range(len(formula.inputs)))
    gives = ", ".join("Tensor" for _ in formula.outputs)
    op = torch.library.custom_op(
        name,
        lambda *arguments: returned(_run(kernel, arguments)),
        mutates_args=(),
        device_types="cpu",
        schema=f"({takes}) -> ({gives})",
    )
    op.register_fake(lambda *arguments: returned(formula.empty_outputs(arguments)))
    op.register_autograd(
        lambda ctx, *gradients: tuple(derivatives.of("", ctx.saved_tensors, gradients, ctx.needs_input_grad)),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    op.__deepcopy__ = lambda _: op  # a copy of a module shares its operators
    return cast(Callable[..., Any], op)


_registered: dict[str, tuple[Callable[..., Any], _Derivatives]] = {}


def custom_op(
    name: str,
    outputs: _core.Tensor | Sequence[_core.Tensor] | _core.Schedule,
    inputs: Sequence[_core.Tensor],
    *,
    inexact: bool = True,
    cache: str | os.PathLike[str] | None = None,
) -> Callable[..., Any]:
    """Registers a formula as the CPU operator `name`, such as "mine::softplus", with its gradients of any order.

    The operator takes a tensor for each of `inputs`, and returns a tensor, or a tuple for several outputs. A schedule
    may stand in for `outputs`. `inexact` and `cache` are those of `auto_compile`, which compiles the rest.
    """
    if name.count("::") != 1 or not all(part.isidentifier() for part in name.split("::")):
        raise DefinitionError(f"an operator's name is 'namespace::name', not '{name}'")

    def compile_formula(formula: _Formula) -> _core.Kernel:
        return _core.auto_compile(formula.outputs, formula.inputs, inexact, cache=cache)

    if isinstance(outputs, _core.Schedule):
        kernel = _core.compile(outputs, inputs, cache=cache)
    else:
        kernel = _core.auto_compile(outputs, inputs, inexact, cache=cache)
    formula = _Formula(kernel.outputs, kernel.inputs)
    if not formula.inputs:
        raise DefinitionError(f"the operator '{name}' needs at least one input")

    # PyTorch destroys an operator whose name is registered again, as when a notebook's cell is run twice. So models,
    # pending backward passes and cached graphs refer to names that stand for one formula, and are registered once.
    steps = outputs.to_json() if isinstance(outputs, _core.Schedule) else ""
    digest = cast(Any, kernel)._digest(f"{inexact} {steps}")
    own_name = f"{name}_{digest[:12]}"
    if own_name not in _registered:
        derivatives = _Derivatives(f"{own_name}_gradient", formula, compile_formula)
        _registered[own_name] = _register(own_name, kernel, derivatives), derivatives
    op, derivatives = _registered[own_name]
    _register(name, kernel, derivatives)
    return op
