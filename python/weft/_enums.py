"""The C++ library's enumerations, each in its order. A member is a string, and that string stands for it."""

from enum import StrEnum, auto

import numpy as np

from weft._errors import Error


class DType(StrEnum):
    """An element type. Its string is NumPy's name, so `numpy.zeros(x.shape, x.type)` works."""

    boolean = "bool"
    i8 = "int8"
    i16 = "int16"
    i32 = "int32"
    i64 = "int64"
    u8 = "uint8"
    u16 = "uint16"
    u32 = "uint32"
    u64 = "uint64"
    f16 = "float16"
    bf16 = "bfloat16"
    f32 = "float32"
    f64 = "float64"


class AutoPad(StrEnum):
    """ONNX's `auto_pad`."""

    none = auto()
    valid = auto()
    same_upper = auto()
    same_lower = auto()


class ByteDots(StrEnum):
    """The instructions that add four products of bytes to a 32-bit lane."""

    none = auto()
    unsigned_by_signed = auto()
    signed_by_signed = auto()


class GpuMemory(StrEnum):
    """Where `Stage.store_in` puts a stage."""

    shared = auto()
    registers = auto()


class GpuUnit(StrEnum):
    """What `Stage.bind` gives a loop's iterations to."""

    blocks = auto()
    threads = auto()


class Layout(StrEnum):
    """The order of an activation's axes."""

    channels_first = auto()
    channels_last = auto()


class Outcome(StrEnum):
    """What `verify` concludes."""

    right = auto()
    wrong = auto()
    not_checked = auto()


class PadMode(StrEnum):
    """What lies beyond a border, as in `numpy.pad`."""

    edge = auto()
    reflect = auto()
    wrap = auto()


class PaddlePadding(StrEnum):
    """Paddle's `padding_algorithm`."""

    explicit_pads = auto()
    same = auto()
    valid = auto()


class PaddlePrecision(StrEnum):
    """The arithmetic modes of Paddle's XPU kernel."""

    floating = auto()
    int16 = auto()
    int31 = auto()


class Status(StrEnum):
    """What became of a tuner's candidate."""

    measured = auto()
    cut_short = auto()
    refused = auto()
    uncompiled = auto()
    crashed = auto()
    timed_out = auto()
    wrong = auto()


class StorageOrder(StrEnum):
    """How `max_pool_with_indices` numbers a plane's elements."""

    row_major = auto()
    column_major = auto()


def _type_name(given: object) -> object:
    """Strings stay as they are, because NumPy's short ones mislead: its "i8" is weft's `i64`."""
    if isinstance(given, np.dtype | type):
        return np.dtype(given).name
    return str(given).removeprefix("torch.") if type(given).__module__ == "torch" else given


def position_of(kind: str, given: object) -> int:
    members = list(globals()[kind])
    name = _type_name(given) if kind == "DType" else given
    if not isinstance(name, str):
        raise TypeError(f"expected a {kind} or its name, but got {type(given).__name__}")
    if name not in members:
        raise Error(f"unknown {kind} '{name}'; the names are {', '.join(members)}")
    return members.index(name)


def member_at(kind: str, position: int) -> object:
    return list(globals()[kind])[position]


def numpy_bfloat16() -> object:
    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy has no bfloat16. Install ml_dtypes, or cast the result to float32.") from None
    return ml_dtypes.bfloat16
