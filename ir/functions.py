"""The registry of composites: functions and ops that are written over the primitives."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from samebits.ir.errors import TraceError
from samebits.ir.primitives import PRIMITIVES, ResultRule, is_primitive, same
from samebits.ir.types import ALL, BOOL, F32, HALVES, DType

Body = TypeVar("Body", bound=Callable[..., Any])

REDUCTIONS = frozenset({"add", "mul", "minimum", "maximum", "and", "or", "add_saturating"})


@dataclass(frozen=True)
class Composite:
    """Without a `result` rule, the caller names the result's type and `body` gets it too."""

    name: str
    arity: int
    result: ResultRule | None
    body: Callable[..., Any]


_COMPOSITES: dict[tuple[str, DType], Composite] = {}
EXPANSIONS: dict[str, Callable[..., Any]] = {}
_DIGESTS: dict[str, str] = {}
# By a user's own name for a composite, what defines it for a dtype. IR that is read from a file
# may name one that has not been called yet.
DECLARED: dict[str, Callable[[DType], object]] = {}


def composite(
    name: str, dtypes: frozenset[DType], result: ResultRule | None = same
) -> Callable[[Body], Body]:
    """Defines the elementwise function `name` on `dtypes`. Other types may have other bodies."""

    def register(body: Body) -> Body:
        arity = body.__code__.co_argcount - (result is None)
        for dtype in dtypes:
            assert (name, dtype) not in _COMPOSITES and not is_primitive(name, dtype), name
            _COMPOSITES[name, dtype] = Composite(name, arity, result, body)
        return body

    return register


def expansion(op_name: str) -> Callable[[Body], Body]:
    """Defines a whole-array op in terms of others."""

    def register(body: Body) -> Body:
        EXPANSIONS[op_name] = body
        return body

    return register


@cache
def load_library() -> None:
    # The library is written over `Value`, which needs this module, so it loads on first use.
    package = importlib.import_module("samebits.ir.composites")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)


def find_composite(fn: str, dtype: DType) -> Composite | None:
    load_library()
    if is_users(fn) and (fn, dtype) not in _COMPOSITES:
        if declared := DECLARED.get(fn.partition("#")[0]):
            declared(dtype)
    return _COMPOSITES.get((fn, dtype))


def is_built_in(name: str) -> bool:
    load_library()
    return name in PRIMITIVES or any((name, dtype) in _COMPOSITES for dtype in ALL)


def is_users(fn: str) -> bool:
    return "#" in fn


def define(
    name: str, digest: str, operands: tuple[DType, ...], result: DType, body: Callable[..., Any]
) -> str:
    """Adds a user's composite. Another body gets another name, so nothing remembered goes stale."""
    fn = f"{name}#{digest[:16]}"
    _DIGESTS[fn] = digest
    _COMPOSITES[fn, operands[-1]] = Composite(fn, len(operands), lambda _: result, body)
    return fn


def meaning(fn: str) -> str:
    """What a program's digest covers for `fn`: our own name, or the digest of a user's body."""
    return _DIGESTS.get(fn, fn)


def is_defined(fn: str, dtype: DType) -> bool:
    """A 16-bit float with no body of its own computes in float32, and rounds back."""
    if is_primitive(fn, dtype) or find_composite(fn, dtype) is not None:
        return True
    return dtype in HALVES and is_defined(fn, F32)


@cache
def result_dtype(fn: str, operands: tuple[DType, ...], requested: DType | None) -> DType:
    """Checks an elementwise call. `requested` counts only for functions with no result rule."""
    if not operands or not is_defined(fn, operands[-1]):
        listed = ", ".join(map(str, operands)) or "nothing"
        source = "; load the file that defines it, unchanged, with --plugin" * is_users(fn)
        raise TraceError(f"{fn} is not defined for {listed}{source}")
    dtype = operands[-1]
    definition = PRIMITIVES[fn] if is_primitive(fn, dtype) else find_composite(fn, dtype)
    if definition is None:
        widened = tuple(F32 if operand == dtype else operand for operand in operands)
        result = result_dtype(fn, widened, requested)
        return dtype if result == F32 else result
    expected = (BOOL, dtype, dtype) if fn == "where" else (dtype,) * definition.arity
    if operands != expected:
        raise TraceError(
            f"{fn} takes {', '.join(map(str, expected))}, got {', '.join(map(str, operands))}"
        )
    if definition.result is not None:
        return definition.result(dtype)
    if requested not in ALL or (fn == "reinterpret" and requested.itemsize != dtype.itemsize):
        raise TraceError(f"{fn} cannot turn {dtype} into {requested}")
    assert requested is not None
    return requested
