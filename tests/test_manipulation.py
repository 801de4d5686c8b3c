"""Creation and manipulation. Each case is an expression that NumPy answers too."""

import numpy as np
import pytest

import samebits as sb
from samebits.ir import ops, types
from tests.helpers import assert_same_bits

pytestmark = pytest.mark.usefixtures("on_interpreter")

ARRAYS = {
    "s": np.array(2.5, np.float32),
    "v": np.arange(1, 8, dtype=np.int16),
    "m": np.arange(12.0).reshape(3, 4) - 5,
    "t": np.arange(24, dtype=np.uint8).reshape(2, 3, 4),
    "e": np.zeros((0, 3), np.float32),
}

ONE_VIEW = """
    reshape(t, (4, -1)); reshape(t, 24); reshape(s, (1, 1)); reshape(e, (3, 0, 5)); ravel(t)
    transpose(t); transpose(t, (1, -1, 0)); permute_dims(t, (2, 0, 1)); swapaxes(t, 0, -1); matrix_transpose(t)
    moveaxis(t, 0, -1); moveaxis(t, (0, 1), (2, 0)); expand_dims(m, -1); expand_dims(m, (0, -1, 2))
    broadcast_to(v, (2, 7)); broadcast_to(s, (0, 2)); flip(t); flip(t, (0, 2)); flip(e); fliplr(m); flipud(m)
    diagonal(m); diagonal(m, 2); diagonal(m, -1); diagonal(m, 9); diagonal(t, 1, 2, 0); diag(m, -2)
    atleast_1d(s); atleast_2d(v); atleast_3d(s); atleast_3d(v); atleast_3d(m)
"""
OTHERS = """
    reshape(t, (4, 6), order="F"); ravel(m, "F"); squeeze(t[:1, :, :1]); squeeze(t[:1, :, :1], -1); copy(m)
    rot90(m); rot90(m, 2); rot90(t, -1, (2, 0)); rot90(m, 4); atleast_2d(s, v); broadcast_arrays(m, s, m[:, :1])
    split(t, 2, -1); split(v, [2, -1]); split(v, [5, 3, 9]); array_split(v, 3); array_split(v, 9); unstack(t, axis=1)
    hsplit(m, 2); hsplit(v, [1]); vsplit(m, 3); dsplit(t, [1])
    concatenate([m, m[:1]]); concatenate([t, t[:, :1]], 1); concatenate([v, m, s], None); concatenate([e, m.T]); concat([m], axis=1)
    concatenate([v[k % 7 :] for k in range(300)]); concatenate([v, v], dtype="f4"); concatenate(t); append(v, [1, 2]); append(m, m, 1)
    stack([m, m + 1], -1); stack([s, s]); stack([e, e], 1); hstack([v, s]); hstack([m, m]); vstack([v, v]); dstack([v, v]); column_stack([v[:3], m])
    tile(v, 2); tile(m, (2, 1, 3)); tile(t, 2); tile(s, ()); tile(m, (0, 2)); repeat(m, 2); repeat(t, 3, 1); repeat(s, 3); repeat(m, [2, 0, 1], 0); repeat(v, v)
    roll(m, 5); roll(m, -1, 1); roll(t, (1, 2), (1, 2)); roll(t, 1, (0, 2)); roll(v, (1, 2), 0); roll(e, 1, 0); roll(s, 1); roll(v, 14)
    pad(m, 1); pad(m, ((1, 0), (2, 3)), constant_values=-0.0); pad(m, (1, 2), constant_values=((1, 2), (3, 4))); pad(e, 1); pad(v, 0, "edge")
    pad(t, (2, 1), "edge"); pad(m, 9, "reflect"); pad(m, (9, 2), "symmetric"); pad(m, (5, 9), "wrap"); pad(m[:1], 2, "reflect")
    take(m, [[1, -1]]); take(t, 2, 1); take(t, v % 3, axis=1); take(m, [], 0); take(v, v * 3 - 9, mode="wrap"); take(v, v * 3 - 9, mode="clip")
    take_along_axis(m, t[0] % 4, 1); take_along_axis(t, t[:1, :2] % 3, 1); take_along_axis(m, v, None); take_along_axis(m[:1], t[0] % 4, -1)
    tril(m); tril(t, -1); triu(m, 2); triu(v); triu(m > 0, -99); diag(v); diag(v, 2); diag(v, -1); diag(v[:0], 2)
    meshgrid(v, m[0]); meshgrid(v, m[0], s, indexing="ij"); meshgrid(v, m[0], v[:2], sparse=True); meshgrid(v)
    zeros_like(t); ones_like(m, "c8"); full_like(v, 2.9); full_like(m, m[0]); zeros_like(m, shape=2)
"""
FROM_NOTHING = """
    zeros(3); zeros((), bool); ones((2, 0), "u1"); full((2, 2), 7); full(2, -0.0, "f2"); full(2, 1j); full(2, True); full((2, 2), [1, 2])
    eye(3); eye(2, 4, 1, int); eye(3, k=-5); identity(2, "f4"); tri(3, 4, -1); array([[1, 2.5]], ndmin=3); array(range(3)); array([])
    arange(5); arange(0); arange(2, 11, 3); arange(5, -5, -2, dtype="i1"); arange(2**62, 2**62 + 3); arange(4, dtype="f2"); arange(3, dtype="c8")
    arange(0.1, 9, 0.1); arange(-0.0, 2); arange(0.3, 50, 0.7, dtype="f4"); arange(0.3, 5, 0.7, dtype="f2"); arange(0, 5, 1.5, dtype=int); arange(3, 2.0)
    linspace(0, 1); linspace(-3.3, 7, 23, endpoint=False); linspace(1, 2, 1); linspace(1, 2, 0); linspace(-5, 5, 7, dtype=int); linspace(0, 1, 7, dtype="f4")
    linspace(0, 1e-323, 9); linspace([0, 1], 5, 4, axis=1); linspace(np.float32(0.1), 3, 11); linspace(0, 1, 4, retstep=True)
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def run(case, namespace, convert):
    arrays = {name: convert(array) for name, array in ARRAYS.items()}
    return eval(case, {**vars(namespace), **arrays, "np": np, "bool": bool, "__name__": __name__})


def assert_like_numpy(case, namespace):
    found, expected = run(case, namespace, sb.asarray), run(case, np, np.copy)
    if not isinstance(expected, list | tuple):
        found, expected = [found], [expected]
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected):
        assert isinstance(ours, sb.Array)
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize("case", cases(ONE_VIEW) + cases(OTHERS))
def test_manipulation_is_numpys(case):
    assert_like_numpy(case, sb)
    assert_like_numpy(case, np)


@pytest.mark.parametrize("case", cases(FROM_NOTHING))
def test_creation_is_numpys(case):
    assert_like_numpy(case, sb)


def test_a_view_is_one_lazy_op():
    for case in [*cases(ONE_VIEW), "t[1, ::-2, None, 1:]", "t.T"]:
        node = run(case, sb, sb.asarray).node
        assert node.op is ops.VIEW and node.inputs[0].op is None, case


def test_creation_allocates_nothing():
    huge = sb.eye(10**6)[5:7, 5:7], sb.arange(10**15), sb.zeros((10**9, 10**9), device="cpu")
    assert not any(x.is_evaluated for x in huge) and huge[2].device == "cpu"


BAD = """
    reshape(m, (5, -1)); reshape(m, (-1, -1)); reshape(e, (0, -1)); reshape(m, (-3, -4)); reshape(m, 12.0); ravel(m, "K"); transpose(t, (0, 1))
    transpose(m, (0, 0)); squeeze(m, 0); moveaxis(t, (0, 1), 2); broadcast_to(m, (4,)); broadcast_to(v, (3,)); broadcast_shapes((2,), (3,))
    split(v, 2); split(v, 0); concatenate([]); concatenate([m, v]); concatenate([s, s]); stack([m, m.T]); tile(v, -1); repeat(v, [1, 2]); repeat(v, -1)
    roll(t, (1, 2), (0, 1, 2)); pad(m, -1); pad(m, (1, 2, 3)); pad(m, 0.5); pad(m, 1, "median"); pad(e, 1, "edge"); diag(t); tril(s); rot90(v)
    zeros(-1); zeros(2, "U3"); full(2, 300, "i1"); full(3, [1, 2]); arange(0, 1, 0); arange(np.inf); arange(1j); linspace(0, 1, -1); eye(2.0)
    asarray([[1], [2, 3]]); asarray([v, m]); asarray("one"); asarray([None], "f4"); asarray([2**70]); asarray([1], copy=False); asarray(1j, "f4"); zeros((1,) * 65); m.astype("f4", casting="safe"); meshgrid(v, indexing="yx")
