"""
Evaluates lazy nodes, and reads their values.

A thread claims the nodes that it is going to store. Every path into its part of the graph leads
through one of them, so other threads wait there, and are free to work anywhere else.
"""

from __future__ import annotations

import contextvars
import copy
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future

import numpy as np

from samebits.frontend import memo, segments
from samebits.frontend.graph import (
    GRAPH_LOCK,
    Node,
    Several,
    caller,
    count_uses,
    escaped,
    layout_of,
    list_graph,
    may_fail,
)
from samebits.ir import ops
from samebits.ir.errors import BoundsError, Error, OutOfRangeError, TooLargeError, TraceError
from samebits.ir.float_mode import default_rounding
from samebits.ir.layouts import Layout
from samebits.ir.reference import arrays
from samebits.ir.types import COMPLEX, ArrayType, Data, canonical
from samebits.runtime import host
from samebits.runtime.device import CHUNK_BYTES, Buffer
from samebits.runtime.devices import device_name, is_card, open_device
from samebits.runtime.locks import Lock

# Reading this much from a card takes about as long as reading one element.
_SHORT_READ = 64 << 10
_claiming = Lock()
_claims: set[threading.RLock] = set()


def _finish_before_fork() -> None:
    """A child would inherit claims that no thread is working on, and half-written buffers."""
    _claiming().acquire()
    for claim in list(_claims):
        with claim:
            pass


os.register_at_fork(before=_finish_before_fork, after_in_parent=lambda: _claiming().release())


def leaf(data: Data, device: str | None = None) -> Node:
    """A node that holds a copy of `data`."""
    if device is not None and is_card(device):
        buffer = open_device(device).upload(data)
    else:
        buffer = host.copy_of(data)
    return Node(ArrayType(data.shape, data.dtype), device, buffer)


def _base_of(node: Node) -> tuple[Node, list[Layout]]:
    """The node under any views, and those views, innermost first."""
    layouts = []
    with GRAPH_LOCK():
        while node.op is ops.VIEW:
            layouts.append(layout_of(node.params))
            (node,) = node.inputs
    return node, layouts[::-1]


def is_evaluated(node: Node) -> bool:
    """Whether the value can be read with nothing left to compute, as in a view of one that can."""
    return node.buffer is not None or _base_of(node)[0].buffer is not None


def require_concrete(node: Node) -> None:
    if node.trace is not None and not node.trace.is_open:
        raise escaped(node.trace)
    if node.trace is not None:
        raise TraceError(
            f"this {node.type} has no value yet, because {node.trace.name} is being traced",
            where=caller(),
            hint="choose with sb.where or sb.cond, or name the argument in static=",
        )


def _concrete(node: Node) -> Node:
    """The node, or the one that its trace gives to be read in its place."""
    while (trace := node.trace) is not None and trace.is_open and trace.value_of is not None:
        node = trace.value_of(node)
    require_concrete(node)
    return node


def _fail(nodes: Iterable[Node], error: Error) -> None:
    """The nodes keep a copy, as the error's traceback holds on to the graph."""
    with GRAPH_LOCK():
        for node in nodes:
            node.settle(None, copy.copy(error))


class _Divide(Exception):
    """A program failed, perhaps because of only some of its outputs."""


@default_rounding
def _run(outputs: list[Node], device: str, in_place: bool) -> None:
    """Computes the outputs with one program."""
    with GRAPH_LOCK():
        uses = count_uses(outputs)
        # After a failure, outputs that it does not concern are computed again from the same inputs.
        in_place = in_place and (len(outputs) == 1 or not any(may_fail(one.op) for one in uses))
        spare = segments.reusable(outputs, uses) if in_place else set()
        listing, arguments = list_graph(outputs, uses)
    del uses
    for argument in arguments:
        if argument.failure is not None:
            if len(outputs) == 1:
                _fail(outputs, argument.failure)
                return
            raise _Divide
    donated = tuple(number for number, node in enumerate(arguments) if node in spare)
    overwritten: list[bool] = []
    try:
        buffers, evidence = memo.Call(listing, device, donated)(
            [node.buffer for node in arguments if node.buffer], lambda: overwritten.append(True)
        )
    except Error as error:
        error.where = error.where or outputs[-1].place
        is_certain = isinstance(error, BoundsError | OutOfRangeError)
        if overwritten or (is_certain and len(outputs) == 1):
            _fail(outputs, error)
            return
        if len(outputs) > 1 and (is_certain or isinstance(error, TooLargeError)):
            raise _Divide from None
        raise
    with GRAPH_LOCK():
        for node, buffer in zip(outputs, buffers):
            node.evidence = evidence
            node.settle(buffer)


