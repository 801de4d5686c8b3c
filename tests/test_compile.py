"""`compile`: signatures, static and donated arguments, methods, tracers and stale results."""

import array
import collections
import copy
import dataclasses
import functools
import gc
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import samebits as sb
from samebits.frontend import watch
from samebits.frontend.graph import record
from samebits.ir import ops
from samebits.runtime import host, runner
from tests.helpers import assert_same_bits

X = np.array([1.0, 2.0])
SCALE = 2.0
Pair = collections.namedtuple("Pair", "first second")
interpreted = functools.partial(sb.compile, device="interpreter")


@dataclasses.dataclass(frozen=True)
class Record:
    value: object


def test_containers_come_back_as_they_were():
    def function(pair, *, table):
        return Pair({"z": table["b"] + 1, "a": None}, [pair.second.value * 2, "text", 3])

    result = interpreted(function)(Pair(None, Record(X)), table={"b": X, 0: ()})
    assert type(result) is Pair and list(result.first) == ["z", "a"] and result.first["a"] is None
    doubled, text, three = result.second
    assert (result.first["z"].tolist(), doubled.tolist(), text, three.item()) == (
        [2, 3],
        [2, 4],
        "text",
        3,
    )
    assert interpreted(lambda: None)() is None


def test_one_trace_for_every_spelling_of_a_call():
    traces = 0

    @interpreted(static="n")
    def function(x, n=1, *, y=0.0, z=0.0):
        nonlocal traces
        traces += 1
        return x[:n] + y - z

    for result in (function(X), function(X, 1), function(n=1, x=sb.asarray(X))):
        assert result.tolist() == [1]
    assert (
        function(X, 2, y=3.0, z=1.0).tolist() == function(X, z=2.0, y=4.0, n=2).tolist() == [3, 4]
    )
    assert function(X).tolist() == [1] and traces == 2


def test_static_values_are_told_apart_by_type_and_bits():
    values = [0.0, -0.0, 0, False, np.float32(0), (0.0,), (-0.0,), Record(1), Record(1.0), np.nan]
    traces = []
    function = interpreted(lambda value: traces.append(1) or repr(value), static=("value",))
    for value in (*values, *values, float("nan")):
        assert function(value) == repr(value)
    assert len(traces) == len(values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: sb.compile(lambda x: x, static="n"),
            "static= names 'n', but the parameters are x",
        ),
        (lambda: sb.compile(lambda x: x, donate=[0]), "donate= takes names"),
        (lambda: sb.compile(lambda x: x, donate="x", static="x"), "both static and donated"),
        (lambda: sb.compile(lambda n: n, static="n")([1]), "n must be hashable, got a list"),
        (lambda: sb.compile(lambda x: x)("text"), "cannot trace a str(?s:.*)static="),
        (lambda: sb.compile(lambda x: x)(1 << 70), "71 bits"),
        (lambda: sb.compile(lambda x: x)(y=1), "cannot make this call"),
        (lambda: sb.compile("cpu"), "takes a function"),
        (lambda: sb.compile(lambda v: v if v > 0 else -v)(1.0), "where"),
        (lambda: sb.compile(lambda v: v or 1)(1.0), "where"),
        (lambda: sb.compile(lambda v: int(v))(1.0), "static="),
        (lambda: sb.compile(lambda v: sb.async_eval(v))(1.0), "is being traced"),
    ],
)
def test_mistakes_name_the_line(call, message):
    with pytest.raises(sb.TraceError, match=rf"test_compile.py:\d+(?s:.*){message}"):
        call()


def test_python_numbers_are_traced_and_weak():
    traces = []
    function = interpreted(lambda x, k: traces.append(1) or (x * k, k))
    x = np.float32([1, 3])
    for k in (0.1, 0.7):
        product, returned = function(x, k)
        assert_same_bits(product, x * k)
        assert (sb.asarray(x, device="interpreter") * returned).dtype == sb.float64
    assert len(traces) == 1 and function(x, np.float64(0.1))[0].dtype == sb.float64


