"""
The pass that turns the kernels' integer arithmetic into calls of float16 models.

What it leaves as `array.map` is the host's work, and `host_functions` names that.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from samebits.codegen.coreml.models import Models, models_of
from samebits.codegen.coreml.pairs import PAIR, split_sweep
from samebits.codegen.coreml.sums import split_kernel
from samebits.codegen.hosting import hosted_as, is_whole_kernel, positions_of
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.errors import BuildError, TraceError, UnsupportedError

RADIX = 32
LANES = 4096


def host_functions(kernel: GridOp | SweepOp) -> set[str]:
    """The primitives that the host does in a kernel that has been split, but for positions."""
    if isinstance(kernel, SweepOp):
        return {op.fn for op in kernel.bodies[PAIR].ops if isinstance(op, MapOp)}
    regions = kernel.regions[: 1 if "callee" in kernel.properties else None]
    positions, ops = positions_of(kernel), (op for region in regions for op in region.walk())
    return {op.fn for op in ops if isinstance(op, MapOp) and op.result not in positions}


def device_kernels(module: ModuleOp) -> list[GridOp | SweepOp]:
    return [
        op
        for op in module.walk()
        if isinstance(op, SweepOp)
        or (isinstance(op, GridOp) and not hosted_as(op, is_whole_kernel))
    ]


@dataclass(frozen=True)
class SplitDigits(ModulePass):
    """
    Exact: digits add and multiply as their integers do, and wrapping sums may be regrouped.

    float16 holds each digit, product and partial sum, as long as none exceeds 2048. The pass
    proves that of each model's own ops, and fails if it cannot.
    """

    name = "coreml-digits"
    radix: int = RADIX
    lanes: int = LANES

    def __post_init__(self) -> None:
        if self.radix not in [1 << bits for bits in range(1, 17)]:
            raise TraceError(f"a radix is a power of two from 2 to 65536, got {self.radix!r}")

    def split(self, module: ModuleOp) -> None:
        models = Models(module, self.radix, self.lanes)
        for kernel in device_kernels(module):
            if isinstance(kernel, SweepOp):
                if PAIR not in kernel.bodies:
                    split_sweep(kernel, models)
            elif not is_whole_kernel(kernel):
                raise UnsupportedError("coreml cannot run floats", where=kernel.place)
            elif "callee" not in kernel.properties:
                split_kernel(kernel, models)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.split(op)
        for model in models_of(op).values():
            try:
                model.check()
            except VerifyException as error:
                raise BuildError(str(error), hint=f"use a radix of at most {RADIX}") from None
