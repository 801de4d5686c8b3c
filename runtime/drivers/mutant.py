"""A real device, whose code comes from a backend that is wrong on purpose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from samebits.ir.types import Data
from samebits.runtime.device import Buffer, Device, Kernel


class MutantDevice(Device):
    def __init__(self, real: Device, mutant: str):
        assert real.target is not None
        self._real = real
        self.description = f"{real.description}, with the mutant {mutant}"
        self.provenance, self.space, self.host_work = real.provenance, real.space, real.host_work
        self.driver, self.hosts_circuit_parts = real.driver, real.hosts_circuit_parts
        # If it could withhold the types that it gets wrong, it would pass.
        self.may_withhold = tuple(real.withheld)
        self.target = replace(real.target, backend=f"{real.target.backend}+{mutant}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def allocate(self, nbytes: int, zeroed: bool = False) -> Buffer:
        return self._real.allocate(nbytes, zeroed)

    def upload(self, data: Data) -> Buffer:
        return self._real.upload(data)

    def duplicate(self, buffer: Buffer) -> Buffer:
        return self._real.duplicate(buffer)

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        return self._real.load(binary, entries)

    def free_bytes(self) -> int:
        return self._real.free_bytes()

    def synchronize(self) -> None:
        self._real.synchronize()
