"""Lazy arrays and `compile`."""

import numpy as np
import pytest

import samebits as sb
from tests.helpers import assert_same_bits


def test_nothing_runs_until_it_is_needed():
    data = np.array([1.0, 2.0], np.float32)
    a = sb.asarray(data, device="interpreter")
    data[0] = 9
    b = a * 2 + 1
    assert (b.shape, b.dtype, b.device, b.is_evaluated) == ((2,), sb.float32, "interpreter", False)
    sb.eval(b)
    assert b.is_evaluated and b.tolist() == [3, 5] and b.node.inputs == ()


def test_one_trace_for_each_signature():
    traced = []

    @sb.compile
    def scale(pair, factor):
        traced.append(factor.dtype)
        return {"sum": (pair[0] + pair[1]) * factor}

    ones = np.ones(2)
    assert scale((ones, ones), 2.0)["sum"].tolist() == [4, 4]
    assert scale((ones, -ones), 3.0)["sum"].tolist() == [0, 0]
    assert len(traced) == 1
    assert scale((ones, np.ones((1, 1))), 3.0)["sum"].tolist() == [[6, 6]]
    assert len(traced) == 2


def test_broadcasts_and_slices(device):
    def function(matrix, row):
        return matrix[1:, ::-2] * row[::2] - matrix[:-1, 3:4], matrix[2], matrix

    args = np.random.default_rng(0).standard_normal((7, 38)), np.arange(38.0)
    for result, expected in zip(sb.compile(function, device=device)(*args), function(*args)):
        assert result.device == device
        assert_same_bits(result, expected)


def test_a_branch_on_a_traced_value_names_the_line():
    with pytest.raises(sb.TraceError, match=r"test_arrays.py:\d+(?s:.*)v if v > 0(?s:.*)where"):
        sb.compile(lambda v: v if v > 0 else -v)(1.0)


def test_bad_shapes_raise_at_once():
    with pytest.raises(sb.TraceError, match=r"add cannot broadcast \(2,\) and \(3,\)"):
        sb.asarray(np.ones(2)) + np.ones(3)


def test_small_work_starts_on_the_interpreter():
    assert sb.simulate(sb.Circuit(2).h(0)).device == "interpreter"
    assert sb.simulate(sb.Circuit(20).h(range(20))).device in ("cpu", "cuda")
