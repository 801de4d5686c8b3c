"""`Array` as Python, NumPy and other libraries see it."""

import copy
import io
import math
import operator
import pickle

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.numpy import dispatch
from samebits.ir import types
from tests.helpers import assert_same_bits

pytestmark = pytest.mark.usefixtures("on_interpreter")

INTS = np.array([[3, 1], [2, 4]], np.int32)
BINARY = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift lt le gt ge eq ne".split()


@pytest.mark.parametrize("name", BINARY)
def test_operators(name):
    function, x = getattr(operator, name), sb.asarray(INTS)
    others = [INTS.T, INTS.T.tolist()] + ([] if name == "matmul" else [2, np.int8(2)])
    for other in others:
        for found, expected in (
            (function(x, other), function(INTS, other)),
            (function(other, x), function(other, INTS)),
        ):
            assert isinstance(found, sb.Array)
            assert_same_bits(found, expected)
    if name != "truediv" and (in_place := getattr(operator, "i" + name.rstrip("_"), None)):
        assert in_place(x, INTS.T) is x
        assert_same_bits(x, function(INTS, INTS.T))


# Sums of small integers are exact in any order, so NumPy's bytes are ours.
EXPRESSIONS = """
    -x; +x; ~x; abs(x); divmod(x, 2)[1]; divmod(7, x)[0]; x.T; x.mT; x.real; x.imag; x.conj(); x.view("u1"); x.astype("f2"); x.copy()
    x.reshape(4); x.reshape(1, -1); x.reshape((4, 1)); x.ravel(); x.flatten("F"); x.transpose(); x.transpose(1, 0); x.transpose((0, 1))
    x.sum(); x.sum(0, "f4", None, True); x.prod(axis=1); x.mean(1); x.var(ddof=1, axis=0); x.std(0, None, None, 0); x.max(0); x.min(keepdims=True)
    x.argmax(); x.argmin(1); x.any(); x.all(0); x.cumsum(); x.cumprod(1); x.clip(2); x.clip(max=2); x.round(); x.dot(x); x.trace(); x.diagonal(1)
    x.argsort(); x.repeat(2, 0); x.take([1], 1); x[None].squeeze(); x.swapaxes(0, 1)
    np.sum(a=x, axis=0); np.sum(x, out=None); np.amax(x, 1); np.clip(x, 2, 3); np.clip(x, a_min=None, a_max=2); np.where(x > 2, x, 0); np.sort(x, 0)
    np.power(x, 2); np.true_divide(x, 2); np.divmod(x, 2)[0]; np.add(x, 1, dtype="f4"); np.einsum("ij,jk", x, x); np.linalg.matmul(x, x); np.outer(x, x)
    np.add.reduce(x); np.maximum.reduce(x, axis=None); np.logical_or.reduce(x, 1, keepdims=True); np.multiply.accumulate(x); np.subtract.outer(x, x[0])
    np.concatenate((x, np.ones((1, 2))), 0, None); np.zeros_like(x, order="K"); np.take(x, [1], 0, None, "wrap"); np.astype(x, "i1")
"""


@pytest.mark.parametrize(
    "case", [case.strip() for line in EXPRESSIONS.strip().splitlines() for case in line.split(";")]
)
def test_methods_and_numpy_calls_trace(case):
    def function(x):
        result = eval(case, {"x": x, "np": np})
        assert isinstance(result, sb.Array) == isinstance(x, sb.Array)
        return result

    assert_same_bits(sb.compile(function)(INTS), function(INTS))


def test_no_function_returns_its_operand():
    """If one did, `+=` on its result would change the operand."""
    x, called = sb.ones((2, 2)), 0
    for name, function in dispatch.functions().items():
        for args in ((), (0,), (1,), ((),), (sb.float64,), (None, None)):
            try:
                result = function(x, *args)
            except (sb.Error, TypeError):
                continue
            called += 1
            assert result is not x, name
    assert called > 200


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: np.linalg.inv(x), "np.linalg.inv"),
        (lambda x: np.linalg.trace(x), "np.linalg.trace"),
        (lambda x: np.fft.fft(x), "np.fft.fft"),
        (lambda x: np.i0(x), "np.i0"),
        (lambda x: np.spacing(x), "np.spacing"),
        (lambda x: np.subtract.reduce(x), "np.subtract.reduce"),
        (lambda x: np.add(x, 1, where=x > 0, out=x), "where= of np.add"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "reflect_type= of np.pad"),
        (lambda x: np.stack([x], casting="no"), "casting= of np.stack"),
    ],
)
def test_what_we_lack_raises_and_is_named(call, named):
    for run in (call, sb.compile(call)):
        with pytest.raises(sb.UnsupportedError, match=rf"test_interop.py:\d+: .*{named}"):
            run(sb.ones((2, 2)))


def test_a_numpy_array_takes_values_but_not_traced_ones():
    def accumulate(x):
        total = np.ones(2)
        total += x
        return total

    assert_same_bits(accumulate(sb.ones(2)), np.full(2, 2.0))
    with pytest.raises(sb.TraceError, match=r"total \+= x(?s:.*)sb.zeros"):
        sb.compile(accumulate)(np.ones(2))
    for key in (0, slice(None)):
        with pytest.raises(sb.TraceError, match=r"test_interop.py:\d+(?s:.*)sb.zeros"):
            sb.compile(lambda x, key=key: operator.setitem(np.ones(2), key, x))(1.0)


