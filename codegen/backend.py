"""What a backend is."""

from collections.abc import Sequence
from typing import Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from samebits.codegen.program import Source, Target
from samebits.passes.hints import Hints


class Backend(Protocol):
    """
    Two more methods are optional. `families(target)` lists each `variants.Family` that may be
    raced, and `gauges(target)` gives the `gauges.Gauges` that measure the device's limits.
    """

    def hints(self, target: Target) -> Hints:
        """The sizes that the exact passes should plan for."""

    def passes(self, target: Target) -> Sequence[ModulePass]:
        """Exact passes of its own, which run after the pipeline's."""

    def emit(self, module: ModuleOp, target: Target) -> Source:
        """Raises UnsupportedError for what it cannot do exactly."""

    def toolchain(self, target: Target) -> str:
        """Everything but the source and the target that affects a binary: versions and flags."""

    def build(self, text: str, target: Target) -> bytes:
        """Compiles one unit."""
