"""Indexing, `at`, assignment, and what happens where NumPy would share memory."""

import random

import numpy as np
import pytest

import samebits as sb
from tests.helpers import assert_same_bits

pytestmark = pytest.mark.usefixtures("on_interpreter")


def random_key(rng, shape):
    """Mostly valid. Index arrays usually broadcast, and integers are usually in range."""
    key, axis, length = [], 0, rng.randint(0, 3)
    while axis < len(shape) and rng.random() < 0.85:
        n, kind = shape[axis], rng.randrange(12)
        if kind < 3:
            ends = [rng.choice([None, rng.randint(-5, 5)]) for _ in range(2)]
            key.append(slice(*ends, rng.choice([None, None, -1, 2, -3])))
        elif kind < 5:
            key.append(rng.randint(-n, n - (rng.random() < 0.9)) if n else 0)
        elif kind < 8:
            extents = rng.choice([(length,), (length,), (2, 1), ()])
            values = [rng.randrange(-n, n) if n else 0 for _ in range(int(np.prod(extents)))]
            key.append(np.array(values, rng.choice(["i1", "i4", "i8"])).reshape(extents))
        elif kind == 8:
            extents = shape[axis : axis + rng.randint(0, 2)]
            key.append(np.random.default_rng(rng.getrandbits(32)).random(extents) < np.array(0.6))
            axis += len(extents) - 1
        elif kind == 9 and not any(part is ... for part in key):
            key.append(...)
            axis += rng.randint(0, len(shape) - axis) - 1
        else:
            key.append(None if kind == 10 else slice(None))
            axis -= kind == 10
        axis += 1
    return tuple(key)


@pytest.mark.parametrize("seed", range(6))
def test_random_keys_read_and_write_as_in_numpy(seed):
    rng, valid = random.Random(seed), 0
    for _ in range(80):
        shape = tuple(rng.choice([0, 1, 2, 3, 3, 4, 4, 4]) for _ in range(rng.randint(0, 4)))
        data = np.arange(np.prod(shape), dtype="f4").reshape(shape)
        key, x = random_key(rng, shape), sb.asarray(data)
        ours = tuple(sb.asarray(k) if isinstance(k, np.ndarray) and seed % 2 else k for k in key)
        try:
            selected = data[key]
        except IndexError:
            with pytest.raises(IndexError):
                sb.eval(x[ours])
            continue
        if not selected.size and any(np.asarray(k).dtype.kind == "i" for k in key) and 0 in shape:
            continue  # NumPy leaves some indices of an empty result unchecked.
        valid += 1
        extents = selected.shape[rng.randint(0, selected.ndim) :]
        values = np.random.default_rng(valid).standard_normal(extents).astype("f4")
        assigned, added = data.copy(), data.copy()
        assigned[key] = values
        np.add.at(added, key, np.broadcast_to(values, selected.shape))
        results = x[ours], x.at[ours].set(values), x.at[ours].add(values)
        sb.eval(results)
        for found, expected in zip(results, (selected, assigned, added)):
            assert_same_bits(found, expected)
    assert valid > 40


def test_lists_and_other_spellings_of_an_index():
    data = np.arange(24).reshape(2, 3, 4)
    for key in (
        [1, 0],
        [],
        [True, False],
        (0, (1, 2)),
        range(2),
        np.uint8(1),
        True,
        (..., np.uint64([3])),
    ):
        assert_same_bits(sb.asarray(data)[key], data[key])
    assert_same_bits(sb.asarray(data)[[sb.asarray(1), 0]], data[[1, 0]])
    assert "abc"[sb.asarray(1)] == "b" and data[sb.asarray([1])].shape == (1, 3, 4)


@pytest.mark.parametrize(
    "key",
    [2, (0, -4), (0, 0, 0), (..., ...), 1.0, "a", [0.5], [0, 2], [True], ([0, 1], [0, 1, 2])],
    ids=str,
)
def test_a_bad_index_raises_at_once(key):
    with pytest.raises(IndexError, match=r"test_indexing.py:\d+"):
        sb.zeros((2, 3))[key]


