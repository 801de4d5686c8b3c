"""Runs CUDA kernels through the driver API, on the card's primary context and default stream."""

import contextlib
import ctypes
import os
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from samebits.codegen.cuda import nvrtc
from samebits.codegen.program import Launch, Target
from samebits.ir.errors import DeviceError, TooLargeError, UnavailableError
from samebits.ir.extras import install_hint
from samebits.ir.types import I64, U8, Data
from samebits.runtime.device import Buffer, Device, Kernel
from samebits.runtime.machine import describe_bytes
from samebits.runtime.pool import Pool, capacity_for

# A kernel must ask for more shared memory than this.
_DEFAULT_SHARED_BYTES = 48 << 10
_SHORTEST_GRAPH = 2
# Up to this size, an upload is queued behind the card's work, and does not wait for it.
_QUEUED_UPLOAD = 4096
# Waking from a sleep takes longer than many kernels, so a wait first polls for this many seconds.
_POLLING = 2e-3


@cache
def _api() -> Any:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        hint = f"install NVIDIA's driver (580 or later), and {install_hint('cuda')}"
        raise UnavailableError("no NVIDIA driver was found", hint=hint) from None
    try:
        from cuda.bindings import driver
    except ImportError:
        raise UnavailableError(
            "cuda-bindings is not installed", hint=install_hint("cuda")
        ) from None
    (status,) = driver.cuInit(0)
    if int(status):
        hint = "check that nvidia-smi lists a card, and CUDA_VISIBLE_DEVICES"
        raise UnavailableError(f"the NVIDIA driver gave {status.name}", hint=hint)
    return driver


