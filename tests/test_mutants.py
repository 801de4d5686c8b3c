"""Backends and passes that are wrong on purpose. Each check has to catch them by itself."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from xdsl.passes import ModulePass

import samebits as sb
from samebits.codegen.mutants import MUTANTS
from samebits.ir import ops
from samebits.ir.builder import rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.gates import CODES
from samebits.ir.types import FLOATS
from samebits.passes.exact.simplify import known
from samebits.runtime import certificates, devices, inventory, probe

QUBITS = 20
SIZE = 1 << 22
ANGLES = np.random.default_rng(0).uniform(-3, 3, 6 * QUBITS)


def ansatz(theta):
    qubits = len(theta) // 6
    angles, circuit = iter(theta), sb.Circuit(qubits)
    for _ in range(3):
        for qubit in range(qubits):
            circuit.rx(next(angles), qubit).rz(next(angles), qubit)
        for qubit in range(qubits - 1):
            circuit.cx(qubit, qubit + 1)
    return circuit


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape or SIZE, np.float32)


def on_arrays(function, make):
    return lambda device: sb.compile(function, device=device)(make())


def hashed(h):
    h = (h ^ h >> 16) * 0x45D9F3B
    return h ^ h >> 16


PROGRAMS = {
    "q30": lambda device: sb.simulate(ansatz(ANGLES), "q30", device).words,
    "c64": lambda device: sb.simulate(ansatz(ANGLES), "c64", device).words,
    "hash": on_arrays(hashed, lambda: np.arange(SIZE, dtype=np.uint32)),
    "horner": on_arrays(lambda x: (0.3 * x + 1.1) * x - 0.7, normal),
    # About one element in forty is subnormal.
    "gaussian": on_arrays(lambda x: np.exp(-20 * x * x), normal),
    "row sums": on_arrays(lambda x: (x * x).sum(axis=1), lambda: normal(2048, 2048)),
    "total": on_arrays(lambda x: x.sum(), normal),
}
# For each mutant, the groups of the corpus and the programs that use the broken arithmetic.
USES = {
    "rounding": (["q30"], ["q30"]),
    "shift": (["integers", "q30"], ["hash", "q30"]),
    "last-term": (["q30", "c64", "c128"], ["q30", "c64"]),
    "control": (["q30", "c64", "c128"], ["q30", "c64"]),
    "contraction": (["floats"], ["horner"]),
    "flush": (["floats"], ["gaussian"]),
    "order": (["structure"], ["row sums", "total"]),
}


def matrix(column, cheap):
    return [
        pytest.param(kind, use, marks=() if (kind, use) in cheap else pytest.mark.slow)
        for kind in MUTANTS
        for use in USES[kind][column]
    ]


@pytest.fixture
def unprobed(monkeypatch):
    """The probe would refuse most mutants before any other check saw them."""
    monkeypatch.setattr(probe, "probe", lambda device: None)
    monkeypatch.setattr(devices, "_opened", dict(devices._opened))
    monkeypatch.setattr(devices, "_refusals", {})


def test_each_backend_has_every_mutant_and_none_is_listed(device):
    assert devices.mutants_of(device) == [f"{device}+{kind}" for kind in USES]
    names = [*devices.auto_names(True), *(info.name for info in sb.devices())]
    assert not any("+" in name for name in names)


@pytest.mark.parametrize("kind, group", matrix(0, {("control", "q30")}))
def test_a_mutant_fails_its_certificate(kind, group, device, unprobed):
    assert any(one.failure for one in certificates.outcomes(f"{device}+{kind}", groups=[group]))


@pytest.mark.parametrize("kind, program", matrix(1, {("contraction", "horner")}))
def test_the_default_check_catches_a_mutant(kind, program, device, unprobed):
    sb.eval(right := PROGRAMS[program](device=device))
    assert right.evidence.check == "spot" and right.evidence.coverage["method"] != "whole"
    with pytest.raises(sb.MismatchError) as caught:
        sb.eval(PROGRAMS[program](device=f"{device}+{kind}"))
    error = caught.value
    assert error.culprit == f"{device}+{kind}" and error.expected != error.actual
    assert error.where.file == __file__


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["shift", "contraction", "flush"])
def test_the_probe_refuses_broken_primitives(kind, device):
    info = inventory.describe(f"{device}+{kind}")
    assert info.status == "refused" and "for the operands 0x" in info.detail


@dataclass(frozen=True)
class DropZero(ModulePass):
    """Wrong: -0.0 + 0.0 is 0.0."""

    name = "drop-zero"

    def apply(self, ctx, op):
        def rule(inner, builder):
            if isinstance(inner, MapOp) and inner.fn == "add" and inner.type.dtype in FLOATS:
                x, y = map(builder.wrap, inner.args)
                return x.broadcast(inner.type.shape) if known(y) == 0 else None
            return None

        rewrite(op, rule)


@dataclass(frozen=True)
class ExchangeRotations(ModulePass):
    """Wrong: rounded gates do not commute. It exchanges just the one `pair`."""

    name = "exchange-rotations"
    pair: int

    def apply(self, ctx, op):
        def rule(inner, builder):
            if not isinstance(inner, ApplyOp):
                return None
            gates, (state, matrices) = inner.param("gates"), map(builder.wrap, inner.args)
            turns = np.isin(gates.kinds, [CODES["rx"], CODES["rz"]])
            apart = gates.targets[:-1] != gates.targets[1:]
            first = np.flatnonzero(turns[:-1] & turns[1:] & apart)[self.pair]
            rows = np.arange(matrices.shape[0])
            rows[[first, first + 1]] = first + 1, first
            columns = ("kinds", "targets", "controls")
            moved = replace(gates, **{c: getattr(gates, c)[rows[: len(gates)]] for c in columns})
            words = matrices.gather(builder.table(8 * rows[:, None] + np.arange(8)))
            return builder.apply(ops.APPLY, state, words, gates=moved)

        rewrite(op, rule)


def planted(step):
    idle = type("Idle", (ModulePass,), {"name": "innocent", "apply": lambda *_: None})
    pipeline = sb.default_pipeline().insert(step, after="expand")
    return pipeline.insert(idle(), after="expand").insert(idle(), after="simplify")


@pytest.mark.parametrize("size", [8, pytest.param(SIZE, marks=pytest.mark.slow)])
def test_dropping_an_added_zero_is_caught_and_named(size, device):
    def masked(x):
        return x * (x > 0) + 0.0

    with pytest.raises(sb.MismatchError, match="drop-zero") as caught:
        sb.compile(masked, device=device, pipeline=planted(DropZero()))(normal(size))
    error = caught.value
    assert (error.culprit, error.expected, error.actual) == (
        "drop-zero",
        "0x00000000",
        "0x80000000",
    )
    assert error.where[:2] == (__file__, masked.__code__.co_firstlineno + 1)


# Three layers have 3 * 59 gates, and the last pair starts 22 from the end.
@pytest.mark.parametrize(
    "qubits, pair, gate", [(3, 0, 1), pytest.param(QUBITS, -1, 155, marks=pytest.mark.slow)]
)
def test_exchanging_two_rotations_is_caught_and_named(qubits, pair, gate, device):
    def state(theta):
        return sb.simulate(ansatz(theta)).words

    wrong = sb.compile(state, device=device, pipeline=planted(ExchangeRotations(pair)))
    with pytest.raises(sb.MismatchError, match="exchange-rotations") as caught:
        wrong(ANGLES[: 6 * qubits])
    error = caught.value
    assert (error.culprit, error.op, error.gate) == ("exchange-rotations", "rz", gate)
    assert error.where.file == __file__


def test_the_order_mutant_reaches_a_sum_that_is_merged_into_a_row(device, unprobed):
    x = np.random.default_rng(0).standard_normal((6, 96), np.float32)
    with pytest.raises(sb.MismatchError):
        sb.compile(sb.softmax, device=f"{device}+order", check="full")(x)
