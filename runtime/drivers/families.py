"""The devices that come with samebits, as plug-ins."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from samebits.codegen.program import Target
from samebits.ir.errors import Error
from samebits.runtime.device import Device
from samebits.runtime.drivers.aie import Aie
from samebits.runtime.drivers.coreml import CoreMl
from samebits.runtime.drivers.gpu import Metal, Vulkan
from samebits.runtime.plugins import EMULATED, DevicePlugin

if TYPE_CHECKING:
    from samebits.codegen.backend import Backend


class Interpreter(DevicePlugin):
    name = "interpreter"

    def open(self, variant: str) -> Device:
        from samebits.runtime.drivers.reference import ReferenceDevice

        return ReferenceDevice()

    def targets(self) -> Iterable[str]:
        return ()


class _Complete(DevicePlugin):
    """It offers all the arithmetic that there is."""

    def mutants(self) -> Mapping[str, Callable[[Backend], Backend]]:
        from samebits.codegen.mutants import MUTANTS

        return MUTANTS


class Cpu(_Complete):
    name = "cpu"
    speed = 1
    source_suffix = ".mlir"

    def open(self, variant: str) -> Device:
        from samebits.runtime.drivers.iree import CpuDevice

        return CpuDevice()

    def backend(self) -> Backend:
        from samebits.codegen.iree.backend import IreeBackend

        return IreeBackend()

    def targets(self) -> Iterable[str]:
        from samebits.codegen.iree.processors import PROCESSORS

        return ("", *PROCESSORS)

    def target(self, variant: str) -> Target:
        from samebits.codegen.iree.processors import host_processors

        return Target("iree", variant or host_processors()[0])


class Cuda(_Complete):
    name = "cuda"
    speed = 100
    source_suffix = ".cu"

    def open(self, variant: str) -> Device:
        if variant == EMULATED:
            from samebits.runtime.drivers.cuda_emulated import EmulatedCudaDevice

            return EmulatedCudaDevice()
        from samebits.runtime.drivers.cuda import CudaDevice

        return CudaDevice(int(variant or 0))

    def variants(self) -> Iterable[str]:
        from samebits.runtime.drivers.cuda import card_count

        try:
            cards = card_count()
        except Error:
            cards = 0
        return ("", *map(str, range(1, cards)), EMULATED)

    def spell(self, variant: str) -> str | None:
        if re.fullmatch("[0-9]{1,4}", variant):
            return str(int(variant) or "")
        return variant if variant in ("", EMULATED) else None

    def backend(self) -> Backend:
        from samebits.codegen.cuda.backend import CudaBackend

        return CudaBackend()

    def targets(self) -> Iterable[str]:
        return ("", EMULATED)

    def target(self, variant: str) -> Target:
        """The source is the same for every card."""
        return Target("cuda", "sm_90")


BUILT_IN = (Interpreter(), Cpu(), Cuda(), Aie(), CoreMl(), Vulkan(), Metal())
# The backends that are not named after their plug-in.
OWNERS = {"iree": "cpu"}
