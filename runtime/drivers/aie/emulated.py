"""Runs the emitted IRON text on our model of that API, with its C++ kernel built for the host."""

import ctypes
import platform
import tempfile
from pathlib import Path

import numpy as np
from blake3 import blake3

from samebits.codegen.aie.backend import EMULATED_PREFIX
from samebits.codegen.aie.folders import Built
from samebits.codegen.program import Target
from samebits.codegen.tools import host_compiler
from samebits.ir.dialects.aie import CORE
from samebits.ir.errors import DeviceError
from samebits.ir.types import I32, Data
from samebits.runtime.drivers.aie import iron
from samebits.runtime.drivers.aie.dataflow import Array, CoreFunction
from samebits.runtime.drivers.aie.device import AieDevice
from samebits.runtime.plugins import EMULATED

# Each takes about a megabyte.
_MOST_ARRAYS = 64


def _core_function(library: bytes) -> CoreFunction:
    with tempfile.TemporaryDirectory() as folder:
        # The loader would take another library at an earlier path for this one.
        path = Path(folder, f"{blake3(library).hexdigest()}.so")
        path.write_bytes(library)
        try:
            emulate = ctypes.CDLL(str(path)).emulate
        except OSError as error:
            raise DeviceError(f"cannot load the emulated kernel: {error}") from None
    emulate.argtypes, emulate.restype = [*[ctypes.c_void_p] * 3, ctypes.c_int], ctypes.c_char_p
    twin = ctypes.create_string_buffer(CORE.nbytes)

    def call(source: int, sink: int, words: int) -> str | None:
        why: bytes | None = emulate(source, sink, twin, words)
        return why.decode() if why else None

    return call


def load_design(design: Built, generation: str) -> Array:
    program = iron.execute(design.files["design.py"].decode())
    iron.require(program.generation == generation, f"it is for {program.generation}")
    return Array(program, _core_function(design.files["kernel.so"]))


class EmulatedDevice(AieDevice):
    provenance = EMULATED

    def __init__(self, target: Target):
        self._generation = target.arch.removeprefix(EMULATED_PREFIX)
        super().__init__(self._generation)
        self.target = target
        self.description = (
            f"a model of {self._generation} on the host, built by {host_compiler()[1]}"
        )
        self.driver = f"ctypes, on {platform.machine()}"
        self._arrays: dict[str, Array] = {}

    def run_design(self, design: Built, source: Data, words: int) -> Data:
        # An array that fails is not put back, since it has stopped in mid-stream.
        array = self._arrays.pop(design.name, None) or load_design(design, self._generation)
        if len(self._arrays) >= _MOST_ARRAYS:
            del self._arrays[next(iter(self._arrays))]
        sink = np.zeros(words, I32)
        array.run([source, sink])
        self._arrays[design.name] = array
        return sink
