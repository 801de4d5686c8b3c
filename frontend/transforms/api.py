"""The public transforms. Their machinery loads when a transformed function is first called."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from samebits.frontend import trees
from samebits.frontend.arguments import NUMBERS, is_array_like
from samebits.frontend.array import Array, asarray
from samebits.frontend.graph import caller
from samebits.frontend.numpy.arguments import as_int
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import EXACT
from samebits.ir.errors import TraceError

__all__ = ["grad", "stop_gradient", "value_and_grad", "vmap"]

Function = Callable[..., Any]


def _require_function(name: str, function: Any) -> None:
    if not callable(function):
        what = function.node.type if isinstance(function, Array) else type(function).__name__
        hint = f"write sb.{name}(f)(x), not sb.{name}(f(x))"
        raise TraceError(f"{name} takes a function, got {what}", where=caller(), hint=hint)


def vmap(function: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """
    Maps a function over an axis of its arguments, with the bytes of calling it on each slice.

    `in_axes` is an axis, or a tuple with an entry for each positional argument: an axis, None for
    an argument that is shared, or a container of those. `out_axes` places the axis in the results.

    >>> vmap(lambda row, w: row @ w, (0, None))(asarray([[1, 2], [3, 4]]), [10, 1]).tolist()
    [12, 34]
    """
    _require_function("vmap", function)

    @functools.wraps(function, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        from samebits.frontend.transforms.vectorize import call_mapped

        return call_mapped(function, in_axes, out_axes, args, kwargs)

    return mapped


def _differentiated(name: str, function: Function, argnums: Any, has_aux: bool) -> Function:
    _require_function(name, function)
    is_several = isinstance(argnums, Sequence)
    numbers = [as_int(number, "argnums") for number in (argnums if is_several else [argnums])]

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        from samebits.frontend.transforms.differentiate import call_with_gradient

        value, aux, gradients = call_with_gradient(function, numbers, has_aux, args, kwargs)
        gradient = gradients if is_several else gradients[0]
        if name == "grad":
            return (gradient, aux) if has_aux else gradient
        return (value, aux) if has_aux else value, gradient

    return differentiated


def grad(function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """
    The gradient of a function that returns one real float, in the arguments at `argnums`.

    With `has_aux`, the function returns (value, aux), and the result is (gradient, aux).

    >>> grad(grad(lambda x: x**3))(2.0).item()
    12.0
    """
    return _differentiated("grad", function, argnums, has_aux)


def value_and_grad(
    function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """Like `grad`, with the result (value, gradient), or ((value, aux), gradient)."""
    return _differentiated("value_and_grad", function, argnums, has_aux)


def _stopped(value: Any) -> Any:
    if type(value) in NUMBERS:
        return value
    if not is_array_like(value):
        message = f"stop_gradient takes arrays and numbers, got a {type(value).__name__}"
        raise TraceError(message, where=caller(), hint="give it the arrays that this holds")
    x = Array(value.node) if isinstance(value, Array) else asarray(value)
    if x.node.trace is None or x.dtype in EXACT:
        return x
    result = apply("stop_gradient", x)
    result.node.weak = x.node.weak
    return result


def stop_gradient(x: Any, /) -> Any:
    """The same values, which every `grad` takes as constants. `x` may be a container."""
    leaves, structure = trees.flatten(x)
    return trees.unflatten(structure, map(_stopped, leaves))
