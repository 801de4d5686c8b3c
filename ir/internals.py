"""Marks the members of a public class that other modules of ours use, and users may not."""

from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def internal(*names: str) -> Callable[[Class], Class]:
    """
    Keeps these out of `dir`, and so out of completion, the reference and the frozen interface.

    >>> Box = internal("lid")(type("Box", (), {"lid": 1, "size": 2}))
    >>> [name for name in dir(Box()) if not name.startswith("_")]
    ['size']
    """

    def mark(cls: Any) -> Any:
        cls._internal = frozenset(names) | getattr(cls, "_internal", frozenset())
        cls.__dir__ = lambda self: set(object.__dir__(self)) - self._internal
        return cls

    return mark
