"""The plug-in for AMD's Ryzen AI NPUs. Its compiler and its drivers load only when used."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from samebits.codegen.program import Target
from samebits.runtime import settings
from samebits.runtime.device import Device
from samebits.runtime.plugins import EMULATED, DevicePlugin

if TYPE_CHECKING:
    from xdsl.ir import Operation

    from samebits.codegen.backend import Backend

_EMULATED_ARCHS = {EMULATED: "emulated-npu2", "emulated-npu1": "emulated-npu1"}


class Aie(DevicePlugin):
    """It has no `speed`, as it is for cross-checking and is never the fastest."""

    name = "aie"

    def open(self, variant: str) -> Device:
        if variant in _EMULATED_ARCHS:
            from samebits.runtime.drivers.aie.emulated import EmulatedDevice

            return EmulatedDevice(self.target(variant))
        from samebits.runtime.drivers.aie.sysfs import find_npu

        npu = find_npu(int(variant or 0))
        from samebits.runtime.drivers.aie.xrt import XrtDevice

        return XrtDevice(npu, self.target(npu.generation), self.backend())

    def variants(self) -> Iterable[str]:
        from samebits.runtime.drivers.aie.sysfs import npu_folders

        return ("", *map(str, range(1, len(npu_folders()))), EMULATED)

    def spell(self, variant: str) -> str | None:
        if re.fullmatch("[0-9]{1,4}", variant):
            return str(int(variant) or "")
        return variant if variant in ("", *_EMULATED_ARCHS) else None

    def backend(self) -> Backend:
        from samebits.codegen.aie.backend import AieBackend

        return AieBackend(settings.aie_python(), settings.aie_scalar())

    def targets(self) -> Iterable[str]:
        return ("", "npu1", "npu2", EMULATED)

    def target(self, variant: str) -> Target:
        return Target(self.name, _EMULATED_ARCHS.get(variant, variant or "npu2"))

    def supports(self, op: Operation, target: Target) -> bool:
        from samebits.codegen.aie.layout import MOST_QUBITS
        from samebits.codegen.hosting import supports_integers
        from samebits.ir.dialects.circuit import ApplyOp

        is_too_wide = isinstance(op, ApplyOp) and op.param("gates").qubits > MOST_QUBITS
        return supports_integers(op) and not is_too_wide

    def files(self, units: Mapping[str, str]) -> dict[str, str]:
        """A circuit has one design. Where there are more, each gets a folder."""
        from samebits.codegen.aie.folders import files_of

        designs = {unit: files for unit, text in units.items() if (files := files_of(text))}
        return {
            f"{unit}/{name}" if len(designs) > 1 else name: text
            for unit, files in designs.items()
            for name, text in files.items()
        }

    def mutants(self) -> Mapping[str, Callable[[Backend], Backend]]:
        from samebits.codegen.mutants import INTEGER_MUTANTS

        return INTEGER_MUTANTS
