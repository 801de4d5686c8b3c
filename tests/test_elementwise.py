"""The exact elementwise functions: the interpreter against references, and devices against it."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from samebits.ir.value import evaluate
from tests.helpers import assert_same_bits
from tests.samples import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMPY_DTYPES,
    assert_device_agrees,
    assert_matches,
    edge_cases,
    lazy,
    ordinary,
    quietly,
    rounded,
    slow_except,
)

# NumPy is exact for these, on every dtype that it accepts.
UNARY = "negative positive conj real imag rint round floor ceil trunc fabs isnan isinf isfinite isposinf isneginf logical_not invert bitwise_count nan_to_num modf".split()  # fmt: skip
BINARY = "add subtract equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift floor_divide remainder fmod heaviside".split()  # fmt: skip
REAL_UNARY = "abs sign square sqrt signbit frexp".split()
REAL_BINARY = "multiply divide copysign isclose".split()
# For these NumPy leaves some bits open, or has others.
OWN_UNARY = "reciprocal relu deg2rad rad2deg".split()
OWN_BINARY = "minimum maximum fmin fmax nextafter mulhi rotl".split()


def results_of(module, name, *args):
    try:
        results = getattr(module, name)(*args)
    except TypeError:
        return ()
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_values_are_numpys(dtype):
    is_real = dtype not in types.COMPLEX
    for arity, names in [(1, UNARY + REAL_UNARY * is_real), (2, BINARY + REAL_BINARY * is_real)]:
        args = [types.canonical(arg) for arg in edge_cases(dtype, arity)]
        for name in names:
            with quietly():
                expected = results_of(np, name, *args)
            actual = results_of(sb, name, *map(lazy, args))
            for found, wanted in zip(actual, expected, strict=True):
                assert_matches(found, wanted, *args, label=name)


def test_bfloat16_computes_in_float32():
    for arity, names in [(1, UNARY + REAL_UNARY + OWN_UNARY), (2, BINARY + REAL_BINARY[:3])]:
        args = edge_cases(types.BF16, arity)
        for name in set(names) - {"nan_to_num"}:
            with quietly():
                wide = results_of(sb, name, *(lazy(arg.astype(np.float32)) for arg in args))
            for found, wanted in zip(results_of(sb, name, *map(lazy, args)), wide, strict=True):
                wanted = np.asarray(wanted).astype(
                    types.BF16 if wanted.dtype == "f4" else wanted.dtype
                )
                assert_matches(found, wanted, *args, label=name)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_against_pythons(dtype):
    bits, low = types.width(dtype), np.iinfo(dtype).min
    references = {
        "floor_divide": lambda x, y: y and x // y,
        "remainder": lambda x, y: y and x % y,
        "left_shift": lambda x, y: x << y if 0 <= y < bits else 0,
        "right_shift": lambda x, y: x >> (y if 0 <= y < bits else bits),
        "pow": lambda x, y: pow(x, abs(y), 2**bits) if y >= 0 or abs(x) == 1 else 0,
        "rotl": lambda x, y: (x % 2**bits) * (2**bits + 1) >> -y % bits,
        "minimum": min,
        "fmax": max,
    }
    a, b = edge_cases(dtype, 2)

    def wrapped(numbers):
        return [(number - low) % 2**bits + low for number in numbers]

    for name, reference in references.items():
        expected = wrapped(map(reference, a.tolist(), b.tolist()))
        assert getattr(sb, name)(lazy(a), b).tolist() == expected, name
    for n in (0, 1, 2, 3, 13, 127):
        assert (lazy(a) ** n).tolist() == wrapped(x**n for x in a.tolist())
    for places in (1, -1, -2, -19, -30):
        assert sb.round(lazy(a), places).tolist() == wrapped(round(x, places) for x in a.tolist())
    assert sb.reciprocal(lazy(a)).tolist() == [x if abs(x) == 1 else 0 for x in a.tolist()]
    with pytest.raises(ValueError if low else OverflowError, match="negative power|not fit"):
        lazy(a) ** -1


@pytest.mark.parametrize("dtype", [types.F32, types.F64], ids=str)
def test_fmod_is_exact_at_every_distance(dtype):
    noise = np.random.default_rng(1).bytes(2 * 100_000 * dtype.itemsize)
    x, y = np.frombuffer(noise, dtype).reshape(2, -1)
    # Full significands give the estimated quotients their largest errors.
    bits = types.unsigned_like(dtype)
    full = (y.view(bits) | (1 << np.finfo(dtype).nmant) - 256).view(dtype)
    subnormal = (y.view(bits) >> 14).view(dtype)
    with quietly():
        for divisor in (y, full, subnormal):
            assert_matches(evaluate("fmod", x, divisor), np.fmod(x, divisor), x, divisor)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_extremes_neighbours_and_exponents(dtype):
    a, b = edge_cases(dtype, 2)
    twos = np.random.default_rng(0).integers(
        -2.2 * sb.finfo(dtype).maxexp, 2.2 * sb.finfo(dtype).maxexp, len(a)
    )
    with quietly():
        x, y = a.astype(float), b.astype(float)
        assert_matches(sb.nextafter(lazy(a), b), np.where(x == y, b, np.nextafter(a, b)), a, b)
        assert_matches(sb.ldexp(lazy(a), twos), np.ldexp(x, twos).astype(dtype), a, twos)

    def order(v):
        return v, math.copysign(1, v)

    for choose, strict, lenient in [(min, sb.minimum, sb.fmin), (max, sb.maximum, sb.fmax)]:
        numbers = [[v for v in pair if v == v] for pair in zip(x.tolist(), y.tolist())]
        chosen = np.array([choose(pair, key=order, default=np.nan) for pair in numbers])
        assert_matches(lenient(lazy(a), b), chosen.astype(dtype), a, b)
        chosen[np.isnan(x) | np.isnan(y)] = np.nan
        assert_matches(strict(lazy(a), b), chosen.astype(dtype), a, b)


@pytest.mark.parametrize("dtype", [types.F16, types.BF16], ids=str)
def test_fma_of_halves_rounds_once(dtype):
    rng, half = np.random.default_rng(0), (sb.finfo(dtype).nmant + 1) // 2
    # Many of these products are ties, which only the tiny addend breaks.
    a, b = (rng.integers(2**half, 2 ** (half + 1), (2, 500)) | 1).astype(dtype)
    c = (rng.choice([-1, 0, 1], 500) * sb.finfo(dtype).smallest_subnormal).astype(dtype)
    args = [np.concatenate(pair) for pair in zip((a, b, c), edge_cases(dtype, 3))]
    expected = []
    for x, y, z in zip(*(map(float, arg) for arg in args)):
        exact = math.isfinite(x * y + z) and Fraction(x) * Fraction(y) + Fraction(z)
        expected.append(rounded(exact, dtype) if exact else x * y + z)
    assert_matches(sb.fma(*map(lazy, args)), np.array(expected, dtype), *args)


@pytest.mark.parametrize("dtype", [types.C64, types.C128], ids=str)
def test_complex_arithmetic(dtype):
    part = types.part_of(dtype)
    z, w = ordinary(dtype, 2, 200)

    def exactly(*numbers):
        return [Fraction(float(number)) for number in numbers]

    product = np.asarray(lazy(z) * w)
    for found, x, y in zip(product, z, w):
        a, b, c, d, ac, ad = exactly(
            x.real, x.imag, y.real, y.imag, x.real * y.real, x.real * y.imag
        )
        assert (found.real, found.imag) == (rounded(ac - b * d, part), rounded(ad + b * c, part))
    for scale in (1, np.finfo(part).max / 64, np.finfo(part).tiny * 2**20):
        quotient = np.asarray(lazy(z * scale) / (w * scale))
        assert np.all(abs(quotient - z / w) <= 4 * np.finfo(part).eps * abs(z / w))
    by_real = np.asarray(lazy(z) / w.real)
    assert_matches(by_real.view(part), z.view(part) / np.repeat(w.real, 2))

    z, w = edge_cases(dtype, 2)
    with quietly():
        for divisor in (0, -0.0, np.inf, complex(0, -np.inf)):
            np.testing.assert_array_equal(
                np.asarray(lazy(z) / divisor).view(part), (z / dtype.type(divisor)).view(part)
            )
        for name in ("minimum", "maximum", "fmin", "fmax"):
            assert_matches(getattr(sb, name)(lazy(z), w), getattr(np, name)(z, w), z, w, label=name)
        signs, special = np.asarray(sb.sign(lazy(z))), ~np.isfinite(z) | (z == 0)
        assert_matches(signs[special], np.sign(z[special]), z[special])
    for found, x in list(zip(signs[~special], z[~special]))[::10]:
        assert abs(complex(found) - mpmath.sign(complex(x))) < 2 * np.finfo(part).eps


@pytest.mark.parametrize("dtype", [*FLOATS, types.C64, types.C128], ids=str)
def test_python_exponents_give_the_bits_of_array_exponents(dtype):
    (x,) = edge_cases(dtype, 1)
    for exponent in (2, -1) if dtype in types.COMPLEX else (2, 2.0, -1, 0.5):
        assert_matches(lazy(x) ** exponent, lazy(x) ** np.array(exponent, dtype), x, label=exponent)


def test_round_clip_and_where():
    x = ordinary(types.F64, 100) * 1000
    for places in (3, 1, -1, -2):
        for data in (x, x.astype(np.float32), x + 1j * x[::-1]):
            assert_matches(sb.round(lazy(data), places), np.round(data, places), data)
    assert sb.round(lazy([1e308, np.inf, 1.5]), 400).tolist() == [1e308, np.inf, 1.5]
    assert sb.round(lazy([1e308, np.inf]), -400).tolist() == [0, np.inf]
    for bounds in [(-5, 5), (None, 0.5), (x[::-1], None), (7, 3), (np.nan, 1), (None, None)]:
        for data in (x, x.astype(np.int16)):
            assert_matches(sb.clip(lazy(data), *bounds), np.clip(data, *bounds))
    assert_matches(
        sb.where(lazy(x.round(-3)), np.float32(1), 2), np.where(x.round(-3), np.float32(1), 2)
    )
    assert_matches(sb.relu(lazy([-1.0, -0.0, 2.0, np.nan])), [0.0, 0.0, 2.0, np.nan])
    assert_matches(sb.deg2rad(lazy(x)), np.deg2rad(x))
    assert_matches(sb.rad2deg(lazy(x)), np.rad2deg(x))
    assert_matches(
        sb.nan_to_num(lazy([np.nan, np.inf, -np.inf]), nan=1, neginf=3), [1, np.finfo(float).max, 3]
    )
    assert sb.isclose(lazy([1, np.nan, 1.1]), [1.000001, np.nan, 1], equal_nan=True).tolist() == [
        True,
        True,
        False,
    ]
    assert sb.angle(lazy([1j, -1]), deg=True).tolist() == [90, 180]


@pytest.mark.parametrize("dtype", [types.F32, types.F64], ids=str)
def test_sigmoid_is_accurate_in_both_tails(dtype):
    reach = -math.log(np.finfo(dtype).tiny) - 1
    x = np.concatenate([np.linspace(-reach, reach, 300), ordinary(dtype, 300)]).astype(dtype)
    with mpmath.workprec(100):
        for found, value in zip(sb.sigmoid(lazy(x)).tolist(), x.tolist()):
            assert abs(found * (1 + mpmath.exp(-value)) - 1) < 2 * np.finfo(dtype).eps
    assert_matches(sb.sigmoid(lazy([-np.inf, 0, np.inf, np.nan])), [0, 0.5, 1, np.nan])


def test_refusals_name_the_function_and_the_types():
    with pytest.raises(
        TypeError, match=r"elementwise.py:\d+: subtract is not defined for bool and bool"
    ):
        sb.subtract(lazy([True]), True)
    with pytest.raises(sb.TraceError, match="bitwise_and is not defined for float32 and int"):
        lazy(np.float32([1])) & 1


def test_results_that_ignore_values_keep_the_device():
    x = lazy([1, 2])
    for result in (sb.isnan(x), sb.imag(x), x < 2**70, sb.sum(x[:0])):
        assert result.device == "interpreter"


def every_function(a, b, c):
    results = {"fma": results_of(sb, "fma", a, b, c), "clip": [sb.clip(a, b, c)]}
    results |= {name: results_of(sb, name, a) for name in UNARY + REAL_UNARY + OWN_UNARY}
    results |= {name: results_of(sb, name, a, b) for name in BINARY + REAL_BINARY + OWN_BINARY}
    if a.dtype in INTEGERS:
        results["pow"] = [a**b]
    elif a.dtype in FLOATS:
        results["ldexp"] = [sb.ldexp(a, sb.astype(b, sb.int16))]
    with quietly():
        results["astype"] = [sb.astype(a, dtype) for dtype in DTYPES]
    results["bitcast"] = [sb.bitcast(a - b if a.dtype in FLOATS else a, sb.uint8)]
    return {f"{name} {k}": x for name, group in results.items() for k, x in enumerate(group)}


@pytest.mark.parametrize("dtype", slow_except(types.I64, types.F16))
def test_device_matches_the_interpreter(dtype, device):
    assert_device_agrees(every_function, edge_cases(dtype, 3), device)


@pytest.mark.parametrize("dtype", [types.I8, types.U16, types.I64, types.U64], ids=str)
def test_common_divisors_and_multiples(dtype):
    # Neighbours in these two sequences take Euclid's algorithm the most steps.
    slowest = []
    for factor in (1, 2):
        a, b = 1, 1
        while factor * b + a <= np.iinfo(dtype).max:
            a, b = b, factor * b + a
        slowest += [(a, b), (b, a)]
    a, b = np.hstack([edge_cases(dtype, 2), np.array(slowest, dtype).T])
    for function in (np.gcd, np.lcm):
        assert_matches(function(lazy(a), lazy(b)), function(a, b), a, b)
    with pytest.raises(sb.TraceError, match="gcd is not defined for float"):
        sb.gcd(1.5, 3)


@pytest.mark.parametrize("dtype", [types.F16, types.F32, types.F64], ids=str)
def test_sinc_and_logaddexp2_have_the_bits_of_their_formulas(dtype):
    a, b = edge_cases(dtype, 2)
    x, y = (lazy(one).astype(sb.promote_types(dtype, sb.float32)) for one in (a, b))
    turn = x * np.pi
    assert_same_bits(np.sinc(lazy(a)), sb.where(x == 0, 1, sb.sin(turn) / turn).astype(dtype))
    larger = sb.maximum(x, y)
    total = larger + sb.log1p(sb.exp2(-abs(x - y))) / 0.6931471805599453
    found = np.logaddexp2(lazy(a), lazy(b))
    assert_same_bits(found, sb.where(sb.isinf(larger), larger, total).astype(dtype), a, b)
    with quietly():
        expected, eps = np.logaddexp2(a, b), np.finfo(dtype).eps
        np.testing.assert_allclose(np.asarray(found), expected, 4 * eps, 4 * eps)
    assert sb.logaddexp2(lazy(dtype.type(3)), 3).item() == 4
    assert sb.sinc(lazy(np.int8(0))).dtype == np.sinc(np.int8(0)).dtype
