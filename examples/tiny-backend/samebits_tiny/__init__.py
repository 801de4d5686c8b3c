"""The device `tiny`: elementwise work on integers and bools, as generated Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import samebits as sb

if TYPE_CHECKING:
    from xdsl.ir import Operation

    from samebits.codegen.backend import Backend
    from samebits.codegen.program import Target
    from samebits.runtime.device import Device


class Tiny(sb.DevicePlugin):
    name = "tiny"
    source_suffix = ".py"

    def open(self, variant: str) -> Device:
        from samebits_tiny.driver import TinyDevice

        return TinyDevice(self.target(variant))

    def backend(self) -> Backend:
        from samebits_tiny.backend import TinyBackend

        return TinyBackend()

    def supports(self, op: Operation, target: Target) -> bool:
        from samebits_tiny.backend import supports

        return supports(op)

    def mutants(self) -> Mapping[str, Callable[[Backend], Backend]]:
        from samebits.codegen.mutants import MUTANTS

        # It has no gates, floats or sums to get wrong.
        return {"shift": MUTANTS["shift"]}
