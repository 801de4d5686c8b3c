"""
Knows which arrays would share memory in NumPy.

Ours share none, so after a write the others hold values that NumPy would have changed. They
become stale, and reading one raises.
"""

from __future__ import annotations

import weakref

import numpy as np
from numpy.lib.stride_tricks import as_strided

from samebits.frontend.graph import caller
from samebits.ir.errors import Place, TraceError
from samebits.ir.layouts import Layout

_OVERLAP_STEPS = 10_000
_ORIGIN = np.zeros(1, np.uint8)
_NO_KEY = object()


def _overlap(a: Layout | None, b: Layout | None) -> bool:
    """None stands for a whole array. It errs only toward True."""
    if a is None or b is None:
        return True
    # NumPy answers from addresses alone, so these arrays are never read.
    first, second = (
        as_strided(as_strided(_ORIGIN, (2,), (w.offset,))[1:], w.shape, w.strides) for w in (a, b)
    )
    try:
        return bool(np.shares_memory(first, second, _OVERLAP_STEPS))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


class Alias:
    """
    One array's place in its `family`, which it leaves when the array dies.

    A view has the `window` of its `parent` that the index `key` chose. A stale array has the
    place where it was `overwritten`, and the `writer` if there was only one. Parents and writers
    are named by their `token`, so that they are free to die.
    """

    __slots__ = (
        "__weakref__",
        "family",
        "key",
        "overwritten",
        "parent",
        "token",
        "window",
        "writer",
    )

    def __init__(self, parent: Alias | None = None, window: Layout | None = None):
        self.family: set[weakref.ref[Alias]] = set() if parent is None else parent.family
        self.token = weakref.ref(self, self.family.discard)
        self.family.add(self.token)
        self.parent = None if parent is None else parent.token
        self.window = window
        self.key: object = _NO_KEY
        self.overwritten: Place | None = None
        self.writer: weakref.ref[Alias] | None = None

    def others(self) -> list[Alias]:
        members = (token() for token in list(self.family))
        return [member for member in members if member is not None and member is not self]

    def has_base(self) -> bool:
        """Whether this is a view of an array that is still alive."""
        return any(other.parent is None or other.token is self.parent for other in self.others())

    def was_cut(self, parent: Alias, key: object, window: Layout | None) -> bool:
        """Whether this is `parent[key]`."""
        same_part = self.key is key if window is None else self.window == window
        return self.parent is parent.token and same_part

    def wrote(self, window: Layout | None, source: Alias | None = None) -> None:
        """Marks the arrays that would see a write. Its `source` holds those values already."""
        for other in self.others():
            if other.parent is self.token:
                affected = other is not source and _overlap(other.window, window)
            elif other.parent is self.parent:
                affected = _overlap(other.window, self.window)
            else:
                affected = True
            if affected and other.overwritten is None:
                other.overwritten, other.writer = caller(), self.token
            elif affected and other.writer is not self.token:
                other.writer = None

    def stale_error(self) -> TraceError:
        return TraceError(
            f"in NumPy, the write at {self.overwritten} would have changed this array through a "
            "view, but samebits arrays share no memory",
            where=caller(),
            hint="index the base once, as in x[i, j] = v, or give the view its own .copy()",
        )
