"""What can be read from a state."""

import numpy as np
import pytest
from blake3 import blake3

import samebits as sb
from samebits.runtime import host
from tests.helpers import QASM2, assert_same_bits, random_circuit

TERMS = {"Z0": 0.5, "X12 Y3": -1.25, "Y0 Y5 Y12 Z1": 3.0, "Y1 Y2": 0.1, "I": 2.0}


def test_readings_match_the_interpreter(format, device):
    circuit = sb.Circuit(13).h(range(13)).compose(random_circuit(13, 60, seed=0))
    state = sb.simulate(circuit, format, device)
    reference = sb.State(sb.asarray(state.words, device="interpreter"))
    assert_same_bits(state.sample(999, seed=2**64 - 3), reference.sample(999, seed=2**64 - 3))
    assert_same_bits(
        state.sample_range(2**32 - 2, 2**32 + 2), reference.sample_range(2**32 - 2, 2**32 + 2)
    )
    assert_same_bits(state.expectation(TERMS), reference.expectation(TERMS))
    assert_same_bits(state.probabilities(), reference.probabilities())
    assert_same_bits(state.amplitudes, reference.amplitudes)


def test_expectation_is_the_textbook_one():
    state = sb.simulate(random_circuit(3, 40, seed=1), "c128")
    x, y, z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
    vector = np.asarray(state.amplitudes)
    for term, (high, middle, low) in {"X0 Y1 Z2": (z, y, x), "Y0 Y1 Y2": (y, y, y)}.items():
        expected = vector.conj() @ np.kron(high, np.kron(middle, low)) @ vector
        assert float(state.expectation(term)) == pytest.approx(expected.real, abs=1e-14)


def test_amplitudes_and_digest(format):
    state = sb.simulate(sb.Circuit(2).x(1).s(1), format)
    assert state.amplitudes.dtype == (np.complex64 if format == "c64" else np.complex128)
    assert state.amplitudes.tolist() == [0, 0, 1j, 0]
    assert state.digest() == blake3(np.asarray(state.words).tobytes()).hexdigest()


def test_fewer_shots_are_a_prefix():
    state = sb.simulate(sb.Circuit(4).h(range(4)))
    assert state.sample(1000, seed=3).tolist()[:100] == state.sample(100, seed=3).tolist()
    assert state.sample(0).tolist() == []


def test_count_keys_follow_qiskit():
    assert sb.sample(sb.Circuit(3).x(0), shots=5) == {"001": 5}
    text = "qreg q[3]; creg a[2]; creg b[3]; x q[0]; measure q[0] -> b[2]; measure q[1] -> a[0];"
    assert sb.sample(sb.Circuit.from_qasm(QASM2 + text), shots=5) == {"100 00": 5}
    counts = sb.sample(sb.Circuit(2, 1).h(0).h(1).measure(1, 0), shots=4000, seed=1)
    assert sorted(counts) == ["0", "1"] and abs(counts["0"] - 2000) < 150


@pytest.mark.parametrize("value", [0, 1.01])
def test_a_bad_total_weight(value, format, any_device):
    one, dtype = {"q30": (2**30, "i4"), "c64": (1, "f4"), "c128": (1, "f8")}[format]
    # At 1.01, the total passes 2^64, where a plain sum would wrap back into range.
    words = np.full((8, 2), value * one).astype(dtype)
    state = sb.simulate(sb.Circuit(3), format, any_device, words)
    for read in (lambda: state.sample(12), lambda: state.expectation("Z0")):
        with pytest.raises(sb.OutOfRangeError, match="total weight"):
            read()


def test_readings_make_no_second_copy(monkeypatch):
    state = sb.simulate(sb.Circuit(20).h(range(20)), "c64", "cpu")
    sizes, allocate = [], host.allocate
    monkeypatch.setattr(host, "allocate", lambda n, *more: sizes.append(n) or allocate(n, *more))
    state.digest(), state.sample(100), state.expectation(TERMS), np.asarray(state.words)
    assert 0 < sum(sizes) < 0.05 * (8 << 20)


@pytest.mark.parametrize("term", ["Z3", "Z0 X0", "z0", "ZZ", 7])
def test_a_bad_pauli_string(term):
    with pytest.raises(sb.TraceError):
        sb.simulate(sb.Circuit(3)).expectation({term: 1.0})


def test_traced_angles_give_the_bits_of_constants(any_device):
    def energy(theta):
        circuit = sb.Circuit(2).ry(theta[0], 0).cx(0, 1).rxx(theta[1], 0, 1)
        return sb.simulate(circuit, "c64", any_device).expectation({"Z0": 1.0, "X0 X1": 0.5})

    compiled = sb.compile(energy, device=any_device)
    for theta in ([0.3, 1.1], [-2.0, 0.0]):
        assert_same_bits(compiled(np.array(theta)), energy(theta))


def test_the_function_digest_takes_a_state():
    state = sb.simulate(sb.Circuit(2).h(0), device="interpreter")
    assert sb.digest(state) == state.digest() == sb.digest(state.words)
