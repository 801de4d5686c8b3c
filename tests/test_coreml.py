import json
import re
import sys
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pytest
from xdsl.passes import ModulePass

import samebits as sb
from samebits.codegen.coreml import packages
from samebits.codegen.coreml.split import SplitDigits
from samebits.codegen.program import Target
from samebits.ir import digits
from samebits.ir.builder import IRBuilder
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.kernel import SweepOp, yielded
from samebits.ir.text import from_text, to_text
from samebits.runtime import devices, inventory, lowering
from samebits.runtime.certificates import outcomes
from samebits.runtime.drivers.coreml.device import graph_of
from samebits.runtime.drivers.coreml.emulated import emulate
from samebits.runtime.drivers.coreml.strict import Evaluator, to_half
from tests.conftest import present
from tests.emitted import emitted
from tests.helpers import (
    QASM2,
    VECTORS,
    assert_same_bits,
    operands,
    python,
    random_circuit,
    samebits,
)

EMULATED = "coreml:emulated"
BELL = sb.Circuit(2).h(0).cx(0, 1)
needs_coremltools = pytest.mark.skipif(not find_spec("coremltools"), reason="needs coremltools")


@pytest.fixture(scope="module", params=[EMULATED, "coreml"])
def engine(request):
    return present(request.param)


def script(kind, files=None, pipeline=None):
    files = files or emitted(BELL, "coreml", pipeline=pipeline)
    (text,) = (text for name, text in files.items() if name.startswith(kind))
    return text


def package(text):
    return packages.from_binary(lowering.build_unit(text, Target("coreml", "4096")))


def with_radix(radix):
    return sb.default_pipeline().insert(SplitDigits(radix), after="buffers")


@pytest.mark.parametrize("radix", [2, 16, 32, 64])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_digits_keep_the_value_and_their_bound(radix, dtype):
    (values,) = operands(np.dtype(dtype), 1)
    layout = digits.Layout("each", radix, 8 * values.itemsize, 1, len(values))
    (packed,), (bound,) = digits.pack(layout, [values]), digits.bounds(layout)
    assert (abs(packed) <= bound).all()
    assert_same_bits(digits.join(layout, packed)[0].astype(dtype), values)


def test_the_bound_is_proved_and_a_radix_that_is_too_large_fails():
    assert "radix 32. No product or partial sum exceeds 1536." in script("gate")
    assert "radix 16." in script("gate", pipeline=with_radix(16))
    with pytest.raises(sb.BuildError, match=r"in radix 64, .* can reach 5120, .* only up to 2048"):
        script("gate", pipeline=with_radix(64))
    with pytest.raises(sb.TraceError, match="power of two"):
        SplitDigits(10)


def test_the_proof_reads_the_ir():
    def product(a):
        return a * a

    text = sb.compile(product).lower(np.ones(4, "int32"), target="coreml").stages["kernel"]
    assert to_text(from_text(text)).count("mil.compute") == 2
    one, two = (np.float16(k).tobytes().hex() for k in (1, 2))
    with pytest.raises(sb.TraceError, match="can reach 3072"):
        from_text(re.sub(one, two, text, flags=re.IGNORECASE))
    with pytest.raises(sb.TraceError, match="cannot prove real_div exact"):
        from_text(text.replace('mil.compute "mul"', 'mil.compute "real_div"'))
    with pytest.raises(sb.TraceError, match="is no plain name"):
        from_text(text.replace('"product_', '"1); print(2) # '))
    with pytest.raises(sb.TraceError, match="does not hold for int64"):
        from_text(text.replace("i32>", "i64>"))


@pytest.mark.parametrize("entry", VECTORS["circuits"], ids=["bell", "small", "long"])
def test_known_answers(entry, engine):
    state, known = sb.simulate(sb.Circuit.from_qasm(entry["qasm"]), "q30", engine), entry["q30"]
    assert (state.device, state.digest()) == (engine, known["digest"])
    assert state.sample(12, seed=7).tolist() == known["sample(12, seed=7)"]
    assert float(state.expectation({"X0 Y1": 1.0})).hex() == known["X0 Y1"]


