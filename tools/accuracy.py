"""
Measures the functions that are not correctly rounded: `python -m tools.accuracy`.

It prints the worst error that it finds against mpmath, in units in the last place. For a complex
result, those are the larger part's.
"""

import argparse
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import mpmath as mp
import numpy as np

from samebits.ir.reference.scalars import join
from samebits.ir.types import C64, C128, F32, F64, Data, DType, part_of, unsigned_like
from samebits.ir.value import evaluate

CORRECTLY_ROUNDED = tuple("exp exp2 expm1 log log2 log10 log1p sin cos tan tanh".split())
BINARY = ("pow", "atan2", "hypot", "logaddexp")
OTHERS = (*"asin acos atan sinh cosh asinh acosh atanh erf cbrt".split(), *BINARY)
REAL = (*CORRECTLY_ROUNDED, *OTHERS)
COMPLEX = (*CORRECTLY_ROUNDED, *"sqrt asin acos atan sinh cosh asinh acosh atanh abs pow".split())

_REFERENCES: dict[str, Callable[..., mp.mpf]] = {
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x) / mp.ln2,
    "pow": mp.power,
    "abs": abs,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "logaddexp": lambda x, y: max(x, y) + mp.log1p(mp.exp(max(-abs(x - y), -2000))),
}


def reference(name: str) -> Callable[..., mp.mpf]:
    return _REFERENCES.get(name) or getattr(mp, name)


class Sampler:
    """Draws inputs from whole bits and exact arithmetic, so they are the same on every machine."""

    def __init__(self, dtype: DType, count: int):
        self.dtype, self.count, self.info = dtype, count, np.finfo(dtype)
        self._bits = np.random.PCG64(0)

    def _words(self) -> Data:
        return self._bits.random_raw(self.count)

    def uniform(self, low: float, high: float) -> Data:
        return (low + (high - low) * ((self._words() >> 11) * 2.0**-53)).astype(self.dtype)

    def between(self, low: float, high: float) -> Data:
        """Each float between two that are not negative is as likely as any other."""
        first, last = np.array([low, high], self.dtype).view(unsigned_like(self.dtype))
        bits: Data = first + self._words() % (last - first)
        return bits.astype(first.dtype).view(self.dtype)

    def signed(self, x: Data) -> Data:
        return np.where(self._words() & 1, x, -x)

    def anywhere(self, limit: float = np.inf) -> Data:
        return self.signed(self.between(0, limit))

    def subnormal(self) -> Data:
        return self.between(self.info.smallest_subnormal, 4 * self.info.tiny)

    def small(self) -> Data:
        """Up to 1 in size, with as many in each binade that shows beside 1."""
        return self.signed(self.between(self.info.eps / 8, 1))


def _unary_inputs(name: str, draw: Sampler) -> list[Data]:
    # A little beyond the logarithm of the largest float.
    top = draw.info.maxexp * 0.694
    near_zero = [draw.small(), draw.signed(draw.subnormal()), draw.uniform(-1, 1)]
    match name:
        case "exp" | "expm1" | "sinh" | "cosh":
            wide = [draw.uniform(-top - 40, top + 1), draw.uniform(-40, 40)]
            return [*near_zero, *wide, draw.uniform(-3, 3)]
        case "exp2":
            return [*near_zero, draw.uniform(-draw.info.maxexp - 55, draw.info.maxexp + 1)]
        case "log" | "log2" | "log10":
            return [abs(draw.anywhere()), draw.subnormal(), 1 + draw.small(), draw.uniform(0.5, 3)]
        case "log1p":
            return [*near_zero, abs(draw.anywhere()), abs(draw.small()) - 1, draw.uniform(1, 9)]
        case "sin" | "cos" | "tan":
            quarter_turns = (np.rint(draw.between(1, 2**22)) * np.float64(np.pi / 2)).astype(
                draw.dtype
            )
            wide = [draw.anywhere(), draw.signed(draw.between(1, 2.0**64))]
            return [*near_zero, *wide, draw.uniform(-7, 7), quarter_turns]
        case "asin" | "acos" | "atanh":
            return [*near_zero, draw.signed(1 - abs(draw.small())), draw.uniform(0.4, 0.7)]
        case "acosh":
            return [draw.between(1, np.inf), draw.between(1, 2.0**32), 1 + abs(draw.small())]
        case "tanh" | "erf":
            return [*near_zero, draw.uniform(-20, 20), draw.uniform(-4, 4), draw.uniform(0.8, 1.3)]
        case _:
            return [*near_zero, draw.anywhere(), draw.between(1, 2.0**32), draw.uniform(-3, 3)]


def _binary_inputs(name: str, draw: Sampler) -> list[tuple[Data, Data]]:
    if name == "pow":
        # The exponents take the results over the whole range. 2 (x - 1) / (x + 1) is near log x.
        top = draw.info.maxexp * 0.73
        near_one = [1 + draw.small() / 2, draw.uniform(0.6, 1.5), draw.uniform(1.38, 1.45)]
        wide = [draw.between(4, np.inf), draw.between(0, 0.25), draw.subnormal()]
        return [
            *((x, draw.uniform(-top, top) * (x + 1) / (2 * (x - 1))) for x in near_one),
            *((x, draw.uniform(-1.06, 1.06) * (draw.info.maxexp / np.frexp(x)[1])) for x in wide),
            (draw.uniform(-10, 10), np.rint(draw.uniform(-30, 30))),
        ]
    x = draw.anywhere()
    return [
        (draw.anywhere(), draw.anywhere()),
        (x, x * draw.uniform(-1, 1)),
        (draw.uniform(-3, 3), draw.uniform(-3, 3)),
        (draw.uniform(-800, 40), draw.small()),
        (draw.uniform(-1, 0), draw.uniform(-2, 0)),
        (draw.subnormal(), draw.subnormal()),
    ]


