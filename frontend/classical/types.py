"""
OpenQASM's classical types, and conversions between them.

A value is a Python number, or for an array a tuple of values. Bits are an int, and an angle is a
float64 from 0 up to 2 pi.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from samebits.frontend.classical.arithmetic import ClassicalError, as_float

INTEGERS = ("bool", "bit", "int", "uint")
# A float64 cannot hold every step of a wider angle.
_WIDEST_ROUNDED_ANGLE = 52


class Type(NamedTuple):
    """A complex number's `width` is that of each part. An array has a `shape`."""

    name: str
    width: int | None = None
    shape: tuple[int, ...] = ()

    @property
    def bits(self) -> int:
        return self.width or (1 if self.name in ("bit", "bool") else 64)

    @property
    def item(self) -> Type:
        """Of an array, along its first axis."""
        return self._replace(shape=self.shape[1:])

    def __str__(self) -> str:
        if self.shape:
            return f"array[{self._replace(shape=())}, {', '.join(map(str, self.shape))}]"
        if self.width is None:
            return self.name
        is_complex = self.name == "complex"
        return f"complex[float[{self.width}]]" if is_complex else f"{self.name}[{self.width}]"


BOOL, BIT, INT, FLOAT, COMPLEX = map(Type, ("bool", "bit", "int", "float", "complex"))


def zero(kind: Type) -> Any:
    if kind.shape:
        return (zero(kind.item),) * kind.shape[0]
    return {"bool": False, "float": 0.0, "angle": 0.0, "complex": 0j}.get(kind.name, 0)


def to_bits(value: Any, kind: Type) -> int:
    if kind.name == "angle":
        value = round(Fraction(value / math.tau) * (1 << kind.bits))
    return int(value) % (1 << kind.bits)


def from_bits(bits: int, kind: Type) -> Any:
    """Of the low bits, in two's complement."""
    size = 1 << kind.bits
    if kind.name == "angle":
        return bits % size / size * math.tau
    lowest = -size // 2 if kind.name == "int" else 0
    return bool(bits & 1) if kind.name == "bool" else (bits - lowest) % size + lowest


def require_convertible(source: Type, target: Type) -> None:
    names, hint = {source.name, target.name}, None
    if source.shape != target.shape:
        hint = "the two sides must have one shape"
    elif source.name == "complex" and target.name != "complex":
        hint = "take real(z) or imag(z)"
    elif (source.name, target.name) == ("float", "bit"):
        hint = "cast it to a uint first"
    elif names in ({"bit"}, {"bit", "angle"}) and source.bits != target.bits:
        hint = "the two sides must have one size, so take a slice"
    if hint:
        raise ClassicalError(f"cannot convert {source} to {target}", hint=hint)


def _narrowed(value: Any, width: int | None) -> float:
    with np.errstate(over="ignore"):
        return float(np.array(as_float(value), {16: "f2", 32: "f4"}.get(width or 64, "f8")))


def convert(value: Any, source: Type, target: Type) -> Any:
    if target.shape:
        return tuple(convert(item, source.item, target.item) for item in value)
    if target.name == "bool":
        return bool(value)
    if target == BIT:
        return int(bool(value))
    if target.name == "float":
        return _narrowed(value, target.width)
    if target.name == "complex":
        return complex(_narrowed(value.real, target.width), _narrowed(value.imag, target.width))
    if {source.name, target.name} == {"bit", "angle"}:
        return from_bits(to_bits(value, source), target)
    if target.name == "angle":
        value = as_float(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ClassicalError(f"{value} is not finite", hint=f"an {target.name} must be")
    if target.name != "angle":
        return from_bits(int(value), target)
    angle = value % math.tau
    if target.bits > _WIDEST_ROUNDED_ANGLE:
        return angle
    return from_bits(to_bits(angle, target), target)
