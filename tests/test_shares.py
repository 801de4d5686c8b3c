"""`comm=`, with threads for ranks. test_mpi.py has real ones."""

import gc
import weakref
from functools import lru_cache

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.charts.survey import survey
from samebits.frontend.sharded import chunks, exchange, programs, readout, shares
from samebits.frontend.sharded.estimate import estimate
from samebits.runtime import machine
from samebits.runtime.ranks import nodes
from samebits.runtime.ranks.group import Group
from tests.conftest import present
from tests.helpers import assert_same_bits, random_circuit
from tests.mpi_cases import OBSERVABLE, dynamic, mixed
from tests.threaded_ranks import on_ranks, outcomes

pytestmark = pytest.mark.usefixtures("on_interpreter")


@pytest.fixture
def short_messages(monkeypatch):
    """So that a small share has several chunks, and positions both in and above them."""
    monkeypatch.setattr(exchange, "MESSAGE_BYTES", 32)
    monkeypatch.setattr(readout, "BLOCK", 4)
    monkeypatch.setattr(readout, "_BLOCKS_AT_ONCE", 2)


def readings(state):
    shots, value = state.sample(40, seed=5), state.expectation(OBSERVABLE)
    return state.digest(), shots.tolist(), np.asarray(value).tobytes(), survey(state, 5)[:2]


def test_a_state_reads_as_one_processes(format, short_messages):
    circuit, more = mixed(7), random_circuit(7, 12, 2)
    first = sb.simulate(circuit, format, initial=77)
    wanted = readings(sb.simulate(more, format, initial=first))

    def run(comm):
        state = sb.simulate(circuit, format, initial=77, comm=comm)
        found = readings(sb.simulate(more, format, initial=state, comm=comm))
        assert state.rows == range(32 * comm.rank, 32 * comm.rank + 32) and state.num_qubits == 7
        assert_same_bits(state.words, np.asarray(first.words)[state.rows])
        return found

    assert on_ranks(4, run) == [wanted] * 4


def test_a_card_is_reached_through_programs(device, short_messages, monkeypatch):
    monkeypatch.setattr(chunks, "host_memory", lambda buffer: None)
    monkeypatch.setattr(exchange, "MESSAGE_BYTES", 128)
    circuit, first = mixed(7), sb.simulate(random_circuit(7, 20, 1))
    found = on_ranks(
        2, lambda comm: readings(sb.simulate(circuit, "q30", device, first, comm=comm))
    )
    assert found == [readings(sb.simulate(circuit, initial=first))] * 2


def test_an_expectation_needs_no_float64_on_the_device():
    circuit, observable = sb.Circuit(4).ry(1, 3), {"X3": 0.3, "Z3": sb.asarray(np.float32(0.7))}
    device = present("coreml:emulated")
    found = on_ranks(
        2, lambda comm: sb.simulate(circuit, device=device, comm=comm).expectation(observable)
    )
    for value in found:
        assert_same_bits(value, sb.simulate(circuit).expectation(observable))


def test_messages_are_bounded_and_add_up_to_the_plan(monkeypatch):
    monkeypatch.setattr(exchange, "MESSAGE_BYTES", 1024)
    monkeypatch.setattr(exchange, "LARGEST_CHUNK", 1 << 20)
    circuit = mixed(12)

    def run(comm):
        sb.simulate(circuit, comm=comm)
        return comm._channel.sent

    planned = estimate(circuit, "q30", 0, 4)["sent_bytes_per_rank"]
    for sent in on_ranks(4, run):
        assert max(sent) == 1024 and sent.count(1024) * 1024 == planned > 0


def test_a_long_circuit_keeps_no_program_for_each_leg(monkeypatch):
    monkeypatch.setattr(shares, "_MOST_KEPT", 1)
    circuit, before = random_circuit(4, 30, 11), programs.recent_code.cache_info()
    digests = on_ranks(2, lambda comm: sb.simulate(circuit, comm=comm).digest())
    assert estimate(circuit, "q30", 0, 2)["exchanges"] > 1
    assert programs.recent_code.cache_info() == before
    assert digests == [sb.simulate(circuit).digest()] * 2


def test_a_program_serves_other_angles_and_ends_with_its_place_among_the_recent(monkeypatch):
    made = []

    def new_code(*key):
        made.append(weakref.ref((code := programs.new_code(*key)).func))
        return code

    monkeypatch.setattr(programs, "recent_code", lru_cache(1)(new_code))
    for circuit in (sb.Circuit(2).rx(1, 0), sb.Circuit(2).rx(2, 0), sb.Circuit(2).rx(2, 1)):
        assert sb.simulate(circuit, comm=Group()).digest() == sb.simulate(circuit).digest()
    gc.collect()
    assert [code() is None for code in made] == [True, False]


