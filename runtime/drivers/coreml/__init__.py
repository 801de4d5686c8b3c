"""The plug-in for Apple's Neural Engine. Its compiler and its drivers load only when used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from samebits.codegen.program import Target
from samebits.runtime.device import Device
from samebits.runtime.plugins import EMULATED, DevicePlugin

if TYPE_CHECKING:
    from pathlib import Path

    from xdsl.ir import Operation

    from samebits.codegen.backend import Backend

# The lanes of the models. Core ML keeps cheap models on the CPU, so the driver tries both.
_ARCHS = ("4096", "16384")


class CoreMl(DevicePlugin):
    """It has no `speed`, as it is for cross-checking and is never the fastest."""

    name = "coreml"

    def open(self, variant: str) -> Device:
        if variant == EMULATED:
            from samebits.runtime.drivers.coreml.emulated import EmulatedDevice

            return EmulatedDevice(self.target(variant))
        from samebits.runtime.drivers.coreml.mac import require_mac

        system = require_mac()
        from samebits.runtime.drivers.coreml.engine import open_engine

        return open_engine(system, [Target(self.name, arch) for arch in _ARCHS])

    def variants(self) -> Iterable[str]:
        return ("", EMULATED)

    def backend(self) -> Backend:
        from samebits.codegen.coreml.backend import CoreMlBackend

        return CoreMlBackend()

    def target(self, variant: str) -> Target:
        return Target(self.name, _ARCHS[0])

    def supports(self, op: Operation, target: Target) -> bool:
        from samebits.codegen.hosting import supports_integers

        return supports_integers(op)

    def files(self, units: Mapping[str, str]) -> dict[str, str]:
        from samebits.codegen.coreml.script import model_name

        return {
            unit + (".py" if model_name(text) else ".txt"): text for unit, text in units.items()
        }

    def save_built(self, files: Mapping[str, str], folder: Path) -> Iterator[Path]:
        from samebits.codegen.coreml.packages import from_binary, unzip
        from samebits.codegen.coreml.script import model_name
        from samebits.runtime.lowering import build_unit

        for script in filter(model_name, files.values()):
            package = from_binary(build_unit(script, self.target("")))
            yield unzip(package.archive, folder / f"{package.name}.mlpackage")

    def mutants(self) -> Mapping[str, Callable[[Backend], Backend]]:
        from samebits.codegen.coreml.mutants import COREML_MUTANTS

        return COREML_MUTANTS
