"""Each structural op, alone and fused, on every device against the interpreter."""

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.graph import record
from samebits.ir import ops, types
from samebits.ir.reference import arrays
from tests.helpers import assert_same_bits, operands

RNG = np.random.default_rng(0)


def op(definition, *args, **params):
    return sb.Array(record(definition, *(arg.node for arg in args), **params))


def agree(function, device, *args):
    expected = sb.compile(function, device="interpreter")(*args)
    for result, wanted in zip(sb.compile(function, device=device)(*args), expected, strict=True):
        assert_same_bits(result, wanted)


def noise(*shape, dtype=np.float32):
    return (RNG.standard_normal(shape) * 100).astype(dtype)


def test_reductions(device):
    def function(cube, row, small):
        sums = [op(ops.REDUCE, cube * cube, fn="add", axis=axis) for axis in range(3)]
        return *sums, *(
            op(ops.REDUCE, x, fn=fn, axis=0) for x in (row, small) for fn in ("add", "minimum")
        )

    agree(function, device, noise(3, 37, 70), noise(5001), noise(300, 5, dtype=np.int16))


def test_a_sum_of_negative_zeros_keeps_its_sign(device):
    zeros = np.full((33, 3), -0.0)
    agree(lambda x: [op(ops.REDUCE, x, fn="add", axis=axis) for axis in (0, 1)], device, zeros)


def test_scans_products_and_random_bits(device):
    def function(a, b, whole, key):
        scans = [op(ops.SCAN, a, fn="add", axis=axis) for axis in (1, 2)]
        return (
            *scans,
            op(ops.DOT, a, b),
            op(ops.DOT, whole, whole),
            op(ops.PHILOX, key, shape=(19, 4), stream=3),
        )

    agree(
        function,
        device,
        noise(2, 11, 600),
        noise(2, 600, 11),
        noise(1, 9, 9, dtype=np.int8),
        np.uint64(2**63 + 5),
    )


def test_a_scan_is_the_sum_of_each_prefix():
    row = noise(77)
    prefixes = [arrays.reduce(row[: k + 1], fn="add", axis=0) for k in range(77)]
    assert_same_bits(arrays.scan(row, fn="add", axis=0), np.array(prefixes))


def test_sorts(device):
    rows = [
        operands(dtype, 2)[1][-303:].reshape(3, 101) for dtype in (types.F32, types.U64, types.BOOL)
    ]
    agree(
        lambda *keys: [op(ops.ARGSORT, x) for x in keys],
        device,
        operands(types.F64, 1)[0][None],
        *rows,
    )


def test_scatters_apply_in_order(device):
    def function(x, rows, values):
        return [op(ops.SCATTER, x, rows, values, fn=fn) for fn in ("set", "add")]

    x, rows, values = noise(4, 11), RNG.integers(0, 3, 50), noise(50, 11)
    agree(function, device, x, rows, values)
    expected = x.copy()
    for row, value in zip(rows, values):
        expected[row] += value
    assert_same_bits(arrays.scatter(x, rows, values, fn="add"), expected)


def test_an_update_may_read_what_it_overwrites(device):
    def function(x):
        doubled = x + x
        shifted = op(ops.UPDATE, doubled, doubled[:-1], strides=(1,), offset=1)
        return [op(ops.UPDATE, shifted, x[:5], strides=(-3,), offset=20), shifted]

    agree(function, device, noise(1000))


@pytest.mark.parametrize("half", [types.F16, types.BF16], ids=str)
def test_every_half_and_every_tie_converts(half, device):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        middles = ((every[:-1].astype(np.float64) + every[1:].astype(np.float64)) / 2).astype(
            np.float32
        )
        near = [np.nextafter(middles, np.float32(side)) for side in (-np.inf, np.inf)]
    singles = np.concatenate(
        [middles, *near, operands(types.F32, 1)[0], np.float32([65519.996, 65520])]
    )

    def function(narrow, wide):
        return [
            op(ops.MAP, x, fn="convert", dtype=to) for x, to in ((narrow, types.F32), (wide, half))
        ]

    agree(function, device, every, singles)
