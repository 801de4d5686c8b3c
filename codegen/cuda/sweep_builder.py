"""Compiles one specialised kernel in a process of its own. It imports little, to start fast."""

from samebits.codegen.cuda import emulation, nvrtc


def build(text: str, arch: str) -> bytes:
    if arch.startswith(emulation.ARCH_PREFIX):
        return emulation.build_library(text)
    return nvrtc.compile_source(text, arch)
