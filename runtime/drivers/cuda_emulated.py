"""Runs the CUDA source on the host, as a library built by the host's compiler."""

import ctypes
import platform
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from blake3 import blake3

from samebits.codegen.cuda import emulation
from samebits.codegen.program import Launch, Target
from samebits.ir.errors import DeviceError
from samebits.runtime.device import Kernel
from samebits.runtime.host import HostDevice
from samebits.runtime.locks import Lock


class EmulatedCudaDevice(HostDevice):
    name = "cuda:emulated"
    provenance = "emulated"

    def __init__(self) -> None:
        self.description = f"the CUDA source on the host, built by {emulation.compiler()[1]}"
        self.driver = f"ctypes, on {platform.machine()}"
        self.target = Target("cuda", emulation.ARCH_PREFIX + platform.machine())
        # The shim's fibers are global, and a library is never unloaded.
        self._lock = Lock(delays_forks=True)
        self._libraries: dict[bytes, ctypes.CDLL] = {}

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        key = blake3(binary).digest()
        if key not in self._libraries:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, key.hex() + ".so")
                path.write_bytes(binary)
                try:
                    self._libraries[key] = ctypes.CDLL(str(path))
                except OSError as error:
                    raise DeviceError(f"cannot load the emulated kernels: {error}") from None
        return {
            name: partial(self._run, self._libraries[key][f"launch_{name}"]) for name in entries
        }

    def _run(self, function: Any, launch: Launch, buffers: Sequence[Any]) -> None:
        values = [*(buffers[number].block.address for number in launch.buffers), *launch.scalars]
        with self._lock():
            function((ctypes.c_int64 * len(values))(*values), launch.groups, launch.threads)
