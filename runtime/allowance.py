"""How much input may ask for. The limits lie far above real use; docs/limits.md lists them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from samebits.ir.errors import Place, TraceError
from samebits.runtime import settings

# As much as the stack in frontend/classical/recursion.py has room for.
_DEEPEST = 10_000
_DEPTHS = ("nesting", "include_depth", "call_depth")


class Allowance(NamedTuple):
    """`includes` is the folder that includes must lie in, or True for any, or False for none."""

    file_bytes: int = 1 << 28
    gates: int = 50_000_000
    nesting: int = 1000
    include_depth: int = 32
    include_count: int = 10_000
    width: int = 1 << 16
    integer_bits: int = 4096
    elements: int = 1 << 20
    call_depth: int = 50
    trips: int = 100_000
    shots: int = 1_000_000_000
    includes: Path | bool = True


_NUMBERS = Allowance._fields[:-1]
_CHOSEN: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def _checked(name: str, value: Any) -> int:
    if name not in _NUMBERS:
        hint = f"the limits are {', '.join(_NUMBERS)}"
        raise TraceError(f"there is no limit called {name!r}", hint=hint)
    most = _DEEPEST if name in _DEPTHS else 1 << 62
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= most and value == int(value)):
        raise TraceError(f"the limit {name} is a whole number from 0 to {most:,}, got {value!r}")
    return int(value)


def _changed(allowance: Allowance, limits: Mapping[str, Any]) -> Allowance:
    numbers: dict[str, Any] = {name: _checked(name, value) for name, value in limits.items()}
    return allowance._replace(**numbers)


@lru_cache(maxsize=1)
def _parsed(text: str) -> Allowance:
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    try:
        limits = {name.strip(): float(number) for name, _, number in pairs}
    except ValueError:
        hint = "write it as in SAMEBITS_ALLOW=gates=1e8,nesting=2000"
        raise TraceError(f"cannot read SAMEBITS_ALLOW={text!r}", hint=hint) from None
    return _changed(Allowance(), limits)


def allowed() -> Allowance:
    return _CHOSEN.get() or _parsed(settings.allowance())


@contextmanager
def allowing(
    *, includes: str | os.PathLike[str] | bool | None = None, **limits: float
) -> Iterator[None]:
    """
    Raises or lowers limits on input, such as `gates` or `shots`, for all that happens inside.

    `includes` confines OpenQASM's includes to a folder. False leaves only the built-in ones.

    >>> with allowing(gates=1e8):
    ...     allowed().gates
    100000000
    """
    chosen = _changed(allowed(), limits)
    if isinstance(includes, bool):
        chosen = chosen._replace(includes=includes)
    elif isinstance(includes, str | os.PathLike) and os.path.isdir(includes):
        chosen = chosen._replace(includes=Path(os.path.realpath(includes)))
    elif includes is not None:
        raise TraceError(f"includes is a folder, True or False, got {includes!r}")
    token = _CHOSEN.set(chosen)
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def or_raise(limit: str, advice: str) -> str:
    """The hint for input that is past a limit."""
    return f"{advice}, or raise the limit with SAMEBITS_ALLOW={limit}=N or allowing({limit}=N)"


def require_shots(shots: int, where: Place | None = None) -> int:
    if shots > (most := allowed().shots):
        hint = or_raise("shots", "ask for fewer")
        raise TraceError(f"this asks for over {most:,} shots", where=where, hint=hint)
    return shots
