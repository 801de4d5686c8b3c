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
ert_cmd_state = Enum("State", "ERT_CMD_STATE_COMPLETED ERT_CMD_STATE_TIMEOUT ERT_CMD_STATE_ERROR")

# The generation at each PCI address.
cards = {}
fault = None
contexts = weakref.WeakSet()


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

    def __call__(self, opcode, instructions, length, source, sink):
        assert (opcode, length, instructions.words.tobytes()) == (3, 3, b"0123456789ab")
        roles = [buffer.role for buffer in (instructions, source, sink)]
        assert roles == [("cacheable", 101), ("host_only", 103), ("host_only", 104)]
        if fault in (None, "wrong"):
            self.context.array.run([source.words, sink.words])
        if fault == "wrong":
            sink.words[16] ^= 1
        state = {"timeout": "TIMEOUT", "error": "ERROR"}.get(fault, "COMPLETED")
        return SimpleNamespace(wait=lambda milliseconds: ert_cmd_state[f"ERT_CMD_STATE_{state}"])
