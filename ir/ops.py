"""
The ops of the traced and semantic levels, each as one record.

The lazy graph, the xDSL verifiers and the interpreter all work from these records.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from samebits.ir import circuit_types, functions
from samebits.ir.errors import BoundsError, Error, OutOfRangeError, TraceError, UnsupportedError
from samebits.ir.layouts import Layout
from samebits.ir.primitives import PRIMITIVES
from samebits.ir.reference import arrays, circuits
from samebits.ir.rules import require
from samebits.ir.types import (
    BOOL,
    FLOATS,
    I32,
    I64,
    INTEGERS,
    NATIVE,
    U32,
    U64,
    ArrayType,
    Data,
    DType,
    Shape,
    c_strides,
    read_scalar,
)


@dataclass(frozen=True, eq=False)
class OpDef:
    """
    `infer` takes operand types and `reference` takes operand values, then both take the `params`.

    An op without a reference has an expansion in `functions.EXPANSIONS` instead.
    """

    name: str
    doc: str
    params: tuple[str, ...]
    infer: Callable[..., ArrayType]
    reference: Callable[..., Data] | None

    def __repr__(self) -> str:
        return self.name


def _constant(*, value: str, dtype: DType) -> ArrayType:
    read_scalar(value, dtype)
    return ArrayType((), dtype)


def _table(*, data: bytes, shape: Shape, dtype: DType) -> ArrayType:
    result = ArrayType(shape, dtype)
    require(len(data) == result.nbytes, f"{len(data)} bytes do not make a {result}")
    return result


def _iota(*, shape: Shape, dtype: DType) -> ArrayType:
    require(dtype in (I32, I64), f"iota counts in int32 or int64, not {dtype}")
    return ArrayType(shape, dtype)


def _map(*args: ArrayType, fn: str, dtype: DType) -> ArrayType:
    shapes = {arg.shape for arg in args if arg.shape}
    if len(shapes) > 1:
        raise TraceError(f"{fn} needs operands of one shape, or scalars, got {sorted(shapes)}")
    result = functions.result_dtype(fn, tuple(arg.dtype for arg in args), dtype)
    return ArrayType(shapes.pop() if shapes else (), result)


def _run_map(*args: Data, fn: str, dtype: DType) -> Data:
    primitive = PRIMITIVES[fn]
    if primitive.result is None:
        return np.asarray(primitive.reference(*args, dtype))
    return np.asarray(primitive.reference(*args))


def _require_inside(x: ArrayType, shape: Shape, strides: Shape, offset: int) -> None:
    require(len(shape) == len(strides), f"shape {shape} and strides {strides} differ in rank")
    if not (layout := Layout(shape, strides, offset)).fits(x.size):
        span = layout.span()
        raise TraceError(f"elements {span.start} to {span.stop - 1} are not all inside a {x}")


def _view(x: ArrayType, *, shape: Shape, strides: Shape, offset: int) -> ArrayType:
    _require_inside(x, shape, strides, offset)
    return ArrayType(shape, x.dtype)


def is_reshape(x: ArrayType, *, shape: Shape, strides: Shape, offset: int) -> bool:
    """Whether a view has all of `x`'s elements, in their order."""
    in_order = all(n == 1 or a == b for n, a, b in zip(shape, strides, c_strides(shape)))
    return in_order and offset == 0 and ArrayType(shape, x.dtype).size == x.size


def _update(x: ArrayType, values: ArrayType, *, strides: Shape, offset: int) -> ArrayType:
    require(x.dtype == values.dtype, f"cannot write {values.dtype} into {x.dtype}")
    _require_inside(x, values.shape, strides, offset)
    return x


def _gather(x: ArrayType, indices: ArrayType) -> ArrayType:
    require(indices.dtype in (I32, I64), f"indices are int32 or int64, not {indices.dtype}")
    return ArrayType(indices.shape, x.dtype)


CHECK_ERRORS: dict[str, type[Error]] = {
    "bounds": BoundsError,
    "range": OutOfRangeError,
    "unsupported": UnsupportedError,
}


