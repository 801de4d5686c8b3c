"""Programs at the edges of what the kernel emitters assume."""

import numpy as np
import pytest

import samebits as sb
from tests.helpers import assert_same_bits


def test_arithmetic_on_positions_below_zero_and_past_the_type(device):
    """Vectors track such values as a first lane and a stride."""

    def results(xp, zeros):
        below, wrapped = xp.arange(64) - 32, xp.arange(64, dtype="int32") * 8_000_000
        for _ in range(7):
            wrapped = wrapped + wrapped
        past = xp.arange(64, dtype="int32") + np.int32(2**31 - 32)
        shifted = xp.arange(64) + (zeros[0] - 2) * 16
        each = [xp.fmod(x, 16) for x in (below, below.astype("int32"), past, shifted)]
        return [x + zeros for x in (*each, below % 16, below // 16, below // -16, wrapped)]

    zeros = np.zeros(64, np.int32)
    compiled = sb.compile(lambda zeros: results(sb, zeros), device=device, check="probe")
    for actual, expected in zip(compiled(zeros), results(np, zeros), strict=True):
        assert_same_bits(actual, expected)


def rows_of_a_view(x):
    return sb.fori_loop(0, 9, lambda k, total: total + x[:, :64][k], x[0, :64])


@pytest.mark.parametrize("function", [rows_of_a_view, lambda x: sb.arange(640) // 64 + x[0, 0]])
def test_what_cannot_be_negative_is_divided_once_for_a_vector(function):
    lowered = sb.compile(function).lower(np.zeros((9, 96), np.float32), target="cpu")
    divisions = [x for x in lowered.source.splitlines() if "arith.divsi" in x or "arith.remsi" in x]
    assert divisions and not any("vector" in line for line in divisions)


def test_a_large_product_of_nothing(device):
    compiled = sb.compile(lambda a, b: (a @ b, a @ b + 1, a.T @ a, a.sum(1)), device=device)
    a, b = np.zeros((2000, 0), np.float32), np.zeros((0, 2000), np.float32)
    for actual, expected in zip(compiled(a, b), (a @ b, a @ b + 1, a.T @ a, a.sum(1))):
        assert_same_bits(actual, expected)


def test_more_blocks_than_a_card_can_launch_are_refused():
    def total(x):
        return (sb.arange(1 << 44) + x).sum()

    with pytest.raises(
        sb.UnsupportedError, match="2,147,483,647 blocks, not 4,294,967,296"
    ) as caught:
        sb.compile(total).lower(np.array(1), target="cuda")
    assert caught.value.where.file == __file__
