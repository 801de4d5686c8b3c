"""Builds a design's kernel as a library for the host, with UBSan and our own vector header."""

import platform
import tempfile
from collections.abc import Mapping
from pathlib import Path

from samebits.codegen.aie.folders import design_name, packaged
from samebits.codegen.tools import host_compiler, run_tool

_FLAGS = (
    *("-x", "c++", "-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-w"),
    # The harness has the sanitizer's handlers, so its library is left out.
    *("-fsanitize=undefined", "-fno-sanitize=vptr", "-fno-exceptions", "-nodefaultlibs"),
)


def toolchain() -> str:
    headers = map(packaged, ("host_api.h", "harness.h"))
    return "\n".join([f"{host_compiler()[1]}, on {platform.machine()}", *_FLAGS, *headers])


def build(files: Mapping[str, str]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        header, library = Path(folder, "aie_api", "aie.hpp"), Path(folder, "kernel.so")
        header.parent.mkdir()
        header.write_text(packaged("host_api.h"))
        options = (f"-I{folder}", f"-DENTRY={design_name(files)}", "-", "-o", str(library), "-lc")
        source = files["kernel.cc"] + packaged("harness.h")
        run_tool("the C++ compiler", [host_compiler()[0], *_FLAGS, *options], source)
        return {"design.py": files["design.py"].encode(), "kernel.so": library.read_bytes()}
