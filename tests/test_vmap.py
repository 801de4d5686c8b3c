"""`vmap` gives the bytes of the loop."""

import dataclasses
from collections import namedtuple

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.transforms.rules import VMAP_RULES, load_rules
from samebits.ir import ops
from tests.helpers import assert_same_bits
from tests.transform_cases import CASES, sample

pytestmark = pytest.mark.usefixtures("on_interpreter")


def looped(function, *args, in_axes=None):
    in_axes = in_axes or [0] * len(args)
    args = list(map(sb.asarray, args))
    size = next(x.shape[0] for x, axis in zip(args, in_axes) if axis is not None)
    rows = ([x if axis is None else x[k] for x, axis in zip(args, in_axes)] for k in range(size))
    return np.stack([np.asarray(function(*row)) for row in rows])


def test_every_array_op_with_operands_has_a_rule():
    load_rules()
    missing = {op for op in ops.OPS.values() if op.name.startswith("array.")} - set(VMAP_RULES)
    assert missing == {ops.CONSTANT, ops.TABLE, ops.IOTA}


@pytest.mark.parametrize("name", CASES)
def test_has_the_bytes_of_the_loop(name):
    xs = sample(2, 3, 4, dtype=np.float32)
    assert_same_bits(sb.vmap(CASES[name])(xs), looped(CASES[name], xs))


def rows_of(x, count):
    return (x.ravel()[:count] * 100).astype(sb.int32) % 3


MIXED = {
    "fma": lambda a, b, c: sb.fma(a[0, 0], b, c[0]),
    "products": lambda a, b, c: (a.reshape(2, 3, 2) @ b.reshape(2, 2, 3)) @ c,
    "update": lambda a, b, c: a.at[1:, ::2].set(b[:2, :2]) + c,
    "gather": lambda a, b, c: a[rows_of(b, 5)] + c[0],
    "few rows set": lambda a, b, c: a.at[rows_of(b, 4)].set(sb.tile(c, (2, 1))[:4]),
    "few rows added": lambda a, b, c: a.at[rows_of(b, 4)].add(sb.tile(c, (2, 1))[:4]),
    "many rows set": lambda a, b, c: a.at[rows_of(b, 6)].set(sb.tile(c, (2, 1))),
    "many rows added": lambda a, b, c: a.at[rows_of(b, 6)].add(sb.tile(c, (2, 1))),
    "no rows": lambda a, b, c: a.at[rows_of(b, 0)].add(c[:0]),
    "search": lambda a, b, c: sb.searchsorted(sb.sort(a.ravel()), b) + c.view(sb.int32),
}


@pytest.mark.parametrize("name", MIXED)
def test_any_operands_may_be_shared(name):
    batches = [sample(2, 3, 4, dtype=np.float32, seed=seed) for seed in range(3)]
    for pattern in range(1, 8):
        axes = tuple(0 if pattern >> k & 1 else None for k in range(3))
        args = [x[0] if axis is None else x for x, axis in zip(batches, axes)]
        assert_same_bits(
            sb.vmap(MIXED[name], axes)(*args), looped(MIXED[name], *args, in_axes=axes)
        )


def draws(key):
    first, second = sb.random.split(key)
    numbers = sb.random.normal(first, (5,), sb.float32)
    return numbers + sb.random.integers(sb.random.fold_in(second, 1), (5,), 0, 9)


def test_each_key_draws_its_own_numbers():
    keys = sb.random.split(sb.random.key(1), (2, 2))
    assert_same_bits(sb.vmap(sb.vmap(draws))(keys), looped(lambda row: looped(draws, row), keys))


def test_devices_have_the_bytes_of_the_loop(device):
    def function(x, key):
        rows = x.at[rows_of(x, 6)].add(x[rows_of(x, 6)] * x[0, 0])
        return sb.concat([(rows @ x.T).sum(0), sb.random.uniform(key, (5,), sb.float32)])

    args = sample(3, 3, 4, dtype=np.float32), np.arange(3, dtype=np.uint64)
    result = sb.compile(sb.vmap(function), device=device)(*args)
    assert_same_bits(result, looped(function, *args))


def test_an_index_of_any_example_is_checked_at_its_line(any_device):
    def pick(x, index):
        return x[index]

    x = sb.asarray(sample(3, 4), device=any_device)
    assert_same_bits(sb.vmap(pick)(x, np.array([3, -4, 0])), np.asarray(x)[[0, 1, 2], [3, 0, 0]])
    with pytest.raises(IndexError, match="index 4 is out of range for axis 0, of size 4") as caught:
        sb.eval(sb.vmap(pick)(x, np.array([0, 4, 0])))
    assert "return x[index]" in str(caught.value)


