"""Building circuits."""

import re

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.circuit.library import STANDARD
from tests.helpers import amplitudes, random_circuit, unitary

ANGLES = (0.37, -1.9, 2.6, 0.81)
QISKIT_NAMES = {"U": "u", "CX": "cx", "phase": "p", "cphase": "cp", "rc3x": "rcccx"}
QISKIT_NAMES |= {"c3sqrtx": "c3sx", "u0": "id"}


@pytest.mark.parametrize("name", STANDARD)
def test_gate_matches_qiskit(name):
    library = pytest.importorskip("qiskit.circuit.library")
    gate = STANDARD[name]
    known = library.get_standard_gate_name_mapping()
    known |= {"c3x": library.C3XGate(), "c4x": library.C4XGate()}
    theirs = known[QISKIT_NAMES.get(name, name)]
    expected = theirs.base_class(*ANGLES[: len(theirs.params)]).to_matrix()
    qubits = ", ".join(f"q[{k}]" for k in range(gate.qubits))
    text = f"qubit[{gate.qubits}] q; {name}({', '.join(map(str, ANGLES[: gate.parameters]))}) {qubits};"
    np.testing.assert_allclose(unitary(text), expected, atol=1e-14)
    if hasattr(sb.Circuit, name):
        built = getattr(sb.Circuit(gate.qubits), name)(
            *ANGLES[: gate.parameters], *range(gate.qubits)
        )
        assert built.digest() == sb.Circuit.from_qasm(text).digest()


@pytest.mark.parametrize("seed", range(5))
def test_written_and_read_back(seed):
    circuit = random_circuit(6, 200, seed).gate([[0.1, 2], [3j, -4e-300]], 2, (0, 5)).measure_all()
    assert sb.Circuit.from_qasm(circuit.to_qasm()).digest() == circuit.digest()


def test_other_tools_can_read_a_unitary_matrix():
    circuit = (
        random_circuit(3, 150, seed=0).gate([[0, 1j], [1, 0]], 0).gate(np.diag([1j, -1]), 1, 2)
    )
    plain = "\n".join(line for line in circuit.to_qasm().split("\n") if not line.startswith("@"))
    np.testing.assert_allclose(amplitudes(plain), amplitudes(circuit), atol=1e-12)


def test_the_matrix_gate_names_its_parameters_in_the_order_that_qiskit_binds_them():
    text = sb.Circuit(1).gate(np.eye(2), 0).to_qasm()
    names = re.search(r"gate matrix\((.*?)\)", text)[1].split(", ")
    assert names == sorted(names)


def test_the_digest_covers_what_matters():
    circuits = [
        sb.Circuit(2).rx(1, 0), sb.Circuit(2).rx(1, 1), sb.Circuit(2).ry(1, 0), sb.Circuit(3).rx(1, 0),
        sb.Circuit(2).rx(2, 0), sb.Circuit(2).crx(1, 1, 0), sb.Circuit(2).rx(1, 0).measure_all(),
    ]  # fmt: skip
    assert len({circuit.digest() for circuit in circuits}) == len(circuits)


def test_inverse_and_control():
    circuit = random_circuit(3, 60, seed=2).gphase(0.4)
    matrix = unitary(circuit)
    np.testing.assert_allclose(unitary(circuit.inverse()), matrix.conj().T, atol=1e-13)
    expected = np.kron(np.eye(8), np.diag([1, 0])) + np.kron(matrix, np.diag([0, 1]))
    np.testing.assert_allclose(unitary(circuit.control()), expected, atol=1e-13)


def test_compose():
    first, second = sb.Circuit(3).h(0), sb.Circuit(2).cx(0, 1).gphase(0.1)
    expected = sb.Circuit(3).h(0).cx(2, 1).gphase(0.1).digest()
    assert first.compose(second, [2, 1]).digest() == expected
    assert len(first) == 1
    first.compose(second, [2, 1], inplace=True)
    assert first.digest() == expected


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda c: c.cx(1, 1), "got 1 twice"),
        (lambda c: c.h(2), "from 0 to 1, got 2"),
        (lambda c: c.h([0, -1]), "got -1"),
        (lambda c: c.h(0.5), "whole number"),
        (lambda c: c.h(np.array(0.5)), "whole number"),
        (lambda c: c.barrier([[0]]), "whole number"),
        (lambda c: c.gate([[10**400, 0], [0, 1]], 0), "too large"),
        (lambda c: c.compose(sb.Circuit(1, 2).x(0), 0, [1, 1], inplace=True), "different bits"),
        (lambda c: c.load(3), "expected a path"),
        (lambda c: c.rx(1j, 0), "real number"),
        (lambda c: c.gate(np.eye(3), 0), "2x2"),
        (lambda c: c.measure(0, 0), "no classical bits"),
        (lambda c: c.compose(sb.Circuit(3)), "got 2"),
        (lambda c: sb.simulate(c, format="c32"), "unknown format"),
        (lambda c: sb.simulate(c, initial=4), "from 0 to 3"),
        (lambda c: sb.simulate(c, initial=np.zeros((4, 2))), r"must be a int32\[4, 2\]"),
        (lambda c: sb.sample(c, seed=-1), "seed"),
    ],
)
def test_a_mistake_is_refused_and_adds_nothing(mistake, message):
    circuit = sb.Circuit(2)
    with pytest.raises(sb.TraceError, match=message):
        mistake(circuit)
    assert len(circuit) == 0


def test_an_error_quotes_the_users_line():
    with pytest.raises(sb.TraceError, match=r"test_circuit.py:\d+: cx needs.*\n.*cx\(0, 0\)"):
        sb.Circuit(2).cx(0, 0)


@pytest.mark.parametrize(
    "circuit",
    [
        sb.Circuit(2, 2).measure(0, 0).cx(0, 1),
        sb.Circuit(2, 2).measure(0, 0).measure(1, 0),
        sb.Circuit(2, 2).measure(0, 0).measure(0, 1),
        sb.Circuit(1).h(0).reset(0),
    ],
)
def test_a_dynamic_circuit_is_refused(circuit):
    with pytest.raises(sb.UnsupportedError, match="dynamic"):
        sb.simulate(circuit)


def test_a_first_reset_and_final_measurements_are_dropped():
    circuit = sb.Circuit(2, 1).gphase(0).reset(0).h(0).measure(0, 0).gphase(0).x(1)
    assert sb.simulate(circuit).digest() == sb.simulate(sb.Circuit(2).h(0).x(1)).digest()
    with pytest.raises(sb.UnsupportedError):
        sb.simulate(circuit, initial=1)


@pytest.mark.parametrize("qubits, size", [(40, "8 TiB"), (100, r"2\^103 bytes")])
def test_a_state_too_large_is_refused(qubits, size, any_device):
    with pytest.raises(sb.TooLargeError, match=f"needs {size}.* free"):
        sb.simulate(sb.Circuit(qubits).h(qubits - 1), device=any_device)
