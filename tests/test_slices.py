"""A slice of a value is what the interpreter has there, and a sampled check raises no false alarm."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings

import samebits as sb
from samebits.frontend.graph import record
from samebits.ir import ops
from samebits.ir.builder import main_of
from samebits.ir.dialects.control import handed_on
from samebits.ir.reference.interpreter import Interpreter
from samebits.ir.types import canonical
from samebits.runtime.checks import budget, levels, records
from samebits.runtime.checks.slices import Slicer
from tests.helpers import assert_same_bits
from tests.programs import programs


def few(count):
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@pytest.fixture
def always_sampled(monkeypatch):
    monkeypatch.setattr(records, "load", lambda key: None)
    monkeypatch.setattr(records, "store", lambda key, coverage: None)
    monkeypatch.setattr(levels.Checked, "_is_small", lambda *_: False)
    # What is covered must not depend on this machine's speed.
    monkeypatch.setattr(budget, "_ALWAYS_ALLOWED", 0.3)


@pytest.fixture
def sliced_too(monkeypatch):
    """Every module that the interpreter runs is also computed in slices."""
    modules, random, compared = {}, np.random.default_rng(0), []
    start, call = Interpreter.__init__, Interpreter.__call__

    def remember(self, module):
        modules[id(self)] = module
        start(self, module)

    def compare(self, arguments):
        results, block = call(self, arguments), main_of(modules[id(self)]).body.block
        readers = {
            value: lambda index, data=data: data.reshape(-1)[... if index is None else index]
            for value, data in zip(block.args, arguments)
        }
        for value, whole in zip(handed_on(block), results):
            for count in (1, 3, 9) if whole.size else ():
                index = random.integers(whole.size, size=count)
                # Neither has left samebits, so their NaNs are not yet the one that users see.
                sliced = Slicer(readers).at(value, index).copy()
                assert_same_bits(canonical(sliced), canonical(whole.reshape(-1)[index]))
                compared.append(value)
        return results

    monkeypatch.setattr(Interpreter, "__init__", remember)
    monkeypatch.setattr(Interpreter, "__call__", compare)
    yield
    assert compared


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_slices_of_random_programs(sliced_too):
    @few(100)
    @given(programs())
    def agree(program):
        sb.compile(lambda *inputs: program(*inputs), device="interpreter")(*program.arguments())

    agree()


def walk(table, lanes):
    def step(k, state):
        return (state * 3 + k.astype(np.uint32)) ^ table[state % len(table)]

    return sb.fori_loop(0, 20, step, lanes)


def recurrent(weights, rows):
    def step(hidden, row):
        doubled = sb.cond(
            row[0] > 0.5,
            lambda: sb.fori_loop(0, 2, lambda k, h: h @ weights, hidden),
            lambda: hidden,
        )
        return doubled @ weights + row, doubled.sum()

    return sb.scan(step, rows[0], rows, reverse=True)


LOOPS = [
    (walk, np.arange(7, 500, dtype=np.uint32), np.arange(100, dtype=np.uint32)),
    (recurrent, np.linspace(-0.3, 0.3, 400).reshape(20, 20), np.linspace(1, 0, 120).reshape(6, 20)),
]


def test_slices_of_loops_and_circuits(sliced_too):
    def circuit(angles):
        c = sb.Circuit(6).h(0).h(5).cx(0, 3).rzz(angles[0], 3, 5).swap(0, 1).crx(angles[1], 1, 4)
        return sb.simulate(c, "c64", initial=2).words

    def weighted_sum(angles):
        def main(state, paulis, weights):
            return sb.Array(record(ops.PAULI_SUM, state.node, paulis.node, weights.node))

        return main(
            circuit(angles), sb.asarray([[1, 1], [3, 3], [7, 15], [4, 8]]), angles.repeat(2)
        )

    angles = np.array([0.3, 1.1])
    cases = [
        (circuit, angles),
        (sb.vmap(circuit), np.outer(angles, angles)),
        (weighted_sum, angles),
    ]
    for function, *arguments in [*LOOPS, *cases]:
        sb.compile(function, device="interpreter")(*arguments)


@pytest.mark.parametrize("case", LOOPS, ids=["lanes", "bodies"])
def test_loops_are_sampled(case, always_sampled):
    function, *arguments = case
    result = sb.compile(function, device="cpu")(*arguments)
    coverage = (result if function is walk else result[0]).evidence.coverage
    assert coverage["method"] == "sampled" and coverage["arrays_checked"] >= (
        1 if function is walk else 3
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_random_programs_pass_a_sampled_check(always_sampled):
    @few(60)
    @given(programs())
    def agree(program):
        compiled = sb.compile(lambda *inputs: program(*inputs), device="cpu")
        assert compiled(*program.arguments())[0].evidence.coverage["method"] == "sampled"

    agree()


def energy(angles, format="c64", qubits=15):
    circuit = sb.Circuit(qubits)
    for qubit in range(qubits):
        circuit.ry(angles[qubit], qubit).rz(angles[qubit] * 2, qubit).cx(
            qubit, (qubit + 3) % qubits
        )
    state = sb.simulate(circuit.swap(0, 2), format)
    return state.expectation({"Z0 Y4": 1.0, f"X{qubits - 1}": 0.5, "Y1 Y2 Y3": 0.2}), state


def test_readouts_batches_and_gradients_are_sampled(device, always_sampled):
    def readouts(angles):
        value, state = energy(angles, "q30")
        return value, state.sample(500, seed=3)

    angles = np.linspace(0.1, 3, 45).reshape(3, 15)
    gradient = sb.grad(lambda angles: energy(angles)[0])
    for function, argument in (
        (readouts, angles[0]),
        (sb.vmap(lambda row: (gradient(row),)), angles),
    ):
        checked, plain = (
            sb.compile(function, device=device, check=level)(argument)
            for level in ("spot", "probe")
        )
        coverage = checked[0].evidence.coverage
        assert coverage["gates_scanned"] == coverage["gates"] and coverage["gates_replayed"] > 0
        assert coverage["arrays_checked"] >= coverage["arrays"] / 2
        for ours, theirs in zip(checked, plain):
            assert_same_bits(ours, theirs)


def test_a_failed_check_is_not_taken_for_a_mismatch(device, always_sampled):
    @sb.compile(device=device)
    def shots(words):
        return sb.simulate(sb.Circuit(12), "q30", initial=words).sample(99, seed=2)

    with pytest.raises(sb.OutOfRangeError, match="weight"):
        shots(np.full((1 << 12, 2), 2**31 - 1, np.int32))
