"""Circuits under vmap and grad: accuracy on the interpreter, and its bytes on every device."""

import functools
import random

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.cuda import nvrtc
from samebits.frontend.circuit.library import STANDARD
from samebits.frontend.graph import count_uses, list_graph
from samebits.frontend.modules import to_module
from samebits.ir.value import evaluate
from samebits.passes.pipeline import Pipeline, run_passes
from samebits.runtime import lowering
from tests.conftest import COMPILED
from tests.helpers import assert_same_bits, random_circuit, random_unitary

WITH_ANGLES = [
    name for name, gate in STANDARD.items() if gate.parameters and hasattr(sb.Circuit, name)
]
OTHER_BATCHES = [("q30", 1), ("c64", 1), ("c64", 7), ("c128", 4), ("c128", 15)]
pytestmark = pytest.mark.usefixtures("on_interpreter")


def angles(*shape):
    return np.asarray(sb.random.uniform(sb.random.key(5), shape, minval=-3.0, maxval=3.0))


def hamiltonian(qubits):
    rng, terms = random.Random(qubits), [("I", 0.25)]
    for _ in range(5):
        chosen = rng.sample(range(qubits), min(qubits, rng.randint(1, 3)))
        terms.append((" ".join(rng.choice("XYZ") + str(q) for q in chosen), rng.random() - 0.5))
    return [*terms, (f"Y{qubits - 1}", 1.5)]


