"""Takes nested tuples, lists and dicts apart, and puts them together again."""

from collections.abc import Hashable, Iterator
from typing import Any


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """
    The leaves in order, and the structure around them.

    >>> leaves, structure = flatten({"a": (1, 2), "b": None})
    >>> unflatten(structure, iter("xy"))
    {'a': ('x', 'y'), 'b': None}
    """
    leaves: list[Any] = []

    def visit(item: Any) -> Hashable:
        if isinstance(item, tuple | list):
            return type(item), None, tuple(map(visit, item))
        if isinstance(item, dict):
            return dict, tuple(item), tuple(map(visit, item.values()))
        if item is None:
            return ()
        leaves.append(item)
        return None

    return leaves, visit(tree)


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if not structure:
        return next(leaves) if structure is None else None
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if keys is not None:
        return dict(zip(keys, items))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
