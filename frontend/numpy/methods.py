"""Makes the operators and the methods of `Array` from the functions that do their work."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

# Its other modules are written in terms of Array, so they are looked up only when a method runs.
import samebits.frontend.numpy as package

if TYPE_CHECKING:
    import samebits.frontend.numpy.assignment
    import samebits.frontend.numpy.dispatch
    import samebits.frontend.numpy.ufuncs  # noqa: F401
    from samebits.frontend.array import Array

Unary = Callable[["Array"], "Array"]
Binary = Callable[["Array", Any], "Array"]
_OPERANDS = (int, float, complex, list, tuple, range)


def unary(name: str) -> Unary:
    def method(self: Array) -> Array:
        function: Unary = package.dispatch.functions()[name]
        return package.ufuncs.operate(name, function, self) if self._node.weak else function(self)

    return method


def binary(name: str, swapped: bool = False) -> Binary:
    def method(self: Array, other: Any) -> Any:
        is_usual = type(other) is type(self) or isinstance(other, _OPERANDS)
        if not (is_usual or hasattr(other, "__array__")):
            return NotImplemented
        function = package.dispatch.functions()[name]
        if self._node.weak:
            operands = (other, self) if swapped else (self, other)
            return package.ufuncs.operate(name, function, *operands)
        return function(other, self) if swapped else function(self, other)

    return method


def arithmetic(name: str) -> tuple[Binary, Binary, Binary]:
    """An operator, its reflection, and its form in place."""
    forward = binary(name)

    def in_place(self: Array, other: Any) -> Array:
        result = forward(self, other)
        # Rank 0 stands for Python's numbers and NumPy's scalars, which `+=` does not change.
        if result is NotImplemented or (not self.shape and self.alias is None):
            return result
        return package.assignment.store(self, result)

    return forward, binary(name, swapped=True), in_place


def _method(numpy_function: Callable[..., Any]) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return package.dispatch.call(numpy_function, args, kwargs)

    return method


def like_numpy(*numpy_functions: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """The methods that take the same arguments as these functions."""
    return map(_method, numpy_functions)
