"""
Expressions whose values depend on measurements. Each constructor folds what is already known.

A Python bool, int or float is a constant of that type, with no width.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from samebits.frontend.classical import operations
from samebits.frontend.classical.arithmetic import BIT_OPERATORS, ClassicalError, whole
from samebits.frontend.classical.types import (
    BIT,
    BOOL,
    FLOAT,
    INT,
    INTEGERS,
    Type,
    require_convertible,
    to_bits,
)
from samebits.ir.float_mode import default_float_mode
from samebits.runtime.allowance import allowed, or_raise


class _Node:
    """It never changes. Generating these methods for each class would slow `import samebits`."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))


@dataclass(eq=False, repr=False)
class Constant(_Node):
    """A known value of any other type."""

    value: Any
    type: Type


@dataclass(eq=False, repr=False)
class Variable:
    """It starts at zero in each shot."""

    type: Type


@dataclass(eq=False, repr=False)
class Bits(_Node):
    """Some of the circuit's classical bits, the lowest first."""

    members: tuple[int, ...]
    type: Type


@dataclass(eq=False, repr=False)
class Index(_Node):
    """One key for each leading axis of an array, or one key into the bits of a number."""

    base: Expression
    keys: tuple[Key, ...]
    type: Type

    def __post_init__(self) -> None:
        self.depth = 1 + max(map(depth_of, (self.base, *self.keys)))


@dataclass(eq=False, repr=False)
class Operation(_Node):
    """`op` is an operator or a function of OpenQASM, or neg, cast or array."""

    op: str
    args: tuple[Expression, ...]
    type: Type

    def __post_init__(self) -> None:
        self.depth = 1 + max(map(depth_of, self.args))


@dataclass(eq=False, repr=False)
class Pick(_Node):
    """One of some qubits."""

    members: tuple[int, ...]
    index: Expression


Expression: TypeAlias = bool | int | float | Constant | Variable | Bits | Index | Operation
# A tuple holds the positions of a slice.
Key: TypeAlias = Expression | tuple[int, ...]
Qubit: TypeAlias = int | Pick

_PLAIN = {bool: BOOL, int: INT, float: FLOAT}


def type_of(value: Any) -> Type:
    return _PLAIN.get(type(value)) or value.type


def is_known(value: Any) -> bool:
    return isinstance(value, int | float | Constant | tuple)


def depth_of(value: Any) -> int:
    return value.depth if isinstance(value, Index | Operation) else 0


def value_of(known: Any) -> Any:
    return known.value if isinstance(known, Constant) else known


def constant(value: Any, kind: Type) -> Expression:
    plain: Expression = value
    return plain if _PLAIN.get(type(value)) == kind else Constant(value, kind)


@lru_cache(maxsize=64)
def _listed(members: range) -> tuple[int, ...]:
    """A register is named once for each of its bits, and listing them anew would be quadratic."""
    return tuple(members)


def bits(members: Sequence[int], single: bool = False) -> Bits:
    listed = _listed(members) if isinstance(members, range) else tuple(members)
    return Bits(listed, BIT if single else Type("bit", len(members)))


@default_float_mode
def _folded(op: str, args: Sequence[Expression], result: Type) -> Expression:
    if not all(map(is_known, args)):
        return Operation(op, tuple(args), result)
    values, types = list(map(value_of, args)), list(map(type_of, args))
    return constant(operations.compute(op, values, types, result), result)


def _like(number: Expression, other: Expression) -> Expression:
    """In `~(bits & 3)`, the 3 must not cost the bits their width."""
    kind = type_of(other)
    fits = type(number) is int and kind.name in ("bit", "uint") and number >> kind.bits == 0
    return Constant(number, kind) if fits else number


def operate(op: str, *args: Expression) -> Expression:
    if op == "++" and isinstance(args[0], Bits) and isinstance(args[1], Bits):
        if len(members := args[0].members + args[1].members) > (most := 2 * allowed().width):
            raise ClassicalError(f"this joins over {most:,} bits", hint=or_raise("width", "cut it"))
        return bits(members)
    if op in ("&&", "||") and is_known(args[0]) and bool(value_of(args[0])) == (op == "||"):
        return op == "||"
    if op in BIT_OPERATORS and op not in ("<<", ">>"):
        args = _like(*args), _like(*args[::-1])
    elif op == "**" and is_known(args[1]) and type_of(args[1]) == INT and value_of(args[1]) < 0:
        args = args[0], cast(args[1], FLOAT)
    return _folded(op, args, operations.result_type(op, list(map(type_of, args))))


def cast(value: Expression, kind: Type) -> Expression:
    require_convertible(type_of(value), kind)
    # An int has 64 bits once it is cast, but any number within an expression.
    return value if type_of(value) == kind != INT else _folded("cast", [value], kind)


