"""
A stand-in for CUDA's driver with two small cards, which runs emulated kernels on the host.

It holds our driver to the documented rules on contexts, streams and lifetimes. As a script, it
takes that driver through the faults that no test may cause on a real card.
"""

import ctypes
import enum
import gc
import itertools
import os
import platform
import signal
import struct
import tempfile
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.cuda import emulation
from samebits.codegen.program import Launch, Target
from samebits.runtime.devices import open_device
from samebits.runtime.drivers import cuda, cuda_context
from samebits.runtime.drivers.cuda_launches import CudaKernel

MEMORY = 64 << 20
Status = enum.IntEnum(
    "Status",
    {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2, "CUDA_ERROR_NOT_READY": 600, "CUDA_ERROR_ILLEGAL_ADDRESS": 700},
)  # fmt: skip
OK = Status.CUDA_SUCCESS


class Driver:
    CUDA_KERNEL_NODE_PARAMS = SimpleNamespace
    CUfunction_attribute = SimpleNamespace(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8)
    CUdevice_attribute = SimpleNamespace(
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR=9,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR=0,
    )

    def __init__(self):
        self.version, self.local = 13000, threading.local()
        self.blocks, self.events, self.numbers = {}, set(), itertools.count(1)
        # What a query answers, and whether a launch may still be running.
        self.state, self.is_busy, self.is_module_large = OK, False, False
        self.broken_rules = []

    def __getattr__(self, name):
        """`cuName` is `_Name`, which returns its results or a failure."""
        work = object.__getattribute__(self, "_" + name.removeprefix("cu"))

        def call(*args):
            result = work(*args)
            return (result,) if isinstance(result, Status) else (OK, *(result or ()))

        return call

    @property
    def stack(self):
        return self.local.__dict__.setdefault("stack", [0])

    def require(self, holds, rule):
        if not holds:
            self.broken_rules.append(rule)

    def on(self, stream):
        self.require(stream == 1 and self.stack[-1], "work names the legacy stream, in a context")

    def used(self):
        return sum(len(block) for owner, block in self.blocks.values() if owner == self.stack[-1])

    def _Init(self, flags): ...
    def _FuncSetAttribute(self, *_): ...
    def _GraphDestroy(self, graph): ...
    def _GraphExecDestroy(self, graph): ...
    def _DriverGetVersion(self): return [self.version]  # fmt: skip

    def _DeviceGetCount(self): return [2]  # fmt: skip

    def _DeviceGet(self, ordinal): return [ordinal]  # fmt: skip

    def _DeviceGetAttribute(self, attribute, card): return [attribute]  # fmt: skip

    def _DeviceGetName(self, length, card): return [b"made up\0"]  # fmt: skip

    def _DeviceTotalMem(self, card): return [MEMORY]  # fmt: skip

    def _DevicePrimaryCtxRetain(self, card): return [100 + card]  # fmt: skip

    def _CtxGetCurrent(self): return self.stack[-1:]  # fmt: skip

    def _CtxSetCurrent(self, context): self.stack[-1] = context  # fmt: skip

    def _CtxPushCurrent(self, context): self.stack.append(context)  # fmt: skip

    def _CtxPopCurrent(self): return [self.stack.pop()]  # fmt: skip

    def _MemGetInfo(self): return MEMORY - self.used(), MEMORY  # fmt: skip

    def _MemcpyDtoH(self, to, source, length): ctypes.memmove(to, source, length)  # fmt: skip

    def _EventRecord(self, event, stream): self.on(stream)  # fmt: skip

    def _EventQuery(self, event): return self.state  # fmt: skip

    def _EventDestroy(self, event): self.events.remove(event)  # fmt: skip

    def _StreamQuery(self, stream): return self.on(stream) or self.state  # fmt: skip

    def _StreamSynchronize(self, stream): self.is_busy = False  # fmt: skip

    def _GraphCreate(self, flags): return [[]]  # fmt: skip

    def _GraphInstantiate(self, graph, flags): return [list(graph)]  # fmt: skip

    def _ModuleUnload(self, module): self.require(not self.is_busy, "an unloaded module is idle")  # fmt: skip

    _MemcpyHtoD = _MemcpyDtoH

    def _MemcpyHtoDAsync(self, to, source, length, stream):
        self.on(stream)
        ctypes.memmove(to, source, length)

    _MemcpyDtoDAsync = _MemcpyHtoDAsync

    def _MemsetD32Async(self, to, value, words, stream):
        self.on(stream)
        ctypes.memset(to, value, 4 * words)

    def _EventCreate(self, flags):
        self.events.add(event := next(self.numbers))
        return [event]

    def _MemAlloc(self, nbytes):
        if self.used() + nbytes > MEMORY:
            return Status.CUDA_ERROR_OUT_OF_MEMORY
        block = np.full(nbytes, 0xAB, np.uint8)
        self.blocks[block.ctypes.data] = self.stack[-1], block
        return [block.ctypes.data]

    def _MemFree(self, address):
        self.require(not self.is_busy, "freed memory is idle")
        self.require(
            self.blocks.pop(address)[0] == self.stack[-1], "memory is freed by its context"
        )

    def _ModuleLoadData(self, address):
        if self.is_module_large and self.used() > 8 << 20:
            return Status.CUDA_ERROR_OUT_OF_MEMORY
        # An ELF file ends with its table of sections.
        start, size, count = struct.unpack_from("Q10xHH", ctypes.string_at(address, 64), 40)
        with tempfile.NamedTemporaryFile(suffix=f"{next(self.numbers)}.so") as file:
            file.write(ctypes.string_at(address, start + size * count))
            file.flush()
            return [(self.stack[-1], ctypes.CDLL(file.name))]

    def _ModuleGetFunction(self, module, name):
        return [(module[0], module[1][f"launch_{name.decode()}"])]

    def copied(self, function, groups, threads, pointers):
        first = ctypes.c_int64.from_address(pointers).value
        return function, ctypes.string_at(first, pointers - first), groups, threads

    def start(self, function, values, groups, threads):
        self.require(function[0] == self.stack[-1], "a kernel runs in its own context")
        self.is_busy = True
        function[1](values, groups, threads)

    def _LaunchKernel(
        self, function, groups, _1, _2, threads, _3, _4, shared, stream, pointers, _5
    ):
        self.on(stream)
        self.start(*self.copied(function, groups, threads, pointers))

    def _GraphAddKernelNode(self, graph, before, count, node):
        graph.append(self.copied(node.func, node.gridDimX, node.blockDimX, node.kernelParams))
        return [len(graph) - 1]

    def _GraphExecKernelNodeSetParams(self, graph, number, node):
        graph[number] = self.copied(node.func, node.gridDimX, node.blockDimX, node.kernelParams)

    def _GraphLaunch(self, graph, stream):
        self.on(stream)
        for node in graph:
            self.start(*node)


