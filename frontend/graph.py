"""
The typed lazy graph. It lives outside xDSL, whose lists of uses would keep dead results alive.

Lazy evaluation and `compile` build the same graph; `compile` starts it from placeholders.
"""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from samebits.ir.control import RESULT, SEVERAL, RegionDef
from samebits.ir.errors import Error, Place, TraceError
from samebits.ir.layouts import Layout, compose
from samebits.ir.ops import CHECK, CONSTANT, MAP, VIEW, OpDef
from samebits.ir.types import ArrayType, DType
from samebits.runtime.device import Buffer
from samebits.runtime.devices import AUTO
from samebits.runtime.evidence import Evidence
from samebits.runtime.locks import Lock

if TYPE_CHECKING:
    from threading import RLock

Params: TypeAlias = tuple[tuple[str, Any], ...]

# Held to walk the graph, and to give a node its value.
GRAPH_LOCK = Lock()
_next_serial = itertools.count().__next__
_TYPE = attrgetter("type")
_SERIAL = attrgetter("serial")
# A context manager of ours runs under contextlib.
_OURS = ("samebits", "numpy", "contextlib")


class _IsOurs(dict[str | None, bool]):
    """By a module's name."""

    def __missing__(self, module: str | None) -> bool:
        return self.setdefault(module, str(module).partition(".")[0] in _OURS)


_is_ours = _IsOurs()
# Place's own constructor takes twice as long, and every op needs one.
_new_tuple = tuple.__new__


def caller(skipped: int = 0) -> Place:
    """The innermost line of the user's own code. Frames that are `skipped` cost no time."""
    frame = sys._getframe(1 + skipped)
    while _is_ours[frame.f_globals.get("__name__")] and (outer := frame.f_back):
        frame = outer
    return _new_tuple(Place, (frame.f_code.co_filename, frame.f_lineno or 0, 0, None))


class Trace:
    """
    One run of a function on placeholders. Nodes that are older have a lower `serial`.

    A `nested` one may use the values of older traces that are still open. It keeps each view as it
    was written, since a gradient's bits depend on that. If it has a `value_of`, that gives a node
    to read in place of one of its own.
    """

    __slots__ = ("is_open", "merges_views", "name", "nested", "serial", "value_of")

    def __init__(self, name: str, nested: bool = False):
        self.name = name
        self.nested = nested
        self.merges_views = not nested
        self.value_of: Callable[[Node], Node] | None = None
        self.is_open = True
        self.serial = _next_serial()


