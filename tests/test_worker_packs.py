"""Packs as the worker's programs."""

import sys
from contextlib import nullcontext
from contextvars import Context

import numpy as np
import pytest

import samebits as sb
from samebits.codegen.iree.processors import host_processors
from samebits.runtime import signing
from samebits.runtime.devices import open_device
from samebits.runtime.tuning.choices import families_for
from samebits.runtime.tuning.results import Heat, TuningReport
from samebits.worker import Client, arrays, jobs, packs
from samebits.worker.protocol import Request
from samebits.worker.shelf import Entry
from samebits.worker.tasks import RACE, Task

X = np.arange(12, dtype=np.float32).reshape(3, 4) / 7
CIRCUIT = sb.Circuit(3).h(0).cx(0, 1).ry(0.3, 2)
NO_COMPILER = """
import sys
sys.modules["iree.compiler"] = sys.modules["cuda.bindings.nvrtc"] = None
from samebits.cli import main
main()"""


def layer(x, options):
    return {"sums": (x * options["scale"]).sum(axis=1), "sign": x > 1}


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    signing.generate(path := tmp_path_factory.mktemp("key") / "key")
    return path


@pytest.fixture(scope="module")
def worker(key):
    with Client("interpreter", trust=f"{key}.pub", key=key) as worker:
        yield worker


def test_a_function_takes_arrays_inline_and_from_files(worker, key, tmp_path):
    sb.pack(layer, X, {"scale": 2.0}, targets=(), key=key, path=(path := tmp_path / "layer.sbpack"))
    program = worker.prepare(path)
    assert program.prepared["inputs"] == [
        {"dtype": "float32", "shape": [3, 4]},
        {"dtype": "float64", "shape": []},
    ]
    np.save(tmp_path / "x.npy", np.asfortranarray(X.astype(">f4")))
    wanted, receipt = sb.with_receipt(sb.compile(layer, device="interpreter"))(X, {"scale": 0.1})
    for x in (X, tmp_path / "x.npy"):
        save = [None, tmp_path / "out.npy"]
        answer = worker.run(program, [x, 0.1], inline=True, save=save, receipt=True)
        digests = [entry["digest"] for entry in receipt["outputs"]]
        assert [output["digest"] for output in answer["outputs"]] == digests
        assert [sb.digest(output["data"]) for output in answer["outputs"]] == digests
        assert sb.digest(np.load(save[1])) == digests[1] in map(sb.digest, wanted.values())
        issued = sb.Receipt(answer["receipt"])
        issued.verify(f"{key}.pub")
        assert not issued.replay(layer, X, {"scale": 0.1}, device="interpreter").retraced
    for inputs, options, message in (
        ([X], {}, "list of 2 arrays, got 1"),
        ({"x": 1}, {}, "got an object"),
        ([X.T, 0.1], {}, r"input 0 must be a float32\[3, 4\], got a float32\[4, 3\]"),
        ([X, 0.1], {"seed": 1}, "seed is for a circuit"),
    ):
        with pytest.raises(sb.TraceError, match=message):
            worker.run(program, inputs, **options)


def test_a_pack_needs_the_trusted_signer_and_all_its_bytes(worker, key, tmp_path):
    signing.generate(tmp_path / "other")
    for signer in (None, tmp_path / "other"):
        with pytest.raises(sb.MismatchError, match="was demanded"):
            worker.prepare(sb.pack(CIRCUIT, targets=(), key=signer))
    with pytest.raises(sb.TraceError, match="this is no pack"):
        worker.run(CIRCUIT)
    signed = sb.pack(CIRCUIT, targets=(), key=key, format="c64")
    with pytest.raises(sb.TraceError, match="cut short"):
        worker.run(signed[:-1])
    assert worker.run(signed)["digest"] == sb.simulate(CIRCUIT, "c64", "interpreter").digest()


def test_packs_run_with_no_compiler():
    own = f"cpu:{host_processors()[0]}"
    packed = sb.pack(CIRCUIT, targets=own), sb.pack(layer, X, {"scale": 2.0}, targets=own)
    with Client("cpu", command=[sys.executable, "-c", NO_COMPILER, "serve"]) as worker:
        with pytest.raises(sb.UnavailableError):
            worker.run(CIRCUIT)
        circuit, function = map(worker.prepare, packed)
        assert circuit.raced is function.raced is None
        answers = worker.run(circuit, shots=300, seed=1), worker.run(function, [X, 0.5])
    assert {(one["device"], one["check"]) for one in answers} == {("cpu", "self-test")}
    assert answers[0]["counts"] == sb.sample(CIRCUIT, 300, 1, device="interpreter")
    wanted = sb.compile(layer, device="interpreter")(X, {"scale": 0.5})
    assert {one["digest"] for one in answers[1]["outputs"]} == set(map(sb.digest, wanted.values()))


def test_a_function_that_was_rebuilt_is_raced(monkeypatch):
    x = np.random.default_rng(0).standard_normal((3, 600), np.float32)
    data, device = sb.pack(lambda x: x.sum(axis=1), x, targets=()), open_device("cpu")
    entry = Entry("", lambda: packs.load(data, "cpu", None), 0)
    task = Task(RACE, Request("prepare", inputs=[arrays.inline(x)]), entry, 0)

    def race(job, *args, **options):
        family = families_for(job.module, device.target)[0]
        return TuningReport(
            "", "", "", (Heat(family.name, [*family.variants][0], None, ()),), 0, None
        )

    monkeypatch.setattr(jobs, "race_job", race)
    monkeypatch.setattr(packs, "SLICE_SECONDS", 100)
    Context().run(jobs.prepare, task, device, nullcontext)
    program = entry.program()
    before, untuned = program.run(task.request, task.check).digests, program._packed
    assert program.race_key(task.request) is not None
    assert Context().run(jobs.race, task, device, nullcontext)["winners"]
    assert (
        program._packed is not untuned and program.run(task.request, task.check).digests == before
    )
