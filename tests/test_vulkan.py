"""Programs on vulkan give the interpreter's bytes, or are refused. In CI it is Mesa's lavapipe."""

import numpy as np
import pytest

import samebits as sb
from samebits.runtime import certificates, devices
from samebits.runtime.drivers.gpu import adapters
from tests.helpers import VECTORS, assert_same_bits, operands, random_circuit

slow = pytest.mark.slow
FORMATS = ["q30", pytest.param("c64", marks=slow)]


@pytest.fixture(scope="module")
def vulkan():
    """Other tests must find it unopened, or `verify` would take it in."""
    try:
        yield devices.open_device("vulkan")
    except sb.UnavailableError as error:
        pytest.skip(error.message)
    del devices._opened["vulkan"]


@pytest.fixture
def lavapipe(vulkan):
    if "llvmpipe" not in vulkan.description:
        pytest.skip("needs hardware: no GPU, so that vulkan is lavapipe")
    return vulkan


def agree(function, *args):
    found, expected = (sb.compile(function, device=x)(*args) for x in ("vulkan", "interpreter"))
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.evidence.device == "vulkan"
        assert_same_bits(ours, theirs)


@pytest.mark.parametrize("format", FORMATS)
def test_known_answers(format, vulkan):
    for entry in VECTORS["circuits"]:
        state = sb.simulate(sb.Circuit.from_qasm(entry["qasm"]), format, "vulkan")
        assert (state.device, state.digest()) == ("vulkan", entry[format]["digest"])


@slow
@pytest.mark.parametrize("format", ["q30", "c64"])
def test_known_readouts(format, vulkan):
    for entry in VECTORS["circuits"]:
        state = sb.simulate(sb.Circuit.from_qasm(entry["qasm"]), format, "vulkan")
        assert state.sample(12, seed=7).tolist() == entry[format]["sample(12, seed=7)"]
        assert float(state.expectation({"X0 Y1": 1.0})).hex() == entry[format]["X0 Y1"]


@slow
def test_the_known_dynamic_circuit(vulkan):
    known = VECTORS["dynamic"]
    circuit = sb.Circuit.from_qasm(known["qasm"])
    assert sb.sample(circuit, known["shots"], known["seed"], "q30", "vulkan") == known["counts"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "qubits, optimize", [(1, 0), (12, 0), (14, 0), pytest.param(7, 1, marks=slow)]
)
def test_random_circuits(qubits, optimize, format, vulkan):
    circuit = random_circuit(qubits, 60, seed=qubits)
    found, expected = (
        sb.simulate(circuit, format, name, optimize=optimize) for name in ("vulkan", "interpreter")
    )
    assert_same_bits(found.words, expected.words)
    assert found.evidence.provenance == vulkan.provenance
    assert any("gate matrices" in work for work in found.evidence.host_work)


@pytest.mark.parametrize(
    "scales, gate", [([1.4, 1.4, 1.4], 4), ([1.0, 2.0], 3), ([-2.0, 0.5, 1.9], None)]
)
def test_range_errors(scales, gate, vulkan):
    circuit = sb.Circuit(8).x(7).x(2)
    for scale in scales:
        circuit.gate([[1, 0], [0, scale]], 7, controls=(2,))
    outcomes = []
    for name in ("vulkan", "interpreter"):
        try:
            outcomes.append((None, sb.simulate(circuit, device=name).digest()))
        except sb.OutOfRangeError as error:
            outcomes.append((error.gate, str(error)))
    assert outcomes[0] == outcomes[1] and outcomes[0][0] == gate


@pytest.mark.parametrize("mutant", [None, pytest.param("vulkan+rounding", marks=slow)])
def test_a_spot_check_replays_windows(mutant, vulkan, monkeypatch):
    from samebits.runtime.checks import levels, records

    monkeypatch.setattr(records, "load", lambda key: None)
    monkeypatch.setattr(levels.Checked, "_is_small", lambda self, budget: False)
    circuit = sb.Circuit(17)
    for qubit in range(17):
        circuit.rx(qubit + 0.3, qubit).cx(qubit, (qubit + 7) % 17)
    state = sb.simulate(circuit, device="vulkan")
    assert state.digest() == sb.simulate(circuit, device="interpreter").digest()
    coverage = state.evidence.coverage
    assert coverage["gates_scanned"] == 34 and coverage["gates_replayed"] and coverage["words"]
    if mutant:
        with pytest.raises(sb.MismatchError) as caught:
            sb.simulate(circuit, device=mutant)
        assert caught.value.culprit == mutant


@slow
def test_a_batch_with_traced_angles(vulkan):
    def energy(theta):
        circuit = sb.Circuit(12).ry(2 * theta[0], 0).cx(0, 11).rzz(theta[1], 11, 2).rx(theta[1], 2)
        return (sb.simulate(circuit).expectation({"Z11 Y2": 0.5, "X0": 1.5}),)

    agree(sb.vmap(energy), np.random.default_rng(0).uniform(-3, 3, (3, 2)))


def test_arrays(vulkan):
    rng = np.random.default_rng(0)
    x, small = rng.normal(size=(3, 700)).astype(np.float32), rng.integers(-99, 99, 700, np.int8)
    agree(lambda x, k: (x.sum(axis=1), x @ x.T, (k > 90).any(), k % 7), x * 2.0**-70, small)


