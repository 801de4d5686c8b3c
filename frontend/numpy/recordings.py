"""Records again what a function recorded for arrays of the same types, without calling it."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from operator import attrgetter

from samebits.frontend.array import Array
from samebits.frontend.graph import Node, Params, Trace, count_uses, in_order, record_typed
from samebits.ir.ops import OpDef
from samebits.ir.types import ArrayType

_NODE, _TYPE = attrgetter("node"), attrgetter("type")
# An op, the numbers of the operands and earlier steps that it reads, its parameters, and its type.
_Step = tuple[OpDef, tuple[int, ...], Params, ArrayType]


@lru_cache(maxsize=1024)
def _recording(
    function: Callable[..., Array], settings: tuple[Hashable, ...], *types: ArrayType
) -> list[_Step]:
    """Empty if the function records no op, or makes a constant, whose device it may choose."""
    # A nested trace keeps each view as it was written. They merge, or not, as they are replayed.
    trace, nodes = Trace(function.__name__, nested=True), [Node(one) for one in types]
    for node in nodes:
        node.trace = trace
    result = function(*map(Array, nodes), *settings).node
    numbers = {node: number for number, node in enumerate(nodes)}
    steps = []
    for node in in_order(count_uses([result]).keys() - nodes):
        if node.op is None or not node.inputs:
            return []
        steps.append((node.op, tuple(numbers[one] for one in node.inputs), node.params, node.type))
        numbers[node] = len(numbers)
    return steps


def follow(function: Callable[..., Array], arrays: tuple[Array, ...], *settings: Hashable) -> Array:
    """
    `function(*arrays, *settings)`, which must do nothing but record ops that depend only on the
    settings and the arrays' types. No array may be weak.
    """
    nodes = [*map(_NODE, arrays)]
    steps = _recording(function, settings, *map(_TYPE, nodes))
    if not steps:
        return function(*arrays, *settings)
    for op, sources, params, result in steps:
        nodes.append(record_typed(op, tuple(map(nodes.__getitem__, sources)), params, result))
    return Array(nodes[-1])
