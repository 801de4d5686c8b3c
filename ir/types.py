"""Element types and array types. An element type is a NumPy dtype."""

import math
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from samebits.ir.float_mode import default_float_mode

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Data: TypeAlias = NDArray[Any]
Scalar: TypeAlias = bool | int | float | complex

BOOL: DType = np.dtype("bool")
I8: DType = np.dtype("int8")
I16: DType = np.dtype("int16")
I32: DType = np.dtype("int32")
I64: DType = np.dtype("int64")
U8: DType = np.dtype("uint8")
U16: DType = np.dtype("uint16")
U32: DType = np.dtype("uint32")
U64: DType = np.dtype("uint64")
F16: DType = np.dtype("float16")
BF16: DType = np.dtype(ml_dtypes.bfloat16)
F32: DType = np.dtype("float32")
F64: DType = np.dtype("float64")
C64: DType = np.dtype("complex64")
C128: DType = np.dtype("complex128")

BOOLS = frozenset({BOOL})
SIGNED = frozenset({I8, I16, I32, I64})
UNSIGNED = frozenset({U8, U16, U32, U64})
INTEGERS = SIGNED | UNSIGNED
HALVES = frozenset({F16, BF16})
FLOATS = frozenset({F32, F64})
COMPLEX = frozenset({C64, C128})
# Backends compute on these. The halves and the complex types are only stored and moved.
NATIVE = BOOLS | INTEGERS | FLOATS
ALL = NATIVE | HALVES | COMPLEX

# Up to this size, looking at bytes in Python is faster than starting a reduction in NumPy.
_SHORT = 512


class ArrayType(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


def width(dtype: DType) -> int:
    return dtype.itemsize * 8


def unsigned_like(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def signed_like(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def part_of(dtype: DType) -> DType:
    """The type of a complex type's real part."""
    return F32 if dtype == C64 else F64


def complex_of(dtype: DType) -> DType:
    return C64 if dtype == F32 else C128


def c_strides(shape: Shape) -> Shape:
    """
    Strides of C order, in elements.

    >>> c_strides((2, 3, 4))
    (12, 4, 1)
    """
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def merged_axes(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """
    The extents and strides of the fewest axes that walk the same elements, outermost first.

    >>> merged_axes((2, 1, 3, 4), (0, 7, 4, 1))
    [(2, 0), (12, 1)]
    """
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(shape, strides):
        if axes and axes[-1][1] == extent * stride:
            axes[-1] = (axes[-1][0] * extent, stride)
        elif extent > 1:
            axes.append((extent, stride))
    return axes


@default_float_mode
def spell(value: Any, dtype: DType) -> str:
    """
    A scalar as text that reads back to the same bits. Unlike floats, texts tell -0.0 from 0.0.

    >>> spell(-0.0, F32), spell(-1, U8)
    ('-0.0', '255')
    """
    if dtype == F64:
        return repr(float(value))
    if dtype in INTEGERS:
        low = -(1 << width(dtype) - 1) if dtype in SIGNED else 0
        return str((int(value) - low) % (1 << width(dtype)) + low)
    if dtype == BOOL:
        return str(int(bool(value)))
    rounded = dtype.type(value)
    if dtype in COMPLEX:
        return f"{float(rounded.real)!r} {float(rounded.imag)!r}"
    return repr(float(rounded))


@default_float_mode
def read_scalar(text: str, dtype: DType) -> Data:
    """The inverse of `spell`, as an array of rank 0."""
    if dtype in COMPLEX:
        real, imag = text.split()
        return np.array(complex(float(real), float(imag)), dtype)
    return np.array(int(text) if dtype in INTEGERS or dtype == BOOL else float(text), dtype)


def canonical(data: Data) -> Data:
    """`data` with every NaN made the positive quiet NaN. It is copied only if it holds one."""
    if data.dtype.kind in "biu":
        return data
    parts = data.reshape(-1).view(part_of(data.dtype)) if data.dtype in COMPLEX else data
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(parts)
    if not is_nan.any():
        return data
    parts = parts.copy()
    parts[is_nan] = np.nan
    return parts.view(data.dtype).reshape(data.shape)


def with_plain_bools(data: Data) -> Data:
    """
    NumPy takes any byte but 0 for True, and kernels take only 1. It copies only if it must.

    >>> with_plain_bools(np.array([0, 1, 255], U8).view(BOOL)).view(U8).tolist()
    [0, 1, 1]
    """
    if data.dtype != BOOL:
        return data
    if data.size <= _SHORT:
        is_plain = not data.tobytes().strip(b"\0\1")
    else:
        is_plain = data.view(U8).max() <= 1
    return data if is_plain else np.asarray(data.view(U8) != 0)