def test_repeated_indices_apply_in_order(any_device):
    @sb.compile(device=any_device)
    def function(x, where, values):
        return x.at[where].set(values), x.at[where].add(values)

    last, total = function(
        np.zeros(2, "f4"), np.array([1, 1, -1, 1]), np.float32([1e8, 1, -1e8, 3])
    )
    assert last.tolist() == [0, 3] and total.tolist() == [0, 3]


OUT_OF_RANGE = {
    "gather": lambda x, i: x[i],
    "sliced away": lambda x, i: x[i][:1],
    "empty result": lambda x, i: x[i, :0],
    "empty operand": lambda x, i: x[:, :0][i],
    "scalar": lambda x, i: x[i[1]],
    "set": lambda x, i: x.at[i].set(0)[0],
    "add to nothing": lambda x, i: x.at[i, :0].add(1),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_an_index_out_of_range_raises_on_every_device(name, any_device):
    function, x = sb.compile(OUT_OF_RANGE[name], device=any_device), np.ones((3, 2))
    for bad in (3, -4, 2**62):
        with pytest.raises(IndexError, match=rf"test_indexing.py:\d+: index {bad} is out of range"):
            sb.eval(function(x, np.array([0, bad])))
    sb.eval(function(x, np.array([2, -3])))


def test_narrow_and_unsigned_indices():
    x = sb.arange(300)
    assert x[sb.asarray([-1, 127], sb.int8)].tolist() == [299, 127]
    with pytest.raises(IndexError, match=str(2**64 - 1)):
        x[sb.asarray([2**64 - 1], sb.uint64)].tolist()


def test_a_traced_mask_selects_only_for_writing():
    with pytest.raises(sb.TraceError, match=r"test_indexing.py:\d+(?s:.*)sb.where"):
        sb.compile(lambda x: x[x > 0])(np.ones(3))
    with pytest.raises(sb.TraceError, match="sb.arange"):
        sb.compile(lambda x, k: x[k : k + 2])(np.ones(3), 1)


def masks(x, k):
    x[x > 9] = -1
    x[:, x[0] > 1] = x[1, 1]
    x[x[:, 0] > 4] = x[0]
    x[x[:, 0] < 3, 1] = 7
    return x


def slices_in_place(x, k):
    x[1:] += x[:-1]
    x[0] *= 2
    x[:, 1] -= 1
    x[k] += 1
    x[k, k] /= 4
    x[[0, 0, 2]] += 1
    return x


def same_object(x, k):
    y = x
    y += 1
    y[0] = 5
    return x


def copies_stay(x, k):
    kept = [
        x.copy(),
        x.astype(x.dtype),
        x.flatten(),
        +x,
        x[0, 0],
        x[[0]],
        np.roll(x, 0),
        np.tile(x, 1),
    ]
    x += 1
    return np.concatenate(kept, axis=None)


def scalars_are_not_changed_in_place(x, k):
    total, step = x[0, 0], k
    before = total
    total += x[1]
    step += 0.5
    return total + before + step + k


def views_that_do_not_overlap(x, k):
    pivot, (left, right) = x[0], np.split(x.copy(), 2, axis=1)
    for row in (1, 2):
        x[row] -= pivot
    left += 1
    right *= left
    return x + np.hstack([left, right])


def base_that_is_not_used_again(x, k):
    x = x.reshape(4, 3)
    x[0] = 1
    x[1:] += x[0]
    return x


def view_written_back(x, k):
    row = x[1]
    row += 1
    row *= 2
    x[1] = row
    return x + row


def out_arguments(x, k):
    y = np.zeros_like(x, dtype="f4")
    np.add(x, 0.1, out=y)
    np.sum(x, 0, None, y[0].copy())
    np.add.at(y, ([0, 0], 1), 2)
    y += x
    return y


LIKE_NUMPY = [
    masks,
    slices_in_place,
    same_object,
    copies_stay,
    scalars_are_not_changed_in_place,
    views_that_do_not_overlap,
    base_that_is_not_used_again,
    view_written_back,
    out_arguments,
]


@pytest.mark.parametrize("function", LIKE_NUMPY)
def test_assignment_is_numpys_and_spares_the_caller(function):
    data = np.arange(12.0).reshape(3, 4)
    expected = function(data.copy(), 1)
    for argument in (data.copy(), sb.asarray(data)):
        assert_same_bits(sb.compile(function)(argument, 1), expected)
        assert_same_bits(argument, data)
    assert_same_bits(function(sb.asarray(data), 1), expected)


DIFFERENT_IN_NUMPY = [
    "x[0][1] = 5; y = x",
    "x[k][1] = 5; y = x",
    "x.T[0] = 5; y = x",
    "x.ravel()[0] = 5; y = x",
    "x.real[0] = 5; y = x",
    "np.einsum('ii->i', x[:, :3])[:] = 5; y = x",
    "v = x[0]; v += 1; y = x",
    "v = x[0, 0, ...]; v += 1; y = x",
    "v = x[0]; v += 1; x[1] = v; y = x",
    "v = x[0]; w = x[1]; v += 1; w += 1; x[0] = v; y = x",
    "y = x[0]; x += 1",
    "y = x[k]; x[1] = 0",
    "y = x[:, 1]; x[2] = 0",
    "y = x[1:][0]; x[1] = 0",
    "y = x.view('i8'); x[x > 1] = 0",
    "y = x[:2]; v = x[1:]; del x; v += 1",
    "y = x; x[0], x[1] = x[1], x[0]",
]


@pytest.mark.parametrize("program", DIFFERENT_IN_NUMPY)
def test_a_write_that_numpy_would_share_raises(program):
    def function(x, k):
        names = {"x": x + 0, "k": k, "np": np}
        exec(program, names)
        return names["y"] + 0

    for run in (function, sb.compile(function)):
        with pytest.raises(sb.TraceError, match=r"<string>:1(?s:.*)share no memory(?s:.*)copy"):
            run(sb.ones((3, 4)), 1)


@pytest.mark.parametrize(
    "statement", ["state[0] = x[0]", "state[0] = 1", "state += x", "np.add(x, 1, out=state)"]
)
def test_a_captured_array_cannot_be_changed(statement):
    def function(x, array):
        exec(statement, {"state": array, "x": x, "np": np})
        return array

    state = sb.zeros(2)
    with pytest.raises(sb.TraceError, match="^<string>:1: .*from outside"):
        sb.compile(lambda x: function(x, state))(np.ones(2))
    assert sb.compile(lambda x: function(x, state.copy()))(np.ones(2))[0] > 0
    assert state.tolist() == [0, 0]


def test_a_refused_write_changes_nothing():
    x = sb.zeros((2, 2), sb.int32)
    for statement in (
        "x[0][1] = 5",
        "x += 0.5",
        "x += sb.ones((3, 2, 2), 'i4')",
        "x[0] = [1, 2, 3]",
        "x[0] = 2**40",
        "x.at[0].add(0.5)",
    ):
        with pytest.raises(sb.TraceError):
            exec(statement, {"x": x, "sb": sb})
    assert x.tolist() == [[0, 0], [0, 0]]


def test_results_keep_the_values_that_they_were_made_from():
    x = sb.arange(3)
    made = [
        sb.asarray(x),
        x * 1,
        np.asarray(x),
        x.at[0].set(0),
        sb.array(x),
        sb.concat([x]),
        sb.pad(x, 0, "edge"),
    ]
    x[1] = 9
    assert all(y.tolist() == [0, 1, 2] for y in made) and x.tolist() == [0, 9, 2]
