"""The classical values of a shot, and the evaluation of expressions on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from samebits.frontend.classical import operations
from samebits.frontend.classical.expressions import (
    Bits,
    Expression,
    Index,
    Operation,
    Pick,
    Qubit,
    Variable,
    extents,
    position,
    select,
    type_of,
    value_of,
)
from samebits.frontend.classical.recursion import with_room
from samebits.frontend.classical.types import Type, convert, from_bits, to_bits, zero


def _with_bits(pattern: int, positions: Sequence[int], new: int) -> int:
    for k, target in enumerate(positions):
        pattern = pattern & ~(1 << target) | (new >> k & 1) << target
    return pattern


def _replaced(value: Any, kind: Type, keys: Sequence[Any], new: Any) -> Any:
    """A copy of `value`, of which `select` with these keys gives `new`."""
    if not keys:
        return new
    is_slice = isinstance(keys[0], tuple)
    positions = keys[0] if is_slice else keys[:1]
    if not kind.shape:
        return from_bits(_with_bits(to_bits(value, kind), positions, new), kind)
    items = list(value)
    for k, item in zip(positions, new if is_slice else [new]):
        items[k] = _replaced(items[k], kind.item, keys[1:], item)
    return tuple(items)


@dataclass
class Memory:
    """Bit k of `bits` is the circuit's classical bit k."""

    bits: int = 0
    variables: dict[Variable, Any] = field(default_factory=dict)

    def copy(self) -> Memory:
        return Memory(self.bits, dict(self.variables))

    def _keys(self, node: Index, read: Callable[[Expression], Any]) -> list[Any]:
        return [
            key if isinstance(key, tuple) else position(read(key), size)
            for key, size in zip(node.keys, extents(type_of(node.base)))
        ]

    @with_room
    def read(self, node: Expression) -> Any:
        return self._read(node)

    def _read(self, node: Expression) -> Any:
        if isinstance(node, Bits):
            return sum((self.bits >> source & 1) << k for k, source in enumerate(node.members))
        if isinstance(node, Variable):
            return self.variables[node] if node in self.variables else zero(node.type)
        if isinstance(node, Index):
            return select(self._read(node.base), type_of(node.base), self._keys(node, self._read))
        if not isinstance(node, Operation):
            return value_of(node)
        if node.op in ("&&", "||"):
            return (all if node.op == "&&" else any)(map(self._read, node.args))
        values = [self._read(arg) for arg in node.args]
        return operations.compute(node.op, values, list(map(type_of, node.args)), node.type)

    def qubit(self, node: Qubit) -> int:
        if isinstance(node, Pick):
            return node.members[position(self.read(node.index), len(node.members))]
        return node

    def assign(self, target: Expression, value: Expression) -> None:
        new = convert(self.read(value), type_of(value), type_of(target))
        while isinstance(target, Index):
            base = target.base
            new = _replaced(self.read(base), type_of(base), self._keys(target, self.read), new)
            target = base
        if isinstance(target, Bits):
            self.bits = _with_bits(self.bits, target.members, new)
        else:
            assert isinstance(target, Variable)
            self.variables[target] = new
