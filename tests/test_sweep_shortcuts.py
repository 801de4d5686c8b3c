"""Steps that share a pass, and the zeros that are left out, against the interpreter."""

import sys

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree import processors
from samebits.codegen.iree.sweep_table import FIELDS, STAGE_FIELDS, encode
from samebits.codegen.program import Target
from samebits.frontend import memo
from samebits.ir.formats import FORMATS, one
from samebits.ir.plan import TURN, Tiling
from samebits.ir.recipe.rewrite import rewrite
from samebits.passes.exact.planner import plan_sweeps
from samebits.runtime.devices import open_device
from tests.helpers import assert_same_bits, python


def assert_like_the_interpreter(circuit, format, device, initial=0, optimize=0):
    expected = sb.simulate(circuit, format, "interpreter", initial, optimize).words
    assert_same_bits(sb.simulate(circuit, format, device, initial, optimize).words, expected)


def turns(qubits):
    """On every qubit, a rotation whose lead exchanges the amplitudes, and one whose does not."""
    circuit = sb.Circuit(qubits)
    for theta in (0.9, 2.7, 0.4, 1.1):
        for qubit in range(qubits):
            circuit.u(theta, 0.3 + qubit, 1.7, qubit)
        for qubit in range(qubits - 1):
            circuit.cz(qubit, qubit + 1)
    return circuit


def parities(qubits):
    """Runs of diagonals of odd and even lengths, on lanes, the stage, the tile and beyond."""
    rng, circuit = np.random.default_rng(0), sb.Circuit(qubits).u(1, 2, 3, range(qubits))
    for length in (1, 2, 3, 4, 9):
        for _ in range(length):
            a, b = rng.permutation(qubits)[:2]
            circuit.rzz(rng.uniform(0, 6), a, b)
        circuit.rz(0.2 * length, length % qubits).crz(0.5, 0, qubits - 1).rx(0.4, 1)
    return circuit


@pytest.mark.parametrize("format", ["c64", "c128"])
@pytest.mark.parametrize("qubits", [2, 7])
def test_turns(qubits, format, device):
    gates = rewrite(turns(qubits).storage.table(qubits), FORMATS[format]).gates
    steps = plan_sweeps(gates, Tiling(15, 6, 11, 6, turns=1), 0).steps
    assert (steps["form"] == TURN).sum() == 3 * qubits
    assert_like_the_interpreter(turns(qubits), format, device, optimize=1)


def test_turns_and_twins_in_the_widest_vectors(monkeypatch):
    cpu = open_device("cpu")
    own = processors.PROCESSORS[cpu.target.arch]
    monkeypatch.setitem(processors.PROCESSORS, "test", own._replace(vector_bytes=64))
    monkeypatch.setattr(cpu, "target", Target("iree", "test"))
    monkeypatch.setattr(memo, "_slot", lambda structure: [])
    assert_like_the_interpreter(turns(7), "c64", "cpu", optimize=1)
    assert_like_the_interpreter(parities(12), "q30", "cpu")


@pytest.mark.parametrize("qubits", [3, 16])
def test_diagonals_in_a_row(qubits, format, device):
    assert_like_the_interpreter(parities(qubits), format, device)


def test_diagonals_pair_up_from_the_start_of_their_run():
    circuit = sb.Circuit(4).rz(1, [0, 1, 2]).h(0).rz(1, 0).crz(1, 1, 0).rz(1, [0, 1])
    plan = plan_sweeps(circuit.storage.table(4), Tiling(15, 6, 11, 6), 0)
    table, _ = encode(plan, 3, False)
    twins = table[len(STAGE_FIELDS) :].reshape(-1, len(FIELDS))[:, FIELDS.index("twin")]
    assert (twins // len(FIELDS)).tolist() == [1, -1, 0, 0, 0, 0, 1, -1]


@pytest.mark.parametrize("index", [0, 31, 2**11 + 37, 2**16 - 1])
def test_one_small_word_among_zeros(index, format, device):
    """Wherever it lies it is found, and the place that it leaves is cleared."""
    words = np.zeros((2**16, 2), FORMATS[format])
    words[index, 1] = 1 if format == "q30" else np.finfo(words.dtype).smallest_subnormal
    circuit = sb.Circuit(16).x([15, 12, 6]).y(3)
    expected = np.zeros_like(words)
    expected[index ^ 0b1001000001001000, 0] = words[index, 1] * (1 if index & 8 else -1)
    assert_same_bits(sb.simulate(circuit, format, device, words).words, expected)


def test_a_negative_zero_that_a_gate_makes_is_not_stored(device):
    words = np.zeros((2**12, 2), np.float32)
    words[5, 0] = one(words.dtype)
    assert_like_the_interpreter(sb.Circuit(12).z(range(12)).rz(2.5, 3), "c64", device, words)


@pytest.mark.parametrize("qubits", [3, 5])
def test_a_short_state_keeps_to_its_own_words(qubits):
    """Its tile is longer than it is, and in a batch the next state lies there."""

    def words(angle):
        return sb.simulate(sb.Circuit(qubits).u(angle, 2, 3, range(qubits)), "c64").words

    angles = np.array([0.5, 1.5, 2.5])
    on_cpu, expected = (
        sb.vmap(words)(sb.asarray(angles, device=name)) for name in ("cpu", "interpreter")
    )
    assert_same_bits(on_cpu, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_pages_of_zeros_take_no_memory():
    script = """
import samebits as sb
circuit = sb.Circuit(27).h(26)
for qubit in range(26):
    circuit.cx(26, qubit)
state = sb.simulate(circuit, "c64", "cpu")
assert state.words[2**27 - 1].tolist() == state.words[0].tolist() != [0, 0]
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10)
"""
    assert int(python("-c", script).stdout) < 512
