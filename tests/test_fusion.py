"""What shares a kernel, and what shares a buffer. These need no device."""

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.cuda.backend import CudaBackend
from samebits.codegen.program import Target
from samebits.ir.text import from_text
from samebits.passes.exact.indexing import Counter, Index, Split

MATRIX = np.ones((64, 96), np.float32)


def stages(function, *args):
    return sb.compile(function).lower(*args, target="cuda").stages


def schedule(function, *args):
    return (
        CudaBackend()
        .emit(from_text(stages(function, *args)["kernel"]), Target("cuda", "sm_90"))
        .schedule
    )


@pytest.mark.parametrize(
    "function, kernels",
    [
        (lambda x: np.tanh(x.T[::2] * 2) + x[:, 0], 1),
        (lambda x: (np.exp(x) + 1, np.exp(x) - 1), 1),
        (lambda x: np.sqrt(x * x + 1).sum(axis=1), 1),
        (lambda x: x - x.mean(axis=1, keepdims=True), 1),
        (lambda x: x * np.exp(x[0]), 2),
        (lambda x: sb.softmax(x, axis=1), 1),
    ],
    ids=["views", "two results", "into a sum", "out of a sum", "costly and broadcast", "softmax"],
)
def test_kernel_count(function, kernels):
    assert len(schedule(function, MATRIX).steps) == kernels


def test_equal_ops_merge_and_unused_ones_go():
    after = stages(lambda x: sb.sinh(x) + sb.cosh(x), MATRIX)
    assert after["cse"].count("array.map") < 0.8 * after["simplify"].count("array.map")
    negations = stages(lambda x: sb.negative(-x) + 1, MATRIX)
    assert '"neg"' in negations["cse"] and '"neg"' not in negations["dce"]


def test_views_need_no_division():
    kernel = stages(lambda x: x.reshape(8, 8, 96).transpose(1, 0, 2).ravel() + 1, MATRIX)["kernel"]
    assert "extents = array<i64: 8, 8, 96>" in kernel and '"quot"' not in kernel


def test_one_binary_serves_every_length():
    sources = {sb.compile(lambda x: x * x).lower(np.ones(length)).source for length in (50, 5000)}
    assert len(sources) == 1


def test_buffers_are_reused():
    def layers(x):
        for _ in range(12):
            x = np.exp(x - x.max(axis=0, keepdims=True)).T
        return x

    planned = schedule(layers, MATRIX)
    assert len(planned.steps) >= 24
    assert sum(spec.nbytes == MATRIX.nbytes for spec in planned.buffers) <= 4


def test_an_argument_is_copied_before_it_is_updated():
    planned = schedule(lambda x: x.at[0].set(2.0), MATRIX)
    assert len(planned.steps) == 2 and planned.results != (0,)


def test_indices_through_a_view_are_numpys():
    rng = np.random.default_rng(0)

    def value(index, at):
        def atom(term):
            if isinstance(term, Counter):
                return at
            return divmod(value(term.index, at), term.divisor)[term.fn == "rem"]

        return index.offset + sum(atom(term) * coefficient for term, coefficient in index.terms)

    for _ in range(200):
        base = np.arange(360).reshape(rng.permutation([3, 4, 5, 6]))
        view = base.transpose(rng.permutation(4))[1:, :: rng.choice([-2, -1, 1, 2]), ..., ::-1]
        strides = tuple(stride // base.itemsize for stride in view.strides)
        whole = Index.of(Counter("i", view.size))
        index = whole.through(view.shape, strides, int(view.flat[0]))
        assert [value(index, at) for at in range(view.size)] == view.ravel().tolist()
    with pytest.raises(Split):
        Index.of(Counter("i", 12, splittable=True)).through((3, 4), (1, 3), 0)
