"""Loads CUDA modules, and launches their kernels one by one or as a graph."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from samebits.codegen.program import Launch
from samebits.ir.types import U8
from samebits.runtime.drivers.cuda_context import STREAM, api, call

if TYPE_CHECKING:
    from samebits.runtime.drivers.cuda import CudaDevice

# A kernel must ask for more shared memory than this.
_DEFAULT_SHARED_BYTES = 48 << 10
_SHORTEST_GRAPH = 2
# A launch with this many blocks takes far longer than keeping count of it does.
_MANY_GROUPS = 1 << 15


class Module:
    """Unloads itself once no kernel refers to it."""

    def __init__(self, device: CudaDevice, binary: bytes):
        self.handle = device.call("cuModuleLoadData", np.frombuffer(binary, U8).ctypes.data)
        weakref.finalize(self, device.context.discard, "cuModuleUnload", self.handle).atexit = False


class CudaKernel:
    def __init__(self, device: CudaDevice, module: Module, name: str):
        self.device = device
        self.module = module
        self.function = device.call("cuModuleGetFunction", module.handle, name.encode())
        self.shared_bytes = _DEFAULT_SHARED_BYTES

    def __call__(self, launch: Launch, buffers: Sequence[Any]) -> None:
        node = _Node(self, launch)
        node.bind([buffers[number].address for number in launch.buffers])
        self.device.call("cuLaunchKernel", *node.arguments)
        if launch.groups >= _MANY_GROUPS:
            self.device.context.keep_pace()


class _Node:
    """A launch as the driver takes it. `arguments` are those of cuLaunchKernel."""

    def __init__(self, kernel: CudaKernel, launch: Launch):
        if launch.scratch > kernel.shared_bytes:
            limit = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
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
        self.arguments = (kernel.function, *shape, STREAM, self._pointers, 0)

    def bind(self, addresses: Sequence[int]) -> None:
        self._packed[: len(addresses)] = [*addresses]

    @cached_property
    def parameters(self) -> Any:
        """Those of a graph's node. The driver copies the values whenever it is given these."""
        own = api().CUDA_KERNEL_NODE_PARAMS()
        own.func, own.kernelParams = self.kernel.function, self._pointers
        own.gridDimX, own.blockDimX = self.launch.groups, self.launch.threads
        own.gridDimY = own.gridDimZ = own.blockDimY = own.blockDimZ = 1
        own.sharedMemBytes = self.launch.scratch
        return own


class Graph:
    """A chain of launches, as a graph. A lone launch needs none."""

    def __init__(self, device: CudaDevice, launches: Sequence[tuple[CudaKernel, Launch]]):
        self._device = device
        self._nodes = [_Node(*each) for each in launches]
        self._is_long = any(launch.groups >= _MANY_GROUPS for _, launch in launches)
        self._handles: list[Any] = []
        self._executable: Any = None
        self._changed: set[int] = set()

    def bind(self, number: int, addresses: Sequence[int]) -> None:
        self._nodes[number].bind(addresses)
        self._changed.add(number)

    def _instantiate(self) -> None:
        graph, handles = call("cuGraphCreate", 0), self._handles
        # A graph that is under way is freed only as it ends.
        discard = partial(self._device.context.discard, waits=False)
        weakref.finalize(self, discard, "cuGraphDestroy", graph).atexit = False
        handles.clear()
        for node in self._nodes:
            last = handles[-1:]
            handles.append(call("cuGraphAddKernelNode", graph, last, len(last), node.parameters))
        made = call("cuGraphInstantiate", graph, 0)
        weakref.finalize(self, discard, "cuGraphExecDestroy", made).atexit = False
        self._executable = made
        self._changed.clear()

    def start(self) -> None:
        self._device.run(self._start)
        if self._is_long:
            self._device.context.keep_pace()

    def _start(self) -> None:
        if len(self._nodes) < _SHORTEST_GRAPH:
            for node in self._nodes:
                call("cuLaunchKernel", *node.arguments)
            return
        if self._executable is None:
            self._instantiate()
        # A change does not reach the launches of the graph that are already under way.
        for number in self._changed:
            handle, parameters = self._handles[number], self._nodes[number].parameters
            call("cuGraphExecKernelNodeSetParams", self._executable, handle, parameters)
        self._changed.clear()
        call("cuGraphLaunch", self._executable, STREAM)
