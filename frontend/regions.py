"""Makes the bodies of loops and branches, and records the ops that hold them."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from samebits.frontend.graph import (
    Body,
    Listing,
    Node,
    Trace,
    record_results,
    record_typed,
    require_in_scope,
)
from samebits.frontend.tracing import inside_body, list_trace
from samebits.ir.control import RESULT, RegionDef
from samebits.ir.types import ArrayType

# Set while a branch of `cond` is traced. What would run at once has to wait until it is taken.
IN_BRANCH: ContextVar[bool] = ContextVar("in branch", default=False)


def trace_body(
    name: str,
    function: Callable[[list[Node]], Sequence[Node]],
    types: Sequence[ArrayType],
    weak: Sequence[bool] = (),
) -> tuple[Body, list[Node]]:
    """Runs a function on placeholders. The body takes those, and then the nodes it captured."""
    trace = Trace(name, nested=True)
    placeholders = [Node(array) for array in types]
    for number, node in enumerate(placeholders):
        node.trace, node.weak = trace, bool(weak and weak[number])
    try:
        with inside_body():
            results = list(function(list(placeholders)))
    finally:
        trace.is_open = False
    require_in_scope(results, trace)
    listing, captured = list_trace(results, placeholders, trace)
    return Body(listing, next((node.device for node in results if node.device), None)), captured


def with_shared_arguments(
    name: str, traced: Sequence[tuple[Body, list[Node]]]
) -> tuple[list[Body], list[Node]]:
    """Makes bodies with the same placeholders take the same captured nodes too."""
    shared = list(dict.fromkeys(node for _, captured in traced for node in captured))
    body, captured = traced[0]
    own = body.arguments[: len(body.arguments) - len(captured)]

    def widen(body: Body, captured: list[Node]) -> Body:
        def call(nodes: list[Node]) -> list[Node]:
            inside = dict(zip(shared, nodes[len(own) :]))
            return replay(body.listing, [*nodes[: len(own)], *map(inside.__getitem__, captured)])

        widened, _ = trace_body(name, call, [*own, *(node.type for node in shared)])
        return Body(widened.listing, body.device)

    return [widen(*one) for one in traced], shared


def record_several(op: RegionDef, inputs: Sequence[Node], **params: Any) -> list[Node]:
    """The results of a loop or a branch."""
    types = op.infer_results(*(node.type for node in inputs), **params)
    return record_results(op, tuple(inputs), tuple((n, params[n]) for n in op.params), types)


def replay(listing: Listing, arguments: Sequence[Node]) -> list[Node]:
    """Records a listing's ops again, at their own places."""
    values: list[Any] = []
    unused = iter(arguments)
    for (op, params, sources), array, place in zip(listing.steps, listing.types, listing.places):
        inputs = [values[source] for source in sources]
        if op is None:
            values.append(next(unused))
        elif op is RESULT:
            values.append(inputs[0][dict(params)["index"]])
        elif isinstance(op, RegionDef):
            values.append(record_several(op, inputs, **dict(params)))
        else:
            values.append(record_typed(op, tuple(inputs), params, array))
            values[-1].place = place
    return [values[result] for result in listing.results]