def main():
    driver = Driver()
    cuda_context._bindings = lambda: driver
    cuda.Target = lambda backend, _: Target(backend, emulation.ARCH_PREFIX + platform.machine())
    driver.version = 12080
    with pytest.raises(sb.UnavailableError, match="for CUDA 12.8"):
        open_device("cuda")
    driver.version = 13000

    def two_kernels(x):
        return (x * 2)[::-1] - x.sum()

    x = np.arange(70_000)
    first, second = (
        sb.compile(two_kernels, device=name, check="probe") for name in ("cuda", "cuda:1")
    )

    def both_are_right():
        for shift, function in itertools.product(range(3), (second, first)):
            assert np.array_equal(function(x + shift), two_kernels(x + shift))

    # Another library's context, and the lack of any, outlast our work on other cards.
    second(x)
    assert driver.stack == [0]
    driver.stack[-1] = 555
    both_are_right()
    assert driver.stack == [555]
    driver.stack[-1] = 0
    both_are_right()

    # Memory runs out, and idle memory is given up for a buffer and for a module.
    card, held = open_device("cuda"), []
    with pytest.raises(sb.TooLargeError, match="cuda has .* free, and needs 4 MiB"):
        while True:
            held.append(card.allocate(4 << 20))
    held.clear()
    card.duplicate(card.allocate(26 << 20))
    card.allocate(12 << 20)
    driver.is_module_large = True
    sb.compile(two_kernels, device="cuda", check="probe")(x)
    driver.is_module_large = False
    both_are_right()

    # Ctrl-C ends a wait, and the host stays only a few long launches ahead.
    driver.state = Status.CUDA_ERROR_NOT_READY
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    launches, idle = (
        [],
        CudaKernel(
            card,
            SimpleNamespace(handle=(100, {"launch_idle": lambda *_: launches.append(1)})),
            "idle",
        ),
    )
    for wait in (
        card.synchronize,
        lambda: [idle(Launch("", "", (), (0,), 1 << 20), []) for _ in range(99)],
    ):
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            wait()
    assert 0 < len(launches) <= 9 and len(driver.events) <= 8
    driver.state = OK
    both_are_right()

    if not os.fork():
        with pytest.raises(sb.DeviceError, match="after a fork"):
            first(x)
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7

    gc.collect()
    driver.state = Status.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises(sb.DeviceError, match="ILLEGAL_ADDRESS\nhint: .* start another"):
        sb.eval(first(x))
    print("broken rules:", driver.broken_rules)


if __name__ == "__main__":
    main()
