from functools import partial

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.control_steps import Repeat
from samebits.frontend import trees
from tests import loop_cases
from tests.helpers import assert_same_bits
from tests.loop_cases import (
    ARRAY_CASES,
    DIFFERENTIABLE,
    Unrolled,
    assert_same_trees,
    circuit_layers,
    inputs,
    schedule_of,
    stacked,
)

pytestmark = pytest.mark.usefixtures("on_interpreter")
LANES = [inputs(seed, count) for seed, count in enumerate([5, 0, 3])]
BATCH = [np.stack(column) for column in zip(*LANES)]


def lane_by_lane(function, *args, in_axes=None):
    in_axes = in_axes or [0] * len(args)
    size = len(args[in_axes.index(0)])
    lanes = ([x if axis is None else x[k] for x, axis in zip(args, in_axes)] for k in range(size))
    return stacked([function(*map(sb.asarray, lane)) for lane in lanes])


def gradient(case, flow=sb):
    def loss(x, w, n):
        return sum((leaf * leaf).sum() for leaf in trees.flatten(case(flow, x, w, n))[0])

    return sb.grad(loss, argnums=(0, 1))


@pytest.mark.parametrize("in_axes", [(0, 0, 0), (0, None, None), (None, 0, None), (None, None, 0)])
@pytest.mark.parametrize("case", [*ARRAY_CASES, circuit_layers])
def test_vmap_gives_the_bytes_of_the_loop(case, in_axes):
    args = [sb.asarray(x[0] if axis is None else x) for x, axis in zip(BATCH, in_axes)]
    expected = lane_by_lane(partial(case, sb), *args, in_axes=in_axes)
    assert_same_trees(sb.vmap(partial(case, sb), in_axes)(*args), expected)


@pytest.mark.parametrize("case", DIFFERENTIABLE)
def test_gradients_are_those_of_python_loops(case):
    x, w, n = inputs()
    args = sb.asarray(x, sb.float64), sb.asarray(w, sb.float64), sb.asarray(n)
    for found, expected in zip(gradient(case)(*args), gradient(case, Unrolled)(*args)):
        np.testing.assert_allclose(found, expected, atol=1e-13, rtol=1e-12)


@pytest.mark.parametrize("trips", [0, 1, 2, 7, 8, 21])
def test_cotangents_add_as_in_a_python_loop(trips):
    def loss(flow, count, x, w):
        h = flow.fori_loop(0, count, lambda i, h: (h * w + w) / (h * h + w * w + 1), x)
        h = flow.cond(h[0] > 0, lambda h: h * w * w, lambda h: w / h - w, h)
        return (h * w).sum()

    x, w, _ = inputs()
    expected = sb.grad(partial(loss, Unrolled, trips), (0, 1))(x, w[0])
    for count in (trips, sb.asarray(trips)):
        assert_same_trees(sb.grad(partial(loss, sb, count), (0, 1))(x, w[0]), expected)


def test_the_bits_of_gradients_are_frozen():
    x, w = np.arange(-9, 10, dtype=np.float32) / 11, np.arange(-57, 57, dtype=np.float32) / 59
    found = [gradient(case)(x, w.reshape(6, 19), 5) for case in DIFFERENTIABLE]
    digest = sb.digest(sb.concat([leaf.ravel() for leaf in trees.flatten(found)[0]]))
    assert digest == "5b3272f9582f76d10bcee12375e5cf9c4d3c4944b354973d3fc838ec261b5233"


def test_second_derivatives():
    def power(x, n):
        y = sb.fori_loop(0, n, lambda i, y: y * x, 1.0)
        y, _ = sb.scan(lambda y, _: (sb.cond(y > 0, lambda: y * x, lambda: y), None), y, length=2)
        return y

    second = sb.compile(sb.grad(sb.grad(power)))
    assert second(np.float64(2), 3).item() == 5 * 4 * 2**3


