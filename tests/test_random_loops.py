"""Random nests of loops and branches, which mostly try the reuse and renaming of buffers."""

import random

import numpy as np
import pytest

import samebits as sb
from tests.loop_cases import Unrolled, assert_same_trees, stacked

WIDTH = 11


def block(flow, seed, values, depth):
    """More rows of int64 from the given ones. The seed alone decides the ops."""
    rng, values = random.Random(seed), list(values)

    def some(count, pool=values):
        return tuple(rng.choice(pool[-5:] if rng.random() < 0.7 else pool) for _ in range(count))

    def body(count):
        inner, outer = rng.getrandbits(32), some(2)

        def run(*own):
            pool, pick = block(flow, inner, outer + own, depth - 1), random.Random(inner + 1)
            return tuple(pick.choice(pool[-count - 3 :]) for _ in range(count))

        return run

    for _ in range(rng.randint(1, 4)):
        (a, b), count, trips = some(2), rng.randint(1, 3), rng.randint(0, 3)
        kind = rng.choice(["map", "map", "move", "set", "sum"] + ["nest"] * 3 * bool(depth))
        kind = rng.choice(["for", "traced", "while", "scan", "cond"]) if kind == "nest" else kind
        if kind == "map":
            values.append(a * 3 + b)
        elif kind == "move":
            values.append(rng.choice([a[::-1], a[b % WIDTH], sb.zeros_like(a), sb.arange(WIDTH)]))
        elif kind == "set":
            values.append(a.at[b[0] % WIDTH].set(b[1]))
        elif kind == "sum":
            values.append(a - b.sum())
        elif kind == "cond":
            values += flow.cond(a[2] % 2 == 0, body(count), body(count), *some(2))
        else:
            values += loop(flow, kind, body(count + 1), some(count), a, trips)
    return values


def loop(flow, kind, body, first, row, trips):
    if kind == "scan":
        rows = sb.stack([row + k for k in range(trips + 1)])

        def step(carry, x):
            y, *carry = body(x, *carry)
            return tuple(carry), y

        last, ys = flow.scan(step, first, rows, reverse=trips == 2)
        return (*last, ys[0] - ys[-1])
    if kind == "while":
        return flow.while_loop(
            lambda c: c[0] > 0, lambda c: (c[0] - 1, *body(*c[1:])[1:]), (row[3] % 3, *first)
        )[1:]
    count = trips if kind == "for" else row[1] % 4
    return flow.fori_loop(0, count, lambda i, c: body(row + i, *c)[1:], first)


def programs(flow, seeds):
    return lambda x: [block(flow, seed, x, depth=3)[-3:] for seed in seeds]


def compare(seeds, device):
    batch = np.random.default_rng(seeds[0]).integers(0, 1000, (3, 3, WIDTH))
    expected = [programs(Unrolled, seeds)(sb.asarray(x, device="interpreter")) for x in batch]
    run = sb.compile(programs(sb, seeds), device=device)
    assert_same_trees([run(x) for x in batch], expected)
    if device == "interpreter":
        assert_same_trees(sb.vmap(run)(batch), stacked(expected))


@pytest.mark.usefixtures("on_interpreter")
def test_a_few(any_device):
    compare(range(4), any_device)


@pytest.mark.slow
@pytest.mark.usefixtures("on_interpreter")
@pytest.mark.parametrize("first", range(100, 200, 20))
def test_many(first, any_device):
    compare(range(first, first + 20), any_device)