def test_a_call_inside_a_trace_gives_the_same_bits():
    inner = interpreted(lambda x, k, n: (x[:n] * k, k * 1), static="n")

    def outer(x):
        product, k = inner(x, 0.1, 1)
        return product, inner(x, 0.3, n=2)[0] * k, interpreted(lambda y: y + x)(np.float32(1))

    x = np.float32([3, 7])
    for traced, plain in zip(interpreted(outer)(x), outer(x)):
        assert_same_bits(traced, plain)


def test_a_tracer_cannot_leave_its_trace():
    leaked = []
    interpreted(lambda x: leaked.append(x))(X)
    uses = [
        lambda x: x + 1,
        np.asarray,
        interpreted(lambda x: x),
        lambda x: interpreted(lambda y: x)(X),
    ]
    for use in uses:
        with pytest.raises(sb.TraceError, match="already returned(?s:.*)hint: return the value"):
            use(leaked[0])
    with pytest.raises(sb.TraceError, match="is another trace"):
        interpreted(lambda x: interpreted(lambda y: x + y).lower(X))(X)


def test_threads_share_one_trace():
    traces = []
    function = interpreted(lambda x: traces.append(time.sleep(0.05)) or x + 1)
    with ThreadPoolExecutor(4) as pool:
        assert [result.item() for result in pool.map(function, range(8))] == list(range(1, 9))
    assert len(traces) == 1


@pytest.mark.parametrize(
    "prepare",
    [np.array, np.asfortranarray, lambda x: np.broadcast_to(x, x.shape), lambda x: x.astype(">f8")],
)
def test_a_numpy_argument_is_only_borrowed(prepare, any_device):
    expected = np.arange(1200.0).reshape(30, 40)
    for donate in ((), "x"):
        x = prepare(expected.copy())
        results = sb.compile(lambda x: (x + 1, x), device=any_device, donate=donate)(x)
        assert np.array_equal(x, expected) and not any(np.shares_memory(r, x) for r in results)
        assert_same_bits(results[0], expected + 1)


def test_a_contiguous_argument_is_not_copied(monkeypatch):
    x = np.frombuffer(bytes(8001), np.float64, offset=1)
    function = sb.compile(lambda x: x + 1, device="cpu")
    monkeypatch.setattr(host, "copy_of", None)
    assert function(x).tolist() == [1] * 1000


def test_a_donated_array_is_overwritten_and_then_refuses():
    step = sb.compile(lambda state: {"x": state["x"] + 1}, device="cpu", donate="state")
    x = sb.asarray(X)
    before = x.node.buffer.block.address
    result = step(state={"x": x})["x"]
    assert result.tolist() == [2, 3] and result.node.buffer.block.address == before
    for use in (sb.Array.tolist, lambda x: (x + 1).tolist(), lambda x: step({"x": x})):
        with pytest.raises(sb.TraceError, match=r"test_compile.py:\d+: this array was donated"):
            use(x)


@pytest.mark.parametrize(
    "hold", [np.asarray, lambda x: x[::1], lambda x: x * 1, lambda x: sb.Array(x.node)]
)
def test_donating_changes_no_other_array(hold):
    step, x = sb.compile(lambda x: x + 1, device="cpu", donate="x"), sb.asarray(X)
    held = hold(x)
    assert (step(x).tolist(), held.tolist()) == ([2, 3], [1, 2])


def test_an_array_may_be_donated_and_read_in_one_call():
    x = sb.asarray(X)
    assert sb.compile(lambda a, b: a + b[::-1], device="cpu", donate="a")(x, x).tolist() == [3, 3]
    x = sb.asarray(X)
    function = sb.compile(lambda a: a + x[::-1], device="cpu", donate="a")
    assert function(x).tolist() == function(x).tolist() == [3, 3]


def test_a_bad_index_does_not_cost_the_donated_array(any_device):
    @sb.compile(device=any_device, donate="x")
    def put(x, rows):
        rows = record(ops.CHECK, rows.node, (rows < 2).node, error="bounds", message="{} is bad")
        return sb.Array(record(ops.SCATTER, x.node, rows, sb.asarray([[9.0]]).node, fn="set"))

    x = sb.asarray(X[:, None])
    with pytest.raises(IndexError, match="2 is bad"):
        put(x, np.array([2]))
    assert put(x, np.array([1])).tolist() == [[1], [9]]


