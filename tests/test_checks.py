"""The levels of checking, and what a mismatch says."""

import json
import runpy
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from xdsl.passes import ModulePass

import samebits as sb
from samebits.ir import ops
from samebits.ir.builder import rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.dialects.kernel import SweepOp
from samebits.ir.gates import CODES
from samebits.ir.value import call
from samebits.runtime.checks import budget, records
from samebits.runtime.devices import is_card
from tests.helpers import assert_same_bits, random_circuit, samebits


@pytest.fixture(autouse=True)
def no_records(monkeypatch):
    """Binaries stay cached between test runs, but every first run is checked."""
    kept = {}
    monkeypatch.setattr(records, "load", kept.get)
    monkeypatch.setattr(records, "store", kept.__setitem__)


@pytest.fixture
def sampled(monkeypatch):
    """A slow build earns no time for a whole comparison, and a slow machine loses none."""
    monkeypatch.setattr(budget, "_SHARE", 0)
    monkeypatch.setattr(budget.time, "thread_time", lambda: 0.0)


@dataclass(frozen=True)
class SubtractsInstead(ModulePass):
    name = "subtracts-instead"

    def apply(self, ctx, op):
        def rule(inner, builder):
            if isinstance(inner, MapOp) and inner.fn == "maximum":
                return call("sub", *map(builder.wrap, inner.args))

        rewrite(op, rule)


@dataclass(frozen=True)
class Harmless(ModulePass):
    name = "harmless"

    def apply(self, ctx, op):
        pass


@dataclass(frozen=True)
class EditsGates(ModulePass):
    name = "edits-gates"
    dropped: tuple[int, ...]

    def apply(self, ctx, op):
        for inner in op.walk():
            if isinstance(inner, ApplyOp):
                gates = inner.param("gates")
                kinds = gates.kinds.copy()
                kinds[list(self.dropped)] = CODES["id"]
                inner.set_param("gates", replace(gates, kinds=kinds))


@dataclass(frozen=True)
class ExchangesSteps(ModulePass):
    name = "exchanges-steps"

    def apply(self, ctx, op):
        for inner in op.walk():
            if isinstance(inner, SweepOp) and len(inner.plan.steps) > 1:
                steps = inner.plan.steps.copy()
                steps[[0, 1]] = steps[[1, 0]]
                inner.set_param("plan", replace(inner.plan, steps=steps))


def with_pass(step, after="expand"):
    return sb.default_pipeline().insert(Harmless(), after="expand").insert(step, after=after)


def layer(x):
    y = x * x + 1
    z = np.maximum(y, x)  # the faulty line
    return (z * 3).sum(axis=-1)


def layers(qubits, depth=3):
    circuit, angles = sb.Circuit(qubits), np.random.default_rng(1).uniform(0, 3, (depth, qubits))
    for row in angles:
        for qubit, angle in enumerate(row):
            circuit.ry(angle, qubit)
        for qubit in range(qubits - 1):
            circuit.cx(qubit, qubit + 1)
    return circuit


def test_each_level_leaves_its_record(device):
    x = np.arange(6, dtype=np.float32)
    for level, method in (("probe", "none"), ("spot", "whole"), ("full", "whole")):
        f = sb.compile(lambda x: x * x + 1, device=device, check=level)
        first, second = f(x).evidence, f(x).evidence
        assert (first.device, first.check, first.coverage["method"]) == (device, level, method)
        assert first.coverage.get("words", 6) == 6
        assert (first.coverage.get("cited"), second.coverage.get("cited")) == (
            (False, True) if level == "spot" else (None, None)
        )
    # The record outlives the function.
    assert sb.compile(lambda x: x * x + 1, device=device)(x).evidence.coverage["cited"]
    with sb.checking("full"):
        assert (sb.asarray(x, device=device) * 2).evidence.check == "full"
    with pytest.raises(sb.TraceError, match="no level of checking called 'some'"):
        sb.compile(layer, check="some")


def test_records_are_kept_on_disk_by_program_and_binary(monkeypatch, tmp_path):
    monkeypatch.undo()
    x, options = np.arange(6, dtype=np.float32), {"device": "cuda:emulated"}
    sb.compile(lambda x: np.maximum(x, 2), **options)(x)
    assert sb.compile(lambda x: np.maximum(x, 2), **options)(x).evidence.coverage["cited"]
    with pytest.raises(sb.MismatchError):
        sb.compile(lambda x: np.maximum(x, 2), pipeline=with_pass(SubtractsInstead()), **options)(x)


