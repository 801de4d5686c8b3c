"""Which builds a target's name stands for in a pack, and which of them a device can run."""

import importlib
import platform
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from blake3 import blake3

from samebits.codegen.cuda import emulation, nvrtc
from samebits.codegen.iree.processors import PROCESSORS, host_processors
from samebits.codegen.program import Target
from samebits.ir.errors import TraceError, UnavailableError, UnsupportedError
from samebits.runtime.plugins import EMULATED, Name
from samebits.runtime.targets import target_named

_FAMILIES = ("cpu", "cuda", "vulkan", "metal")
# Machine code for Ampere, Ada and Hopper, and PTX that the driver compiles for later cards.
_CARDS = ("sm_80", "sm_90", "compute_80")
_CARD = re.compile("(sm|compute)_([0-9]{2,3})")
_LAYERS = ("ir", "passes", "codegen", "runtime")
_SOURCES = (".py", ".cu", ".cuh", ".h")


def release() -> str:
    return str(importlib.import_module("samebits").__version__)


@cache
def code_digest() -> str:
    """Of the source that writes and runs a schedule. Binaries suit only the same source."""
    # The files may be those of an upgrade that came after this process had started.
    hasher, package = blake3(release().encode()), Path(__file__).parents[2]
    for layer in _LAYERS:
        for path in sorted((package / layer).rglob("[!.]*")):
            if path.suffix in _SOURCES:
                content = path.read_bytes()
                hasher.update(f"{path.relative_to(package).as_posix()} {len(content)} ".encode())
                hasher.update(content)
    return hasher.hexdigest()


def _archs(name: Name, usual: str) -> Iterable[str]:
    if name.family == "cpu" and not name.variant:
        return [arch for arch, one in PROCESSORS.items() if one.triple == PROCESSORS[usual].triple]
    if name.family == "cuda" and name.variant == EMULATED:
        return [emulation.ARCH_PREFIX + platform.machine()]
    return (
        [name.variant] if _CARD.fullmatch(name.variant) else _CARDS if usual == "sm_90" else [usual]
    )


def _builds(text: object) -> list[Target]:
    if text == "interpreter":
        return []
    if not isinstance(text, str):
        raise TraceError(f"a target is a name such as 'cpu' or 'cuda', got {text!r}")
    name = Name.parse(text)
    is_card = name.family == "cuda" and _CARD.fullmatch(name.variant)
    target = target_named(str(name._replace(variant="")) if is_card else text)
    if name.family not in _FAMILIES:
        raise UnsupportedError(
            f"a pack holds binaries for {', '.join(_FAMILIES)}, and not for {name.family}",
            hint=f"leave the target out: on {name.family}, any pack is built from its IR",
        )
    return [replace(target, arch=arch) for arch in _archs(name, target.arch)]


def default_names() -> list[str]:
    try:
        nvrtc.version()
    except UnavailableError:
        return ["cpu"]
    return ["cpu", "cuda"]


def targets_named(names: object) -> list[Target]:
    """None stands for cpu, and for cuda too if NVRTC is installed."""
    names = default_names() if names is None else names
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return list(dict.fromkeys(target for name in listed for target in _builds(name)))


def _card_rank(built: str, own: str) -> int | None:
    """Machine code runs on later cards of its own generation, and PTX on all later cards."""
    code, card = _CARD.fullmatch(built), _CARD.fullmatch(own)
    if not code or not card or (gap := int(card[2]) - int(code[2])) < 0:
        return None
    if code[1] == "compute":
        return 10 + gap
    return gap if int(card[2]) // 10 == int(code[2]) // 10 else None


def rank(built: Target, own: Target) -> int | None:
    """None if a device of the target `own` cannot run the build. Lower is better."""
    if built.backend != own.backend:
        return None
    if built.arch == own.arch:
        return 0
    if own.backend == "iree":
        usable = host_processors()
        return usable.index(built.arch) if built.arch in usable else None
    return _card_rank(built.arch, own.arch)


def optional_types(target: Target) -> tuple[str, ...]:
    """The `may_withhold` of the devices of a target."""
    if Name.parse(target.backend).family in ("iree", "cuda"):
        return ()
    from samebits.runtime.drivers.gpu.device import GpuDevice

    return GpuDevice.may_withhold
