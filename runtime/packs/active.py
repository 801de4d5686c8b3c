"""The pack whose binaries serve the work that is running. This module is cheap to import."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from samebits.ir.errors import MismatchError

if TYPE_CHECKING:
    from samebits.runtime.packs.shelf import Shelf

SHELF: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


class SelfTestError(MismatchError):
    """A pack's binary gave a wrong answer. That refuses the pack, and not the device."""
