"""Matrix products, `einsum` and `conv2d`."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from tests.samples import (
    NUMPY_DTYPES,
    assert_device_agrees,
    assert_matches,
    lazy,
    ordinary,
    rounded,
    whole,
)

CALLS = [
    ("matmul", [(3,), (3,)], {}),
    ("matmul", [(2, 3), (3,)], {}),
    ("matmul", [(3,), (2, 3, 4)], {}),
    ("matmul", [(5, 2, 3), (3, 4)], {}),
    ("matmul", [(2, 1, 2, 3), (5, 3, 4)], {}),
    ("matmul", [(2, 0), (0, 4)], {}),
    ("matmul", [(0, 2, 3), (1, 3, 4)], {}),
    ("dot", [(2, 5, 3), (4, 3, 2)], {}),
    ("dot", [(), (2, 3)], {}),
    ("inner", [(2, 3), (4, 5, 3)], {}),
    ("outer", [(2, 3), (4,)], {}),
    ("vdot", [(2, 3), (3, 2)], {}),
    ("vecdot", [(2, 1, 3), (4, 3)], {}),
    ("vecdot", [(3, 2), (3, 1)], {"axis": 0}),
    ("tensordot", [(4, 2, 3), (2, 3, 5)], {}),
    ("tensordot", [(2,), (3,)], {"axes": 0}),
    ("tensordot", [(2, 4, 3), (3, 5, 2)], {"axes": ([2, 0], [0, -1])}),
    ("tensordot", [(2, 4), (5, 2)], {"axes": (0, 1)}),
    ("trace", [(3, 4)], {"offset": 2}),
    ("trace", [(3, 2, 4)], {"offset": -1, "axis1": 2, "axis2": 0}),
    ("trace", [(3, 4)], {"offset": 9}),
]
SUBSCRIPTS = [
    ("ij,jk", [(2, 3), (3, 4)]),
    ("ba", [(2, 3)]),
    ("aB", [(2, 3)]),
    ("ii", [(3, 3)]),
    ("iji->ij", [(3, 2, 3)]),
    ("i,j->ji", [(2,), (3,)]),
    (",i->", [(), (3,)]),
    ("bij, bkj -> kbi", [(2, 3, 4), (2, 5, 4)]),
    ("...ij,...jk", [(2, 1, 2, 3), (4, 3, 2)]),
    ("i...j,j->...", [(2, 3, 4), (4,)]),
    ("ij,jk,kl->li", [(2, 3), (3, 2), (2, 4)]),
    ("i,i,i", [(3,), (3,), (1,)]),
    ("ijx,ky->ik", [(2, 3, 2), (4, 2)]),
    ("ij,jk", [(2, 0), (0, 4)]),
]


def factors(dtype, shapes):
    return [whole(dtype, *shape, seed=seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_types_shapes_and_exact_values_are_numpys(dtype):
    for name, shapes, options in CALLS:
        args = factors(dtype, shapes)
        found, wanted = (
            getattr(sb, name)(*map(lazy, args), **options),
            getattr(np, name)(*args, **options),
        )
        assert_matches(found, wanted, label=(name, shapes))
    for subscripts, shapes in SUBSCRIPTS:
        args = factors(dtype, shapes)
        assert_matches(
            sb.einsum(subscripts, *map(lazy, args)), np.einsum(subscripts, *args), label=subscripts
        )


def test_mixed_types_and_sublists():
    a, b = whole(types.I8, 2, 3), whole(types.F16, 3, 4)
    assert_matches(sb.matmul(a, b), a @ b)
    assert_matches(sb.dot(b, 2.0), np.dot(b, 2.0))
    assert_matches(sb.einsum(a, [0, 30], b, [30, 2], [2, 0]), (a @ b).T)
    assert_matches(sb.einsum(a, [..., 1], b, [1, 2], dtype=sb.float32), np.float32(a @ b))


def in_runs(a, b):
    total = a.dtype.type(0)
    for start in range(0, len(a), 256):
        run = 0.0
        for x, y in zip(a[start : start + 256].tolist(), b[start:].tolist()):
            run = rounded(Fraction(x) * Fraction(y) + Fraction(float(run)), a.dtype)
        total += run
    return total


def test_the_order_is_runs_of_fused_products():
    for dtype in (types.F32, types.F64):
        a, b = ordinary(dtype, 2, 600)
        expected = in_runs(a, b)
        for product in (sb.matmul, sb.dot, sb.inner, sb.vecdot, sb.vdot, partial(sb.einsum, "k,k")):
            assert_matches(product(lazy(a), b), expected)
    for dtype in (types.F16, types.BF16):
        a, b = ordinary(dtype, 2, 600)
        assert_matches(sb.dot(lazy(a), b), in_runs(np.float32(a), np.float32(b)).astype(dtype))
    a, b = ordinary(types.C64, 2, 300)
    rr, ri, ir, ii = (in_runs(x, y) for x in (a.real, a.imag) for y in (b.real, b.imag))
    assert_matches(sb.dot(lazy(a), b), np.complex64(complex(rr - ii, ri + ir)))
    assert_matches(sb.vecdot(lazy(a), b), np.complex64(complex(rr + ii, ri - ir)))


def test_einsum_goes_from_left_to_right():
    a, b, c = map(lazy, ordinary(types.F32, 3, 9, 9))
    assert_matches(sb.einsum("ij,jk,kl", a, b, c, optimize=True), sb.matmul(sb.matmul(a, b), c))
    assert_matches(sb.einsum("ij,jk->k", a, b), sb.matmul(sb.sum(a, 0), b))
    assert_matches(sb.einsum("ji,ij", a, b), sb.tensordot(a, b, ([0, 1], [1, 0])))
    assert_matches(sb.einsum("ij,ij->ij", a, b * 0), a * (b * 0))


@pytest.mark.parametrize(
    "options, margins",
    [
        ({}, [(0, 0), (0, 0)]),
        ({"padding": 1, "stride": 2}, [(1, 1), (1, 1)]),
        ({"padding": ((0, 2), 1), "dilation": (2, 3), "groups": 2}, [(0, 2), (1, 1)]),
        ({"padding": "same"}, [(1, 1), (0, 1)]),
        ({"padding": "SAME", "stride": (2, 3), "dilation": 2, "groups": 4}, [(1, 2), (1, 1)]),
        ({"padding": "valid", "stride": (1, 4)}, [(0, 0), (0, 0)]),
    ],
)
def test_conv2d_is_a_dot_for_each_window(options, margins):
    groups = options.get("groups", 1)
    (down, across), (tall, wide) = (
        np.broadcast_to(options.get(name, 1), 2) for name in ("stride", "dilation")
    )
    x, weights = ordinary(types.F32, 2, 6, 7, 4), ordinary(types.F32, 3, 2, 4 // groups, 8)
    padded = np.pad(x, [(0, 0), *margins, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * tall + 1, wide + 1), (1, 2))
    windows = windows[:, ::down, ::across, :, ::tall, ::wide].transpose(0, 1, 2, 4, 5, 3)
    pairs = zip(np.split(windows, groups, -1), np.split(weights, groups, -1))
    expected = np.concatenate([np.asarray(sb.tensordot(lazy(a), b, 3)) for a, b in pairs], -1)
    assert_matches(sb.conv2d(lazy(x), weights, **options), expected)


@pytest.mark.parametrize(
    "call, message",
    [
        (partial(sb.matmul, np.ones((2, 3)), np.ones((2, 3))), r"matmul cannot multiply shapes \(2, 3\) and \(2, 3\)"),
        (partial(sb.matmul, np.ones((2, 1, 3)), np.ones((2, 2, 1))), r"sizes \[3\] and \[2\]"),
        (partial(sb.matmul, np.ones((2, 1, 1)), np.ones((3, 1, 1))), "cannot broadcast"),
        (partial(sb.matmul, 2.0, np.ones(3)), "scalar"),
        (partial(sb.vecdot, np.ones(1), np.ones(3)), "sizes differ"),
        (partial(sb.tensordot, np.ones(3), np.ones(3)), "2 axes"),
        (partial(sb.einsum, "ij,jk", np.ones((2, 3))), "2 operands, but got 1"),
        (partial(sb.einsum, "ij", np.ones(3)), "does not fit"),
        (partial(sb.einsum, "i,i", np.ones(3), np.ones(2)), "sizes of 'i' disagree"),
        (partial(sb.einsum, "ii", np.ones((1, 3))), "sizes of 'i' disagree"),
        (partial(sb.einsum, "i->j", np.ones(3)), "no operand has"),
        (partial(sb.einsum, "...i->i", np.ones((2, 3))), "has no '...'"),
        (partial(sb.einsum, "i$", np.ones((2, 3))), "not made of letters"),
        (partial(sb.conv2d, np.ones((4, 4)), np.ones((2, 2))), "cannot apply"),
        (partial(sb.conv2d, np.ones((1, 4, 4, 3)), np.ones((2, 2, 2, 1))), "channels"),
        (partial(sb.conv2d, np.ones((1, 4, 4, 1)), np.ones((3, 3, 1, 1)), dilation=2), "reach"),
        (partial(sb.conv2d, np.ones((1, 4, 4, 1)), np.ones((3, 3, 1, 1)), stride=0), "at least 1"),
    ],
)  # fmt: skip
def test_bad_arguments(call, message):
    with pytest.raises(sb.TraceError, match=rf"test_products.py:\d+: .*{message}"):
        call()


def test_device_matches_the_interpreter(device):
    def function(x, weights):
        return {
            "conv2d": sb.conv2d(x, weights, padding="same", stride=(1, 2), groups=2),
            "einsum": sb.einsum("nijc,nkjc->ki", x, x),
            "trace": sb.trace(x, 1, 1, 2),
        }

    args = ordinary(types.F32, 2, 5, 6, 64), ordinary(types.F32, 3, 3, 32, 6)
    assert_device_agrees(function, args, device)
