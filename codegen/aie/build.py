"""
Builds the design in this folder into final.xclbin and insts.bin. It needs no NPU.

Run it with a Python that has mlir-aie 1.4 and Peano, and with XRT's xclbinutil on the PATH.
"""

import argparse
import importlib
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
PROCESSORS = {"npu1": "aie2", "npu2": "aie2p"}
FLAGS = (
    *("-std=c++20", "-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"),
    # Without it, aiecc cannot see that the stack overflows into the objects.
    "-fstack-size-section",
    # Without it, the vector API includes a header that only Vitis has.
    "-D__AIE_API_AIE_ADF_HPP__",
    *("-Wno-parentheses", "-Wno-attributes", "-Wno-macro-redefined", "-Wno-empty-body"),
)


def run(*command: str) -> str:
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}{Path(command[0]).name} exited with {done.returncode}")
    return done.stdout


def versions(config: Any) -> str:
    """The packages' versions, and the tools' own in case they were built from source."""
    lines = []
    for package in ("mlir-aie", "llvm-aie"):
        found = [one.version for one in metadata.distributions(name=package)]
        lines.append(f"{package} {found[0] if found else 'without a wheel'}")
    tools = (run(tool, "--version") for tool in (config.aiecc_path(), config.peano_cxx_path()))
    return "\n".join([", ".join(lines), *map(str.strip, tools)])


def build(config: Any, scalar: bool) -> None:
    design = run(sys.executable, "design.py")
    if not (device := re.search(r"aie\.device\((npu[12])", design)):
        sys.exit("design.py printed no design for npu1 or npu2")
    (FOLDER / "design.mlir").write_text(design)
    run(
        *(config.peano_cxx_path(), "kernel.cc", "-c", "-o", "kernel.o", *FLAGS),
        f"--target={PROCESSORS[device[1]]}-none-unknown-elf",
        f"-I{config.cxx_header_path()}",
        *["-DSAMEBITS_SCALAR"] * scalar,
    )
    # Release 1.4.0 uses the Chess compiler unless told not to, and later ones lack these flags.
    prefers_chess = "--no-xchesscc" in run(config.aiecc_path(), "--help")
    run(
        *(config.aiecc_path(), "design.mlir", f"--peano={config.peano_install_dir()}"),
        *("--get-xclbin", "--xclbin-name=final.xclbin"),
        *("--get-npu-insts", "--npu-insts-name=insts.bin"),
        *["--no-xchesscc", "--no-xbridge"] * prefers_chess,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scalar", action="store_true", help="build without the vector API")
    parser.add_argument("--versions", action="store_true", help="only name the toolchain")
    options = parser.parse_args()
    try:
        config = importlib.import_module("aie.utils.config")
        if options.versions:
            print(versions(config))
        else:
            build(config, options.scalar)
    except ImportError as error:
        sys.exit(f"{sys.executable} has no mlir-aie: {error}")
    except (AttributeError, OSError, RuntimeError) as error:
        sys.exit(f"mlir-aie 1.4 or Peano is incomplete: {error}")


if __name__ == "__main__":
    main()
