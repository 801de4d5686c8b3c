"""Norms, and reductions of the elements that `where=` chooses."""

import itertools

import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from tests.helpers import assert_same_bits
from tests.samples import assert_device_agrees, assert_matches, lazy, ordinary, quietly, whole

MASK = np.array([[True, False, True, True], [False] * 4, [True] * 4])
ORDERS = None, 0, 1, -1, 2, 3, 0.5, np.inf, -np.inf, "fro"


@pytest.mark.parametrize("dtype", [types.BOOL, types.I8, types.F32, types.C128], ids=str)
def test_where_chooses_as_in_numpy(dtype):
    x = whole(dtype, 3, 4)
    calls = [(f, {}) for f in (np.sum, np.prod, np.all, np.any, np.mean, np.add.reduce)]
    calls += [(np.max, {"initial": 0}), (np.min, {"initial": 1}), (np.sum, {"initial": 1})]
    for (function, options), (axis, mask) in itertools.product(
        calls, [(1, MASK), (0, MASK[0]), (None, False)]
    ):
        options = {**options, "axis": axis, "where": mask, "keepdims": axis == 0}
        with quietly():
            found, expected = np.asarray(function(lazy(x), **options)), function(x, **options)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        # NumPy's complex division multiplies by a reciprocal.
        np.testing.assert_allclose(found, expected, 1e-15, err_msg=function.__name__)


@pytest.mark.parametrize("dtype", [types.F16, types.F32, types.F64], ids=str)
def test_where_has_the_bits_of_its_formulas(dtype):
    x = lazy(np.where(MASK, ordinary(dtype, 3, 4), np.nan))
    wide = x.astype(sb.promote_types(dtype, sb.float32))
    count = MASK.sum(1, keepdims=True).astype(wide.dtype)
    total = sb.where(MASK, wide, 0).sum(1, keepdims=True)
    deviations = sb.where(MASK, wide - total / count, 0)
    variance = (deviations * deviations).sum(1, keepdims=True) / sb.maximum(count - 1, 0)
    options = {"where": lazy(MASK), "keepdims": True}
    assert_same_bits(x.sum(1, **options), total.astype(dtype))
    assert_same_bits(x.mean(1, **options), (total / count).astype(dtype))
    assert_same_bits(x.var(1, ddof=1, **options), variance.astype(dtype))
    assert_same_bits(x.std(1, ddof=1, **options), sb.sqrt(variance).astype(dtype))
    assert_same_bits(x[2].var(where=MASK[2]), x[2].var())


@pytest.mark.parametrize("dtype", [types.I8, types.F32, types.C128], ids=str)
def test_norms_are_numpys(dtype):
    for (shape, axis), order in itertools.product(
        [((5,), None), ((3, 4), None), ((2, 3, 4), 1), ((2, 3, 4), (2, 0)), ((2, 3, 4), None)],
        ORDERS,
    ):
        x, arguments = ordinary(dtype, *shape), (order, axis, axis == 1)
        try:
            with quietly():
                expected = np.linalg.norm(x, *arguments)
        except ValueError:
            expected = None
        if expected is None or (order == 2 and len(shape) > 1 and axis != 1):
            with pytest.raises(sb.TraceError, match="norm"):
                np.linalg.norm(lazy(x), *arguments)
            continue
        found = np.asarray(np.linalg.norm(lazy(x), *arguments))
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, 8 * np.finfo(found.dtype).eps)


def test_norms_have_the_bits_of_their_formulas():
    x, z = lazy(ordinary(types.F32, 5, 7)), lazy(ordinary(types.C64, 9))
    assert_same_bits(np.linalg.norm(x), sb.sqrt((x * x).sum()))
    assert_same_bits(np.linalg.norm(z), sb.sqrt((z.real * z.real + z.imag * z.imag).sum()))
    assert_same_bits(np.linalg.vector_norm(x, ord=3), (abs(x) ** 3).sum() ** (1 / 3))
    assert_matches(np.linalg.norm(lazy(np.full(4, 300, np.float16))), np.float16(600))
    assert np.linalg.norm(lazy([])).item() == np.linalg.norm(lazy([]), np.inf).item() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.sum(where=MASK * 1), "takes bools"),
        (lambda x: x[0].sum(where=MASK), "cannot broadcast"),
        (lambda x: x.max(where=MASK), "initial="),
        (lambda x: np.linalg.norm(x, "nuc"), "singular values"),
        (lambda x: np.linalg.vector_norm(x, ord=np.nan), "no norm of order nan"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(sb.TraceError, match=message) as caught:
        call(lazy(np.ones((3, 4))))
    assert caught.value.where.file == __file__


def test_device_matches_the_interpreter(device):
    def function(x, mask):
        small = (x * 40).astype(sb.int8)
        return {
            "mean": x.mean(1, where=mask),
            "norm": np.linalg.norm(x, axis=1),
            "gcd": sb.gcd(small, small[::-1]),
            "logaddexp2": sb.logaddexp2(x, 1),
        }

    assert_device_agrees(function, (ordinary(types.F32, 3, 4), MASK), device)
