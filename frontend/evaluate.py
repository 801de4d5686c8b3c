"""Evaluates lazy nodes. Programs are kept by the graph's structure, so repeats build no IR."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from samebits.frontend.graph import Node, caller, escaped, in_order
from samebits.ir.errors import TraceError
from samebits.ir.types import ArrayType, Data, canonical
from samebits.runtime import host
from samebits.runtime.device import Buffer
from samebits.runtime.devices import device_name

if TYPE_CHECKING:
    from samebits.runtime.runner import Runner

_REMEMBERED_PROGRAMS = 256
_runners: OrderedDict[Hashable, Runner] = OrderedDict()
_lock = threading.RLock()


def leaf(data: Data, device: str | None = None) -> Node:
    """A node that holds a copy of `data`."""
    return Node(ArrayType(data.shape, data.dtype), device, host.copy_of(data))


def _runner(order: list[Node], results: Sequence[Node], device: str) -> Runner:
    numbers = {node: number for number, node in enumerate(order)}
    steps = [(node.op, node.type, node.params, *map(numbers.get, node.inputs)) for node in order]
    key = (device, *steps, *map(numbers.get, results))
    if key not in _runners:
        from samebits.frontend.modules import to_module
        from samebits.runtime.runner import Runner

        arguments = [node for node in order if node.buffer is not None]
        _runners[key] = Runner(to_module(arguments, order, results), device)
        if len(_runners) > _REMEMBERED_PROGRAMS:
            _runners.popitem(last=False)
    _runners.move_to_end(key)
    return _runners[key]


def _require_concrete(node: Node) -> None:
    if node.trace is not None and not node.trace.is_open:
        raise escaped(node.trace)
    if node.trace is not None:
        raise TraceError(
            f"this {node.type} has no value yet, because {node.trace.name} is being traced",
            where=caller(),
            hint="choose with sb.where, or name the argument in static=",
        )


def evaluate(nodes: Sequence[Node]) -> None:
    for node in nodes:
        _require_concrete(node)
    with _lock:
        for device in dict.fromkeys(node.device for node in nodes):
            results = [node for node in nodes if node.device == device and node.buffer is None]
            if results:
                order = in_order(results)
                runner = _runner(order, results, device_name(device))
                buffers, ran_on = runner([node.buffer for node in order if node.buffer is not None])
                for node, buffer in zip(results, buffers):
                    node.buffer, node.ran_on = buffer, ran_on.name
                    node.op, node.inputs, node.params = None, (), ()


def buffer_of(node: Node) -> Buffer:
    if node.buffer is None:
        evaluate([node])
    assert node.buffer is not None
    return node.buffer


def read(node: Node) -> Data:
    """The node's value on the host. It is read-only, and may share the node's memory."""
    return canonical(buffer_of(node).read().view(node.type.dtype).reshape(node.type.shape))
