"""Runs IREE modules on the host's processors, in place on our own buffers."""

import os
import threading
import time
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

from samebits.codegen.iree.portions import portion
from samebits.codegen.iree.processors import host_processors
from samebits.codegen.program import Launch, Target
from samebits.ir import interrupts
from samebits.ir.errors import DeviceError, Error, TooLargeError, UnavailableError
from samebits.ir.extras import install_hint
from samebits.runtime import host, machine, settings
from samebits.runtime.device import Kernel
from samebits.runtime.host import HostDevice
from samebits.runtime.ranks.launcher import launcher_hidden

# A few groups for each thread even out their speeds.
_GROUPS_PER_THREAD = 4
# IREE's scheduler keeps its workers in one 64-bit mask.
_MOST_THREADS = 64
_REMEMBERED_LISTS = 64
_LARGEST_REMEMBERED = 1 << 20
_REMEMBERED_LENGTHS = 4096
# Ctrl-C waits for the portion that is running. Later ones may be slower, so they grow by steps.
_SECONDS_A_PORTION = 0.3
_GROWTH = 8
# For each thread. The slowest group that is known, a tile with 2,048 gates, takes 20 ms.
_FIRST_PORTION = 16
# What IREE's bindings turn a failed status into.
FAILURES = (RuntimeError, ValueError, IndexError)