class Node:
    """
    One value. It never changes, except that evaluation trades its inputs for a buffer or a failure.

    `device` is the device that was asked for, if any, and `evidence` says which computed it.
    `trace` is the innermost on whose placeholders the value depends. A `weak` value stands for a
    Python number, and so takes the dtype of the arrays beside it. `serial` counts nodes as they are
    made. A thread that is computing the value holds its `claim`.
    """

    __slots__ = (
        "buffer",
        "claim",
        "device",
        "evidence",
        "failure",
        "inputs",
        "op",
        "params",
        "place",
        "serial",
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
        self.params: Params = ()
        self.place: Place | None = None
        self.evidence: Evidence | None = None
        self.trace: Trace | None = None
        self.weak = False
        self.serial = _next_serial()
        self.claim: RLock | None = None
        self.failure: Error | None = None

    @property
    def ran_on(self) -> str | None:
        return self.evidence.device if self.evidence else None

    @property
    def is_free(self) -> bool:
        """Whether it is cheaper to derive the value again than to store it."""
        return self.op is VIEW or not self.inputs

    def settle(self, buffer: Buffer | None, failure: Error | None = None) -> None:
        self.buffer, self.failure, self.op, self.params, self.inputs = buffer, failure, None, (), ()


class _Result(Node):
    __slots__ = ("__weakref__",)


class Several(Node):
    """
    An op with several results, which never has a value of its own.

    Its results are computed together, so it knows those that are alive. The last has `last_serial`.
    """

    __slots__ = ("last_serial", "results")
    last_serial: int
    results: list[weakref.ref[_Result]]

    def waiting(self) -> list[Node]:
        alive = (reference() for reference in self.results)
        return [node for node in alive if node is not None and node.op is not None]


def escaped(trace: Trace) -> TraceError:
    state = "is another trace" if trace.is_open else "has already returned"
    return TraceError(
        f"this value was traced in {trace.name}, which {state}",
        where=caller(),
        hint="return the value from the traced function or pass it in, and do not store it",
    )


def require_in_scope(results: Iterable[Node], trace: Trace) -> None:
    """A nested trace may return its own values, and those of the traces that are still open."""
    for node in results:
        if node.trace is not None and node.trace is not trace and not node.trace.is_open:
            raise escaped(node.trace)


def joint_device(first: str | None, second: str) -> str:
    if first is None or first == second or first == AUTO:
        return second
    if second == AUTO:
        return first
    raise TraceError(
        f"the operands are on different devices, {first} and {second}",
        where=caller(),
        hint="move one with sb.asarray(x, device=...)",
    )


@lru_cache(maxsize=4096)
def _map_type(fn: str, dtype: DType, *operands: ArrayType) -> tuple[ArrayType, Params]:
    """Most ops are maps. Equal ones share their type and parameters."""
    return MAP.infer(*operands, fn=fn, dtype=dtype), (("fn", fn), ("dtype", dtype))


def record(op: OpDef, *inputs: Node, **params: Any) -> Node:
    try:
        if op is not MAP:
            result, kept = op.infer(*map(_TYPE, inputs), **params), tuple(params.items())
        elif len(inputs) == 2:
            result, kept = _map_type(params["fn"], params["dtype"], inputs[0].type, inputs[1].type)
        else:
            result, kept = _map_type(params["fn"], params["dtype"], *map(_TYPE, inputs))
    except Error as error:
        error.where = caller()
        raise
    return record_typed(op, inputs, kept, result)


def _innermost(first: Trace, second: Trace) -> Trace:
    inner = max(first, second, key=_SERIAL)
    if not inner.nested:
        raise escaped(second)
    return inner


def record_typed(
    op: OpDef, inputs: tuple[Node, ...], params: Params, result: ArrayType, kind: type[Node] = Node
) -> Node:
    """Like `record`, for a caller that remembers what `op.infer` said of such inputs."""
    node = kind(result)
    node.op, node.inputs, node.params = op, inputs, params
    node.place = caller(1)
    for source in inputs:
        if (trace := source.trace) is not None and trace is not node.trace:
            if not trace.is_open:
                raise escaped(trace)
            node.trace = trace if node.trace is None else _innermost(node.trace, trace)
        if (device := source.device) is not None and device is not node.device:
            node.device = joint_device(node.device, device)
    if op is VIEW and (node.trace is None or node.trace.merges_views):
        _skip_inner_view(node)
    return node


def record_results(
    op: RegionDef, inputs: tuple[Node, ...], params: Params, types: Sequence[ArrayType]
) -> list[Node]:
    whole: Any = record_typed(op, inputs, params, SEVERAL, Several)
    for name, body in params:
        if name in op.bodies and body.device is not None:
            whole.device = joint_device(whole.device, body.device)
    results = []
    for index, array in enumerate(types):
        own = (("index", index), ("shape", array.shape), ("dtype", array.dtype))
        results.append(record_typed(RESULT, (whole,), own, array, _Result))
    whole.results, whole.last_serial = list(map(weakref.ref, results)), _next_serial()
    return results


def layout_of(params: Params) -> Layout:
    return Layout(**dict(params))


def _skip_inner_view(view: Node) -> None:
    (source,) = view.inputs
    view.evidence, op, params, inputs = source.evidence, source.op, source.params, source.inputs
    if op is VIEW and (layout := compose(layout_of(params), layout_of(view.params))):
        view.inputs, view.params = inputs, tuple(zip(layout._fields, layout))


def count_uses(
    results: Iterable[Node], stops_at: Callable[[Node], bool] | None = None
) -> dict[Node, int]:
    """Every node that the results depend on, and how often it is an input of the others."""
    uses = dict.fromkeys(results, 0)
    waiting = list(uses)
    while waiting:
        node = waiting.pop()
        if stops_at is None or not stops_at(node):
            for source in node.inputs:
                if source in uses:
                    uses[source] += 1
                else:
                    uses[source] = 1
                    waiting.append(source)
    return uses


def in_order(nodes: Iterable[Node]) -> list[Node]:
    """As they were recorded, so each after its inputs."""
    return sorted(nodes, key=_SERIAL)


# An op, its parameters, and the numbers of the steps that it reads. An argument has no op, and
# its type for parameters.
Step: TypeAlias = tuple[OpDef | None, Any, tuple[int, ...]]


class Listing(NamedTuple):
    """A graph as plain data, which refers to no node."""

    steps: tuple[Step, ...]
    results: tuple[int, ...]
    types: tuple[ArrayType, ...]
    places: tuple[Place | None, ...]


class Body:
    """
    A listing as the parameter of an op, and the `device` that its own ops asked for.

    Neither that nor the places have a part in its equality.
    """

    __slots__ = ("_hash", "arguments", "device", "listing", "results")

    def __init__(self, listing: Listing, device: str | None = None):
        self.listing = listing
        self.device = device
        self.arguments: tuple[ArrayType, ...] = tuple(
            array for op, array, _ in listing.steps if op is None
        )
        self.results = tuple(listing.types[result] for result in listing.results)
        self._hash = hash(listing[:2])

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and self.listing[:2] == other.listing[:2]


def may_fail(op: OpDef | None) -> bool:
    """Whether running the op can raise, or never end. Circuits can, and so can any body."""
    return op is CHECK or (op is not None and not op.name.startswith("array."))


def all_steps(listing: Listing) -> Iterator[tuple[Step, Place | None]]:
    """Each step with its place, and after it those of its bodies."""
    for step, place in zip(listing.steps, listing.places):
        yield step, place
        if isinstance(step[0], RegionDef):
            for name in step[0].bodies:
                yield from all_steps(dict(step[1])[name].listing)


def list_graph(
    results: Iterable[Node], computed: Iterable[Node], first: Iterable[Node] = ()
) -> tuple[Listing, list[Node]]:
    """
    Lists the ops that are to be `computed`. Any other node that they read becomes an argument.

    The arguments are returned too, starting with `first`. The others, and the constants, are
    listed where they are used, so that the listing does not depend on when they were made.
    """
    steps: list[Step] = []
    listed: list[Node] = []
    arguments: list[Node] = []
    numbers: dict[Node, int] = {}

    def number_of(node: Node) -> int:
        if node in numbers:
            return numbers[node]
        if node.op is CONSTANT:
            steps.append((CONSTANT, node.params, ()))
        else:
            numbers[node] = len(steps)
            steps.append((None, node.type, ()))
            arguments.append(node)
        listed.append(node)
        return len(steps) - 1

    for node in first:
        number_of(node)
    for node in in_order(computed):
        if node.op is not None and node.op is not CONSTANT:
            steps.append((node.op, node.params, tuple(map(number_of, node.inputs))))
            listed.append(node)
            numbers[node] = len(steps) - 1
    outputs = tuple(map(number_of, results))
    places = [node.place if step[2] else None for node, step in zip(listed, steps)]
    return Listing(tuple(steps), outputs, tuple(map(_TYPE, listed)), tuple(places)), arguments