@pytest.mark.parametrize("qubits, optimize", [(1, 0), (4, 1), (9, 0), (11, 1), (14, 0)])
def test_random_circuits(qubits, optimize, engine):
    circuit = random_circuit(qubits, 40, seed=qubits).rx(0.3, range(qubits))
    got, wanted = (
        sb.simulate(circuit, device=x, optimize=optimize) for x in (engine, "interpreter")
    )
    assert_same_bits(got.words, wanted.words)


def test_a_batch_of_circuits(engine):
    def words(theta):
        return sb.simulate(sb.Circuit(3).h(range(3)).rzz(theta, 0, 2).cry(theta, 0, 1)).words

    got, wanted = (sb.compile(sb.vmap(words), device=x) for x in (engine, "interpreter"))
    assert_same_bits(got(np.arange(3.0)), wanted(np.arange(3.0)))


@pytest.mark.parametrize("scale, gate", [(1.9, 3), (2.5, 1)])
def test_range_errors_name_the_same_gate(scale, gate, engine):
    circuit = sb.Circuit(3).h(0).gate(scale * np.eye(2), 1).x(2).gate(scale * np.eye(2), 0).h(1)
    for name in ("interpreter", engine):
        with pytest.raises(sb.OutOfRangeError) as raised:
            sb.simulate(circuit, device=name).digest()
        assert raised.value.gate == gate


