"""Kernels that work along rows: which ops merge into one, and that their bits stay."""

import random

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.cuda.backend import CudaBackend
from samebits.codegen.phases import phases_of
from samebits.codegen.program import Target
from samebits.ir.dialects.kernel import LoadOp, RowsKernelOp
from samebits.ir.text import from_text
from samebits.passes.exact.fuse import Fuse
from samebits.passes.hints import Hints
from samebits.passes.pipeline import run_passes
from tests.helpers import assert_same_bits


def noise(*shape, dtype=np.float32):
    """Of many magnitudes, so that another order of additions would give other bits."""
    rng = np.random.default_rng(sum(shape))
    return (rng.standard_normal(shape) * np.exp(rng.uniform(-3, 1, shape))).astype(dtype)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * x[0]


def residual(x):
    total = x + x[::-1]
    return total, total / np.sqrt((total * total).mean(-1, keepdims=True))


def cross_entropy(x):
    shifted = x - x.max(-1, keepdims=True)
    return (np.log(np.exp(shifted).sum(-1, keepdims=True)) - shifted).sum(-1)


def mixed_types(x):
    is_large = x * x * x * x * x > 0.1
    counts = is_large.sum(-1, keepdims=True, dtype=np.int8)
    z = x.astype(np.complex64) * 1j
    z = z - z.sum(-1, keepdims=True)
    return counts, is_large ^ (x > counts).any(-1, keepdims=True), z


