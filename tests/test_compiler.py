"""The dialects, the passes, and looking inside."""

from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass

import samebits as sb
from samebits.codegen.cuda import nvrtc
from samebits.codegen.iree.backend import IreeBackend
from samebits.codegen.program import Target
from samebits.ir.dialects.array import ConstantOp
from samebits.ir.dialects.kernel import SweepOp
from samebits.ir.plan import Tiling
from samebits.ir.text import from_text, to_text
from samebits.passes.exact.planner import plan_sweeps
from samebits.passes.pipeline import PASSES, run_passes
from tests.helpers import random_circuit

CIRCUIT = random_circuit(17, 40, seed=0)


def test_each_pass_runs_alone_on_the_text_of_the_stage_before():
    stages = sb.lower(CIRCUIT, "cpu").stages
    names = list(stages)
    assert (names[0], names[-1]) == ("traced", "kernel") and set(names[1:-1]) == set(PASSES)
    for before, name in zip(names, names[1:-1]):
        module = from_text(stages[before])
        assert to_text(module) == stages[before]
        run_passes(module, [PASSES[name]])
        body = to_text(module).partition("\n")[2]
        assert body == stages[name].partition("\n")[2], name


def function(body, results="tensor<4xf32>"):
    return (
        f"func.func @main(%x: tensor<4xf32>) -> ({results}) {{\n{body}\nreturn %y : {results}\n}}"
    )


@pytest.mark.parametrize(
    "op, message",
    [
        ('array.map "add" %x : (tensor<4xf32>)', "add takes float32, float32"),
        ('array.map "shl" %x, %x : (tensor<4xf32>, tensor<4xf32>)', "not defined for float32"),
        ('array.map "lt" %x, %x : (tensor<4xf32>, tensor<4xf32>)', r"gives bool\[4\]"),
        ("array.view %x {strides = array<i64: 2>, offset = 0} : (tensor<4xf32>)", "not all inside"),
        ("array.view %x : (tensor<4xf32>)", "lacks 'strides'"),
        ("circuit.expect %x, %x : (tensor<4xf32>, tensor<4xf32>)", "not a state"),
        ("kernel.zeros %x : (tensor<4xf32>)", "only one result"),
        ("array.nonsense %x : (tensor<4xf32>)", "<text>:2:"),
    ],
)
def test_invalid_ir_is_refused(op, message):
    with pytest.raises(sb.TraceError, match=message):
        from_text(function(f"%y = {op} -> tensor<4xf32>"))


@pytest.mark.parametrize(
    "fn, constant, stays", [("mul", "1.0", False), ("add", "0.0", True), ("mul", "0.0", True)]
)
def test_simplify_touches_only_true_identities(fn, constant, stays):
    module = from_text(
        function(
            f'%c = array.constant "{constant}" : () -> tensor<f32>\n'
            f'%y = array.map "{fn}" %x, %c : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>'
        )
    )
    run_passes(module, [PASSES["simplify"], PASSES["dce"]])
    assert ("array." in to_text(module)) == stays


def test_the_two_zeros_are_different_constants():
    compiled = sb.compile(lambda x: (x * 0.0, x * -0.0, x + np.inf), device="cpu")
    assert [str(result.item()) for result in compiled(1.0)] == ["0.0", "-0.0", "inf"]
    text = compiled.lower(1.0).stages["cse"]
    assert all(f'"{value}"' in to_text(from_text(text)) for value in ("0.0", "-0.0", "inf"))


@dataclass(frozen=True)
class RoundDown(ModulePass):
    name = "round-down"

    def apply(self, ctx, op):
        for sweep in op.walk():
            if isinstance(sweep, SweepOp):
                for inner in sweep.bodies["row"].ops:
                    if isinstance(inner, ConstantOp) and inner.value == 1 << 29:
                        inner.set_param("value", "12345")


@pytest.mark.parametrize("target, literal", [("cpu", "12345"), ("cuda", "0x3039")])
def test_editing_the_sweeps_body_changes_each_source(target, literal):
    pipeline = sb.default_pipeline().insert(RoundDown(), after="sweeps")
    assert literal not in sb.lower(CIRCUIT, target).source
    edited = sb.lower(CIRCUIT, target, pipeline=pipeline)
    assert "round-down" in edited.stages and literal in edited.source


def test_the_edited_arithmetic_is_what_runs():
    def words(theta):
        return sb.simulate(sb.Circuit(5).u(theta, 1, 2, range(5)).crx(theta, 0, 4)).words

    pipeline = sb.default_pipeline().insert(RoundDown(), after="sweeps")
    edited = {
        sb.digest(sb.compile(words, device=device, check="probe", pipeline=pipeline)(0.3))
        for device in ("cpu", "cuda:emulated")
    }
    assert len(edited) == 1 and sb.digest(words(0.3)) not in edited


def test_a_pass_that_breaks_the_ir_is_named():
    class Breaker(ModulePass):
        name = "breaker"

        def apply(self, ctx, op):
            next(inner for inner in op.walk() if isinstance(inner, ConstantOp)).set_param(
                "value", "?"
            )

    with pytest.raises(sb.BuildError, match="breaker left invalid IR"):
        sb.lower(CIRCUIT, pipeline=sb.default_pipeline().insert(Breaker(), after="simplify"))


def test_a_plan_has_each_gate_once_and_in_order():
    gates = CIRCUIT.storage.table(17)
    plan = plan_sweeps(gates, Tiling(8, 2, 4, 0), None)
    assert len(plan) > 3 and np.all(np.diff(plan.steps["gate"]) > 0)
    stages = plan.stages["qubits"]
    assert not np.any(stages & ~plan.sweeps["qubits"][plan.sweep_of_stage])
    moves = plan.steps["form"] >= 4
    assert not np.any((plan.steps["target"] & ~stages[plan.stage_of_step])[moves])


@pytest.mark.parametrize("processor", ["avx512", "aarch64"])
def test_it_compiles_for_other_processors(processor):
    source = sb.lower(CIRCUIT, f"cpu:{processor}").source
    assert ("msr fpcr" in source) == (processor == "aarch64")
    machine = {"avx512": 62, "aarch64": 183}[processor]
    binary = IreeBackend().build(source, Target("iree", processor))
    assert binary[binary.index(b"\x7fELF") + 18] == machine


@pytest.mark.parametrize("capability, start", [(90, b"\x7fELF"), (999, b"//")])
def test_nvrtc_gives_native_code_or_ptx(capability, start):
    pytest.importorskip("cuda.bindings")
    source = sb.lower(CIRCUIT, "cuda", "c64").source
    assert nvrtc.compile_source(source, nvrtc.architecture(capability)).startswith(start)
    with pytest.raises(sb.UnsupportedError, match="older"):
        nvrtc.architecture(30)
