"""The probe, its cache entry, and the encoding of programs."""

import importlib
import json
import os
import sys
from dataclasses import replace

import numpy as np
import pytest

import samebits as sb
from samebits.codegen import encoding
from samebits.codegen.iree import arithmetic, writer
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.types import F32, F64, FLOATS
from samebits.passes.pipeline import Pipeline
from samebits.runtime import fingerprint, lowering, probe, probe_cases, trials
from samebits.runtime.devices import open_device
from samebits.runtime.drivers.cuda_emulated import EmulatedCudaDevice
from samebits.runtime.drivers.iree import CpuDevice
from tests.helpers import assert_same_bits


@pytest.fixture
def uncached(monkeypatch):
    """Code that a test patches in memory is not what the key describes."""
    monkeypatch.setattr(probe, "fingerprint", lambda *objects: None)


def refuse(monkeypatch, dtypes):
    lower = lowering.lower_semantic

    def lower_some(module, *rest):
        for op in module.walk():
            if any(dtype_of(value) in dtypes for value in op.operands):
                raise sb.UnsupportedError("not in this type")
        return lower(module, *rest)

    monkeypatch.setattr(lowering, "lower_semantic", lower_some)


def test_a_warm_probe_runs_on_the_device_and_runs_no_pass(device, monkeypatch):
    opened, loads = open_device(device), []
    probe.probe(opened)
    load = opened.load
    monkeypatch.setattr(probe, "lower_cases", None)
    monkeypatch.setattr(opened, "load", lambda *args: loads.append(args) or load(*args))
    probe.probe(opened)
    assert opened.probed["pairs"] == 4096 and opened.probed["cases"] == len(probe_cases.cases())
    assert len({binary for binary, _ in loads}) == 1


def test_the_verdict_is_not_cached(monkeypatch):
    device = EmulatedCudaDevice()
    probe.probe(device)
    monkeypatch.setattr(device, "load", lambda _, entries: dict.fromkeys(entries, lambda *_: None))
    allocate = device.allocate
    monkeypatch.setattr(device, "allocate", lambda nbytes, zeroed: allocate(nbytes, True))
    with pytest.raises(sb.MismatchError) as caught:
        probe.probe(device)
    assert caught.value.message == (
        "cuda:emulated failed its probe: int32 add gave 0x00000000, not 0x80000000, "
        "for the operands 0x00000000, 0x80000000 at index 1"
    )


@pytest.mark.parametrize(
    ("module", "name", "stock", "caught"),
    [
        (arithmetic, "EXPLICIT_ROUNDING", "", r"float32 a\*a \+ a gave 0x"),
        (writer, "reset_float_mode", lambda processor: "", "float32 add gave 0x00000000, not 0x00000001"),
    ],
    ids=["contraction", "flushing"],
)  # fmt: skip
def test_stock_iree_is_refused(module, name, stock, caught, uncached, monkeypatch):
    monkeypatch.setattr(module, name, stock)
    device = CpuDevice()
    with pytest.raises(probe.ProbeError, match=caught):
        probe.probe(device)
    assert not device.probed


def test_a_backend_is_probed_on_what_it_supports(uncached, monkeypatch):
    refuse(monkeypatch, FLOATS)
    probe.probe(device := EmulatedCudaDevice())
    assert device.probed["cases"] == sum("int" in case.types[0] for case in probe_cases.cases())
    refuse(monkeypatch, sb.ir.types.ALL)
    with pytest.raises(sb.UnsupportedError, match="none of the probe's cases"):
        probe.probe(EmulatedCudaDevice())


def test_an_inexact_type_can_be_withheld(uncached, monkeypatch):
    lower = lowering.lower_semantic

    def lower_badly(module, *rest):
        for op in module.walk():
            if isinstance(op, MapOp) and op.fn == "div" and op.type.dtype == F64:
                op.set_param("fn", "mul")
        return lower(module, *rest)

    monkeypatch.setattr(lowering, "lower_semantic", lower_badly)
    device = EmulatedCudaDevice()
    device.may_withhold = ("float32", "float64")
    probe.probe(device)
    assert list(device.withheld) == ["float64"] and "float64 div gave" in device.withheld["float64"]

    def adding(dtype):
        return trials.trace_cases([trials.Case("add", (), (np.ones(2, dtype),), lambda x: x + x)])

    probe.refuse_withheld(device, adding(F32))
    with pytest.raises(sb.UnsupportedError, match="does not offer float64, because .* div"):
        probe.refuse_withheld(device, adding(np.complex128))


def test_an_edit_of_a_plug_in_changes_the_fingerprint(tmp_path, monkeypatch):
    package = tmp_path / "edited_plug_in"
    package.mkdir()
    (package / "__init__.py").write_text("class Backend: pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, package.name, importlib.import_module(package.name))
    plug_in = sys.modules[package.name].Backend()

    def after_writing(text, written_at):
        (package / "kernel.h").write_text(text)
        for path in package.iterdir():
            os.utime(path, (written_at, written_at))
        fingerprint.source_digest.cache_clear()
        return fingerprint.fingerprint(plug_in)

    first = after_writing("a + b", 0)
    assert first and first == after_writing("a + b", 1) != after_writing("a - b", 0)
    assert after_writing("a + b", 2**32) is None, "written since the import"
    plug_in.shift = 1
    assert after_writing("a + b", 0) not in (first, None)
    plug_in.rule = lambda op: op
    assert after_writing("a + b", 0) is None


@pytest.fixture(scope="module")
def circuit_program():
    from samebits.runtime.corpus import GROUPS

    target = open_device("cuda:emulated").target
    (((cases, source),), _) = trials.lower_cases(GROUPS["q30"]()[:1], target, Pipeline())
    return trials.build_trial(cases, source)


def test_a_decoded_program_runs(circuit_program):
    data = encoding.encode(circuit_program.program)
    program = encoding.decode(data)
    assert encoding.encode(program) == data
    trial = circuit_program._replace(program=program)
    assert_same_bits(trials.run_trial(trial, open_device("cuda:emulated"))[0], trial.answers[0])


def naming(record):
    outline = json.dumps({record: {}}).encode()
    return b"samebits data 1\n" + len(outline).to_bytes(8, "little") + outline


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:100], "damaged"),
        (lambda data: data[1:], "not samebits data"),
        (lambda data: data.replace(b"data 1", b"data 2", 1), "version 2"),
        (lambda _: naming("subprocess:Popen"), "not a kind of record"),
        (lambda _: naming("samebits.codegen.tools:run_tool"), "not a kind of record"),
    ],
)
def test_other_bytes_are_no_program(circuit_program, damage, message):
    with pytest.raises(sb.Error, match=message):
        encoding.decode(damage(encoding.encode(circuit_program.program)))


def test_only_plain_data_is_encoded(circuit_program):
    with pytest.raises(TypeError, match="not plain data"):
        encoding.encode(replace(circuit_program.program, binaries={"unit": print}))
