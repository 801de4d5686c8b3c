"""Known answers for arrays, and faults that other tools have, on every device."""

import numpy as np

import samebits as sb
from tests.helpers import VECTORS, assert_same_bits
from tests.samples import ordinary

UNIFORMS = "9a080d1236e2ac2746f26d9d868771f022fc065e1eda97e7726434657b2d1c5d"


def ramp(n):
    return np.float32(np.arange(n) * 7919 % 2003 - 1001) / np.float32(997)


def test_known_answers(any_device):
    @sb.compile(device=any_device)
    def answers(long, table, short, a, b, x):
        x = x * 80
        return (
            sb.sum(long),
            sb.sum(table, axis=0),
            sb.cumsum(short),
            sb.matmul(a, b),
            sb.exp(x),
            sb.sin(x),
            sb.tanh(x),
        )

    matrices = ramp(3500).reshape(5, 700), ramp(6300).reshape(700, 9)
    total, *others = answers(
        ramp(1000003), ramp(77000).reshape(1000, 77), ramp(300), *matrices, ramp(2003)
    )
    _, *expected = VECTORS["arrays"].values()
    assert [total.item().hex(), *map(sb.digest, others)] == expected


def test_only_fma_fuses_and_nothing_is_flushed(any_device):
    def function(a, c, tiny, one, n, d):
        wide = sb.astype(one, sb.float64)
        return {
            "unfused": a * a + c,
            "fused": sb.fma(a, a, c),
            "nonzero": tiny != 0,
            "root": sb.sqrt(tiny),
            "log": sb.log(tiny),
            "float64": (wide + 1e-10) - wide,
            "quotient": sb.floor_divide(n, d),
            "remainder": sb.remainder(n, d),
        }

    args = *np.float32([1 + 2**-12, -(1 + 2**-11), 2**-140, 1]), *np.int32([[-9, 9], [4, -4]])
    lazily = function(*(sb.asarray(arg, device=any_device) for arg in args))
    sb.eval(lazily)
    for results in (lazily, sb.compile(function, device=any_device)(*args)):
        assert {name: result.tolist() for name, result in results.items()} == {
            "unfused": 0,
            "fused": 2**-24,
            "nonzero": True,
            "root": 2**-70,
            "log": float(np.float32(-140 * np.log(2))),
            "float64": (1 + 1e-10) - 1,
            "quotient": [-3, -3],
            "remainder": [3, -3],
        }


def test_neither_the_batch_nor_the_layout_matters(any_device):
    @sb.compile(device=any_device)
    def function(a, b):
        return sb.matmul(a[:1], b), sb.matmul(a, b)[:1], sb.sum(a)

    a, b = ordinary(sb.float32, 17, 300), ordinary(sb.float32, 300, 33)
    alone, in_batch, total = function(a, b)
    assert_same_bits(alone, in_batch)
    for found, wanted in zip(function(*map(np.asfortranarray, (a, b))), (alone, in_batch, total)):
        assert_same_bits(found, wanted)


def test_four_million_uniforms(any_device):
    assert (
        sb.digest(sb.random.uniform(sb.random.key(0, device=any_device), 2**22, sb.float32))
        == UNIFORMS
    )
