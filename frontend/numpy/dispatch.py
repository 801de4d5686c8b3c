"""Answers NumPy's own functions, such as `np.sum(x)`, with ours."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from samebits.frontend import trees
from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy import assignment, views
from samebits.frontend.numpy.arguments import ORDERS, as_dtype, missing
from samebits.ir.errors import TraceError

# These compare, print or save an array, and compute no numbers. NumPy may run them on values.
_READERS = frozenset(
    "allclose array2string array_equal array_equiv array_repr array_str may_share_memory save "
    "savetxt savez savez_compressed shares_memory".split()
)
_DTYPE_QUERIES = frozenset({"common_type", "iscomplexobj", "isrealobj"})
_SAME_IN_LINALG = frozenset({"matmul", "matrix_transpose", "tensordot", "vecdot"})
_UFUNC_METHODS = {
    ("add", "reduce"): "sum",
    ("multiply", "reduce"): "prod",
    ("maximum", "reduce"): "max",
    ("minimum", "reduce"): "min",
    ("logical_and", "reduce"): "all",
    ("logical_or", "reduce"): "any",
    ("add", "accumulate"): "cumsum",
    ("multiply", "accumulate"): "cumprod",
}
# Settings that ask for nothing, whether or not NumPy's signature shows them as defaults.
_IDLE = {"where": True, "casting": "same_kind", "subok": True, "dtype": None}


@cache
def functions() -> dict[str, Callable[..., Any]]:
    """The public functions, by name."""
    package = importlib.import_module("samebits.frontend.numpy")
    names = [info.name for info in pkgutil.iter_modules(package.__path__) if info.name != "random"]
    modules = [importlib.import_module(f"{package.__name__}.{name}") for name in names]
    return {name: getattr(m, name) for m in modules for name in getattr(m, "__all__", ())}


class _Parameters(NamedTuple):
    positional: tuple[str, ...]
    keywords: frozenset[str]
    defaults: dict[str, Any]
    is_variadic: bool


@cache
def _parameters(function: Callable[..., Any]) -> _Parameters:
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        # Before NumPy 2.4, its functions in C have no signature.
        return _Parameters((), frozenset(), {}, True)
    return _Parameters(
        tuple(p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)),
        frozenset(p.name for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)),
        {p.name: p.default for p in found if p.default is not p.empty},
        any(p.kind == p.VAR_POSITIONAL for p in found),
    )


def _is_idle(name: str, value: Any, defaults: dict[str, Any]) -> bool:
    if name == "order" and type(value) is str and value in ORDERS:
        # Where our function has no order, NumPy's would only choose a layout.
        return True
    candidates = [table[name] for table in (defaults, _IDLE) if name in table]
    return any(value is idle or (type(value) is str and value == idle) for idle in candidates)


def _keywords(
    label: str, function: Callable[..., Any], given: dict[str, Any], defaults: dict[str, Any]
) -> dict[str, Any]:
    """Those of the `given` keywords that `function` takes. The others must ask for nothing."""
    taken = _parameters(function).keywords
    for name, value in given.items():
        if name not in taken and not _is_idle(name, value, defaults):
            raise missing(f"the argument {name}= of {label}")
    return {name: value for name, value in given.items() if name in taken}


def _deliver(label: str, result: Any, out: Any) -> Any:
    if out is None:
        return result
    if isinstance(out, Array):
        return assignment.store(out, result)
    if not isinstance(out, np.ndarray):
        raise TraceError(f"out= must be an array, got {out!r}", where=caller())
    if result.node.trace is not None:
        raise TraceError(
            f"{label} cannot write a traced value into a NumPy array",
            where=caller(),
            hint="write a = a + x for a += x, or make the array with sb.zeros or sb.asarray",
        )
    target = views.broadcast(views.literal(0, as_dtype(out.dtype)), out.shape)
    out[...] = np.asarray(assignment.store(target, result))
    return out


def _gives_view(numpy_function: Callable[..., Any], args: Sequence[Any]) -> bool:
    """Whether NumPy gives a view of the last argument, where our function does not say so."""
    if numpy_function is np.einsum and len(args) == 2:
        before, arrow, after = str(args[0]).replace(" ", "").partition("->")
        letters = before.replace(".", "")
        return set(letters) <= set(after) if arrow else len(set(letters)) == len(letters)
    return numpy_function is np.real or numpy_function is np.imag


def _leading(theirs: _Parameters, ours: _Parameters) -> int:
    """How many arguments go by position: until we have one elsewhere, or another in its place."""
    for count, (their_name, our_name) in enumerate(zip(theirs.positional, ours.positional)):
        is_other = their_name in ours.keywords or our_name in theirs.positional
        is_misplaced = their_name != our_name and is_other and their_name in theirs.defaults
        if is_misplaced or their_name == "out":
            return count
    return min(len(theirs.positional), len(ours.positional))


@lru_cache(maxsize=1024)
def _taking_as_given(
    numpy_function: Callable[..., Any], count: int, *keywords: str
) -> Callable[..., Any] | None:
    """Our function, if arguments that are spelled this way mean the same to it."""
    function = functions().get(numpy_function.__name__)
    if function is None or not count or numpy_function in (np.einsum, np.real, np.imag):
        return None
    theirs, ours = _parameters(numpy_function), _parameters(function)
    free = ours.keywords.difference(theirs.positional[:count], ours.positional[:count], ["out"])
    return function if count <= _leading(theirs, ours) and free.issuperset(keywords) else None


def call(numpy_function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls our function of the same name, with arguments that are in NumPy's order and names."""
    if function := _taking_as_given(numpy_function, len(args), *kwargs):
        return function(*args, **kwargs)
    label = f"np.{numpy_function.__name__}"
    if (function := functions().get(numpy_function.__name__)) is None:
        raise missing(label)
    theirs, ours = _parameters(numpy_function), _parameters(function)
    given, args = dict(kwargs), list(args)
    if not theirs.is_variadic:
        if len(args) > len(theirs.positional) or given.keys() & theirs.positional[: len(args)]:
            raise TraceError(f"{label} got too many arguments", where=caller())
        given.update(zip(theirs.positional, args))
        leading = takewhile(given.__contains__, theirs.positional[: _leading(theirs, ours)])
        args = [given.pop(name) for name in list(leading)]
        if ours.is_variadic:
            args += [given.pop(name) for name in theirs.positional if name in given]
    out = given.pop("out", None)
    result = function(*args, **_keywords(label, function, given, theirs.defaults))
    if args and isinstance(args[-1], Array) and _gives_view(numpy_function, args):
        result = views.tie(result, args[-1])
    return _deliver(label, result, out)


