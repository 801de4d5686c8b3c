"""One call of a function that `grad` or `value_and_grad` made."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from samebits.frontend import trees
from samebits.frontend.arguments import is_array_like
from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import GRAPH_LOCK, Node, Several, Trace, caller, count_uses, list_graph
from samebits.frontend.numpy import views
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import EXACT, REAL_FLOATS, filled, unchanged
from samebits.frontend.tracing import as_node
from samebits.frontend.transforms.capture import capture, name_of, placeholder, with_our_arrays
from samebits.frontend.transforms.context import DIFFERENTIATING
from samebits.frontend.transforms.reverse import Tape
from samebits.ir.errors import TraceError


class _Values:
    """Works out a traced node from the real arguments, with no effect on the trace."""

    def __init__(self, trace: Trace, placeholders: Sequence[Node], given: Sequence[Array]):
        self._trace = trace
        # Each node's value, and whether it varies with the arguments.
        self._known = {node: (x, True) for node, x in zip(placeholders, given)}

    def peek(self, node: Node) -> Node:
        def is_known(other: Node) -> bool:
            return other.trace is not self._trace or other in self._known

        if not is_known(node):
            with GRAPH_LOCK():
                computed = [other for other in count_uses([node], is_known) if not is_known(other)]
                wanted = [other for other in computed if not isinstance(other, Several)]
                listing, sources = list_graph(wanted, computed)
            known = [self._known.get(source) or (Array(source), False) for source in sources]
            tape = Tape(listing, [x for x, _ in known], [varies for _, varies in known])
            self._known.update(zip(wanted, zip(tape.results, tape.active)))
        return self._known[node][0].node

    def __call__(self, node: Node) -> Node:
        value = self.peek(node)
        if self._known[node][1]:
            raise TraceError(
                f"{self._trace.name} cannot follow this {node.type} into Python or NumPy",
                where=caller(),
                hint="compute with sb's functions; return it with has_aux=True; or read "
                "sb.stop_gradient(x), which counts as a constant",
            )
        return value


def _positions(argnums: Sequence[int], count: int) -> list[int]:
    for number in argnums:
        if not -count <= number < count:
            raise TraceError(
                f"argnums has {number}, but the call has {count} positional arguments",
                where=caller(),
                hint="pass what is to be differentiated by position",
            )
    positions = [number % count for number in argnums]
    if len(set(positions)) < len(positions):
        raise TraceError(f"argnums names an argument twice: {tuple(argnums)}", where=caller())
    return positions


def _variable(value: Any) -> Array:
    x = Array(as_node(value)) if is_array_like(value) else None
    if x is None or x.dtype in EXACT:
        what = type(value).__name__ if x is None or x.node.weak else x.node.type
        raise TraceError(
            f"grad needs float or complex arguments, got {what}",
            where=caller(),
            hint="convert it, as in 3.0 for 3, or pass it in an argument that argnums leaves out",
        )
    return x


def _split(result: Any, has_aux: bool) -> tuple[Array, Any]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if has_aux and not is_pair:
        what = result.node.type if isinstance(result, Array) else type(result).__name__
        message = f"with has_aux, the function must return (value, aux), got {what}"
        raise TraceError(message, where=caller())
    value, aux = result if has_aux else (result, None)
    x = asarray(value) if is_array_like(value) else None
    if x is not None and not x.shape and x.dtype in REAL_FLOATS:
        return x, aux
    if x is None:
        hint = "return (value, aux), and pass has_aux=True"
    else:
        hint = "reduce it, as with sum" if x.shape else "take its real part, or convert it"
    what = type(value).__name__ if x is None else x.node.type
    message = f"grad needs a function that returns one real float, got {what}"
    raise TraceError(message, where=caller(), hint=hint)


def _gradient(cotangent: Array | None, x: Array, value: Array) -> Array:
    """Adding 0.0 makes every zero positive, so it never shows whether zeros were added before."""
    if cotangent is None:
        return filled(0, x.shape, x.dtype, x, value)
    return apply("add", cotangent, filled(0, (), x.dtype, x, value))


def call_with_gradient(
    function: Callable[..., Any],
    argnums: Sequence[int],
    has_aux: bool,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[Array, Any, tuple[Any, ...]]:
    """The value, the aux, and a gradient for each of `argnums`."""
    positions = _positions(argnums, len(args))
    leaves, structure = trees.flatten(tuple(args[k] for k in positions))
    variables = list(map(_variable, leaves))
    outline: list[Any] = []
    aux_structure: Hashable = None

    def on_variables(own: list[Array]) -> list[Array]:
        nonlocal outline, aux_structure
        chosen = dict(zip(positions, trees.unflatten(structure, iter(own))))
        own_args = [chosen[k] if k in chosen else with_our_arrays(x) for k, x in enumerate(args)]
        value, aux = _split(function(*own_args, **with_our_arrays(kwargs)), has_aux)
        outline, aux_structure = trees.flatten(aux)
        return [value, *(x for x in outline if isinstance(x, Array))]

    trace = Trace(f"grad of {name_of(function)}", nested=True)
    placeholders = [placeholder(trace, x, x.shape) for x in variables]
    trace.value_of = _Values(trace, placeholders, variables)
    token = DIFFERENTIATING.set(True)
    try:
        listing, arguments = capture(trace, on_variables, placeholders, variables)
    finally:
        DIFFERENTIATING.reset(token)

    tape = Tape(listing, arguments, [k < len(variables) for k in range(len(arguments))])
    value, *others = map(unchanged, tape.results)
    cotangents = tape.pull_back([views.literal(1, value.dtype), *[None] * len(others)])
    gradients = (_gradient(g, x, value) for g, x in zip(cotangents, arguments[: len(variables)]))
    unused = iter(others)
    aux = (next(unused) if isinstance(x, Array) else x for x in outline)
    return value, trees.unflatten(aux_structure, aux), trees.unflatten(structure, gradients)
