"""
`composite`: a user's elementwise op, written over the ops that exist.

Each call traces the body on scalars, and names the op after the digest of what it found. So the
op always means what the function does now, and costs a backend nothing.
"""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from blake3 import blake3

from samebits.frontend.array import Array, asarray
from samebits.frontend.builder import GraphBuilder
from samebits.frontend.evaluate import read
from samebits.frontend.graph import Node, Params, Trace, caller, count_uses, in_order, record
from samebits.frontend.numpy.arguments import PYTHON_NUMBERS, as_dtype
from samebits.frontend.numpy.maps import broadcast_together
from samebits.frontend.numpy.promotion import Kind, cast, common_dtype, kind_of, operand
from samebits.frontend.numpy.ufuncs import unsupported
from samebits.frontend.tracing import inside_body
from samebits.ir import functions, ops
from samebits.ir.errors import TraceError
from samebits.ir.types import ArrayType, DType, spell
from samebits.ir.value import Value

__all__ = ["composite"]

# Values are numbered from the operands on. The last step only names the result.
_Steps: TypeAlias = tuple[tuple[ops.OpDef, Params, tuple[int, ...]], ...]
# Receipts hold these digests, so the encoding that this names never changes.
_ENCODING = "samebits composite 1"
_ELEMENTWISE = "a composite maps scalars to a scalar; use samebits.compile for anything else"


def _run(body: Callable[..., Any], nodes: Sequence[Node]) -> Any:
    try:
        return body(*map(Array, nodes))
    except (StopIteration, AttributeError) as first:
        # That is how the helpers and the methods of `Value` fail on an Array.
        builder = GraphBuilder()
        try:
            result = body(*(builder.wrap(Array(node)) for node in nodes))
        except (TypeError, AttributeError):
            if isinstance(first, StopIteration):
                raise
            raise first from None
        return Array(result.handle) if isinstance(result, Value) else result


def _step(name: str, node: Node, trace: Trace) -> tuple[ops.OpDef, Params]:
    where = node.place or caller()
    if node.type.shape:
        message = f"the composite {name} uses an array of shape {node.type.shape}"
        raise TraceError(message, where=where, hint=_ELEMENTWISE)
    if node.trace is None and node.op is not ops.CONSTANT:
        value = spell(read(node)[()], node.type.dtype)
        return ops.CONSTANT, (("value", value), ("dtype", node.type.dtype))
    if node.trace not in (None, trace):
        message = f"the composite {name} reads a traced value from outside itself"
        raise TraceError(message, where=caller(), hint="pass it as an operand")
    if node.op not in (ops.CONSTANT, ops.MAP, ops.VIEW):
        message = f"the composite {name} uses {node.op}, which is not elementwise"
        raise TraceError(message, where=where, hint=_ELEMENTWISE)
    assert node.op is not None
    return node.op, node.params


def _trace(name: str, body: Callable[..., Any], operands: Sequence[DType]) -> tuple[_Steps, DType]:
    trace = Trace(f"the composite {name}", nested=True)
    placeholders = [Node(ArrayType((), dtype)) for dtype in operands]
    for node in placeholders:
        node.trace = trace
    try:
        with inside_body():
            result = _run(body, placeholders)
    finally:
        trace.is_open = False
    if type(result) in PYTHON_NUMBERS:
        result = cast(result, common_dtype(operands[0], kind_of(result)))
    elif not isinstance(result, Array) and not hasattr(result, "dtype"):
        message = f"the composite {name} must return one value, not {type(result).__name__}"
        raise TraceError(message, where=caller(), hint=_ELEMENTWISE)
    last = asarray(result).node

    numbers = {node: number for number, node in enumerate(placeholders)}
    steps: list[tuple[ops.OpDef, Params, tuple[int, ...]]] = []

    def number_of(node: Node) -> int:
        """Constants are listed where they are used, since their nodes may be of any age."""
        if node not in numbers:
            op, params = _step(name, node, trace)
            sources = tuple(map(number_of, node.inputs if op is not ops.CONSTANT else ()))
            if op is ops.VIEW:
                numbers[node] = sources[0]
            else:
                steps.append((op, params, sources))
                if op is ops.CONSTANT:
                    return len(placeholders) + len(steps) - 1
                numbers[node] = len(placeholders) + len(steps) - 1
        return numbers[node]

    for node in in_order(count_uses([last], lambda node: node.trace is not trace)):
        if node.trace is trace:
            number_of(node)
    ending = (ops.VIEW, (), (number_of(last),))
    return (*steps, ending), last.type.dtype


def _replay(steps: _Steps, *operands: Value) -> Value:
    values, builder = list(operands), operands[0].builder
    for op, params, sources in steps[:-1]:
        values.append(builder.apply(op, *(values[source] for source in sources), **dict(params)))
    return values[steps[-1][2][0]]


