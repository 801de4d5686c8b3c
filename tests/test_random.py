"""Random arrays: their formulas, their distributions, and digests that freeze them."""

import math
from functools import partial

import mpmath
import numpy as np
import pytest

import samebits as sb
from samebits.ir import types
from samebits.ir.reference.philox import philox
from tests.samples import FLOATS, assert_matches

SEED = 0x0123456789ABCDEF
KEY = sb.random.key(SEED, device="interpreter")


def words(count, stream=1):
    rows = [philox([row, 0, 0, stream], SEED) for row in range(-(-count // 4))]
    return [int(word) for row in rows for word in row][:count]


def joined(pieces, bits=32):
    return [low + (high << bits) for low, high in zip(pieces[::2], pieces[1::2])]


def test_bits_and_keys_are_philox():
    assert sb.random.bits(KEY, 7).tolist() == words(7)
    assert sb.random.bits(KEY, 7, sb.uint8).tolist() == [word % 256 for word in words(7)]
    assert sb.random.bits(KEY, 7, sb.uint64).tolist() == joined(words(14))
    assert sb.random.split(KEY, 3).tolist() == joined(words(6, stream=2))
    folded = joined([int(word) for word in philox([5, 9, 0, 3], SEED)])[0]
    assert sb.random.fold_in(KEY, 5 + (9 << 32)).item() == folded
    assert sb.random.key(-1).item() == sb.random.key(np.int8(-1)).item() == 2**64 - 1


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_and_normal_follow_their_formulas(dtype):
    bits, digits = (64, 53) if dtype == types.F64 else (32, sb.finfo(dtype).nmant + 1)
    drawn = joined(words(400)) if bits == 64 else words(200)
    fractions = np.array([(word >> bits - digits) / 2**digits for word in drawn])
    assert_matches(sb.random.uniform(KEY, 200, dtype), fractions.astype(dtype))
    assert_matches(
        sb.random.uniform(KEY, 200, dtype, -3, 4), sb.fma(fractions.astype(dtype), 7, -3)
    )
    # Half of these round up to the excluded end.
    assert set(sb.random.uniform(KEY, 200, dtype, 1, 1 + sb.finfo(dtype).eps).tolist()) == {1}
    for found, first, second in zip(
        sb.random.normal(KEY, 100, dtype).tolist(), drawn[::2], drawn[1::2]
    ):
        radius = mpmath.sqrt(-2 * mpmath.log((first + 1) / 2**bits))
        assert (
            abs(found - radius * math.cos(math.tau * second / 2**bits)) < 16 * sb.finfo(dtype).eps
        )


@pytest.mark.parametrize(
    "low, high, dtype",
    [(0, 6, "i8"), (-128, 128, "i1"), (3, 4, "u2"), (-(2**63), 2**63, "i8"), (1, 2**64 - 2**40, "u8"), (0, 2**64, "u8")],
)  # fmt: skip
def test_integers_follow_their_formula(low, high, dtype):
    expected = [low + (draw * (high - low) >> 128) for draw in joined(joined(words(200)), 64)]
    found = sb.random.integers(KEY, 50, low, high, dtype)
    assert (found.dtype, found.tolist()) == (dtype, expected)
    assert sb.random.integers(KEY, 50, np.full(50, low), high, dtype).tolist() == expected


def test_an_element_depends_only_on_the_key_and_its_index():
    for draw in (
        sb.random.bits,
        sb.random.uniform,
        sb.random.normal,
        partial(sb.random.integers, minval=0, maxval=99),
    ):
        long = np.asarray(draw(KEY, 30))
        assert_matches(draw(KEY, (3, 3)), long[:9].reshape(3, 3))
        assert_matches(draw(KEY, ()), long[0])
        assert draw(KEY, (2, 0)).tolist() == [[], []]


def test_the_distributions():
    count = 40_000
    for draw, cdf in [
        (sb.random.uniform, float),
        (sb.random.normal, lambda x: math.erfc(-x / 2**0.5) / 2),
    ]:
        ranks = np.array([cdf(x) for x in sorted(draw(KEY, count, sb.float32).tolist())])
        # Kolmogorov's bound, which a true sample breaks once in a thousand.
        assert abs(ranks - np.arange(count) / count).max() < 1.95 / count**0.5


DIGESTS = {
    "bits": "740f5c0f5a0641a482b30c391056adab55a04c5276f3967276d1f68d3993cf71",
    "split": "07f40dcd6f60aa7269fd54a18774813e41644ca8ec77642b062a79875c4868a0",
    "fold_in": "9b4a0e54bc702d1273ef7cba03cd2804b9e583487e89b2182257ece53e326fd0",
    "integers": "5c0a550412739d6c52f4a7ebb0c579a420d4178429ba1d4e06a729176e81e2fd",
    "uniform float16": "f5828694318351799f0617b311a73518472bc6b048e16a7f6c7e4709d9231441",
    "uniform bfloat16": "6672ad3222c3d1f7ff284a3608596fe33c0ddb66b2abb540cbc7cb9ae1ee4aa7",
    "uniform float32": "5862f760ec802c6f8d4d7d88130a0b2473ec8a9578e23393086cbcb35aed5b48",
    "uniform float64": "d2bfede3af1819aedb20f6443089e156e5e8a51b56bb46fc6a8c497ad8fa9a7f",
    "normal float16": "8ea2d756f7102b686cba3ad195ada2d7531318551a5672dced760742c987556c",
    "normal bfloat16": "8c0b1127eb543ecb9871754e98bd2e7e59c337712d4dc2573583783f6393d462",
    "normal float32": "7af120b3f6cc5763b5f21b89f0ec5c005910ba37673f90b1223fea95798d4d4b",
    "normal float64": "086d49703a834b1e6bae134038ee47254b3d0a2c77e44023557d155632f4770a",
}


def every_draw(seed, count):
    key = sb.random.key(seed)
    results = {
        "bits": sb.random.bits(key, 1001),
        "split": sb.random.split(key, 1001),
        "fold_in": sb.random.fold_in(key, count),
        "integers": sb.random.integers(key, 1001, -7, count),
    }
    for dtype in FLOATS:
        results[f"uniform {dtype}"] = sb.random.uniform(key, 1001, dtype, -1, count)
        results[f"normal {dtype}"] = sb.random.normal(key, 1001, dtype)
    return results


def test_digests(any_device):
    results = sb.compile(every_draw, device=any_device)(SEED, 1000)
    assert {name: sb.digest(result) for name, result in results.items()} == DIGESTS


@pytest.mark.parametrize(
    "call, message",
    [
        (partial(sb.random.key, 1.5), "must be one integer"),
        (partial(sb.random.key, 2**64), "does not fit"),
        (partial(sb.random.uniform, 7), r"int64\[\] is not a key"),
        (partial(sb.random.uniform, KEY, -1), "negative size"),
        (partial(sb.random.uniform, KEY, 3, sb.int8), "uniform cannot make int8"),
        (partial(sb.random.uniform, KEY, 3, minval=np.ones((2, 1))), "do not fit"),
        (partial(sb.random.integers, KEY, 3, 5, 5), "got 5 and 5"),
        (partial(sb.random.integers, KEY, 3, 0, 129, sb.int8), "maxval <= 128"),
        (partial(sb.random.integers, KEY, 3, 0, 2.5), "must be integers"),
        (lambda: sb.random.integers(KEY, 2, np.array([1, 5]), 5).tolist(), "minval < maxval"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(sb.Error, match=message):
        call()


def test_the_namespace_has_only_its_functions():
    assert [name for name in dir(sb.random) if not name.startswith("_")] == sb.random.__all__
