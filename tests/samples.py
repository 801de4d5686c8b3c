"""Operands of every dtype, and exact references to compare results with."""

import warnings
from contextlib import contextmanager
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from tests.helpers import assert_same_bits, operands

DTYPES = sorted(types.ALL, key=str)
NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != types.BF16]
INTEGERS = sorted(types.INTEGERS, key=str)
FLOATS = sorted(types.FLOATS | types.HALVES, key=str)


def slow_except(*quick):
    """Every dtype as a parameter. Each takes seconds to compile, so most are marked slow."""
    marks = {dtype: [] if dtype in quick else [pytest.mark.slow] for dtype in DTYPES}
    return [pytest.param(dtype, id=str(dtype), marks=marks[dtype]) for dtype in DTYPES]


@contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def lazy(value):
    return sb.asarray(value, device="interpreter")


def edge_cases(dtype, arity):
    """Like `operands`, for the 16-bit and complex floats too. NaNs keep random payloads."""
    if dtype in types.COMPLEX:
        parts = np.stack(operands(types.part_of(dtype), 3), 1)
        pairs = [np.stack([parts[:, k], np.roll(parts[:, k - 1], k)], 1) for k in range(arity)]
        return [pair.view(dtype).ravel() for pair in pairs]
    if dtype not in types.HALVES:
        return operands(dtype, arity)
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(arity)
    edges = [
        0,
        0.5,
        1,
        1 + float(info.eps),
        1.5,
        2.5,
        3,
        0.1,
        128,
        info.max,
        np.inf,
        info.tiny,
        info.smallest_subnormal,
    ]
    edges = np.array(edges, float)
    grids = np.meshgrid(*[np.array([*edges, *-edges, np.nan]).astype(dtype)] * arity)
    chosen = rng.permutation(grids[0].size)[:3000]
    noise = rng.integers(0, 1 << 16, (arity, 1000), np.uint16).view(dtype)
    return [np.concatenate([grid.ravel()[chosen], extra]) for grid, extra in zip(grids, noise)]


def ordinary(dtype, *shape, seed=0):
    """Moderate numbers, whose sums and products are inexact if they are floats."""
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    if dtype.kind in "biu":
        return np.asarray(real > 0 if dtype == types.BOOL else (real * 40).astype(int)).astype(
            dtype
        )
    return np.asarray(real + 1j * imag if dtype in types.COMPLEX else real).astype(dtype)


def whole(dtype, *shape, seed=0):
    """Small positive whole numbers, on which NumPy is exact in any order."""
    real, imag = np.random.default_rng(seed).integers(1, 3, (2, *shape))
    if dtype == types.BOOL:
        return np.asarray(real > 1)
    return np.asarray(real + 1j * imag if dtype in types.COMPLEX else real).astype(dtype)


def rounded(exact, dtype):
    """The float nearest to a fraction that is not zero, ties to even."""
    info = ml_dtypes.finfo(dtype)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    magnitude = abs(round(exact / unit) * unit)
    magnitude = np.inf if magnitude > Fraction(float(info.max)) else float(magnitude)
    return dtype.type(-magnitude if exact < 0 else magnitude)


def assert_matches(actual, expected, *inputs, label=""):
    """Equal bits, once NumPy's NaNs are made canonical."""
    try:
        assert_same_bits(actual, types.canonical(np.array(expected, order="C")), *inputs)
    except AssertionError as error:
        raise AssertionError(f"{label}: {error}") from None


def assert_device_agrees(function, args, device):
    """`function` gives a dict of arrays, all from one program."""
    expected = sb.compile(function, device="interpreter")(*args)
    assert expected
    for name, result in sb.compile(function, device=device)(*args).items():
        assert result.device == device
        assert_matches(result, np.asarray(expected[name]), label=name)
