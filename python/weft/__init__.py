"""weft is a tensor-expression compiler: write a formula over indices, schedule it, and run it on arrays.

x = weft.placeholder("x", "float32", (4, 3))
y = weft.compute("y", (3, 4), lambda i, j: 2 * x[j, i])
(result,) = weft.compile(weft.auto_schedule([y]), [x]).run([numpy.ones((4, 3), "float32")])

The names are those of the C++ library. `weft.torch` makes PyTorch operators.
"""

import importlib as _importlib
import typing as _typing

from weft import _display
from weft._core import *  # noqa: F403
from weft._core import __version__ as __version__
from weft._enums import AutoPad as AutoPad
from weft._enums import ByteDots as ByteDots
from weft._enums import DType as DType
from weft._enums import GpuMemory as GpuMemory
from weft._enums import GpuUnit as GpuUnit
from weft._enums import Layout as Layout
from weft._enums import PaddlePadding as PaddlePadding
from weft._enums import PaddlePrecision as PaddlePrecision
from weft._enums import PadMode as PadMode
from weft._enums import StorageOrder as StorageOrder
from weft._errors import CallError as CallError
from weft._errors import DefinitionError as DefinitionError
from weft._errors import Error as Error
from weft._errors import InternalError as InternalError
from weft._errors import ScheduleError as ScheduleError
from weft._formulas import Reducer as Reducer
from weft._strategy import Strategy as Strategy

boolean, i8, i16, i32, i64 = DType.boolean, DType.i8, DType.i16, DType.i32, DType.i64
u8, u16, u32, u64 = DType.u8, DType.u16, DType.u32, DType.u64
f16, bf16, f32, f64 = DType.f16, DType.bf16, DType.f32, DType.f64

_display.install()

if _typing.TYPE_CHECKING:
    from weft import torch as torch
else:

    def __getattr__(name: str) -> object:
        """PyTorch is imported only when `weft.torch` is used."""
        if name == "torch":
            return _importlib.import_module("weft.torch")
        raise AttributeError(f"module 'weft' has no attribute '{name}'")
