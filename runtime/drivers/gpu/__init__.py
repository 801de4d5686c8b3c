"""The plug-ins for GPUs that IREE reaches. Their compiler and drivers load only when used."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from samebits.ir.errors import Error
from samebits.runtime.device import Device
from samebits.runtime.plugins import DevicePlugin

if TYPE_CHECKING:
    from pathlib import Path

    from xdsl.ir import Operation

    from samebits.codegen.backend import Backend
    from samebits.codegen.iree.gpu.backend import GpuBackend
    from samebits.codegen.program import Target


class _Shaders(DevicePlugin):
    """It has no `speed`: auto never picks it, whether it is a GPU or a CPU that acts as one."""

    source_suffix = ".mlir"

    def backend(self) -> GpuBackend:
        from samebits.codegen.iree.gpu.backend import GpuBackend

        return GpuBackend(is_metal=isinstance(self, Metal))

    def targets(self) -> Iterable[str]:
        return ("",)

    def supports(self, op: Operation, target: Target) -> bool:
        return self.backend().supports(op)

    def files(self, units: Mapping[str, str]) -> dict[str, str]:
        """The host's units are no source for a GPU."""
        from samebits.codegen.listings import HEADER

        return super().files({k: text for k, text in units.items() if not text.startswith(HEADER)})

    def save_built(self, files: Mapping[str, str], folder: Path) -> Iterable[Path]:
        for source, text in files.items():
            (own := folder / source.removesuffix(self.source_suffix)).mkdir(exist_ok=True)
            for name, data in self.backend().products(text).items():
                (own / name).write_bytes(data)
                yield own / name

    def mutants(self) -> Mapping[str, Callable[[Backend], Backend]]:
        from samebits.codegen.mutants import MUTANTS

        return MUTANTS


class Vulkan(_Shaders):
    name = "vulkan"

    def open(self, variant: str) -> Device:
        from samebits.runtime.drivers.gpu.adapters import find_adapter

        adapter = find_adapter(int(variant or 0))
        from samebits.runtime.drivers.gpu.device import GpuDevice

        return GpuDevice(self.target(""), adapter, self.name + f":{variant}" * bool(variant))

    def sight(self, variant: str) -> tuple[str, str]:
        from samebits.runtime.drivers.gpu.adapters import find_adapter

        adapter = find_adapter(int(variant or 0))
        return adapter.description, adapter.provenance

    def variants(self) -> Iterable[str]:
        from samebits.runtime.drivers.gpu.adapters import adapters

        with contextlib.suppress(Error):
            return ("", *map(str, range(1, len(adapters()))))
        return ("",)

    def spell(self, variant: str) -> str | None:
        return str(int(variant or 0) or "") if re.fullmatch("[0-9]{0,4}", variant) else None


class Metal(_Shaders):
    name = "metal"

    def open(self, variant: str) -> Device:
        from samebits.runtime.drivers.gpu.adapters import metal_adapter

        adapter = metal_adapter()
        from samebits.runtime.drivers.gpu.device import GpuDevice

        return GpuDevice(self.target(""), adapter, self.name)

    def sight(self, variant: str) -> tuple[str, str]:
        from samebits.runtime.drivers.gpu.adapters import metal_adapter

        adapter = metal_adapter()
        return adapter.description, adapter.provenance
