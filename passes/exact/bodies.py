"""Writes the body of one fused kernel: each inlined op at rank 0, and loads for the rest."""

from collections.abc import Container, Generator
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from samebits.ir.dialects import array
from samebits.ir.dialects.attributes import array_type, tensor_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.types import COMPLEX, ArrayType, part_of
from samebits.ir.value import Value, call, where
from samebits.passes.exact.grouping import underlying
from samebits.passes.exact.indexing import Counter, Index

# An element as its parts: two for a complex number, and otherwise one.
Parts: TypeAlias = tuple[Value, ...]
Request: TypeAlias = tuple[SSAValue, Index]
# The first few offsets are passed at launch, so that x[1] and x[2] share a binary.
_MOST_SCALARS = 4


class Elements:
    """Computes elements of the `inlined` ops, each once. `counters` binds names to values."""

    def __init__(self, inlined: Container[Operation], body: BodyBuilder, inputs: list[SSAValue]):
        self.inlined = inlined
        self.body = body
        self.index_dtype = body.args[0].dtype
        self.counters: dict[object, Value] = {}
        self.inputs = inputs
        self.scalars: dict[int, Value] = {}
        self.loads: dict[int, set[Index]] = {}
        self.slots: dict[SSAValue, int] = {}
        self._elements: dict[Request, Parts] = {}

    def position(self, index: Index) -> Value:
        total = None
        for atom, coefficient in index.terms:
            if isinstance(atom, Counter):
                term = self.counters[atom.name]
            else:
                term = call(atom.fn, self.position(atom.index), atom.divisor)
            term = term if coefficient == 1 else term * coefficient
            total = term if total is None else total + term
        if total is None:
            return self.body.constant(index.offset, self.index_dtype)
        return total + index.offset if index.offset else total

    def opaque(self, value: Value, extent: int) -> Index:
        """An index that only the running kernel knows."""
        value = value.convert(self.index_dtype)
        self.counters[value.handle] = value
        return Index.of(Counter(value.handle, extent))

    def at(self, value: SSAValue, index: Index) -> Parts:
        """Generators stand in for recursion, because a chain may be thousands of ops long."""
        answer = self._elements.get((value, index))
        stack = [((value, index), self._compute(value, index))] if answer is None else []
        while stack:
            request, task = stack[-1]
            try:
                wanted = next(task) if answer is None else task.send(answer)
            except StopIteration as done:
                answer = self._elements[request] = done.value
                stack.pop()
            else:
                answer = self._elements.get(wanted)
                if answer is None:
                    stack.append((wanted, self._compute(*wanted)))
        assert answer is not None
        return answer

    def _compute(self, value: SSAValue, index: Index) -> Generator[Request, Parts, Parts]:
        value = underlying(value)
        op = value.owner
        if op not in self.inlined:
            return self.load(value, index)
        assert isinstance(op, DefinedOp)
        if (value, index) in self._elements:
            return self._elements[value, index]
        if isinstance(op, array.ViewOp):
            return (yield op.args[0], index.through(**op.params))
        if isinstance(op, array.GatherOp):
            (position,) = yield op.args[1], index
            return (yield op.args[0], self.opaque(position, array_type(op.args[0].type).size))
        operands = []
        for operand in op.args:
            operands.append((yield operand, index if array_type(operand.type).shape else Index()))
        self.body.location = op.location
        self._elements[value, index] = self._build(op, operands, index)
        return self._elements[value, index]

    def _build(self, op: DefinedOp, operands: list[Parts], index: Index) -> Parts:
        dtype = op.type.dtype
        if isinstance(op, array.IotaOp):
            return (self.position(index).convert(dtype),)
        if isinstance(op, array.ConstantOp) and dtype in COMPLEX:
            parts = (op.value.real, op.value.imag)
            return tuple(self.body.constant(part, part_of(dtype)) for part in parts)
        if isinstance(op, array.MapOp):
            if op.fn in ("real", "imag"):
                return (operands[0][op.fn == "imag"],)
            if op.fn == "complex":
                return (*operands[0], *operands[1])
            if op.fn == "where":
                return tuple(where(operands[0][0], a, b) for a, b in zip(*operands[1:]))
        return (self.body.apply(op.definition, *(parts[0] for parts in operands), **op.params),)

    def load(self, value: SSAValue, index: Index) -> Parts:
        if value not in self.slots:
            self.slots[value] = len(self.inputs)
            self.inputs.append(value)
        slot, dtype = self.slots[value], array_type(value.type).dtype
        self.loads.setdefault(slot, set()).add(index)
        position = self.address(index)
        if dtype in COMPLEX:
            return tuple(self.body.load(slot, position * 2 + k, part_of(dtype)) for k in (0, 1))
        return (self.body.load(slot, position, dtype),)

    def address(self, index: Index) -> Value:
        offset = index.offset
        if offset > 1 and offset not in self.scalars and len(self.scalars) < _MOST_SCALARS:
            entry = self.body.args[0].handle.block
            argument = tensor_type(ArrayType((), self.index_dtype))
            self.scalars[offset] = self.body.wrap(entry.insert_arg(argument, len(entry.args)))
        if offset in self.scalars:
            return self.position(Index(index.terms)) + self.scalars[offset]
        return self.position(index)