"""


@pytest.mark.parametrize("case", cases(BAD))
def test_bad_arguments_raise_at_the_users_line(case):
    with pytest.raises(sb.TraceError, match="^<string>:1: "):
        run(case, sb, sb.asarray)


def test_a_bad_axis_is_an_index_error_and_a_value_error():
    with pytest.raises(IndexError, match="axis 2 is out of range for rank 2") as caught:
        sb.flip(ARRAYS["m"], 2)
    assert isinstance(caught.value, ValueError)


def test_lists_may_hold_traced_arrays():
    def rotation(c, s):
        return sb.asarray([[c, -s], (s, 1)], sb.float32)

    assert_same_bits(sb.compile(rotation)(0.5, 0.25), np.float32([[0.5, -0.25], [0.25, 1]]))
    assert not sb.asarray([sb.ones(2), np.zeros(2)]).is_evaluated


def test_a_traced_number_becomes_what_the_number_would():
    def function(k):
        x = sb.ones(2, sb.int8)
        return sb.asarray(k) * x, sb.full(2, k) * x, x.at[0].add(k), sb.linspace(x * 0.5, k, 3)

    for found, expected in zip(sb.compile(function)(7), function(7)):
        assert_same_bits(found, expected)
    for run in (function, sb.compile(function)):
        with pytest.raises(OverflowError, match="300"):
            sb.eval(run(300))


def test_a_traced_shift_and_traced_ends():
    v = ARRAYS["v"]
    assert_same_bits(sb.compile(lambda x, k: np.roll(x, k))(v, -9), np.roll(v, -9))
    assert_same_bits(sb.compile(lambda b: np.linspace(0, b, 7))(0.3), np.linspace(0, 0.3, 7))


def test_asarray_converts_by_our_rules():
    assert sb.asarray(np.array([np.nan, 1e30, -1e30]), sb.int8).tolist() == [0, 127, -128]
    assert sb.asarray([1e300], sb.float32).item() == np.inf
    # By way of the next wider float, each of these would land on a tie and round down.
    assert sb.asarray(1 + 2**-8 + 2**-40, sb.bfloat16).item() == 1 + 2**-7
    assert sb.asarray([2**60 + 2**36 + 1], sb.float32).item() == 2**60 + 2**37
    assert sb.asarray([2**64 - 1, 1], sb.uint64).tolist() == [2**64 - 1, 1]
    assert sb.asarray([2**70], sb.float64).item() == 2.0**70
    assert_same_bits(sb.asarray(np.arange(3, dtype=">i4")), np.arange(3, dtype="i4"))
    with pytest.raises(OverflowError):
        sb.asarray([300], sb.int8)


def moves(x, rows, k):
    """Views, updates, gathers and scatters, in few kernels."""
    joined = sb.concat(
        [x.T[::-1].reshape(5, 6), sb.roll(x, 2, 1)[1:3], sb.pad(x[:1, 2:], ((0, 0), (1, 1)))]
    )
    gathered = joined[rows[:, None], rows[:3] % 6]
    return x.at[rows % 5, 1:].set(gathered[:, :1]).at[k].add(x[1]).at[x[0, 0] == x[0, 0], 0].set(1)


def numpy_moves(x, rows, k):
    joined = np.concatenate(
        [x.T[::-1].reshape(5, 6), np.roll(x, 2, 1)[1:3], np.pad(x[:1, 2:], ((0, 0), (1, 1)))]
    )
    result = x.copy()
    result[rows % 5, 1:] = joined[rows[:, None], rows[:3] % 6][:, :1]
    result[k] += x[1]
    result[0] = 1
    return result


def test_every_dtype_moves_on_every_device(any_device):
    rng, rows = np.random.default_rng(0), np.array([7, -8, 2, 2, -1, 3])
    xs = [
        rng.integers(0, 2 if t == types.BOOL else 60, (5, 6)).astype(t)
        for t in sorted(types.ALL, key=str)
    ]
    xs = [x + x[::-1] * 1j if x.dtype in types.COMPLEX else x for x in xs]
    function = sb.compile(lambda xs, rows, k: [moves(x, rows, k) for x in xs], device=any_device)
    for x, result in zip(xs, function(xs, rows, -2)):
        assert result.device == any_device
        assert_same_bits(result, numpy_moves(x, rows, -2))


def test_creation_and_empty_arrays_on_every_device(any_device):
    def function(xp, x, none):
        return [
            xp.arange(0.3, 50, 0.7, dtype="f4"),
            xp.linspace(-3.3, 7, 23),
            xp.eye(3, 4, 1) + xp.tril(x),
            xp.pad(xp.tile(x, 2), 5, "reflect"),
            xp.concatenate([x[:0], x, x[none]]),
            x[none],
        ]

    args = ARRAYS["m"], np.zeros(0, int)
    compiled = sb.compile(lambda *args: function(sb, *args), device=any_device)
    for found, expected in zip(compiled(*args), function(np, *args)):
        assert_same_bits(found, expected)
