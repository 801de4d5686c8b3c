"""Runs designs on a real NPU, through XRT's Python module."""

import ctypes
import errno
import importlib
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from samebits.codegen.aie.folders import Built
from samebits.codegen.backend import Backend
from samebits.codegen.program import Target
from samebits.ir.errors import DeviceError, UnavailableError
from samebits.ir.types import I32, U8, Data
from samebits.runtime.drivers.aie.device import AieDevice
from samebits.runtime.drivers.aie.sysfs import Npu
from samebits.runtime.drivers.forks import refuse_fork

# The kernel's arguments are an opcode, the instructions and their length, and then the buffers.
_RUN_INSTRUCTIONS = 3
_INSTRUCTIONS, _FIRST_BUFFER = 1, 3
# A run takes milliseconds, and the driver itself gives up on one after two seconds.
_TIMEOUT_MS = 10_000
# How long a run that nobody waits for any more is given to end.
_GRACE_SECONDS = 0.25
_ENDINGS = ("COMPLETED", "ERROR", "ABORT", "TIMEOUT")
# npu1 has six contexts, for all processes together.
_MOST_CONTEXTS = 3
_XRT_HINT = "see that `xrt-smi examine` lists the NPU, and that `ulimit -l` is unlimited"


def _pyxrt() -> Any:
    try:
        return importlib.import_module("pyxrt")
    except ImportError as error:
        hint = "install python3-xrt and libxrt-npu2, and use a virtualenv that sees system packages"
        raise UnavailableError(f"pyxrt cannot be imported: {error}", hint=hint) from None


class _Context:
    """A design on the NPU, with its buffers."""

    def __init__(self, xrt: Any, device: Any, design: Built, sizes: tuple[int, int]):
        self._xrt = xrt
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "final.xclbin")
            path.write_bytes(design.files[path.name])
            xclbin = xrt.xclbin(str(path))
        names = [kernel.get_name() for kernel in xclbin.get_kernels()]
        if not (name := next((name for name in names if name.startswith("MLIR_AIE")), None)):
            raise DeviceError(f"the xclbin of {design.name} has no kernel MLIR_AIE, only {names}")
        device.register_xclbin(xclbin)
        self._context = xrt.hw_context(device, xclbin.get_uuid())
        self._kernel = xrt.kernel(self._context, name)

        def allocate(nbytes: int, flags: Any, argument: int) -> Any:
            return xrt.bo(device, nbytes, flags, self._kernel.group_id(argument))

        instructions = np.frombuffer(design.files["insts.bin"], U8)
        self._instructions = allocate(len(instructions), xrt.bo.cacheable, _INSTRUCTIONS)
        self._send(self._instructions, instructions)
        self._source, self._sink = (
            allocate(4 * words, xrt.bo.host_only, argument)
            for argument, words in enumerate(sizes, _FIRST_BUFFER)
        )
        self._run = xrt.run(self._kernel)
        length, buffers = len(instructions) // 4, (self._source, self._sink)
        for number, value in enumerate((_RUN_INSTRUCTIONS, self._instructions, length, *buffers)):
            self._run.set_arg(number, value)

    def _send(self, buffer: Any, data: Data) -> None:
        np.frombuffer(buffer.map(), data.dtype, len(data))[:] = data
        buffer.sync(self._xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)

    def _wait(self) -> Any:
        while True:
            try:
                return self._run.wait(_TIMEOUT_MS)
            except RuntimeError as error:
                # Any signal that Python handles ends the wait, and XRT does not take it up again.
                if os.strerror(errno.EINTR) not in str(error):
                    raise

    def _ends_soon(self) -> bool:
        endings = [getattr(self._xrt.ert_cmd_state, f"ERT_CMD_STATE_{name}") for name in _ENDINGS]
        deadline = time.monotonic() + _GRACE_SECONDS
        while not (has_ended := self._run.state() in endings) and time.monotonic() < deadline:
            time.sleep(0.001)
        return has_ended

    def _start_and_wait(self) -> Any:
        """
        XRT aborts the process if a run is freed before it has ended, even as Python exits.

        So this holds a reference that nothing else can drop, and for ever if the run is stuck.
        """
        reference = ctypes.py_object(self)
        ctypes.pythonapi.Py_IncRef(reference)
        was_refused = False
        try:
            try:
                self._run.start()
            except RuntimeError:
                was_refused = True
                raise
            return self._wait()
        finally:
            if was_refused or self._ends_soon():
                ctypes.pythonapi.Py_DecRef(reference)

    def run(self, source: Data, words: int) -> Data:
        xrt = self._xrt
        self._send(self._source, source)
        state = self._start_and_wait()
        if state == xrt.ert_cmd_state.ERT_CMD_STATE_TIMEOUT:
            raise DeviceError("the NPU timed out", hint="`dmesg` has the driver's side of it")
        if state != xrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED:
            raise DeviceError(f"the NPU ended a run in the state {state}", hint=_XRT_HINT)
        self._sink.sync(xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE)
        return np.frombuffer(self._sink.map(), I32, words).copy()


class XrtDevice(AieDevice):
    def __init__(self, npu: Npu, target: Target, backend: Backend):
        super().__init__(npu.generation)
        if not os.access(npu.node, os.R_OK | os.W_OK):
            hint = "join the group that owns it, which is usually render"
            raise UnavailableError(f"{npu.node} cannot be opened for writing", hint=hint)
        self._xrt, self.target, self._opener = _pyxrt(), target, os.getpid()
        packages = backend.toolchain(target).splitlines()[0]
        try:
            # By address, as XRT numbers its other cards too.
            self._device = self._xrt.device(npu.address)
        except RuntimeError as error:
            raise DeviceError(f"XRT cannot open {npu.address}: {error}", hint=_XRT_HINT) from None
        self.description = f"AMD {npu.model} NPU ({npu.generation}, {self.cores} cores), {packages}"
        self.driver = f"amdxdna on Linux {os.uname().release}, firmware {npu.firmware}, pyxrt"
        # The one that was used last comes last.
        self._contexts: dict[str, _Context] = {}

    def run_design(self, design: Built, source: Data, words: int) -> Data:
        # A child would share its buffers with the parent, and could read the parent's answers.
        refuse_fork(self.name, self._opener)
        # A context that fails is not put back, since its cores may be stuck in mid-stream.
        context = self._contexts.pop(design.name, None)
        if len(self._contexts) >= _MOST_CONTEXTS:
            del self._contexts[next(iter(self._contexts))]
        try:
            context = context or _Context(self._xrt, self._device, design, (len(source), words))
            sink = context.run(source, words)
        except DeviceError:
            raise
        except (RuntimeError, MemoryError) as error:
            message = f"XRT failed on the design {design.name}: {error}"
            raise DeviceError(message, hint=_XRT_HINT) from None
        self._contexts[design.name] = context
        return sink
