"""
Writes ir/composites/coefficients.py: `python -m tools.coefficients`.

Each entry is a minimax fit, found by Remez's exchange in mpmath, so no maths library has a say.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import mpmath as mp
from mpmath import mpf

MODULE = Path(__file__).parent.parent / "ir" / "composites" / "coefficients.py"
_GRID_POINTS = 400
_MOST_EXCHANGES = 30

Function = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Fit:
    """
    Approximates `function` so that the largest of weight * error is least.

    The weight turns that into the relative error of the formula in `doc`. Without one, it is the
    relative error of the fit itself.
    """

    name: str
    doc: str
    function: Function
    interval: tuple[float, float]
    degree: int
    weight: Function | None = None
    denominator_degree: int = 0
    in_pairs: bool = False


def _value(coefficients: Sequence[mpf], x: mpf) -> mpf:
    return mp.polyval(coefficients[::-1], x)


def _peaks(errors: Sequence[mpf], count: int) -> list[int]:
    """The positions of `count` peaks of alternating sign."""
    runs = groupby(range(len(errors)), lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(fit: Fit) -> tuple[list[mpf], list[mpf], mpf]:
    """The numerator, the denominator, and the largest weighted error."""
    low, high = map(mpf, fit.interval)
    angles = (mp.pi * (i + 0.5) / _GRID_POINTS for i in range(_GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    values = [fit.function(x) for x in grid]
    weights = [abs(fit.weight(x) if fit.weight else 1 / y) for x, y in zip(grid, values)]

    count = fit.degree + fit.denominator_degree + 2
    peaks = [i * (_GRID_POINTS - 1) // (count - 1) for i in range(count)]
    denominator = [mpf(1)]
    for _ in range(_MOST_EXCHANGES):
        # The last denominator stands in for the new one beside the level, to keep this linear.
        rows = [
            [grid[i] ** k for k in range(fit.degree + 1)]
            + [-values[i] * grid[i] ** k for k in range(1, fit.denominator_degree + 1)]
            + [(-1) ** position * _value(denominator, grid[i]) / weights[i]]
            for position, i in enumerate(peaks)
        ]
        *solution, level = mp.lu_solve(rows, [values[i] for i in peaks])
        numerator, denominator = solution[: fit.degree + 1], [mpf(1), *solution[fit.degree + 1 :]]
        errors = [
            (_value(numerator, x) / _value(denominator, x) - y) * weight
            for x, y, weight in zip(grid, values, weights)
        ]
        worst = max(map(abs, errors))
        if worst < abs(level) * 1.001:
            return numerator, denominator, worst
        peaks = _peaks(errors, count)
    raise ArithmeticError(f"{fit.name} does not converge")


def _exp_tail(skipped: int) -> Function:
    return lambda r: (mp.exp(r) - sum(r**k / mp.factorial(k) for k in range(skipped))) / r**skipped


def _over_root(odd: Function) -> Function:
    """odd(t) / t, as a function of z = t^2."""
    return lambda z: odd(mp.sqrt(z)) / mp.sqrt(z)


def _odd_tail(name: str, doc: str, odd: Function, limit: float, degree: int) -> Fit:
    """Fits P in odd(t) = t + t z P(z), for z = t^2 up to `limit`."""
    ratio = _over_root(odd)
    return Fit(
        name,
        f"{doc} = t + t z P(z), with z = t^2",
        lambda z: (ratio(z) - 1) / z,
        (0, limit),
        degree,
        lambda z: z / ratio(z),
    )


def _log_of_ratio(t: mpf) -> mpf:
    return 2 * mp.atanh(t / 2)


def _sine_of_half_turns(t: mpf) -> mpf:
    return mp.sin(mp.pi * t)


# A little over ln(2) / 2, and the square of the largest 2 (m - 1) / (m + 1) for m up to root 2.
_EXP_RANGE = (-0.3466, 0.3466)
_LOG_LIMIT = 0.11775

FITS = (
    Fit(
        "EXP",
        "exp(r) = 1 + r + r^2 P(r)",
        _exp_tail(2),
        _EXP_RANGE,
        9,
        lambda r: r**2 / mp.exp(r),
    ),
    Fit(
        "EXPM1",
        "expm1(r) = r + r^2 / 2 + r^3 P(r)",
        _exp_tail(3),
        _EXP_RANGE,
        9,
        lambda r: r**3 / mp.expm1(r),
    ),
    _odd_tail("LOG", "2 atanh(t / 2)", _log_of_ratio, _LOG_LIMIT, 6),
    Fit(
        "LOG_FOR_POW",
        "2 atanh(t / 2) = t + t z P(z), with z = t^2",
        lambda z: (_over_root(_log_of_ratio)(z) - 1) / z,
        (0, _LOG_LIMIT),
        8,
        lambda z: z,
        in_pairs=True,
    ),
    Fit(
        "SIN",
        "sin(pi t) = t P(t^2)",
        _over_root(_sine_of_half_turns),
        (0, 0.2501),
        9,
        in_pairs=True,
    ),
    _odd_tail("ASIN", "asin(t)", mp.asin, 0.25, 11),
    _odd_tail("ATAN", "atan(t)", mp.atan, 1, 19),
    _odd_tail("SINH", "sinh(t)", mp.sinh, 1, 6),
    Fit(
        "ERF",
        "erf(t) = t + t P(t^2)",
        lambda z: _over_root(mp.erf)(z) - 1,
        (0, 1),
        11,
        lambda z: 1 / _over_root(mp.erf)(z),
    ),
    Fit(
        "LOG_ERFC",
        "erf(1 + t) = 1 - exp(P(t))",
        lambda t: mp.log(mp.erfc(1 + t)),
        (0, 5),
        17,
        # The floor keeps the fit near its function where erfc is too small to count.
        lambda t: mp.erfc(1 + t) + mpf(2) ** -50,
    ),
    Fit("INVERSE_CBRT", "m^(-1/3) = P(m)", lambda m: 1 / mp.cbrt(m), (0.707, 1.415), 5),
    Fit(
        "EXP_32",
        "exp(r) = 1 + r + r^2 P(r)",
        _exp_tail(2),
        _EXP_RANGE,
        8,
        lambda r: r**2 / mp.exp(r),
    ),
    Fit(
        "EXP2_32",
        "2^r = 1 + r P(r)",
        lambda r: (2**r - 1) / r,
        (-0.5, 0.5),
        9,
        lambda r: r / 2**r,
    ),
    _odd_tail("LOG_32", "2 atanh(t / 2)", _log_of_ratio, _LOG_LIMIT, 5),
    Fit("SIN_32", "sin(pi t) = t P(t^2)", _over_root(_sine_of_half_turns), (0, 0.2823), 8),
    Fit(
        "TAN_32",
        "tan(pi t / 2) = t P(t^2) / Q(t^2)",
        _over_root(lambda t: mp.tan(mp.pi * t / 2)),
        (0, 0.3165),
        3,
        denominator_degree=3,
    ),
    Fit(
        "TANH_32",
        "tanh(t) = t P(t^2) / Q(t^2)",
        _over_root(mp.tanh),
        (0, 0.03004),
        2,
        denominator_degree=2,
    ),
    Fit(
        "ERF_32", "erf(t) = t P(t^2) / Q(t^2)", _over_root(mp.erf), (0, 16), 6, denominator_degree=6
    ),
)

_HEADER = '''"""
Minimax coefficients, the constant one first. `python -m tools.coefficients` writes this file.

Each comment gives the formula, the range of P's argument, and the relative error before the
coefficients are rounded. A name that ends in 32 serves a float32 function.
"""
'''


def _lines(fit: Fit) -> Iterator[str]:
    numerator, denominator, error = minimax(fit)
    low, high = fit.interval
    yield f"\n# {fit.doc}, from {low} to {high}: 2^{float(mp.log(error, 2)):.1f}"
    parts = {"_P": numerator, "_Q": denominator} if fit.denominator_degree else {"": numerator}
    for suffix, coefficients in parts.items():
        yield f"{fit.name}{suffix} = ("
        for c in coefficients:
            yield f"    {(float(c), float(c - float(c))) if fit.in_pairs else float(c)},"
        yield ")"


def source() -> str:
    with mp.workprec(320):
        return _HEADER + "".join(f"{line}\n" for fit in FITS for line in _lines(fit))


if __name__ == "__main__":
    MODULE.write_text(source())