@functools.lru_cache(maxsize=1024)
def _define(name: str, operands: tuple[DType, ...], steps: _Steps, result: DType) -> str:
    import json

    def encoded(key: str, param: Any) -> str:
        return functions.meaning(param) if key == "fn" else str(param)

    listed = [
        [op.name, {key: encoded(key, param) for key, param in params}, sources]
        for op, params, sources in steps
    ]
    text = json.dumps([_ENCODING, list(map(str, operands)), listed], sort_keys=True)
    body = functools.partial(_replay, steps)
    return functions.define(name, blake3(text.encode()).hexdigest(), operands, result, body)


def _op(name: str, body: Callable[..., Any], operands: tuple[DType, ...]) -> tuple[str, DType]:
    """The op that `body` stands for now, and the dtype of its result."""
    steps, result = _trace(name, body, operands)
    return _define(name, operands, steps, result), result


@functools.cache
def _loop(dtypes: tuple[DType, ...], kinds: tuple[Kind, ...]) -> DType | None:
    """As NumPy picks a ufunc's loop: the first dtype that holds every operand."""
    if (common := common_dtype(*kinds)) in dtypes:
        return common
    fitting = [dtype for dtype in dtypes if common_dtype(dtype, *kinds) == dtype]
    are_numbers = all(isinstance(kind, type) for kind in kinds)
    return fitting[-1 if are_numbers else 0] if fitting else None


def _read_dtypes(dtypes: Any) -> tuple[DType, ...]:
    is_many = isinstance(dtypes, Iterable) and not isinstance(dtypes, str | type)
    found = {as_dtype(dtype) for dtype in (dtypes if is_many else [dtypes]) if dtype is not None}
    if not found:
        hint = "write, for one, @composite(dtypes=[samebits.float32, samebits.float64])"
        raise TraceError("a composite needs at least one dtype", where=caller(), hint=hint)
    ranks = {"b": 0, "u": 1, "i": 1, "c": 3}
    return tuple(sorted(found, key=lambda t: (ranks.get(t.kind, 2), t.itemsize, t.kind, t.name)))


def _signature(name: str, body: Callable[..., Any]) -> inspect.Signature:
    try:
        signature = inspect.signature(body)
    except ValueError:
        message, hint = f"the parameters of {name} cannot be read", "call it from a def"
        raise TraceError(message, where=caller(), hint=hint) from None
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    if not kinds or kinds - {
        inspect.Parameter.POSITIONAL_ONLY,
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
    }:
        message = f"the composite {name} must take one or more operands by position: {signature}"
        raise TraceError(message, where=caller())
    return signature


def _operands(name: str, signature: inspect.Signature, args: Any, kwargs: Any) -> list[Any]:
    if kwargs or len(args) != len(signature.parameters):
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TraceError(f"{name}: {error}", where=caller()) from None
        bound.apply_defaults()
        args = bound.args
    return [operand(value) for value in args]


def _make(body: Callable[..., Any], dtypes: tuple[DType, ...]) -> Callable[..., Array]:
    if not callable(body):
        raise TraceError(f"composite takes a function, got {body!r}", where=caller())
    name = re.sub(r"\W", "", getattr(body, "__name__", "composite"))
    # xDSL cannot read back a string that it printed with other letters.
    name = re.sub(r"\W", lambda letter: f"u{ord(letter[0]):04x}", name, flags=re.ASCII)
    if functions.is_built_in(name):
        message = f"{name} is the name of a built-in op"
        raise TraceError(message, where=caller(), hint="give the function another name")
    signature = _signature(name, body)

    # `compile` follows this closure to `body`, and so sees a change to anything that it reads.
    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Array:
        operands = _operands(name, signature, args, kwargs)
        kinds = tuple(map(kind_of, operands))
        if (dtype := _loop(dtypes, kinds)) is None:
            error = unsupported(name, kinds)
            error.hint = f"it is declared for {', '.join(map(str, dtypes))}"
            raise error
        arrays = broadcast_together(name, [cast(x, dtype) for x in operands])
        fn, result = _op(name, body, (dtype,) * len(arrays))
        return Array(record(ops.MAP, *(x.node for x in arrays), fn=fn, dtype=result))

    arity = len(signature.parameters)
    functions.DECLARED[name] = lambda dtype: dtype in dtypes and _op(name, body, (dtype,) * arity)
    return function


def composite(
    function: None = None, /, *, dtypes: Any = None
) -> Callable[[Callable[..., Any]], Callable[..., Array]]:
    """
    Makes a new elementwise op of a function of scalars. Its operands are promoted to one of
    `dtypes`, and broadcast.

    >>> @composite(dtypes=["float32", "float64"])
    ... def halfway(a, b):
    ...     return a + (b - a) * 0.5
    >>> halfway([1, 2], 4).tolist()
    [2.5, 3.0]
    """
    declared = _read_dtypes(dtypes if function is None else None)
    return lambda body: _make(body, declared)