def check_failure(error: str, message: str, value: int) -> Error:
    return CHECK_ERRORS[error](message.replace("{}", str(value)))


def _check(x: ArrayType, holds: ArrayType, *, error: str, message: str) -> ArrayType:
    require(x.dtype in INTEGERS, f"check takes integers, not {x.dtype}")
    require(holds == ArrayType(x.shape, BOOL), f"a {holds} cannot vouch for a {x}")
    require(error in CHECK_ERRORS, f"unknown kind of error {error!r}")
    return x


def _run_check(x: Data, holds: Data, *, error: str, message: str) -> Data:
    if not holds.all():
        raise check_failure(error, message, int(x[~holds][0]))
    return x


def _reduce(x: ArrayType, *, fn: str, axis: int) -> ArrayType:
    require(0 <= axis < len(x.shape), f"a {x} has no axis {axis}")
    require(x.shape[axis] > 0, "cannot reduce an empty axis")
    require(fn in functions.REDUCTIONS, f"{fn} is not a reduction")
    functions.result_dtype(fn, (x.dtype, x.dtype), None)
    return ArrayType(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)


def _scan(x: ArrayType, *, fn: str, axis: int) -> ArrayType:
    require(fn in ("add", "mul"), f"{fn} is not a scan")
    _reduce(x, fn=fn, axis=axis)
    return x


def _dot(a: ArrayType, b: ArrayType) -> ArrayType:
    require(a.dtype == b.dtype and a.dtype in INTEGERS | FLOATS, f"cannot multiply {a} by {b}")
    require(len(a.shape) == len(b.shape) == 3, "a product takes two stacks of matrices")
    fits = a.shape[0] == b.shape[0] and a.shape[2] == b.shape[1] > 0
    require(fits, f"the shapes of {a} and {b} do not fit")
    return ArrayType((*a.shape[:2], b.shape[2]), a.dtype)


def _argsort(keys: ArrayType) -> ArrayType:
    require(len(keys.shape) == 2 and keys.dtype in NATIVE, f"cannot sort the rows of a {keys}")
    return ArrayType(keys.shape, I64)


def _scatter(x: ArrayType, rows: ArrayType, values: ArrayType, *, fn: str) -> ArrayType:
    require(len(x.shape) == 2 and rows == ArrayType(rows.shape[:1], I64), "scatters into rows")
    require(values == ArrayType((rows.size, x.shape[1]), x.dtype), f"a {values} does not fit")
    require(fn == "set" or fn in functions.REDUCTIONS, f"cannot scatter with {fn}")
    if fn != "set":
        functions.result_dtype(fn, (x.dtype, x.dtype), None)
    return x


def _philox(key: ArrayType, *, shape: Shape, stream: int) -> ArrayType:
    require(key == ArrayType((), U64) and shape[1:] == (4,), "a uint64 key gives rows of four")
    require(0 < stream < 1 << 32, "stream 0 belongs to shots")
    return ArrayType(shape, U32)


OPS: dict[str, OpDef] = {}


def _define(name: str, doc: str, params: str, infer: Any, reference: Any) -> OpDef:
    OPS[name] = OpDef(name, doc, tuple(params.split()), infer, reference)
    return OPS[name]


