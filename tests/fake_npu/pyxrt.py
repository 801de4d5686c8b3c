"""The calls of pyxrt that the driver makes. Runs go to the emulator, unless there is a `fault`."""

import tarfile
import weakref
from enum import Enum
from functools import cache
from types import SimpleNamespace

import numpy as np

from samebits.codegen.aie import emulation
from samebits.codegen.aie.folders import Built
from samebits.runtime.drivers.aie.emulated import load_design

xclBOSyncDirection = Enum("Sync", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE")
_STATES = ("NEW", "COMPLETED", "ERROR", "ABORT", "TIMEOUT")
ert_cmd_state = Enum("State", [f"ERT_CMD_STATE_{name}" for name in _STATES])

# The generation at each PCI address.
cards = {}
fault = None
contexts = weakref.WeakSet()
# What the next waits raise, and a mark for each time that XRT would have aborted the process.
interruptions, aborts = [], []


@cache
def _built(design, source):
    return Built("", emulation.build({"design.py": design, "kernel.cc": source}))


class device:
    def __init__(self, address):
        if address not in cards:
            raise RuntimeError("No such device")
        self.generation, self.registered = cards[address], {}

    def register_xclbin(self, binary):
        self.registered[binary.get_uuid()] = binary


class xclbin:
    def __init__(self, path):
        with tarfile.open(path) as archive:
            self.files = [archive.extractfile(one).read().decode() for one in archive]

    def get_uuid(self):
        return hash(tuple(self.files))

    def get_kernels(self):
        return [SimpleNamespace(get_name=lambda: "MLIR_AIE")]


class hw_context:
    def __init__(self, opened, uuid):
        if len(contexts) >= 6 or fault == "busy":
            raise RuntimeError("DRM_IOCTL_AMDXDNA_CREATE_HWCTX IOCTL failed")
        self.array = load_design(_built(*opened.registered[uuid].files), opened.generation)
        contexts.add(self)


class bo:
    """The device sees only what was synced to it, and the host only what was synced back."""

    cacheable, host_only = "cacheable", "host_only"

    def __init__(self, opened, nbytes, flags, group):
        self.role = flags, group
        self.mapped, self.words = bytearray(nbytes), np.zeros(nbytes // 4, np.int32)

    def map(self):
        return memoryview(self.mapped)

    def sync(self, direction):
        if direction == xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE:
            self.words[:] = np.frombuffer(self.mapped, np.int32)
        else:
            self.mapped[:] = self.words.tobytes()


class kernel:
    def __init__(self, context, name):
        assert name == "MLIR_AIE"
        self.context = context

    def group_id(self, argument):
        return 100 + argument


class run:
    """The driver ends a run with a `timeout`. One that `hangs` only outlasts the wait."""

    def __init__(self, of):
        self.context, self.arguments = of.context, {}
        self.is_done, self.ending = True, ert_cmd_state.ERT_CMD_STATE_NEW

    def __del__(self):
        if not self.is_done:
            aborts.append("a run was freed in progress")

    def set_arg(self, number, value):
        assert type(value) in (int, bo)
        self.arguments[number] = value

    def start(self):
        assert self.is_done
        if fault == "refuses":
            raise RuntimeError("DRM_IOCTL_AMDXDNA_EXEC_CMD IOCTL failed")
        opcode, instructions, length, source, sink = map(self.arguments.get, range(5))
        assert (opcode, length, instructions.words.tobytes()) == (3, 3, b"0123456789ab")
        roles = [buffer.role for buffer in (instructions, source, sink)]
        assert roles == [("cacheable", 101), ("host_only", 103), ("host_only", 104)]
        if fault in (None, "wrong"):
            self.context.array.run([source.words, sink.words])
        if fault == "wrong":
            sink.words[16] ^= 1
        state = {"timeout": "TIMEOUT", "error": "ERROR", "hangs": "NEW"}.get(fault, "COMPLETED")
        self.is_done, self.ending = False, ert_cmd_state[f"ERT_CMD_STATE_{state}"]

    def state(self):
        self.is_done |= self.ending != ert_cmd_state.ERT_CMD_STATE_NEW
        return self.ending

    def wait(self, milliseconds):
        if interruptions:
            raise interruptions.pop()
        state = self.state()
        return state if self.is_done else ert_cmd_state.ERT_CMD_STATE_TIMEOUT
