"""Traces the function that a transform was given, perhaps inside other traces."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits.frontend import trees
from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import (
    GRAPH_LOCK,
    Listing,
    Node,
    Trace,
    count_uses,
    list_graph,
    require_in_scope,
)
from samebits.frontend.tracing import ENTERED, inside_body
from samebits.frontend.transforms.context import NAMED_DEVICES
from samebits.ir.types import ALL, ArrayType


class Captured(NamedTuple):
    """The listing takes the `arguments`: the given ones, and then all others that it reads."""

    listing: Listing
    arguments: list[Array]


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", "a function"))


def with_our_arrays(tree: Any) -> Any:
    """As under `compile`, NumPy arrays become ours, so that NumPy computes nothing from them."""

    def is_numpys(value: Any) -> bool:
        is_plain = type(value) is np.ndarray or isinstance(value, np.inexact)
        return is_plain and value.dtype.newbyteorder("=") in ALL

    leaves, structure = trees.flatten(tree)
    if not any(map(is_numpys, leaves)):
        return tree
    return trees.unflatten(structure, (asarray(x) if is_numpys(x) else x for x in leaves))


def placeholder(trace: Trace, like: Array, shape: tuple[int, ...]) -> Node:
    node = Node(ArrayType(shape, like.dtype), like.node.device)
    node.trace, node.weak = trace, like.node.weak
    return node


def capture(
    trace: Trace,
    function: Callable[[list[Array]], Sequence[Array]],
    placeholders: Sequence[Node],
    given: Sequence[Array],
) -> Captured:
    """Calls the function on the placeholders, which stand for the `given` arrays."""
    named: list[str] = []
    token = NAMED_DEVICES.set(named) if ENTERED.get() is None else None
    try:
        with inside_body():
            results = [x.node for x in function(list(map(Array, placeholders)))]
    finally:
        trace.is_open, trace.value_of = False, None
        if token is not None:
            NAMED_DEVICES.reset(token)
    require_in_scope(results, trace)

    # Ops on an outer trace's values are listed too, so that their uses keep the order of tracing.
    def is_outside(node: Node) -> bool:
        return node.trace is None or node.serial < trace.serial

    with GRAPH_LOCK():
        computed = [node for node in count_uses(results, is_outside) if not is_outside(node)]
        listing, nodes = list_graph(results, computed, placeholders)
    arguments = [*given, *map(Array, nodes[len(given) :])]
    return Captured(listing, [asarray(x, device=named[0]) if named else x for x in arguments])
