"""The Estimator, against Qiskit's own and against circuits that are simulated alone."""

import numpy as np
import pytest

import samebits as sb
from tests.helpers import assert_same_bits

pytest.importorskip("qiskit")
from qiskit import QuantumCircuit  # noqa: E402
from qiskit.circuit import Parameter  # noqa: E402
from qiskit.primitives import StatevectorEstimator  # noqa: E402
from qiskit.primitives.containers.estimator_pub import EstimatorPub  # noqa: E402
from qiskit.quantum_info import SparsePauliOp, pauli_basis  # noqa: E402

from samebits.qiskit import Estimator, entry_seed, estimator  # noqa: E402

pytestmark = pytest.mark.usefixtures("on_interpreter")
A, B = Parameter("a"), Parameter("b")
SUM = SparsePauliOp(["ZIX", "IYY", "III", "XZI", "IIZ"], [0.5, -1.25, 2.0, 0.3, 0.7])
THREE = [[SUM], [SparsePauliOp("YIZ")], [{"IIZ": 2.0, "XXX": -1.0}]]


def ansatz():
    circuit = QuantumCircuit(3, global_phase=A, metadata={"name": "ansatz"})
    circuit.ry(B, 0)
    circuit.h(2)
    circuit.rzx(2 * A - B / 3, 0, 1)
    circuit.cry(A.sin(), 1, 2)
    circuit.u(A, 0.4, B * B, 2)
    return circuit


def sets(*shape):
    return np.random.default_rng(0).uniform(-3, 3, (*shape, 2))


PUBS = {
    "no parameters": (ansatz().assign_parameters([0.1, 0.2]), SUM),
    "one set": (ansatz(), THREE, sets()),
    "by name": (ansatz(), "XZY", {B: sets(9)[:, 0], "a": sets(9)[:, 1]}),
    "product": (ansatz(), THREE, sets(9)),
    "zip": (ansatz(), [row[0] for row in THREE], sets(4, 3)),
    "zip of unlike strings": (ansatz(), list(pauli_basis(3)), sets(64)),
    "sets of nothing": (ansatz().assign_parameters([1, 2]), SUM, np.zeros((9, 0))),
    "no sets": (ansatz(), SUM, sets(0)),
}


@pytest.mark.parametrize("name", PUBS)
def test_it_stands_in_for_qiskits(name):
    (ours,), (theirs,) = (e().run([PUBS[name]]).result() for e in (Estimator, StatevectorEstimator))
    assert ours.metadata == theirs.metadata and ours.data.shape == theirs.data.shape
    np.testing.assert_allclose(ours.data.evs, theirs.data.evs, atol=1e-14, strict=True)
    assert_same_bits(ours.data.stds, theirs.data.stds)


def alone(circuit, observable, format="c128", **options):
    terms = [
        (" ".join(f"{letter}{q}" for q, letter in enumerate(label[::-1])), coefficient)
        for label, coefficient in observable.items()
    ]
    return sb.simulate(circuit, format, **options).expectation(terms)


@pytest.mark.parametrize("batch_bytes", [1 << 26, 1 << 16])
def test_each_entry_has_the_bits_of_its_circuit(format, batch_bytes, monkeypatch):
    monkeypatch.setattr(estimator, "_BATCH_BYTES", batch_bytes)
    values = sets(17)
    pub = EstimatorPub.coerce((ansatz(), THREE, values))
    found = Estimator(format=format).run([pub]).result()[0].data.evs
    for row, column in ((0, 0), (0, 16), (1, 8), (2, 9)):
        circuit = sb.Circuit.from_qiskit(ansatz(), values[column])
        assert_same_bits(found[row, column], alone(circuit, pub.observables[row, 0], format))


def test_noise_comes_from_each_entrys_seed():
    pubs = [(ansatz(), THREE, sets(2)), (ansatz(), SUM, sets(), 0.5)]
    exact = Estimator().run([pub[:3] for pub in pubs]).result()
    noisy = Estimator(default_precision=0.01, seed=7).run(pubs).result()
    for number, precision in enumerate((0.01, 0.5)):
        assert noisy[number].metadata["target_precision"] == precision
        for entry, value in enumerate(exact[number].data.evs.ravel()):
            seed = entry_seed(7, number, entry)
            expected = value + precision * sb.random.normal(sb.random.key(seed))
            assert_same_bits(noisy[number].data.evs.ravel()[entry], expected)
            assert noisy[number].metadata["seeds"].ravel()[entry] == seed


def test_a_job_without_a_seed_can_be_replayed():
    pubs = [(ansatz(), SUM, sets(3))]
    first, second = (Estimator().run(pubs, precision=0.1).result() for _ in range(2))
    again = Estimator(seed=first.metadata["seed"]).run(pubs, precision=0.1).result()
    assert_same_bits(again[0].data.evs, first[0].data.evs)
    assert (first[0].data.evs != second[0].data.evs).all()


def test_a_reset_takes_each_entrys_own_shot():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.reset(0)
    found = Estimator(seed=3).run([(circuit, ["ZI"] * 12)]).result()[0].data.evs
    assert set(np.round(found, 9)) == {-1, 1}
    for entry in (0, 11):
        options = {"seed": entry_seed(3, 0, entry), "shot": 0}
        assert_same_bits(found[entry], alone(sb.Circuit.from_qiskit(circuit), {"ZI": 1}, **options))


def test_bad_input():
    for options in ({"format": "c32"}, {"seed": -1}, {"check": "all"}, {"device": "abacus"}):
        with pytest.raises(sb.Error):
            Estimator(**options)
    with pytest.raises(ValueError, match="qubits"):
        Estimator().run([(ansatz(), "ZZ", sets())])
    with pytest.raises(sb.OutOfRangeError):
        Estimator().run([(ansatz(), SUM, np.append(sets(9), [[0, np.nan]], 0))]).result()


def test_a_jobs_error_names_the_line_that_submitted_it():
    job = Estimator().run([(QuantumCircuit(2), {"0Z": 1.0})])
    with pytest.raises(
        sb.TraceError, match=r"(?s)test_estimator.py.*'0Z' is not a Pauli.*as_paulis"
    ):
        job.result()
