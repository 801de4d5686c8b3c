"""Families of kernels, whose named variants give the same bits at different speeds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from xdsl.ir import Operation

from samebits.codegen.program import Target
from samebits.ir.dialects.array import DotOp, ReduceOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.circuit import ApplyOp, OverlapsOp
from samebits.ir.dialects.products import THIN
from samebits.ir.formats import FORMATS

Setting = TypeVar("Setting")

BASE = "base"


@dataclass(frozen=True, eq=False)
class Family(Generic[Setting]):
    """
    One choice that a backend leaves to a race. A setting is any value that the backend can use.

    A program is raced on this family if it `serves` one of its semantic ops. A variant must first
    pass the cases of a certificate in whose names the regular expression `answers` is found.

    Tuning files keep the names of families and variants, so a name never gets another meaning.
    """

    name: str
    base: Setting
    variants: Mapping[str, Setting]
    serves: Callable[[Operation], bool]
    answers: str

    def chosen(self, target: Target) -> Setting:
        return self.variants.get(dict(target.choices).get(self.name, BASE), self.base)


def circuit_family(
    kind: str, format: str, base: Setting, variants: Mapping[str, Setting]
) -> Family[Setting]:
    """A choice for the sweeps of one format."""

    def serves(op: Operation) -> bool:
        return isinstance(op, ApplyOp | OverlapsOp) and dtype_of(op.args[0]) == FORMATS[format]

    return Family(f"{kind}_{format}", base, variants, serves, f"^{format} every gate")


def reduce_family(base: Setting, variants: Mapping[str, Setting]) -> Family[Setting]:
    return Family("reduce", base, variants, lambda op: isinstance(op, ReduceOp), "sum of|32 max$")


def dot_family(
    name: str, base: Setting, variants: Mapping[str, Setting], is_thin: bool = False
) -> Family[Setting]:
    """A choice for the products that have few rows or columns, or for the others."""

    def serves(op: Operation) -> bool:
        return isinstance(op, DotOp) and (min(op.type.shape[1:]) <= THIN) == is_thin

    return Family(name, base, variants, serves, "matmul")
