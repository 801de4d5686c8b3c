"""Sizes, ranks and arguments at the edge of what NumPy takes."""

import dataclasses
from typing import ClassVar

import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from samebits.ir.dialects.attributes import decode, encode
from tests.helpers import assert_same_bits

pytestmark = pytest.mark.usefixtures("on_interpreter")
X = np.array([[3, -1, 2, 2], [0, 7, 7, -4], [5, 1, 6, 8]])
ROWS = np.array([2, 0, 2, 2])


def numpys_at(ufunc, x, key, values):
    result = x.copy()
    ufunc.at(result, key, values)
    return result


@pytest.mark.parametrize("name, ufunc", [("max", np.maximum), ("min", np.minimum)])
@pytest.mark.parametrize("key", [ROWS, (ROWS, ROWS), 1, np.s_[:, ::-1], X > 2], ids=range(5))
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex64"])
def test_extremes_at_indices_are_numpys(name, ufunc, key, dtype):
    x = X.astype(dtype)
    for values in (np.resize(X[::-1], x[key].shape).astype(dtype), x[0, 0]):
        expected = numpys_at(ufunc, x, key, values)
        assert_same_bits(getattr(sb.asarray(x).at[key], name)(values), expected)
        assert_same_bits(numpys_at(ufunc, sb.asarray(x), key, values), expected)


def test_extremes_at_indices_order_zeros_and_keep_nan(any_device):
    """Enough updates for a GPU to sort them."""

    def program(x, rows, values):
        narrow = x.astype(sb.bfloat16).at[rows].min(values.astype(sb.bfloat16))
        return x.at[rows].max(values), narrow.astype(x.dtype), (x > 0).at[rows].max(values == 0)

    x, rows = np.float32([-0.0, 0.0, 1, 2]), np.arange(3000) % 3
    values = np.float32([0.0, -0.0, 5])[rows]
    values[1001] = np.nan
    largest, least, truths = sb.compile(program, device=any_device)(x, rows, values)
    assert_same_bits(largest, np.float32([0.0, 0.0, np.nan, 2]))
    assert_same_bits(least, np.float32([-0.0, -0.0, np.nan, 2]))
    assert truths.tolist() == [True] * 4


@pytest.mark.parametrize("dtype", [types.F16, types.F64], ids=str)
def test_the_winners_at_an_index_share_its_cotangent(dtype):
    def loss(x, values, key):
        return (x.at[key].max(values) * sb.asarray([6, 8, 5], dtype)).sum()

    x, values = (sb.asarray(given, dtype) for given in ([2, 1, 0], [2, 2, 1, 3]))
    by_x, by_values = sb.grad(loss, (0, 1))(x, values, [0, 0, 0, 1])
    assert (by_x.tolist(), by_values.tolist()) == ([2, 0, 5], [2, 2, 0, 8])
    for key in (np.arange(3), slice(None)):
        gradients = sb.grad(loss, (0, 1))(x, values[:3], key)
        assert [g.tolist() for g in gradients] == [[3, 0, 0], [3, 8, 5]]


@pytest.mark.parametrize("count", [3, 6])
def test_vmap_maps_extremes_at_indices(count):
    rows, values = np.arange(3 * count).reshape(3, -1) ** 2 % 4, np.arange(count)
    mapped = sb.vmap(lambda x, i: x.at[i].min(values))(X, rows)
    assert_same_bits(mapped, [numpys_at(np.minimum, x, i, values) for x, i in zip(X, rows)])


