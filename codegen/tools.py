"""Runs outside compilers."""

import os
import shlex
import shutil
import signal
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir

from samebits.ir import interrupts
from samebits.ir.errors import BuildError, UnavailableError

_LOG_LINES = 12
_FROM_OUTSIDE = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


def build_error(tool: str, log: str) -> BuildError:
    lines = [line[:200] for line in log.strip().splitlines()[:_LOG_LINES]]
    return BuildError("\n".join([f"{tool} failed", *lines]))


def _with_descendants(first: int) -> list[int]:
    """Compilers start linkers and the like. Only Linux lists them."""
    children = defaultdict(list)
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent = (path / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(path.name))
    family = [first]
    for process in family:
        family += children.pop(process, [])
    return family


def _kill(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        # It must start nothing more while its children are looked for.
        child.send_signal(signal.SIGSTOP)
        try:
            for process in _with_descendants(child.pid)[1:]:
                with suppress(OSError):
                    os.kill(process, signal.SIGKILL)
        finally:
            child.kill()


def run_process(command: Sequence[str], source: str = "") -> subprocess.CompletedProcess[bytes]:
    """If the wait is interrupted, no process and no temporary file is left."""
    # IREE hands the paths of its temporary files to a shell, unquoted.
    parent = None if shlex.quote(gettempdir()) == gettempdir() else "/tmp"
    scratch = TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
    # With a pipe for its input, a fork in another thread would keep it from ever seeing the end.
    with scratch as folder, TemporaryFile() as given:
        given.write(source.encode())
        given.seek(0)
        pipe, environment = subprocess.PIPE, os.environ | {"TMPDIR": folder}
        with subprocess.Popen(
            command, stdin=given, stdout=pipe, stderr=pipe, env=environment
        ) as child:
            try:
                while True:
                    with suppress(subprocess.TimeoutExpired):
                        output, log = child.communicate(timeout=interrupts.PATIENCE)
                        return subprocess.CompletedProcess(command, child.returncode, output, log)
                    interrupts.check()
            finally:
                _kill(child)


def run_tool(name: str, command: Sequence[str], source: str) -> bytes:
    """Feeds `source` to the command, and gives its output."""
    try:
        done = run_process(command, source)
        # A Ctrl-C that was meant for other work reaches it too, and so may a shortage of memory.
        if -done.returncode in _FROM_OUTSIDE:
            interrupts.check()
            done = run_process(command, source)
    except OSError as error:
        raise BuildError(f"cannot start {name}: {error.strerror}") from None
    if done.returncode < 0:
        hint = "the system may be short of memory" if done.returncode == -signal.SIGKILL else None
        raise BuildError(f"{name} was killed by signal {-done.returncode}", hint=hint)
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