def test_constant_zeros_and_infinities_are_not_folded(vulkan):
    x = np.array([-0.0, 0.0, -1.0, np.inf, np.nan, 1e-45], np.float32)
    agree(lambda x: (x + 0.0, x * 0.0, 0.0 - x, 0.0 / x, x * np.inf, x - x, x / x), x)


@slow
def test_float32_on_every_triple_of_edge_values_and_near_ties(vulkan):
    def arithmetic(a, b, c):
        return a + b, a * b, a / b, sb.sqrt(a), sb.fma(a, b, c), sb.rint(a), sb.minimum(a, b)

    # Short significands make many ties, and a tiny addend must break them.
    rng, count = np.random.default_rng(1), 1 << 18
    a, b, c = np.ldexp(
        rng.integers(-1 << 13, 1 << 13, (3, count)), rng.integers(-90, 55, (3, count))
    )
    edges = operands(np.dtype(np.float32), 3)
    agree(arithmetic, *(np.append(x.astype(np.float32), y) for x, y in zip((a, b, c), edges)))


def test_empty_arrays(vulkan):
    agree(lambda x: (x + 1, x.sum()), np.zeros((0, 3), np.int32))


def test_an_index_out_of_range(vulkan):
    with pytest.raises(IndexError, match="12"):
        sb.compile(lambda x, k: x[k], device="vulkan")(np.arange(5), np.array([1, 12]))


def test_reading_parts_of_a_buffer(vulkan):
    data = np.arange(5 << 20, dtype=np.int32)
    buffer = vulkan.duplicate(vulkan.upload(data))
    assert_same_bits(buffer.read(12).view(np.int32), data[3:])
    for index in ([7, len(data) - 1, 0], [9, 5, 6]):
        assert buffer.take(np.array(index), 4).view(np.int32).tolist() == index


def test_lavapipe_is_emulated_and_auto_never_picks_it(lavapipe):
    assert lavapipe.provenance == "emulated"
    assert not [name for name in devices.auto_names(True) if name.startswith("vulkan")]


def test_lavapipe_is_surveyed(lavapipe):
    adapter = adapters.find_adapter(0)
    assert (adapter.is_able, adapter.has_float64, adapter.most_threads) == (True, True, 1024)


def test_a_driver_without_float64_is_given_no_shader_that_has_it(vulkan, monkeypatch):
    lacking = adapters.find_adapter(0)._replace(has_float64=False)
    monkeypatch.setattr(adapters, "find_adapter", lambda number: lacking)
    monkeypatch.setattr(devices, "_drivers", {})
    monkeypatch.setattr(devices, "_opened", {})
    withheld = devices.open_device("vulkan").withheld
    assert [*withheld] == ["float32", "float64"] and "has no float64" in withheld["float32"]
    bell = sb.Circuit(2).h(0).cx(0, 1)
    here, expected = (sb.simulate(bell, device=name) for name in ("vulkan", "interpreter"))
    assert here.digest() == expected.digest()


def test_lavapipe_has_no_true_float64_fma(lavapipe):
    assert list(lavapipe.withheld) == ["float64"]
    with pytest.raises(sb.UnsupportedError, match="offer float64, because .* fma") as caught:
        sb.compile(lambda x: x + x, device="vulkan")(np.ones(3))
    assert caught.value.where.file == __file__ and "needed by: add" in caught.value.message
    assert caught.value.hint.startswith("it can run on interpreter, cpu, cuda")
    with pytest.raises(sb.UnsupportedError, match="does not offer float64"):
        sb.simulate(sb.Circuit(2).h(0), "c128", "vulkan").digest()


def test_lavapipe_refuses_what_is_beyond_it(lavapipe):
    add_up = sb.compile(lambda x, k: x.at[k].add(1), device="vulkan", check="probe")
    with pytest.raises(sb.UnsupportedError, match="long loop"):
        add_up(np.zeros(1, np.int32), np.zeros(70_000, np.int32))
    with pytest.raises(sb.TooLargeError, match="largest buffer"):
        lavapipe.allocate(129 << 20)


def test_a_circuit_gradient_is_refused(vulkan):
    def energy(theta):
        return sb.simulate(sb.Circuit(1).ry(theta, 0), "c64").expectation({"Z0": 1.0})

    with pytest.raises(sb.UnsupportedError, match="float64|overlaps"):
        sb.compile(sb.grad(energy), device="vulkan")(np.float64(0.3))


@slow
def test_certify(vulkan):
    certificate = certificates.certify("vulkan")
    certificate.verify()
    assert all("float64" in reason for reason in certificate.refused.values())
    assert {"q30 every gate", "c64 every gate", "float32 fma"} <= certificate["cases"].keys()


@slow
@pytest.mark.parametrize("mutant", devices.mutants_of("vulkan"))
def test_each_mutant_fails(mutant, vulkan):
    """The probe finds those that get arrays wrong, and the corpus's circuits find the others."""
    try:
        failures = [one.failure for one in certificates.outcomes(mutant, groups=["q30"])]
    except sb.MismatchError as error:
        assert "failed its probe" in str(error)
    else:
        assert any(failures)
