"""Matches what a loop's trips, or two branches, hand on: containers, shapes and dtypes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from samebits.frontend import trees
from samebits.frontend.arguments import is_array_like
from samebits.frontend.array import Array
from samebits.frontend.graph import Body, Node, caller
from samebits.frontend.numpy import promotion
from samebits.frontend.numpy.promotion import Operand
from samebits.frontend.regions import trace_body
from samebits.frontend.tracing import as_node
from samebits.ir.errors import TraceError
from samebits.ir.types import ArrayType

_LISTED_PATHS = 8


def _paths(tree: Any, path: str = "") -> Iterator[str]:
    """The way to each leaf, in the order of `trees.flatten`."""
    if (children := trees.children_of(tree)) is not None:
        has_fields = not isinstance(tree, tuple | list | dict)
        for key, item in children.items():
            yield from _paths(item, f"{path}.{key}" if has_fields else f"{path}[{key!r}]")
    elif tree is not None:
        yield path


def _outline(paths: Sequence[str]) -> str:
    if not any(paths):
        return "one array" if paths else "no array"
    more = ", ..." if len(paths) > _LISTED_PATHS else ""
    return f"arrays at {', '.join(paths[:_LISTED_PATHS])}{more}"


class Leaves:
    """A tree taken apart. Its Python numbers stay as they are. `what` names it in errors."""

    def __init__(self, tree: Any, what: str):
        leaves, self._structure = trees.flatten(tree)
        self.what, self.paths = what, list(_paths(tree))
        for path, leaf in zip(self.paths, leaves, strict=True):
            if not is_array_like(leaf):
                raise TraceError(
                    f"{what} has a {type(leaf).__name__}{path and ' at '}{path}, not an array",
                    where=caller(),
                    hint="use arrays, numbers, and tuples, lists and dicts of them",
                )
        self.values: list[Operand] = list(map(promotion.operand, leaves))

    def nodes(self) -> list[Node]:
        return list(map(as_node, self.values))

    def build(self, nodes: Sequence[Node]) -> Any:
        return trees.unflatten(self._structure, map(Array, nodes))

    def ordered(self, other: "Leaves") -> list[Operand]:
        """The other tree's values, in this one's order. The order of a dict's keys is free."""
        if sorted(self.paths) != sorted(other.paths):
            raise TraceError(
                f"{self.what} has {_outline(self.paths)}, "
                f"but {other.what} has {_outline(other.paths)}",
                where=caller(),
                hint="give both the same tuples, lists and dicts",
            )
        found = dict(zip(other.paths, other.values))
        return [found[path] for path in self.paths]


def _is_weak(value: Operand) -> bool:
    return not isinstance(value, Array) or value.node.weak


def common_type(first: Operand, second: Operand, names: Sequence[str], path: str) -> ArrayType:
    """Two arrays must have one type. A Python number takes that of the other value, if it can."""
    types = [as_node(value).type for value in (first, second)]
    if types[0] == types[1]:
        return types[0]
    dtype = promotion.common_dtype(promotion.kind_of(first), promotion.kind_of(second))
    fits = [_is_weak(value) or own.dtype == dtype for value, own in zip((first, second), types)]
    if types[0].shape != types[1].shape or not all(fits):
        same_shape = types[0].shape == types[1].shape
        raise TraceError(
            f"{names[0]} has a {types[0]}{path and ' at '}{path}, but {names[1]} has a {types[1]}",
            where=caller(),
            hint="convert one with .astype" if same_shape else "give both one shape, as by sb.full",
        )
    return ArrayType(types[0].shape, dtype)


def as_type(value: Operand, wanted: ArrayType) -> Node:
    return promotion.cast(value, wanted.dtype).node


def trace_trip(
    name: str,
    init: Leaves,
    trip: Callable[[Any, list[Node]], tuple[Any, Sequence[Node]]],
    others: Sequence[ArrayType] = (),
    others_are_weak: bool = False,
) -> tuple[Body, list[Node], list[Node], list[bool]]:
    """
    Traces `trip(carry, others)`, which gives the next carry and further results.

    Returns the body, which takes and gives the carry first, what it captured, the first carry, and
    which of that is still weak. If a Python number in `init` turns into an array, it starts as one
    of that dtype, and the trip is traced again.
    """
    first = init.nodes()
    types, weak = [node.type for node in first], [node.weak for node in first]

    def run(nodes: list[Node]) -> list[Node]:
        carry, further = trip(init.build(nodes[: len(first)]), nodes[len(first) :])
        returned = Leaves(carry, f"the carry that the body of {name} returns")
        following = init.ordered(returned)
        for k, (path, node, new) in enumerate(zip(init.paths, nodes, following)):
            types[k] = common_type(Array(node), new, (init.what, returned.what), path)
            weak[k] = weak[k] and _is_weak(new)
        return [*map(as_type, following, types), *further]

    while True:
        before = [*types], [*weak]
        are_weak = weak + [others_are_weak] * len(others)
        body, captured = trace_body(f"the body of {name}", run, [*types, *others], are_weak)
        if before == (types, weak):
            return body, captured, list(map(as_type, init.values, types)), weak