class Layer:
    offset = 0.0

    def __init__(self, weight):
        self.weight, self.traces, self.unused = weight, 0, 0

    @property
    def shifted(self):
        return self.offset + 1

    def scaled(self, x):
        return x * self.weight

    @interpreted(static="n")
    def __call__(self, x, n=2):
        self.traces += 1
        return self.scaled(x)[:n] + self.shifted


def test_methods_see_their_own_instance(monkeypatch):
    one, other = Layer(X.copy()), Layer(sb.asarray(X * 10))
    assert (one(X).tolist(), other(X, 1).tolist()) == ([2, 5], [11])
    one.unused = 1
    assert Layer.__call__(one, X, n=2).tolist() == [2, 5] and one.traces == 1
    one.weight[0] = 5
    twin = copy.copy(one)
    twin.weight = 0
    assert (one(X).tolist(), twin(X).tolist()) == ([6, 5], [1, 1])
    monkeypatch.setattr(Layer, "offset", 1.0)
    assert one(X).tolist() == [7, 6] and "array.map" in one.__call__.lower(X).stages["traced"]
    reference = weakref.ref(one)
    del one
    gc.collect()
    assert reference() is None


def test_a_changed_closure_variable_counts(any_device):
    k = 2.0
    function = sb.compile(lambda v: v * k, device=any_device)
    assert function(X).tolist() == [2, 4]
    k = 3.0
    assert function(X).tolist() == [3, 6]


def scaled(x):
    return [x * SCALE for _ in range(1)][0]


@pytest.mark.parametrize(
    "helper", [scaled, interpreted(scaled), functools.partial(scaled), np.errstate()(scaled)]
)
def test_a_global_counts_through_helpers(helper, monkeypatch):
    function = interpreted(lambda x: helper(x))
    assert function(X).tolist() == [2, 4]
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert function(X).tolist() == [5, 10]


@dataclasses.dataclass(slots=True)
class Slotted:
    value: float


@pytest.mark.parametrize(
    ("make", "use", "edit"),
    [
        (lambda: np.ones(2), lambda c: c, lambda c: c.fill(2)),
        (lambda: np.ones((900, 2)).T, lambda c: c[1, -1], lambda c: c.__setitem__((1, -1), 2)),
        (lambda: np.ones(4000)[::2], lambda c: c.max(), lambda c: c.__setitem__(9, 2)),
        (lambda: sb.ones(2), lambda c: c, lambda c: c.__iadd__(1)),
        (lambda: sb.ones(2), lambda c: c[1], lambda c: c.__setitem__(1, 2)),
        (lambda: [1.0], lambda c: sum(c), lambda c: c.append(1.0)),
        (lambda: {"a": [np.ones(1)]}, lambda c: c["a"][0], lambda c: c["a"][0].fill(2)),
        (lambda: {"a": 1.0}, lambda c: c.get("b", 1.0), lambda c: c.update(b=2.0)),
        (lambda: Pair([1.0], 0), lambda c: c.first[0], lambda c: c.first.insert(0, 2.0)),
        (lambda: types.SimpleNamespace(a=1.0), lambda c: c.a, lambda c: setattr(c, "a", 2.0)),
        (lambda: Slotted(1.0), lambda c: c.value, lambda c: setattr(c, "value", 2.0)),
        (lambda: [Layer(1.0)], lambda c: c[0].scaled(1.0), lambda c: setattr(c[0], "weight", 2.0)),
        (lambda: lambda k=1.0: k, lambda c: c(), lambda c: setattr(c, "__defaults__", (2.0,))),
        (lambda: lambda k=np.ones(1): k, lambda c: c(), lambda c: c().fill(2)),  # noqa: B008
        (lambda: sb.Circuit(1).x(0), len, lambda c: c.x(0)),
        (lambda: collections.ChainMap({"a": 1}), lambda c: c["a"], lambda c: c.update(a=2)),
        (lambda: collections.UserDict(a=1), lambda c: c["a"], lambda c: c.update(a=2)),
        (lambda: collections.UserList([1]), sum, lambda c: c.append(1)),
        (lambda: array.array("d", [1]), sum, lambda c: c.append(1)),
        (lambda: memoryview(bytearray([1])), sum, lambda c: c.__setitem__(0, 2)),
        (lambda: np.ones(1, [("a", "f8")])[0], lambda c: c["a"], lambda c: c.__setitem__("a", 2)),
        (lambda: np.array([[1], []], object), lambda c: c[0][-1], lambda c: c[0].append(2)),
        (lambda: np.ma.array([1, 1], mask=[0, 1]), np.ma.sum, lambda c: c.mask.fill(False)),
        (
            lambda: types.ModuleType("settings"),
            lambda c: getattr(c, "k", 1),
            lambda c: setattr(c, "k", 2),
        ),
        (
            lambda: functools.singledispatch(abs),
            lambda c: c(1),
            lambda c: c.register(int, lambda _: 2),
        ),
    ],
)
def test_an_edit_in_place_counts(make, use, edit):
    captured, traces = make(), []
    function = interpreted(lambda x: traces.append(1) or x * use(captured))
    assert function(X).tolist() == function(X).tolist() == [1, 2] and len(traces) == 1
    edit(captured)
    assert function(X).tolist() == function(X).tolist() == [2, 4] and len(traces) == 2


