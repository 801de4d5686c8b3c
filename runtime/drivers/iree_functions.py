"""Calls the public functions of any IREE module, through IREE's own calling convention."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits.ir import types
from samebits.ir.errors import UnsupportedError
from samebits.ir.float_mode import default_float_mode
from samebits.ir.types import Data, DType
from samebits.runtime import host
from samebits.runtime.drivers.iree import FAILURES, failure, shared_runtime

# MLIR's element types: their dtype, and IREE's name for them.
_ELEMENTS: dict[str, tuple[DType, str]] = {
    "i1": (types.BOOL, "BOOL_8"),
    "f16": (types.F16, "FLOAT_16"),
    "bf16": (types.BF16, "BFLOAT_16"),
    "f32": (types.F32, "FLOAT_32"),
    "f64": (types.F64, "FLOAT_64"),
    "complex<f32>": (types.C64, "COMPLEX_64"),
    "complex<f64>": (types.C128, "COMPLEX_128"),
    **{
        f"{prefix}{bits}": (np.dtype(f"{kind}{bits // 8}"), f"{name}_{bits}")
        for prefix, kind, name in (("i", "i", "INT"), ("si", "i", "SINT"), ("ui", "u", "UINT"))
        for bits in (8, 16, 32, 64)
    },
}
_SCALARS = ("i1", "i8", "i16", "i32", "i64", "f32", "f64")
_DECLARED = re.compile(r"%(input|output)\d+: (.*?)(?: \{.*?\})?(?=, %(?:in|out)put|\) -> \(|\)$)")
_TENSOR = re.compile(r"tensor<((?:(?:\d+|\?)x)*)(.*)>")


class Slot(NamedTuple):
    """An argument or a result. A scalar has no `shape`, and None is an extent of any size."""

    text: str
    shape: tuple[int | None, ...] | None
    element: str

    @property
    def dtype(self) -> DType:
        return _ELEMENTS[self.element][0]


def _slot(text: str) -> Slot:
    if text in _SCALARS:
        return Slot(text, None, text)
    if not (match := _TENSOR.fullmatch(text)) or match[2] not in _ELEMENTS:
        raise UnsupportedError(f"a {text} cannot be passed to or from Python")
    extents = match[1].split("x")[:-1]
    return Slot(text, tuple(None if one == "?" else int(one) for one in extents), match[2])


class Functions:
    """A loaded module. `names` are its public functions."""

    def __init__(self, binary: bytes):
        self._runtime = runtime = shared_runtime()
        try:
            self._module = runtime.api.VmModule.copy_buffer(runtime.instance, binary)
            # One context keeps the module's globals. It has no threads, so it survives a fork.
            self._context = runtime.context(runtime.inline, self._module)
        except FAILURES as error:
            raise failure("IREE cannot load the module", error) from None
        self.names = [name for name in self._module.function_names if self._declaration(name)]

    def _declaration(self, name: str) -> str:
        return str(self._module.lookup_function(name).reflection.get("iree.abi.declaration", ""))

    def signature(self, name: str) -> tuple[list[Slot], list[Slot]]:
        """The arguments and the results."""
        declared = _DECLARED.findall(self._declaration(name))
        inputs = [_slot(text) for side, text in declared if side == "input"]
        return inputs, [_slot(text) for side, text in declared if side == "output"]

    def _result(self, results: Any, number: int, slot: Slot) -> Data:
        if slot.shape is None:
            return np.array(results.get_variant(number)).astype(slot.dtype)
        view = results.get_as_object(number, self._runtime.api.HalBufferView)
        if not view.byte_length:
            return np.empty(view.shape, slot.dtype)
        memory = view.map().asarray([view.byte_length], types.U8)
        return np.array(memory).view(slot.dtype).reshape(view.shape)

    @default_float_mode
    def call(self, name: str, arguments: Sequence[Data]) -> list[Data]:
        """The arguments must fit the signature. They are copied, as a module may write to them."""
        runtime, (inputs, outputs) = self._runtime, self.signature(name)
        given, results = (runtime.api.VmVariantList(len(side)) for side in (inputs, outputs))
        buffers = [host.copy_of(data) for data in arguments]
        for data, buffer, slot in zip(arguments, buffers, inputs):
            if slot.shape is None:
                (given.push_float if data.dtype.kind == "f" else given.push_int)(data.item())
            else:
                element = getattr(runtime.api.HalElementType, _ELEMENTS[slot.element][1])
                handle = buffer.block.handle or runtime.handle(buffer.block)
                given.push_ref(runtime.api.HalBufferView(handle, data.shape, element))
        with runtime.lock:
            try:
                self._context.invoke(self._module.lookup_function(name), given, results)
            except FAILURES as error:
                raise failure(f"IREE failed in {name}", error) from None
        return [self._result(results, number, slot) for number, slot in enumerate(outputs)]