def inputs(name: str, dtype: DType, count: int) -> list[Data]:
    """About `count` finite arguments, spread over the domain and crowded where it is hard."""
    draw = Sampler(dtype, count // 5)
    if name not in BINARY:
        return [np.concatenate(_unary_inputs(name, draw))]
    with np.errstate(all="ignore"):
        x, y = (np.concatenate(side).astype(dtype) for side in zip(*_binary_inputs(name, draw)))
    return [x[np.isfinite(y)], y[np.isfinite(y)]]


def complex_inputs(name: str, dtype: DType, count: int) -> list[Data]:
    """Like `inputs`. No part is zero, as mpmath cannot tell the sides of a cut."""
    draw = Sampler(part_of(dtype), count // 6)
    if name == "pow":
        return [join(draw.uniform(-3, 3), draw.uniform(-3, 3)) for _ in range(2)]
    near_one, along_circle = draw.signed(1 + draw.small()), draw.uniform(-1, 1)
    regions = [
        join(draw.uniform(-3, 3), draw.uniform(-3, 3)),
        join(draw.small(), draw.small()),
        join(near_one, draw.small()),
        join(draw.small(), near_one),
        join(along_circle, draw.signed(np.sqrt(1 - along_circle * along_circle))),
    ]
    if name in ("exp", "expm1", "sinh", "cosh", "tanh", "sin", "cos", "tan"):
        growth, angle = draw.uniform(-1, 1) * (draw.info.maxexp * 0.7), draw.anywhere()
        regions.append(
            join(angle, growth) if name in ("sin", "cos", "tan") else join(growth, angle)
        )
    elif name != "exp2":
        regions.append(join(draw.anywhere(), draw.anywhere()))
    return [np.concatenate(regions)]


def ulps(result: float, exact: mp.mpf, dtype: DType, size: mp.mpf = 0) -> float:
    """The error in last places of `exact`, or of `size` if that is larger."""
    info = np.finfo(dtype)
    if result != result:
        return np.inf
    # Infinity counts as the power of two after the largest float.
    end = mp.ldexp(1, info.maxexp)
    result, exact = (max(-end, min(end, mp.mpf(x))) for x in (result, exact))
    exponent = mp.frexp(max(abs(exact), size, float(info.tiny)))[1]
    return float(mp.ldexp(abs(result - exact), info.nmant + 1 - min(exponent, info.maxexp)))


def worst_error(name: str, args: Sequence[Data]) -> tuple[float, list[complex]]:
    """The largest error, and the arguments that give it."""
    measure = partial(ulps, dtype=args[0].dtype)
    errors = []
    with mp.workprec(130):
        for result, *point in zip(*(x.tolist() for x in (evaluate(name, *args), *args))):
            exact = reference(name)(*map(mp.mpf, point))
            # The two terms of logaddexp can cancel, and then its error is that of the terms.
            size = abs(max(point)) if name == "logaddexp" else 0
            errors.append((measure(result, exact, size=size), point))
    return max(errors)


def worst_complex_error(name: str, args: Sequence[Data]) -> tuple[float, list[complex]]:
    """Like `worst_error`, for either part, in last places of the larger part."""
    errors = []
    for result, *point in zip(*(x.tolist() for x in (evaluate(name, *args), *args))):
        # mpmath's inverse functions lose as many bits as the square of the argument has.
        scale = max(abs(mp.frexp(part)[1]) for part in (point[0].real, point[0].imag))
        with mp.workprec(200 + 2 * scale):
            exact = mp.mpc(reference(name)(*map(mp.mpc, point)))
            size = max(abs(exact.real), abs(exact.imag))
            sides = ((result.real, exact.real), (result.imag, exact.imag))
            errors.append((max(ulps(*side, part_of(args[0].dtype), size) for side in sides), point))
    return max(errors, key=lambda error: error[0])


def _measure(name: str, dtype: DType, count: int) -> str:
    if dtype.kind == "c":
        # mpmath is about ten times slower on these.
        error, point = worst_complex_error(name, complex_inputs(name, dtype, count // 10))
    else:
        error, point = worst_error(name, inputs(name, dtype, count))
    return f"{name:10}{dtype.name:11}{error:.5f} ulp at {', '.join(map(repr, point))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sorted({*REAL, *COMPLEX}), metavar="NAME")
    parser.add_argument("--count", type=int, default=500_000, help="about this many inputs each")
    parser.add_argument("--jobs", type=int, default=1, help="functions to measure at once")
    options = parser.parse_args()
    cases = [(name, F64) for name in REAL] + [(name, F32) for name in OTHERS]
    cases += [(name, dtype) for dtype in (C128, C64) for name in COMPLEX]
    cases = [case for case in cases if options.only is None or case[0] in options.only]
    with ProcessPoolExecutor(options.jobs) as pool:
        for line in pool.map(partial(_measure, count=options.count), *zip(*cases)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
