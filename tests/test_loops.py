import signal
import threading
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.control_steps import Repeat, walk
from samebits.codegen.program import Launch
from samebits.frontend.modules import to_module
from samebits.ir.text import from_text, to_text
from samebits.runtime import host
from samebits.runtime.devices import open_device
from tests.helpers import assert_same_bits
from tests.loop_cases import (
    ARRAY_CASES,
    Unrolled,
    assert_same_trees,
    circuit_layers,
    elementwise,
    inputs,
    nested,
    schedule_of,
    until_small,
)

pytestmark = pytest.mark.usefixtures("on_interpreter")


def unrolled(case, *args):
    return case(Unrolled, *map(sb.asarray, args))


@pytest.mark.parametrize("case", [*ARRAY_CASES, circuit_layers])
def test_loops_give_the_bytes_of_python_loops(case):
    expected = unrolled(case, *inputs())
    assert_same_trees(case(sb, *map(sb.asarray, inputs())), expected)
    assert_same_trees(sb.compile(partial(case, sb))(*inputs()), expected)


def test_devices_agree(device):
    everything = sb.compile(lambda *args: [case(sb, *args) for case in ARRAY_CASES], device=device)
    # Wide enough for a fused loop to take several vectors at once, and then some.
    for seed, count in enumerate([5, 2, -1]):
        args = inputs(seed, count, width=131)
        assert_same_trees(everything(*args), [unrolled(case, *args) for case in ARRAY_CASES])


def test_circuits_run_in_a_body(device):
    found = sb.compile(partial(circuit_layers, sb), device=device)(*inputs())
    assert_same_trees(found, unrolled(circuit_layers, *inputs()))


def test_every_stage_is_valid_and_reads_back():
    def program(*args):
        return [case(sb, *args) for case in (elementwise, nested, until_small)]

    stages = sb.compile(program).lower(*inputs(), target="cuda").stages
    assert all(f"control.{op}" in stages["traced"] for op in ("loop", "while", "scan", "cond"))
    for name in ("traced", "kernel"):
        assert to_text(from_text(stages[name])) == stages[name]


def test_a_malformed_region_is_refused():
    text = sb.compile(lambda x: sb.scan(lambda c, r: (c + r, c), 0, x)).lower(np.arange(3))
    with pytest.raises(sb.TraceError, match=r"must be \(int64\[\], int64\[4\]\)"):
        from_text(text.stages["traced"].replace("length = 3", "length = 4"))


def test_no_trips(any_device):
    @sb.compile(device=any_device)
    def nothing(x):
        skipped = sb.fori_loop(3, 1, lambda i, y: y[::-1] + x[i + 99], x)
        never = sb.while_loop(lambda y: y[0] > 9, lambda y: y + 1, x)
        return skipped, never, sb.scan(lambda c, row: (c + row, c), x, sb.zeros((0, 3)))

    x = np.arange(3.0)
    assert_same_trees(nothing(x), (x, x, (x, np.zeros((0, 3)))))


def test_a_scan_whose_rows_cannot_fit_is_refused():
    with pytest.raises(sb.TooLargeError):
        sb.eval(sb.scan(lambda c, _: (c, c), 0, length=10**15))


def test_bounds_far_out_of_order_take_no_trips():
    lower, upper = sb.asarray(2**63 - 1), sb.asarray(-(2**63))
    assert sb.fori_loop(lower, upper, lambda i, n: n + 1, 0).item() == 0


def test_python_numbers_take_the_dtype_of_the_arrays():
    x = sb.asarray([0.1, 0.2, 0.3], dtype=sb.float32)
    assert_same_bits(sb.fori_loop(0, 3, lambda i, s: s + x[i] * i, 0), x[1] + x[2] * 2)
    assert_same_bits(sb.fori_loop(0, 3, lambda i, s: s + 0.5, 0), 1.5)
    assert_same_bits(sb.fori_loop(0, 3, lambda i, s: 2, x[0]), np.float32(2))
    rate, y = sb.fori_loop(0, 2, lambda i, c: (c[0] * 0.5, c[1] * c[0]), (0.1, x))
    assert_same_trees((rate, y), (0.025, x * 0.1 * 0.05))
    assert_same_bits(sb.cond(0, lambda: x[0], lambda: 1), np.float32(1))
    assert_same_bits(sb.cond(2.5, lambda: 1, lambda: 0.5), 1.0)


