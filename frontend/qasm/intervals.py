"""The least and the greatest value of an integer expression over a range of its variables."""

from itertools import product
from typing import TypeAlias

from samebits.frontend.classical import arithmetic
from samebits.frontend.classical.expressions import Expression, Operation, Variable, value_of
from samebits.frontend.classical.types import INT, Type, from_bits

Interval: TypeAlias = tuple[int, int]

# Each is monotonic in either operand, so its extremes lie at the corners.
_MONOTONIC = ("+", "-", "*", "/", "<", "<=", ">", ">=")


class Ranging(Variable):
    """An integer that the reader will know, and that lies in an interval."""

    def __init__(self, interval: Interval):
        super().__init__(INT)
        self.interval = interval


def fits(interval: Interval, kind: Type) -> bool:
    is_integer = kind.name in ("int", "uint") and not kind.shape
    return is_integer and all(from_bits(end, kind) == end for end in interval)


def _binary(op: str, a: Interval, b: Interval) -> Interval | None:
    if op in ("==", "!="):
        is_apart = a[1] < b[0] or b[1] < a[0]
        answer = int(is_apart == (op == "!="))
        return (answer, answer) if is_apart or len({*a, *b}) == 1 else None
    if op not in _MONOTONIC or (op == "/" and b[0] <= 0 <= b[1]):
        return None
    corners = [arithmetic.binary(op, x, y) for x, y in product(a, b)]
    return min(corners), max(corners)


def interval_of(value: Expression) -> Interval | None:
    """None if it is no integer, or may depend on measurements."""
    if isinstance(value, Ranging):
        return value.interval
    if not isinstance(value, Operation):
        number = value_of(value)
        return (number, number) if isinstance(number, int) else None
    parts = list(filter(None, [interval_of(arg) for arg in value.args]))
    if len(parts) < len(value.args):
        return None
    if value.op == "cast":
        return parts[0] if fits(parts[0], value.type) else None
    if value.op == "neg":
        return -parts[0][1], -parts[0][0]
    return _binary(value.op, *parts) if len(parts) == 2 and not value.type.shape else None


def truth_of(condition: Expression) -> bool | None:
    """Whether it holds for every value, or for none."""
    interval = interval_of(condition)
    if interval is None or (interval[0] <= 0 <= interval[1] and any(interval)):
        return None
    return any(interval)
