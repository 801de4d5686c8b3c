"""Every device against the interpreter, on circuits."""

import functools

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree import processors
from samebits.codegen.program import Target
from samebits.frontend import memo
from samebits.ir.plan import Tiling
from samebits.passes.exact.flips import gather_flips
from samebits.passes.exact.planner import plan_sweeps, rename_swaps
from samebits.runtime import sweeps
from samebits.runtime.devices import open_device
from tests.helpers import assert_same_bits, python, random_circuit


@functools.cache
def case(qubits, format):
    """A circuit, a basis state to start from, and the interpreter's words."""
    circuit = random_circuit(qubits, 120 if qubits < 17 else 70, seed=qubits)
    if qubits > 12:
        circuit = sb.Circuit(qubits).ry(0.7, range(qubits)).compose(circuit)
    initial = 0x2B5A7 % (1 << qubits)
    return circuit, initial, sb.simulate(circuit, format, "interpreter", initial).words


@pytest.mark.parametrize("qubits", [1, 2, 3, 4, 5, 6, 9, 12, 14, 17])
def test_random_circuit(qubits, format, device):
    circuit, initial, expected = case(qubits, format)
    assert_same_bits(sb.simulate(circuit, format, device, initial).words, expected)


@pytest.mark.parametrize("qubits", [2, 7, 16])
def test_from_an_earlier_result(qubits, format, device):
    circuit = random_circuit(qubits, 30, seed=1).swap(0, qubits - 1)
    start = sb.simulate(sb.Circuit(qubits).u(1, 2, 3, range(qubits)), format, device)
    before = start.digest()
    expected = sb.simulate(circuit, format, "interpreter", initial=np.asarray(start.words))
    assert_same_bits(sb.simulate(circuit, format, initial=start).words, expected.words)
    assert start.digest() == before


@pytest.mark.parametrize("seed", range(4))
def test_tiles_known_to_be_zero(seed, device):
    """Few gates leave most qubits at a known value, which flips and swaps then change."""
    rng, circuit = np.random.default_rng(seed), sb.Circuit(18)
    for step in range(60):
        a, b, c = rng.permutation(18)[:3]
        circuit.x(a).ccx(b, c, a).swap(a, c).cx(c, b)
        if step % 20 == 19:
            circuit.cry(0.4, a, b).cz(b, c)
    expected = sb.simulate(circuit, device="interpreter", initial=seed * 70001).words
    assert_same_bits(sb.simulate(circuit, device=device, initial=seed * 70001).words, expected)


def test_products_that_tie(device):
    """Rounding to nearest even, or away from zero, would differ on these."""
    words = np.random.default_rng(0).integers(-8, 8, (64, 2)).astype(np.int32) << 20 >> 20
    words[::3] <<= 19
    circuit = sb.Circuit(6)
    for qubit, scale in enumerate([0.5, -0.5, 0.25, 3 / 2**20, -0.75, 1]):
        circuit.gate(np.array([[1, 1j], [-1j, -1 + 1j]]) * scale / 2 + np.eye(2) / 2, qubit).sx(
            qubit
        )
    expected = sb.simulate(circuit, device="interpreter", initial=words).words
    assert_same_bits(sb.simulate(circuit, device=device, initial=words).words, expected)


@pytest.mark.parametrize("bit", [0, 7, 20, 28])
def test_the_smallest_amplitude_that_ties(bit, device):
    """Alone in its state, and also after a gate that is not unitary has grown it to that size."""
    word = (2**30 - 2 ** (29 - bit)) / 2**30
    tie = np.diag([word, -word])
    for grow, circuit in ((0, sb.Circuit(12)), (1, sb.Circuit(12).gate(np.eye(2) * -2, 4))):
        for sign in (1, -1):
            words = np.zeros((4096, 2), np.int32)
            words[33, 0] = sign * (2**bit >> grow)
            tied = circuit.copy().gate(tie, 5)
            expected = sb.simulate(tied, device="interpreter", initial=words).words
            assert_same_bits(sb.simulate(tied, device=device, initial=words).words, expected)


@pytest.mark.parametrize("format, dtype", [("c64", np.float32), ("c128", np.float64)])
def test_subnormals_stay_and_negative_zeros_go(format, dtype, any_device):
    tiny = np.finfo(dtype).smallest_subnormal
    words = np.array([[-0.0, 64 * tiny], [-0.0, -0.0]], dtype)
    untouched = sb.simulate(sb.Circuit(1), format, any_device, words)
    assert_same_bits(untouched.words, words + 0)
    mixed = sb.simulate(sb.Circuit(1).h(0).z(0), format, any_device, words)
    assert_same_bits(mixed.words, np.array([[0, 45 * tiny], [0, -45 * tiny]], dtype))


def test_negative_zeros_go_where_no_sweep_is_proved_safe(any_device):
    words = np.array([[-0.0, -0.0], [1e200, 0], [0, 0], [0, 0]])
    for circuit in (sb.Circuit(2), sb.Circuit(2).cx(0, 1)):
        assert not np.signbit(
            np.asarray(sb.simulate(circuit, "c128", any_device, words).words)
        ).any()