def mixed(theta, qubits):
    """A traced gate of each form on each of a few qubits, with controls near and far."""
    circuit, each = sb.Circuit(qubits).ry(0.7, range(qubits)), iter(theta[k % 7] for k in range(99))
    for q in sorted({0, 2 % qubits, qubits // 2, qubits - 1}):
        other = (q + qubits // 2) % qubits
        circuit.rx(next(each), q).u(next(each), 0.3, next(each), q).ry(2 * next(each), q)
        circuit.rz(next(each), q).t(q)
        if other != q:
            circuit.rzz(next(each), other, q).cry(next(each), other, q).cp(next(each), q, other)
            circuit.cz(q, other).swap(q, other).crz(next(each), other, q)
    return circuit.gphase(next(each))


def energy(theta, qubits, format="c128", device=None):
    return sb.simulate(mixed(theta, qubits), format, device).expectation(hamiltonian(qubits))


def differences(function, x, step=1e-6):
    moves = np.eye(x.size).reshape(-1, *x.shape) * step
    values = np.asarray(sb.vmap(function)(np.concatenate([x + moves, x - moves])))
    return ((values[: x.size] - values[x.size :]) / (2 * step)).reshape(x.shape)


def assert_matches_differences(function, x):
    found = np.asarray(sb.grad(function)(x))
    assert np.abs(found).max() > 1e-3
    np.testing.assert_allclose(found, differences(function, x), atol=2e-8, rtol=0)


def test_every_gate_against_finite_differences():
    count = sum(STANDARD[name].parameters for name in WITH_ANGLES)

    def function(theta):
        circuit, each, rng = random_circuit(3, 6, seed=0), iter(theta), random.Random(0)
        for name in WITH_ANGLES:
            gate = STANDARD[name]
            own = [next(each) for _ in range(gate.parameters)]
            getattr(circuit, name)(*own, *rng.sample(range(3), gate.qubits))
            circuit.gate(random_unitary(rng), rng.randrange(3))
        return sb.simulate(circuit, "c128").expectation(hamiltonian(3))

    assert_matches_differences(function, angles(count))


@pytest.mark.parametrize("format, tolerance", [("c64", 2e-6), ("c128", 1e-14)])
def test_the_parameter_shift_rule(format, tolerance):
    def function(theta, format):
        circuit = sb.Circuit(4)
        for layer in theta:
            for q in range(4):
                circuit.ry(layer[q][0], q).rz(layer[q][1], q).rx(layer[q][2], q)
            circuit.cz([0, 1, 2], [1, 2, 3])
        return sb.simulate(circuit, format).expectation(hamiltonian(4))

    theta = angles(2, 4, 3)
    shifted = differences(lambda x: function(x, "c128"), theta, np.pi / 2) * (np.pi / 2)
    np.testing.assert_allclose(sb.grad(function)(theta, format), shifted, atol=tolerance, rtol=0)


READERS = {
    "probabilities": lambda state, x: sb.sum(state.probabilities() * sb.arange(4.0)),
    "amplitudes": lambda state, x: sb.imag(state.amplitudes[1] * (2 + 1j) + state.amplitudes[2]),
    "words": lambda state, x: sb.sum(state.words**3),
    "coefficients": lambda state, x: state.expectation({"X0": x[0] * x[1], "Z1": x[2], "Y1": 2}),
    "two": lambda state, x: state.expectation("X0 Y1") * state.expectation("Z0"),
    "chained": lambda state, x: sb.simulate(mixed(x * x, 2), "c128", initial=state).words[3, 1],
}


@pytest.mark.parametrize("reader", READERS)
def test_through_each_way_of_reading(reader):
    def function(x):
        return READERS[reader](sb.simulate(mixed(x, 2), "c128"), x)

    assert_matches_differences(function, angles(7))


@pytest.mark.parametrize("circuit", [sb.Circuit(2), random_circuit(2, 9, seed=2)])
def test_by_an_initial_state(circuit):
    def function(words):
        return sb.simulate(circuit, "c128", initial=words).expectation(hamiltonian(2))

    assert_matches_differences(function, angles(4, 2) / 5)


def documented_gradient(theta, target, word):
    """Of the expectation of 3 * Y0 after h, t, then ry, rx, rz: from the docs' rule alone."""
    circuit = sb.Circuit(1).h(0).t(0).ry(theta[0], 0).rx(theta[1], 0).rz(theta[2], 0)
    state = np.asarray(sb.simulate(circuit, target).words)

    def fma(a, b, c):
        return float(evaluate("fma", *map(np.array, map(float, (a, b, c)))))

    def dot(a, b):
        return round(fma(a[1], b[1], float(a[0]) * float(b[0])) * 2.0**60)

    def turned(z):
        return np.array([-z[1], z[0]])

    cotangent = (6.0 * np.array([-turned(state[1]), turned(state[0])], float)).astype(word) / 8
    gradient = []
    for name, angle in zip(("rz", "rx", "ry"), theta[::-1]):
        c, s = (float(evaluate(fn, np.array(angle / 2))) for fn in ("cos", "sin"))
        m, slopes = (
            {"rx": [c, 0, 0, -s, 0, -s, c, 0], "ry": [c, 0, -s, 0, s, 0, c, 0]}.get(
                name, [c, -s, 0, 0, 0, 0, c, s]
            )
            for c, s in ((c, s), (-s / 2, c / 2))
        )
        d = [dot(cotangent[k], turned(state[k])) * 2.0**-60 * (name == "rz") for k in (0, 1)]
        x = sum(dot(cotangent[k], turned(state[1 - k])) for k in (0, 1)) * 2.0**-61 * (name == "rx")
        y = (dot(cotangent[1], state[0]) - dot(cotangent[0], state[1])) * 2.0**-61 * (name == "ry")
        entries, terms = np.reshape(m, (2, 2, 2)), []
        for row, column, part in np.ndindex(2, 2, 2):
            own, other = entries[row, column], entries[1 - row, column]
            first = fma(x, turned(other)[part], d[row] * turned(own)[part])
            terms.append(fma(y if row else -y, other[part], first) * 8 * slopes[len(terms)])
        while len(terms) > 1:
            terms = [a + b for a, b in zip(terms[::2], terms[1::2])]
        gradient.insert(0, terms[0])
        undo = getattr(sb.Circuit(1), name)(-angle, 0)
        state, cotangent = (
            np.asarray(sb.simulate(undo, target, initial=words).words)
            for words in (state, cotangent)
        )
    return np.array(gradient)


@pytest.mark.parametrize("format, word", [("c64", np.float32), ("c128", np.float64)])
def test_the_documented_rule_gives_the_bits(format, word):
    def function(theta):
        circuit = sb.Circuit(1).h(0).t(0).ry(theta[0], 0).rx(theta[1], 0).rz(theta[2], 0)
        return sb.simulate(circuit, format).expectation({"Y0": 3.0})

    for theta in angles(4, 3):
        assert_same_bits(sb.grad(function)(theta), documented_gradient(theta, format, word))


def test_other_traced_angles_change_no_bit():
    theta = angles(7)
    whole = np.asarray(sb.grad(energy)(theta, 3, "c64"))
    for k in (0, 3, 6):
        alone = sb.grad(lambda x, k=k: energy([*theta[:k], x, *theta[k + 1 :]], 3, "c64"))(theta[k])
        assert_same_bits(alone, whole[k])


def test_uses_of_one_angle_add_from_the_last_gate():
    def function(own):
        circuit = sb.Circuit(2)
        for k, angle in enumerate(own):
            circuit.ry(angle if k % 3 else 3 * angle, k % 2).crx(0.4, k % 2, 1 - k % 2)
        return sb.simulate(circuit, "c128").expectation("Z0 X1")

    terms = np.asarray(sb.grad(function)(np.full(12, 0.3)))
    expected = functools.reduce(np.add, terms[::-1])
    assert expected != functools.reduce(np.add, terms)
    assert_same_bits(sb.grad(lambda x: function([x] * 12))(0.3), expected)
    assert_same_bits(
        sb.grad(lambda x: function([x[1] for _ in range(12)]))(np.full(2, 0.3))[1], expected
    )


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900, 0.0, np.inf, np.nan])
def test_a_cotangent_of_any_size(scale):
    theta = angles(7)
    found = np.asarray(sb.grad(lambda x: scale * energy(x, 2))(theta))
    if np.isfinite(scale):
        assert_same_bits(found, np.asarray(sb.grad(energy)(theta, 2)) * scale + 0.0)
    else:
        assert np.isnan(found).all()


def test_what_has_no_gradient_is_refused():
    def stretched(x):
        circuit = sb.Circuit(1).ry(x, 0).gate([[1, 0], [0, 0.5]], 0)
        return sb.simulate(circuit, "c64").expectation("Z0")

    def rounded(x):
        return sb.simulate(sb.Circuit(1).h(0).u(x, 1e17, 1.0, 0), "c64").expectation("Z0")

    for reader in READERS.keys() - {"words", "chained"}:
        with pytest.raises(sb.UnsupportedError, match="q30") as caught:
            sb.grad(lambda x, r=reader: READERS[r](sb.simulate(mixed(x, 2)), x))(angles(7))
        assert caught.value.where.file == __file__
    with pytest.raises(sb.UnsupportedError, match="gate 1 is not unitary"):
        sb.grad(stretched)(0.3)
    with pytest.raises(sb.UnsupportedError, match="gate 1 is not unitary"):
        sb.eval(sb.grad(rounded)(0.3))
    with pytest.raises(sb.UnsupportedError, match="second derivative"):
        sb.grad(lambda x: sb.grad(energy)(x, 2)[0])(angles(7))
    with pytest.raises(sb.OutOfRangeError, match="weight"):
        heavy = np.full((4, 2), 5.0)
        sb.eval(
            sb.grad(lambda x: sb.simulate(mixed(x, 2), "c128", initial=heavy).words[0, 0])(
                angles(7)
            )
        )


def test_a_q30_state_may_have_differentiated_coefficients():
    state = sb.simulate(sb.Circuit(1).ry(0.4, 0))
    assert_same_bits(sb.grad(lambda c: state.expectation({"X0": c}))(2.0), state.expectation("X0"))


def readings(theta, qubits, format, seed=3):
    state = sb.simulate(mixed(theta, qubits), format)
    return state.words, state.expectation(hamiltonian(qubits)), state.sample(9, seed=seed)


def test_vmap_gives_the_bytes_of_constants(format):
    theta = angles(2, 2, 7)
    found = sb.vmap(sb.vmap(lambda x: readings(x, 3, format)))(theta)
    for index in np.ndindex(2, 2):
        for batch, alone in zip(found, readings(theta[index].tolist(), 3, format)):
            assert_same_bits(batch[index], alone)


@pytest.mark.parametrize("fixed_gates", [0, 40])
def test_traced_angles_have_the_bits_of_constants(fixed_gates):
    """Sines go by gate where most gates have angles, and otherwise by angle."""

    def function(x):
        circuit = sb.Circuit(1).u(x[0], x[1], x[2], 0).p(x[3], 0).rx(x[0], 0).u(x[3], x[2], x[1], 0)
        return sb.simulate(circuit.sx([0] * fixed_gates), "c128").words

    theta = angles(2, 4)
    assert_same_bits(sb.vmap(function)(theta), [function(x.tolist()) for x in theta])


def test_vmap_over_basis_states_and_seeds(format):
    def function(index, seed):
        state = sb.simulate(random_circuit(3, 8, seed=0), format, initial=index)
        return state.words, state.sample(20, seed=seed)

    indices, seeds = np.array([7, 0, 2], np.int8), np.array([5, 2**64 - 1], np.uint64)
    found = sb.vmap(sb.vmap(function, (0, None)), (None, 0))(indices, seeds)
    for i, j in np.ndindex(2, 3):
        for batch, alone in zip(found, function(int(indices[j]), int(seeds[i]))):
            assert_same_bits(batch[i, j], alone)
    with pytest.raises(IndexError, match="from 0 to 7, got 8"):
        sb.eval(sb.vmap(function, (0, None))(indices + 1, 0))


def from_words(theta, words):
    state = sb.simulate(mixed(theta, 2), "c64", initial=words)
    return state.expectation(hamiltonian(2))


@pytest.mark.parametrize("outer, inner", [((0, None), (None, 0)), ((None, 0), (0, None))])
def test_vmap_over_angles_and_over_states(outer, inner):
    theta, words = angles(2, 7), (angles(3, 4, 2) / 5).astype(np.float32)
    both = sb.value_and_grad(from_words, argnums=(0, 1))
    values, gradients = sb.vmap(sb.vmap(both, inner), outer)(theta, words)
    for i, j in np.ndindex(2, 3):
        index, (value, own) = (i, j) if outer[0] == 0 else (j, i), both(theta[i], words[j])
        for batch, alone in zip((values, *gradients), (value, *own)):
            assert_same_bits(batch[index], alone)


def test_grad_of_vmap():
    words = angles(3, 4, 2) / 5

    def loss(theta):
        def shared(first):
            return sb.simulate(mixed(theta, 2), "c128", initial=first).expectation("Z0")

        def own(x):
            return energy(theta * x, 2)

        return sb.sum(sb.vmap(shared)(words) ** 2) + sb.sum(sb.vmap(own)(angles(3) / 3))

    assert_matches_differences(loss, angles(7))


def test_the_program_does_not_grow_with_the_gates():
    def ops(layers):
        def function(theta):
            circuit = sb.Circuit(3)
            for layer, q in np.ndindex(layers, 3):
                circuit.ry(theta[layer][q][0], q).rzz(2 * theta[layer, q, 1], q, (q + 1) % 3)
            return sb.simulate(circuit, "c64").expectation("Z0")

        return len(count_uses([sb.grad(function)(angles(layers, 3, 2).astype(np.float32)).node]))

    assert ops(50) == ops(2) < 100


def everything(theta, words, format):
    """States that fill a warp; and states smaller than any vector, which share their angles."""
    if format == "c128":
        return sb.value_and_grad(energy)(theta[0], 8, format)
    return sb.vmap(sb.value_and_grad(from_words, (0, 1)), (None, 0))(theta[0], words)


def flat(tree):
    return [x for part in tree for x in flat(part)] if isinstance(tree, tuple | list) else [tree]


@functools.cache
def gradient_cases(format, device):
    words = (angles(5, 4, 2) / 5).astype(np.float32)
    return flat(
        sb.compile(everything, device=device, static=("format",))(angles(3, 7), words, format)
    )


FROZEN = {
    "c64": "fa91e85810f8660e93f7b7f3ac158df0e2a7f0b5906c0b990269d373bf437db5",
    "c128": "e3abc908e0e46b131b3f3cff6549ddf10d6883efd87d4fa9887cd08970dafc31",
}


@pytest.mark.parametrize("format", FROZEN)
def test_gradients_are_frozen_and_equal_on_every_device(format, any_device):
    found = gradient_cases(format, any_device)
    for actual, expected in zip(found, gradient_cases(format, "interpreter"), strict=True):
        assert_same_bits(actual, expected)
    joined = np.concatenate([np.asarray(x, float).ravel() for x in found])
    assert sb.digest(joined) == FROZEN[format]


def unrolled(start, stop, body, carried):
    return functools.reduce(lambda x, k: body(k, x), range(start, stop), carried)


def descend(theta, repeat):
    """Two steps of descent, each through a chain of three simulations."""

    def evolved(x):
        def trip(_, words):
            return sb.simulate(mixed(x, 2), "c64", initial=words).words

        first = sb.simulate(sb.Circuit(2).h(0), "c64").words
        return sb.State(repeat(0, 3, trip, first)).expectation(hamiltonian(2))

    return repeat(0, 2, lambda _, x: x - 0.1 * sb.grad(evolved)(x), theta)


@pytest.mark.parametrize(
    "any_device",
    ["interpreter", *(pytest.param(name, marks=pytest.mark.slow) for name in COMPILED)],
    indirect=True,
)
def test_in_loops(any_device):
    found = sb.compile(lambda x: descend(x, sb.fori_loop), device=any_device)(angles(7))
    assert_same_bits(found, descend(sb.asarray(angles(7)), unrolled))


def wide_energy(theta):
    circuit = sb.Circuit(15).ry(0.7, [0, 3, 9]).h(14).rx(theta[0], 14).cry(theta[1], 14, 1)
    circuit.rzz(theta[2], 14, 0).ry(theta[3], range(4, 14)).cp(theta[4], 14, 13).cz(3, 14)
    circuit.crx(theta[5], 0, 12).u(theta[6], 1.0, 2.0, 14).rz(theta[0], 13).ry(theta[1], 2)
    return sb.simulate(circuit, "c64").expectation({"Y14 X9": 1.0, "Z13 X1": 0.5, "X12 Z0": 2.0})


@functools.cache
def wide_case(device):
    return sb.compile(sb.vmap(sb.value_and_grad(wide_energy)), device=device)(angles(2, 7))


def test_a_gradient_over_several_tiles(device):
    for actual, expected in zip(wide_case(device), wide_case("interpreter")):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize(
    "format, qubits",
    [("q30", 7), *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHER_BATCHES)],
)
def test_a_batch_on_each_device(format, qubits, device):
    function = sb.vmap(lambda x: readings(x, qubits, format, (x[0] * 1e9).astype(sb.int64)))

    found, expected = (
        sb.compile(function, device=on)(angles(3, 7)) for on in (device, "interpreter")
    )
    for actual, wanted in zip(flat(found), flat(expected), strict=True):
        assert_same_bits(actual, wanted)


