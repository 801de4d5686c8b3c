"""Sorts the arguments of a compiled function into static ones and arrays, and converts those."""

import inspect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from samebits.frontend import trees
from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.ir.errors import TraceError
from samebits.ir.types import ALL, BOOL, C128, F64, I64, U64, Data, DType, with_plain_bools

NUMBERS: dict[type, DType] = {bool: BOOL, int: I64, float: F64, complex: C128}
_NO_OWNER: Any = object()
_Kind = inspect.Parameter


def is_array_like(value: Any) -> bool:
    if isinstance(value, np.generic):
        return value.dtype.newbyteorder("=") in ALL
    is_array = hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")
    return is_array or isinstance(value, int | float | complex)


def as_operand(value: Any) -> Array | Data:
    """A NumPy array stays one, so that it can be borrowed. A Python number becomes one."""
    if isinstance(value, Array):
        return value
    if type(value) is int and not -(1 << 63) <= value < 1 << 63:
        if not 0 <= value < 1 << 64:
            message = f"an int of {value.bit_length()} bits cannot be traced"
            raise TraceError(message, where=caller(), hint="name the argument in static=")
        return np.array(value, U64)
    if type(value) in NUMBERS:
        return np.array(value, NUMBERS[type(value)])
    if not is_array_like(value):
        raise TraceError(
            f"a compiled function cannot trace a {type(value).__name__}",
            where=caller(),
            hint="pass arrays, numbers, and tuples, lists and dicts of them, "
            "or name the argument in static=",
        )
    # `asarray` refuses a masked array, whose mask would be lost.
    is_plain = isinstance(value, np.ndarray | np.generic) and not hasattr(value, "mask")
    if is_plain and value.dtype in ALL:
        return with_plain_bools(np.asarray(value))
    return asarray(value)


@dataclass(slots=True)
class Arguments:
    """
    One call. `leaves` are traced, and those numbered in `donated` may be overwritten.

    `fixed` has the others, by position or keyword. The first is the `owner` if this is a method.
    """

    leaves: list[Any]
    structure: Any
    fixed: dict[int | str, Any]
    key: Hashable = None
    donated: tuple[int, ...] = ()
    owner: Any = _NO_OWNER

    @property
    def is_method(self) -> bool:
        return self.owner is not _NO_OWNER

    def call(self, function: Callable[..., Any], leaves: Iterable[Any]) -> Any:
        """Calls the function with other leaves."""
        args, kwargs, remaining = [], {}, iter(leaves)
        for slot, structure in self.structure:
            value = (
                self.fixed[slot] if slot in self.fixed else trees.unflatten(structure, remaining)
            )
            if isinstance(slot, int):
                args.append(value)
            else:
                kwargs[slot] = value
        return function(*args, **kwargs)


def _names(given: str | Iterable[str], option: str) -> frozenset[str]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise TraceError(f"{option}= takes names of parameters, got {given!r}", where=caller())
    return frozenset(names)


def _signature(function: Callable[..., Any], follow_wrapped: bool) -> inspect.Signature:
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


def _static_key(name: str | None, value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        raise TraceError(
            f"the static argument {name} must be hashable, got a {type(value).__name__}",
            where=caller(),
            hint="use a tuple for a list, and leave arrays and traced values out of static=",
        ) from None
    return trees.exact_key(value)


class Parameters:
    """A function's parameters, and which of them are static or donated."""

    def __init__(
        self, function: Callable[..., Any], static: str | Iterable[str], donate: str | Iterable[str]
    ):
        self._function = function
        self._static, self._donate = _names(static, "static"), _names(donate, "donate")
        # A decorator may change the arguments, so what it wraps is asked only for names.
        self._follows = bool(self._static or self._donate)
        known = _signature(function, self._follows).parameters.values()
        self._positional = [one.name for one in known if one.kind <= _Kind.POSITIONAL_OR_KEYWORD]
        self._rest = next((one.name for one in known if one.kind is _Kind.VAR_POSITIONAL), None)
        self._named = {one.name for one in known if one.kind < _Kind.VAR_KEYWORD}
        self._keywords = next((one.name for one in known if one.kind is _Kind.VAR_KEYWORD), None)
        self._is_method = self._positional[:1] in (["self"], ["cls"])
        self.are_all_traced = not (self._follows or self._is_method)

        listed = ", ".join(one.name for one in known) or "none"
        for option, names in (("static", self._static), ("donate", self._donate)):
            for name in sorted(names - self._named) if self._keywords is None else ():
                message = f"{option}= names {name!r}, but the parameters are {listed}"
                raise TraceError(message, where=caller())
        for name in sorted(self._static & self._donate):
            raise TraceError(f"{name} cannot be both static and donated", where=caller())

    def _normalise(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """One spelling for all the ways of making the same call."""
        signature = _signature(self._function, self._follows)
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TraceError(f"cannot make this call: {error}", where=caller()) from None
        for name in self._static - bound.arguments.keys():
            parameter = signature.parameters.get(name)
            if parameter and parameter.default is not parameter.empty:
                if parameter.kind is not _Kind.POSITIONAL_ONLY:
                    bound.arguments[name] = parameter.default
        given = {
            name: bound.arguments[name] for name in signature.parameters if name in bound.arguments
        }
        bound.arguments.clear()
        bound.arguments.update(given)
        return bound.args, bound.kwargs

    def sort(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_bound: bool) -> Arguments:
        if kwargs or not self._static.issubset(self._positional[: len(args)]):
            args, kwargs = self._normalise(args, kwargs)
        call = Arguments([], None, {})
        structures: list[tuple[int | str, Hashable]] = []
        keys: list[Hashable] = []
        slots: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        name: str | None
        for slot, value in slots:
            if isinstance(slot, int):
                name = self._positional[slot] if slot < len(self._positional) else self._rest
            elif slot in self._named or slot in self._static or slot in self._donate:
                name = slot
            else:
                name = self._keywords
            structure = None
            if slot == 0 and (is_bound or (self._is_method and not is_array_like(value))):
                call.fixed[slot] = call.owner = value
                keys.append((slot, id(value)))
            elif name in self._static:
                call.fixed[slot] = value
                keys.append((slot, _static_key(name, value)))
            else:
                leaves, structure = trees.flatten(value)
                if name in self._donate:
                    call.donated += tuple(range(len(call.leaves), len(call.leaves) + len(leaves)))
                call.leaves += leaves
            structures.append((slot, structure))
        call.structure = tuple(structures)
        is_flat = not (keys or call.donated or kwargs) and all(s is None for _, s in structures)
        call.key = None if is_flat else (call.structure, *keys)
        return call