def in_heads(x):
    scores = x.reshape(2, -1, x.shape[-1])
    return sb.softmax(np.where(sb.arange(x.shape[-1]) <= x[: len(x) // 2, :1] + 9, scores, -np.inf))


MERGED = [sb.softmax, layer_norm, residual, cross_entropy, in_heads, lambda x: x.argmax(-1)]


def kernels(function, x):
    module = from_text(sb.compile(function).lower(x, target="cuda").stages["kernel"])
    return module, CudaBackend().emit(module, Target("cuda", "sm_90")).schedule


def assert_as_interpreted(function, device, *args):
    actual, expected = (
        sb.compile(function, device=name, check="probe")(*args) for name in (device, "interpreter")
    )
    for one, wanted in zip(actual, expected, strict=True):
        assert_same_bits(one, wanted)


@pytest.mark.parametrize("function", MERGED)
def test_work_on_the_same_rows_is_one_kernel_without_temporaries(function):
    _, schedule = kernels(function, noise(6, 96))
    assert len(schedule.steps) == 1
    assert len(schedule.buffers) == 1 + len(schedule.results)


def test_softmax_loads_each_element_once():
    (op,) = (op for op in kernels(sb.softmax, noise(6, 96))[0].walk() if type(op) is RowsKernelOp)
    assert sum(type(one) is LoadOp for phase in phases_of(op) for one in phase.each) == 1


CROSSING = {
    "another row": lambda x: x - x.sum(1, keepdims=True)[::-1],
    "as a column": lambda x: x - x.sum(1),
    "by a gather": lambda x: x - x.sum(1, keepdims=True)[sb.arange(len(x)) // 2],
    "another column": lambda x: (e := np.exp(x))[:, ::-1] / e.sum(1, keepdims=True),
    "needed in between": lambda x: x - (total := x.sum(1, keepdims=True)) * np.sort(total, 0),
    "other rows": lambda x: (x - x.sum(1, keepdims=True)).reshape(-1, 16).sum(1),
}


def test_what_crosses_rows_keeps_its_bits(device):
    assert_as_interpreted(lambda x: [f(x) for f in CROSSING.values()], device, noise(32, 32))


@pytest.mark.parametrize("name", CROSSING)
def test_what_crosses_rows_is_not_merged(name):
    assert len(kernels(CROSSING[name], noise(32, 32))[1].steps) > 1


def test_only_a_backend_that_asks_gets_rows():
    stages = sb.compile(sb.softmax).lower(noise(6, 96), target="cuda").stages
    module = from_text(stages["loops"])
    Hints().attach(module)
    run_passes(module, [Fuse()])
    assert "kernel.rows" in stages["fuse"]
    assert not any(isinstance(op, RowsKernelOp) for op in module.walk())


def test_merged_kernels(device):
    def program(x):
        results = [f(x + k) for k, f in enumerate([*MERGED, mixed_types])]
        return [
            one for result in results for one in (result if type(result) is tuple else [result])
        ]

    x = noise(6, 77)
    x[1, 5], x[2], x[3, -1] = np.nan, -0.0, np.inf
    assert_as_interpreted(program, device, x)


def centred(x):
    return x / (x - x.max(-1, keepdims=True)).sum(-1, keepdims=True)


def test_each_layout_of_a_row(device):
    """Short and ragged rows, one warp and many, and enough points for chains and packs."""
    shapes = [
        (3, 8),
        (5, 13),
        (1, 768),
        (2, 1025),
        (1, 16384),
        (2050, 128),
        (263, 1000),
        (87, 3031),
    ]
    inputs = [noise(*shape) for shape in shapes] + [noise(130, 2048, dtype=np.float64)]
    assert_as_interpreted(lambda *xs: [centred(x) for x in xs], device, *inputs)


def columns(x):
    """In strips: whole and ragged ones, batched, split by a view, and with a stored value."""
    wide, cube = x.reshape(37, -1)[:, 5:], x[:258].reshape(3, 86, -1)
    stored = np.exp(x.reshape(-1, 16, 64) - x[0, :64])
    return wide.sum(0), cube.sum(1), (x * 9).astype(np.int8).max(0), stored, stored.sum(0)


def test_large_sums_and_maps(device):
    def program(x):
        ragged = x.ravel()[3:]
        sums = [x.sum(), x.sum(0), x.sum(1), x.min(0), ragged.sum(), (x > 9).any(1)]
        return [*sums, x * x[0] - x[:, :1], ragged * 2, x.astype(np.float64).sum(1), *columns(x)]

    assert_as_interpreted(program, device, noise(259, 1024))


def test_a_donated_row_is_overwritten_in_place(device):
    x, step = noise(40, 100), sb.compile(centred, device=device, donate="x")
    assert len(step.lower(x, target="cuda").stages["kernel"].split("ties = array<i64: 0>")) == 2
    assert_same_bits(step(x), sb.compile(centred, device="interpreter")(x))


def test_an_index_is_checked_inside_a_row(device):
    pick = sb.compile(lambda table, at: centred(table[at]), device=device)
    at = np.arange(120).reshape(3, 40)
    assert_same_bits(
        pick(noise(120), at), centred(sb.asarray(noise(120)[at], device="interpreter"))
    )
    at[2, 39] = 120
    with pytest.raises(IndexError, match="120"):
        pick(noise(120), at)


def random_rows_program(seed):
    """Mixes what merges with what must not, over a square, where rows pass for columns."""

    def program(x):
        rng, values = random.Random(seed), [x]
        steps = [
            lambda a, b: a - b.max(-1, keepdims=True),
            lambda a, b: a * 0.5 + b.mean(-1, keepdims=True),
            lambda a, b: a / np.sqrt(b.var(-1, keepdims=True) + 1),
            lambda a, b: np.tanh(a) + b,
            lambda a, b: a + np.tanh(b.sum(-1))[:, None],
            lambda a, b: a + b.min(-1),
            lambda a, b: a.T - b,
            lambda a, b: a[::-1] + b[:, ::-1],
            lambda a, b: a - b.mean(0),
            lambda a, b: a + b.mean(),
            lambda a, b: a.at[1].set(b.sum(-1)),
            lambda a, b: a[b.argmax(-1)],
            lambda a, b: sb.softmax(a.reshape(2, -1, a.shape[1] // 2)).reshape(a.shape),
            lambda a, b: sb.fori_loop(0, 2, lambda _, c: sb.softmax(c + b).at[0].set(c[1]), a),
        ]
        for _ in range(7):
            step = rng.choice(steps[:5] if rng.random() < 0.5 else steps)
            values.append(step(rng.choice(values[-2:]), rng.choice(values)))
        return values[-1], rng.choice(values), rng.choice(values).sum(-1)

    return program


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 40))]
)
def test_random_programs_over_rows(device, seed):
    size = [18, 32, 70, 520][seed % 4]
    assert_as_interpreted(random_rows_program(seed), device, noise(size, size))
