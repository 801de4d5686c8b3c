"""What the probe computes: basic arithmetic, and each way in which a stock compiler is inexact."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

import numpy as np

from samebits.ir.types import BF16, F16, F32, F64, I32, I64, U32, DType
from samebits.ir.value import Value, call, where
from samebits.runtime.operands import moderate, triples
from samebits.runtime.trials import Case

PAIRS = 4096
_Formulas = dict[str, Callable[..., Value]]


def _named(*names: str) -> _Formulas:
    return {name: partial(call, name) for name in names}


def _constants(a: Value, b: Value) -> Value:
    """Printed as floats, the second zero and the infinity would be lost."""
    table = a.builder.table(np.array([0.0, -0.0], F32))
    return where(a < b, table.gather((a < 1.0).convert(I32)), where(a.eq(b), -0.0, a.like(inf)))


def _constant_subnormals(a: Value) -> Value:
    """A compiler may evaluate this by itself, in another floating-point mode."""
    return a.builder.iota(a.shape, I32).convert(F32) * 2.0**-140


def _elementwise(dtype: DType, *formulas: tuple[str, _Formulas]) -> Iterator[Case]:
    """Each set of formulas comes with the letters of the operands that they take."""
    known = dict(zip("abc", triples(dtype, PAIRS)))
    for letters, named in formulas:
        for name, compute in named.items():
            operands = tuple(known[letter] for letter in letters)
            yield Case(f"{dtype} {name}", (dtype.name,), operands, compute)


def cases() -> list[Case]:
    def cast(dtype: DType) -> Callable[[Value], Value]:
        return partial(call, "astype", dtype=dtype)

    def q30_product(a: Value, b: Value) -> Value:
        return (a.convert(I64) * b.convert(I64) + (1 << 29)) >> 30

    guarded = _named("floor_divide", "shift_left", "shift_right")
    floats = [
        ("ab", _named("add", "mul", "div")),
        ("a", _named("sqrt") | {"to float16": cast(F16)}),
        ("abc", _named("fma")),
        # With a second operand, its load could part the two ops and hide a contraction.
        ("b", {"a*a + a": lambda a: a * a + a}),
    ]
    single: _Formulas = {
        **_named("trunc", "ceil"),
        "to int32": cast(I32),
        "through bfloat16": lambda a: a.convert(BF16).convert(F32),
        "bits of a - a": lambda a: call("bitcast", a - a, dtype=U32),
        "subnormal constants": _constant_subnormals,
    }
    rows = moderate(PAIRS, F32, stream=4, spread=12).reshape(16, -1)
    return [
        *_elementwise(I32, ("ab", _named("add", "mul") | guarded | {"q30 product": q30_product})),
        *_elementwise(I64, ("ab", _named("add", "mul"))),
        *_elementwise(F32, *floats, ("a", single), ("ab", {"constants": _constants})),
        Case("float32 sum", ("float32",), (rows,), lambda x: x.reduce("add", 1)),
        *_elementwise(F64, *floats, ("ab", _named("fmod"))),
    ]
