"""Result types against NumPy's, and conversions against fractions."""

import itertools
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from tests.samples import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMPY_DTYPES,
    assert_matches,
    edge_cases,
    lazy,
    quietly,
    rounded,
)

UFUNCS = [name for name in dir(sb) if isinstance(getattr(np, name, None), np.ufunc)]
UFUNCS = [name for name in UFUNCS if getattr(np, name).signature is None]
OTHERS = ["real", "imag", "round", "angle", "nan_to_num", "isposinf", "isneginf"]
NUMBERS = [True, 2, 2.0, 2j]


def outcome(function, *args):
    """The shapes and dtypes of the results, or None if the operands are refused."""
    try:
        with quietly():
            results = function(*args)
    except TypeError as error:
        assert isinstance(error, sb.Error) or "samebits" not in getattr(function, "__module__", "")
        return None
    results = results if isinstance(results, tuple) else (results,)
    return [(result.shape, result.dtype) for result in results]


@pytest.mark.parametrize("name", UFUNCS + OTHERS)
def test_types_and_shapes_are_numpys(name):
    ours, theirs = getattr(sb, name), getattr(np, name)
    arrays = [[np.ones(shape, dtype) for dtype in NUMPY_DTYPES] for shape in [(2, 1), (3,)]]
    choices = [options + NUMBERS for options in arrays[: getattr(theirs, "nin", 1)]]
    if name == "ldexp":
        # NumPy narrows a Python int here to float16. We take it as float64.
        choices[0] = [*arrays[0], 2.0]
    for args in itertools.product(*choices):
        if any(isinstance(arg, np.ndarray) for arg in args):
            kinds = [getattr(arg, "dtype", arg) for arg in args]
            assert outcome(ours, *args) == outcome(theirs, *args), kinds


def test_bfloat16_promotes_as_in_ml_dtypes():
    x = np.ones(2, types.BF16)
    for dtype in DTYPES:
        assert sb.add(x, np.ones(2, dtype)).dtype == (x + np.ones(2, dtype)).dtype
    assert [sb.add(x, n).dtype for n in NUMBERS] == [types.BF16] * 3 + [types.C64]
    assert not sb.can_cast(sb.bfloat16, sb.float16) and sb.can_cast(sb.int8, sb.bfloat16)


def test_queries_are_numpys():
    for a, b in itertools.product(NUMPY_DTYPES, repeat=2):
        assert (
            sb.result_type(lazy(np.ones(1, a)), b) == sb.promote_types(a, b) == np.result_type(a, b)
        )
        assert sb.can_cast(a, b) == np.can_cast(a, b)
    kinds = [
        "bool",
        "signed integer",
        "unsigned integer",
        "integral",
        "real floating",
        "complex floating",
        "numeric",
        ("bool", sb.int8),
    ]
    for dtype in NUMPY_DTYPES:
        assert [sb.isdtype(dtype, k) for k in kinds] == [np.isdtype(dtype, k) for k in kinds]
        assert [sb.result_type(dtype, n) for n in NUMBERS] == [
            np.result_type(dtype, n) for n in NUMBERS
        ]
    for dtype in DTYPES:
        if dtype != types.BOOL:
            ours, theirs = (
                (sb.iinfo, np.iinfo) if dtype in INTEGERS else (sb.finfo, ml_dtypes.finfo)
            )
            for field, value in vars(ours(dtype)).items():
                assert value == getattr(theirs(dtype), field)
    assert type(sb.finfo(sb.float32).eps) is float and sb.isdtype(sb.bfloat16, "real floating")


def test_a_python_int_must_fit():
    x = lazy(np.ones(2, np.uint8))
    for number in (256, -1):
        with pytest.raises(
            OverflowError, match=rf"test_promotion.py:\d+: {number} does not fit in uint8"
        ):
            x + number
    with pytest.raises(sb.OutOfRangeError, match="too large for a float"):
        lazy(1.0) + 10**400
    assert (x / 512).tolist() == [2**-9] * 2
    assert sb.clip(x, -1, 300).dtype == x.dtype


