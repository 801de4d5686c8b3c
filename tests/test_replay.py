"""Repeated calls: recorded launches, pooled memory, and borrowed arguments."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import samebits as sb
from samebits.runtime import host
from samebits.runtime.pool import Pool
from samebits.runtime.replay import Replay
from tests.conftest import present
from tests.helpers import assert_same_bits

TABLE = np.arange(40) ** 2


@pytest.fixture(params=["cuda:emulated", "cuda"])
def recorder(request):
    return present(request.param)


@pytest.fixture
def replays(monkeypatch):
    """For each call that was offered a recording, whether it took it."""
    taken, run = [], Replay.run

    def noting(self, *args):
        taken.append(True)
        taken[-1] = (results := run(self, *args)) is not None
        return results

    monkeypatch.setattr(Replay, "run", noting)
    return taken


def chain(x, y):
    """Several launches, with a constant, a zeroed temporary, and an argument among the results."""
    counts = sb.zeros(40, np.int64).at[x[0] % 40].add(1)
    mixed = (x.T * y.sum(0)).sum(0) + np.sort(counts * TABLE)
    return mixed, mixed.max(), y


def operands(seed):
    return np.random.default_rng(seed).integers(0, 99, (2, 40, 40))


def test_a_recording_follows_its_buffers(recorder, replays):
    ours, reference = (sb.compile(chain, device=name) for name in (recorder, "interpreter"))
    # Holding every result makes each call use new addresses, and nothing waits in between.
    results = [ours(*operands(seed)) for seed in range(6)]
    for seed, result in enumerate(results):
        for one, wanted in zip(result, reference(*operands(seed)), strict=True):
            assert_same_bits(one, wanted)
    assert replays == [True] * 5


def test_threads_share_a_recorded_function(recorder):
    ours, reference = (sb.compile(chain, device=name) for name in (recorder, "interpreter"))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: np.asarray(ours(*operands(seed % 5))[0]), range(40)))
    expected = [reference(*operands(seed))[0] for seed in range(5)]
    for seed, result in enumerate(results):
        assert_same_bits(result, expected[seed % 5])


def test_a_large_arena_is_not_kept(recorder, replays):
    def doubled_twice(x):
        return np.cumsum(np.cumsum(x, 0), 0)[1, -8:]

    ours, x = sb.compile(doubled_twice, device=recorder), np.ones((2, 1 << 19), np.int64)
    for k in range(3):
        assert_same_bits(ours(x * k), doubled_twice(x * k))
    assert replays == [True] * 2


def test_a_failed_check_spares_the_donated_array_and_is_forgotten(recorder, replays):
    def put(cache, table, token, place):
        return cache.at[place].set(table[token].sum(0)).at[0].add(1)

    step = sb.compile(put, device=recorder, donate="cache")
    table, expected = np.arange(64).reshape(8, 8), np.zeros((4, 8), np.int64)
    cache = sb.asarray(expected.copy())
    for token, place in [(1, 1), (2, 2), (8, 3), (3, 4), (5, 3)]:
        arguments = table, np.array([token, 0]), np.array([place])
        if token < 8 and place < 4:
            cache = step(cache, *arguments)
            expected[place] = table[token] + table[0]
            expected[0] += 1
        else:
            with pytest.raises(IndexError, match=str(max(token, place))):
                step(cache, *arguments)
        assert cache.tolist() == expected.tolist()
    assert len(replays) == 4


def test_a_full_pool_frees_what_has_waited_longest():
    freed = []
    pool = Pool(100, freed.append)
    for block, capacity in [("a", 40), ("b", 30), ("c", 30), ("huge", 101), ("d", 35)]:
        pool.give(block, capacity)
    assert (freed, pool.held) == (["huge", "a"], 95)
    assert [pool.take(capacity) for capacity in (40, 35, 30)] == [None, "d", "c"]
    pool.shrink(0)
    assert (freed[2:], pool.held) == (["b"], 0)


@pytest.mark.parametrize("offset", [0, 1])
def test_a_repeated_call_neither_copies_its_argument_nor_takes_new_memory(offset, monkeypatch):
    x = np.ones((1 << 20) + 1, np.float32)[offset:][: 1 << 20]
    x.flags.writeable = not offset
    double = sb.compile(lambda x: x + x, device="cpu")
    assert double(x)[-1] == 2
    sizes, allocate = [], host.allocate
    monkeypatch.setattr(host, "allocate", lambda *args: sizes.append(args[0]) or allocate(*args))
    monkeypatch.setattr(host, "_new_block", None)
    result = double(x)
    monkeypatch.undo()
    assert x.nbytes not in sizes and np.all(np.asarray(result) == 2)
