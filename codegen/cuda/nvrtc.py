"""Compiles CUDA C++ with NVRTC, which needs neither a toolkit nor a GPU."""

import ctypes
import re
import threading
from concurrent.futures import Future, wait
from functools import cache
from typing import Any

from samebits.codegen.tools import build_error
from samebits.ir import interrupts
from samebits.ir.errors import BuildError, UnavailableError, UnsupportedError
from samebits.ir.extras import install_hint

# The source rounds explicitly, so these only keep it so if a user's pass adds plain arithmetic.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false")
# Of one multiprocessor, on every card since Maxwell.
_REGISTERS = 1 << 16


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        raise UnavailableError("NVRTC is not installed", hint=install_hint("cuda")) from None
    return nvrtc


def _call(name: str, *args: Any) -> list[Any]:
    status, *results = getattr(_library(), name)(*args)
    if int(status):
        raise BuildError(f"{name} failed with {status.name}")
    return list(results)


def version() -> str:
    return ".".join(map(str, _call("nvrtcVersion")))


def architecture(capability: int) -> str:
    """Native code for a card that NVRTC knows. Otherwise PTX, which the driver compiles."""
    (known,) = _call("nvrtcGetSupportedArchs")
    older = [candidate for candidate in known if candidate <= capability]
    if not older:
        raise UnsupportedError(
            f"compute capability {capability / 10} is older than NVRTC {version()} supports"
        )
    return f"sm_{capability}" if capability in known else f"compute_{max(older)}"


def buildable(arch: str) -> str:
    """What NVRTC can make for a card's own `arch`."""
    return architecture(int(arch[3:])) if arch.startswith("sm_") else arch


def limit_registers(text: str, threads: int, registers: int) -> str:
    """
    Launch bounds override NVRTC's option for this, so the limit is said through them.

    >>> limit_registers("void __launch_bounds__(512, 2) f()", 256, 80)
    'void __launch_bounds__(256, 3) f()'
    """
    blocks = max(1, _REGISTERS // (threads * registers))
    return re.sub(r"__launch_bounds__\(.*?\)", f"__launch_bounds__({threads}, {blocks})", text)


def _compile_or_cancel(text: str, arch: str, cancelled: ctypes.Array[ctypes.c_char]) -> bytes:
    (program,) = _call("nvrtcCreateProgram", text.encode(), b"samebits.cu", 0, [], [])

    def fetch(what: str) -> bytes:
        buffer = bytearray(_call(f"nvrtcGet{what}Size", program)[0])
        _call(f"nvrtcGet{what}", program, buffer)
        return bytes(buffer)

    try:
        # NVRTC asks a C function whether to stop. This one reads our digit, and needs no GIL.
        asking = ctypes.cast(ctypes.CDLL(None).atoi, ctypes.c_void_p).value
        _call("nvrtcSetFlowCallback", program, asking, ctypes.addressof(cancelled))
        options = [option.encode() for option in (f"--gpu-architecture={arch}", *OPTIONS)]
        (status,) = _library().nvrtcCompileProgram(program, len(options), options)
        if int(status):
            log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
            raise build_error("NVRTC", log or status.name)
        return fetch("CUBIN" if arch.startswith("sm_") else "PTX")
    finally:
        _call("nvrtcDestroyProgram", program)


def compile_source(text: str, arch: str) -> bytes:
    """Another thread compiles, so that this one can be interrupted."""
    cancelled, done = ctypes.create_string_buffer(b"0"), Future[bytes]()

    def work() -> None:
        try:
            done.set_result(_compile_or_cancel(text, buildable(arch), cancelled))
        except BaseException as error:
            done.set_exception(error)

    try:
        try:
            threading.Thread(target=work, daemon=False).start()
        except RuntimeError:
            # No thread can start while Python is exiting.
            work()
        while not wait([done], interrupts.PATIENCE).done:
            interrupts.check()
        return done.result()
    finally:
        cancelled.value = b"1"