def test_only_full_sees_a_difference_in_a_later_call():
    options = {"device": "cpu", "pipeline": with_pass(SubtractsInstead())}
    spot, full = (
        sb.compile(lambda x, y: np.maximum(x, y), check=level, **options)
        for level in ("spot", "full")
    )
    for f in (spot, full):
        assert f(np.ones(3), np.zeros(3)).tolist() == [1, 1, 1]
    assert spot(np.ones(3), np.ones(3)).tolist() == [0, 0, 0]
    with pytest.raises(sb.MismatchError):
        full(np.ones(3), np.ones(3))


@pytest.mark.parametrize("shape", [(2, 5), (64, 70_001)], ids=["small", "large"])
def test_a_mismatch_names_the_op_the_line_and_the_pass(shape, sampled, capsys, monkeypatch):
    x = np.full(shape, 2, np.float32)
    f = sb.compile(layer, device="cpu", pipeline=with_pass(SubtractsInstead()))
    with pytest.raises(sb.MismatchError) as caught:
        f(x)
    error = caught.value
    assert (error.op, error.culprit, error.device) == ("maximum", "subtracts-instead", "cpu")
    assert (error.expected, error.actual, len(error.index)) == ("0x40a00000", "0x40400000", 2)
    assert "# the faulty line" in str(error) and "the pass subtracts-instead" in str(error)

    assert error.reproducer.stat().st_size < 4096
    for device, status in (("cpu", 1), ("interpreter", 0)):
        monkeypatch.setattr(sys, "argv", ["reproducer", device])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(error.reproducer))
        assert ended.value.code == status
    assert "0x40400000 on cpu, but 0x40a00000" in capsys.readouterr().out


def test_slices_cover_every_kind_of_op(device, sampled):
    def program(x, w, rows, key):
        y = np.cumsum(x[:, :300], axis=1) @ w + sb.random.uniform(key, (2000, 3), np.float32)
        padded = np.pad(x[::-2, 5:], 3)
        counts = sb.zeros((50, 3), np.float32).at[rows % 50].add(y[rows])
        return y, padded, counts, np.argsort(x[:64], axis=1), x.sum(), (x * x).max(axis=0)

    random = np.random.default_rng(0)
    x, w = random.random((2000, 1001), np.float32), random.random((300, 3), np.float32)
    results = sb.compile(program, device=device)(
        x, w, random.integers(0, 2000, 90), sb.random.key(1)
    )
    coverage = results[0].evidence.coverage
    assert coverage["method"] == "sampled" and coverage["words"] > 500
    assert coverage["arrays_checked"] >= coverage["arrays"] * 0.7


def test_windows_of_a_large_circuit_leave_the_bits_alone(device, format, sampled):
    circuit = random_circuit(17, 600, seed=5)
    state = sb.simulate(circuit, format, device)
    coverage = state.evidence.coverage
    assert coverage["method"] == "sampled" and coverage["gates_replayed"] > 0
    assert coverage["gates_scanned"] == coverage["gates"] == len(circuit)
    assert_same_bits(state.words, sb.simulate(circuit, format, device, check="probe").words)


@pytest.mark.parametrize("qubits", [4, 18])
def test_a_dropped_gate_is_named(qubits, sampled):
    gate = 2 * qubits
    report = sb.verify(
        layers(qubits), devices="cpu", check="spot", pipeline=with_pass(EditsGates((gate,)))
    )
    (error,) = report.mismatches
    assert not report.ok and (error.gate, error.op, error.culprit) == (gate, "ry", "edits-gates")
    assert f"gate {gate} (ry)" in str(report) and error.where.file == __file__