def _on_host(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Array) else value


def array_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name, module = function.__name__, function.__module__
    if module == "numpy.linalg" and name in ("norm", "vector_norm"):
        # They have no `sb.linalg` to live in, as that name would promise the standard's extension.
        return getattr(importlib.import_module(f"{__package__}.norms"), name)(*args, **kwargs)
    if module != "numpy" and not (module == "numpy.linalg" and name in _SAME_IN_LINALG):
        raise missing(f"{module.replace('numpy', 'np', 1)}.{name}")
    if name in _DTYPE_QUERIES:
        return function(*(np.empty(0, asarray(x).dtype) for x in (*args, *kwargs.values())))
    if name in _READERS:
        leaves, structure = trees.flatten((args, kwargs))
        is_traced = any(isinstance(x, Array) and x.node.trace is not None for x in leaves)
        if not (is_traced and name in functions()):
            args, kwargs = trees.unflatten(structure, map(_on_host, leaves))
            return function(*args, **kwargs)
    return call(function, args, kwargs)


@lru_cache(maxsize=256)
def _of_ufunc(ufunc: np.ufunc) -> Callable[..., Any] | None:
    return functions().get(ufunc.__name__) if getattr(np, ufunc.__name__, None) is ufunc else None


def array_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], given: dict[str, Any]) -> Any:
    if method == "__call__" and not given and (function := _of_ufunc(ufunc)):
        return function(*inputs)
    name = ufunc.__name__
    label = f"np.{name}" if method == "__call__" else f"np.{name}.{method}"
    if getattr(np, name, None) is not ufunc:
        raise missing(f"the ufunc {name}, which is not NumPy's own")
    if method == "at" and name in ("add", "maximum", "minimum") and isinstance(inputs[0], Array):
        target, key, value = inputs
        assignment.store(target, assignment.combined(target, key, value, name))
        return None
    is_elementwise = method in ("__call__", "outer")
    function = functions().get(name if is_elementwise else _UFUNC_METHODS.get((name, method), ""))
    if function is None:
        raise missing(label)
    outs, dtype = given.pop("out", (None,) * ufunc.nout), None
    if not is_elementwise:
        given.setdefault("axis", 0)
    elif (dtype := given.pop("dtype", None)) is not None:
        inputs = [asarray(x, dtype) for x in inputs]
    if method == "outer":
        first, second = map(asarray, inputs)
        inputs = views.reshaped(first, first.shape + (1,) * second.ndim), second
    result = function(*inputs, **_keywords(label, function, given, {}))
    if ufunc.nout > 1:
        return tuple(_deliver(label, item, out) for item, out in zip(result, outs))
    if dtype is not None and (result.dtype != as_dtype(dtype) or result.dtype == bool):
        raise missing(f"{label} with dtype={as_dtype(dtype)}")
    return _deliver(label, result, outs[0])
