"""Elements of any type in a kernel's body, which can move a complex number only as its parts."""

from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.types import COMPLEX, DType, part_of
from samebits.ir.value import Value, call, where


def parts_of(value: Value) -> list[Value]:
    return [call("real", value), call("imag", value)] if value.dtype in COMPLEX else [value]


def joined(*parts: Value) -> Value:
    return call("complex", *parts) if len(parts) == 2 else parts[0]


def load_element(body: BodyBuilder, slot: int, index: Value, dtype: DType) -> Value:
    if dtype not in COMPLEX:
        return body.load(slot, index, dtype)
    return joined(*(body.load(slot, index * 2 + k, part_of(dtype)) for k in (0, 1)))


def store_element(body: BodyBuilder, slot: int, index: Value, value: Value) -> None:
    body.store(slot, index, *parts_of(value))


def choose(condition: Value, if_true: Value, if_false: Value) -> Value:
    return joined(*(where(condition, a, b) for a, b in zip(parts_of(if_true), parts_of(if_false))))
