"""Lazy evaluation: what is computed, how often, in whose memory, and what a failure leaves."""

import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from blake3 import blake3
from hypothesis import given, settings
from hypothesis import strategies as st

import samebits as sb
from samebits.frontend import memo
from samebits.frontend.evaluate import buffer_of, is_evaluated, read
from samebits.frontend.graph import Node, record
from samebits.frontend.numpy import views
from samebits.ir import ops
from samebits.ir.reference import arrays
from samebits.ir.types import ArrayType
from samebits.runtime import placement, runner
from samebits.runtime.device import Buffer
from samebits.runtime.execute import Executor
from tests.helpers import assert_same_bits, python

LARGE = 1 << 18


def lazy(data, device="interpreter"):
    return sb.asarray(data, device=device)


def checked(x):
    """Fails when it runs, if an element is negative."""
    return sb.Array(record(ops.CHECK, x.node, (x >= 0).node, error="bounds", message="{} is bad"))


def updated(x, index, value):
    return views.update(x, views.literal(value, x.dtype), (), index)


def address(x):
    return buffer_of(x.node).block.address


@pytest.fixture
def programs(monkeypatch):
    """The functions of the maps in each program that runs."""
    seen, original = [], memo.Call.__init__

    def spy(self, listing, *args):
        seen.append([dict(params)["fn"] for op, params, _ in listing.steps if op is ops.MAP])
        original(self, listing, *args)

    monkeypatch.setattr(memo.Call, "__init__", spy)
    return seen


@pytest.fixture
def built(monkeypatch):
    """The modules that are built from here on."""
    seen, original = [], runner.Runner.__init__
    memo._slot.cache_clear()

    def spy(self, module, *args, **kwargs):
        seen.append(module)
        original(self, module, *args, **kwargs)

    monkeypatch.setattr(runner.Runner, "__init__", spy)
    return seen


def test_a_held_value_is_computed_once(programs):
    held = lazy([1.0, 4.0]) * 4
    later, through_a_view = held - 1, sb.sqrt(held)[::-1]
    assert (through_a_view + held).tolist() == [8, 18]
    assert held.is_evaluated and not later.is_evaluated
    assert (held.tolist(), later.tolist(), through_a_view.tolist()) == ([4, 16], [3, 15], [4, 2])
    assert programs == [["mul", "sqrt", "add"], ["sub"]]


def test_a_held_broadcast_is_never_stored():
    wide = views.broadcast(lazy([1.0, 2.0]) * 2, (1 << 40, 2))
    assert (wide[5] + 1).tolist() == [3, 5]
    sb.eval(wide)
    assert is_evaluated(wide.node) and wide.node.buffer is None


def test_an_evaluated_node_lets_go_of_its_inputs():
    # A small block may have served an earlier launch on cpu, which remembers it.
    data = lazy(np.ones(1 << 18))
    result = data[:3] + 1
    memory = weakref.ref(data.node.buffer.block.memory)
    data.node.buffer.pooled = False
    del data
    assert memory() is not None
    sb.eval(result)
    assert memory() is None


def test_views_of_a_value_run_nothing_and_share_its_memory(programs):
    x = lazy(np.arange(12.0).reshape(3, 4))
    assert x[1][::-2].tolist() == [7, 5] and x[2, 3].item() == 11 and x[:0].tolist() == []
    assert is_evaluated(x[1:].node) and np.shares_memory(read(x[1:, ::2].node), read(x.node))
    assert buffer_of(views.view(x, (12,), (1,)).node) is x.node.buffer
    assert programs == []


