"""`compile_mlir`: a user's own MLIR, compiled by IREE. Its bits are outside the promise."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.evaluate import leaf, read
from samebits.frontend.graph import caller
from samebits.ir.errors import BuildError, Place, TraceError, UnavailableError, UnsupportedError
from samebits.ir.types import Data, unsigned_like
from samebits.runtime.evidence import PROBE, Evidence

if TYPE_CHECKING:
    from samebits.runtime.drivers.iree_functions import Functions, Slot

__all__ = ["compile_mlir"]

_DIAGNOSTIC = re.compile(r"^<stdin>:(\d+):(\d+): error: (.*)$", re.MULTILINE)
# Raw modules have no meaning that the interpreter could check.
_UNCHECKED = Evidence("cpu", "silicon", PROBE, {"method": "none"})


def _argument(value: Any, slot: Slot, what: str) -> Data:
    """Python numbers and lists take the slot's dtype. Arrays must have it already."""
    is_typed = hasattr(value, "dtype")
    data = read(asarray(value).node)
    if not is_typed and np.can_cast(data.dtype, slot.dtype, "same_kind"):
        data = read(asarray(value, slot.dtype).node)
    # MLIR's plain integers have no sign.
    if slot.element.startswith("i") and data.dtype == unsigned_like(slot.dtype):
        data = data.view(slot.dtype) if slot.dtype.kind == "i" else data
    shape = slot.shape or ()
    fits = data.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, data.shape))
    if not fits or data.dtype != slot.dtype:
        found = f"{data.dtype.name}{list(data.shape)}"
        raise TraceError(f"{what} must be a {slot.text}, got a {found}", where=caller())
    return data


class MlirModule:
    """
    `module[name]` is a public function. Calling the module calls `main`, or its only function.

    `vmfb` is the binary.
    """

    def __init__(self, vmfb: bytes, processor: str):
        self.vmfb = vmfb
        self._processor = processor

    @cached_property
    def _loaded(self) -> Functions:
        from samebits.codegen.iree.processors import host_processors
        from samebits.runtime.drivers.iree_functions import Functions

        if self._processor not in host_processors():
            message = f"this machine cannot run code for {self._processor}"
            raise UnavailableError(message, where=caller())
        return Functions(self.vmfb)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._loaded.names:
            hint = f"its public functions are: {', '.join(self._loaded.names) or 'none'}"
            raise TraceError(f"the module has no function {name!r}", where=caller(), hint=hint)
        return partial(self._call, name)

    def __call__(self, *args: Any) -> Any:
        names = self._loaded.names
        return self[names[0] if len(names) == 1 else "main"](*args)

    def _call(self, name: str, *args: Any) -> Array | tuple[Array, ...] | None:
        slots, _ = self._loaded.signature(name)
        if len(args) != len(slots):
            listed = ", ".join(slot.text for slot in slots)
            raise TraceError(f"{name} takes ({listed}), got {len(args)} arguments", where=caller())
        arguments = [
            _argument(value, slot, f"argument {number} of {name}")
            for number, (value, slot) in enumerate(zip(args, slots))
        ]
        results = tuple(Array(leaf(data)) for data in self._loaded.call(name, arguments))
        for result in results:
            result.node.evidence = _UNCHECKED
        return results[0] if len(results) == 1 else results or None


def compile_mlir(text: str, target: str = "cpu") -> MlirModule:
    """Verifies and compiles a module in any dialects that IREE reads, and returns it callable."""
    from samebits.runtime.lowering import build_unit, target_named

    if not isinstance(text, str):
        raise TraceError(f"compile_mlir takes text, got {type(text).__name__}", where=caller())
    found = target_named(target)
    if found.backend != "iree":
        message = f"MLIR is compiled by IREE, which does not serve {target}"
        raise UnsupportedError(message, where=caller(), hint='use target="cpu"')
    try:
        return MlirModule(build_unit(text, found), found.arch)
    except BuildError as error:
        if not (match := _DIAGNOSTIC.search(error.message)):
            raise
        line, column = int(match[1]), int(match[2])
        quoted = "".join(text.split("\n")[line - 1 : line])
        raise TraceError(match[3], where=Place("<mlir>", line, column, quoted)) from None
