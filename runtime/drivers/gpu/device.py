"""Runs shaders through IREE's Vulkan or Metal driver. Buffers lie in the GPU's memory."""

import contextlib
import os
import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from samebits.codegen.program import Launch, Target
from samebits.ir.errors import Error, TooLargeError, UnavailableError, UnsupportedError
from samebits.ir.types import U8, Data
from samebits.runtime import host, listings
from samebits.runtime.device import CHUNK_BYTES, Buffer, Device, Kernel
from samebits.runtime.drivers.forks import refuse_fork
from samebits.runtime.drivers.gpu.adapters import Adapter
from samebits.runtime.drivers.iree import FAILURES, failure, shared_runtime
from samebits.runtime.locks import Lock
from samebits.runtime.machine import describe_bytes
from samebits.runtime.plugins import EMULATED
from samebits.runtime.pool import Pool, capacity_for
from samebits.runtime.ranks.launcher import launcher_hidden

# Copying this many bytes takes about as long as asking for one more copy.
_WORTH_SKIPPING = 16 << 10
# SPIR-V's `OpCapability Float64`. What a driver does with one that it lacks is undefined.
_NEEDS_FLOAT64 = struct.pack("<HHI", 17, 2, 10)


def _capacity(nbytes: int) -> int:
    """Even an empty buffer has whole words, which a fill needs."""
    return capacity_for(max(nbytes, 1))


class GpuBuffer(Buffer):
    __slots__ = ("device", "handle", "space")

    def __init__(self, device: "GpuDevice", handle: Any, nbytes: int):
        self.device, self.space, self.handle = device, device.space, handle
        self.nbytes = nbytes
        self.copies = None

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self.device.release(self.handle, self.nbytes)

    def read(self, start: int = 0, stop: int | None = None) -> Data:
        data = np.empty((self.nbytes if stop is None else stop) - start, U8)
        self.device.fetch(self, start, data)
        data.flags.writeable = False
        return data

    def take(self, index: Data, width: int) -> Data:
        if int(np.ptp(index)) * width < len(index) * _WORTH_SKIPPING:
            return super().take(index, width)
        return self.device.gather(self, (index * width).tolist(), width)


def _open(api: Any, driver_name: str, adapter: Adapter) -> tuple[Any, str]:
    """IREE's device, and its name, which has the driver's version."""
    if driver_name not in api.HalDriver.query():
        raise UnavailableError(f"this build of IREE's runtime has no {driver_name} driver")
    try:
        driver = api.get_driver(driver_name)
        found = driver.query_available_devices()
        if driver_name == "vulkan":
            found = [info for info in found if info["name"].startswith(adapter.name)]
        if len(found) <= adapter.twins:
            raise UnavailableError(f"IREE does not list {adapter.name}")
        with launcher_hidden():
            return driver.create_device(found[adapter.twins]), found[adapter.twins]["name"]
    except FAILURES as error:
        raise UnavailableError(f"IREE cannot open {adapter.name}: {error}") from None


