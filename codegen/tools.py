"""Runs outside compilers."""

import shutil
import subprocess
from collections.abc import Sequence
from functools import cache

from samebits.ir.errors import BuildError, UnavailableError

_LOG_LINES = 12


def build_error(tool: str, log: str) -> BuildError:
    lines = [line[:200] for line in log.strip().splitlines()[:_LOG_LINES]]
    return BuildError("\n".join([f"{tool} failed", *lines]))


def run_tool(name: str, command: Sequence[str], source: str) -> bytes:
    """Feeds `source` to the command, and gives its output."""
    try:
        done = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    except OSError as error:
        raise BuildError(f"cannot start {name}: {error.strerror}") from None
    if done.returncode < 0:
        raise BuildError(f"{name} was killed by signal {-done.returncode}")
    if done.returncode:
        raise build_error(name, done.stderr.decode(errors="replace"))
    return done.stdout


@cache
def host_compiler() -> tuple[str, str]:
    """The C++ compiler's path, and the first line of its version."""
    for name in ("c++", "g++", "clang++"):
        if path := shutil.which(name):
            return path, run_tool(name, [path, "--version"], "").decode().splitlines()[0]
    raise UnavailableError("no C++ compiler was found", hint="install g++ or clang++")