@pytest.mark.parametrize("mode", ["maximum", "minimum", "mean"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32"])
def test_padding_by_a_statistic_is_numpys(mode, dtype):
    x = X[:2].astype(dtype)
    for widths in (1, ((0, 2), (3, 0)), ((0, 0), (1, 1))):
        assert_same_bits(np.pad(sb.asarray(x), widths, mode), np.pad(x, widths, mode))


@pytest.mark.parametrize("shift", [np.int64(-(2**63)), np.uint64(2**64 - 2), np.int8(-128), -5])
def test_any_traced_shift_rolls(shift):
    x = np.arange(300)
    assert_same_bits(sb.compile(sb.roll)(x, shift), np.roll(x, int(shift) % 300))


def test_a_class_variable_is_no_field():
    @dataclasses.dataclass
    class Pair:
        version: ClassVar[int] = 3
        a: object
        b: object

    swapped = sb.vmap(lambda p: Pair(p.b, p.a), (Pair(0, None),), Pair(None, 1))(Pair(X, ROWS))
    assert (swapped.a.tolist(), swapped.b.tolist()) == (ROWS.tolist(), X.T.tolist())


def test_more_than_32_axes():
    shape = (1,) * 39 + (2,)
    x, index = sb.asarray(np.reshape([1.0, 2.0], shape)), sb.ones(shape, int)
    assert sb.broadcast_shapes(shape, (1,)) == sb.broadcast_arrays(x, 0)[1].shape == shape
    assert sb.fma(x, x, 1).ravel().tolist() == [2, 5]
    assert (x * 1j).ravel().tolist() == [1j, 2j]
    assert x.ravel()[index].ravel().tolist() == [2, 2]


def test_sequences_where_numpy_takes_them():
    rtol, axes = [0, 3, 1, 0], np.array([[0], [0]])
    assert_same_bits(sb.isclose(X, 1, rtol, atol=rtol), np.isclose(X, 1, rtol, atol=rtol))
    assert_same_bits(sb.tensordot(X, X, axes), X.T @ X)
    assert sb.pad(ROWS, (2**32, 2**32)).shape == (2**33 + 4,)


def square(side):
    return sb.zeros((side, 1)) + sb.zeros(side)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: sb.arange(1e30), sb.TraceError, "more elements than an int64"),
        (lambda: sb.zeros((0, 2**62, 4)), sb.TraceError, "more elements than an int64"),
        (lambda: sb.tile(ROWS, 2**62), sb.TraceError, "more elements than an int64"),
        (lambda: sb.repeat(ROWS, 2**62), sb.TraceError, "more elements than an int64"),
        # NumPy's own sum of these counts wraps, and it then writes past its array.
        (lambda: sb.repeat(ROWS, [2**62] * 4), sb.TraceError, "more elements than an int64"),
        (lambda: sb.repeat(ROWS, [2**50] * 4), sb.TooLargeError, "repeat's indices"),
        (lambda: sb.zeros(2**62).tolist(), sb.TooLargeError, "more bytes than an int64"),
        (lambda: sb.zeros(2**62).sum().item(), sb.TooLargeError, "more bytes than an int64"),
        (lambda: sb.compile(lambda: square(2**40)).lower(), sb.TooLargeError, "beyond an int64"),
        (lambda: sb.stack([sb.zeros((1,) * 64)]), sb.TraceError, "65 axes"),
        (lambda: sb.array(1, ndmin=65), sb.TraceError, "65 axes"),
        (lambda: sb.zeros((1,) * 40)[np.zeros((1,) * 40, int)], sb.BoundsError, "79 axes"),
        (lambda: sb.linspace(0, 10**400), sb.OutOfRangeError, "too large for a float"),
        (lambda: sb.asarray(X).sort(None), sb.TraceError, "axis must be an integer"),
        (lambda: sb.compile(sb.roll)(X, 1.5), sb.TraceError, "shift must be an integer"),
        (lambda: sb.asarray(X).at[0].max(0.5), sb.TraceError, "cannot write a float64"),
        (lambda: sb.composite(dtypes="f4")(vars), sb.TraceError, "vars"),
        (lambda: list(sb.asarray(X).at), TypeError, "not iterable"),
    ],
)
def test_what_cannot_be_done_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_parameter_never_wraps():
    assert decode(encode((2**63 - 1, -(2**63)))) == (2**63 - 1, -(2**63))
    for param in (2**63, (1, 2**63)):
        with pytest.raises(sb.TooLargeError):
            encode(param)


@pytest.mark.parametrize("repeats", [1, 300])
def test_any_byte_but_zero_is_true(repeats):
    """Pillow's one-bit images are such arrays."""
    odd = np.tile(np.uint8([0, 1, 2, 255]), repeats).view(bool)
    plain = np.tile([False, True, True, True], repeats)
    assert sb.asarray(odd).tobytes() == plain.tobytes()
    assert sb.digest(odd) == sb.digest(plain)
    assert sb.compile(lambda pair: pair[0][::-1])([odd]).tobytes() == plain[::-1].tobytes()