def test_containers_keep_their_form():
    @dataclass
    class Pair:
        left: object
        right: object

    def body(i, pair):
        return Pair({"b": pair.left["a"], "a": pair.left["b"] + 1}, None)

    found = sb.fori_loop(0, 3, body, Pair({"a": 10, "b": 20}, None))
    assert_same_trees(found, Pair({"a": 22, "b": 11}, None))
    assert sb.scan(lambda c, _: (c, None), (), length=2) == ((), None)
    assert sb.scan(lambda c, _: (c, 7), None, length=2)[1].tolist() == [7, 7]


def test_a_compiled_function_in_a_body_may_use_its_values():
    def body(i, total):
        return sb.compile(lambda: total + i)()

    assert sb.fori_loop(0, 4, body, 0).item() == 6


def test_results_are_computed_together():
    a, b = sb.fori_loop(0, 9, lambda i, c: (c[1], c[0] + c[1]), (0, 1))
    assert not b.is_evaluated
    assert (a + 1).item() == 35
    assert b.is_evaluated and b.item() == 55


def test_a_long_chain_of_loops_is_cut_between_them():
    carry = (sb.asarray(0), sb.asarray(0))
    for _ in range(70):
        carry = sb.fori_loop(0, 2, lambda i, c: (c[0] + 1, c[1] + c[0]), carry)
    assert [value.item() for value in carry] == [140, sum(range(140))]


def test_a_lazy_loop_is_not_built_again_for_each_count(monkeypatch):
    built = []
    monkeypatch.setattr(
        "samebits.frontend.modules.to_module", lambda *args: built.append(1) or to_module(*args)
    )
    for count in range(6):
        assert sb.fori_loop(0, count, lambda i, n: n + 1234, 0).item() == 1234 * count
    assert len(built) == 2


def test_a_compiled_function_sees_changes_to_what_a_body_reads():
    settings = {"step": 1}

    def body(i, total):
        return total + settings["step"]

    run = sb.compile(lambda first: sb.fori_loop(0, 3, body, first))
    assert run(0).item() == 3
    settings["step"] = 2
    assert run(0).item() == 6


def test_a_body_may_name_the_device(device):
    found = sb.fori_loop(0, 3, lambda i, x: x + sb.ones((), device=device), 0.0)
    assert (found.item(), found.device) == (3.0, device)


def test_a_failed_index_names_its_value_and_line(any_device):
    x = sb.asarray(np.arange(5.0), device=any_device)

    def fused():
        return sb.fori_loop(0, 9, lambda i, total: total + x[i], 0.0)

    def again_on_another_line():
        return sb.fori_loop(0, 9, lambda i, total: total + x[i], 0.0)

    def endless():
        return sb.while_loop(lambda i: x[i] >= 0, lambda i: i + 1, 0)

    def very_long():
        return sb.fori_loop(0, 10**15, lambda i, y: y[::-1] + x[i], x)

    for function in (fused, again_on_another_line, endless, very_long):
        with pytest.raises(IndexError, match="index 5 is out of range") as caught:
            sb.eval(function())
        assert caught.value.where.line == function.__code__.co_firstlineno + 1


def test_only_the_branch_that_is_taken_is_checked(any_device):
    @sb.compile(device=any_device)
    def lookup(x, i, limit):
        return sb.cond(i < limit, lambda: x[i], lambda: -1.0)

    x = np.arange(3.0)
    assert [lookup(x, i, 3).item() for i in (2, 7)] == [2, -1]
    with pytest.raises(IndexError, match="index 7"):
        lookup(x, 7, 9)


@pytest.mark.parametrize(
    "loop",
    [
        lambda n, x: sb.while_loop(lambda y: n > 0, lambda y: y * 3 + 1, x),
        lambda n, x: sb.fori_loop(0, n, lambda i, y: y * y + 1, x),
    ],
    ids=["while", "fused"],
)
def test_ctrl_c_stops_a_loop(loop, any_device):
    run, x = sb.compile(loop, device=any_device), np.arange(4)
    run(0, x)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        run(1 << 60, x)
    assert_same_bits(run(0, x), x)


