"""The maths functions: their accuracy, their special cases, and their bits on each device."""

import json
import math
from fractions import Fraction
from functools import cache

import mpmath
import numpy as np
import pytest
from blake3 import blake3

import samebits as sb
from samebits.frontend.numpy.elementwise import apply
from samebits.ir.composites import correctly_rounded
from samebits.ir.composites.constants import pi
from samebits.ir.reference.scalars import join
from samebits.ir.types import C64, C128, F32, F64, U32, canonical, part_of
from samebits.ir.value import evaluate
from tests.frozen import FROZEN
from tests.helpers import VECTORS, assert_same_bits, edge_values, operands
from tools import accuracy, coefficients, exhaustive
from tools.accuracy import BINARY, COMPLEX, CORRECTLY_ROUNDED, OTHERS, REAL

NOT_CORRECTLY_ROUNDED = [
    *((name, F64) for name in REAL),
    *((name, F32) for name in OTHERS),
    *((name, dtype) for dtype in (C128, C64) for name in COMPLEX),
]
TWO_ULPS = "tan tanh erf asin acos atan atan2 sinh cosh asinh acosh atanh".split()
inf, nan = math.inf, math.nan


def bound(name, dtype):
    if dtype in (C64, C128):
        return 1 if dtype == C64 else 40 if name == "pow" else 6
    if dtype == F64 and name in ("sin", "cos"):
        return 0.5001
    return 2 if dtype == F64 and name in TWO_ULPS else 1


def result(name, *args):
    return canonical(evaluate(name, *args))


def grid(values, arity):
    return [axis.ravel() for axis in np.meshgrid(*[values] * arity)]


def hard_cases(name):
    """The float32 inputs whose results are nearest to a tie."""
    words = json.loads(exhaustive.HARD_CASES.read_text())[name].split()
    return np.array([int(word, 16) for word in words], U32).view(F32)


def by_mpmath(name, x):
    return np.array([exhaustive.round_to_float32(name, number)[0] for number in x.tolist()])


@pytest.mark.parametrize(("name", "dtype"), NOT_CORRECTLY_ROUNDED, ids=str)
def test_accuracy(name, dtype):
    if dtype in (C64, C128):
        error, point = accuracy.worst_complex_error(name, accuracy.complex_inputs(name, dtype, 60))
    else:
        error, point = accuracy.worst_error(name, accuracy.inputs(name, dtype, 400))
    assert error < bound(name, dtype), point


@pytest.mark.parametrize(
    ("off", "expected"), [(0, 0), (2.0**-52, 1), (-(2.0**-53), 0.5), (nan, inf)]
)
def test_the_measure_of_error(off, expected):
    assert accuracy.ulps(1 + off, mpmath.mpf(1), F64) == expected


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_floats_nearest_to_quarter_turns(name):
    # Continued fractions find the best multiple of each power of two. 797 gives the best of all.
    x = [
        math.ldexp((Fraction(2) ** e * 2 / pi()).limit_denominator(2**53).denominator, e)
        for e in (*range(-52, 8), *range(8, 971, 9), 797, 971)
    ]
    error, point = accuracy.worst_error(name, [np.array(x)])
    assert error < bound(name, F64), point


@pytest.mark.parametrize("name", CORRECTLY_ROUNDED)
def test_float32_is_correctly_rounded(name):
    x = np.concatenate([hard_cases(name), *accuracy.inputs(name, F32, 300)])
    # Leave out the poles and the exact zeros, which are special cases.
    x = x[~np.isin(x, [0, 1, -1])]
    assert_same_bits(evaluate(name, x), by_mpmath(name, x), x)


