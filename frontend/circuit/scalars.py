"""
Turns many scalars, such as a circuit's angles, into one row.

Scalars of one form, such as every `2 * theta[i]`, are computed together from their source arrays.
So the program grows with the number of forms, and not with the number of gates.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import GRAPH_LOCK, Node, layout_of, record
from samebits.ir import ops
from samebits.ir.reference import arrays
from samebits.ir.types import BOOL, F64, I64

_DEEPEST_FORM = 6


def _form(node: Node, depth: int) -> Hashable:
    """A scalar's expression, without its constants and indices."""
    if node.op is ops.CONSTANT:
        return node.type
    if node.op is ops.VIEW:
        return node.op, node.inputs
    if node.op is ops.MAP and depth:
        return node.params, *(_form(source, depth - 1) for source in node.inputs)
    return node


def _together(scalars: Sequence[Node]) -> Node:
    """The row of scalars that have one form, or the scalar itself if there is only one."""
    first = scalars[0]
    if all(node is first for node in scalars):
        return first
    if first.op is ops.CONSTANT:
        return leaf(np.array([arrays.constant(**dict(node.params)) for node in scalars]))
    if first.op is ops.VIEW:
        offsets = np.array([layout_of(node.params).offset for node in scalars], I64)
        return record(ops.GATHER, *first.inputs, leaf(offsets))
    operands = map(_together, zip(*(node.inputs for node in scalars)))
    return record(ops.MAP, *operands, **dict(first.params))


def scalars_as_row(values: list[Any], length: int = 0) -> Array:
    """Floats and float64 scalars as one row, padded with zeros to at least `length`."""
    length = max(length, len(values))
    nodes = {k: value.node for k, value in enumerate(values) if isinstance(value, Array)}
    constants = np.zeros(length, F64)
    constants[: len(values)] = (
        [0.0 if k in nodes else v for k, v in enumerate(values)] if nodes else values
    )
    row = leaf(constants)
    with GRAPH_LOCK():
        forms: dict[Hashable, list[int]] = defaultdict(list)
        for position, node in nodes.items():
            forms[_form(node, _DEEPEST_FORM)].append(position)
        # Each position has the number of its form, and its number among the scalars of that form.
        numbers, members = np.full(length, -1, I64), np.zeros(length, I64)
        for number, positions in enumerate(forms.values()):
            numbers[positions], members[positions] = number, range(len(positions))
        form_row, member_row = (leaf(numbers), leaf(members)) if forms else (row, row)
        for number, positions in enumerate(forms.values()):
            is_own = record(ops.MAP, form_row, _index(number), fn="eq", dtype=BOOL)
            own = _together([nodes[position] for position in positions])
            if own.type.shape:
                member = record(ops.MAP, is_own, member_row, _index(0), fn="where", dtype=I64)
                own = record(ops.GATHER, own, member)
            row = record(ops.MAP, is_own, own, row, fn="where", dtype=F64)
    return Array(row)


def _index(number: int) -> Node:
    return record(ops.CONSTANT, value=str(number), dtype=I64)
