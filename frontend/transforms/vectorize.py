"""One call of a function that `vmap` made."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

from samebits.frontend import trees
from samebits.frontend.arguments import is_array_like
from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import Trace, caller
from samebits.frontend.numpy.manipulation import moveaxis
from samebits.frontend.numpy.promotion import filled, unchanged
from samebits.frontend.transforms.batching import run_batched
from samebits.frontend.transforms.capture import capture, name_of, placeholder, with_our_arrays
from samebits.frontend.transforms.rules import stacked
from samebits.ir.errors import BoundsError, TraceError


def _axis_of_each_leaf(axes: Any, tree: Any, option: str, path: str) -> list[int | None]:
    """`axes` is the top of the tree: an int or None stands for all the leaves below it."""
    wanted, found = trees.children_of(axes), trees.children_of(tree)
    if wanted is None:
        if axes is not None and (isinstance(axes, bool) or not hasattr(axes, "__index__")):
            raise TraceError(f"{option} holds ints and None, not {axes!r}", where=caller())
        return [None if axes is None else operator.index(axes)] * len(trees.flatten(tree)[0])
    if found is None or wanted.keys() != found.keys():
        what = "no container" if found is None else f"a {type(tree).__name__} of {len(found)}"
        what += f" with the keys {list(tree)}" if isinstance(tree, dict) else ""
        hint = "give an int or None for each item, or one for all of them"
        message = f"{option} has {axes!r} for {path}, which is {what}"
        raise TraceError(message, where=caller(), hint=hint)
    return [
        axis
        for key, child in found.items()
        for axis in _axis_of_each_leaf(wanted[key], child, option, f"{path}[{key!r}]")
    ]


def _batch_first(value: Any, axis: int) -> Array:
    hint = "give None in in_axes for what every example shares"
    if not is_array_like(value):
        raise TraceError(f"vmap cannot map a {type(value).__name__}", where=caller(), hint=hint)
    x = asarray(value)
    if not -x.ndim <= axis < x.ndim:
        hint += "" if x.ndim else "; a list is a container, so make one of numbers an array"
        message = f"vmap cannot map axis {axis} of a {x.node.type}"
        raise BoundsError(message, where=caller(), hint=hint)
    return moveaxis(x, axis, 0).copy() if axis % x.ndim else x


def _size_of(batches: list[Array]) -> int:
    if not batches:
        hint = "pass an array whose entry in in_axes is not None"
        raise TraceError("vmap has no array to map", where=caller(), hint=hint)
    sizes = [x.shape[0] for x in batches]
    if len(set(sizes)) > 1:
        raise TraceError(
            f"the mapped axes must have one size, but have {', '.join(map(str, sizes))}",
            where=caller(),
            hint="give None in in_axes for what every example shares",
        )
    return sizes[0]


def _placed(x: Array, is_mapped: bool, axis: int | None, size: int) -> Array:
    if axis is None:
        if is_mapped:
            message = "out_axes has None for a result that depends on a mapped argument"
            raise TraceError(message, where=caller(), hint="give it an axis, such as 0")
        return unchanged(x)
    x = stacked(x, is_mapped, size) if size else filled(0, (0, *x.shape[is_mapped:]), x.dtype, x)
    if not -x.ndim <= axis < x.ndim:
        message = f"out_axes has {axis} for a result with {x.ndim} axes, the mapped one included"
        raise BoundsError(message, where=caller())
    return (moveaxis(x, 0, axis) if axis % x.ndim else x).copy()


def call_mapped(
    function: Callable[..., Any],
    in_axes: Any,
    out_axes: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    axes = _axis_of_each_leaf(in_axes, args, "in_axes", "args")
    axes += [0] * len(trees.flatten(kwargs)[0])
    leaves, structure = trees.flatten(with_our_arrays((args, kwargs)))
    batches = [_batch_first(x, axis) for x, axis in zip(leaves, axes) if axis is not None]
    size = _size_of(batches)
    outline: list[Any] = []
    result_axes: list[int | None] = []
    result_structure: Hashable = None

    def on_examples(examples: list[Array]) -> list[Array]:
        nonlocal outline, result_axes, result_structure
        unused = iter(examples)
        filled_in = (x if axis is None else next(unused) for x, axis in zip(leaves, axes))
        own_args, own_kwargs = trees.unflatten(structure, filled_in)
        result = function(*own_args, **own_kwargs)
        result_axes = _axis_of_each_leaf(out_axes, result, "out_axes", "result")
        outline, result_structure = trees.flatten(result)
        return [asarray(x) for x in outline if is_array_like(x)]

    trace = Trace(f"vmap of {name_of(function)}", nested=True)
    placeholders = [placeholder(trace, x, x.shape[1:]) for x in batches]
    if not size:
        # One example shows the results' types. Nothing of it is ever computed.
        batches = [filled(0, (1, *x.shape[1:]), x.dtype, x) for x in batches]
    listing, arguments = capture(trace, on_examples, placeholders, batches)
    mapped = [k < len(batches) for k in range(len(arguments))]
    results = zip(*run_batched(listing, arguments, mapped, size or 1))
    placed = [
        _placed(*next(results), axis, size) if is_array_like(x) else x
        for x, axis in zip(outline, result_axes)
    ]
    return trees.unflatten(result_structure, iter(placed))
