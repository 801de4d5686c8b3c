"""`Array`, the one array type of lazy and of compiled code."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from blake3 import blake3

from samebits.frontend import trees
from samebits.frontend.evaluate import buffer_of, evaluate, leaf, read
from samebits.frontend.graph import Node, caller
from samebits.ir.errors import TraceError
from samebits.ir.types import ALL, Data, DType, Shape, canonical
from samebits.runtime.devices import device_name, open_device


def _operator(name: str, swapped: bool = False) -> Any:
    def method(*operands: Any) -> Array:
        result: Array = getattr(sys.modules["samebits"], name)(
            *(operands[::-1] if swapped else operands)
        )
        return result

    return method


class Array:
    """An immutable array. Ops on it are recorded, and run when a value is needed."""

    __slots__ = ("node",)
    # Makes NumPy's operators defer to ours.
    __array_ufunc__ = None

    def __init__(self, node: Node):
        self.node = node

    @property
    def shape(self) -> Shape:
        return self.node.type.shape

    @property
    def dtype(self) -> DType:
        return self.node.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.node.type.size

    @property
    def device(self) -> str:
        """Where it was computed, or else where it is meant to be."""
        return self.node.ran_on or device_name(self.node.device)

    @property
    def is_evaluated(self) -> bool:
        return self.node.buffer is not None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Data:
        return np.array(read(self.node), dtype, copy=copy)

    def tolist(self) -> Any:
        return read(self.node).tolist()

    def item(self) -> Any:
        return read(self.node).item()

    def __bool__(self) -> bool:
        return bool(read(self.node))

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TraceError("an array of rank 0 has no length", where=caller())
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Array:
        return views.index(self, key)

    def __repr__(self) -> str:
        if self.node.trace is not None:
            return f"Array(traced {self.node.type})"
        return "Array" + repr(read(self.node)).removeprefix("array")

    def astype(self, dtype: Any) -> Array:
        return elementwise.astype(self, dtype)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swapped=True)
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __xor__ = __rxor__ = _operator("bitwise_xor")
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __abs__ = _operator("negative"), _operator("abs")


def as_dtype(dtype: Any) -> DType:
    try:
        found: DType = np.dtype(dtype).newbyteorder("=")
    except TypeError:
        raise TraceError(f"{dtype!r} is not a dtype", where=caller()) from None
    if found not in ALL:
        raise TraceError(f"arrays of {found} are not supported", where=caller())
    return found


def asarray(value: Any, dtype: Any = None, device: str | None = None) -> Array:
    """An array with a copy of `value`. With a `device`, work on it runs there."""
    if device is not None and (device := device_name(device)) != "auto":
        open_device(device)
    if not isinstance(value, Array):
        try:
            data = np.asarray(value, None if dtype is None else as_dtype(dtype))
        except (ValueError, TypeError, OverflowError) as error:
            raise TraceError(f"cannot make an array: {error}", where=caller()) from None
        return Array(leaf(data.astype(as_dtype(data.dtype), copy=False), device))
    if device is not None and device != value.node.device and value.node.trace is None:
        value = Array(Node(value.node.type, device, buffer_of(value.node)))
    return value if dtype is None else value.astype(dtype)  # type: ignore[no-any-return]


def eval(*arrays: Any) -> None:
    """Returns once the arrays are computed. They may be nested in tuples, lists and dicts."""
    nodes = [item.node for item in trees.flatten(arrays)[0] if isinstance(item, Array)]
    evaluate(nodes)
    for name in {node.ran_on for node in nodes if node.ran_on}:
        open_device(name).synchronize()


def digest(value: Any) -> str:
    """BLAKE3 of the little-endian bytes in C order, as 64 hex digits."""
    array, hasher = asarray(value), blake3(max_threads=1)
    for chunk in buffer_of(array.node).chunks():
        hasher.update(canonical(chunk.view(array.dtype)).view(np.uint8).data)
    return hasher.hexdigest()


# These are written in terms of Array, so they can only load now.
from samebits.frontend.numpy import elementwise, views  # noqa: E402