def test_words_may_be_the_whole_state_or_a_share():
    words = np.array([[0.5, -0.0], [-0.0, 0.5], [0.5, 0], [-0.0, -0.5]], np.float32)
    wanted = sb.simulate(sb.Circuit(2).cz(0, 1), "c64", initial=words).digest()

    def run(comm):
        given = words, words[2 * comm.rank :][:2], sb.asarray(words), words.tolist()
        return {
            sb.simulate(sb.Circuit(2).cz(0, 1), "c64", initial=x, comm=comm).digest() for x in given
        }

    assert on_ranks(2, run) == [{wanted}] * 2


@pytest.mark.parametrize(("format", "optimize"), [("q30", 0), ("c64", 1)])
def test_dynamic_circuits(format, optimize):
    circuit, options = dynamic(), {"format": format, "optimize": optimize, "seed": 3}

    def run(comm):
        last = sb.simulate(circuit, shot=2, comm=comm, **options)
        return sb.sample(circuit, 12, comm=comm, **options), last.digest()

    wanted = run(None)
    assert len(wanted[0]) > 4 and on_ranks(4, run) == [wanted] * 4


@pytest.mark.parametrize(("qubits", "ranks"), [(1, 2), (2, 4)])
def test_every_rank_holds_a_state_that_is_too_small_to_divide(qubits, ranks):
    circuit = sb.Circuit(qubits).ry(0.7, qubits - 1).h(0).t(0)
    twice = sb.Circuit(qubits).h(0).measure_all().ry(1, 0).measure_all()

    def run(comm):
        state = sb.simulate(circuit, initial=sb.simulate(circuit, comm=comm), comm=comm)
        if comm:
            assert (state.rows, state.evidence.coverage["ranks"]) == (range(1 << qubits), ranks)
        value, counts = float(state.expectation("Y0")), sb.sample(twice, 9, comm=comm)
        return state.digest(), state.sample(9).tolist(), value, counts, survey(state, 2)[:2]

    assert on_ranks(ranks, run) == [run(None)] * ranks
    plan = estimate(circuit, "q30", 0, ranks)
    assert (plan["share_bytes"], plan["sent_bytes"], plan["digest_bytes"]) == (8 << qubits, 0, 0)


def grows(size):
    return np.diag([1, size])


def late_on_the_first_rank():
    """The last rank's amplitude overflows one gate before the first rank's."""
    circuit = sb.Circuit(3).h(1).h(2).x(0).gate(grows(1.99), 0).gate(grows(1.99), 0)
    return circuit.gate(grows(1.5), 0, (1, 2)).gate(grows(1.5), 0)


def entry_on_an_idle_rank():
    return sb.Circuit(3).h(0).h(0).gate(grows(2.5), 0, (2,)).h(1)


def after_an_exchange():
    circuit = sb.Circuit(3).h(0).h(1).h(2).h(0).h(1).h(2).x(2)
    return circuit.gate(grows(1.5), 2).gate(grows(1.5), 2).h(0).gate(grows(9), 0)


def as_it_opens():
    return sb.Circuit(3).gate(1.5 * np.eye(2), 0).gate([[0.1, 0], [1.5, 0]], 2).h(0)


def in_a_shot():
    circuit = sb.Circuit(3).h(2).measure_all()
    return circuit.x(0).gate(grows(1.5), 0).gate(grows(1.5), 0).measure_all()


def without_weight():
    return sb.Circuit(3).h(2).gate(np.zeros((2, 2)), 2)


@pytest.mark.parametrize(
    "make",
    [
        late_on_the_first_rank,
        entry_on_an_idle_rank,
        after_an_exchange,
        as_it_opens,
        in_a_shot,
        without_weight,
    ],
)
def test_range_errors_are_one_processes_on_every_rank(make):
    circuit = make()
    with pytest.raises(sb.OutOfRangeError) as caught:
        sb.sample(circuit, 4)
    for error in outcomes(4, lambda comm: sb.sample(circuit, 4, comm=comm)):
        assert type(error) is sb.OutOfRangeError
        assert (error.gate, error.message) == (caught.value.gate, caught.value.message)
        assert error.gate is None or error.where == caught.value.where


def test_a_gate_that_grows_is_exact_at_a_ranks_position(device):
    circuit = sb.Circuit(7).gate([[0.3, 0], [0.4, 1.9]], 6)
    for qubit in range(6):
        circuit.ry(0.1 + qubit, qubit).gate([[1.2, 0.1], [0.1, 1.2]], qubit, (6,))
    found = on_ranks(2, lambda comm: sb.simulate(circuit, device=device, check="full", comm=comm))
    assert_same_bits(
        np.concatenate([np.asarray(s.words) for s in found]), sb.simulate(circuit).words
    )
    evidence = found[0].evidence
    assert (evidence.device, evidence.coverage["method"], evidence.coverage["ranks"]) == (
        device,
        "whole",
        2,
    )


