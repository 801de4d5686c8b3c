"""Loops and branches that are traced once, however often they run."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits.frontend.arguments import is_array_like
from samebits.frontend.array import Array, asarray
from samebits.frontend.carries import Leaves, as_type, common_type, trace_trip
from samebits.frontend.graph import Body, Node, caller
from samebits.frontend.numpy import promotion
from samebits.frontend.regions import (
    IN_BRANCH,
    record_several,
    replay,
    trace_body,
    with_shared_arguments,
)
from samebits.frontend.tracing import as_node
from samebits.ir import control
from samebits.ir.errors import TraceError
from samebits.ir.types import BOOL, I64, INTEGERS, U64, ArrayType

__all__ = ["cond", "fori_loop", "scan", "while_loop"]


def _described(value: Any) -> str:
    return f"a {as_node(value).type}" if is_array_like(value) else f"a {type(value).__name__}"


def _require_functions(usage: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            message = f"{name} must be a function, got {_described(function)}"
            raise TraceError(message, where=caller(), hint=f"the order is {usage}")


def _flag(value: Any, what: str) -> Node:
    """A number counts as true unless it is 0."""
    if not is_array_like(value) or (array := asarray(value)).shape:
        hint = "reduce it with sb.any or sb.all, or choose for each element with sb.where"
        message = f"{what} must be one bool or number, got {_described(value)}"
        raise TraceError(message, where=caller(), hint=hint if is_array_like(value) else None)
    return (array if array.dtype == BOOL else array != 0).node


def _bound(value: Any, name: str) -> Array | int:
    if isinstance(value, np.ndarray | np.generic) and not value.shape and value.dtype in INTEGERS:
        value = value.item()
    if isinstance(value, int):
        if not -(1 << 62) <= value < 1 << 62:
            message = f"the {name} bound of fori_loop must be within 2**62 of 0, got {value}"
            raise TraceError(message, where=caller())
        return int(value)
    if not is_array_like(value) or (array := asarray(value)).shape or array.dtype not in INTEGERS:
        message = f"the {name} bound of fori_loop must be one integer, got {_described(value)}"
        raise TraceError(message, where=caller())
    # As a Python number, it is checked to fit.
    return promotion.cast(promotion.weakened(array) if array.dtype == U64 else array, I64)


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """
    `for i in range(lower, upper): val = body_fun(i, val)`. The bounds may be traced.

    >>> fori_loop(1, 5, lambda i, product: product * i, 1).item()
    24
    """
    _require_functions("fori_loop(lower, upper, body_fun, init_val)", body_fun=body_fun)
    start, stop = _bound(lower, "lower"), _bound(upper, "upper")
    init = Leaves(init_val, "init_val")

    def trip(carry: Any, counter: list[Node]) -> tuple[Any, list[Node]]:
        return body_fun(Array(counter[0]), carry), [(Array(counter[0]) + 1).node]

    body, captured, first, _ = trace_trip("fori_loop", init, trip, [control.COUNT], True)
    # The difference of two arrays may wrap, so it counts only where they are in order.
    inputs = [as_node((stop - start) * (stop > start)), *first, as_node(start), *captured]
    return init.build(record_several(control.LOOP, inputs, body=body)[:-1])


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """
    `while cond_fun(val): val = body_fun(val)`. It has no gradient.

    >>> while_loop(lambda n: n < 100, lambda n: n * 3, 1).item()
    243
    """
    usage = "while_loop(cond_fun, body_fun, init_val)"
    _require_functions(usage, cond_fun=cond_fun, body_fun=body_fun)
    init = Leaves(init_val, "init_val")
    step, used, first, weak = trace_trip("while_loop", init, lambda val, _: (body_fun(val), ()))
    test, tested = trace_body(
        "the condition of while_loop",
        lambda nodes: [_flag(cond_fun(init.build(nodes)), "the result of cond_fun")],
        step.results,
        weak,
    )

    def step_and_test(nodes: list[Node]) -> list[Node]:
        following = replay(step.listing, [*nodes[1:], *used])
        return [*replay(test.listing, [*following, *tested]), *following]

    both, captured = trace_body("while_loop", step_and_test, [control.FLAG, *step.results])
    inputs = [*replay(test.listing, [*first, *tested]), *first, *captured]
    body = Body(both.listing, step.device or test.device)
    return init.build(record_several(control.WHILE, inputs, body=body)[1:])


def _length(rows: Leaves, length: Any) -> int:
    found = {}
    if length is not None:
        try:
            found["length"] = operator.index(length)
        except TypeError:
            hint = "for a traced number of trips, use fori_loop"
            message = f"length must be an int, got {_described(length)}"
            raise TraceError(message, where=caller(), hint=hint) from None
        if not 0 <= found["length"] < 1 << 62:
            raise TraceError(f"length must be from 0 to 2**62, got {length}", where=caller())
    for path, node in zip(rows.paths, rows.nodes()):
        if not node.type.shape:
            message = f"scan needs a first axis to go along, but xs{path} is a {node.type}"
            raise TraceError(message, where=caller(), hint="for no xs, write length=")
        found[f"len(xs{path})"] = node.type.shape[0]
    if len(set(found.values())) != 1:
        listed = ", ".join(f"{name} is {value}" for name, value in found.items())
        message = f"scan needs one length, but {listed or 'it got neither xs nor length'}"
        raise TraceError(message, where=caller())
    return next(iter(found.values()))


def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """
    `for x in xs: carry, y = f(carry, x)`. Gives the last carry, and the `y`s stacked.

    With `reverse`, the last row comes first, and each `y` still lies at the row of its `x`.

    >>> total, before = scan(lambda total, x: (total + x, total), 0, np.arange(1, 5))
    >>> total.item(), before.tolist()
    (10, [0, 1, 3, 6])
    """
    _require_functions("scan(f, init, xs, length, reverse)", f=f)
    carry, rows = Leaves(init, "init"), Leaves(xs, "xs")
    length, sliced = _length(rows, length), rows.nodes()
    stacked: list[Leaves] = []

    def trip(state: Any, row: list[Node]) -> tuple[Any, list[Node]]:
        result = f(state, rows.build(row))
        if not isinstance(result, tuple | list) or len(result) != 2:
            found = f"{len(result)} values" if isinstance(result, tuple | list) else None
            message = f"f must return a pair (carry, y), got {found or _described(result)}"
            raise TraceError(message, where=caller(), hint="if there is no y, return carry, None")
        stacked.append(Leaves(result[1], "the y that the body of scan returns"))
        return result[0], stacked[-1].nodes()

    types = [ArrayType(node.type.shape[1:], node.type.dtype) for node in sliced]
    body, captured, first, _ = trace_trip("scan", carry, trip, types)
    counts = {"carried": len(first), "sliced": len(sliced), "length": length}
    inputs = [*first, *sliced, *captured]
    results = record_several(control.SCAN, inputs, body=body, reverse=int(bool(reverse)), **counts)
    return carry.build(results[: len(first)]), stacked[-1].build(results[len(first) :])


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """
    `true_fun(*operands) if pred else false_fun(*operands)`. Both are traced, and one is run.

    >>> cond(asarray(3) > 2, lambda x: x * 2, lambda x: -x, 10).item()
    20
    """
    usage = "cond(pred, true_fun, false_fun, *operands)"
    _require_functions(usage, true_fun=true_fun, false_fun=false_fun)
    flag, given = _flag(pred, "the predicate of cond"), Leaves(operands, "operands")
    inputs = given.nodes()
    types, weak = [node.type for node in inputs], [node.weak for node in inputs]
    returned: list[Leaves] = []
    are_weak: list[list[bool]] = []

    def trace_branch(name: str, function: Callable[..., Any]) -> tuple[Body, list[Node]]:
        def run(nodes: list[Node]) -> list[Node]:
            returned.append(Leaves(function(*given.build(nodes)), f"the result of {name}"))
            results = list(map(as_node, returned[0].ordered(returned[-1])))
            are_weak.append([node.weak for node in results])
            return results

        token = IN_BRANCH.set(True)
        try:
            return trace_body(f"{name} of cond", run, types, weak)
        finally:
            IN_BRANCH.reset(token)

    traced = [trace_branch("true_fun", true_fun), trace_branch("false_fun", false_fun)]
    first, second = returned
    wanted = [
        common_type(a, b, (first.what, second.what), path)
        for a, b, path in zip(first.values, first.ordered(second), first.paths)
    ]

    def converted(body: Body, captured: list[Node], weak: list[bool]) -> tuple[Body, list[Node]]:
        def run(nodes: list[Node]) -> list[Node]:
            results = map(Array, replay(body.listing, [*nodes, *captured]))
            values = [promotion.weakened(x) if is_weak else x for x, is_weak in zip(results, weak)]
            return list(map(as_type, values, wanted))

        if list(body.results) == wanted:
            return body, captured
        new, captured = trace_body("cond", run, types)
        return Body(new.listing, body.device), captured

    traced = [converted(*one, weak) for one, weak in zip(traced, are_weak)]
    (if_true, if_false), captured = with_shared_arguments("cond", traced)
    inputs = [flag, *inputs, *captured]
    return first.build(record_several(control.COND, inputs, if_true=if_true, if_false=if_false))
