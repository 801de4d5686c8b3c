"""Finds out whether a gather takes whole rows, which a scatter can then put back in parallel."""

import math
from typing import NamedTuple

from samebits.frontend.graph import GRAPH_LOCK, Node, layout_of
from samebits.ir import ops
from samebits.ir.types import I64, Shape, c_strides

_DEEPEST = 12


class _Form(NamedTuple):
    """Integers as dot(steps, position) plus a multiple of `unit` that `varies` along some axes."""

    steps: Shape
    unit: int
    varies: tuple[bool, ...]


def _viewed(form: _Form, source: Shape, node: Node) -> _Form | None:
    """For a view that only repeats or reorders whole axes."""
    shape, strides, offset = layout_of(node.params)
    axes = {(stride, n): k for k, (stride, n) in enumerate(zip(c_strides(source), source))}
    found = [
        axes.get(axis, -1) if axis[0] and axis[1] > 1 else None for axis in zip(strides, shape)
    ]
    taken = [k for k in found if k is not None]
    if offset or -1 in taken or len(set(taken)) < len(taken):
        return None
    steps = tuple(0 if k is None else form.steps[k] for k in found)
    return _Form(steps, form.unit, tuple(k is not None and form.varies[k] for k in found))


def _form(node: Node, depth: int) -> _Form:
    shape, params = node.type.shape, dict(node.params)
    unknown = _Form((0,) * len(shape), 1, (True,) * len(shape))
    if not depth or node.type.dtype != I64:
        return unknown
    if node.op is ops.CONSTANT:
        return _Form((), abs(int(params["value"])), ())
    if node.op is ops.IOTA:
        return _Form(c_strides(shape), 0, (False,) * len(shape))
    if node.op is ops.VIEW:
        (source,) = node.inputs
        return _viewed(_form(source, depth - 1), source.type.shape, node) or unknown
    if node.op is not ops.MAP:
        return unknown
    if params["fn"] == "mul" and node.inputs[1].op is ops.CONSTANT:
        form, factor = _form(node.inputs[0], depth - 1), int(dict(node.inputs[1].params)["value"])
        return _Form(tuple(step * factor for step in form.steps), form.unit * factor, form.varies)
    if params["fn"] != "add":
        return unknown
    forms = [_form(source, depth - 1) for source in node.inputs]
    steps = tuple(map(sum, zip(*(form.steps for form in forms if form.steps))))
    varies = tuple(map(any, zip(*(form.varies for form in forms if form.varies))))
    return _Form(steps, math.gcd(*(form.unit for form in forms)), varies)


def row_width(indices: Node, size: int) -> int:
    """A width such that the indices come in runs that are whole rows of `size` elements. Or 1."""
    with GRAPH_LOCK():
        form = _form(indices, _DEEPEST)
    axes = [axis for axis in zip(indices.type.shape, form.steps, form.varies) if axis[0] > 1]
    width = best = 1
    while axes and axes[-1][1:] == (width, False):
        width *= axes.pop()[0]
        if math.gcd(size, form.unit, *(step for _, step, _ in axes)) % width == 0:
            best = width
    return best