def stored(value: Expression, kind: Type) -> Expression:
    """The right side of an assignment, which itself converts what is not known yet."""
    require_convertible(type_of(value), kind)
    return cast(value, kind) if is_known(value) else value


def array(items: Sequence[Expression], kind: Type) -> Expression:
    if kind.shape[:1] != (len(items),):
        message = f"cannot convert a list of {len(items)} to {kind}"
        raise ClassicalError(message, hint="the two sides must have one shape")
    return _folded("array", [stored(item, kind.item) for item in items], kind)


def scalar(value: Expression, what: str) -> Expression:
    kind = type_of(value)
    if kind.shape or kind.name == "complex":
        raise ClassicalError(f"{what} is one real number, got {kind}", hint="take a part of it")
    return value


def integer(value: Expression) -> Expression:
    if is_known(scalar(value, "an integer")):
        return whole(value_of(value))
    if type_of(value).name not in INTEGERS:
        raise ClassicalError(f"expected a whole number, got {type_of(value)}", hint="use an int")
    return value


def position(index: int, size: int) -> int:
    if not -size <= index < size:
        shown = index if index.bit_length() < 64 else "of that size"
        hint = f"indices run from 0 to {size - 1}"
        raise ClassicalError(f"index {shown} is outside a register of {size}", hint=hint)
    return index % size


def extents(kind: Type) -> tuple[int, ...]:
    """Of the axes that an index can have."""
    has_bits = kind.name in ("bit", "int", "uint", "angle") and kind != BIT
    return kind.shape or ((kind.bits,) if has_bits else ())


def select(value: Any, kind: Type, keys: Sequence[Any]) -> Any:
    """Each key is a position, or a tuple of them."""
    if not keys:
        return value
    key = keys[0]
    if not kind.shape:
        pattern = to_bits(value, kind)
        chosen = key if isinstance(key, tuple) else (key,)
        return sum((pattern >> source & 1) << k for k, source in enumerate(chosen))
    if isinstance(key, tuple):
        return tuple(select(value[k], kind.item, keys[1:]) for k in key)
    return select(value[key], kind.item, keys[1:])


def index(base: Expression, *given: Key) -> Expression:
    kind = type_of(base)
    if len(given) > len(sizes := extents(kind)):
        hint = "only arrays, registers, integers and angles have indices, one for each axis"
        raise ClassicalError(f"too many indices for {kind}", hint=hint)
    checked = (key if isinstance(key, tuple) else integer(key) for key in given)
    keys = [position(key, n) if isinstance(key, int) else key for key, n in zip(checked, sizes)]
    kept = tuple(len(key) for key in keys if isinstance(key, tuple))
    if kind.shape:
        result = kind._replace(shape=kept + kind.shape[len(keys) :])
    else:
        result = Type("bit", kept[0]) if kept else BIT
    if is_known(base) and all(map(is_known, keys)):
        return constant(select(value_of(base), kind, keys), result)
    if isinstance(base, Bits) and isinstance(key := keys[0], int | tuple):
        chosen = key if isinstance(key, tuple) else (key,)
        return Bits(tuple(base.members[k] for k in chosen), result)
    return Index(base, tuple(keys), result)


def pick(members: Sequence[int], number: Expression) -> Qubit:
    number = integer(number)
    if isinstance(number, int):
        return members[position(number, len(members))]
    return Pick(tuple(members), number)


def root_of(value: Expression) -> Expression:
    """What is indexed. Only a variable or the circuit's bits can be assigned to."""
    while isinstance(value, Index):
        value = value.base
    return value


def walk(item: Any) -> Iterator[Any]:
    """An expression and all its parts, from left to right. Tuples are looked into."""
    waiting = [item]
    while waiting:
        yield (item := waiting.pop())
        if isinstance(item, tuple):
            waiting += item[::-1]
        elif isinstance(item, Operation):
            waiting += item.args[::-1]
        elif isinstance(item, Index):
            waiting += item.keys, item.base
        elif isinstance(item, Pick):
            waiting.append(item.index)


def substitute(item: Any, replace: Callable[[Variable | Bits], Expression]) -> Any:
    """With other leaves, folded afresh. Tuples are looked into."""
    if isinstance(item, Variable | Bits):
        return replace(item)
    if isinstance(item, tuple):
        return tuple(substitute(part, replace) for part in item)
    if isinstance(item, Index):
        return index(substitute(item.base, replace), *substitute(item.keys, replace))
    if isinstance(item, Pick):
        return pick(item.members, substitute(item.index, replace))
    if not isinstance(item, Operation):
        return item
    args = substitute(item.args, replace)
    if item.op == "array":
        return array(args, item.type)
    return cast(args[0], item.type) if item.op == "cast" else operate(item.op, *args)