def test_errors_in_one_entry_of_a_batch(any_device):
    def function(theta, words):
        circuit = sb.Circuit(2).x(1).gate(np.eye(2) * 1.5, 0).ry(theta, 0)
        return sb.simulate(circuit, initial=words).expectation("Z0")

    batched = sb.compile(sb.vmap(function), device=any_device)
    theta, words = np.array([0.1, 0.2, 0.3]), np.full((3, 4, 2), 1 << 28, np.int32)
    assert_same_bits(batched(theta, words), [function(*pair) for pair in zip(theta, words)])
    for entry, gate in ((3 << 29, 1), (0, None)):
        with pytest.raises(sb.OutOfRangeError) as caught:
            sb.eval(batched(theta, np.stack([words[0], words[0] * 0 + entry, words[0]])))
        assert caught.value.gate == gate
    with pytest.raises(sb.OutOfRangeError, match="entry of gate 2"):
        sb.eval(batched(np.array([0.1, 0.2, np.inf]), words))


@functools.cache
def deep_gradient():
    def function(theta, words):
        circuit = sb.Circuit(24)
        for k in range(300):
            circuit.ry(theta[k], k % 24).cz(k % 24, (k + 1) % 24)
        return sb.simulate(circuit, "c64", initial=words).expectation("X0")

    first = sb.broadcast_to(sb.asarray(2.0**-12.5, dtype=sb.float32), (1 << 24, 2))
    nodes = [x.node for x in flat(sb.value_and_grad(function, (0, 1))(angles(300), first))]
    module = to_module(list_graph(nodes, count_uses(nodes))[0])
    run_passes(module, Pipeline().semantic)
    return lowering.lower_semantic(module, lowering.target_named("cuda"), Pipeline())


def test_memory_for_three_states_at_any_depth():
    assert 2 < sum(spec.nbytes for spec in deep_gradient().schedule.buffers) / (8 << 24) < 3.1


@pytest.mark.slow
def test_nvrtc_takes_the_adjoint_kernel():
    pytest.importorskip("cuda.bindings")
    assert nvrtc.compile_source(deep_gradient().units["adjoint_c64"], "sm_90")[:4] == b"\x7fELF"
