"""
Compiles in other processes, at the lowest priority.

A compiler in a thread could not be stopped, and would crash if Python ended under it. These
processes are killed at exit, and nothing waits for them.
"""

import atexit
import contextlib
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from samebits.codegen.program import Target
from samebits.codegen.tools import build_error
from samebits.ir.errors import BuildError
from samebits.runtime import cache
from samebits.runtime.machine import processors
from samebits.runtime.targets import backend_for

_CHILD = """
import importlib, os, sys
os.nice(19)
_, builder, arch, *sys.path = sys.argv
text = sys.stdin.buffer.read().decode()
sys.stdout.buffer.write(importlib.import_module(builder).build(text, arch))
"""


class _Builds:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Future[bytes], Callable[[], str], str, Target]] = deque()
        # By key, those who wait for a binary that is being built.
        self._wanted: dict[str, list[Future[bytes]]] = {}
        self._children: set[subprocess.Popen[bytes]] = set()
        self._threads, self._is_closed = 0, False

    def submit(self, write: Callable[[], str], builder: str, target: Target) -> Future[bytes]:
        future: Future[bytes] = Future()
        with self._lock:
            self._waiting.append((future, write, builder, target))
            if self._threads < max(1, processors() - 1):
                try:
                    threading.Thread(target=self._serve, daemon=True).start()
                    self._threads += 1
                except RuntimeError as error:
                    if not self._threads:
                        self._waiting.pop()[0].set_exception(error)
        return future

    def _serve(self) -> None:
        while True:
            with self._lock:
                if self._is_closed or not self._waiting:
                    self._threads -= 1
                    return
                future, *job = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                self._build(future, *job)  # type: ignore[arg-type]

    def _build(
        self, future: Future[bytes], write: Callable[[], str], builder: str, target: Target
    ) -> None:
        key, futures = "", [future]
        try:
            text = write()
            key = cache.key_of(text, builder, target.arch, backend_for(target).toolchain(target))
            with self._lock:
                if (earlier := self._wanted.setdefault(key, futures)) is not futures:
                    earlier.append(future)
                    return
            binary = cache.fetch(key, partial(self._compile, text, builder, target.arch))
            settle = partial(Future.set_result, result=binary)
        except Exception as error:
            settle = partial(Future.set_exception, exception=error)
        with self._lock:
            self._wanted.pop(key, None)
        for each in futures:
            settle(each)

    def _compile(self, text: str, builder: str, arch: str) -> bytes:
        command, pipe = [sys.executable, "-c", _CHILD, builder, arch, *sys.path], subprocess.PIPE
        with self._lock:
            if self._is_closed or getattr(sys, "frozen", False):
                raise BuildError("no further Python can be started")
            child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
            self._children.add(child)
        binary, log = child.communicate(text.encode())
        self._children.discard(child)
        if child.returncode or not binary:
            raise build_error(builder, log.decode(errors="replace").rpartition("Error: ")[2])
        return binary

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for child in list(self._children):
                with contextlib.suppress(OSError):
                    child.kill()


_builds = _Builds()


def _start_afresh() -> None:
    global _builds
    _builds = _Builds()


def close() -> None:
    """Kills the compilers, for a process that is ending."""
    _builds.close()


atexit.register(close)
os.register_at_fork(after_in_child=_start_afresh)


def build(write: Callable[[], str], builder: str, target: Target) -> Future[bytes]:
    """The binary of the text that `write` gives, from the cache or from that module's `build`."""
    return _builds.submit(write, builder, target)