@pytest.mark.parametrize(("source", "target"), [(0, 1), (1, 0), (-1, -1), (2, -3)])
def test_axes(source, target):
    x = sample(2, 3, 4)
    expected = np.moveaxis(looped(sb.cumsum, np.moveaxis(x, source, 0))[:, None], 0, target)
    assert_same_bits(sb.vmap(lambda row: sb.cumsum(row)[None], source, target)(x), expected)


def test_containers():
    Pair = namedtuple("Pair", "left right")

    @dataclasses.dataclass
    class Layer:
        weight: object
        bias: object

    def function(layer, inputs, mode, *, scale):
        assert mode == "train"
        y = layer.weight * inputs["x"] + layer.bias
        return Pair(y * scale, {"bias": layer.bias * inputs["y"], "one": 1.5, "none": None})

    weight, bias, x, scale = sample(2, 3), sample(2), sample(3), sample(3, seed=1)
    in_axes = (Layer(1, None), {"y": None, "x": 0}, None)
    mapped = sb.vmap(function, in_axes, (1, {"bias": None, "one": 0, "none": 0}))
    result = mapped(Layer(weight, bias), {"x": x, "y": 2}, "train", scale=scale)
    assert_same_bits(result.left, (weight * x + bias[:, None]) * scale)
    assert_same_bits(result.right["bias"], bias * 2)
    assert result.right["one"].tolist() == [1.5] * 3 and result.right["none"] is None


def test_nests_with_closures_and_compile():
    def table(xs, ys):
        return sb.vmap(lambda x: sb.vmap(sb.compile(lambda y: (x * y).sum() - xs[0, 0]))(ys))(xs)

    xs, ys = sample(2, 3), sample(4, 3, seed=1)
    expected = sb.sum(xs[:, None] * ys, 2) - xs[0, 0]
    assert_same_bits(table(xs, ys), expected)
    assert_same_bits(sb.compile(table)(xs, ys), expected)


def test_a_shared_python_number_stays_weak():
    mapped = sb.vmap(lambda x, factor: x * factor, (0, None))
    x = sample(3, dtype=np.float32)
    assert_same_bits(mapped(x, 0.1), x * 0.1)
    assert_same_bits(sb.compile(mapped)(x, 0.1), x * 0.1)


def test_an_empty_batch():
    result = sb.vmap(lambda x: (sb.sort(x)[sb.argmax(x) + 9], x @ np.ones((3, 2))))(np.ones((0, 3)))
    assert [np.asarray(x).shape for x in result] == [(0,), (0, 2)]


def test_results_share_nothing_with_arguments():
    x = sb.asarray(np.zeros((2, 3)))
    for axis in (0, 1):
        result = sb.vmap(lambda row: row, axis, axis)(x)
        result[0, 0] = 1
    assert not x.any()


def test_a_compiled_function_keeps_its_device(monkeypatch):
    double = sb.compile(lambda x: x + x, device="interpreter")
    monkeypatch.setenv("SAMEBITS_DEVICE", "cuda:emulated")
    for result in sb.vmap(double)(np.ones(2)), sb.grad(lambda x: double(x).sum())(np.ones(2)):
        assert result.tolist() == [2, 2] and result.device == "interpreter"


ROW = np.ones(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.vmap(sb.add)(ROW, np.ones(4)), "one size, but have 3, 4"),
        (lambda: sb.vmap(sb.add)(ROW, 2.0), r"axis 0 of a float64\[\]"),
        (lambda: sb.vmap(sb.exp, 1)(ROW), r"axis 1 of a float64\[3\]"),
        (lambda: sb.vmap(sb.exp, None)(ROW), "no array to map"),
        (lambda: sb.vmap(sb.exp, (0, 0))(ROW), r"\(0, 0\) for args, which is a tuple of 1"),
        (lambda: sb.vmap(sb.exp, ({"a": 0},))({"b": ROW}), r"args\[0\].*keys \['b'\]"),
        (lambda: sb.vmap(sb.exp, 0.0)(ROW), "ints and None, not 0.0"),
        (lambda: sb.vmap(sb.exp)("text"), "cannot map a str"),
        (lambda: sb.vmap(sb.exp, 0, None)(ROW), "depends on a mapped argument"),
        (lambda: sb.vmap(sb.exp, 0, 1)(ROW), "out_axes has 1 for a result with 1 axes"),
        (lambda: sb.vmap(sb.exp, 0, (0, 0))(ROW), "for result, which is no container"),
        (lambda: sb.vmap(lambda x: 1 if x > 0 else x)(ROW), "vmap of <lambda> is being traced"),
        (lambda: sb.vmap(ROW), "takes a function, got ndarray"),
    ],
)
def test_mistakes_are_named_at_the_users_line(call, message):
    with pytest.raises(sb.TraceError, match=message) as caught:
        call()
    assert caught.value.where.file == __file__


def test_a_value_cannot_outlive_its_trace():
    kept = []
    sb.vmap(lambda x: kept.append(x) or x)(ROW)
    with pytest.raises(sb.TraceError, match="has already returned"):
        kept[0] + 1
