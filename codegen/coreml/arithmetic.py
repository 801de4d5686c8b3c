"""Each integer primitive that the Neural Engine can do, as calls of models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from samebits.codegen.coreml.models import Models
from samebits.ir.builder import IRBuilder
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.mil import CallOp
from samebits.ir.types import BOOL, I32, I64, SIGNED, U32, U64, ArrayType, DType, width
from samebits.ir.value import Value
from samebits.passes.exact.simplify import known, made_by

_ON_BYTES = ("eq", "ne", "lt", "le", "minimum", "maximum", "where")
_ON_BOOLS = {"and": "minimum", "or": "maximum", "xor": "ne"}


def _narrow(value: Value) -> Value | None:
    """A value of at most 32 bits that converts to this one."""
    if width(value.dtype) <= 32:
        return value
    if (constant := known(value)) is not None:
        return value.builder.constant(int(constant), I32) if abs(int(constant)) < 1 << 31 else None
    source = made_by(value, "convert") or made_by(value, "reinterpret")
    return _narrow(source[0]) if source else None


def narrow_factors(product: Value) -> list[Value] | None:
    """If it is a product of two values of at most 32 bits, those."""
    factors = [
        one for factor in made_by(product, "mul") or () if (one := _narrow(factor)) is not None
    ]
    return factors if len(factors) == 2 else None


def _halves(value: Value) -> tuple[Value, Value]:
    """The low one has no sign, and the high one has that of the type."""
    return value.convert(U32), (value >> 32).convert(I32 if value.dtype in SIGNED else U32)


@dataclass(frozen=True)
class Arithmetic:
    """A call gives its exact result, wrapped to the type that is asked for."""

    builder: IRBuilder
    models: Models

    def calls(
        self,
        kind: str,
        operands: Sequence[Value],
        dtypes: Sequence[DType],
        pairs: Sequence[int] = (),
    ) -> list[Value]:
        callee = self.models.name(kind, len(operands), pairs)
        results = [ArrayType((), dtype) for dtype in dtypes]
        return self.builder.insert(
            CallOp.make([x.handle for x in operands], results, callee=callee)
        )

    def call(self, kind: str, operands: Sequence[Value], dtype: DType) -> Value:
        return self.calls(kind, operands, [dtype])[0]

    def total(self, terms: Sequence[Value]) -> Value:
        return reduce(lambda a, b: self.call("add", [a, b], a.dtype), terms)

    def _wide_product(self, a: Value, b: Value) -> Value:
        (a_low, a_high), (b_low, b_high), dtype = _halves(a), _halves(b), a.dtype
        middle = [self.call("product", pair, dtype) for pair in ((a_low, b_high), (a_high, b_low))]
        return self.total([self.call("product", (a_low, b_low), dtype), self.total(middle) << 32])

    def _high_half(self, a: Value, b: Value) -> Value:
        dtype, wide = a.dtype, I64 if a.dtype in SIGNED else U64
        if dtype != wide:
            return (self.call("product", (a, b), wide) >> width(dtype)).convert(dtype)
        (a_low, a_high), (b_low, b_high) = _halves(a), _halves(b)
        # A product of two halves leaves room for one more half, so none of these sums wraps.
        carried = (self.call("product", (a_low, b_low), U64) >> 32).convert(wide)
        first = self.total([self.call("product", (a_high, b_low), wide), carried])
        second = self.total([self.call("product", (a_low, b_high), wide), first & (1 << 32) - 1])
        return self.total([self.call("product", (a_high, b_high), wide), first >> 32, second >> 32])

    def primitive(self, op: MapOp) -> Value | None:
        """None if it stays with the host."""
        args, dtype = [*map(self.builder.wrap, op.args)], op.type.dtype
        if op.fn in ("add", "sub", "neg") or (op.fn in _ON_BYTES and args[-1].dtype.itemsize == 1):
            return self.call(op.fn, args, dtype)
        if op.fn in _ON_BOOLS and dtype == BOOL:
            return self.call(_ON_BOOLS[op.fn], args, dtype)
        if op.fn == "mul":
            factors = narrow_factors(self.builder.wrap(op.result))
            return self.call("product", factors, dtype) if factors else self._wide_product(*args)
        return self._high_half(*args) if op.fn == "mulhi" else None
