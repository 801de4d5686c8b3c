"""
The typed lazy graph. It lives outside xDSL, whose lists of uses would keep dead results alive.

Lazy evaluation and `compile` build the same graph; `compile` starts it from placeholders.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from samebits.ir.errors import Error, Place, TraceError
from samebits.ir.ops import OpDef
from samebits.ir.types import ArrayType
from samebits.runtime.device import Buffer

_NOT_THE_USER = ("samebits", "numpy")


def caller() -> Place:
    """The innermost line of the user's own code."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USER:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno or 0)


class Trace:
    """One run of a function on placeholders."""

    __slots__ = ("is_open", "name")

    def __init__(self, name: str):
        self.name = name
        self.is_open = True


class Node:
    """
    One value. It never changes, except that evaluation trades its inputs for a buffer.

    `device` is the device that was asked for, if any, and `ran_on` the one that computed it.
    `trace` is set if the value depends on a placeholder. A `weak` value stands for a Python
    number, and so takes the dtype of the arrays beside it.
    """

    __slots__ = (
        "buffer",
        "device",
        "inputs",
        "op",
        "params",
        "place",
        "ran_on",
        "trace",
        "type",
        "weak",
    )

    def __init__(self, type: ArrayType, device: str | None = None, buffer: Buffer | None = None):
        self.type = type
        self.device = device
        self.buffer = buffer
        self.op: OpDef | None = None
        self.inputs: tuple[Node, ...] = ()
        self.params: tuple[tuple[str, Any], ...] = ()
        self.place: Place | None = None
        self.ran_on: str | None = None
        self.trace: Trace | None = None
        self.weak = False


def escaped(trace: Trace) -> TraceError:
    return TraceError(
        f"this value was traced in {trace.name}, which has already returned",
        where=caller(),
        hint="return the value from the compiled function, and do not store it elsewhere",
    )


def record(op: OpDef, *inputs: Node, **params: Any) -> Node:
    try:
        node = Node(op.infer(*[source.type for source in inputs], **params))
    except Error as error:
        error.where = caller()
        raise
    node.op, node.inputs, node.params, node.place = op, inputs, tuple(params.items()), caller()
    for source in inputs:
        if source.trace is not None:
            if not source.trace.is_open:
                raise escaped(source.trace)
            node.trace = source.trace
        if source.device is not None:
            if node.device not in (None, source.device):
                raise TraceError(
                    f"the operands are on different devices, {node.device} and {source.device}",
                    where=node.place,
                    hint="move one with sb.asarray(x, device=...)",
                )
            node.device = source.device
    return node


def in_order(results: Iterable[Node]) -> list[Node]:
    """Every node that the results depend on, each after its inputs. It does not recurse."""
    order: dict[Node, None] = {}
    stack = [(node, False) for node in reversed(list(results))]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order[node] = None
        elif node not in order:
            stack.append((node, True))
            stack.extend((source, False) for source in reversed(node.inputs))
    return list(order)