class GpuDevice(Device):
    """Each launch and each copy has finished when its call returns."""

    may_withhold = ("float32", "float64")
    hosts_circuit_parts = True

    def __init__(self, target: Target, adapter: Adapter, space: str):
        self._runtime = shared_runtime()
        self._api = api = self._runtime.api
        self._hal, name = _open(api, target.backend, adapter)
        self.name = self.space = space
        self.target, self._adapter = target, adapter
        self.description, self.provenance = adapter.description, adapter.provenance
        self.driver = f"{name}, IREE runtime {import_module('iree.runtime.version').VERSION}"
        self._lock, self._process = Lock(), os.getpid()
        self._pool: Pool[Any] = Pool(adapter.memory // 8)
        self._used = self._submissions = 0
        with self._calling("start"):
            self._done = self._hal.create_semaphore(0)
            memory, usage = api.MemoryType, api.BufferUsage
            self._staging = self._hal.allocator.allocate_buffer(
                memory.HOST_LOCAL | memory.DEVICE_VISIBLE,
                usage.TRANSFER | usage.MAPPING,
                CHUNK_BYTES,
            )
            self._window = self._staging.map().asarray([CHUNK_BYTES], U8)
        self._cut_short = self.allocate(4, zeroed=True)

    @contextlib.contextmanager
    def _calling(self, what: str) -> Iterator[None]:
        refuse_fork(self.name, self._process)
        with self._lock():
            try:
                yield
            except Error:
                raise
            except FAILURES as error:
                raise failure(f"{self.name} failed to {what}", error) from None

    def _submit(self, commands: Any) -> None:
        commands.end()
        self._submissions += 1
        self._hal.queue_execute(commands, [], [(self._done, self._submissions)])
        self._done.wait(self._submissions)

    def _copy(self, source: Any, target: Any, ranges: Iterable[tuple[int, int, int]]) -> None:
        """Each range is a start in the source, a start in the target, and a length."""
        commands = self._api.HalCommandBuffer(self._hal)
        for one in ranges:
            commands.copy(source, target, *one)
        self._submit(commands)

    def fetch(self, buffer: GpuBuffer, start: int, into: Data) -> None:
        with self._calling("read a buffer"):
            for done in range(0, len(into), CHUNK_BYTES):
                part = into[done : done + CHUNK_BYTES]
                self._copy(buffer.handle, self._staging, [(start + done, 0, len(part))])
                part[:] = self._window[: len(part)]

    def gather(self, buffer: GpuBuffer, starts: Sequence[int], width: int) -> Data:
        parts, most = [], CHUNK_BYTES // width
        with self._calling("read a buffer"):
            for some in (starts[k : k + most] for k in range(0, len(starts), most)):
                ranges = [(start, k * width, width) for k, start in enumerate(some)]
                self._copy(buffer.handle, self._staging, ranges)
                parts.append(self._window[: len(some) * width].copy())
        return np.concatenate(parts)

    def _write(self, buffer: GpuBuffer, data: Data) -> None:
        with self._calling("write a buffer"):
            for done in range(0, len(data), CHUNK_BYTES):
                part = data[done : done + CHUNK_BYTES]
                self._window[: len(part)] = part
                self._copy(self._staging, buffer.handle, [(0, done, len(part))])

    def allocate(self, nbytes: int, zeroed: bool = False) -> GpuBuffer:
        capacity, api = _capacity(nbytes), self._api
        if capacity > (largest := self._adapter.largest_buffer):
            raise TooLargeError(
                f"an array needs {describe_bytes(nbytes)}, "
                f"but the largest buffer of {self.name} has {describe_bytes(largest)}"
            )
        with self._calling(f"allocate {describe_bytes(nbytes)}"):
            if (handle := self._pool.take(capacity)) is None:
                if capacity + self._pool.held > self.free_bytes():
                    self._pool.shrink(0)
                handle = self._hal.allocator.allocate_buffer(
                    api.MemoryType.DEVICE_LOCAL, api.BufferUsage.DEFAULT, capacity
                )
            self._used += capacity
            buffer = GpuBuffer(self, handle, nbytes)
            if zeroed:
                commands = api.HalCommandBuffer(self._hal)
                commands.fill(handle, bytes(4), 0, capacity)
                self._submit(commands)
        return buffer

    def release(self, handle: Any, nbytes: int) -> None:
        self._used -= _capacity(nbytes)
        self._pool.give(handle, _capacity(nbytes))

    def upload(self, data: Data) -> Buffer:
        buffer = self.allocate(data.nbytes)
        self._write(buffer, np.ascontiguousarray(data).reshape(-1).view(U8))
        return buffer

    def duplicate(self, buffer: Buffer) -> Buffer:
        assert isinstance(buffer, GpuBuffer)
        twin = self.allocate(buffer.nbytes)
        with self._calling("copy a buffer"):
            self._copy(buffer.handle, twin.handle, [(0, 0, _capacity(buffer.nbytes))])
        return twin

    def free_bytes(self) -> int:
        """What other processes hold is not known."""
        return self._adapter.memory - self._used

    def _on_host(self, kernel: Kernel, launch: Launch, buffers: Sequence[Any]) -> None:
        """Runs a listing on copies of its buffers, and sends back those that it changed."""
        before = {number: buffers[number].read() for number in launch.buffers}
        copies = {number: host.copy_of(data) for number, data in before.items()}
        kernel(launch, [copies.get(number, buffer) for number, buffer in enumerate(buffers)])
        for number, copy in copies.items():
            if not np.array_equal(after := copy.read(), before[number]):
                self._write(buffers[number], after)

    def _launch(self, context: Any, function: Any, launch: Launch, buffers: Sequence[Any]) -> None:
        bound = [buffers[number] for number in launch.buffers]
        arguments = self._api.VmVariantList(len(bound) + len(launch.scalars) + 2)
        with self._calling(f"run {launch.entry}"):
            bound += [self._cut_short] * launch.scratch
            if len(bound) > (most := self._adapter.most_buffers):
                message = f"{self.name} binds {most} buffers, and a kernel needs {len(bound)}"
                raise UnsupportedError(message, hint="evaluate a part of the expression first")
            for buffer in bound:
                arguments.push_ref(buffer.handle)
            for scalar in (*launch.scalars, launch.groups):
                arguments.push_int(scalar)
            context.invoke(function, arguments, self._api.VmVariantList(0))
            if launch.scratch and self.provenance == EMULATED and self._cut_short.read().any():
                self._cut_short = self.allocate(4, zeroed=True)
                message = (
                    f"{self.name} ended a long loop early, as lavapipe does after 65,535 trips"
                )
                raise UnsupportedError(message, hint="choose another device")

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        if listings.is_listing(binary):
            return {
                name: partial(self._on_host, one) for name, one in listings.load(binary).items()
            }
        if not self._adapter.has_float64 and _NEEDS_FLOAT64 in binary:
            raise UnsupportedError(f"{self._adapter.name} has no float64 in its shaders")
        with self._calling("load a module"):
            module = self._api.VmModule.copy_buffer(self._runtime.instance, binary)
            launch = partial(self._launch, self._runtime.context(self._hal, module))
            return {name: partial(launch, module.lookup_function(name)) for name in entries}