@st.composite
def view_of(draw, shape):
    """A transpose and slices of some reshape."""
    size = int(np.prod(shape))
    rows = draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0] or [0]))
    shape = draw(st.sampled_from([shape, (rows, size // max(rows, 1))]))
    positions = np.arange(size).reshape(shape).transpose(draw(st.permutations(range(len(shape)))))
    positions = positions[tuple(draw(st.just(slice(None)) | st.slices(n)) for n in positions.shape)]
    offset = int(positions.flat[0]) if positions.size else 0
    return {
        "shape": positions.shape,
        "strides": tuple(s // 8 for s in positions.strides),
        "offset": offset,
    }


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_a_view_of_a_view_has_the_right_elements(data):
    expected = np.arange(72).reshape(4, 3, 6)
    array = lazy(expected)
    for _ in range(3):
        params = data.draw(view_of(expected.shape))
        expected, array = arrays.view(expected, **params), views.view(array, **params)
        assert_same_bits(read(array.node), expected)


class CardBuffer(Buffer):
    space = "cuda"

    def __init__(self, data):
        self.data, self.nbytes, self.copies, self.sent = data.view(np.uint8), data.nbytes, None, 0

    def read(self, start=0, stop=None):
        self.sent += len(self.data[start:stop])
        return self.data[start:stop].copy()


def test_only_what_is_needed_comes_from_a_card():
    buffer = CardBuffer(np.arange(1e6))
    x = sb.Array(Node(ArrayType((1000, 1000), sb.float64), None, buffer))
    assert (x[7, 5].item(), x[3, 9:5:-2].tolist()) == (7005, [3009, 3007])
    assert buffer.sent == 8 * 4


def test_auto_leaves_work_on_the_card_that_has_its_arguments(monkeypatch):
    opened, original = [], placement.open_device
    monkeypatch.setattr(
        placement, "_opened_or_why_not", lambda name: opened.append(name) or original("interpreter")
    )
    x = sb.Array(Node(ArrayType((2,), sb.float64), None, CardBuffer(np.ones(2))))
    assert (x + x).tolist() == [2, 2] and opened[0] == "cuda"


def test_other_scalars_reuse_the_program(built):
    x = lazy(np.float32([1, 2]))
    for a, b in ((2, 2), (0.1, -0.0), (np.inf, 3)):
        assert_same_bits(x * a + b, np.float32([1, 2]) * a + b)
    assert len(built) == 1


def test_other_offsets_reuse_the_program(any_device, built):
    expected = np.arange(24.0).reshape(6, 4)
    x = lazy(expected, any_device)
    for row in range(5):
        x = views.update(x, x[row, ::-2] * 2, (2,), 4 * row + 4)
        expected[row + 1, ::2] = expected[row, ::-2] * 2
        assert_same_bits(x, expected)
    assert len(built) == 2


def test_a_long_chain_runs_in_a_few_programs_without_recursion(built):
    x, expected = lazy(np.uint32([1, 2])), np.uint32([1, 2])
    for step in range(3000):
        x = (x * 3 + step) ^ 5
        expected = (expected * 3 + step) ^ 5
    assert_same_bits(x, expected)
    assert len(built) <= 3


def test_a_long_loop_of_updates_runs_in_short_programs(built):
    x = lazy(np.zeros(400))
    for index in range(400):
        x = x.at[index].set(index)
    assert x.tolist() == list(range(400))
    assert len(built) <= 4 and all(len(list(module.walk())) < 400 for module in built)


def test_a_long_chain_of_views_that_do_not_merge():
    x, expected = lazy(np.arange(6)) + 0, np.arange(6)
    for _ in range(1500):
        x, expected = views.view(x, (3, 2), (1, 3)), expected.reshape(2, 3).T
    assert_same_bits(x + 0, expected)


@pytest.mark.slow
def test_a_chain_of_a_million_ops():
    script = """
import samebits as sb
for evaluates in (False, True):
    x = sb.asarray([0, 1])
    for _ in range(1_000_000):
        x = x + 1
    print(x.tolist() if evaluates else x.shape)
    del x
"""
    done = python("-c", script)
    assert (done.stdout, done.stderr) == ("(2,)\n[1000000, 1000001]\n", "")


def test_threads_compute_a_shared_chain_once(programs):
    shared = lazy([0, 1])
    for _ in range(3000):
        shared = shared + 1
    results = [shared * k for k in range(8)]
    del shared
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(sb.Array.tolist, results)) == [[3000 * k, 3001 * k] for k in range(8)]
    assert sum(program.count("add") for program in programs) == 3000


def test_a_fork_inherits_no_lock():
    script = """
import os, signal, time, samebits as sb
x = sb.asarray([0], device="interpreter")
for _ in range(5000):
    x = x + 1
sb.async_eval(x)
time.sleep(0.05)
if os.fork() == 0:
    signal.alarm(60)
    with sb.Stream():
        sb.async_eval(y := x + 1)
    os._exit(not y.is_evaluated or y.item() != 5001)
raise SystemExit(os.wait()[1] != 0 or x.item() != 5000)
"""
    done = python("-W", "ignore", "-c", script)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_buffer_that_nobody_holds_is_updated_in_place(device):
    x = lazy(np.zeros(LARGE), device)
    sb.eval(x := updated(x, 0, 1))
    before = x.node.buffer.address if device == "cuda" else address(x)
    for index in range(1, 4):
        sb.eval(x := updated(x, index, index + 1))
        assert (x.node.buffer.address if device == "cuda" else address(x)) == before
    assert x[:5].tolist() == [1, 2, 3, 4, 0]


@pytest.mark.parametrize(
    "hold", [lambda x: x, np.asarray, lambda x: x[:9], lambda x: x + 0, sb.asarray]
)
def test_a_buffer_that_can_be_seen_is_left_alone(hold):
    x = lazy(np.zeros(LARGE), "cpu")
    held = hold(x)
    sb.eval(x := updated(x, 0, 1))
    assert (x[0].item(), held[0].item()) == (1, 0)


def test_an_interrupt_loses_nothing(monkeypatch):
    original, handled = Executor.run, threading.Event()

    def interrupted(*args):
        results = original(*args)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        handled.wait(60)
        return results

    x = lazy(np.zeros(LARGE), "cpu")
    before = address(x)
    x = x + 1
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Executor, "run", interrupted)
        sb.eval(x)
    handled.set()
    assert address(x) == before and set(x.tolist()) == {1}


def test_a_failure_sticks_to_its_own_arrays(any_device):
    x = lazy(np.arange(LARGE) - 3, any_device)
    bad, good = checked(x), x + 1
    worse = bad + 1
    del x
    with pytest.raises(IndexError, match="is bad"):
        sb.eval(worse, good)
    assert good.is_evaluated and good[0].item() == -2
    for array in (bad, worse, bad * 2, worse[:1]):
        with pytest.raises(IndexError, match="is bad"):
            array.tolist()
    assert "failed" in sb.describe(bad)


def test_a_failure_names_its_own_line_in_a_shared_program(any_device):
    x = lazy([-1], any_device)
    first = checked(x)
    second = record(ops.CHECK, x.node, (x >= 0).node, error="bounds", message="{} is bad")
    for array, line in ((first, "return sb.Array"), (sb.Array(second), "second = record")):
        with pytest.raises(sb.BoundsError, match=rf"test_evaluation.py:\d+: -1 is bad\n *{line}"):
            sb.eval(array)


def test_a_held_value_that_does_not_fit_stays_lazy():
    wide = views.broadcast(lazy([1.0, 2.0], "cpu"), (1 << 40, 2)) * 2
    assert (wide[5] + 1).tolist() == [3, 5]
    with pytest.raises(sb.TooLargeError, match=r"test_evaluation.py:\d+"):
        sb.eval(wide)


def test_a_stream_runs_while_python_goes_on(monkeypatch):
    original, started, go = memo.Call.__call__, threading.Event(), threading.Event()

    def gated(*args):
        if threading.current_thread() is not threading.main_thread():
            started.set()
            assert go.wait(60)
        return original(*args)

    monkeypatch.setattr(memo.Call, "__call__", gated)
    x = lazy([1, 2])
    with sb.Stream():
        sb.async_eval({"y": (y := x * 2)})
        sb.async_eval(z := y + 1)
        assert started.wait(60) and (x - 1).tolist() == [0, 1] and not y.is_evaluated
        go.set()
    assert z.is_evaluated and z.tolist() == [3, 5]


def test_a_stream_reports_a_failure_once_and_goes_on():
    stream, x = sb.Stream(), lazy([-1])
    sb.async_eval(bad := checked(x), stream=stream)
    sb.async_eval(good := x + 1, stream=stream)
    with pytest.raises(IndexError):
        stream.synchronize()
    stream.synchronize()
    assert good.is_evaluated
    with pytest.raises(IndexError):
        bad.item()


def test_describing_runs_nothing():
    x = sb.sqrt(lazy(np.float32([1, 2])) * 2)
    head, *lines = sb.describe(x).splitlines()
    assert head == "float32[2] on interpreter, 2 ops from a value" and not x.is_evaluated
    assert [line.split(" : ")[0] for line in lines] == [
        "  %0 = mul(float32[2], 2.0)",
        "  %1 = sqrt(%0)",
    ]
    sb.eval(x)
    assert sb.describe(x) == "float32[2] on interpreter, evaluated"


def test_a_digest_makes_no_second_copy():
    data = np.arange(3e6).reshape(2000, 1500)
    view = lazy(data)[::-1, 1:]
    expected = blake3(data[::-1, 1:].tobytes()).hexdigest()
    assert sb.digest(view) == sb.digest(data[::-1, 1:]) == expected and view.node.buffer is None
    assert sb.digest(np.array([-np.nan], ">f4")) == sb.digest(np.uint32([0x7FC00000]))


def test_compiled_code_takes_over_from_the_interpreter(monkeypatch):
    monkeypatch.setattr(runner.costs, "compile_seconds", lambda program: 0.05)
    function, x, devices = sb.compile(lambda x: x * 3 + 1), np.arange(4.0), []
    compilers, original = [], runner.lowering.build
    monkeypatch.setattr(
        runner.lowering,
        "build",
        lambda source: compilers.append(threading.current_thread()) or original(source),
    )
    while "cpu" not in devices[-1:]:
        result = function(x)
        devices.append(result.device)
        assert result.tolist() == [1, 4, 7, 10]
    assert (
        devices[0] == "interpreter"
        and compilers != [threading.main_thread()]
        and len(compilers) == 1
    )


def test_a_long_product_does_not_start_on_the_interpreter():
    row = sb.asarray(np.ones((1, 1, 50_000)))
    product = sb.Array(record(ops.DOT, row.node, views.view(row, (1, 50_000, 1), (0, 1, 0)).node))
    assert product.item() == 50_000 and product.device != "interpreter"


def test_a_stream_checks_at_the_level_of_its_caller():
    y = sb.asarray(np.ones(3), device="cpu") * 2
    with sb.Stream(), sb.checking("full"):
        sb.async_eval(y)
    assert y.evidence.check == "full"