@pytest.mark.parametrize(
    ("wrap", "use"),
    [
        (types.MappingProxyType, lambda c: c["a"]),
        (dict.values, sum),
        (dict.items, lambda c: dict(c)["a"]),
        (lambda table: np.vectorize(table.get), lambda c: c("a")),
    ],
)
def test_an_edit_behind_a_wrapper_counts(wrap, use):
    table, traces = {"a": 1.0}, []
    captured = wrap(table)
    function = interpreted(lambda x: traces.append(1) or x * use(captured))
    assert function(X).tolist() == function(X).tolist() == [1, 2] and len(traces) == 1
    table["a"] = 2.0
    assert function(X).tolist() == [2, 4]


def test_arguments_that_cannot_be_traced_faithfully_are_refused():
    function, cycle = interpreted(lambda x: x), []
    cycle.append(cycle)
    with pytest.raises(sb.TraceError, match="masked"):
        function(np.ma.array([1, 2], mask=[0, 1]))
    with pytest.raises(sb.TraceError, match="contains itself"):
        function(cycle)


def test_only_what_is_named_is_watched():
    config = types.SimpleNamespace(used={"k": 2.0, "other": 0}, unused=0)
    traces = []
    function = interpreted(lambda x: traces.append(1) or x * config.used["k"])
    function(X)
    config.unused = config.used["other"] = 1
    traces.clear()
    assert function(X).tolist() == [2, 4] and not traces


def test_the_watch_goes_as_deep_as_the_manual_says():
    def is_noticed(levels):
        nested = innermost = [1.0]
        for _ in range(levels - 1):
            nested = [nested]
        watched = watch.watch([lambda: nested], [])
        innermost[0] = 2.0
        return not watched.holds()

    assert is_noticed(12) and not is_noticed(13)


def test_a_new_captured_array_needs_no_new_program(monkeypatch):
    weight = sb.asarray(X) * 2
    function = interpreted(lambda x: x * weight)
    assert function(X).tolist() == [2, 8] and weight.is_evaluated
    monkeypatch.setattr(runner, "Runner", None)
    weight = sb.asarray(-X)
    assert function(X).tolist() == [-1, -4]


def ansatz(theta, qubits=3):
    circuit = sb.Circuit(qubits)
    for k in range(len(theta)):
        circuit.ry(theta[k], k % qubits).rz(2 * theta[-1 - k] + k, 0).rx(0.5, 1).cx(0, 1)
    return sb.simulate(circuit.gphase(sb.sqrt(theta[1])), format="c64")


def test_traced_angles_give_the_bits_of_constant_ones(any_device):
    theta = np.linspace(0.1, 3, 7, dtype=np.float32)
    state = sb.compile(ansatz, device=any_device)(theta)
    assert state.digest() == ansatz(theta).digest() and state.device == any_device


def test_more_angles_make_no_more_kernels():
    few, many = (sb.compile(ansatz).lower(np.ones(n)).stages["kernel"] for n in (4, 40))
    assert many.count("kernel.map") == few.count("kernel.map")


def test_any_byte_but_zero_is_true_in_an_argument(any_device):
    count = sb.compile(lambda flags: flags.sum(), device=any_device)
    flags = np.uint8([0, 1, 2, 255]).view(bool)
    assert [count(flags).item() for _ in range(2)] == [3, 3]