def test_arguments_survive_and_donated_ones_may_trade_places(device):
    def swap(a, b, c):
        return sb.fori_loop(0, 3, lambda i, v: (v[1], v[2], v[0][::-1] + 1), (a, b, c))

    kept, expected = np.arange(2000.0), None
    for options in ({"device": "interpreter"}, {"device": device, "donate": ("a", "c")}):
        a, c = (sb.asarray(kept * k, device=options["device"]) for k in (2, 3))
        found = sb.compile(swap, **options)(a, kept, c)
        assert_same_trees(found, expected := expected or found)
    assert_same_bits(kept, np.arange(2000.0))


def test_neither_code_nor_memory_grows_with_the_trips():
    def program(trips):
        def update(i, rows):
            return sb.cond(i % 2, lambda: rows.at[i % 99].add(rows[0].sum()), lambda: rows)

        return schedule_of(lambda rows: sb.fori_loop(0, trips, update, rows), np.zeros((99, 1000)))

    few, many = program(5), program(10**9)
    assert few.buffers == many.buffers
    assert len(list(walk(few.steps))) == len(list(walk(many.steps)))
    # The one copy of the rows is made before the loop.
    (loop,) = (step for step in many.steps if isinstance(step, Repeat))
    assert max(launch.scalars[0] for launch in loop.launches) <= 1000


def test_a_row_that_is_read_before_a_write_costs_no_copy(device):
    def program(flow, rows):
        def swap(i, carry):
            rows, spare = carry
            row, first = rows[i], rows[0]
            return rows.at[i].set(spare).at[0].set(row), row * 2 + first

        return flow.fori_loop(0, 5, swap, (rows, rows[1]))

    rows = np.arange(300).reshape(100, 3)
    (loop,) = (s for s in schedule_of(partial(program, sb), rows).steps if isinstance(s, Repeat))
    assert max(launch.scalars[0] for launch in loop.launches) <= 3
    found = sb.compile(partial(program, sb), device=device)(rows)
    assert_same_trees(found, unrolled(program, rows))


def test_a_counted_loop_does_not_wait_for_the_device(monkeypatch):
    run = sb.compile(
        lambda x: sb.fori_loop(0, 500, lambda i, y: y[::-1] + x[i % 3], x), device="cuda:emulated"
    )
    run(np.arange(3))
    reads, read = [], host.HostBuffer.read
    monkeypatch.setattr(host.HostBuffer, "read", lambda *args: reads.append(1) or read(*args))
    with sb.checking("probe"):
        run(np.arange(3))
    assert len(reads) == 1


def test_the_host_stays_only_a_little_ahead_of_slow_trips(monkeypatch):
    run = sb.compile(
        lambda x: sb.fori_loop(0, 6, lambda i, y: y[::-1] + 1, x),
        device="cuda:emulated",
        check="probe",
    )
    run(np.arange(3))
    waits = []
    monkeypatch.setattr(
        open_device("cuda:emulated"), "synchronize", lambda: waits.append(time.sleep(0.25))
    )
    run(np.arange(3))
    assert len(waits) == 4


def walk_table(table, state, trips):
    def step(i, carry):
        a, b = carry
        word = table[a % len(table)]
        return sb.rotl(sb.mulhi(a, word) ^ b, 7) * 2654435761 + i, b + word

    return sb.fori_loop(0, trips, step, (state, sb.full_like(state, 3)))


def test_an_elementwise_loop_with_gathers_is_one_kernel(device):
    table, state = np.random.default_rng(0).integers(0, 2**32, (2, 1001), np.uint32)
    (launch,) = schedule_of(partial(walk_table, trips=128), table, state).steps
    assert isinstance(launch, Launch) and "bounds" in [check.error for check in launch.checks]
    found = sb.compile(partial(walk_table, trips=128), device=device)(table, state)
    assert_same_trees(found, sb.compile(walk_table)(table, state, 128))


