"""
Reads the pattern of a gather's indices from the ops that make them.

It finds cheaper ways to send a cotangent back, which all have the same bits. So it may give up.
"""

import math
from functools import cache
from typing import NamedTuple

from samebits.frontend.graph import GRAPH_LOCK, Node, layout_of
from samebits.ir import ops
from samebits.ir.layouts import Layout
from samebits.ir.types import I64, Shape, c_strides

_DEEPEST = 24


class Pattern(NamedTuple):
    """
    The index at a position is offset + dot(steps, position) + unit * r, for an unknown integer r.

    It `varies` along some axes only. If `choices` is not 0, then 0 <= r < choices.
    """

    steps: Shape
    varies: tuple[bool, ...]
    offset: int = 0
    unit: int = 0
    choices: int = 1

    def row_width(self, shape: Shape, size: int) -> int:
        """A width such that the indices come in runs that are whole rows of `size` elements."""
        axes = [axis for axis in zip(shape, self.steps, self.varies) if axis[0] > 1]
        width = best = 1
        while axes and axes[-1][1:] == (width, False):
            width *= axes.pop()[0]
            if math.gcd(size, self.offset, self.unit, *(axis[1] for axis in axes)) % width == 0:
                best = width
        return best

    def candidates(self, shape: Shape) -> Layout:
        """What each position may read, along one more axis."""
        return Layout((*shape, self.choices), (*self.steps, self.unit), self.offset)


def _unknown(node: Node, choices: int = 0) -> Pattern:
    rank = len(node.type.shape)
    return Pattern((0,) * rank, (True,) * rank, 0, 1, choices)


def _viewed(pattern: Pattern, node: Node) -> Pattern:
    """For a view that only repeats or reorders whole axes."""
    source, (shape, strides, offset) = node.inputs[0].type.shape, layout_of(node.params)
    axes = {axis: k for k, axis in enumerate(zip(c_strides(source), source))}
    found = [axes.get((by, n), -1) if by and n > 1 else None for by, n in zip(strides, shape)]
    taken = [k for k in found if k is not None]
    if offset or -1 in taken or len(set(taken)) < len(taken):
        return _unknown(node)
    return pattern._replace(
        steps=tuple(0 if k is None else pattern.steps[k] for k in found),
        varies=tuple(k is not None and pattern.varies[k] for k in found),
    )


def _sum(a: Pattern, b: Pattern) -> Pattern:
    shaped = [term for term in (a, b) if term.steps]
    steps = tuple(map(sum, zip(*(term.steps for term in shaped))))
    varies = tuple(map(any, zip(*(term.varies for term in shaped))))
    if a.unit and b.unit:
        return Pattern(steps, varies, a.offset + b.offset, math.gcd(a.unit, b.unit), 0)
    return Pattern(steps, varies, a.offset + b.offset, a.unit + b.unit, a.choices * b.choices)


def _is_map(node: Node, fn: str) -> bool:
    return node.op is ops.MAP and dict(node.params)["fn"] == fn


def _constant(node: Node) -> int | None:
    return int(dict(node.params)["value"]) if node.op is ops.CONSTANT else None


def _checked(node: Node) -> tuple[Node, int] | None:
    """If `keys.checked` made the node: the index that it was given, and the axis's extent."""
    if not _is_map(node, "where") or not _is_map(node.inputs[1], "add"):
        return None
    (index, extent), safe = node.inputs[1].inputs, node.inputs[2]
    if index is not safe or not _is_map(safe, "where") or safe.inputs[1].op is not ops.CHECK:
        return None
    count = _constant(extent)
    return (safe.inputs[1].inputs[0], count) if count else None


def pattern_of(indices: Node) -> Pattern:
    @cache
    def read(node: Node, depth: int) -> Pattern:
        shape = node.type.shape
        if depth > _DEEPEST or node.type.dtype != I64:
            return _unknown(node)
        if (value := _constant(node)) is not None:
            return Pattern((), (), value)
        if node.op is ops.IOTA:
            return Pattern(c_strides(shape), (False,) * len(shape))
        if node.op is ops.VIEW:
            return _viewed(read(node.inputs[0], depth + 1), node)
        if _is_map(node, "add"):
            return _sum(*(read(term, depth + 1) for term in node.inputs))
        if _is_map(node, "mul") and (factor := _constant(node.inputs[1])):
            steps, varies, offset, unit, choices = read(node.inputs[0], depth + 1)
            scaled = tuple(step * factor for step in steps)
            return Pattern(scaled, varies, offset * factor, unit * factor, choices)
        if found := _checked(node):
            given, extent = read(found[0], depth + 1), found[1]
            is_known = not given.unit and Layout(shape, given.steps, given.offset).fits(extent)
            return given if is_known else _unknown(node, extent)
        return _unknown(node)

    try:
        with GRAPH_LOCK():
            return read(indices, 0)
    finally:
        # The function refers to itself, so its nodes would live on until a collection.
        read.cache_clear()
