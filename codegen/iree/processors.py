"""The processors that can be exact. Older ones lack a fused multiply-add."""

import platform
from typing import NamedTuple

from samebits.ir.errors import UnavailableError

CACHE_LINE = 64


class Processor(NamedTuple):
    triple: str
    cpu: str
    vector_bytes: int

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


PROCESSORS = {
    "avx512": Processor("x86_64-unknown-unknown-eabi-elf", "x86-64-v4", 64),
    "avx2": Processor("x86_64-unknown-unknown-eabi-elf", "x86-64-v3", 32),
    "aarch64": Processor("aarch64-unknown-unknown-eabi-elf", "generic", 32),
}
_X86_FEATURES = {
    "avx512": ("AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"),
    "avx2": ("AVX2", "FMA3", "F16C"),
}


def _features() -> dict[str, bool]:
    # NumPy has asked the processor and the operating system already, on every platform.
    from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

    return dict(__cpu_features__)


def host_processors() -> list[str]:
    """Those whose code this machine runs, the fastest first."""
    machine = platform.machine().lower()
    if machine in ("aarch64", "arm64"):
        return ["aarch64"]
    features = _features() if machine in ("x86_64", "amd64") else {}
    usable = [name for name, needs in _X86_FEATURES.items() if all(map(features.get, needs))]
    if not usable:
        raise UnavailableError(
            f"this {machine} processor has no exact vector arithmetic",
            hint="cpu needs x86-64-v3 (AVX2 and FMA) or AArch64; the interpreter runs anywhere",
        )
    return usable
