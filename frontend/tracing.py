"""Runs a function on placeholders, and lists the graph that it builds."""

import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

from samebits.frontend import trees
from samebits.frontend.arguments import NUMBERS, Arguments, as_operand, is_array_like
from samebits.frontend.array import NUMPY_HINT, Array
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import (
    GRAPH_LOCK,
    Listing,
    Node,
    Trace,
    count_uses,
    escaped,
    list_graph,
    record,
)
from samebits.frontend.watch import Watch, watch
from samebits.ir import ops
from samebits.ir.errors import Place, TraceError
from samebits.ir.types import ArrayType, spell


@dataclass
class _Entered:
    """The compiled functions that a trace has run through, and their static arguments."""

    functions: list[Callable[..., Any]] = field(default_factory=list)
    static: list[Any] = field(default_factory=list)

    def add(self, function: Callable[..., Any], call: Arguments) -> None:
        self.functions.append(MethodType(function, call.owner) if call.is_method else function)
        self.static += [value for slot, value in call.fixed.items() if slot or not call.is_method]


ENTERED: ContextVar[_Entered | None] = ContextVar("entered", default=None)


@contextmanager
def _errors_uncovered() -> Iterator[None]:
    """NumPy hides some of our errors about traced values behind its own."""
    try:
        yield
    except ValueError as error:
        # From `numpy_array[i] = traced`.
        cause = error.__cause__
        if isinstance(cause, TraceError) and "with a sequence" in str(error):
            cause.hint = f"{NUMPY_HINT}; otherwise {cause.hint}"
            raise cause from None
        raise
    except TypeError as error:
        # From `np.zeros(traced)`.
        if "Array(traced " not in str(error):
            raise
        last = traceback.extract_tb(error.__traceback__)[-1]
        hint = "a shape cannot depend on a traced value: name the argument in static="
        where = Place(last.filename, last.lineno or 0)
        raise TraceError(str(error), where=where, hint=hint) from None


@contextmanager
def inside_body() -> Iterator[None]:
    """Compiled functions become part of a body, and it cannot change the arrays from outside it."""
    outer = ENTERED.get() or _Entered()
    token = ENTERED.set(_Entered(outer.functions, outer.static))
    try:
        with _errors_uncovered():
            yield
    finally:
        ENTERED.reset(token)


@dataclass(frozen=True)
class Traced:
    """
    The listing takes the function's leaves, and then the arrays that it `captured`.

    `outline` has the leaves of the result: a type for each array, and anything else as it is.
    """

    listing: Listing
    captured: list[Node]
    device: str | None
    outline: list[Any]
    structure: Hashable
    watch: Watch


def as_node(value: Any) -> Node:
    """A Python number is weak, just as it is when it is passed from outside a trace."""
    operand = as_operand(value)
    if isinstance(operand, Array):
        return operand.node
    if type(value) not in NUMBERS:
        return leaf(operand)
    node = record(ops.CONSTANT, value=spell(value, operand.dtype), dtype=operand.dtype)
    node.weak = True
    return node


def _result(value: Any) -> Any:
    if not is_array_like(value):
        return value
    node = as_node(value)
    return Array(record(ops.VIEW, node, shape=(), strides=(), offset=0) if node.weak else node)


def inline(function: Callable[..., Any], call: Arguments) -> Any:
    """A compiled function that is called during a trace becomes part of it."""
    if entered := ENTERED.get():
        entered.add(function, call)
    result = call.call(function, [Array(as_node(value)) for value in call.leaves])
    leaves, structure = trees.flatten(result)
    return trees.unflatten(structure, map(_result, leaves))


def _placeholder(value: Any, trace: Trace) -> Node:
    operand = as_operand(value)
    node = Node(ArrayType(operand.shape, operand.dtype))
    node.trace = trace
    node.weak = type(value) in NUMBERS
    return node


def list_trace(
    results: Sequence[Node], placeholders: list[Node], trace: Trace
) -> tuple[Listing, list[Node]]:
    """Lazy arrays from before the trace are captured, so that they are computed once."""

    def is_older(node: Node) -> bool:
        return node.serial < trace.serial and not node.is_free

    with GRAPH_LOCK():
        computed = [node for node in count_uses(results, is_older) if not is_older(node)]
        listing, arguments = list_graph(results, computed, placeholders)
    return listing, arguments[len(placeholders) :]


def trace_call(function: Callable[..., Any], call: Arguments) -> Traced:
    trace = Trace(getattr(function, "__name__", "a compiled function"))
    placeholders = [_placeholder(value, trace) for value in call.leaves]
    entered = _Entered()
    entered.add(function, call)
    token = ENTERED.set(entered)
    try:
        with _errors_uncovered():
            leaves, structure = trees.flatten(call.call(function, map(Array, placeholders)))
        leaves = [_result(value) for value in leaves]
    finally:
        trace.is_open = False
        ENTERED.reset(token)

    results = [value.node for value in leaves if isinstance(value, Array)]
    device = None
    for node in results:
        if node.trace is not None and node.trace is not trace:
            raise escaped(node.trace)
        if node.device is not None:
            device = device or node.device
    listing, captured = list_trace(results, placeholders, trace)
    outline = [value.node.type if isinstance(value, Array) else value for value in leaves]
    watched = watch(entered.functions, entered.static)
    return Traced(listing, captured, device, outline, structure, watched)