def _run_apart(outputs: list[Node], device: str, in_place: bool) -> dict[Node, TooLargeError]:
    """Gives each output its value or its own failure. Those that do not fit stay as they are."""
    waiting, refused = [outputs], {}
    while waiting:
        if group := [node for node in waiting.pop() if node.op is not None]:
            try:
                _run(group, device, in_place)
            except _Divide:
                waiting += group[len(group) // 2 :], group[: len(group) // 2]
            except TooLargeError as error:
                refused[group[0]] = copy.copy(error)
    return refused


def _is_claimed(node: Node) -> bool:
    """By another thread."""
    claim = node.claim
    if claim is None or node.op is None:
        return False
    if is_free := claim.acquire(blocking=False):
        claim.release()
    return not is_free


class _Evaluation:
    """Computes results that share a device. A result that is `whole` gets a buffer of its own."""

    def __init__(self, results: list[Node], whole: bool):
        self._results = results
        self._whole = whole
        self._device = device_name(results[0].device)
        self._cancelled = False

    def _plan(self, claim: threading.RLock) -> tuple[list[list[Node]], bool] | threading.RLock:
        """The segments and whether a buffer can be reused, or else a claim to wait for."""
        with _claiming(), GRAPH_LOCK():
            uses = count_uses(self._results, _is_claimed if _claims else None)
            if _claims and (busy := next(filter(_is_claimed, uses), None)) and busy.claim:
                return busy.claim
            # A loop runs once, so all its results are stored, whichever was asked for.
            siblings = [one for node in uses if type(node) is Several for one in node.waiting()]
            if siblings:
                uses = count_uses([*self._results, *siblings])
            groups = segments.plan([*self._results, *siblings], uses)
            if self._whole:
                groups.append(self._results)
            outputs = [node for group in groups for node in group]
            for output in outputs:
                output.claim = claim
            _claims.add(claim)
            return groups, bool(segments.reusable(outputs, uses))

    def _attempt(self, interruptible: bool) -> bool:
        """False if it did nothing, because the work is better done in place."""
        claim = threading.RLock()
        with claim:
            try:
                while not isinstance(planned := self._plan(claim), tuple):
                    with planned:
                        pass
                groups, can_reuse = planned
                if can_reuse and interruptible:
                    return False
                groups.reverse()
                while groups and not self._cancelled:
                    refused = _run_apart(groups.pop(), self._device, not interruptible)
                    # A value that is only held may stay lazy: its users can do without storing it.
                    for node in refused:
                        if groups or self._whole or not all(map(_has_outcome, self._results)):
                            raise refused[node]
            finally:
                _claims.discard(claim)
        return True

    def run(self) -> None:
        """
        Signals interrupt only the main thread, and a half-updated buffer would be lost. So that
        thread leaves such work to another, which stops only between programs.
        """
        if self._attempt(threading.current_thread() is threading.main_thread()):
            return
        done: Future[bool] = Future()

        def work() -> None:
            try:
                done.set_result(self._attempt(interruptible=False))
            except BaseException as error:
                done.set_exception(error)

        try:
            try:
                threading.Thread(target=contextvars.copy_context().run, args=(work,)).start()
            except RuntimeError:
                # No thread can start while Python is exiting.
                work()
            done.result()
        finally:
            self._cancelled = True


def _has_outcome(node: Node) -> bool:
    base = _base_of(node)[0]
    return base.op is None or base.op is ops.CONSTANT


def _finish(node: Node) -> None:
    """Does what needs no program: gives constants a buffer, and reshapes that of their source."""
    with GRAPH_LOCK():
        base, layouts = _base_of(node)
        if base.failure is not None:
            node.settle(None, base.failure)
            return
        if base.op is ops.CONSTANT and base.buffer is None:
            # It keeps its op, as other graphs share it.
            base.buffer = host.copy_of(arrays.constant(**dict(base.params)))
        node.evidence = base.evidence
        if len(layouts) == 1 and ops.is_reshape(base.type, **layouts[0]._asdict()):
            node.settle(base.buffer)


def evaluate(nodes: Sequence[Node]) -> None:
    """Evaluates all that it can, and then raises the first failure among the nodes."""
    lazy: dict[str | None, list[Node]] = {}
    nodes = [node if node.trace is None else _concrete(node) for node in nodes]
    for node in nodes:
        if not _has_outcome(node):
            lazy.setdefault(node.device, []).append(node)
    for results in lazy.values():
        _Evaluation(results, whole=False).run()
    for node in nodes:
        if node.op is not None:
            _finish(node)
    for node in nodes:
        if node.failure is not None:
            raise copy.copy(node.failure)


def _strided(node: Node) -> Data | None:
    """An evaluated node's elements, unless they lie so far apart on a card as to need a kernel."""
    base, layouts = _base_of(node)
    buffer, dtype = base.buffer, base.type.dtype
    assert buffer is not None
    if not layouts:
        return buffer.read().view(dtype).reshape(base.type.shape)
    arrays.require_addressable(ArrayType(layouts[0].shape, dtype))
    span = layouts[0].span()
    start, stop = span.start * dtype.itemsize, span.stop * dtype.itemsize
    if buffer.space != host.SPACE and stop - start > max(4 * node.type.nbytes, _SHORT_READ):
        return None
    shape, strides, offset = layouts[0]
    first = offset * dtype.itemsize - start if span else 0
    steps = [stride * dtype.itemsize for stride in strides]
    data: Data = np.ndarray(shape, dtype, buffer.read(start, stop), first, steps)
    for layout in layouts[1:]:
        data = arrays.view(data, **layout._asdict())
    data.flags.writeable = False
    return data


def buffer_of(node: Node) -> Buffer:
    """The elements in C order. A view that is more than a reshape is copied for this, once."""
    if node.buffer is None:
        evaluate([node := _concrete(node)])
    if node.buffer is None:
        source = _base_of(node)[0].buffer
        if source and source.space == host.SPACE and (data := _strided(node)) is not None:
            open_device("interpreter").require_memory(data.nbytes, "a copy of this view")
            buffer = host.copy_of(data)
            with GRAPH_LOCK():
                node.settle(buffer)
        else:
            _Evaluation([node], whole=True).run()
    assert node.buffer is not None
    return node.buffer


def _elements(node: Node) -> Data:
    if not is_evaluated(node):
        evaluate([node := _concrete(node)])
    while (data := _strided(node)) is None:
        buffer_of(node)
    return data


def read(node: Node) -> Data:
    """The node's value on the host. It is read-only, and may be a view of the node's memory."""
    data = _elements(node)
    if data.dtype in COMPLEX and not data.flags.c_contiguous:
        return canonical(data.copy()) if np.isnan(data).any() else data
    return canonical(data)


def pieces_of(data: Data) -> Iterator[Data]:
    """The elements in C order, as short contiguous rows."""
    flat, length = data.reshape(-1) if data.flags.c_contiguous else data.flat, CHUNK_BYTES // 16
    return (flat[start : start + length] for start in range(0, data.size, length))


def pieces(node: Node) -> Iterator[Data]:
    """Like `pieces_of(read(node))`, without a second copy. NaNs are as they are stored."""
    evaluate([node := _concrete(node)])
    base = _base_of(node)[0].buffer
    if node.buffer is None and base and base.space == host.SPACE:
        return pieces_of(_elements(node))
    return (chunk.view(node.type.dtype) for chunk in buffer_of(node).chunks())
