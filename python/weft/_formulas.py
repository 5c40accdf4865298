"""Python's functions as parts of formulas."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from weft._core import Expr
    from weft._types import ExprLike


@dataclass(frozen=True)
class Reducer:
    """A way to combine tuples, for `reduce`.

    Schedules reorder terms, so `combine` must be associative and commutative, and `identity` must leave any tuple
    unchanged.
    """

    name: str
    identity: Sequence[ExprLike]
    combine: Callable[[list[Expr], list[Expr]], Sequence[ExprLike]]


def index_names(body: Callable[..., object], rank: int, leading: int) -> list[str]:
    """The names of the indices that `body` takes after `leading` other arguments: `rank` of them, if it can."""
    try:
        parameters = list(inspect.signature(body).parameters.values())
    except ValueError:  # written in C
        return [f"i{axis}" for axis in range(rank)]
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][leading:]
    required = sum(p.default is p.empty for p in positional)
    names = [p.name for p in positional[: max(required, rank)]]
    for rest in (p.name for p in parameters if p.kind is p.VAR_POSITIONAL):
        names += [f"{rest}{place}" for place in range(rank - len(names))]
    return names
