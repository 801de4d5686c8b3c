"""Runs that are broken off go on to the results of unbroken ones."""

import gc
import itertools
import json
import random
import shutil
import time
import tracemalloc

import numpy as np
import pytest
from blake3 import blake3

import samebits as sb
from samebits.cli.checkpoints import keeping
from samebits.frontend.checkpoints import folder as folders
from samebits.frontend.checkpoints import pace, saves
from samebits.frontend.dynamic import shots as dynamic_shots
from samebits.frontend.sharded import chunks
from samebits.runtime import host
from samebits.runtime.ranks.group import Group
from tests.checkpointed import (
    DYNAMIC,
    SAMPLES,
    SMALL,
    each_format_and_recipe,
    manifest,
    refused,
    results,
    resumed_at,
    run,
    saved,
    started,
    stop,
)
from tests.helpers import QASM3, random_circuit, samebits


@each_format_and_recipe
def test_a_run_goes_on_from_every_position(tmp_path, format, optimize):
    circuit, options = sb.Circuit.load(SAMPLES / "static.qasm"), {"format": format, "optimize": optimize, "shots": 50}  # fmt: skip
    assert stop(circuit, tmp_path, every=0, **options) == 1
    length = manifest(tmp_path)["length"]
    for position in range(2, length):
        assert stop(circuit, tmp_path, every=0, **options) == position
    found = run(circuit, tmp_path, **options)
    assert results(found) == results(run(circuit, **options))
    assert [(one["from"], one["to"]) for one in found["coverage"]["resumed"]["runs"]] == [(k, k + 1) for k in range(length)]  # fmt: skip


@each_format_and_recipe
def test_devices_take_turns(tmp_path, device, format, optimize):
    circuit, options = random_circuit(6, 40, 1), {"format": format, "optimize": optimize}
    positions = [
        stop(circuit, tmp_path, device=name, **options) for name in (device, "interpreter")
    ]
    found = run(circuit, tmp_path, device=device, **options)
    assert positions == [16, 32] and found["digest"] == run(circuit, **options)["digest"]
    assert [one["device"] for one in found["coverage"]["resumed"]["runs"]] == [device, "interpreter", device]  # fmt: skip


def test_the_data_is_the_state_after_that_many_gates(tmp_path, monkeypatch):
    monkeypatch.setattr(saves, "FILE_BYTES", 16)
    assert stop(SMALL, tmp_path, after=2, every=0) == 2
    files = [path.read_bytes() for path in sorted(saved(tmp_path)[-1].glob("data-*"))]
    words = sb.simulate(sb.Circuit(3).h(0).rx(0.3, 1), device="interpreter").words
    assert len(files) == 4 and b"".join(files) == np.asarray(words).tobytes()
    assert manifest(tmp_path)["files"] == [blake3(data).hexdigest() for data in files]
    save = saves.Save.open(saved(tmp_path)[-1])
    for start, end in itertools.combinations(range(0, 65, 8), 2):
        assert b"".join(save.read(start, end)) == b"".join(files)[start:end]


@pytest.mark.parametrize("optimize", [0, 1])
def test_a_range_error_names_the_same_gate_and_line(tmp_path, any_device, optimize):
    circuit = sb.Circuit(2)
    for _ in range(12):
        circuit.cx(1, 0).gate([[1.02, 0], [0, 1]], 0)
    for _ in range(30):
        circuit.gate([[1.1, 0], [0, 1]], 1)
    options = {"device": any_device, "optimize": optimize}
    with pytest.raises(sb.OutOfRangeError) as unbroken:
        run(circuit, **options)
    assert stop(circuit, tmp_path, **options) < unbroken.value.gate
    with pytest.raises(sb.OutOfRangeError) as caught:
        run(circuit, tmp_path, **options)
    assert (caught.value.gate, str(caught.value)) == (unbroken.value.gate, str(unbroken.value))


@pytest.mark.parametrize(
    "circuit", [SMALL, sb.Circuit(2), DYNAMIC], ids=["static", "empty", "dynamic"]
)
def test_a_finished_run_does_no_more_work(tmp_path, circuit):
    first = run(circuit, tmp_path / "a" / "b", every=0, shots=9)
    assert results(first) == results(run(circuit, shots=9)) and "resumed" not in first["coverage"]
    (only,) = saved(tmp_path / "a" / "b")
    again = run(circuit, tmp_path / "a" / "b", shots=9)
    assert results(again) == results(first) and saved(tmp_path / "a" / "b") == [only]
    assert len(again["coverage"]["resumed"]["runs"]) == 1