BELL = sb.Circuit(3).h(0).cx(0, 2)
MISTAKES = {
    "differ in the circuit's digest": lambda comm: sb.simulate(sb.Circuit(3).rx(comm.rank, 0), comm=comm),
    "differ in format: rank 0 has q30, and rank 1 has c64": lambda comm: sb.simulate(BELL, ["q30", "c64"][comm.rank], comm=comm),
    "differ in optimize": lambda comm: sb.simulate(BELL, optimize=comm.rank, comm=comm),
    "differ in initial": lambda comm: sb.simulate(BELL, initial=comm.rank, comm=comm),
    "differ in seed": lambda comm: sb.sample(BELL, seed=comm.rank, comm=comm),
    "differ in shots": lambda comm: sb.simulate(BELL, comm=comm).sample(comm.rank),
    "differ in the call": lambda comm: (sb.sample if comm.rank else sb.simulate)(BELL, comm=comm),
    "differ in the Pauli": lambda comm: sb.simulate(BELL, comm=comm).expectation(f"Z{comm.rank}"),
    "unknown format 'c32'": lambda comm: sb.simulate(BELL, ["q30", "c32"][comm.rank], comm=comm),
    "differ in the circuit": lambda comm: sb.simulate(sb.Circuit(1).rx(comm.rank, 0), comm=comm),
    "holds only a share": lambda comm: sb.simulate(sb.Circuit(2), initial=sb.simulate(BELL, comm=comm)),
    "or this rank's": lambda comm: sb.simulate(BELL, initial=np.zeros((2, 2), np.int32), comm=comm),
    "is not finite": lambda comm: sb.simulate(BELL, "c64", initial=[[0, np.inf * comm.rank]] * 4, comm=comm),
    "cannot be traced": lambda comm: sb.compile(lambda t: sb.simulate(sb.Circuit(2).rx(t, 0), comm=comm).words)(1.0),
    "a share of a state of 44 qubits in q30 needs 64 TiB": lambda comm: sb.simulate(sb.Circuit(44), comm=comm),
}  # fmt: skip


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_raised_on_every_rank_and_the_group_goes_on(message):
    def run(comm):
        with pytest.raises(sb.Error, match=message) as caught:
            MISTAKES[message](comm)
        assert caught.value.where is None or caught.value.where.file == __file__
        return comm.gather(comm.rank)

    assert on_ranks(2, run) == [[0, 1]] * 2


def test_a_failure_in_a_transfer_reaches_ranks_that_are_not_its_partners():
    def run(comm):
        with comm.together():
            with comm.transferring():
                if comm.rank == 5:
                    raise MemoryError
                comm.transfer(
                    np.zeros(1, np.uint8), comm.rank ^ 1, np.zeros(1, np.uint8), comm.rank ^ 1
                )

    errors = outcomes(8, run)
    assert type(errors.pop(5)) is MemoryError
    assert {(type(e), e.message) for e in errors} == {
        (sb.TooLargeError, "on rank 5: out of memory")
    }


def test_a_rank_that_leaves_is_not_waited_for():
    errors = outcomes(4, lambda comm: comm.rank == 2 or sb.simulate(BELL, comm=comm))
    assert errors.pop(2) is True
    assert all(isinstance(e, sb.DeviceError) and "on rank 2: it has left" in str(e) for e in errors)


def test_comm_takes_a_communicator():
    with pytest.raises(sb.TraceError, match="comm takes an intracommunicator, got 4"):
        sb.simulate(BELL, comm=4)


@pytest.mark.parametrize(
    ("bound", "quotas", "each"), [(False, [], 4), (True, [], 8), (True, [6], 1)]
)
def test_a_machines_processors_are_divided(monkeypatch, bound, quotas, each):
    class Machine:
        """Four ranks here, with two of another machine before them."""

        rank = 3

        def gather(self, own):
            return [["elsewhere", "ffff"]] * 2 + [
                [own[0], f"{0xFF << 8 * k if bound else 0xFFFF:x}"] for k in range(4)
            ]

    monkeypatch.setattr(
        nodes.os,
        "sched_getaffinity",
        lambda _: set(range(8, 16) if bound else range(16)),
        raising=False,
    )
    monkeypatch.setattr(machine, "quotas", lambda: quotas)
    assert nodes.node_of(Machine()) == nodes.Node(1, 4, each)


def test_cards_go_round_a_machines_ranks(monkeypatch):
    class Card:
        space = "card"

        def __init__(self, name):
            self.name = name

        def require_memory(self, nbytes, what):
            pass

    monkeypatch.setattr(nodes, "auto_names", lambda is_large: ["cuda", "cuda:1", "cuda:2", "cpu"])
    monkeypatch.setattr(nodes, "open_device", Card)
    chosen = [nodes.device_for("cuda", nodes.Node(rank, 4), 8, "").device for rank in range(4)]
    assert chosen == ["cuda", "cuda:1", "cuda:2", "cuda"]
    assert nodes.device_for("cuda:0", nodes.Node(1, 4), 8, "").device == "cuda"


def test_shares_that_fit_one_by_one_are_refused_together(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda is_shared=False: 3 << 30)
    with pytest.raises(sb.TooLargeError, match="needs 4 GiB .* for the 4 ranks on"):
        nodes.device_for("interpreter", nodes.Node(0, 4), 1 << 30, "a share")