def test_a_fused_loop_may_take_several_launches(device, monkeypatch):
    monkeypatch.setattr("samebits.passes.exact.loop_kernels._OPS_OF_A_LAUNCH", 0)
    monkeypatch.setattr("samebits.passes.exact.loop_kernels._FEWEST_TRIPS", 4)

    def program(flow, x, w, n):
        def step(h, row):
            return h * row + x, h

        scans = [flow.scan(step, x, w, reverse=reverse) for reverse in (False, True)]
        return scans, flow.fori_loop(0, n, lambda i, y: y * x + i, x)

    run = sb.compile(partial(program, sb), device=device)
    for count in (0, 4, 9):
        assert_same_trees(run(*inputs(count=count)), unrolled(program, *inputs(count=count)))


def test_a_loop_whose_elements_read_each_other_is_not_fused():
    for body in (lambda i, y: y[::-1], lambda i, y: y + y[0], lambda i, y: y[y]):
        steps = schedule_of(
            partial(lambda body, x: sb.fori_loop(0, 9, body, x), body), np.arange(4)
        )
        assert any(isinstance(step, Repeat) for step in steps.steps)


def leak():
    kept = []
    sb.fori_loop(0, 2, lambda i, x: kept.append(x) or x, 0)
    return kept[0] + 1


def write_outside():
    x = sb.zeros(3)
    sb.fori_loop(0, 3, lambda i, c: x.__setitem__(i, 1), None)


def keep(*args):
    return args[-1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sb.fori_loop(0, 2.5, keep, 0), "upper bound .* one integer, got a float64"),
        (lambda: sb.fori_loop(np.arange(2), 3, keep, 0), r"lower bound .* int64\[2\]"),
        (lambda: sb.fori_loop(0, 2**70, keep, 0), r"within 2\*\*62"),
        (lambda: sb.fori_loop(0, 2, 0, keep), "body_fun must be a function"),
        (lambda: sb.fori_loop(0, 2, keep, {"a": "x"}), r"init_val has a str at \['a'\]"),
        (lambda: sb.fori_loop(0, 2, lambda i, x: None, 0), "has one array, but .* no array"),
        (lambda: sb.fori_loop(0, 2, lambda i, x: x * 2, [0]), r"arrays at \[0\], \[1\]"),
        (lambda: sb.fori_loop(0, 2, lambda i, x: x / 2, sb.arange(2)), r"int64\[2\], but .*float"),
        (lambda: sb.fori_loop(0, 2, lambda i, x: x + sb.ones(3), 0.0), r"float64\[3\]"),
        (lambda: sb.fori_loop(0, 2, lambda i, x: x if i else -x, 0), "sb.cond"),
        (lambda: sb.fori_loop(0, 2, lambda i, x: np.ones(2)[i], 0.0), "sb.asarray"),
        (lambda: sb.while_loop(lambda x: x > 0, keep, sb.ones(2)), r"one bool .* bool\[2\]"),
        (lambda: sb.while_loop(lambda x: None, keep, 0), "got a NoneType"),
        (lambda: sb.scan(keep, 0), "neither xs nor length"),
        (lambda: sb.scan(keep, 0, sb.ones(2), length=3), r"length is 3, len\(xs\) is 2"),
        (lambda: sb.scan(keep, 0, [sb.ones(2), 1]), r"xs\[1\] is a int64\[\]"),
        (lambda: sb.scan(keep, 0, length=-1), "from 0"),
        (lambda: sb.scan(keep, 0, length=1.5), "must be an int"),
        (lambda: sb.scan(keep, 0, sb.ones(2)), "a pair"),
        (lambda: sb.cond(sb.ones(2), keep, keep, 0), "predicate of cond"),
        (lambda: sb.cond(True, lambda: sb.ones(2), lambda: sb.ones(3)), r"false_fun has a .*\[3\]"),
        (lambda: sb.fori_loop(0, 2, lambda i, x: np.zeros(i), 0), "a shape cannot depend"),
        (lambda: sb.compile(lambda n: np.zeros(n))(2), "static="),
        (leak, "traced in the body of fori_loop"),
        (write_outside, "from outside"),
    ],
)
def test_mistakes_are_named_at_the_users_line(mistake, message):
    with pytest.raises(sb.TraceError, match=message) as caught:
        mistake()
    assert caught.value.where.file == __file__