@pytest.mark.parametrize("case", [loop_cases.traced_bounds, loop_cases.branches, loop_cases.nested])
def test_vmap_and_grad_compose(case):
    expected = lane_by_lane(gradient(case), *BATCH)
    assert_same_trees(sb.vmap(gradient(case))(*BATCH), expected)
    outside = gradient(lambda flow, *args: sb.vmap(partial(case, flow))(*args))(*BATCH)
    for found, wanted in zip(outside, expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_devices_agree(device):
    def everything(*args):
        slopes = gradient(loop_cases.nested)(*(x[0] for x in args))
        return slopes, sb.vmap(partial(loop_cases.until_small, sb))(*args)

    assert_same_trees(sb.compile(everything, device=device)(*BATCH), sb.compile(everything)(*BATCH))


def guarded(table, i):
    """Each would fail, or never end, in a lane that ran what it should not."""
    picked = sb.cond(i < 4, lambda: table[i], lambda: table[i - 4])
    walked = sb.while_loop(lambda j: j < 4, lambda j: j + table[j], i)
    counted = sb.fori_loop(i, 4, lambda j, total: total + table[j], 0)
    stepped = sb.cond(i < 4, lambda: sb.while_loop(lambda j: j != 4, lambda j: j + 1, i), lambda: i)
    return picked, walked, counted, stepped


def test_idle_lanes_are_not_checked(any_device):
    table, starts = np.array([1, 2, 1, 3]), np.array([7, 0, 3, 5])
    run = sb.compile(sb.vmap(guarded, (None, 0)), device=any_device)
    for lanes in (starts, starts % 4, starts % 4 + 4):
        assert_same_trees(run(table, lanes), lane_by_lane(guarded, table, lanes, in_axes=[None, 0]))
    with pytest.raises(IndexError, match="index 5 is out"):
        run(table, np.array([0, 9, 1, 4]))


def test_nested_vmaps_with_ragged_lanes():
    tables, starts = np.array([[1, 2, 1, 3], [3, 1, 1, 1]]), np.array([[7, 0, 3], [5, 6, 4]])
    inner = sb.vmap(guarded, (None, 0))
    assert_same_trees(sb.vmap(inner)(tables, starts), lane_by_lane(inner, tables, starts))


def test_a_branch_that_is_not_taken_adds_no_nan():
    def root(x, scale):
        return sb.cond(x > 0, lambda: scale * sb.sqrt(x), lambda: scale * x)

    total = sb.grad(lambda x, scale: sb.vmap(root, (0, None))(x, scale).sum(), (0, 1))
    assert_same_trees(total(np.array([-1.0, 4, 0]), np.float64(2)), (np.array([2, 0.5, 2]), 1.0))
    assert_same_trees(total(np.array([-1.0, -2]), np.float64(2)), (np.full(2, 2.0), -3.0))


def test_transforms_work_inside_a_body():
    def descend(flow, x):
        slope = sb.vmap(sb.grad(lambda v: (v - x[0]) ** 2 * v))
        return flow.fori_loop(0, 4, lambda i, y: y - 0.1 * slope(y), x)

    x = sb.asarray(inputs()[0])
    assert_same_bits(descend(sb, x), descend(Unrolled, x))


def test_only_the_states_that_the_gradient_reads_are_kept():
    def loss(x):
        return sb.fori_loop(0, 777, lambda i, c: (c[0] + x, c[1] * x[0]), (x, x[:2]))[0].sum()

    traced = sb.compile(sb.grad(loss)).lower(np.ones(5)).stages["traced"]
    assert "777x2xf64" in traced and "777x5xf64" not in traced


def test_while_loop_has_no_gradient():
    def halve(x):
        return sb.while_loop(lambda y: y > 1, lambda y: y / 2, x)

    with pytest.raises(sb.UnsupportedError, match="(?s)while_loop.*use fori_loop") as caught:
        sb.grad(halve)(5.0)
    assert caught.value.where.line == halve.__code__.co_firstlineno + 1

    def scaled(x):
        return x * sb.while_loop(lambda scale: scale < x, lambda scale: scale * 2, 1.0)

    assert sb.grad(scaled)(5.0).item() == 8


def test_a_circuit_in_an_idle_lane_cannot_fail():
    def energy(angle):
        def run():
            return sb.simulate(sb.Circuit(1).ry(angle, 0), "c64").expectation({"Z0": 1.0})

        return sb.cond(sb.isfinite(angle), run, lambda: 0.0)

    angles = np.array([np.nan, 0.3, np.inf])
    assert_same_bits(sb.vmap(energy)(angles), lane_by_lane(energy, angles))


def test_gradients_of_circuits_in_a_body():
    found, expected = (gradient(circuit_layers, flow)(*inputs())[1] for flow in (sb, Unrolled))
    assert abs(np.asarray(expected)).max() > 0.1
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_fixed_point_states_are_refused_through_a_loop():
    def energy(angle):
        def layer(i, words):
            return sb.simulate(sb.Circuit(1).ry(angle, 0), "q30", initial=words).words

        words = sb.fori_loop(0, 2, layer, sb.simulate(sb.Circuit(1), "q30").words)
        return sb.simulate(sb.Circuit(1), "q30", initial=words).expectation({"Z0": 1.0})

    with pytest.raises(sb.UnsupportedError, match="q30"):
        sb.grad(energy)(0.3)


def test_undoing_a_trip_touches_only_the_rows_that_it_used():
    def loss(flow, x):
        rows = flow.fori_loop(1, 20, lambda i, y: y.at[i].set(y[i - 1] * 0.3 + x[i] * 0.7), x * 2)
        return (rows * rows).sum()

    x = np.random.default_rng(0).standard_normal((200, 3))
    assert_same_bits(sb.grad(partial(loss, sb))(x), sb.grad(partial(loss, Unrolled))(x))
    steps = schedule_of(sb.grad(partial(loss, sb)), x).steps
    sizes = [one.scalars[0] for step in steps if isinstance(step, Repeat) for one in step.launches]
    assert 0 < max(sizes) < 200
