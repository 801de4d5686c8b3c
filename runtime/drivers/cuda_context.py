"""CUDA's driver API: its errors, a card's primary context, and waiting for our one stream."""

import contextlib
import ctypes
import os
import time
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from samebits.ir import interrupts
from samebits.ir.errors import DeviceError, Error, TooLargeError, UnavailableError
from samebits.ir.extras import install_hint

Result = TypeVar("Result")

# CU_STREAM_LEGACY. A setting of cuda-bindings makes 0 mean another stream in each thread.
STREAM = 1
_NOT_READY = 600
_DISABLE_TIMING = 2
_OLDEST_DRIVER = 13000
# Waking from a sleep takes longer than many kernels, so a wait first polls for this many seconds.
_POLLING = 2e-3
# After that it naps for this share of the time so far. The driver's own waits ignore Ctrl-C.
_NAP = 1 / 256
_MOST_MARKS = 8
_NEWER_DRIVER = "install NVIDIA's driver (580 or later)"
_SPAWN = "start child processes with multiprocessing's spawn method"
_STICKY = """
    ASSERT CONTAINED EXTERNAL_DEVICE HARDWARE_STACK_ERROR ILLEGAL_ADDRESS ILLEGAL_INSTRUCTION
    INVALID_ADDRESS_SPACE INVALID_PC LAUNCH_FAILED LAUNCH_TIMEOUT MISALIGNED_ADDRESS
    MPS_CLIENT_TERMINATED TENSOR_MEMORY_LEAK
""".split()
_HINTS = {
    **dict.fromkeys(_STICKY, "CUDA refuses all further work in this process, so start another"),
    "NOT_INITIALIZED": f"if another library used CUDA before a fork, {_SPAWN}",
    "UNSUPPORTED_PTX_VERSION": "the driver is older than NVRTC, so update the driver",
    "SYSTEM_DRIVER_MISMATCH": "the driver was updated while it was loaded, so restart the machine",
}
_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


def _hint(status: Any) -> str | None:
    return _HINTS.get(status.name.removeprefix("CUDA_ERROR_"))


def _bindings() -> Any:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        hint = f"{_NEWER_DRIVER}, and {install_hint('cuda')}"
        raise UnavailableError("no NVIDIA driver was found", hint=hint) from None
    try:
        from cuda.bindings import driver
    except ImportError:
        hint = install_hint("cuda")
        raise UnavailableError("cuda-bindings is not installed", hint=hint) from None
    return driver


@cache
def api() -> Any:
    driver = _bindings()
    # Merely listing the cards spoils CUDA for a forked child.
    os.register_at_fork(after_in_child=_note_fork)
    (status,) = driver.cuInit(0)
    if int(status):
        hint = _hint(status) or "check that nvidia-smi lists a card, and CUDA_VISIBLE_DEVICES"
        raise UnavailableError(f"the NVIDIA driver gave {status.name}", hint=hint)
    if (version := int(driver.cuDriverGetVersion()[1])) < _OLDEST_DRIVER:
        message = f"the NVIDIA driver is for CUDA {spell_version(version)}, and 13.0 is needed"
        raise UnavailableError(message, hint=_NEWER_DRIVER)
    return driver


def spell_version(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _failure(name: str, status: Any) -> Error:
    kind = TooLargeError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else DeviceError
    return kind(f"{name} failed with {status.name}", hint=_hint(status))


def call(name: str, *args: Any) -> Any:
    if _is_forked:
        raise DeviceError("CUDA cannot be used after a fork", hint=_SPAWN)
    status, *results = getattr(api(), name)(*args)
    if int(status):
        raise _failure(name, status)
    return results[0] if len(results) == 1 else results


def _is_done(query: str, handle: Any) -> bool:
    (status,) = getattr(api(), query)(handle)
    if (code := int(status)) and code != _NOT_READY:
        raise _failure("a kernel or a copy", status)
    return not code


def _new_mark() -> Any:
    event = call("cuEventCreate", _DISABLE_TIMING)
    call("cuEventRecord", event, STREAM)
    return event


def _wait_for(event: Any, started: float) -> None:
    try:
        while not _is_done("cuEventQuery", event):
            if (waited := time.perf_counter() - started) > _POLLING:
                interrupts.check()
                time.sleep(min(waited * _NAP, interrupts.PATIENCE))
    finally:
        api().cuEventDestroy(event)


def _synchronize() -> None:
    started = time.perf_counter()
    while not _is_done("cuStreamQuery", STREAM):
        # Other threads may keep the stream busy for ever.
        if time.perf_counter() - started > _POLLING:
            _wait_for(_new_mark(), started)
            return


def _free(name: str, handle: Any) -> None:
    """The driver does not promise to wait for the kernels that use what it frees."""
    call("cuStreamSynchronize", STREAM)
    call(name, handle)


class Context:
    """A card's primary context, which it shares with other libraries."""

    def __init__(self, card: Any, is_first: bool):
        self._handle = call("cuDevicePrimaryCtxRetain", card)
        self._number, self._is_first = int(self._handle), is_first
        self._marks: deque[Any] = deque()

    def run(self, work: Callable[..., Result], *args: Any) -> Result:
        """Other libraries take the thread's context for their current card, so it must stay."""
        current = int(call("cuCtxGetCurrent"))
        if current == self._number:
            return work(*args)
        # With none, they would choose the first card too.
        if not current and self._is_first:
            call("cuCtxSetCurrent", self._handle)
            return work(*args)
        call("cuCtxPushCurrent", self._handle)
        try:
            return work(*args)
        finally:
            api().cuCtxPopCurrent()

    def synchronize(self) -> None:
        self.run(_synchronize)

    def keep_pace(self) -> None:
        """Follows each long launch. Ctrl-C cannot take back what is queued, so that is little."""
        self._marks.append(self.run(_new_mark))
        if len(self._marks) > _MOST_MARKS:
            self.run(_wait_for, self._marks.popleft(), time.perf_counter())

    def discard(self, name: str, handle: Any, waits: bool = True) -> None:
        """Frees a resource. A finalizer has nobody to tell if that fails."""
        with contextlib.suppress(Error):
            self.run(_free if waits else call, name, handle)
