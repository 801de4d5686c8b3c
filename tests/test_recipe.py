"""`optimize=1`: the same state but for rounding, and the same bits for ever."""

import math
from collections import Counter

import numpy as np
import pytest

import samebits as sb
from benchmarks.workloads import WORKLOADS, to_circuit
from samebits.ir.formats import FORMATS
from samebits.ir.gates import KINDS
from samebits.ir.recipe.rewrite import rewrite
from tests.frozen import FROZEN
from tests.helpers import assert_same_bits, random_circuit

ONE_QUBIT = "x y z h s sdg t tdg sx sxdg id rx ry rz p u".split()
TWO_QUBIT = "cx cx cx cz cy ch swap cp crz crx rzz".split()
ANGLES = {"rx": 1, "ry": 1, "rz": 1, "p": 1, "u": 3, "cp": 1, "crz": 1, "crx": 1, "rzz": 1}


def mixed(qubits, count, seed, angle=None):
    """Runs of every sort. It uses no generator of NumPy's, as its digests are frozen."""

    def draw(limit):
        nonlocal seed
        seed = (seed * 6364136223846793005 + 1442695040888963407) % 2**64
        return (seed >> 33) % limit

    circuit = sb.Circuit(qubits)
    for _ in range(count):
        first = draw(qubits)
        operands = [first] if draw(4) else [first, (first + 1 + draw(qubits - 1)) % qubits]
        names = TWO_QUBIT if operands[1:] else ONE_QUBIT
        name = names[draw(len(names))]
        angles = [(angle or float)(draw(6284) / 1000) for _ in range(ANGLES.get(name, 0))]
        getattr(circuit, name)(*angles, *operands)
    return circuit


def amplitudes(circuit, format, **options):
    return np.asarray(sb.simulate(circuit, format, "interpreter", **options).amplitudes)


def kinds(circuit, format="c64"):
    gates = rewrite(circuit.storage.table(circuit.num_qubits), FORMATS[format]).gates
    names = (
        "c" * int(mask).bit_count() + KINDS[k].name for k, mask in zip(gates.kinds, gates.controls)
    )
    return list(names)


@pytest.mark.parametrize("seed", range(12))
def test_the_state_is_the_same_but_for_rounding(seed):
    circuit = mixed(2 + seed % 4, 150, seed) if seed % 3 else random_circuit(4, 60, seed)
    written = amplitudes(circuit, format="c128", initial=1)
    for format, tolerance in (("c128", 1e-13), ("c64", 2e-6), ("q30", 2e-7)):
        rewritten = amplitudes(circuit, format=format, initial=1, optimize=1)
        assert np.linalg.norm(rewritten - written) < tolerance


@pytest.mark.parametrize("step", [math.pi, math.pi / 2, 1e-170])
def test_no_angle_is_special(step, format):
    circuit = mixed(3, 200, 5, lambda angle: int(angle) * step)
    error = amplitudes(circuit, format=format, optimize=1) - amplitudes(circuit, format="c128")
    assert np.linalg.norm(error) < 2e-6


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_error_is_within_twice_that_of_the_circuit_as_written(name):
    circuit = to_circuit(WORKLOADS[name](8), 8)
    exact = amplitudes(circuit, format="c128")
    for format in ("c64", "q30"):
        written, rewritten = (
            amplitudes(circuit, format=format, optimize=k) - exact for k in (0, 1)
        )
        assert np.linalg.norm(rewritten) <= 2 * np.linalg.norm(written)


def test_what_is_merged():
    circuit = sb.Circuit
    assert kinds(circuit(2).x(0).x(0).cz(0, 1).cz(1, 0).cx(0, 1).cx(0, 1)) == []
    assert kinds(circuit(1).h(0).t(0).sx(0).ry(1, 0)) == ["merged"]
    assert kinds(circuit(1).h(0).ry(1, 0)) == ["ry"]
    assert Counter(kinds(circuit(2).rzz(1, 0, 1).cp(2, 1, 0).t(0))) == {"scale": 1, "p": 2, "cp": 1}
    around = circuit(2).u(1, 2, 3, 1).cx(0, 1).sx(1)
    assert kinds(around) == ["scale", "lead", "shear", "cz", "merged"]
    assert kinds(around, "q30") == ["scale", "p", "ry", "cz", "merged"]


def test_the_bits_are_frozen(any_device, format):
    """The wide circuit is cut into tiles, and has more shears than one scale serves."""
    for name, circuit in (("small", mixed(4, 200, 1)), ("wide", mixed(15, 1600, 2))):
        if any_device != "interpreter" or name == "small":
            assert (
                sb.simulate(circuit, format, any_device, optimize=1).digest()
                == FROZEN["recipe 1"][name][format]
            )


@pytest.mark.slow
def test_the_interpreter_gives_the_wide_digest(format):
    state = sb.simulate(mixed(15, 1600, 2), format, "interpreter", optimize=1)
    assert state.digest() == FROZEN["recipe 1"]["wide"][format]


def test_traced_angles_batches_and_gradients(any_device):
    def state(scale, optimize=1):
        return sb.simulate(mixed(3, 40, 3, lambda angle: angle * scale), "c64", optimize=optimize)

    def both(scale):
        return state(scale).words, sb.grad(lambda s: state(s).expectation("Z0 X1"))(scale)

    scales = np.array([0.5, -1.25])
    words, slopes = sb.compile(sb.vmap(both), device=any_device)(scales)
    for row, scale in enumerate(scales.tolist()):
        assert_same_bits(words[row], state(scale).words)
        assert_same_bits(slopes[row], both(scale)[1])
        assert (
            abs(
                slopes[row].item()
                - sb.grad(lambda s: state(s, 0).expectation("Z0 X1"))(scale).item()
            )
            < 1e-5
        )


def test_a_long_circuit_stays_in_range(device):
    circuit = sb.Circuit(2)
    for _ in range(300):
        circuit.u(math.pi / 2, 1, 2, 0).cz(0, 1).u(math.pi / 2, 2, 1, 1).cz(0, 1)
    state = sb.simulate(circuit, "c64", device, optimize=1)
    assert abs(state.probabilities().sum().item() - 1) < 1e-4


def test_errors_count_the_gates_as_written(any_device):
    circuit = sb.Circuit(2).h(0).h(0).t(0).gate([[1.5, 0], [0, 1]], 1).gate([[1.5, 0], [0, 1]], 1)
    with pytest.raises(sb.OutOfRangeError, match="gate 4") as caught:
        sb.simulate(circuit, "q30", any_device, optimize=1)
    assert caught.value.gate == 4


def test_each_stretch_of_a_dynamic_circuit_is_rewritten_alone():
    first = mixed(3, 30, 4)
    wider = sb.Circuit.from_qasm(first.to_qasm().replace("[3]", "[4]", 1))
    circuit = sb.Circuit.from_qasm(wider.to_qasm() + "bit m;\nm = measure q[3];\nx q[3];\n")
    state = sb.simulate(circuit, "c64", "interpreter", optimize=1, seed=0)
    assert state.digest() != sb.simulate(circuit, "c64", "interpreter", seed=0).digest()
    alone = amplitudes(wider, format="c64", optimize=1)[:8]
    assert np.allclose(np.asarray(state.amplitudes)[8:], alone / np.linalg.norm(alone), atol=1e-7)