@pytest.mark.parametrize("name", correctly_rounded._EXCEPTIONS)
def test_each_exception_is_needed_and_among_the_hard_cases(name, monkeypatch):
    listed = {float.fromhex(x) for x in correctly_rounded._EXCEPTIONS[name]}
    monkeypatch.delitem(correctly_rounded._EXCEPTIONS, name)
    x = hard_cases(name)
    wrong = x[evaluate(name, x) != by_mpmath(name, x)]
    assert set((abs(wrong) if name in ("sin", "cos", "tan") else wrong).tolist()) == listed


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_representable_results_are_exact(dtype):
    def check(name, expected, *args):
        args = [np.array(arg, dtype) for arg in np.broadcast_arrays(*args)]
        assert_same_bits(evaluate(name, *args), np.array(expected, dtype), *args)

    info = np.finfo(dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(1.0, twos)
    check("exp2", powers, twos)
    check("pow", powers, 2, twos)
    check("pow", powers, 0.0625, twos / -4)
    check("log2", twos, powers)
    check("cbrt", np.ldexp(-1.0, twos[twos % 3 == 0] // 3), -powers[twos % 3 == 0])
    check("hypot", 5 * powers[:-3], 3 * powers[:-3], -4 * powers[:-3])

    tens = range(11 if dtype == F32 else 23)
    check("log10", tens, [float(10**k) for k in tens])
    check("pow", [float(10**k) for k in tens], 10, tens)
    whole = [(x, y) for x in range(-60, 60) for y in range(34) if abs(x**y) < 2 ** (info.nmant + 1)]
    check("pow", [x**y for x, y in whole], *zip(*whole))
    n = np.arange(1, 256)
    check("pow", n**3, n**2, 1.5)
    check("pow", powers[:-30] * 27, powers[:-30] * 27, 1)
    check("cbrt", n, n**3)


@pytest.mark.parametrize("dtype", [F32, F64, C64, C128], ids=str)
def test_three_exponents_are_plain_arithmetic(dtype):
    x = frozen_inputs(dtype)[0]
    positive = x if dtype in (C64, C128) else x[x > 0]
    assert_same_bits(result("pow", x, np.array(2, dtype)), result("mul", x, x), x)
    assert_same_bits(result("pow", x, np.array(-1, dtype)), result("div", np.ones_like(x), x), x)
    assert_same_bits(result("pow", positive, np.array(0.5, dtype)), result("sqrt", positive))


def test_multiples_of_pi_are_the_nearest_floats():
    for name, args, expected in [
        ("atan", [1], math.pi / 4),
        ("atan", [inf], math.pi / 2),
        ("asin", [1], math.pi / 2),
        ("acos", [0], math.pi / 2),
        ("acos", [-1], math.pi),
        ("atan2", [-0.0, -0.0], -math.pi),
        ("atan2", [inf, inf], math.pi / 4),
        ("atan2", [inf, -inf], 3 * math.pi / 4),
    ]:
        assert evaluate(name, *(np.array(x, F64) for x in args)) == expected, (name, args)


def assert_like_c(found, expected):
    """C's functions are near ours, and agree on every NaN, infinity and sign of zero."""
    info = np.finfo(found.dtype)
    np.testing.assert_allclose(found, expected, rtol=8 * info.eps, atol=info.smallest_subnormal)
    signed = ~np.isnan(expected)
    assert np.array_equal(np.signbit(found[signed]), np.signbit(expected[signed]))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", REAL)
def test_special_cases_are_c99s(name, dtype):
    args = grid(edge_values(dtype), 1 + (name in BINARY))
    function = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
    with np.errstate(all="ignore"):
        expected = function(*(x.astype(F64) for x in args)).astype(dtype)
    assert_like_c(evaluate(name, *args), expected)


@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
@pytest.mark.parametrize("name", sorted({*COMPLEX} - {"expm1", "log1p", "pow"}))
def test_complex_special_cases_are_c99s(name, dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, info.tiny, 0.5, 1, 1.25, info.max, inf], part_of(dtype))
    z = join(*grid(np.concatenate([sizes, -sizes, [nan]], dtype=sizes.dtype), 2))
    if name in ("exp2", "tan", "tanh"):
        # A huge y ln(2) rounds badly, and C gives tanh(inf + iy) the sign of sin(2y), not of y.
        z = z[abs(z.real if name == "tan" else z.imag) != info.max]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(z.astype(C128))
        found = evaluate(name, z)
        expected = expected.astype(found.dtype)
    # Beside a NaN, C leaves most signs open.
    signed = ~np.isnan(z) & ~np.isnan(expected)
    for part in (np.real, np.imag):
        assert_like_c(*(np.where(signed, part(w), abs(part(w))) for w in (found, expected)))


@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
def test_complex_special_cases_that_c_lacks_or_leaves_open(dtype):
    for name, z, expected in [
        ("expm1", (-0.0, 0), (0, 0)),
        ("expm1", (1, inf), (nan, nan)),
        ("expm1", (0, nan), (nan, nan)),
        ("expm1", (inf, 0), (inf, 0)),
        ("expm1", (inf, 2), (-inf, inf)),
        ("expm1", (inf, inf), (inf, nan)),
        ("expm1", (-inf, 1), (-1, 0)),
        ("expm1", (-inf, inf), (-1, 0)),
        ("expm1", (-inf, nan), (-1, 0)),
        ("expm1", (nan, -0.0), (nan, -0.0)),
        ("expm1", (2.0**-100, 2.0**-100), (2.0**-100, 2.0**-100)),
        ("log1p", (-1, 0), (-inf, 0)),
        ("log1p", (-2, -0.0), (0, -math.pi)),
        ("log1p", (1, inf), (inf, math.pi / 2)),
        ("log1p", (1, nan), (nan, nan)),
        ("log1p", (-inf, 1), (inf, math.pi)),
        ("log1p", (inf, inf), (inf, math.pi / 4)),
        ("log1p", (-inf, nan), (inf, nan)),
        ("log1p", (nan, inf), (inf, nan)),
        ("log1p", (2.0**-100, 2.0**-100), (2.0**-100, 2.0**-100)),
        ("tanh", (inf, 2), (1, 0)),
        ("tanh", (nan, -0.0), (nan, -0.0)),
        ("sqrt", (-inf, nan), (nan, inf)),
        ("sqrt", (nan, -inf), (inf, -inf)),
        ("acos", (nan, inf), (nan, -inf)),
        ("acosh", (nan, inf), (inf, nan)),
        ("asinh", (-inf, nan), (-inf, nan)),
        ("atanh", (nan, -inf), (0, -math.pi / 2)),
    ]:
        z, expected = (np.array([complex(*parts)], dtype) for parts in (z, expected))
        assert_same_bits(result(name, z), expected, z)


@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
def test_complex_powers_that_are_exact(dtype):
    z, w, expected = np.array(
        [
            (1 + 2j, 3, -11 - 2j),
            (1 + 1j, 127, 2**63 - 2**63 * 1j),
            (1 + 1j, -5, -0.125 + 0.125j),
            (complex(inf, 1), 1, complex(inf, 1)),
            (complex(nan, nan), 0, 1),
            (0, 0, 1),
            (0, 2.5 + 1j, 0),
            (0, -2.5, complex(nan, nan)),
            (-4, 0.5, 2j),
        ],
        dtype,
    ).T
    assert_same_bits(result("pow", z, w), expected, z, w)


@cache
def frozen_inputs(dtype):
    """Two operands. They come from nothing else in the tests, so that the digests can last."""
    part = part_of(dtype) if dtype in (C64, C128) else dtype
    info, count = np.finfo(part), 4000 if dtype == part else 400
    stream = blake3(b"samebits").digest(length=4 * 8 * count)
    words = np.frombuffer(stream, "<u8").reshape(4, count)
    unit = (words >> 11) * 2.0**-52 - 1
    edges = np.array([0, info.smallest_subnormal, 0.5, 1, 2, 3, info.max, inf], part)
    edges = grid(np.concatenate([edges, -edges, [nan]], dtype=part), 2)
    columns = [
        np.concatenate(
            [
                edges[k % 2][:: 1 if k < 2 else -1],
                canonical(words[k].astype(f"u{part.itemsize}").view(part))[: count // 4],
                np.ldexp(unit[k], (words[k] % 14).astype(int) - 3).astype(part),
            ]
        )
        for k in range(4)
    ]
    return columns[:2] if dtype == part else [join(*columns[:2]), join(*columns[2:])]


def frozen_digest(name, dtype):
    return blake3(result(name, *frozen_inputs(dtype)[: 1 + (name in BINARY)]).tobytes()).hexdigest()


@pytest.mark.parametrize(("name", "dtype"), NOT_CORRECTLY_ROUNDED, ids=str)
def test_bits_are_frozen(name, dtype):
    assert frozen_digest(name, dtype) == FROZEN["functions"][f"{name} {dtype}"]


def compare_with_the_interpreter(names, args, device):
    def everything(x, y):
        return [apply(name, *(x, y)[: 1 + (name in BINARY)]) for name in names]

    for name, found in zip(names, sb.compile(everything, device=device)(*args)):
        assert_same_bits(found, result(name, *args[: 1 + (name in BINARY)]), *args)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_device_matches_the_interpreter(dtype, device):
    hard = [hard_cases(name) for name in CORRECTLY_ROUNDED if dtype == F32]
    args = [
        np.concatenate([*both, *hard]) for both in zip(frozen_inputs(dtype), operands(dtype, 2))
    ]
    compare_with_the_interpreter(REAL, args, device)


def test_device_matches_the_interpreter_on_some_complex_functions(device):
    compare_with_the_interpreter(["abs", "sqrt", "exp", "log"], frozen_inputs(C64), device)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
def test_device_matches_the_interpreter_on_every_complex_function(dtype, device):
    compare_with_the_interpreter(COMPLEX, frozen_inputs(dtype), device)


def test_known_answers(any_device):
    names = ("exp", "sin", "tanh")
    ramp = (np.arange(2003) * 7919 % 2003 - 1001).astype(F32) / np.float32(997)
    function = sb.compile(lambda x: [apply(name, x * 80) for name in names], device=any_device)
    for name, found in zip(names, function(ramp)):
        assert sb.digest(found) == VECTORS["arrays"][f"digest({name}(ramp(2003) * 80))"]


def test_the_exhaustive_check_notices_a_different_digest(capsys):
    known = json.loads(exhaustive.DIGESTS.read_text())
    outcomes = {name: exhaustive.Outcome(known[name]) for name in CORRECTLY_ROUNDED}
    assert exhaustive.judge_by_digest(outcomes)
    outcomes["tan"].digest = known["sin"]
    assert not exhaustive.judge_by_digest(outcomes)
    assert capsys.readouterr().out.endswith("different: tan\n")


def test_the_coefficients_are_what_their_script_gives():
    assert coefficients.MODULE.read_text() == coefficients.source()