def integer_ops(a, b):
    rows, columns = a[:420].reshape(6, 70), b[:420].reshape(70, 6)
    return [
        *(a + b, a - b, -a, a * b, a * 3 + b, a * b + b * b + a * a + 5 * a + b),
        *(a < b, a == b, sb.maximum(a, b), sb.minimum(a, b), sb.where(a <= b, a, b)),
        *((a.astype("int64") * b.astype("int64") + (1 << 29)) >> 30, a // b, a ^ b),
        *(a.sum(), rows.sum(0), columns.sum(0), rows.max(1), rows @ columns),
        sb.concatenate([rows.T, columns]),
    ]


@pytest.mark.parametrize("dtype", ["uint8", pytest.param("int32", marks=pytest.mark.slow), "int64"])
def test_integer_arrays(dtype, engine):
    arguments = operands(np.dtype(dtype), 2, random_count=500)
    got, wanted = (sb.compile(integer_ops, device=x)(*arguments) for x in (engine, "interpreter"))
    for one, other in zip(got, wanted, strict=True):
        assert_same_bits(one, other)


def test_the_longest_sums_of_the_largest_digits(engine):
    def sums(x):
        return x.sum(1), x @ x.T

    x = np.full((2, 128), -0x21084210, "int32")
    files = emitted(sums, "coreml", x)
    assert {name[:3] for name, text in files.items() if "exceeds 2048." in text} == {"sum", "dot"}
    for got, wanted in zip(sb.compile(sums, device=engine)(x), sums(x)):
        assert_same_bits(got, wanted)


def test_each_result_says_what_the_host_did(engine):
    def work(f, dtype):
        return sb.compile(f, device=engine)(np.arange(9, dtype=dtype)).evidence.host_work

    always = devices.open_device(engine).host_work
    assert "splitting integers into digits" in always[0]
    assert work(lambda a: a * a - a, "int32") == always
    assert work(lambda a: sb.where(a < 3, a, -a), "int8") == always
    assert work(lambda a: a < 3, "int32") == (*always, "integer lt in arrays")
    assert "integer quot in arrays" in work(lambda a: a // (a - 4), "int32")
    evidence = sb.simulate(BELL, device=engine).evidence
    assert evidence.provenance == ("emulated" if engine == EMULATED else "silicon")
    assert "each gate's rounding, sums and range check (add, shr, sub)" in evidence.host_work
    assert any("gate matrices" in part for part in evidence.host_work)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_floats_are_refused_at_their_line(dtype, engine):
    def double(x):
        return x + x

    with pytest.raises(sb.UnsupportedError, match=r"coreml cannot run \w+ on float") as raised:
        sb.compile(double, device=engine)(np.ones(3, dtype))
    assert "return x + x" in str(raised.value) and "interpreter, cpu, cuda" in raised.value.hint


def test_a_float_circuit_is_refused_at_its_first_gate(engine):
    done = samebits(
        "run", "-", "--device", engine, "--format", "c64", stdin=QASM2 + "qreg q[1];\nh q;"
    )
    assert done.returncode == 2 and "it can run on interpreter, cpu, cuda" in done.stderr
    assert "<stdin>:4: coreml cannot run circuit.apply on float32" in done.stderr


@dataclass(frozen=True)
class EditRow(ModulePass):
    """It changes the rounding, turns one product round, and adds two products of other kinds."""

    name = "edit-row"

    def apply(self, ctx, op):
        for row in [inner.bodies["row"] for inner in op.walk() if isinstance(inner, SweepOp)]:
            for inner in row.ops:
                if isinstance(inner, ConstantOp) and inner.value == 1 << 29:
                    inner.set_param("value", "12345")
            first = next(x for x in row.ops if isinstance(x, MapOp) and x.fn == "mul")
            first.operands = first.operands[::-1]
            builder = IRBuilder.ahead_of(row.last_op)
            re, im = map(builder.wrap, yielded(row))
            own = builder.wrap(row.args[0]).convert(re.dtype)
            row.last_op.operands = [(re + (own * own >> 55) + (own * 77 >> 30)).handle, im.handle]


def test_an_edited_row_is_what_runs(engine):
    def words(theta):
        return sb.simulate(sb.Circuit(4).u(theta, 1, 2, range(4))).words

    def run(device, pipeline):
        return sb.compile(words, device=device, check="probe", pipeline=pipeline)(0.3)

    pipeline = sb.default_pipeline().insert(EditRow(), after="sweeps")
    assert_same_bits(run(engine, pipeline), run("cuda:emulated", pipeline))
    assert sb.digest(run(engine, pipeline)) != sb.digest(run(engine, None))


def test_it_is_certified(engine):
    certificate = sb.certify(engine)
    assert certificate.ok and certificate["provenance"] == inventory.describe(engine).provenance
    assert {"int64 mulhi", "int32 matmul", "q30 every gate"} <= {*certificate["cases"]}
    assert all(re.search(r"float|complex|c64|c128", case) for case in certificate.refused)
    assert "integer popcount in arrays" in certificate["host_work"]


@pytest.mark.parametrize("mutant", ["rounding", "shift", "last-term", "control", "radix"])
def test_each_mutant_fails(mutant, engine):
    assert len(devices.mutants_of(engine)) == 5
    # Few gates, since the error's message comes from a search among them.
    circuit = sb.Circuit(2).u(1, 2, 3, 0).cu(4, 5, 6, 7, 0, 1).u(3, 1, 2, 0)
    with pytest.raises(sb.MismatchError):
        sb.simulate(circuit, device=f"{engine}+{mutant}").digest()


@pytest.mark.slow
@pytest.mark.parametrize("mutant", ["rounding", "shift", "last-term", "control", "radix"])
def test_no_mutant_is_certified(mutant, engine):
    with pytest.raises(sb.MismatchError):
        for outcome in outcomes(f"{engine}+{mutant}", groups=["q30"]):
            if outcome.failure:
                raise sb.MismatchError(outcome.failure)


def test_the_emulation_rounds_as_float16_does():
    integers = np.arange(-65519, 65520, dtype="float32")
    assert_same_bits(to_half(integers.copy()), integers.astype("float16").astype("float32"))


@needs_coremltools
def test_the_emulation_shuffles_and_sees_sums_that_are_too_large():
    graph = graph_of(package(script("gate")))
    inputs = {"x0": np.zeros((1, 1, 208, 32)), "x1": np.ones((1, 1, 32, 1))}
    inputs["x0"][..., :9] = 2048, *[1] * 8
    rounded = Evaluator("gate", graph, lenient=True)(inputs)["out"]
    assert len(np.unique(rounded)) > 1 and (rounded != 2056).any()
    with pytest.raises(sb.MismatchError, match="the terms of a matmul reach 2056"):
        Evaluator("gate", graph)(inputs)
    with pytest.raises(sb.DeviceError, match="an input that is no integer"):
        Evaluator("gate", graph)(inputs | {"x1": inputs["x1"] / 2})
    with pytest.raises(sb.DeviceError, match="computes a matmul in fp32"):
        steps = (graph.steps[0]._replace(dtype="fp32"),)
        Evaluator("gate", graph._replace(steps=steps))(inputs)


@needs_coremltools
def test_the_emulation_runs_the_saved_package():
    text = script("add", emitted(lambda a: a + a, "coreml", np.arange(4)))
    real, other = package(text), package(text.replace("mb.add", "mb.sub"))
    inputs = [np.full((1, 1, 13, 1), k, "float32") for k in (5, 3)]
    assert (emulate(real)(inputs) == 8).all()
    assert (emulate(real._replace(archive=other.archive))(inputs) == 2).all()


@needs_coremltools
def test_a_model_that_coremltools_rewrites_is_refused():
    text = script("gate").replace(
        "ct.PassPipeline.EMPTY", "ct.PassPipeline(['common::noop_elimination'])"
    )
    text = text.replace("x=x0", "x=mb.mul(x=x0, y=np.float16(1))")
    with pytest.raises(sb.BuildError, match="changed the model .* from mul, matmul to matmul"):
        packages.save(text)


@needs_coremltools
def test_emit_writes_a_package_that_coremltools_opens(tmp_path):
    package(script("gate"))
    qasm = QASM2 + "qreg q[2];\nh q[0];\n"
    done = samebits("emit", "-", "--target", "coreml", "-o", tmp_path, stdin=qasm)
    (path,) = tmp_path.glob("gate_*.mlpackage")
    assert (done.returncode, done.stderr) == (0, "") and str(path) in done.stdout
    assert "mb.matmul(" in path.with_suffix(".py").read_text()
    manifest = json.loads((path / "Manifest.json").read_text())
    assert all((path / "Data" / x["path"]).exists() for x in manifest["itemInfoEntries"].values())
    with packages.coremltools("open it") as ct:
        spec = ct.models.MLModel(str(path), skip_model_load=True).get_spec()
    shapes = [list(x.type.multiArrayType.shape) for x in spec.description.input]
    assert spec.HasField("mlProgram") and shapes == [[1, 1, 208, 32], [1, 1, 32, 4096]]


@pytest.mark.skipif(sys.platform == "darwin", reason="this may be a real device")
def test_the_command_says_what_is_missing():
    done = samebits("run", "-", "--device", "coreml", stdin=QASM2 + "qreg q[1];\n")
    assert done.returncode == 3 and "needs macOS on Apple silicon" in done.stderr


def test_source_needs_no_coremltools_and_the_emulation_says_that_it_does():
    code = """
import sys
sys.modules["coremltools"] = None
import samebits as sb
assert "mb.matmul" in sb.lower(sb.Circuit(1).h(0), "coreml").source
sb.simulate(sb.Circuit(1).h(0), device="coreml:emulated").digest()
"""
    assert re.search(
        r"coremltools is not installed\nhint: .*pip install .*\[coreml\]", python("-c", code).stderr
    )


@needs_coremltools
def test_a_warm_run_does_not_import_coremltools():
    sb.simulate(BELL, device=EMULATED).digest()
    code = "import sys, samebits as sb; sb.simulate(sb.Circuit(1).h(0), device='coreml:emulated').digest(); print('coremltools' in sys.modules)"
    assert python("-c", code).stdout == "False\n"
