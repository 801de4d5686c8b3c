"""Builds a design with mlir-aie, by running the folder's own script."""

import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from samebits.codegen.aie.folders import packaged
from samebits.codegen.tools import run_process
from samebits.ir.errors import BuildError, UnavailableError

_OUTPUTS = ("final.xclbin", "insts.bin")
_LOG_LINES = 15
_INSTALL = (
    "install mlir-aie as docs/aie.md says, or set SAMEBITS_AIE_PYTHON to a Python that has it"
)


def _script(python: str, folder: str, files: Mapping[str, str], *options: str) -> tuple[int, str]:
    """Its exit status and its output."""
    for name, text in files.items():
        Path(folder, name).write_text(text)
    command = [python, str(Path(folder, "build.py")), *options]
    try:
        done = run_process(command)
    except OSError as error:
        raise UnavailableError(f"cannot start {python}: {error.strerror}", hint=_INSTALL) from None
    output = done.stdout + done.stderr if done.returncode else done.stdout
    return done.returncode, output.decode(errors="replace").strip()


def _end_of(log: str) -> str:
    return "\n".join(line[:200] for line in log.splitlines()[-_LOG_LINES:])


@cache
def versions(python: str) -> str:
    """The first line names the packages."""
    with tempfile.TemporaryDirectory() as folder:
        status, output = _script(python, folder, {"build.py": packaged("build.py")}, "--versions")
    if status or not output:
        raise UnavailableError(_end_of(output) or f"{python} did not run the script", hint=_INSTALL)
    return output


def build(files: Mapping[str, str], python: str, scalar: bool) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        status, log = _script(python, folder, files, *["--scalar"] * scalar)
        if status:
            hint = "SAMEBITS_DUMP=dir keeps the design, and SAMEBITS_AIE_SCALAR=1 avoids vectors"
            raise BuildError(f"mlir-aie failed, and its log ends:\n{_end_of(log)}", hint=hint)
        paths = {name: Path(folder, name) for name in _OUTPUTS}
        for name, path in paths.items():
            if not path.is_file() or not path.stat().st_size:
                raise BuildError(f"mlir-aie reported success, but wrote no {name}")
        return {name: path.read_bytes() for name, path in paths.items()}
