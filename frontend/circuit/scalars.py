"""
Turns many scalars, such as a circuit's angles, into one row.

Scalars of one form, such as every `2 * theta[i]`, are computed together from their source arrays.
So the program grows with the number of forms, and not with the number of gates.

Each source is read once for all forms, last element first. That fixes the order in which its
cotangents add, which is part of the numerics, and so is `_DEEPEST_FORM`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import GRAPH_LOCK, Node, layout_of, record
from samebits.ir import ops
from samebits.ir.reference import arrays
from samebits.ir.types import BOOL, F64, I64, ArrayType

_DEEPEST_FORM = 6


def _element(node: Node) -> tuple[Node, int]:
    """The array that a scalar was taken from, through any views, and its position there."""
    position = 0
    while node.op is ops.VIEW:
        shape, strides, offset = layout_of(node.params)
        for extent, stride in zip(reversed(shape), reversed(strides)):
            position, index = divmod(position, extent)
            offset += index * stride
        node, position = node.inputs[0], offset
    return node, position


def _take(source: Node, positions: Sequence[int]) -> Node:
    if len(positions) > 1:
        return record(ops.GATHER, source, leaf(np.array(positions, I64)))
    if not source.type.shape:
        return source
    return record(ops.VIEW, source, shape=(), strides=(), offset=positions[0])


class _Reads:
    """The elements that the scalars read from each source."""

    def __init__(self) -> None:
        self._positions: dict[Node, list[int]] = defaultdict(list)
        self._rows: dict[Node, Node] = {}

    def form(self, node: Node, depth: int, ends: list[Any]) -> Hashable:
        """A scalar's expression. Its constants and the numbers of its reads go to `ends`."""
        source, position = _element(node)
        if source.op is ops.CONSTANT:
            ends.append(source)
            return source.type
        if source.op is ops.MAP and depth and not source.type.shape:
            return source.params, *(self.form(x, depth - 1, ends) for x in reversed(source.inputs))
        ends.append(len(self._positions[source]))
        self._positions[source].append(position)
        return source

    def together(self, form: Any, ends: Iterator[Sequence[Any]]) -> Node:
        """The row of the scalars that have this form, or one scalar that stands for them all."""
        if isinstance(form, Node):
            if form not in self._rows:
                self._rows[form] = _take(form, self._positions[form])
            numbers, row = next(ends), self._rows[form]
            return row if len(numbers) == row.type.size else _take(row, numbers)
        if isinstance(form, ArrayType):
            constants = next(ends)
            if all(node.params == constants[0].params for node in constants):
                return record(ops.CONSTANT, **dict(constants[0].params))
            return leaf(np.array([arrays.constant(**dict(node.params)) for node in constants]))
        params, *operands = form
        return record(ops.MAP, *[self.together(x, ends) for x in operands][::-1], **dict(params))


def positions_of_arrays(values: list[Any]) -> list[int]:
    # Looking at the few types first is several times faster for a long circuit with no arrays.
    if not any(issubclass(kind, Array) for kind in set(map(type, values))):
        return []
    return [k for k, value in enumerate(values) if isinstance(value, Array)]


def scalars_as_row(values: list[Any], length: int = 0) -> Array:
    """Floats and float64 scalars as one row, padded with zeros to at least `length`."""
    length = max(length, len(values))
    nodes = {k: values[k].node for k in reversed(positions_of_arrays(values))}
    constants = np.zeros(length, F64)
    constants[: len(values)] = (
        [0.0 if k in nodes else v for k, v in enumerate(values)] if nodes else values
    )
    row = leaf(constants)
    if not nodes:
        return Array(row)
    with GRAPH_LOCK():
        reads = _Reads()
        forms: dict[Hashable, dict[int, list[Any]]] = defaultdict(dict)
        for position, node in nodes.items():
            ends: list[Any] = []
            forms[reads.form(node, _DEEPEST_FORM, ends)][position] = ends
        # Each position has the number of its form, and its number among the scalars of that form.
        numbers, members = np.full(length, -1, I64), np.arange(length, dtype=I64)
        for number, scalars in enumerate(forms.values()):
            numbers[list(scalars)], members[list(scalars)] = number, range(len(scalars))
        form_row, member_row = leaf(numbers), leaf(members)
        for number, (form, scalars) in enumerate(forms.items()):
            is_own = record(ops.MAP, form_row, _index(number), fn="eq", dtype=BOOL)
            own = reads.together(form, zip(*scalars.values()))
            if own.type.shape:
                member = record(ops.MAP, member_row, _index(len(scalars)), fn="rem", dtype=I64)
                own = record(ops.GATHER, own, member)
            row = record(ops.MAP, is_own, own, row, fn="where", dtype=F64)
    return Array(row)


def _index(number: int) -> Node:
    return record(ops.CONSTANT, value=str(number), dtype=I64)