@pytest.mark.parametrize("threads", [1, 3])
def test_any_thread_count(threads):
    script = """
import samebits as sb
from tests.helpers import random_circuit
print(sb.simulate(sb.Circuit(19).h(range(19)).compose(random_circuit(19, 60, 0)), "c64", "cpu").digest())
"""
    circuit = sb.Circuit(19).h(range(19)).compose(random_circuit(19, 60, 0))
    expected = sb.simulate(circuit, "c64", "cpu").digest()
    assert python("-c", script, SAMEBITS_THREADS=threads).stdout.strip() == expected


@pytest.mark.parametrize("vector_bytes", [32, 64])
@pytest.mark.parametrize("format", ["q30", "c64"])
def test_both_vector_widths(vector_bytes, format, monkeypatch):
    """The kernels of AVX2 and of AVX-512, whichever of them this processor has."""
    cpu = open_device("cpu")
    own = processors.PROCESSORS[cpu.target.arch]
    monkeypatch.setitem(processors.PROCESSORS, "test", own._replace(vector_bytes=vector_bytes))
    monkeypatch.setattr(cpu, "target", Target("iree", "test"))
    monkeypatch.setattr(memo, "_slot", lambda structure: [])
    for qubits in (3, 5, 17):
        circuit, initial, expected = case(qubits, format)
        assert_same_bits(sb.simulate(circuit, format, "cpu", initial).words, expected)


GROW = {"q30": 1.3, "c64": 1e14, "c128": 1e110}
TOO_LARGE = {"q30": 2.0, "c64": 1e39, "c128": np.inf}


def failure(circuit, format, device, **options):
    with pytest.raises(sb.OutOfRangeError) as caught:
        sb.simulate(circuit, format, device, **options)
    assert f"gate {caught.value.gate} " in str(caught.value)
    assert caught.value.where.file == __file__
    return caught.value.gate


@pytest.mark.parametrize("qubits", [2, 16])
def test_the_first_gate_out_of_range_is_named(qubits, format, any_device):
    circuit = sb.Circuit(qubits).x(0).swap(0, qubits - 1)
    for _ in range(4):
        circuit.gate(np.eye(2) * GROW[format], 0, controls=qubits - 1).z(0)
    circuit.gate(np.full((2, 2), TOO_LARGE[format]), 0)
    assert failure(circuit, format, any_device) == 8


def test_a_word_out_of_range_is_named(format, any_device):
    never = sb.Circuit(2).h(0).gate([[1, 0], [0, TOO_LARGE[format]]], 0, controls=1)
    assert failure(never, format, any_device) == 1
    assert failure(sb.Circuit(2).h(0).x(1).rz(np.nan, 1), format, any_device) == 2


def test_the_ends_of_q30(any_device):
    lowest = sb.Circuit(1).gate([[-2, 0], [0, 1]], 0)
    assert sb.simulate(lowest, device=any_device).words.tolist() == [[-(2**31), 0], [0, 0]]
    assert failure(lowest.x(0).z(0), "q30", any_device) == 2


def test_a_large_norm_with_small_words(device):
    words = np.random.default_rng(0).integers(-(2**28), 2**28, (512, 2)).astype(np.int32)
    circuit = random_circuit(9, 25, seed=3)
    expected = sb.simulate(circuit, device="interpreter", initial=words).words
    assert_same_bits(sb.simulate(circuit, device=device, initial=words).words, expected)


def test_unitary_circuits_never_need_the_checked_kernel(device, monkeypatch):
    monkeypatch.setattr(sweeps, "replace", None)
    circuit = random_circuit(6, 3000, seed=0)
    state = sb.simulate(circuit, device=device, initial=sb.simulate(circuit, device=device))
    assert np.asarray(state.probabilities()).sum() == pytest.approx(1, abs=1e-4)


def test_an_index_past_two_to_the_31():
    from tests.conftest import present

    state = sb.simulate(sb.Circuit(32).x(31), device=present("cuda"))
    assert state.words[2**31].tolist() == [2**30, 0]
    assert state.sample(3).tolist() == [2**31] * 3


def test_flips_move_into_sweeps_and_fresh_qubits_cut_them(device):
    circuit = sb.Circuit(19)
    for layer in range(3):
        for qubit in range(19):
            circuit.ry(0.1 + qubit + layer, qubit)
        for qubit in range(layer % 2, 18, 2):
            circuit.cx(qubit, qubit + 1)
        circuit.swap(0, 18 - layer).rzz(0.4, 3, 17)
    gates = rename_swaps(circuit.storage.table(19), 0)[0]
    order = gather_flips(gates, Tiling(13, 4, 4, 0))
    before, after = (
        plan_sweeps(table, Tiling(13, 4, 4, 0), None) for table in (gates, gates.rows(order))
    )
    assert len(after) < len(before)
    state = sb.simulate(circuit, "c64", device)
    # The interpreter takes seconds for this.
    assert state.digest() == "9b20b3b1c37643e9bdfe060817ed2b737845bbbd0903a40f5cd1409ec5e0a28b"
    assert state.evidence.coverage["gates_scanned"] == len(circuit)
