"""Runs the CUDA source on the host, as a library built by the host's compiler."""

import ctypes
import platform
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blake3 import blake3

from samebits.codegen.cuda import emulation
from samebits.codegen.program import Launch, Target
from samebits.codegen.tools import host_compiler
from samebits.ir.errors import DeviceError
from samebits.runtime.device import Kernel
from samebits.runtime.host import HostBuffer, HostDevice
from samebits.runtime.locks import Lock


@dataclass(frozen=True)
class _Kernel:
    function: Any
    lock: Lock

    def start(self, launch: Launch, addresses: Sequence[int]) -> None:
        values = [*addresses, *launch.scalars]
        with self.lock():
            self.function((ctypes.c_int64 * len(values))(*values), launch.groups, launch.threads)

    def __call__(self, launch: Launch, buffers: Sequence[Any]) -> None:
        self.start(launch, [buffers[number].address for number in launch.buffers])


class _Recording:
    """Like a graph, it knows only the addresses that it was last given."""

    def __init__(self, launches: Sequence[tuple[_Kernel, Launch]]):
        self._launches = launches
        self._addresses: dict[int, Sequence[int]] = {}

    def bind(self, number: int, addresses: Sequence[int]) -> None:
        self._addresses[number] = addresses

    def start(self) -> None:
        for number, (kernel, launch) in enumerate(self._launches):
            kernel.start(launch, self._addresses[number])


class EmulatedCudaDevice(HostDevice):
    name = "cuda:emulated"
    provenance = "emulated"

    def __init__(self) -> None:
        self.description = f"the CUDA source on the host, built by {host_compiler()[1]}"
        self.driver = f"ctypes, on {platform.machine()}"
        self.target = Target("cuda", emulation.ARCH_PREFIX + platform.machine())
        # The shim's fibers are global, and a library is never unloaded.
        self._lock = Lock(delays_forks=True)
        self._libraries: dict[bytes, ctypes.CDLL] = {}

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        key = blake3(binary).digest()
        if key not in self._libraries:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    (path := Path(folder, key.hex() + ".so")).write_bytes(binary)
                    self._libraries[key] = ctypes.CDLL(str(path))
            except OSError as error:
                raise DeviceError(f"cannot load the emulated kernels: {error}") from None
        library = self._libraries[key]
        return {name: _Kernel(library[f"launch_{name}"], self._lock) for name in entries}

    def record_launches(self, launches: Sequence[tuple[Any, Launch]]) -> _Recording:
        return _Recording(launches)

    def clear(self, buffer: HostBuffer, nbytes: int) -> None:
        buffer.block.memory[:nbytes] = 0
