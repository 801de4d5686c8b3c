"""Digests of the code that is running, for cache keys that no edit can leave stale."""

import importlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from functools import cache
from types import FunctionType
from typing import Any

from blake3 import blake3

_DEEPEST = 8
# `import samebits` loads this module. A file that is newer may not be what is in memory.
_IMPORTED_AT = time.time()


class _Unknowable(Exception):
    """The files on disk do not tell what the code in memory does."""


def _files(path: str) -> Iterator[str]:
    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
        if entry.name != "__pycache__" and not entry.name.startswith("."):
            yield from _files(entry.path) if entry.is_dir() else [entry.path]


@cache
def source_digest(package: str) -> str | None:
    """
    Covers every file of a package.

    None if one was written after samebits was imported, or if it is no package: the other files of
    a loose script could be anywhere.
    """
    hasher = blake3()
    try:
        roots = [*getattr(importlib.import_module(package), "__path__", ())]
        for root in roots:
            for path in _files(root):
                with open(path, "rb", buffering=0) as file:
                    content = file.readall()
                    if os.fstat(file.fileno()).st_mtime > _IMPORTED_AT:
                        return None
                hasher.update(os.fsencode(f"{path[len(root) :]} {len(content)} ")).update(content)
    except (ImportError, OSError):
        return None
    return hasher.hexdigest() if roots else None


def _describe_code(code: type | FunctionType) -> tuple[str | None, ...]:
    package, digest = code.__module__.partition(".")[0], None
    is_known = package in sys.stdlib_module_names or package in ("samebits", "xdsl")
    # What a function has made may close over anything.
    if "<" in code.__qualname__ or not (is_known or (digest := source_digest(package))):
        raise _Unknowable
    return code.__module__, code.__qualname__, digest


def _describe(value: Any, depth: int) -> Any:
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    if isinstance(value, type):
        return [*map(_describe_code, value.__mro__)]
    if isinstance(value, FunctionType) and not value.__closure__:
        return _describe_code(value)
    if depth > _DEEPEST or callable(value):
        raise _Unknowable
    if isinstance(value, tuple | list):
        parts = [*value]
    elif isinstance(value, Mapping):
        parts = [*value.items()]
    elif hasattr(value, "__dict__") and not getattr(value, "__slots__", ()):
        parts = [*vars(value).items()]
    else:
        raise _Unknowable
    return [_describe(type(value), depth), [_describe(part, depth + 1) for part in parts]]


def fingerprint(*objects: Any) -> str | None:
    """
    Covers the compiler, the objects' fields, and the packages that define their classes.

    None if that would not pin down what they do, as when one holds a closure.
    """
    layers = [
        source_digest(f"samebits.{layer}") for layer in ("ir", "passes", "codegen", "runtime")
    ]
    try:
        return repr([layers, _describe(objects, 0)]) if all(layers) else None
    except _Unknowable:
        return None
