"""Write a program once, and get the same bits on every device."""

# ruff: noqa: F405
from samebits.frontend.array import Array, asarray, digest, eval
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.simulate import lower, sample, simulate
from samebits.frontend.circuit.state import State
from samebits.frontend.compile import compile, default_pipeline
from samebits.frontend.numpy import random as random
from samebits.frontend.numpy.bits import *  # noqa: F403
from samebits.frontend.numpy.contraction import *  # noqa: F403
from samebits.frontend.numpy.convolution import *  # noqa: F403
from samebits.frontend.numpy.elementwise import *  # noqa: F403
from samebits.frontend.numpy.logic import *  # noqa: F403
from samebits.frontend.numpy.products import *  # noqa: F403
from samebits.frontend.numpy.promotion import *  # noqa: F403
from samebits.frontend.numpy.reductions import *  # noqa: F403
from samebits.frontend.numpy.sets import *  # noqa: F403
from samebits.frontend.numpy.sorting import *  # noqa: F403
from samebits.frontend.numpy.transcendental import *  # noqa: F403
from samebits.ir import types as _types
from samebits.ir.errors import (
    BoundsError,
    BuildError,
    DeviceError,
    Error,
    MismatchError,
    OutOfRangeError,
    QasmError,
    QasmWarning,
    TooLargeError,
    TraceError,
    UnavailableError,
    UnsupportedError,
)
from samebits.runtime.devices import devices

__version__ = "0.1.0"

bool = _types.BOOL
int8, int16, int32, int64 = _types.I8, _types.I16, _types.I32, _types.I64
uint8, uint16, uint32, uint64 = _types.U8, _types.U16, _types.U32, _types.U64
float16, bfloat16, float32, float64 = _types.F16, _types.BF16, _types.F32, _types.F64
complex64, complex128 = _types.C64, _types.C128

__all__ = [
    "Array",
    "BoundsError",
    "BuildError",
    "Circuit",
    "DeviceError",
    "Error",
    "MismatchError",
    "OutOfRangeError",
    "QasmError",
    "QasmWarning",
    "State",
    "TooLargeError",
    "TraceError",
    "UnavailableError",
    "UnsupportedError",
    "abs",
    "acos",
    "add",
    "asarray",
    "asin",
    "astype",
    "atan",
    "bfloat16",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "bool",
    "ceil",
    "compile",
    "complex128",
    "complex64",
    "cos",
    "default_pipeline",
    "devices",
    "digest",
    "divide",
    "equal",
    "eval",
    "exp",
    "float16",
    "float32",
    "float64",
    "floor",
    "fma",
    "int16",
    "int32",
    "int64",
    "int8",
    "less",
    "less_equal",
    "log",
    "lower",
    "maximum",
    "minimum",
    "mulhi",
    "multiply",
    "negative",
    "not_equal",
    "pow",
    "rint",
    "sample",
    "simulate",
    "sin",
    "sqrt",
    "subtract",
    "tan",
    "trunc",
    "uint16",
    "uint32",
    "uint64",
    "uint8",
    "where",
]
