"""
The ops that hold bodies: loops and a branch. A body is closed, so all that it reads is an operand.

Each has several results. In the graph it is a node of the type `SEVERAL`, and a `RESULT` for each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from samebits.ir.errors import TraceError
from samebits.ir.ops import OpDef
from samebits.ir.types import BOOL, I64, ArrayType, DType, Shape

Types: TypeAlias = tuple[ArrayType, ...]

SEVERAL = ArrayType((0,), BOOL)
FLAG = ArrayType((), BOOL)
COUNT = ArrayType((), I64)


class Signature(Protocol):
    """What inference needs to know of a body."""

    @property
    def arguments(self) -> Types: ...

    @property
    def results(self) -> Types: ...


@dataclass(frozen=True, eq=False, repr=False)
class RegionDef(OpDef):
    """The `params` named in `bodies` are bodies. `infer_results` is called as `infer` is."""

    bodies: tuple[str, ...] = ()
    infer_results: Callable[..., Types] = tuple


def _require_same(found: Sequence[ArrayType], wanted: Sequence[ArrayType], what: str) -> None:
    if tuple(found) != tuple(wanted):
        first, second = (", ".join(map(str, types)) for types in (found, wanted))
        raise TraceError(f"{what} must be ({second}), not ({first})")


def _carried(operands: Types, body: Signature) -> Types:
    _require_same(body.arguments, operands, "the body's arguments")
    _require_same(body.results, operands[: len(body.results)], "the body's results")
    return body.results


def _loop(count: ArrayType, *operands: ArrayType, body: Signature) -> Types:
    _require_same([count], [COUNT], "the count")
    return _carried(operands, body)


def _while(*operands: ArrayType, body: Signature) -> Types:
    _require_same(body.results[:1], [FLAG], "the first carried value")
    return _carried(operands, body)


def _scan(
    *operands: ArrayType, body: Signature, carried: int, sliced: int, length: int, reverse: int
) -> Types:
    if min(carried, sliced, length) < 0 or carried + sliced > len(operands) or reverse >> 1:
        raise TraceError("a scan's counts do not fit its operands")

    def stacked(rows: Types) -> Types:
        return tuple(ArrayType((length, *row.shape), row.dtype) for row in rows)

    own, end = body.arguments, carried + sliced
    _require_same(operands, own[:carried] + stacked(own[carried:end]) + own[end:], "the operands")
    _require_same(body.results[:carried], operands[:carried], "the body's first results")
    return operands[:carried] + stacked(body.results[carried:])


def _cond(flag: ArrayType, *operands: ArrayType, if_true: Signature, if_false: Signature) -> Types:
    _require_same([flag], [FLAG], "the predicate")
    for branch in (if_true, if_false):
        _require_same(branch.arguments, operands, "a branch's arguments")
    _require_same(if_false.results, if_true.results, "the second branch's results")
    return if_true.results


def _result(_: ArrayType, *, index: int, shape: Shape, dtype: DType) -> ArrayType:
    return ArrayType(shape, dtype)


def _several(*operands: ArrayType, **params: Any) -> ArrayType:
    return SEVERAL


def _define(name: str, doc: str, bodies: str, params: str, infer: Any) -> RegionDef:
    names = (*bodies.split(), *params.split())
    return RegionDef(name, doc, names, _several, None, tuple(bodies.split()), infer)


LOOP = _define(
    "control.loop",
    "Runs the body as often as the first operand says, if that is above 0. The body takes the "
    "other operands, and its results replace the first of them: the carried values.",
    "body",
    "",
    _loop,
)
WHILE = _define(
    "control.while",
    "Runs the body while the first carried value is true.",
    "body",
    "",
    _while,
)
SCAN = _define(
    "control.scan",
    "Runs the body `length` times. After the carried operands come the sliced ones, of which each "
    "trip gets one row. The body's results after the carried ones are stacked as rows.",
    "body",
    "carried sliced length reverse",
    _scan,
)
COND = _define(
    "control.cond",
    "Runs the one branch that the first operand chooses, on the other operands.",
    "if_true if_false",
    "",
    _cond,
)
RESULT = OpDef(
    "control.result",
    "One result of an op that has several. Only the graph has it.",
    ("index", "shape", "dtype"),
    _result,
    None,
)
