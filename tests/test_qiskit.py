"""Qiskit's circuits, and the Sampler."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from blake3 import blake3

import samebits as sb
from samebits.ir.extras import install_hint
from tests.counts import aer_counts, assert_alike
from tests.helpers import unitary

qiskit = pytest.importorskip("qiskit")
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister  # noqa: E402
from qiskit.circuit import Gate, Parameter, ParameterVector, library  # noqa: E402
from qiskit.circuit.classical import expr, types  # noqa: E402
from qiskit.primitives import StatevectorSampler  # noqa: E402
from qiskit.quantum_info import Operator, SparsePauliOp, random_clifford, random_unitary  # noqa: E402

from samebits.qiskit import Sampler, entry_seed  # noqa: E402

pytestmark = pytest.mark.usefixtures("on_interpreter")
convert = sb.Circuit.from_qiskit
A, B = Parameter("a"), Parameter("b")


def holding(gate):
    circuit = QuantumCircuit(max(gate.num_qubits, 1))
    circuit.append(gate, range(gate.num_qubits)[::-1])
    return circuit


def custom(angle=0.4, name="mine"):
    inner = QuantumCircuit(2, name=name, global_phase=0.3)
    inner.ry(angle, 0)
    inner.cz(0, 1)
    return inner.to_gate()


class OnlyAMatrix(Gate):
    def __init__(self):
        super().__init__("own", 1, [])

    def __array__(self, dtype=None, copy=None):
        return np.array([[0, 1j], [1, 0]], dtype)


def test_a_product_formula_that_is_not_exact_warns():
    with pytest.warns(UserWarning, match="do not commute"):
        convert(holding(library.PauliEvolutionGate(SparsePauliOp(["XX", "IZ"]), 0.3)))


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_exact_product_formula_and_a_clifford():
    for gate in (
        library.PauliEvolutionGate(SparsePauliOp(["XX", "ZZ"]), 0.3),
        random_clifford(2, 1),
    ):
        assert Operator(unitary(convert(holding(gate)))).equiv(Operator(holding(gate)))


def test_every_standard_gate():
    for name, gate in library.get_standard_gate_name_mapping().items():
        if isinstance(gate, Gate):
            circuit = holding(gate.base_class(*(0.37, -1.9, 2.6, 0.81)[: len(gate.params)]))
            np.testing.assert_allclose(
                unitary(convert(circuit)), Operator(circuit).data, atol=1e-14, err_msg=name
            )


@pytest.mark.parametrize(
    "make",
    [
        lambda: custom(name="cx"), lambda: custom().control(1, ctrl_state=0, annotated=False), lambda: custom().inverse(annotated=True),
        lambda: custom().control(2, ctrl_state=1, annotated=True).power(-2, annotated=True),
        lambda: library.HGate().power(0.3, annotated=True), lambda: library.CXGate(ctrl_state=0),
        lambda: library.CUGate(1, 2, 3, 4, ctrl_state=0), lambda: library.CUGate(1, 2, 3, 4).control(1, annotated=False),
        lambda: library.MCXGate(3, ctrl_state=5), lambda: library.MCPhaseGate(0.3, 2), lambda: library.QFTGate(3),
        lambda: library.UnitaryGate(random_unitary(2, seed=1)), lambda: library.PermutationGate([2, 0, 1]),
        lambda: library.UnitaryGate(random_unitary(2, seed=1)).control(2, annotated=False),
        lambda: library.DiagonalGate([1, 1, 1j, -1, 1, -1j, -1, 1]), lambda: library.MCMTGate(library.HGate(), 1, 2),
        lambda: library.StatePreparation([0.6j, -0.8]), lambda: library.StatePreparation([0.6j, -0.8]).inverse(),
        lambda: library.StatePreparation("+1r"), lambda: library.PauliGate("XYZ"), OnlyAMatrix,
    ],
)  # fmt: skip
def test_other_gates(make):
    circuit = holding(make())
    np.testing.assert_allclose(unitary(convert(circuit)), Operator(circuit).data, atol=1e-12)


def test_the_global_phase_is_the_first_gate_and_controls_are_not_decomposed():
    circuit = QuantumCircuit(5, global_phase=0.5)
    circuit.mcx([0, 1, 2, 3], 4)
    assert convert(circuit).digest() == sb.Circuit(5).gphase(0.5).mcx(range(4), 4).digest()


def parameterised():
    circuit = QuantumCircuit(3, global_phase=A / 2)
    for angle in (2 - A, 3 / B, 2**A, A**B, (A * B).sin() - B.exp() / A, abs(A - B).log(), -A, (A - B).sign(),
                  A.arctan() + B.cos() * A.arccos(), (A + 1) / (B - 3), (A.tan() - 1) ** 3, B - A.arcsin()):  # fmt: skip
        circuit.ry(angle, 0)
        circuit.h(0)
    circuit.append(custom(A + B).control(1, annotated=False), [0, 1, 2])
    return circuit


def test_parameter_expressions():
    circuit = parameterised()
    bound = circuit.assign_parameters([0.3, 1.7])
    ours = convert(circuit, [0.3, 1.7])
    for each in (ours, convert(bound)):
        np.testing.assert_allclose(unitary(each), Operator(bound).data, atol=1e-12)
    assert convert(circuit, {A: 0.3, "b": 1.7}).digest() == ours.digest()
    traced = sb.compile(lambda row: sb.simulate(convert(circuit, row), "c128").words)
    assert sb.digest(traced(np.array([0.3, 1.7]))) == sb.simulate(ours, "c128").digest()


def test_a_vector_of_parameters():
    vector, circuit = ParameterVector("v", 2), QuantumCircuit(1)
    circuit.u(vector[1], vector[0], 0, 0)
    for inputs in ({vector: [1, 2]}, {"v": sb.asarray([1, 2])}, {"v[0]": 1, vector[1]: 2}):
        assert convert(circuit, inputs).digest() == sb.Circuit(1).u(2, 1, 0, 0).digest()


@pytest.mark.parametrize(
    "mistake, message",
    [
        (
            lambda: convert(holding(library.UnitaryGate(np.eye(4)))),
            r"unitary on 2 qubits(?s:.*)decompose it once.*save",
        ),
        (lambda: convert(holding(library.StatePreparation([0.5] * 4))), "decompose it once"),
        (lambda: convert(holding(Gate("mine", 1, []))), "opaque instruction mine"),
        (lambda: convert(parameterised()), "needs a value for a, b"),
        (lambda: convert(parameterised(), [1]), r"row of 2 values, got shape \(1,\)"),
        (lambda: convert(parameterised(), {"c": 1}), "no input 'c'"),
        (lambda: convert(parameterised(), [1, "x"]), "real number"),
        (lambda: convert("h q;"), "expected a QuantumCircuit"),
    ],
)
def test_refusals(mistake, message):
    with pytest.raises(sb.Error, match=message) as caught:
        mistake()
    assert caught.value.where.file == __file__


def test_a_missing_extra_gives_the_install_hint():
    code = "import sys; sys.modules['qiskit'] = None; import samebits.qiskit"
    assert (
        install_hint("qiskit")
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def with_control_flow():
    q, c, d = QuantumRegister(3), ClassicalRegister(2, "c"), ClassicalRegister(9, "d")
    circuit = QuantumCircuit(q, c, d)
    circuit.h([0, 1])
    circuit.measure([0, 1], c)
    with circuit.switch(c) as case:
        with case(0, 3):
            circuit.ry(1.0, 2)
        with case(case.DEFAULT):
            circuit.x(2)
    with circuit.if_test(expr.logic_or(expr.equal(expr.bit_not(c), 1), c[0])) as else_:
        circuit.measure(2, d[8])
    with else_:
        circuit.initialize([0.6, 0.8], 2)
    with circuit.for_loop(range(1, 4)) as i:
        circuit.rx(i * 0.4, 2)
    with circuit.while_loop((c[0], 1)):
        circuit.h(0)
        circuit.measure(0, c[0])
    with circuit.for_loop([1, 2]) as i:
        circuit.ry(i / 2, 0)
        circuit.measure(0, d[1])
        with circuit.if_test((d[1], 1)):
            circuit.break_loop()
    circuit.measure(2, d[0])
    return circuit


def test_control_flow_agrees_with_aer():
    circuit = with_control_flow()
    ours = convert(circuit)
    assert_alike(sb.sample(ours, 4000), aer_counts(circuit, 4000))
    assert sb.Circuit.from_qasm(ours.to_qasm()).digest() == ours.digest()


def test_variables_wrap_as_their_types_say():
    given = expr.Var.new("given", types.Uint(4))
    circuit = QuantumCircuit(QuantumRegister(1), out := ClassicalRegister(4), inputs=[given])
    total = circuit.add_var("total", expr.add(given, 9))
    with circuit.if_test(expr.less(expr.add(given, 9), 5)):
        circuit.store(out, expr.shift_left(total, 1))
    circuit.store(expr.index(out, 0), expr.index(expr.bit_not(total), 3))
    assert sb.sample(convert(circuit, {"given": 10}), 1) == {"0111": 1}


def test_the_sampler_has_the_form_of_qiskits():
    circuit = QuantumCircuit(
        QuantumRegister(3), ClassicalRegister(2, "x"), ClassicalRegister(11, "y")
    )
    circuit.rx(np.pi * A, 0)
    circuit.rx(np.pi * B, [1, 2])
    circuit.measure([0, 1, 2], [1, 2, 12])
    bound = circuit.assign_parameters([1, 0])
    pubs = [(circuit, np.indices((2, 3)).T % 2), (circuit, {B: [0, 1], A: [1, 1]}, 3), bound]
    ours, theirs = (
        kind(default_shots=5).run(pubs).result() for kind in (Sampler, StatevectorSampler)
    )
    assert len(ours) == 3 and ours.metadata["version"] == 2
    for a, b in zip(ours, theirs):
        assert a.data.shape == b.data.shape and dict(a.data.items()) == dict(b.data.items())
        assert a.metadata.items() >= b.metadata.items()


def test_any_entry_can_be_replayed_alone():
    static = QuantumCircuit(2)
    static.ry(A, [0, 1])
    static.measure_all()
    result = (
        Sampler(seed=7)
        .run([with_control_flow(), (static, [[[1.0], [1.0]]] * 2)], shots=99)
        .result()
    )
    message = b"samebits entry 1" + b"".join(k.to_bytes(8, "little") for k in (7, 1, 2))
    seed = int.from_bytes(blake3(message).digest()[:8], "little")
    assert seed == entry_seed(7, 1, 2) == result[1].metadata["seeds"][1, 0]
    assert result[1].data.meas.get_counts((1, 0)) == sb.sample(convert(static, [1.0]), 99, seed)
    assert len({tuple(result[1].data.meas.get_bitstrings(at)) for at in np.ndindex(2, 2)}) == 4
    keys = map(" ".join, zip(result[0].data.d.get_bitstrings(), result[0].data.c.get_bitstrings()))
    assert Counter(keys) == sb.sample(convert(with_control_flow()), 99, entry_seed(7, 0))


def test_a_job_with_no_seed_records_the_one_it_drew():
    circuit = QuantumCircuit(4)
    circuit.h(range(4))
    circuit.measure_all()
    for sampler in (Sampler(), Sampler(seed=np.random.default_rng(0))):
        first, second = (sampler.run([circuit]).result() for _ in range(2))
        again = Sampler(seed=first.metadata["seed"]).run([circuit]).result()
        assert again[0].data.meas == first[0].data.meas != second[0].data.meas