def _call(name: str, *args: Any) -> Any:
    status, *results = getattr(_api(), name)(*args)
    if int(status):
        kind = TooLargeError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else DeviceError
        raise kind(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else results


def card_count() -> int:
    return int(_call("cuDeviceGetCount"))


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


class _Module:
    """Unloads itself once no kernel refers to it."""

    def __init__(self, device: "CudaDevice", binary: bytes):
        self.handle = device.call("cuModuleLoadData", np.frombuffer(binary, U8).ctypes.data)
        weakref.finalize(self, device.discard, "cuModuleUnload", self.handle).atexit = False


class _Kernel:
    def __init__(self, device: "CudaDevice", module: _Module, name: str):
        self.device = device
        self.module = module
        self.function = device.call("cuModuleGetFunction", module.handle, name.encode())
        self.shared_bytes = _DEFAULT_SHARED_BYTES

    def __call__(self, launch: Launch, buffers: Sequence[Any]) -> None:
        node = _Node(self, launch)
        node.bind([buffers[number].address for number in launch.buffers])
        self.device.call("cuLaunchKernel", *node.arguments)


class _Node:
    """A launch as the driver takes it. `arguments` are those of cuLaunchKernel."""

    def __init__(self, kernel: _Kernel, launch: Launch):
        if launch.scratch > kernel.shared_bytes:
            limit = _api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            kernel.device.call("cuFuncSetAttribute", kernel.function, limit, launch.scratch)
            kernel.shared_bytes = launch.scratch
        self.kernel, self.launch = kernel, launch
        # One array holds the values, and after them the pointers to them.
        count = len(launch.buffers) + len(launch.scalars)
        self._packed = (ctypes.c_int64 * (2 * count))()
        first = ctypes.addressof(self._packed)
        self._packed[len(launch.buffers) :] = [*launch.scalars, *range(first, first + 8 * count, 8)]
        self._pointers = first + 8 * count
        shape = (launch.groups, 1, 1, launch.threads, 1, 1, launch.scratch)
        self.arguments = (kernel.function, *shape, 0, self._pointers, 0)

    def bind(self, addresses: Sequence[int]) -> None:
        self._packed[: len(addresses)] = [*addresses]

    @cached_property
    def parameters(self) -> Any:
        """Those of a graph's node. The driver copies the values whenever it is given these."""
        own = _api().CUDA_KERNEL_NODE_PARAMS()
        own.func, own.kernelParams = self.kernel.function, self._pointers
        own.gridDimX, own.blockDimX = self.launch.groups, self.launch.threads
        own.gridDimY = own.gridDimZ = own.blockDimY = own.blockDimZ = 1
        own.sharedMemBytes = self.launch.scratch
        return own


class _Recording:
    """A chain of launches, as a graph. A lone launch needs none."""

    def __init__(self, device: "CudaDevice", launches: Sequence[tuple[_Kernel, Launch]]):
        self._device = device
        self._nodes = [_Node(*each) for each in launches]
        self._handles: list[Any] = []
        self._executable: Any = None
        self._changed: set[int] = set()

    def bind(self, number: int, addresses: Sequence[int]) -> None:
        self._nodes[number].bind(addresses)
        self._changed.add(number)

    def _instantiate(self) -> None:
        graph, handles = _call("cuGraphCreate", 0), self._handles
        weakref.finalize(self, self._device.discard, "cuGraphDestroy", graph).atexit = False
        handles.clear()
        for node in self._nodes:
            last = handles[-1:]
            handles.append(_call("cuGraphAddKernelNode", graph, last, len(last), node.parameters))
        made = _call("cuGraphInstantiate", graph, 0)
        weakref.finalize(self, self._device.discard, "cuGraphExecDestroy", made).atexit = False
        self._executable = made
        self._changed.clear()

    def start(self) -> None:
        self._device.enter()
        if len(self._nodes) < _SHORTEST_GRAPH:
            for node in self._nodes:
                _call("cuLaunchKernel", *node.arguments)
            return
        if self._executable is None:
            self._instantiate()
        # A change does not reach the launches of the graph that are already under way.
        for number in self._changed:
            handle, parameters = self._handles[number], self._nodes[number].parameters
            _call("cuGraphExecKernelNodeSetParams", self._executable, handle, parameters)
        self._changed.clear()
        _call("cuGraphLaunch", self._executable, 0)


class CudaDevice(Device):
    def __init__(self, ordinal: int):
        if ordinal >= (count := card_count()):
            raise UnavailableError(f"there is no card {ordinal}: the driver lists {count}")
        self.name = self.space = f"cuda:{ordinal}" if ordinal else "cuda"
        card, attributes = _call("cuDeviceGet", ordinal), _api().CUdevice_attribute
        major, minor = (
            _call("cuDeviceGetAttribute", attribute, card)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.target = Target("cuda", nvrtc.architecture(10 * major + minor))
        model = _call("cuDeviceGetName", 256, card).split(b"\0")[0].decode()
        self.description = f"{model}, {self.target.arch}, NVRTC {nvrtc.version()}"
        version = int(_call("cuDriverGetVersion"))
        self.driver = f"CUDA driver {version // 1000}.{version % 1000 // 10}"
        self._process = os.getpid()
        self._context = _call("cuDevicePrimaryCtxRetain", card)
        self._pool: Pool[int] = Pool(
            _call("cuDeviceTotalMem", card) // 4, partial(self.discard, "cuMemFree")
        )
        # Waiting on this event sleeps, where waiting on the context would spin.
        flags = _api().CUevent_flags
        sleeping = flags.CU_EVENT_BLOCKING_SYNC.value | flags.CU_EVENT_DISABLE_TIMING.value
        self._event = self.call("cuEventCreate", sleeping)

    @cached_property
    def take(self) -> Kernel:
        from samebits.runtime.lowering import build_unit

        assert self.target is not None
        text = Path(__file__).with_name("cuda_take.cu").read_text()
        return self.load(build_unit(text, self.target), ["take"])["take"]

    def enter(self) -> None:
        if os.getpid() != self._process:
            hint = "start child processes with multiprocessing's spawn method"
            raise DeviceError("CUDA cannot be used after a fork", hint=hint)
        _call("cuCtxSetCurrent", self._context)

    def call(self, name: str, *args: Any) -> Any:
        self.enter()
        return _call(name, *args)

    def discard(self, name: str, handle: Any) -> None:
        """Frees a resource. A finalizer has nobody to tell if that fails."""
        with contextlib.suppress(DeviceError):
            self.call(name, handle)

    def release(self, address: int, nbytes: int) -> None:
        # All work is on one stream, so a later user of the block cannot overtake the last one.
        self._pool.give(address, capacity_for(nbytes))

    def _new_block(self, capacity: int) -> int:
        for last_try in (False, True):
            try:
                return int(self.call("cuMemAlloc", capacity))
            except TooLargeError:
                if not last_try:
                    self._pool.shrink(0)
        free = describe_bytes(self.free_bytes())
        raise TooLargeError(f"{self.name} has {free} free, and needs {describe_bytes(capacity)}")

    def allocate(self, nbytes: int, zeroed: bool = False) -> CudaBuffer:
        capacity = capacity_for(nbytes)
        buffer = CudaBuffer(self, self._pool.take(capacity) or self._new_block(capacity), nbytes)
        if zeroed:
            self.clear(buffer, capacity)
        return buffer

    def clear(self, buffer: CudaBuffer, nbytes: int) -> None:
        self.call("cuMemsetD32Async", buffer.address, 0, -(-nbytes // 4), 0)

    def upload(self, data: Data) -> Buffer:
        data, buffer = np.ascontiguousarray(data), self.allocate(data.nbytes)
        if data.nbytes > _QUEUED_UPLOAD:
            self.call("cuMemcpyHtoD", buffer.address, data.ctypes.data, data.nbytes)
        elif data.nbytes:
            # The driver reads pageable memory before it returns. The caller's may be pinned.
            data = data.copy()
            self.call("cuMemcpyHtoDAsync", buffer.address, data.ctypes.data, data.nbytes, 0)
        return buffer

    def duplicate(self, buffer: Buffer) -> Buffer:
        assert isinstance(buffer, CudaBuffer)
        copy = self.allocate(buffer.nbytes)
        if buffer.nbytes:
            self.call("cuMemcpyDtoD", copy.address, buffer.address, buffer.nbytes)
        return copy

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        module = _Module(self, binary)
        return {name: _Kernel(self, module, name) for name in entries}

    def record_launches(self, launches: Sequence[tuple[Any, Launch]]) -> _Recording:
        return _Recording(self, launches)

    def free_bytes(self) -> int:
        return int(self.call("cuMemGetInfo")[0]) + self._pool.held

    def synchronize(self) -> None:
        self.enter()
        query, deadline = _api().cuStreamQuery, time.perf_counter() + _POLLING
        while int(query(0)[0]):
            # If the work has failed, this raises its error.
            if time.perf_counter() > deadline:
                _call("cuEventRecord", self._event, 0)
                _call("cuEventSynchronize", self._event)
                return
