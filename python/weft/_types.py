"""Names for the stubs: what the arguments of weft's functions may be."""

import os
from collections.abc import Iterator, Sequence, ValuesView
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from weft._core import Expr

T = TypeVar("T")


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


class ForeignDType(Protocol):
    """PyTorch's, which need not be installed."""

    @property
    def is_floating_point(self) -> bool: ...


Number: TypeAlias = bool | int | float | np.generic
Array: TypeAlias = SupportsDLPack | Number
ExprLike: TypeAlias = Expr | Number
DTypeLike: TypeAlias = str | type | np.dtype[Any] | ForeignDType
Path: TypeAlias = str | os.PathLike[str]
Several: TypeAlias = T | Sequence[T] | ValuesView[T] | Iterator[T]
