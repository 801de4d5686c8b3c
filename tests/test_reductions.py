"""Reductions and scans: their order, their types and their edges."""

from functools import partial

import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from tests.samples import (
    NUMPY_DTYPES,
    assert_device_agrees,
    assert_matches,
    edge_cases,
    lazy,
    ordinary,
    quietly,
    slow_except,
    whole,
)

REDUCTIONS = "sum prod min max ptp all any count_nonzero mean var std argmin argmax".split()


def tree(x, combine=np.add):
    """The order of a sum, along the first axis."""
    x = list(x)
    while len(x) > 1:
        x = [*map(combine, x[::2], x[1::2]), *x[len(x) & -2 :]]
    return x[0]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_types_shapes_and_exact_values_are_numpys(dtype):
    x = whole(dtype, 2, 1, 4)
    for name in REDUCTIONS:
        if (name, dtype) == ("ptp", types.BOOL):
            continue
        axes = [None, 0, -1] + [(2, 0), ()] * (not name.startswith("arg"))
        for axis in axes:
            for keepdims in (False, True):
                found, wanted = (
                    getattr(m, name)(x, axis=axis, keepdims=keepdims) for m in (sb, np)
                )
                assert (found.shape, found.dtype) == (np.shape(wanted), np.asarray(wanted).dtype)
            if name not in ("var", "std"):
                assert_matches(found, wanted, label=(name, axis))
    for name in ("cumsum", "cumprod"):
        for options in ({}, {"axis": 0}, {"axis": -1, "dtype": dtype}):
            assert_matches(getattr(sb, name)(lazy(x), **options), getattr(np, name)(x, **options))
    for name in ("cumulative_sum", "cumulative_prod"):
        assert_matches(*(getattr(m, name)(x, axis=2, include_initial=True) for m in (sb, np)))
    for options in ({}, {"n": 2}, {"n": 9}, {"n": 0}, {"axis": 0, "prepend": 1, "append": x}):
        assert_matches(sb.diff(lazy(x), **options), np.diff(x, **options), label=options)


@pytest.mark.parametrize("dtype", [types.F16, types.BF16, types.F32, types.F64], ids=str)
def test_the_order_is_the_tree_in_at_least_float32(dtype):
    data = ordinary(dtype, 5, 3, 7)
    wide, x = data.astype(np.result_type(dtype, np.float32)), lazy(data)
    rows = wide.transpose(0, 2, 1).reshape(35, 3)
    deviations = rows - tree(rows) / 35
    variance = tree(deviations * deviations) / 34
    weights = np.asarray(sb.exp(lazy(wide - wide.max(0))))
    for found, wanted in [
        (sb.sum(x), tree(wide.ravel())),
        (sb.sum(x, (2, 0)), tree(rows)),
        (sb.sum(x, 0, initial=0.5), tree(wide) + 0.5),
        (sb.prod(x, 0), tree(wide, np.multiply)),
        (sb.mean(x, (0, 2)), tree(rows) / 35),
        (sb.var(x, (0, 2), ddof=1), variance),
        (sb.std(x, (0, 2), correction=1), np.sqrt(variance)),
        (sb.cumsum(x), [tree(wide.ravel()[:n]) for n in range(1, 106)]),
        (sb.cumprod(x, 0), [tree(wide[:n], np.multiply) for n in range(1, 6)]),
        (sb.softmax(x, 0), weights / tree(weights)),
    ]:
        assert_matches(found, np.asarray(wanted).astype(dtype))


def test_complex_and_integer_statistics():
    z = ordinary(types.C64, 11)
    mean = tree(z.real) / 11, tree(z.imag) / 11
    real, imag = z.real - mean[0], z.imag - mean[1]
    assert_matches(sb.mean(lazy(z)), np.complex64(complex(*mean)))
    assert_matches(sb.var(lazy(z)), tree(real * real + imag * imag) / 11)
    assert_matches(sb.prod(lazy(z)), tree(map(lazy, z), sb.multiply))
    large = np.full(3, 2**62)
    assert sb.mean(lazy(large)).item() == 2.0**62 and sb.softmax(lazy(large)).dtype == sb.float64


def test_nan_wins_and_zeros_have_an_order():
    x = lazy([[0.0, -0.0, 0.0], [-0.0, 0.0, -0.0], [np.inf, np.nan, np.nan], [2, 1, 2]])
    assert_matches(sb.min(x, 1), [-0.0, -0.0, np.nan, 1])
    assert_matches(sb.max(x, 1), [0.0, 0.0, np.nan, 2])
    assert sb.argmin(x, 1).tolist() == [0, 0, 1, 1] and sb.argmax(x, 1).tolist() == [0, 0, 1, 0]
    assert_matches(sb.sum(lazy([-0.0] * 3)), -0.0)
    assert not sb.array_equal(x, x) and sb.array_equal(x, x, equal_nan=True)
    assert sb.allclose(x, x + 1e-9, equal_nan=True) and not sb.array_equal(x[3], x[3:])


def test_empty_axes():
    x = np.ones((0, 2), np.float32)
    for name in "sum prod all any count_nonzero mean var cumsum".split():
        for axis in (0, 1):
            with quietly():
                assert_matches(getattr(sb, name)(lazy(x), axis), getattr(np, name)(x, axis))
    assert sb.max(lazy(x), 0, initial=3).tolist() == [3, 3]
    assert sb.max(x, 1).shape == sb.argmax(x, 1).shape == (0,) and sb.softmax(x, 0).shape == (0, 2)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (partial(sb.max, np.ones((0, 2)), 0), ValueError, r"empty axis of a float64\[0, 2\] has no maximum"),
        (partial(sb.argmin, np.ones(0)), ValueError, "has no minimum"),
        (partial(sb.sum, np.ones(2), 1), IndexError, "axis 1 is out of range"),
        (partial(sb.sum, np.ones(2), (0, -1)), ValueError, "repeated"),
        (partial(sb.sum, np.ones(2), 0.5), TypeError, "must be an int"),
        (partial(sb.sum, np.ones(2, int), initial=np.ones(2)), ValueError, "scalar"),
        (partial(sb.mean, np.ones(2), dtype=sb.int8), TypeError, "not int8"),
        (partial(sb.var, np.ones(2), ddof=1, correction=1), ValueError, "not both"),
        (partial(sb.cumulative_sum, np.ones((2, 2))), ValueError, "needs an axis"),
        (partial(sb.diff, np.ones((2, 2)), append=np.ones(2)), ValueError, "cannot join"),
    ],
)  # fmt: skip
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=rf"test_reductions.py:\d+: .*{message}"):
        call()


def every_reduction(x):
    results = {
        name: getattr(sb, name)(x, 1) for name in REDUCTIONS if (name, x.dtype) != ("ptp", bool)
    }
    results |= {name: getattr(sb, name)(x, 1, x.dtype) for name in ("cumsum", "cumprod")}
    results |= {"softmax": sb.softmax(x), "gram": sb.matmul(x, x[:5])}
    return results | {"order": sb.argsort(x, descending=True), "sorted": sb.sort(x)}


@pytest.mark.parametrize("dtype", slow_except(types.F32))
def test_device_matches_the_interpreter(dtype, device):
    rows = [ordinary(dtype, 20, 5), edge_cases(dtype, 3)[0][:300].reshape(60, 5)]
    assert_device_agrees(every_reduction, [np.concatenate(rows)], device)
