"""Programs on aie:emulated give the interpreter's bytes, or are refused."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass

import samebits as sb
from samebits.ir.builder import IRBuilder, replace
from samebits.ir.dialects.array import ConstantOp
from samebits.ir.dialects.kernel import SweepOp
from samebits.runtime import certificates, devices
from tests.conftest import present
from tests.emitted import emitted
from tests.helpers import VECTORS, assert_same_bits, operands, random_circuit


@pytest.fixture(scope="session", params=["aie:emulated", "aie"])
def npu(request):
    return present(request.param)


@pytest.mark.parametrize("entry", VECTORS["circuits"], ids=["bell", "small", "long"])
def test_known_answers(entry, npu):
    state, known = sb.simulate(sb.Circuit.from_qasm(entry["qasm"]), "q30", npu), entry["q30"]
    assert (state.device, state.digest()) == (npu, known["digest"])
    assert state.sample(12, seed=7).tolist() == known["sample(12, seed=7)"]
    assert float(state.expectation({"X0 Y1": 1.0})).hex() == known["X0 Y1"]


def test_the_known_dynamic_circuit(npu):
    known = VECTORS["dynamic"]
    circuit = sb.Circuit.from_qasm(known["qasm"])
    assert sb.sample(circuit, known["shots"], known["seed"], "q30", npu) == known["counts"]


@pytest.mark.parametrize("qubits, gates", [(1, 40), (5, 80), (7, 80), (11, 60), (14, 30)])
def test_random_circuits(qubits, gates, npu):
    circuit = random_circuit(qubits, gates, seed=qubits)
    expected = sb.simulate(circuit, device="interpreter")
    assert_same_bits(sb.simulate(circuit, device=npu).words, expected.words)


def test_a_recipe(npu):
    circuit = random_circuit(7, 40, seed=3)
    found, expected = (sb.simulate(circuit, device=x, optimize=1) for x in (npu, "interpreter"))
    assert_same_bits(found.words, expected.words)


def test_a_state_that_takes_several_runs_of_npu1_gets_a_spot_check(monkeypatch):
    from samebits.runtime.checks import levels, records

    monkeypatch.setattr(records, "load", lambda key: None)
    monkeypatch.setattr(levels.Checked, "_is_small", lambda self, budget: False)
    circuit = sb.Circuit(16)
    for qubit in range(16):
        circuit.rx(qubit + 0.3, qubit).cx(qubit, (qubit + 7) % 16)
    state = sb.simulate(circuit, device="aie:emulated-npu1")
    assert state.digest() == sb.simulate(circuit, device="interpreter").digest()
    coverage = state.evidence.coverage
    assert coverage["gates_scanned"] == 32 and coverage["gates_replayed"] and coverage["words"]
    assert state.evidence.provenance == "emulated"
    with pytest.raises(sb.MismatchError) as caught:
        sb.simulate(circuit, device="aie:emulated-npu1+rounding")
    assert caught.value.culprit == "aie:emulated-npu1+rounding"


def test_the_record_says_what_the_host_did(npu):
    circuit = random_circuit(7, 20, seed=1)
    state, expected = (sb.simulate(circuit, device=name) for name in (npu, "interpreter"))
    moving, matrices, norm = state.evidence.host_work
    assert "positions" in moving and "gate matrices" in matrices and "norm" in norm
    for read in (
        lambda state: state.expectation({"X0 Z6": 0.5, "Y3": -2.0, "Z5 X6": 1.0}),
        lambda state: state.sample(50, seed=3),
        lambda state: state.probabilities(),
        lambda state: state.amplitudes,
    ):
        assert_same_bits(result := read(state), read(expected))
        assert [work.split(":")[0] for work in result.evidence.host_work] == [
            moving,
            "reading the state",
        ]
    assert sb.compile(lambda x: x + 1, device=npu)(np.arange(4)).evidence.host_work == (moving,)


def test_a_batch_with_traced_angles(npu):
    def energy(theta):
        circuit = sb.Circuit(7).ry(2 * theta[0], 0).cx(0, 6).rzz(theta[1], 6, 2).rx(theta[1], 2)
        return sb.simulate(circuit).expectation({"Z6 Y2": 0.5, "X0": 1.5})

    angles = np.random.default_rng(0).uniform(-3, 3, (3, 2))
    found, expected = (sb.compile(sb.vmap(energy), device=x)(angles) for x in (npu, "interpreter"))
    assert_same_bits(found, expected)
    assert len(found.evidence.host_work) == 4


@pytest.mark.parametrize(
    "scales, gate",
    [([1.4, 1.4, 1.4], 4), ([1.0, 2.0], 3), ([-2.0, -1.0], 3), ([-2.0, 0.5, 1.9], None)],
)
def test_range_errors(scales, gate, npu):
    circuit = sb.Circuit(8).x(7).x(2)
    for scale in scales:
        circuit.gate([[1, 0], [0, scale]], 7, controls=(2,))
    outcomes = []
    for name in (npu, "interpreter"):
        try:
            outcomes.append((None, sb.simulate(circuit, device=name).digest()))
        except sb.OutOfRangeError as error:
            outcomes.append((error.gate, str(error)))
    assert outcomes[0] == outcomes[1] and outcomes[0][0] == gate


def on_vectors(a, b):
    wide = (a.astype(np.int64) * b + (1 << 29)) >> 30
    picked = np.where((a < b) ^ (a == 7) | (a >= 0) & (b != 2), a * b - (b >> 3), -a ^ b)
    return wide, picked, np.minimum(a, b) | np.maximum(a, b) & 255, a <= b


def on_scalars(a, b):
    return a // b, sb.mulhi(a, b), (a << 3).astype(np.int8), np.bitwise_count(b), a > b


def integers(*shape, dtype=np.int32):
    return np.random.default_rng(0).integers(0, 1 << 63, shape).astype(dtype)


ARRAY_CASES = {
    "vectors": (on_vectors, *operands(np.dtype(np.int32), 2, 20_000)),
    "int64": (on_scalars, *operands(np.dtype(np.int64), 2)),
    "sums": (lambda x: (x.sum(1), x.sum(0), x.T), integers(3, 1500, dtype=np.uint8)),
    "matmul": (lambda a, b: a @ b, integers(9, 260), integers(260, 3)),
    "indices": (lambda x, i: x.at[i].add(x[i[::-1]]), integers(5), np.array([4, 0, 4])),
}


@pytest.mark.parametrize("case", ARRAY_CASES)
def test_arrays(case, npu):
    function, *arguments = ARRAY_CASES[case]
    found, expected = (sb.compile(function, device=x)(*arguments) for x in (npu, "interpreter"))
    for pair in zip(*(x if isinstance(x, tuple) else [x] for x in (found, expected)), strict=True):
        assert_same_bits(*pair)


def test_a_bad_index_raises(npu):
    function, x, _ = ARRAY_CASES["indices"]
    with pytest.raises(IndexError, match="5"):
        sb.compile(function, device=npu)(x, np.array([4, 5, 4]))


def test_int32_work_has_a_vector_form_and_long_work_is_cut():
    x = integers(4)
    assert "aie::mul(" in emitted(on_vectors, "aie", x, x)["kernel.cc"].split("HAS_VECTOR")[1]

    def long(x):
        return list(itertools.accumulate(range(100), lambda y, k: y * x + k, initial=x))[-1]

    assert sb.compile(long).lower(x, target="aie").stages["kernel"].count("aie.call") == 3
    assert_same_bits(sb.compile(long, device="aie:emulated")(x), long(x))


def test_floats_are_refused_by_name(npu):
    def scaled(x):
        return x * x

    with pytest.raises(sb.UnsupportedError, match="aie cannot run mul on float32") as caught:
        sb.compile(scaled, device=npu)(np.ones(4, np.float32))
    assert caught.value.where[:2] == (__file__, scaled.__code__.co_firstlineno + 1)
    assert caught.value.hint.startswith("it can run on interpreter, cpu, cuda")
    with pytest.raises(sb.UnsupportedError, match="cannot run circuit.apply on float32"):
        sb.simulate(sb.Circuit(1).h(0), "c64", npu)
    # The host does a circuit's chores, and nothing that a user adds to them.
    with pytest.raises(sb.UnsupportedError, match="cannot run sqrt on float64"):
        sb.eval(sb.sqrt(sb.simulate(sb.Circuit(1).h(0), "q30", npu).probabilities()))


@dataclass(frozen=True)
class Truncate(ModulePass):
    """Wrong: it takes the rounding out of a sweep's row."""

    name = "truncate"

    def apply(self, ctx, op):
        for sweep in [inner for inner in op.walk() if isinstance(inner, SweepOp)]:
            for inner in list(sweep.bodies["row"].ops):
                if isinstance(inner, ConstantOp) and inner.value == 1 << 29:
                    replace(
                        inner, [IRBuilder.ahead_of(inner).constant(77, inner.type.dtype).handle]
                    )


