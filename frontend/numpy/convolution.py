"""`conv2d`, as a matrix product of windows and weights."""

from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.graph import caller
from samebits.frontend.numpy import joining, products, rearrange, views
from samebits.frontend.numpy.arguments import as_int, one_of
from samebits.frontend.numpy.promotion import cast, widened
from samebits.ir.errors import TraceError
from samebits.ir.types import c_strides

__all__ = ["conv2d"]


def _two(value: Any, name: str) -> Sequence[Any]:
    if isinstance(value, Sequence) and len(value) != 2:
        raise TraceError(f"conv2d takes one {name} or two, not {value!r}", where=caller())
    return value if isinstance(value, Sequence) else (value, value)


def _at_least(lowest: int, value: Any, name: str) -> int:
    number = as_int(value, name)
    if number < lowest:
        raise TraceError(f"{name} must be at least {lowest}, not {number}", where=caller())
    return number


def _margins(padding: Any, extent: int, reach: int, stride: int) -> list[int]:
    """The zeros before and after one axis."""
    if not isinstance(padding, str):
        return [_at_least(0, side, "padding") for side in _two(padding, "padding")]
    is_same = one_of(padding.lower(), ("same", "valid"), "padding") == "same"
    total = max(reach - 1 - (extent - 1) % stride, 0) if is_same else 0
    return [total // 2, total - total // 2]


def conv2d(
    x: Any,
    weights: Any,
    /,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    """
    Slides weights over images, without flipping them.

    `x` is (batch, row, column, channel), and so is the result. `weights` is (row, column, input
    channel of a group, output channel). `stride`, `dilation` and `padding` are each an int, or one
    for rows and one for columns. A padding may also be (before, after), "valid" or "same".
    """
    x, weights = products.factors(x, weights)
    groups, dtype = _at_least(1, groups, "groups"), x.dtype
    problem = f"conv2d cannot apply weights {weights.shape} to images {x.shape}"
    if x.ndim != 4 or weights.ndim != 4 or 0 in weights.shape[:2]:
        hint = "images are (batch, row, column, channel), and weights (row, column, in, out)"
        raise TraceError(problem, where=caller(), hint=hint)
    (batch, *extents, channels), (*taps, inputs, outputs) = x.shape, weights.shape
    if inputs * groups != channels or outputs % groups:
        raise TraceError(f"{problem}: the channels do not make {groups} groups", where=caller())
    strides = [_at_least(1, step, "stride") for step in _two(stride, "stride")]
    gaps = [_at_least(1, step, "dilation") for step in _two(dilation, "dilation")]
    reaches = [(count - 1) * gap + 1 for count, gap in zip(taps, gaps)]
    paddings = [padding] * 2 if isinstance(padding, str) else _two(padding, "padding")
    margins = list(map(_margins, paddings, extents, reaches, strides))
    padded = [extent + sum(margin) for extent, margin in zip(extents, margins)]
    places = [(n - reach) // step + 1 for n, reach, step in zip(padded, reaches, strides)]
    if min(places) < 1:
        raise TraceError(f"{problem}: they reach over {reaches} of {padded}", where=caller())

    x = widened(x)
    if padded != extents:
        x = joining.pad(x, [(0, 0), *margins, (0, 0)])
    image, row, column, _ = c_strides(x.shape)
    windows = views.view(
        x,
        (groups, batch, *places, *taps, inputs),
        (inputs, image, row * strides[0], column * strides[1], row * gaps[0], column * gaps[1], 1),
    )
    filters = views.reshaped(widened(weights), (*taps, inputs, groups, outputs // groups))
    stack = products.stacked_product(
        rearrange.grouped(windows, [0], [1, 2, 3], [4, 5, 6]),
        rearrange.grouped(filters, [3], [0, 1, 2], [4]),
    )
    result = views.reshaped(rearrange.permuted(stack, (1, 0, 2)), (batch, *places, outputs))
    return cast(result, dtype)
