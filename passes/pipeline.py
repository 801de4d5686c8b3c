"""The order of the passes, and running them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.ir.errors import BuildError, TraceError
from samebits.ir.text import new_context, verify
from samebits.passes.exact.buffers import Buffers
from samebits.passes.exact.cleanup import CommonSubexpressions, DeadCode
from samebits.passes.exact.decompose import Decompose
from samebits.passes.exact.float_products import FloatProducts
from samebits.passes.exact.fuse import Fuse
from samebits.passes.exact.halves import Halves
from samebits.passes.exact.readout import Readout
from samebits.passes.exact.simplify import Simplify
from samebits.passes.exact.specialize import Specialize
from samebits.passes.exact.sweeps import Sweeps
from samebits.passes.semantic.expand import Expand

Observer = Callable[[str, ModuleOp], None]

_SEMANTIC = (Expand(),)
_EXACT = (
    Decompose(),
    Readout(),
    Sweeps(),
    Simplify(),
    CommonSubexpressions(),
    DeadCode(),
    Halves(),
    Specialize(),
    Fuse(),
    Buffers(),
)
PASSES: dict[str, ModulePass] = {p.name: p for p in (*_SEMANTIC, *_EXACT, FloatProducts())}


@dataclass(frozen=True)
class Pipeline:
    """The interpreter runs the result of `semantic`. Backends go on through `exact`."""

    semantic: tuple[ModulePass, ...] = _SEMANTIC
    exact: tuple[ModulePass, ...] = _EXACT

    def insert(self, new: ModulePass, *, after: str) -> "Pipeline":
        """A copy with one more exact pass. After a semantic pass, it comes first among those."""
        if not isinstance(new, ModulePass):
            raise TraceError(f"a pipeline holds xDSL ModulePass objects, got {new!r}")
        names = [step.name for step in (*self.semantic, *self.exact)]
        if after not in names:
            raise TraceError(f"no pass is called {after!r}", hint=f"there are {', '.join(names)}")
        at = max(names.index(after) + 1 - len(self.semantic), 0)
        return Pipeline(self.semantic, (*self.exact[:at], new, *self.exact[at:]))


def run_passes(
    module: ModuleOp, passes: Sequence[ModulePass], observe: Observer | None = None
) -> None:
    """Our own passes are verified only when someone watches, as verifying doubles the time."""
    context = new_context()
    for step in passes:
        step.apply(context, module)
        if observe or type(step) is not type(PASSES.get(step.name)):
            if problem := verify(module):
                raise BuildError(f"the pass {step.name} left invalid IR: {problem}")
        if observe:
            observe(step.name, module)
