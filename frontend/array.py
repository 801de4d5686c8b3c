"""`Array`, the one array type of lazy and of compiled code."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from samebits.frontend.evaluate import buffer_of, evaluate, is_evaluated, read
from samebits.frontend.graph import Node, caller
from samebits.frontend.numpy.arguments import ORDERS, as_device, as_dtype, as_int, one_of
from samebits.frontend.numpy.methods import Binary, arithmetic, binary, like_numpy, unary
from samebits.frontend.transforms.context import peeked
from samebits.ir.errors import TraceError, UnavailableError
from samebits.ir.float_mode import default_rounding
from samebits.ir.internals import internal
from samebits.ir.types import COMPLEX, INTEGERS, Data, DType, Shape
from samebits.runtime.devices import device_name
from samebits.runtime.evidence import Evidence

if TYPE_CHECKING:
    from samebits.frontend.numpy.aliases import Alias

NUMPY_HINT = "a NumPy array cannot hold or be indexed by traced values: use sb.asarray or sb.zeros"


@internal("node", "alias", "made_in", "ignoring_writes")
class Array:
    """
    An array whose ops are recorded, and run when a value is needed.

    Its `node` never changes. Assignment gives the array another node, and `alias` then finds the
    arrays that NumPy would have changed along with it.
    """

    __slots__ = ("__weakref__", "_node", "alias", "made_in")
    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    def __init__(self, node: Node):
        self._node = node
        self.alias: Alias | None = None
        self.made_in = ENTERED.get()

    @property
    def node(self) -> Node:
        if self.alias is not None and self.alias.overwritten is not None:
            raise self.alias.stale_error()
        return self._node

    @node.setter
    def node(self, node: Node) -> None:
        if (entered := ENTERED.get()) is not None and entered is not self.made_in:
            raise TraceError(
                "a compiled function cannot change an array from outside it",
                where=caller(),
                hint="write to a .copy(), and return that",
            )
        self._node = node

    def ignoring_writes(self) -> Array:
        return Array(self._node)

    @property
    def shape(self) -> Shape:
        return self._node.type.shape

    @property
    def dtype(self) -> DType:
        return self._node.type.dtype

    @property
    def ndim(self) -> int:
        return len(self._node.type.shape)

    @property
    def size(self) -> int:
        return self._node.type.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._node.type.nbytes

    @property
    def device(self) -> str:
        """Where it was computed, or else where it is meant to be."""
        return self._node.ran_on or device_name(self._node.device)

    @property
    def evidence(self) -> Evidence | None:
        """The record of the program that computed it, which runs now if it has yet to."""
        evaluate([self._node])
        return self._node.evidence

    @property
    def is_evaluated(self) -> bool:
        return is_evaluated(self._node)

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        if stream is not None:
            raise TraceError("to_device takes no stream", where=caller())
        return asarray(self, device=device)

    # Values. These evaluate the array.

    @default_rounding
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Data:
        try:
            return np.array(read(self.node), dtype, copy=copy)
        except TraceError as error:
            if self._node.trace is not None and self._node.trace.is_open:
                error.hint = f"{NUMPY_HINT}; otherwise {error.hint}"
            raise

    @default_rounding
    def tolist(self) -> Any:
        return read(self.node).tolist()

    def tobytes(self, order: str = "C") -> bytes:
        return read(self.node).tobytes("C" if one_of(order, ("C", "F"), "order") == "C" else "F")

    @default_rounding
    def item(self, *index: Any) -> Any:
        if index:
            is_flat = len(index) == 1 and not isinstance(index[0], tuple)
            key = index[0] if len(index) == 1 else index
            return (self.ravel() if is_flat else self)[key].item()
        if self.size != 1:
            raise TraceError(
                f"a {self._node.type} is not a single value",
                where=caller(),
                hint="index it, reduce it with any or all, or choose with sb.where",
            )
        return read(self.node).item()

    def _real_item(self) -> Any:
        if self.dtype in COMPLEX:
            raise TraceError(f"a {self._node.type} is not a real number", where=caller())
        return self.item()

    @default_rounding
    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._real_item())

    def __float__(self) -> float:
        return float(self._real_item())

    def __trunc__(self) -> int:
        return int(self)

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype not in INTEGERS:
            raise TraceError(f"a {self._node.type} is not an integer", where=caller())
        return operator.index(self.item())

    def __contains__(self, value: Any) -> bool:
        return bool(dispatch.functions()["any"](self == value))

    @default_rounding
    def __repr__(self) -> str:
        if peeked(self._node).trace is not None:
            return f"Array(traced {self._node.type})"
        return "Array" + repr(read(peeked(self.node))).removeprefix("array")

    @default_rounding
    def __str__(self) -> str:
        is_traced = peeked(self._node).trace is not None
        return repr(self) if is_traced else str(read(peeked(self.node)))

    @default_rounding
    def __format__(self, spec: str) -> str:
        return format(Array(peeked(self.node)).item(), spec) if spec else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (np.asarray(self), self.node.device)

    # Elements.

    def __len__(self) -> int:
        if not self.shape:
            raise TraceError("an array of rank 0 has no length", where=caller())
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Array:
        return indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        assignment.set_item(self, key, value)

    @property
    def at(self) -> assignment.At:
        """`x.at[key].set(v)` and `x.at[key].add(v)` give new arrays."""
        return assignment.At(self)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, **options: Any) -> None:
        assignment.store(self, dispatch.call(np.sort, (self, as_int(axis, "an axis")), options))

    def copy(self, order: str = "C") -> Array:
        return creation.copy(self, order)

    def __copy__(self) -> Array:
        return Array(self.node)

    def __deepcopy__(self, memo: Any) -> Array:
        return Array(self.node)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
        *,
        device: Any = None,
    ) -> Array:
        """An array has no layout and no subclasses, so `order` and `subok` have no effect."""
        one_of(order, ORDERS, "order")
        if casting != "unsafe" and not promotion.can_cast(self, dtype, casting):
            message = f"{self.dtype} to {as_dtype(dtype)} is not a {casting} cast"
            raise TraceError(message, where=caller())
        if not copy and as_dtype(dtype) == self.dtype and device is None and not self._node.weak:
            return self
        return promotion.astype(self, dtype, device=device)

    def view(self, dtype: Any = None) -> Array:
        """The same bytes as another dtype."""
        dtype = self.dtype if dtype is None else dtype
        return views.tie(asarray(dispatch.functions()["bitcast"](self, dtype)), self)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        return manipulation.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def ravel(self, order: str = "C") -> Array:
        return manipulation.ravel(self, order)

    def flatten(self, order: str = "C") -> Array:
        return manipulation.reshape(self, -1, order, copy=True)

    def transpose(self, *axes: Any) -> Array:
        return manipulation.permute_dims(self, axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return dispatch.call(np.clip, (self, min, max, out), {})

    @property
    def T(self) -> Array:
        return manipulation.permute_dims(self)

    @property
    def mT(self) -> Array:
        return manipulation.matrix_transpose(self)

    real, imag = map(property, like_numpy(np.real, np.imag))
    all, any, argmax, argmin = like_numpy(np.all, np.any, np.argmax, np.argmin)
    max, min, mean, prod, sum = like_numpy(np.max, np.min, np.mean, np.prod, np.sum)
    std, var, cumsum, cumprod = like_numpy(np.std, np.var, np.cumsum, np.cumprod)
    argsort, nonzero, searchsorted = like_numpy(np.argsort, np.nonzero, np.searchsorted)
    diagonal, squeeze, swapaxes = like_numpy(np.diagonal, np.squeeze, np.swapaxes)
    dot, trace, round, repeat, take = like_numpy(np.dot, np.trace, np.round, np.repeat, np.take)
    conj = conjugate = unary("conj")

    # Operators.

    __add__, __radd__, __iadd__ = arithmetic("add")
    __sub__, __rsub__, __isub__ = arithmetic("subtract")
    __mul__, __rmul__, __imul__ = arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = arithmetic("pow")
    __matmul__, __rmatmul__, __imatmul__ = arithmetic("matmul")
    __and__, __rand__, __iand__ = arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = arithmetic("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = arithmetic("bitwise_right_shift")
    __lt__, __le__ = binary("less"), binary("less_equal")
    __gt__, __ge__ = binary("less", swapped=True), binary("less_equal", swapped=True)
    __eq__: Binary = binary("equal")  # type: ignore[assignment]
    __ne__: Binary = binary("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = unary("negative"), unary("positive")
    __abs__, __invert__ = unary("abs"), unary("bitwise_invert")

    def __divmod__(self, other: Any) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Array, Array]:
        return other // self, other % self

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._real_item()) if ndigits is None else self.round(ndigits)

    # Protocols of other libraries.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(
        self, function: Any, types: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        return dispatch.array_function(function, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None:
            one_of(api_version, inspection.API_VERSIONS, "api_version")
        return sys.modules["samebits"]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        """The host, where every exported copy lies."""
        return dlpack.HOST


def asarray(
    value: Any, /, dtype: Any = None, device: Any = None, *, copy: bool | None = None
) -> Array:
    """
    An array with a copy of `value`. With a `device`, work on it runs there.

    Copying an `Array` costs nothing. `copy=False` gives that very array, or raises.
    """
    if dtype is not None:
        dtype = as_dtype(dtype)
    if device is not None:
        device = as_device(device)
    if copy is False:
        if not isinstance(value, Array) or (dtype is not None and dtype != value.dtype):
            raise TraceError("cannot make this array without a copy", where=caller())
        if device in (None, value.device):
            return value
        raise TraceError(f"cannot move the array to {device} without a copy", where=caller())
    if not isinstance(value, Array):
        return conversion.from_host(value, dtype, device)
    node = value.node
    if node.weak:
        # A traced Python number becomes what the number itself would.
        number = promotion.cast(value, dtype) if dtype in INTEGERS else value
        node = promotion.unchanged(number).node
    if device is not None and device != node.device and node.trace is None:
        node = Node(node.type, device, buffer_of(node))
    return Array(node) if dtype is None else promotion.astype(Array(node), dtype)


def _unpickled(data: Data, device: str | None) -> Array:
    """Pickles name this function. One from a device that is absent here gets the default."""
    try:
        return asarray(data, device=device)
    except UnavailableError:
        return asarray(data)


# These are written in terms of Array, so they can only load now.
from samebits.frontend.numpy import (  # noqa: E402
    assignment,
    conversion,
    creation,
    dispatch,
    dlpack,
    indexing,
    inspection,
    manipulation,
    promotion,
    ufuncs,  # noqa: F401 (the operators use it)
    views,
)
from samebits.frontend.tracing import ENTERED  # noqa: E402