def test_the_record_claims_no_more_than_the_weakest_run(tmp_path):
    circuit = random_circuit(6, 40, 1)

    def record(name, *first_runs):
        for device, check in first_runs:
            stop(circuit, tmp_path / name, device=device, check=check)
        found = run(circuit, tmp_path / name, device="cpu", check="full")
        return found["device"], found["provenance"], found["check"], found["coverage"]["method"]

    assert record("a", ("cpu", "full")) == ("cpu", "silicon", "full", "whole")
    assert record("b", ("cpu", "probe"), ("cpu", "full")) == ("cpu", "silicon", "probe", "sampled")
    assert record("c", ("cuda:emulated", "full")) == ("cpu", "emulated", "full", "whole")
    assert run(circuit, tmp_path / "auto", device=None)["coverage"]["runs"].keys() == {"cpu"}
    idle = run(circuit, tmp_path / "a")
    assert idle["device"] == "cpu" and idle["coverage"]["cited"]


@each_format_and_recipe
def test_a_dynamic_circuit_runs_only_the_missing_shots(tmp_path, monkeypatch, format, optimize):
    options = {"format": format, "optimize": optimize, "seed": 2**64 - 1}
    expected = results(run(DYNAMIC, shots=100, **options))
    positions = [stop(DYNAMIC, tmp_path, after=2, shots=60, **options) for _ in range(2)]
    assert 0 < positions[0] < positions[1] < 60
    # Batches are no part of the format.
    monkeypatch.setattr(dynamic_shots, "_SHOTS_AT_ONCE", 32)
    position, seen = stop(DYNAMIC, tmp_path, shots=100, **options), []
    found = run(DYNAMIC, tmp_path, shots=100, advance=lambda *done: seen.append(done), **options)
    assert results(found) == expected and position < seen[0][0] and seen[-1] == (100, 100)


def test_other_shots_are_refused(tmp_path):
    run(DYNAMIC, tmp_path, shots=20, seed=1, max_trips=50)
    for change, why in [({"seed": 2}, "seed is 1, not 2"), ({"shots": 19}, "has shot 19"), ({"max_trips": 49}, "allowed 50 trips")]:  # fmt: skip
        with refused(tmp_path, f"other shots: .*{why}"):
            run(DYNAMIC, tmp_path, **{"shots": 20, "seed": 1, **change})


def test_a_failing_shot_is_the_same_one_and_more_trips_mend_it(tmp_path):
    text = "qubit[3] q; bit[2] c; bit b = 1; h q[0:1]; c = measure q[0:1]; x q[0:1]; while (c == 3 && b) { h q[2]; b = measure q[2]; }"
    circuit = sb.Circuit.from_qasm(QASM3 + text)
    with pytest.raises(sb.TraceError, match="in shot") as unbroken:
        run(circuit, shots=200, max_trips=2)
    stop(circuit, tmp_path, shots=200, max_trips=2)
    with pytest.raises(sb.TraceError) as caught:
        run(circuit, tmp_path, shots=200, max_trips=2)
    assert str(caught.value) == str(unbroken.value)
    assert results(run(circuit, tmp_path, shots=200)) == results(run(circuit, shots=200))


@pytest.mark.parametrize("name", json.loads((SAMPLES / "results.json").read_text()))
def test_the_stored_samples_open_for_ever(tmp_path, name):
    folder = shutil.copytree(SAMPLES / name, tmp_path / name)
    fields, known = manifest(folder), json.loads((SAMPLES / "results.json").read_text())[name]
    circuit = DYNAMIC if fields["unit"] == "shots" else sb.Circuit.load(SAMPLES / "static.qasm")
    options = {"format": fields["format"], "optimize": fields["optimize"], "shots": 40, "seed": 7}
    found = run(circuit, folder, **options)
    assert 0 < resumed_at(found) == fields["position"] < fields["length"]
    assert results(found) == results(run(circuit, **options)) == (known["digest"], [*known["counts"].items()])  # fmt: skip