@pytest.mark.parametrize(
    "name", ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
)
def test_integers_compare_exactly(name):
    ours, theirs = getattr(sb, name), getattr(np, name)
    for a, b in [(types.I64, types.U64), (types.U64, types.I8), (types.U8, types.I8)]:
        x, y = edge_cases(a, 1)[0][:20, None], edge_cases(b, 1)[0][:20]
        assert ours(lazy(x), y).tolist() == theirs(x.astype(object), y.astype(object)).tolist()
    for dtype, n in itertools.product([types.U8, types.I64], [-(2**70), -1, 255, 256, 2**63]):
        (x,) = edge_cases(dtype, 1)
        assert ours(lazy(x), n).tolist() == theirs(x.astype(object), n).tolist()
        assert ours(n, lazy(x)).tolist() == theirs(n, x.astype(object)).tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n, t: x * t + n,
        lambda x, n, t: x * (-t / 3 + n**2 - abs(n) % 2) * n**-1,
        lambda x, n, t: x * np.multiply(t, 2),
        lambda x, n, t: x * np.sqrt(n + 1),
        lambda x, n, t: x.astype(np.uint8) + (n * 2 + ((n > 0) + (t > 0))),
        lambda x, n, t: x.astype(np.uint8) ** n < n * 100,
        lambda x, n, t: np.where(x > 1, x, t) * np.isclose(x, t * 10),
    ],
)
def test_traced_python_numbers_are_weak(function):
    args = np.float32([1, 2, 3]), 3, 0.1
    assert_matches(sb.compile(function, device="interpreter")(*args), function(*args))


def test_traced_python_ints_are_checked(any_device):
    function = sb.compile(lambda x, n, m: x + n + 2**m, device=any_device)
    assert function(np.int8([1]), -128, 1).tolist() == [-125]
    with pytest.raises(OverflowError, match="128 does not fit in int8"):
        function(np.int8([1]), 128, 1).tolist()
    with pytest.raises(sb.OutOfRangeError, match="negative power -1"):
        function(np.int8([1]), 1, -1).tolist()


def near_ties(source, target):
    """Numbers at and next to the midpoints of `target`, where rounding twice goes wrong."""
    rng, digits = np.random.default_rng(0), ml_dtypes.finfo(target).nmant + 1
    odd = [int(n) | 1 for n in rng.integers(1 << digits, 2 << digits, 150)]
    if source in INTEGERS:
        limits = np.iinfo(source)
        ties = [
            sign * n << int(rng.integers(max(limits.bits - digits, 1)))
            for n in odd
            for sign in (1, -1)
        ]
        return np.array(
            [t + d for t in ties for d in (-1, 0, 1) if limits.min <= t + d <= limits.max], source
        )
    info = ml_dtypes.finfo(target)
    with quietly():
        ties = np.ldexp(
            np.array(odd, float), rng.integers(info.minexp - 2 * digits, info.maxexp - digits, 150)
        )
        ties = np.concatenate([ties, -ties, np.arange(1, 9) * float(info.smallest_subnormal) / 2])
        return np.concatenate([ties * (1 + d * 2.0**-52) for d in (-1, 0, 1)]).astype(source)


@pytest.mark.parametrize("target", FLOATS, ids=str)
def test_conversions_to_floats_round_once(target):
    for source in INTEGERS + FLOATS:
        x = np.concatenate([edge_cases(source, 1)[0][:120], near_ties(source, target)])
        numbers = [int(v) if source in INTEGERS else float(v) for v in x]
        expected = [rounded(Fraction(v), target) if 0 < abs(v) < np.inf else v for v in numbers]
        expected = np.array(expected, target)
        assert_matches(sb.astype(lazy(x), target), expected, x, label=source)
        if source.itemsize == 8:
            one = lazy(np.ones((), target))
            for number, wanted in list(zip(numbers, expected))[::29]:
                assert_matches(one * number, wanted, label=number)


@pytest.mark.parametrize("target", INTEGERS, ids=str)
def test_floats_truncate_and_saturate(target):
    low, high = np.iinfo(target).min, np.iinfo(target).max
    for source in FLOATS:
        (x,) = edge_cases(source, 1)
        expected = [0 if v != v else int(min(max(v, low), high)) for v in map(float, x)]
        assert sb.astype(lazy(x), target).tolist() == expected


def test_the_other_conversions_are_numpys():
    for source, target in itertools.product(NUMPY_DTYPES, repeat=2):
        if {source.kind, target.kind} & set("bc") or {source, target} <= types.INTEGERS:
            if source.kind != "c" or target.kind not in "iu":
                (x,) = edge_cases(source, 1)
                with quietly():
                    assert_matches(sb.astype(lazy(x), target), x.astype(target), x)
    with pytest.warns(np.exceptions.ComplexWarning):
        assert sb.astype(lazy([300.5 + 1j]), sb.int8).tolist() == [127]


def test_bit_casts_are_numpys_views_with_canonical_nans():
    for source in DTYPES:
        x = edge_cases(source, 1)[0][:288].reshape(3, 96)
        for target in set(DTYPES) - {types.BOOL}:
            assert_matches(
                sb.bitcast(lazy(x), target), types.canonical(x).view(target), label=(source, target)
            )
    assert sb.bitcast(lazy(np.uint16([0x0200])), sb.bool).tolist() == [False, True]
    assert sb.bitcast(-lazy(np.float32("nan")), sb.uint32).item() == 0x7FC00000
    with pytest.raises(sb.TraceError, match=r"int8\[3\] cannot be cut into int16"):
        sb.bitcast(np.ones(3, np.int8), sb.int16)
