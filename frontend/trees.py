"""Takes nested tuples, lists, dicts and dataclasses apart, and puts them together again."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError


def exact_key(value: Any) -> tuple[Any, ...]:
    """
    Tells apart what equality does not: 1 from 1.0 and True, and 0.0 from -0.0. A NaN finds itself.

    >>> exact_key((0.0, 1)) == exact_key((-0.0, 1)), exact_key(np.nan) == exact_key(float("nan"))
    (False, True)
    """
    kind = type(value)
    if isinstance(value, float | complex | np.generic):
        return kind, np.asarray(value).tobytes()
    if isinstance(value, tuple):
        return kind, *map(exact_key, value)
    if isinstance(value, frozenset):
        return kind, frozenset(map(exact_key, value))
    if dataclasses.is_dataclass(kind) and kind.__hash__ not in (None, object.__hash__):
        compared = (field.name for field in dataclasses.fields(kind) if field.compare)
        return kind, value, *(exact_key(getattr(value, name)) for name in compared)
    return kind, value


def children_of(tree: Any) -> dict[Any, Any] | None:
    """By index, key or field, in the order of `flatten`. None if it is no container."""
    if isinstance(tree, tuple | list | dict):
        return tree if isinstance(tree, dict) else dict(enumerate(tree))
    if dataclasses.is_dataclass(type(tree)):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return None


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """
    The leaves in order, and the structure around them.

    >>> leaves, structure = flatten({"a": (1, 2), "b": None})
    >>> unflatten(structure, iter("xy"))
    {'a': ('x', 'y'), 'b': None}
    """
    leaves: list[Any] = []
    try:
        return leaves, _structure(tree, leaves)
    except RecursionError:
        message = f"a {type(tree).__name__} contains itself, or is nested too deep"
        raise TraceError(message, where=caller()) from None


def _structure(item: Any, leaves: list[Any]) -> tuple[Any, ...] | None:
    """None for a leaf, and otherwise the type, what else it takes to build, and the children."""
    kind, extra = type(item), None
    if isinstance(item, tuple | list):
        children = item
    elif isinstance(item, dict):
        keys = tuple(item)
        exact = None if all(type(key) is str for key in keys) else exact_key(keys)
        children, extra = list(item.values()), (keys, getattr(item, "default_factory", None), exact)
    elif item is None:
        return ()
    elif hasattr(kind, "__dataclass_fields__"):
        children = [getattr(item, field.name) for field in dataclasses.fields(kind)]
    else:
        leaves.append(item)
        return None
    return kind, extra, tuple([_structure(child, leaves) for child in children])


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if not structure:
        return next(leaves) if structure is None else None
    kind, extra, children = structure
    items = [next(leaves) if child is None else unflatten(child, leaves) for child in children]
    if extra is not None:
        keys, factory, _ = extra
        entries = dict(zip(keys, items))
        return kind(factory, entries) if issubclass(kind, defaultdict) else kind(entries)
    if issubclass(kind, tuple | list):
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    instance = object.__new__(kind)
    for field, item in zip(dataclasses.fields(kind), items):
        object.__setattr__(instance, field.name, item)
    return instance