def test_saving_and_loading_make_no_copy_of_the_state(tmp_path, monkeypatch):
    """States are mapped, so what is traced is all that comes on top."""
    for module in (saves, chunks):
        monkeypatch.setattr(module, "CHUNK_BYTES", 1 << 20)
    circuit, options = sb.Circuit(22).h(0).cx(0, 21).h(21).t(0), {"device": "cpu", "check": "probe"}
    expected, save, restore, peaks = run(circuit, **options)["digest"], folders.Folder.save, folders.Folder.restore, []  # fmt: skip

    def traced(method):
        def call(*args):
            tracemalloc.start()
            try:
                return method(*args)
            finally:
                peaks.append(tracemalloc.get_traced_memory()[1])
                tracemalloc.stop()

        return call

    monkeypatch.setattr(folders.Folder, "save", traced(save))
    monkeypatch.setattr(folders.Folder, "restore", traced(restore))
    states, alive, make = [0], set(), host.HostBuffer.__init__

    def counting(self, block, nbytes, pooled):
        make(self, block, nbytes, pooled)
        if nbytes >= 8 << 22:
            alive.add(id(self))
            states.append(len(alive))

    free = host.HostBuffer.__del__
    monkeypatch.setattr(host.HostBuffer, "__init__", counting)
    monkeypatch.setattr(
        host.HostBuffer, "__del__", lambda self: (alive.discard(id(self)), free(self))
    )
    stop(circuit, tmp_path, after=2, every=0, **options)
    gc.collect()
    assert run(circuit, tmp_path, 0, **options)["digest"] == expected and max(states) == 1
    assert len(peaks) == 6 and 1 << 20 < max(peaks) < 8 << 20


@pytest.mark.parametrize(
    "every, share, fixed, per_gate, stride_seconds, gaps",
    [
        (None, 0, 0.05, 1e-3, 5, (1, 600)),
        (None, 10**10, 0.05, 1e-3, 5, (100, 600)),
        (2.0, 0, 0.05, 1e-3, 2, (2, 2)),
        (60.0, 0, 3.0, 1e-3, 24, (60, 60)),
    ],
)
def test_the_pace(monkeypatch, every, share, fixed, per_gate, stride_seconds, gaps):
    clock, times = [0.0], [0.0]
    with monkeypatch.context() as patch:
        patch.setattr(pace.time, "monotonic", lambda: clock[0])
        paced = pace.Pace(every, share, Group())
        while clock[0] < 10_000:
            clock[0] += (seconds := fixed + per_gate * paced.stride)
            if paced.is_due():
                with paced.saving():
                    times.append(clock[0])
    assert seconds == pytest.approx(stride_seconds, rel=0.05)
    for found, wanted in zip(np.diff(times)[[0, -1]], gaps):
        assert abs(found - wanted) <= 0.55 * min(stride_seconds, wanted)


def test_the_command_survives_signals_and_says_that_it_resumed(tmp_path):
    folder, receipt, file = tmp_path / "saves", tmp_path / "r.json", tmp_path / "a.qasm"
    file.write_text((circuit := random_circuit(6, 300, 3)).to_qasm())
    with started(folder, file, "--device", "cpu") as process:
        time.sleep(random.random() / 50)
        process.kill()
    with started(folder, file, "--device", "interpreter") as process:
        process.terminate()
        message = process.stderr.read()
    position = manifest(folder)["position"]
    assert process.returncode == 143 and message.startswith(
        f"stopped by SIGTERM after {position} of"
    )
    (folder / "save-009999").mkdir()
    options = "--checkpoint", folder, "--device", "cpu", "--receipt", receipt
    done = samebits("run", file, *options, PYTHONWARNINGS="error")
    assert done.stderr.startswith("warning: save-009999 in") and done.stderr.count("\n") == 1
    assert f"digest {run(circuit)['digest']}" in done.stdout
    assert f"resumed from a checkpoint after {position} gates on cpu, interpreter" in done.stdout
    stored = sb.Receipt.load(receipt)
    assert resumed_at(stored) == position
    assert "resumed" not in stored.replay(circuit, device="interpreter").evidence.coverage


def test_bad_options(tmp_path):
    for folder, every, message in (None, 1, "needs a folder"), (tmp_path, float("nan"), "got nan"):
        with pytest.raises(sb.TraceError, match=message), keeping(folder, every, SMALL, "q30", 0):
            pytest.fail("the run began")
