"""Random programs under `vmap` and `grad`, on the interpreter."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings

import samebits as sb
from samebits.frontend.numpy.promotion import EXACT
from tests.helpers import assert_same_bits
from tests.programs import programs


def check(program):
    """The second example has the program's inputs, and the first has them reversed."""
    inputs = list(map(sb.asarray, program.arguments()))
    batches = [sb.stack([sb.flip(x), x]) for x in inputs]
    for mapped, alone in zip(sb.vmap(program)(*batches), program(*inputs), strict=True):
        assert_same_bits(mapped[1], alone)

    def loss(*arguments):
        results = (y.real.astype(sb.float32).ravel() for y in program(*arguments))
        return sum((y * (sb.arange(y.size).astype(sb.float32) - 1.1)).sum() for y in results)

    argnums = [k for k, x in enumerate(inputs) if x.dtype not in EXACT]
    gradient = sb.grad(loss, argnums)
    inside = sb.vmap(gradient)(*batches)
    outside = sb.grad(lambda *xs: sb.vmap(loss)(*xs).sum(), argnums)(*batches)
    for alone, first, second in zip(sb.compile(gradient)(*inputs), inside, outside, strict=True):
        assert_same_bits(np.asarray(first)[1], alone)
        assert_same_bits(np.asarray(second)[1], alone)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("count", [10, pytest.param(400, marks=pytest.mark.slow)])
def test_a_batch_changes_no_bit(count, on_interpreter):
    options = {"derandomize": True, "deadline": None, "database": None, "phases": [Phase.generate]}
    configured = settings(max_examples=count, suppress_health_check=list(HealthCheck), **options)
    configured(given(programs())(check))()
