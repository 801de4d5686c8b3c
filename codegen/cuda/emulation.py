"""Builds CUDA source as a library for the host, behind `shim.h`."""

import re
import tempfile
from pathlib import Path

from samebits.codegen.tools import host_compiler, run_tool

ARCH_PREFIX = "emulated-"
_FLAGS = (
    *("-x", "c++", "-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-w"),
    "-fno-strict-aliasing",
    # The shim's intrinsics are plain operators, which a processor with fma would contract.
    "-ffp-contract=off",
    # A fortified longjmp refuses to change stacks.
    "-U_FORTIFY_SOURCE",
)
_KERNEL = re.compile(r"__global__ void __launch_bounds__\(.*?\) (\w+)\(")


def _shim() -> str:
    return Path(__file__).with_name("shim.h").read_text()


def toolchain() -> str:
    return "\n".join([host_compiler()[1], *_FLAGS, _shim()])


def build_library(text: str) -> bytes:
    exports = [
        f"EXPORT({name}, {f'{name}_parts::' if f'namespace {name}_parts' in text else ''}{name})"
        for name in _KERNEL.findall(text)
    ]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = [host_compiler()[0], *_FLAGS, "-", "-o", str(library)]
        run_tool("the C++ compiler", command, "\n".join([_shim(), text, *exports, ""]))
        return library.read_bytes()