CONSTANT = _define("array.constant", "A scalar.", "value dtype", _constant, arrays.constant)
TABLE = _define("array.table", "A small constant array.", "data shape dtype", _table, arrays.table)
IOTA = _define("array.iota", "0, 1, 2, ... in C order.", "shape dtype", _iota, arrays.iota)
MAP = _define(
    "array.map",
    "A primitive or a composite, element by element. Operands of rank 0 are broadcast.",
    "fn dtype",
    _map,
    _run_map,
)
VIEW = _define(
    "array.view",
    "Element i is element offset + dot(i, strides) of the operand in C order. "
    "Every reshape, transpose, slice and broadcast is one of these.",
    "shape strides offset",
    _view,
    arrays.view,
)
UPDATE = _define(
    "array.update",
    "The first operand with a view of it replaced by the second. The view repeats no element.",
    "strides offset",
    _update,
    arrays.update,
)
GATHER = _define(
    "array.gather",
    "The elements of the first operand, in C order, at the given indices. They must be in range.",
    "",
    _gather,
    arrays.gather,
)
CHECK = _define(
    "array.check",
    "The first operand. The program fails unless the second is true everywhere.",
    "error message",
    _check,
    _run_check,
)
REDUCE = _define(
    "array.reduce",
    "Combines one axis as a tree of adjacent pairs.",
    "fn axis",
    _reduce,
    arrays.reduce,
)
SCAN = _define(
    "array.scan",
    "Element i along the axis is the reduction of the elements up to i.",
    "fn axis",
    _scan,
    arrays.scan,
)
DOT = _define(
    "array.dot",
    "(batch, m, k) times (batch, k, n). Floats take k in runs of 256, each a chain of fma.",
    "",
    _dot,
    arrays.dot,
)
ARGSORT = _define(
    "array.argsort",
    "The stable ascending order of each row. The two zeros are equal, and NaN is last.",
    "",
    _argsort,
    arrays.argsort,
)
SCATTER = _define(
    "array.scatter",
    "Sets or combines the given rows of the first operand, in order. They must be in range.",
    "fn",
    _scatter,
    arrays.scatter,
)
PHILOX = _define(
    "array.philox",
    "Row i is Philox4x32-10 of the counter (i mod 2^32, i >> 32, 0, stream).",
    "shape stream",
    _philox,
    arrays.random_bits,
)
BASIS = _define(
    "circuit.basis",
    "A basis state. Any state may have leading axes, which make it a batch of entries.",
    "index shape dtype",
    circuit_types.basis,
    circuits.basis,
)
MATRICES = _define(
    "circuit.matrices",
    "Eight float64 for each gate, from its kind code and the position of its first parameter.",
    "",
    circuit_types.matrices,
    None,
)
APPLY = _define(
    "circuit.apply",
    "Rounds each matrix to the state's format, and applies the gates in order.",
    "gates",
    circuit_types.apply,
    circuits.apply,
)
OPTIMIZED = _define(
    "circuit.optimized",
    "Applies the gates that a recipe makes of these.",
    "gates recipe",
    circuit_types.optimized,
    None,
)
SAMPLE = _define(
    "circuit.sample",
    "One basis index for each shot. The stream is (seed, first shot, draw).",
    "shape",
    circuit_types.sample,
    circuits.sample,
)
EXPECT = _define(
    "circuit.expect",
    "The expectation of each Pauli string, given as (mask of X and Y, mask of Z and Y).",
    "",
    circuit_types.expect,
    circuits.expect,
)
PAULI_SUM = _define(
    "circuit.pauli_sum",
    "The sum of weight times string times state, as a chain of float64 fma for each word.",
    "",
    circuit_types.pauli_sum,
    circuits.pauli_sum,
)
OVERLAPS = _define(
    "circuit.overlaps",
    "Applies unitary gates to a state and its cotangent. Before each gate whose byte of `marked` "
    "is 1, it sums the `gates.Overlap`s of that gate's form, apart for each value of the target.",
    "gates marked",
    circuit_types.overlaps,
    circuits.overlaps,
)
MATRIX_COTANGENTS = _define(
    "circuit.matrix_cotangents",
    "From the result of `circuit.apply`, its cotangent and the matrices: the marked gates' own.",
    "gates marked",
    circuit_types.matrix_cotangents,
    None,
)
STATE_COTANGENT = _define(
    "circuit.state_cotangent",
    "From the cotangent of the result of `circuit.apply`, and the matrices: the first state's.",
    "gates",
    circuit_types.state_cotangent,
    None,
)
ANGLE_COTANGENTS = _define(
    "circuit.angle_cotangents",
    "From the operands of `circuit.matrices`, and its result's cotangent: the parameters' own.",
    "",
    circuit_types.angle_cotangents,
    None,
)