def test_a_pass_that_edits_the_row_changes_the_kernel():
    circuit = sb.Circuit(2).rx(0.3, 0).ry(0.4, 1).rx(0.5, 1)
    pipeline = sb.default_pipeline().insert(Truncate(), after="sweeps")
    stock, edited = (emitted(circuit, "aie", pipeline=x)["kernel.cc"] for x in (None, pipeline))
    assert "0x20000000u" in stock and "splat(536870912)" in stock
    assert "0x4du" in edited and "splat(77)" in edited and "536870912" not in edited
    found = certificates.outcomes(present("aie:emulated"), pipeline, groups=["q30"])
    assert any(one.failure for one in found)


def test_the_q30_cases_of_the_certificate(npu):
    outcomes = list(certificates.outcomes(npu, groups=["q30"]))
    assert len(outcomes) == 7 and all(one.digest and not one.failure for one in outcomes)


@pytest.mark.slow
def test_the_whole_certificate(npu):
    certificate = sb.certify(npu)
    assert certificate.ok and len(certificate["host_work"]) == 4
    assert all(
        name.startswith(("c64", "c128", "complex")) or "float" in name
        for name in certificate.refused
    )


@pytest.mark.parametrize("kind", ["rounding", "last-term", "control"])
def test_a_mutant_fails_its_certificate(kind, npu):
    assert any(one.failure for one in certificates.outcomes(f"{npu}+{kind}", groups=["q30"]))


def test_the_probe_refuses_the_last_mutant(npu):
    assert len(devices.mutants_of(npu)) == 4
    with pytest.raises(sb.MismatchError, match="failed its probe: int32"):
        sb.certify(f"{npu}+shift")
