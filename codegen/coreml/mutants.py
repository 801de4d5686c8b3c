"""Deliberately wrong Core ML backends, which the checks must catch."""

from collections.abc import Callable, Mapping, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.codegen.backend import Backend
from samebits.codegen.coreml.backend import CoreMlBackend
from samebits.codegen.coreml.split import RADIX, SplitDigits
from samebits.codegen.mutants import INTEGER_MUTANTS, Mutant
from samebits.codegen.program import Target


class _Unproved(SplitDigits):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.split(op)


class _LargeRadix(CoreMlBackend):
    """Its digits are one bit too wide, and it leaves out the proof that would say so."""

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return (_Unproved(2 * RADIX, int(target.arch)),)


def _unchanged(module: ModuleOp) -> None:
    pass


COREML_MUTANTS: Mapping[str, Callable[[Backend], Backend]] = {
    **INTEGER_MUTANTS,
    "radix": lambda real: Mutant(_LargeRadix(), _unchanged),
}
