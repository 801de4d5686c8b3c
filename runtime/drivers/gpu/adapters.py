"""Finds the GPUs that Vulkan or Metal offers, without loading a driver into this process."""

import platform
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from samebits.codegen.iree.gpu import THREADS
from samebits.ir.errors import UnavailableError
from samebits.runtime import machine
from samebits.runtime.plugins import EMULATED

_LOADER = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(
    sys.platform, "libvulkan.so.1"
)
_PATIENCE = 20
# VkPhysicalDeviceType, the best first. A device of any other type is no GPU.
_GPUS = _DISCRETE, _INTEGRATED, _VIRTUAL = (2, 1, 3)
# Positions are int32.
_LARGEST_BUFFER = 1 << 31
_HINT = "install your GPU's Vulkan driver, or Mesa's lavapipe (Debian's mesa-vulkan-drivers)"


class Adapter(NamedTuple):
    """`twins` counts the devices of the same name that the loader lists before it."""

    name: str
    kind: int
    is_able: bool
    has_float64: bool
    memory: int
    largest_buffer: int
    most_buffers: int
    most_threads: int
    twins: int = 0

    @property
    def provenance(self) -> str:
        return "silicon" if self.kind in _GPUS else EMULATED

    @property
    def description(self) -> str:
        return f"{self.name}{'' if self.kind in _GPUS else ', emulated on the CPU'}, through IREE"


@cache
def _survey() -> list[str] | str:
    """The script's lines, or why there are none."""
    script = Path(__file__).with_name("survey.py")
    command = [sys.executable, "-I", "-S", str(script), _LOADER]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE, check=False
        )
    except subprocess.TimeoutExpired:
        return f"a Vulkan driver gave no answer in {_PATIENCE} s"
    except OSError as error:
        return f"cannot start Python to look for Vulkan's devices: {error.strerror}"
    if done.returncode < 0:
        return f"a Vulkan driver crashed with signal {-done.returncode}"
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"Vulkan did not start: {last.removeprefix('OSError: ')}"
    lines = done.stdout.decode(errors="replace").splitlines()
    return [line for line in lines if line.startswith("device ")]


def adapters() -> list[Adapter]:
    """Vulkan's, with real GPUs first."""
    if isinstance(lines := _survey(), str):
        raise UnavailableError(lines, hint=_HINT)
    found: list[Adapter] = []
    for line in lines:
        _, *numbers, name = line.split(" ", 8)
        kind, is_able, has_float64, memory, largest, buffers, threads = map(int, numbers)
        twins, largest = sum(one.name == name for one in found), min(largest, _LARGEST_BUFFER)
        features = bool(is_able), bool(has_float64)
        found.append(Adapter(name, kind, *features, memory, largest, buffers, threads, twins))
    return sorted(found, key=lambda one: (*_GPUS, one.kind).index(one.kind))


def find_adapter(number: int) -> Adapter:
    if number >= len(found := adapters()):
        raise UnavailableError(f"Vulkan has no device {number}: it lists {len(found)}", hint=_HINT)
    if not (adapter := found[number]).is_able:
        message = f"{adapter.name} lacks Vulkan 1.3, or 8-, 16- or 64-bit integers"
        raise UnavailableError(message, hint=_HINT)
    if adapter.most_threads < THREADS:
        message = f"{adapter.name} has workgroups of {adapter.most_threads} threads, not {THREADS}"
        raise UnavailableError(message, hint="choose another device")
    return adapter


def metal_adapter() -> Adapter:
    """The first GPU, which is taken to share the host's memory."""
    if (system := platform.system()) != "Darwin":
        hint = "`samebits emit --target metal` writes its source on any system"
        raise UnavailableError(f"Metal needs macOS, and this is {system}", hint=hint)
    sizes = machine.free_memory(), 1 << 30, 31, THREADS
    return Adapter("Metal's first GPU", _INTEGRATED, True, False, *sizes)