def test_a_gate_that_a_pass_chooses_by_its_position_is_named():
    @dataclass(frozen=True)
    class DropsTheMiddle(ModulePass):
        name = "drops-the-middle"

        def apply(self, ctx, op):
            for inner in op.walk():
                if isinstance(inner, ApplyOp):
                    EditsGates((len(inner.param("gates")) // 2,)).apply(ctx, inner)

    report = sb.verify(layers(3, 8), devices="cpu", pipeline=with_pass(DropsTheMiddle()))
    (error,) = report.mismatches
    assert (error.gate, error.op, error.culprit) == (20, "ry", "drops-the-middle")
    assert error.expected != error.actual


def test_an_exact_rewrite_of_a_large_circuit_passes(sampled):
    circuit = layers(18)
    circuit.cx(3, 4).cx(3, 4).rx(0.3, 4)
    pipeline = with_pass(EditsGates((len(circuit) - 3, len(circuit) - 2)))
    report = sb.verify(circuit, devices="cpu", check="spot", pipeline=pipeline)
    assert report.ok and report.verdicts[0].evidence.coverage["gates_scanned"] == len(circuit)


def test_the_scan_sees_two_steps_exchanged(sampled):
    circuit = layers(18, 1)
    start = sb.simulate(circuit, device="cpu", check="probe")
    pipeline = with_pass(ExchangesSteps(), after="sweeps")
    report = sb.verify(circuit, initial=start, devices="cpu", check="spot", pipeline=pipeline)
    (error,) = report.mismatches
    assert (error.gate, error.culprit) == (0, "exchanges-steps") and error.expected != error.actual


def test_a_failure_that_only_the_interpreter_has_is_a_mismatch():
    @dataclass(frozen=True)
    class DropsChecks(ModulePass):
        name = "drops-checks"

        def apply(self, ctx, op):
            def rule(inner, builder):
                if inner.definition is ops.CHECK:
                    return builder.constant(0, inner.type.dtype).broadcast(inner.type.shape)

            rewrite(op, rule)

    f = sb.compile(lambda x, i: x[i], device="cpu", pipeline=with_pass(DropsChecks()))
    with pytest.raises(sb.MismatchError, match="the interpreter fails here, but cpu does not"):
        f(np.ones(3), np.array([7]))


def test_verify_keeps_donated_arguments_and_refuses_bad_input():
    x = sb.asarray(np.arange(4.0))
    report = sb.verify(sb.compile(lambda x: x + 1, donate="x"), x, devices=["cpu", "cuda:emulated"])
    assert report.ok and x.tolist() == [0, 1, 2, 3]
    assert {verdict.digests for verdict in report.verdicts} == {(sb.digest(np.arange(1.0, 5)),)}
    assert "cuda:emulated: the same bits (emulated" in str(report)
    for bad in (
        lambda: sb.verify(3),
        lambda: sb.verify(layer, x, devices=[]),
        lambda: sb.verify(layers(2), shot=3),
        lambda: sb.verify(layers(2), check="probe"),
        lambda: sb.verify(lambda x: None, x, devices="cpu"),
        lambda: sb.verify(layers(2), pipeline=Harmless()),
        lambda: sb.compile(layer, pipeline=[Harmless()]),
    ):
        with pytest.raises(sb.TraceError):
            bad()


def test_verify_under_auto_does_not_compare_the_interpreter_with_itself():
    (verdict,) = sb.verify(layers(2), devices="auto").verdicts
    assert verdict.evidence.coverage["method"] == "whole"
    assert verdict.device == verdict.evidence.device != "interpreter"


def test_the_command_verifies():
    done = samebits("verify", "examples/grover.qasm", "--device", "cpu", "--json")
    (verdict,) = json.loads(done.stdout)["devices"]
    assert done.returncode == 0 and verdict["coverage"]["method"] == "whole"
    done = samebits("verify", "examples/grover.qasm", "--device", "cpu+rounding")
    assert done.returncode == 1 and "MISMATCH" in done.stdout


def test_a_fused_row_is_sampled(device, sampled):
    x = np.random.default_rng(0).random((512, 4096), np.float32)
    coverage = sb.compile(lambda x: sb.softmax(x, axis=1), device=device)(x).evidence.coverage
    assert coverage["arrays_checked"] == coverage["arrays"] and coverage["words"] >= 64


def test_a_few_words_of_a_large_array_on_a_card_do_not_bring_it_all(device, sampled):
    if not is_card(device):
        pytest.skip(f"needs hardware: {device} has no memory of its own")
    x = sb.asarray(np.zeros(1 << 26, np.float32), device=device)
    coverage = sb.compile(lambda x, i: x[i])(x, np.arange(5)).evidence.coverage
    assert coverage["method"] == "sampled" and coverage["words"] >= 5
