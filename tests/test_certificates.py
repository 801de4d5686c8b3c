"""Certificates and their corpus. Mutants have tests of their own."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from xdsl.passes import ModulePass

import samebits as sb
from samebits import Certificate, certify
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.gates import KINDS
from samebits.ir.primitives import PRIMITIVES
from samebits.ir.types import FLOATS
from samebits.passes.pipeline import Pipeline, run_semantic
from samebits.runtime import corpus, lowering, trials
from tests.helpers import samebits

DATA = Path(__file__).parent / "data"
# Every release must give this for corpus 1, on every device that refuses nothing.
OUTPUTS = "db9743b593ebbe9c596bcad6781bad2d74d344b16535c70c5929bb740dfa548b"


@pytest.fixture(scope="module")
def reference():
    return certify("interpreter")


def only(monkeypatch, *groups):
    monkeypatch.setattr(corpus, "GROUPS", {name: corpus.GROUPS[name] for name in groups})


def test_the_corpus_is_frozen(reference):
    assert reference["outputs"] == OUTPUTS and reference.ok
    assert len(reference["cases"]) == sum(len(group()) for group in corpus.GROUPS.values())


def test_every_device_gives_the_same_outputs(device):
    certificate = certify(device)
    assert (certificate.failed, certificate.refused, certificate["outputs"]) == ({}, {}, OUTPUTS)
    assert certificate["provenance"] == ("emulated" if "emulated" in device else "silicon")
    assert certificate["probe"]["pairs"] == 4096 and len(certificate["code"]) == 64
    assert certificate["toolchain"] and certificate["driver"]


def test_the_corpus_has_every_primitive_type_and_gate():
    """A primitive or a kind of gate that is added later needs a new version of the corpus."""
    module = trials.trace_cases([*corpus.GROUPS["integers"](), *corpus.GROUPS["floats"]()])
    run_semantic(module, Pipeline())
    found = {(op.fn, dtype_of(op.args[-1])) for op in module.walk() if isinstance(op, MapOp)}
    assert found >= {(name, dtype) for name, one in PRIMITIVES.items() for dtype in one.dtypes}
    gates, _ = corpus._circuit(6, 6)
    pairs = {*zip(gates.kinds.tolist(), map(int.bit_count, gates.controls.tolist()))}
    kinds = [code for code, kind in enumerate(KINDS) if kind.name != "gphase"]
    assert {KINDS[code].form for code, _ in pairs} == {kind.form for kind in KINDS}
    assert pairs >= {(code, controls) for code in kinds[:17] for controls in range(3)}


@pytest.mark.parametrize(
    "path", sorted(DATA.glob("certificate-*.json")), ids=lambda path: path.stem
)
def test_a_stored_certificate_holds(path):
    Certificate.load(path).verify()


def test_a_false_certificate_is_found_out(reference, monkeypatch):
    only(monkeypatch, "floats")
    honest = certify("interpreter")
    honest.verify()
    body = {name: value for name, value in honest.items() if name != "checksum"}
    for change, message in [
        ({"cases": honest["cases"] | {"float32 fma": "0" * 64}}, "float32 fma has the digest"),
        ({"cases": dict([*honest["cases"].items()][1:])}, "the case 'float32 add'"),
        ({"outputs": reference["outputs"]}, "not the digest of its cases"),
        ({"failed": {"float32 fma": "wrong"}}, "1 case differs"),
    ]:
        with pytest.raises(sb.MismatchError, match=message):
            Certificate.loads(Certificate._issue(body | change, None).dumps()).verify()


def test_what_a_backend_refuses_is_listed(monkeypatch):
    only(monkeypatch, "floats")
    lower = lowering.lower_semantic

    def without_roots(module, *rest):
        if any(isinstance(op, MapOp) and op.fn == "sqrt" for op in module.walk()):
            raise sb.UnsupportedError("no roots")
        return lower(module, *rest)

    sb.devices()
    monkeypatch.setattr(lowering, "lower_semantic", without_roots)
    certificate = certify("cuda:emulated")
    assert certificate.refused == {f"{dtype} sqrt": "no roots" for dtype in FLOATS}
    certificate.verify()


@dataclass(frozen=True)
class Truncate(ModulePass):
    name = "truncate"

    def apply(self, ctx, op):
        for one in op.walk():
            if isinstance(one, MapOp) and one.fn == "rint":
                one.set_param("fn", "floor")


def test_a_pipeline_that_changes_a_bit_fails(monkeypatch):
    only(monkeypatch, "floats")
    pipeline = sb.default_pipeline().insert(Truncate(), after="simplify")
    certificate = certify("cuda:emulated", pipeline=pipeline)
    assert not certificate.ok and sorted(certificate.failed) == ["float32 rint", "float64 rint"]
    assert "for the operands 0x3f7fffff" in certificate.failed["float32 rint"]
    assert "truncate" in certificate["pipeline"]


def test_the_command(tmp_path):
    path = tmp_path / "certificate.json"
    done = samebits("certify", "--device", "interpreter")
    assert (done.returncode, json.loads(done.stdout)["outputs"]) == (0, OUTPUTS)
    path.write_text(done.stdout.replace("silicon", "emulated"))
    changed = samebits("certify", "--verify", path)
    assert changed.returncode == 1 and "has been changed" in changed.stderr


def test_the_command_writes_a_failing_certificate_and_exits_1(tmp_path):
    path, plugin = tmp_path / "certificate.json", tmp_path / "one_group.py"
    plugin.write_text(
        "from samebits.runtime import corpus\ncorpus.GROUPS = {'q30': corpus.GROUPS['q30']}"
    )
    options = ["--device", "cuda:emulated+control", "--plugin", plugin, "-o", path]
    done = samebits("certify", *options)
    assert done.returncode == 1 and "differ from the interpreter: q30 every gate" in done.stderr
    assert not Certificate.load(path).ok
