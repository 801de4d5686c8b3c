"""The maths functions: their accuracy, their special cases, and their bits on each device."""

import mpmath
import numpy as np
import pytest

import samebits as sb
from samebits.ir.types import F64
from samebits.ir.value import evaluate
from tests.helpers import assert_same_bits, edge_values, operands

RNG = np.random.default_rng(0)
WIDE = RNG.integers(1, 0x7FF << 52, 300).view(F64)
UNIT = RNG.uniform(-1, 1, 300)
# The last is the float64 nearest to a multiple of pi/2.
TURNS = np.concatenate(
    [WIDE, UNIT * 7, np.arange(1, 40) * np.pi / 2, [6381956970095103 * 2.0**797]]
)

ACCURACY = {
    "sin": (0.5001, TURNS),
    "cos": (0.5001, TURNS),
    "tan": (2, TURNS),
    "atan": (2, TURNS),
    "asin": (2, UNIT),
    "acos": (2, UNIT),
    "exp": (1, UNIT * 727 - 18),
    "log": (1, np.concatenate([WIDE, 1 + UNIT / 3])),
    "pow": (1, 1 + UNIT / 3, UNIT[::-1] * 1700),
}


@pytest.mark.parametrize("name", ACCURACY)
def test_accuracy(name):
    bound, *args = ACCURACY[name]
    with mpmath.workprec(1300):
        for result, *point in zip(evaluate(name, *args), *args):
            exact = getattr(mpmath, "power" if name == "pow" else name)(*map(mpmath.mpf, point))
            assert abs(mpmath.mpf(result) - exact) / np.spacing(abs(float(exact))) < bound


@pytest.mark.parametrize("name", ACCURACY)
def test_special_cases_are_c99s(name):
    args = [grid.ravel() for grid in np.meshgrid(*[edge_values(F64)] * (1 + (name == "pow")))]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*args)
    result = evaluate(name, *args)
    np.testing.assert_allclose(result, expected, rtol=1e-15, atol=0)
    assert np.array_equal(np.signbit(result[result == 0]), np.signbit(expected[result == 0]))


def test_device_matches_the_interpreter(device):
    def everything(x, y):
        return [getattr(sb, name)(*(x, y)[: 1 + (name == "pow")]) for name in ACCURACY]

    args = [np.concatenate([edges, TURNS, UNIT]) for edges in operands(F64, 2)]
    expected = sb.compile(everything, device="interpreter")(*args)
    for result, wanted in zip(sb.compile(everything, device=device)(*args), expected):
        assert_same_bits(result, wanted, *args)
