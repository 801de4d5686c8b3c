"""Sorting, searching, and the functions whose result's shape depends on values."""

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
    quietly,
)


def mixed(dtype):
    """Edge values, many of them repeated."""
    return types.canonical(edge_cases(dtype, 3)[0][:210]).reshape(5, 6, 7)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_sorts_and_searches_are_numpys(dtype):
    x = mixed(dtype)
    for axis in (None, 0, 1, -1):
        assert_matches(sb.sort(lazy(x), axis), np.sort(x, axis, kind="stable"))
        assert_matches(sb.argsort(lazy(x), axis), np.argsort(x, axis, kind="stable"))
    for length in (0, 1, 2, 7, 32):
        table = x.ravel()[:length]
        order = np.argsort(table, kind="stable")
        for side in ("left", "right"):
            expected = np.searchsorted(table[order], x, side)
            assert_matches(sb.searchsorted(lazy(table[order]), x, side), expected)
        assert_matches(sb.searchsorted(lazy(table), x, "right", sorter=order), expected)
        with quietly():
            assert_matches(sb.isin(lazy(x), table), (x[..., None] == table).any(-1))


def test_descending_sorts_are_stable_with_nan_last():
    for dtype in (types.F32, types.BF16, types.C64):
        x = lazy(np.array([-0.0, np.nan, 2, 0.0, 2, -np.inf]).astype(dtype))
        assert sb.argsort(x, descending=True).tolist() == [2, 4, 0, 3, 5, 1]
    assert sb.sort(lazy(np.int8([0, -128, 127])), descending=True).tolist() == [127, 0, -128]
    assert sb.argsort(lazy([False, True, False]), descending=True).tolist() == [1, 0, 2]
    assert sb.sort(np.ones((2, 0))).shape == (2, 0)


def test_isin_compares_integers_exactly():
    signed, unsigned = np.int64([-1, 2**53, 2**53 + 1]), np.uint64([2**64 - 1, 2**53 + 1])
    assert sb.isin(lazy(signed), unsigned).tolist() == [False, False, True]
    assert sb.isin(lazy(unsigned), signed, invert=True).tolist() == [True, False]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_data_dependent_results_are_numpys(dtype):
    for x in (mixed(dtype), mixed(dtype)[:1, 0, :1], mixed(dtype)[:0]):
        for name in ("nonzero", "where", "unique_all"):
            with quietly():
                expected = getattr(np, name)(x)
            for found, wanted in zip(getattr(sb, name)(lazy(x)), expected, strict=True):
                assert found.device == "interpreter"
                assert_matches(found, wanted, label=name)
        assert_matches(sb.argwhere(lazy(x)), np.argwhere(x))
        assert_matches(sb.flatnonzero(lazy(x)), np.flatnonzero(x))


def test_the_forms_of_unique():
    x = lazy([3, np.nan, 1, 3, np.nan])
    assert_matches(sb.unique_values(x), [1, 3, np.nan, np.nan])
    assert sb.unique_counts(x).counts.tolist() == [1, 2, 1, 1]
    assert sb.unique_inverse(x).inverse_indices.tolist() == [1, 2, 0, 1, 3]
    assert_matches(sb.unique(x), [1, 3, np.nan])
    assert [r.tolist() for r in sb.unique(x, True, False, True)[1:]] == [[2, 0, 1], [1, 2, 2]]


@pytest.mark.parametrize("function", [sb.nonzero, sb.unique, sb.unique_values, sb.where])
def test_a_traced_shape_cannot_depend_on_values(function):
    with pytest.raises(sb.TraceError, match=r"test_sorting.py:\d+: the shape(?s:.*)sb.where"):
        sb.compile(lambda x: function(x))(np.ones(3))


def test_a_sorter_is_checked():
    with pytest.raises(IndexError, match="sorter index 2 is out of range"):
        sb.searchsorted(lazy([1, 2]), 1, sorter=[0, 2]).item()


def test_device_matches_the_interpreter(device):
    def function(x, table):
        return {"right": sb.searchsorted(sb.sort(table), x, "right"), "isin": sb.isin(x, table)}

    x = mixed(types.F32)
    assert_device_agrees(function, (x, x.ravel()[:21]), device)


@pytest.mark.parametrize(
    "shape, axis", [((40, 2), 0), ((2, 30, 2), -2), ((9,), 0), ((0, 3), 0), ((3, 0), 0)]
)
def test_unique_slices(shape, axis):
    x = np.random.default_rng(0).integers(-1, 2, shape) / 2
    found, expected = (np.unique(one, True, True, True, axis) for one in (lazy(x), x))
    for ours, theirs in zip(found, expected, strict=True):
        assert_matches(ours, theirs)


def test_unique_slices_with_nan():
    x = lazy([[np.nan, 2], [np.nan, 1], [5, 0], [np.nan, 1], [5, -0.0]])
    assert sb.unique(x, True, axis=0)[1].tolist() == [2, 1, 0]
    assert sb.unique(x, True, axis=0, equal_nan=False)[1].tolist() == [2, 1, 3, 0]
