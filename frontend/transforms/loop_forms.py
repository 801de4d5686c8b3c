"""Loops and branches over flat lists of arrays, for rules to be written with."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from samebits.frontend.array import Array
from samebits.frontend.graph import Body, Node
from samebits.frontend.regions import record_several, trace_body, with_shared_arguments
from samebits.ir import control
from samebits.ir.control import RegionDef
from samebits.ir.types import ArrayType

Arrays: TypeAlias = list[Array]
Trip: TypeAlias = Callable[[Arrays], Sequence[Array]]


def traced(function: Trip, types: Sequence[ArrayType]) -> tuple[Body, list[Node]]:
    def on_nodes(nodes: list[Node]) -> list[Node]:
        return [x.node for x in function(list(map(Array, nodes)))]

    return trace_body("a loop's body", on_nodes, types)


def types_of(arrays: Sequence[Array]) -> list[ArrayType]:
    return [x.node.type for x in arrays]


def _recorded(op: RegionDef, own: Sequence[Array], captured: list[Node], **params: Any) -> Arrays:
    return list(map(Array, record_several(op, [*(x.node for x in own), *captured], **params)))


def repeat(count: Array, carried: Arrays, trip: Trip) -> Arrays:
    body, captured = traced(trip, types_of(carried))
    return _recorded(control.LOOP, [count, *carried], captured, body=body)


def while_first(carried: Arrays, trip: Trip) -> Arrays:
    body, captured = traced(trip, types_of(carried))
    return _recorded(control.WHILE, carried, captured, body=body)


def along_rows(carried: Arrays, sliced: Arrays, trip: Trip, length: int, reverse: int) -> Arrays:
    rows = [ArrayType(x.shape[1:], x.dtype) for x in sliced]
    body, captured = traced(trip, types_of(carried) + rows)
    counts = {"carried": len(carried), "sliced": len(sliced), "length": length}
    return _recorded(control.SCAN, carried + sliced, captured, body=body, reverse=reverse, **counts)


def branch(flag: Array, *branches: Callable[[], Sequence[Array]]) -> Arrays:
    def body_of(function: Callable[[], Sequence[Array]]) -> tuple[Body, list[Node]]:
        return traced(lambda _: function(), [])

    (first, second), captured = with_shared_arguments("a branch", list(map(body_of, branches)))
    return _recorded(control.COND, [flag], captured, if_true=first, if_false=second)


def spread(
    flags: Sequence[bool],
    carried: int,
    types: Callable[[list[bool]], Sequence[ArrayType]],
    results: Callable[[Arrays, list[bool]], Sequence[bool]],
) -> tuple[list[bool], list[bool]]:
    """
    Finds which of a body's arguments and results have a property on some trip.

    The arguments start with these `flags`, and `results` says how one trip passes them on.
    """
    before, after = list(flags), list[bool]()

    def try_trip(arguments: Arrays) -> Arrays:
        after[:] = results(arguments, before)
        return []

    while True:
        traced(try_trip, types(before))
        if not any(new and not old for old, new in zip(before[:carried], after)):
            return before, before[:carried] + after[carried:]
        before[:carried] = [old or new for old, new in zip(before[:carried], after)]
