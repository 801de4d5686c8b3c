"""An NVIDIA card, and buffers in its memory."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from samebits.codegen.cuda import nvrtc
from samebits.codegen.program import Launch, Target
from samebits.ir.errors import TooLargeError, UnavailableError, UnsupportedError
from samebits.ir.types import I64, U8, Data
from samebits.runtime.device import Buffer, Device, Kernel
from samebits.runtime.drivers.cuda_context import STREAM, Context, api, call, spell_version
from samebits.runtime.drivers.cuda_launches import CudaKernel, Graph, Module
from samebits.runtime.machine import describe_bytes
from samebits.runtime.pool import Pool, capacity_for

# Up to this size, an upload is queued behind the card's work, and does not wait for it.
_QUEUED_UPLOAD = 4096


def card_count() -> int:
    return int(call("cuDeviceGetCount"))


class CudaBuffer(Buffer):
    __slots__ = ("address", "device", "space")

    def __init__(self, device: "CudaDevice", address: int, nbytes: int):
        self.device = device
        self.space = device.space
        self.address = address
        self.nbytes = nbytes
        self.copies = None

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self.device.release(self.address, self.nbytes)

    def read(self, start: int = 0, stop: int | None = None) -> Data:
        data = np.empty((self.nbytes if stop is None else stop) - start, U8)
        self.device.synchronize()
        if data.size:
            self.device.call("cuMemcpyDtoH", data.ctypes.data, self.address + start, data.size)
        data.flags.writeable = False
        return data

    def take(self, index: Data, width: int) -> Data:
        device, count = self.device, len(index)
        buffers = (self, device.upload(index.astype(I64)), device.allocate(count * width))
        device.take(Launch("", "", (0, 1, 2), (count, width), -(-count // 256), 256), buffers)
        return buffers[2].read()


class CudaDevice(Device):
    def __init__(self, ordinal: int):
        if ordinal >= (count := card_count()):
            raise UnavailableError(f"there is no card {ordinal}: the driver lists {count}")
        self.name = self.space = f"cuda:{ordinal}" if ordinal else "cuda"
        card, attributes = call("cuDeviceGet", ordinal), api().CUdevice_attribute
        major, minor = (
            call("cuDeviceGetAttribute", attribute, card)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.target = Target("cuda", f"sm_{major}{minor}")
        self._model = call("cuDeviceGetName", 256, card).split(b"\0")[0].decode()
        self.driver = f"CUDA driver {spell_version(int(call('cuDriverGetVersion')))}"
        self.context = Context(card, is_first=not ordinal)
        self._pool: Pool[int] = Pool(
            call("cuDeviceTotalMem", card) // 4, partial(self.context.discard, "cuMemFree")
        )

    @cached_property
    def description(self) -> str:  # type: ignore[override]
        """Only this and compiling load NVRTC, which a pack does without."""
        assert self.target is not None
        try:
            return f"{self._model}, {nvrtc.buildable(self.target.arch)}, NVRTC {nvrtc.version()}"
        except (UnavailableError, UnsupportedError):
            return f"{self._model}, {self.target.arch}, no NVRTC"

    @cached_property
    def take(self) -> Kernel:
        from samebits.runtime.lowering import build_unit

        assert self.target is not None
        text = Path(__file__).with_name("cuda_take.cu").read_text()
        return self.load(build_unit(text, self.target), ["take"])["take"]

    def run(self, work: Callable[..., Any], *args: Any) -> Any:
        """Modules, graphs and launches need memory too, so any work may want the pool's."""
        try:
            return self.context.run(work, *args)
        except TooLargeError:
            self._pool.shrink(0)
        return self.context.run(work, *args)

    def call(self, name: str, *args: Any) -> Any:
        return self.run(call, name, *args)

    def release(self, address: int, nbytes: int) -> None:
        # All work is on one stream, so a later user of the block cannot overtake the last one.
        self._pool.give(address, capacity_for(nbytes))

    def _new_block(self, capacity: int) -> int:
        try:
            return int(self.call("cuMemAlloc", capacity))
        except TooLargeError:
            free, needed = map(describe_bytes, (self.free_bytes(), capacity))
            raise TooLargeError(f"{self.name} has {free} free, and needs {needed}") from None

    def allocate(self, nbytes: int, zeroed: bool = False) -> CudaBuffer:
        capacity = capacity_for(nbytes)
        buffer = CudaBuffer(self, self._pool.take(capacity) or self._new_block(capacity), nbytes)
        if zeroed:
            self.clear(buffer, capacity)
        return buffer

    def clear(self, buffer: CudaBuffer, nbytes: int) -> None:
        self.call("cuMemsetD32Async", buffer.address, 0, -(-nbytes // 4), STREAM)

    def upload(self, data: Data) -> Buffer:
        data, buffer = np.ascontiguousarray(data), self.allocate(data.nbytes)
        if data.nbytes > _QUEUED_UPLOAD:
            # The copy would wait too, but deaf to Ctrl-C.
            self.synchronize()
            self.call("cuMemcpyHtoD", buffer.address, data.ctypes.data, data.nbytes)
        elif data.nbytes:
            # The driver reads pageable memory before it returns. The caller's may be pinned.
            data = data.copy()
            self.call("cuMemcpyHtoDAsync", buffer.address, data.ctypes.data, data.nbytes, STREAM)
        return buffer

    def duplicate(self, buffer: Buffer) -> Buffer:
        assert isinstance(buffer, CudaBuffer)
        copy = self.allocate(buffer.nbytes)
        if buffer.nbytes:
            self.call("cuMemcpyDtoDAsync", copy.address, buffer.address, buffer.nbytes, STREAM)
        return copy

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        module = Module(self, binary)
        return {name: CudaKernel(self, module, name) for name in entries}

    def record_launches(self, launches: Sequence[tuple[Any, Launch]]) -> Graph:
        return Graph(self, launches)

    def free_bytes(self) -> int:
        return int(self.call("cuMemGetInfo")[0]) + self._pool.held

    def synchronize(self) -> None:
        self.context.synchronize()