def failure(what: str, error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    kind = TooLargeError if "RESOURCE_EXHAUSTED" in str(error) else DeviceError
    return kind(f"{what}: {error}")


class Runtime:
    """IREE reads its flags once, so there is one of these in a process."""

    def __init__(self) -> None:
        try:
            import iree.runtime as api
        except ImportError:
            raise UnavailableError("IREE's runtime is missing", hint=install_hint()) from None
        self.api = api
        # Pooled buffers live until Python exits, and IREE would list each one as a leak.
        api._binding.disable_leak_checker()
        self.threads = min(settings.threads() or machine.processors(), _MOST_THREADS)
        api.flags.parse_flags(f"--task_topology_group_count={self.threads}")
        try:
            self.instance = api.VmInstance()
            with launcher_hidden():
                self.inline = api.get_device("local-sync")
                self.threaded = api.get_device("local-task") if self.threads > 1 else None
        except FAILURES as error:
            raise failure(f"IREE cannot start with {self.threads} threads", error) from None
        self._memory_type = int(api.MemoryType.DEVICE_LOCAL | api.MemoryType.HOST_VISIBLE)
        self._usage = int(api.BufferUsage.DEFAULT | api.BufferUsage.MAPPING)
        self.lock = threading.Lock()
        os.register_at_fork(after_in_child=self.lose_workers)

    def lose_workers(self) -> None:
        """A forked child has no worker threads, and would wait for them forever."""
        self.threads, self.lock = 1, threading.Lock()

    def handle(self, block: host.Block) -> Any:
        """Only this Python object keeps the memory alive: a list of arguments does not."""
        allocator = self.inline.allocator
        block.handle = allocator.import_host_allocation(
            block.memory, self._memory_type, self._usage
        )
        return block.handle

    def context(self, device: Any, module: Any) -> Any:
        hal = self.api.create_hal_module(self.instance, device)
        return self.api.VmContext(self.instance, [hal, module])


@cache
def shared_runtime() -> Runtime:
    return Runtime()


class _Module:
    def __init__(self, runtime: Runtime, binary: bytes):
        self.runtime = runtime
        self.module = runtime.api.VmModule.copy_buffer(runtime.instance, binary)
        self.inline = runtime.context(runtime.inline, self.module)
        self.threaded: Any = None
        self.no_results = runtime.api.VmVariantList(0)
        # Repeated calls get the same blocks again, and packing takes half as long as a call.
        self.packed: dict[tuple[Any, ...], Any] = {}
        # For each launch with many groups, how many of them make a portion.
        self.lengths: dict[tuple[Any, ...], int] = {}

    def _pack(self, launch: Launch, handles: Sequence[Any], groups: int) -> Any:
        arguments = self.runtime.api.VmVariantList(len(handles) + len(launch.scalars) + 1)
        for handle in handles:
            arguments.push_ref(handle)
        for scalar in (*launch.scalars, groups):
            arguments.push_int(scalar)
        return arguments

    def _invoke(self, function: Any, arguments: Any, groups: int) -> None:
        runtime = self.runtime
        # A context must not run two calls at once. Other Python threads go on during a call.
        with runtime.lock:
            if groups > 1 and self.threaded is None:
                self.threaded = runtime.context(runtime.threaded, self.module)
            context = self.threaded if groups > 1 else self.inline
            context.invoke(function, arguments, self.no_results)

    def _in_portions(self, function: Any, launch: Launch, handles: list[Any], groups: int) -> None:
        key, total = (launch.entry, launch.scalars, launch.groups), launch.groups
        first = _FIRST_PORTION * self.runtime.threads
        length, done, slowest = self.lengths.get(key, first), 0, 0.0
        fitting = total
        while done < total:
            interrupts.check()
            stop, started = min(done + length, total), time.perf_counter()
            arguments = self._pack(launch, handles, portion(groups, done, stop, total))
            self._invoke(function, arguments, groups)
            slowest = max(slowest, (time.perf_counter() - started) / max(stop - done, groups))
            fitting = max(int(_SECONDS_A_PORTION / max(slowest, 1e-9)) // groups, 1) * groups
            done, length = stop, min(length * _GROWTH, fitting)
        if len(self.lengths) >= _REMEMBERED_LENGTHS:
            self.lengths.clear()
        self.lengths[key] = fitting

    def run(self, function: Any, launch: Launch, buffers: Sequence[Any]) -> None:
        runtime, groups, handles = self.runtime, launch.groups, []
        if groups > 1:
            groups = min(groups, runtime.threads * _GROUPS_PER_THREAD if runtime.threads > 1 else 1)
        try:
            for number in launch.buffers:
                block = buffers[number].block
                handles.append(block.handle or runtime.handle(block))
            if launch.scratch:
                scratch = host.allocate(launch.scratch * groups)
                handles.append(scratch.block.handle or runtime.handle(scratch.block))
            if launch.groups > _FIRST_PORTION * runtime.threads:
                self._in_portions(function, launch, handles, groups)
                return
            key = (launch.scalars, groups, *handles)
            if (arguments := self.packed.get(key)) is None:
                if len(self.packed) >= _REMEMBERED_LISTS:
                    self.packed.clear()
                arguments = self._pack(launch, handles, groups)
                # The key would keep large buffers alive after their last use.
                if all(buffers[number].nbytes <= _LARGEST_REMEMBERED for number in launch.buffers):
                    self.packed[key] = arguments
            if groups > 1:
                self._invoke(function, arguments, groups)
                return
            # The same without a call, which counts here.
            with runtime.lock:
                self.inline.invoke(function, arguments, self.no_results)
        except FAILURES as error:
            raise failure(f"IREE failed in {launch.entry}", error) from None


class CpuDevice(HostDevice):
    name = "cpu"

    def __init__(self) -> None:
        self.target = Target("iree", host_processors()[0])
        self._runtime = shared_runtime()
        self.description = f"{self.target.arch}, {self._runtime.threads} threads, through IREE"
        self.driver = f"IREE runtime {import_module('iree.runtime.version').VERSION}"

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        try:
            loaded = _Module(self._runtime, binary)
        except FAILURES as error:
            raise failure("IREE cannot load a module", error) from None
        functions = {name: loaded.module.lookup_function(name) for name in entries}
        for name, function in functions.items():
            if function is None:
                raise DeviceError(f"a module has no kernel called {name!r}")
        return {name: partial(loaded.run, function) for name, function in functions.items()}
