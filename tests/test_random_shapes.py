"""Random programs on matrices that are large enough for product, row and loop kernels to meet."""

from random import Random

import numpy as np
import pytest

import samebits as sb
from tests.helpers import assert_same_bits

SHAPES = [(9, 9), (12, 33), (32, 8), (1, 40), (36, 36), (16, 64), (33, 1), (10, 18), (4, 600)]
# Each takes two matrices, a square one and row numbers, and keeps the first one's shape and dtype.
STEPS = [
    lambda a, b, w, i: a @ w + 1,
    lambda a, b, w, i: a @ w.T + b,
    lambda a, b, w, i: a @ w[::-1] * b,
    lambda a, b, w, i: a @ b.T @ b,
    lambda a, b, w, i: a - b.max(1, keepdims=True),
    lambda a, b, w, i: a - b.sum(1, a.dtype, keepdims=True),
    lambda a, b, w, i: a + b.sum(0, a.dtype),
    lambda a, b, w, i: a + (b.max(1) * 2 + a.min(1)[i])[:, None],
    lambda a, b, w, i: (a.T - b.reshape(a.T.shape).max(1, keepdims=True)).reshape(a.shape),
    lambda a, b, w, i: a[::-1] + b[:, ::-1],
    lambda a, b, w, i: a[i] + b[i[0], 0],
    lambda a, b, w, i: a.at[i].add(b),
    lambda a, b, w, i: a.at[len(a) // 2].set(b[0]),
    lambda a, b, w, i: a.at[:, ::2].max(b[:, :1]),
    lambda a, b, w, i: a.cumsum(0, a.dtype) + b.cumsum(1, a.dtype),
    lambda a, b, w, i: sb.where(a > b, a * b, b - a).clip(-9, 9),
    lambda a, b, w, i: sb.sin(a.astype(sb.float32)).astype(a.dtype) + b,
    lambda a, b, w, i: a + b,
]


def grown(rng, values, w, i, count, steps=STEPS):
    """The last of `count` more values, and another one."""
    for _ in range(count):
        values = [*values, rng.choice(steps)(rng.choice(values[-3:]), rng.choice(values), w, i)]
    return values[-1], rng.choice(values)


def loops(seed):
    def trip(carried, other, w, i):
        return grown(Random(seed), [other, *carried], w, i, 1 + seed % 3)

    def counted(a, b, w, i):
        trips = i[0] % 3 + 1 if seed % 2 else 3
        return sb.subtract(*sb.fori_loop(0, trips, lambda _, c: trip(c, a, w, i), (a, b)))

    def scanned(a, b, w, i):
        rows = sb.stack([a, b])
        last, ys = sb.scan(
            lambda c, x: (trip(c, x, w, i), c[0] + x), (a, a), rows, reverse=seed % 2
        )
        return last[0] + ys[1]

    def branched(a, b, w, i):
        return sb.cond(i[0] > 1, lambda *c: trip(c, a, w, i)[0], lambda x, y: y, a, b)

    return [counted, counted, scanned, branched]


def program(seed, a, b, w, i):
    return grown(Random(seed), [a, b], w, i, 3 + seed % 6, STEPS + loops(seed))


def arguments(seed):
    rng = np.random.default_rng(seed)
    (m, n), dtype = SHAPES[seed % len(SHAPES)], rng.choice(["f4", "i4", "f8"])
    matrices = [rng.standard_normal(shape) * 3 for shape in ((m, n), (m, n), (n, n))]
    return [*(x.astype(dtype) for x in matrices), rng.integers(0, m, m)]


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(6, 120, 6))]
)
def test_devices_agree_with_the_interpreter(first, device):
    seeds = range(first, first + 6)

    def together(given):
        return [x for seed, own in zip(seeds, given) for x in program(seed, *own)]

    given = list(map(arguments, seeds))
    expected = sb.compile(together, device="interpreter")(given)
    for found, wanted in zip(sb.compile(together, device=device, check="probe")(given), expected):
        assert_same_bits(found, wanted)