@pytest.mark.parametrize(
    "use",
    [
        "1 if k else 0",
        "k or 1",
        "int(k)",
        "float(k)",
        "range(k)",
        "np.asarray(k)",
        "np.ones(3)[k]",
        "sb.zeros(k)",
        "k.item()",
        "f'{k:d}'",
    ],
)
def test_a_traced_value_cannot_be_looked_at(use):
    with pytest.raises(sb.TraceError, match=r"^<string>:1(?s:.*)where(?s:.*)static="):
        sb.compile(lambda k: eval(use, {"k": k, "np": np, "sb": sb}))(1)


def test_numpy_can_compare_and_save():
    x = sb.asarray(INTS) * 0.5
    np.testing.assert_array_equal(x, INTS / 2)
    np.testing.assert_equal(x, INTS / 2)
    np.testing.assert_allclose(INTS / 2, x)
    np.testing.assert_almost_equal(x, INTS / 2)
    with pytest.raises(AssertionError):
        np.testing.assert_array_equal(x, INTS)
    assert np.array_equal(x, INTS / 2) is True and np.allclose(x, INTS) is False
    assert (np.shape(x), np.ndim(x), np.size(x, 0), np.iscomplexobj(x)) == ((2, 2), 2, 2, False)
    np.save(file := io.BytesIO(), x)
    assert_same_bits(np.load(io.BytesIO(file.getvalue())), INTS / 2)


def test_python_protocols():
    x = sb.asarray(INTS)
    assert (len(x), x.nbytes, x.itemsize, x.item(2), x.item(0, 1), x.tobytes()) == (
        2,
        16,
        4,
        2,
        1,
        INTS.tobytes(),
    )
    assert (int(x[0, 0]), float(x[0, 0]), complex(x[0, 0]), round(x[0, 0] / 2)) == (
        3,
        3.0,
        3 + 0j,
        2,
    )
    assert [row.tolist() for row in x] == INTS.tolist() and 4 in x and 5 not in x and x != None  # noqa: E711
    for misuse in (
        bool,
        int,
        hash,
        lambda x: len(x[0, 0]),
        lambda x: iter(x[0, 0]),
        lambda x: x + "a",
    ):
        with pytest.raises(TypeError):
            misuse(x)
    x.sort()
    assert x.tolist() == [[1, 3], [2, 4]]


def test_printing_is_numpys():
    for data in (
        INTS,
        np.array(0.1, "f4"),
        np.linspace(0, 1, 2000).reshape(2, -1),
        np.zeros((0, 2)),
        np.array([1j, np.nan]),
    ):
        x = sb.asarray(data)
        assert (str(x), f"{x}", repr(x)) == (str(data), str(data), "A" + repr(data)[1:])
    assert f"{sb.asarray(0.125) * 2:6.2f}" == "  0.25"


def test_copies_and_pickles_are_independent():
    x = sb.arange(3, dtype=sb.bfloat16, device="interpreter") + 1
    copies = [copy.copy(x), copy.deepcopy([x])[0], pickle.loads(pickle.dumps(x))]
    x[0] = 9
    for y in copies:
        assert (y.tolist(), y.dtype, y.node.device) == ([1, 2, 3], sb.bfloat16, "interpreter")


def test_the_namespace():
    x, info = sb.ones(1), sb.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is sb
    with pytest.raises(ValueError, match="api_version"):
        x.__array_namespace__(api_version="2020.01")
    assert x.device == info.default_device() and x.to_device("cpu").device == "cpu"
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert dispatch.functions().keys() <= set(sb.__all__) <= set(dir(sb))


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", sorted(types.ALL, key=str), ids=str)
def test_dlpack_round_trip(dtype):
    data = INTS.T.astype(dtype)
    assert_same_bits(sb.from_dlpack(Foreign(sb.asarray(data))), data)
    if dtype != sb.bfloat16:
        assert_same_bits(np.from_dlpack(sb.asarray(data)), data)
        assert_same_bits(sb.from_dlpack(Foreign(data)), data)


def test_dlpack_shares_nothing(any_device):
    data = np.ones(3)
    x = sb.from_dlpack(Foreign(data), device=any_device)
    data[0] = 5
    y = x + x
    np.from_dlpack(y)[1] = 7
    assert y.tolist() == [2, 2, 2]
    with pytest.raises(BufferError):
        np.from_dlpack(y, copy=False)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(y)[0] = 1


# PyTorch is gigabytes, so only the extra `bench` has it.
@pytest.mark.slow
def test_dlpack_with_pytorch():
    torch = pytest.importorskip("torch")
    for dtype in types.ALL:
        x = sb.asarray(INTS, dtype)
        tensor = torch.from_dlpack(x)
        assert tensor.dtype == getattr(torch, dtype.name)
        back = sb.from_dlpack(tensor.T)
        tensor.zero_()
        assert_same_bits(x, INTS.astype(dtype))
        assert_same_bits(back, INTS.T.astype(dtype))
    with pytest.raises(sb.Error, match="detach"):
        sb.from_dlpack(torch.ones(1, requires_grad=True))


def test_layouts_may_be_asked_for():
    data = np.arange(6.0).reshape(2, 3)
    x = sb.asarray(data, device="interpreter")
    assert x.astype("f4", "F", subok=False).tobytes("F") == data.astype("f4").tobytes("F")
    assert np.ones_like(x, order="F").tolist() == np.ones_like(data).tolist()
    assert math.trunc(-x[1, 2] / 2) == -2


def test_shapes_beyond_numpys_limits_are_refused():
    with pytest.raises(sb.TraceError, match="more elements than"):
        sb.zeros((2**40, 2**40))
    with pytest.raises(sb.BoundsError, match="65 axes"):
        sb.zeros(3)[(None,) * 64]
