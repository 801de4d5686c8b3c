"""Programs with loops. Each takes `flow`, which is `sb` or the same loops written in Python."""

import numpy as np

import samebits as sb
from samebits.frontend import trees
from samebits.frontend.arguments import Parameters
from samebits.frontend.modules import to_module
from samebits.frontend.tracing import trace_call
from samebits.passes.pipeline import run_passes
from samebits.runtime import lowering
from tests.helpers import assert_same_bits


class Unrolled:
    @staticmethod
    def fori_loop(lower, upper, body, value):
        for i in range(lower, upper):
            value = body(i, value)
        return value

    @staticmethod
    def while_loop(test, body, value):
        while test(value):
            value = body(value)
        return value

    @staticmethod
    def scan(f, carry, xs=None, length=None, reverse=False):
        leaves, structure = trees.flatten(xs)
        rows, order = {}, range(len(leaves[0]) if length is None else length)
        for i in order[::-1] if reverse else order:
            carry, rows[i] = f(carry, trees.unflatten(structure, (x[i] for x in leaves)))
        return carry, stacked([rows[i] for i in order])

    @staticmethod
    def cond(flag, if_true, if_false, *operands):
        return (if_true if flag else if_false)(*operands)


def stacked(rows):
    columns = zip(*(trees.flatten(row)[0] for row in rows))
    return trees.unflatten(trees.flatten(rows[0])[1], (sb.stack(list(one)) for one in columns))


def assert_same_trees(actual, expected):
    (found, structure), (wanted, other) = trees.flatten(actual), trees.flatten(expected)
    assert structure == other
    for a, b in zip(found, wanted):
        assert_same_bits(a, b)


def schedule_of(function, *args):
    call = Parameters(function, (), ()).sort(args, {}, is_bound=False)
    module, pipeline = to_module(trace_call(function, call).listing), sb.default_pipeline()
    run_passes(module, pipeline.semantic)
    return lowering.lower_semantic(module, lowering.target_named("cuda"), pipeline).schedule


def inputs(seed=0, count=5, width=19):
    rng = np.random.default_rng(seed)
    x, w = (rng.uniform(-1, 1, shape).astype(np.float32) for shape in [(width,), (6, width)])
    return x, w, np.int32(count)


def elementwise(flow, x, w, n):
    return flow.fori_loop(2, 6, lambda i, y: y * w[i] + x * i, x)


def traced_bounds(flow, x, w, n):
    return flow.fori_loop(n - 4, n, lambda i, y: y * y * 0.5 + w[1], x), flow.fori_loop(
        0, n, lambda i, y: y / y.max() + w[i], x
    )


def carries_trade_places(flow, x, w, n):
    def body(i, carry):
        a, b, c, _, _ = carry
        return b, c, a[::-1] * 0.5 + b, a, x

    return flow.fori_loop(0, 5, body, (x, x, w[0], w[1], w[2]))


def updates_rows(flow, x, w, n):
    def body(i, rows):
        rows[i] = rows[i - 1] * x + rows[i]
        return rows

    return flow.fori_loop(1, 6, body, w.copy()), w


def recurrence(flow, x, w, n):
    def step(carry, row):
        h = carry["h"] * row["a"] + x
        return {"h": h, "total": carry["total"] + h.sum() * row["b"]}, (h[:3], carry["h"].max())

    xs = {"a": w, "b": w[:, 0]}
    init = {"h": x, "total": x[0]}
    return flow.scan(step, init, xs), flow.scan(step, init, xs, reverse=True)


def elementwise_scans(flow, x, w, n):
    def step(h, row):
        return h * row[0] + row[1], h - row[0]

    return (
        flow.scan(step, x, (w, w[:, 0])),
        flow.scan(step, x[0], (w[0], x), reverse=True),
        flow.scan(lambda h, _: (h * x, h), x, length=3),
        flow.scan(lambda _, row: (None, row * x), None, w),
    )


def branches(flow, x, w, n):
    def body(i, y):
        return flow.cond(y[i] > 0, lambda v: v.at[i].set(v[0] - 1), lambda v: v, y * w[i])

    picked = flow.cond(n > 3, lambda: (x * w[0], w), lambda: (x, w * 2))
    return flow.fori_loop(0, 6, body, x), picked


def nested(flow, x, w, n):
    def outer(h, row):
        inner = flow.fori_loop(0, n - 2, lambda j, y: y * row + w[j] * y[0], h)
        return flow.fori_loop(0, 2, lambda j, y: y * 0.25 + row, inner), inner[1]

    return flow.scan(outer, x, w)


def until_small(flow, x, w, n):
    def body(carry):
        y, steps = carry
        return flow.cond(steps % 2 == 0, lambda: y * w[steps % 6], lambda: y * 0.5), steps + 1

    return flow.while_loop(lambda carry: abs(carry[0]).max() > 0.02 * (n + 2), body, (x, n * 0))


def other_dtypes(flow, x, w, n):
    def body(i, carry):
        z, half, flags, small, nothing = carry
        return z * z + x, half * half, flags ^ (half > 0.1), small * 3 + 1, nothing + 1

    first = x + 1j * w[0], x.astype(sb.float16), x > 0, (x * 99).astype(sb.int8), x[:0]
    together = flow.fori_loop(0, 2, lambda i, c: body(i, (*c, x[:0]))[:4], first[:4])
    return together, flow.scan(lambda c, _: (body(0, c), c), first, length=2)


def circuit_layers(flow, x, w, n):
    def layer(state, angles):
        circuit = sb.Circuit(2)
        circuit.ry(angles[0], 0).cx(0, 1).rx(angles[1], 1)
        fresh = sb.simulate(circuit, "c64").expectation({"Z0": 1.0})
        return sb.simulate(circuit, "c64", initial=state), fresh

    return flow.scan(layer, sb.simulate(sb.Circuit(2), "c64"), w[:3])


DIFFERENTIABLE = [
    elementwise,
    traced_bounds,
    carries_trade_places,
    updates_rows,
    recurrence,
    elementwise_scans,
    branches,
    nested,
]
ARRAY_CASES = [*DIFFERENTIABLE, until_small, other_dtypes]
