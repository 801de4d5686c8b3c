"""The worker's parts, in this process: new angles, turns, races, arrays and memory."""

import gc
import io
import itertools
import threading
import time
import weakref
from contextlib import nullcontext
from contextvars import Context
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import samebits as sb
from samebits.ir import interrupts
from samebits.ir.types import ALL
from samebits.runtime import runner
from samebits.runtime.devices import open_device
from samebits.runtime.host import HostBuffer
from samebits.runtime.targets import families_of
from samebits.runtime.tuning import turns
from samebits.runtime.tuning.race import _Race
from samebits.runtime.tuning.results import Heat, TuningReport
from samebits.worker import arrays, jobs, tasks
from samebits.worker.angles import Angles
from samebits.worker.circuits import CircuitSource
from samebits.worker.protocol import Request
from samebits.worker.shelf import Entry, Shelf
from samebits.worker.tasks import RACE, RUN, Cancelled, Task, Tasks

HEAD = 'OPENQASM 3; include "stdgates.inc"; qubit[3] q; input float a; input int n;\n'
VALUES = [0.0, -0.0, 1, -3, 2**70, 5e-324, 1e300, 0.1, np.pi, 10**400, "pi", True, [1.0], None]


def angles_of(body, **more):
    read = partial(sb.Circuit.from_qasm, HEAD + body)
    inputs = {"a": 0.3, "n": 2, **more}
    return read, Angles.of(read, inputs, read(inputs))


def test_new_angles_are_those_of_a_new_reading():
    body = """input array[float[64], 2] v; float b = a * 3 - 1; gate g(x) r { rz(x / 7) r; sx r; gphase(-x); }
    rx(a) q; inv @ g(b + pi) q[1]; ctrl @ g(1 / a) q[0], q[2]; cu(a, v[1], 2, v[0] * a) q[0], q[1];
    for int k in [1:n] { b /= k; pow(k) @ rzz(b * k) q[0], q[1]; } bit[3] c = measure q;"""
    read, angles = angles_of(body, v=[1.0, 2.0])
    served = 0
    for a in VALUES:
        inputs = {"a": a, "n": 2, "v": [0.25, 3]}
        if (params := angles.params(inputs)) is not None:
            served += 1
            assert np.array(params).tobytes() == np.array(read(inputs).storage.params).tobytes()
    assert served == 6
    for other in ({"n": 3}, {"n": 2.0}, {"v": [1.0]}, {"extra": 1}):
        assert angles.params({"a": 0.5, "n": 2, "v": [0.25, 3]} | other) is None


@pytest.mark.parametrize(
    "body",
    [
        "if (a > 0) x q[0];",
        "pow(a) @ x q[0];",
        "pow(0.5) @ rx(a) q[0];",
        "x q[int(a)];",
        "rx(sin(a)) q[0];",
        "float[32] b = a; rx(b) q[0];",
        "angle[8] b = a; rx(b) q[0];",
        "for int k in [0:int(a)] x q[0];",
    ],
)
def test_inputs_that_do_more_than_that_are_read_again(body):
    assert angles_of(body)[1] is None


def entry_of(text, device):
    return Entry(text, lambda: CircuitSource(text.encode(), device, None), len(text))


def task_of(entry, lane=RUN, **fields):
    return Task(lane, Request(lane, **fields), entry, 0)


def run(entry, **fields):
    return Context().run(jobs.run, task_of(entry, **fields), None, 1 << 20, lambda: None)


def test_a_job_waits_for_one_turn_at_most(monkeypatch):
    monkeypatch.setattr(tasks, "_REST", 0)
    queue, order, race = Tasks(), [], task_of(None, RACE)
    queue.add(task_of(None, id="before"))

    def racer():
        for number in range(2):
            with queue.turn(race):
                for k in range(2):
                    queue.add(task_of(None, id=f"during {number}" + "!" * k))
                time.sleep(0.01)
                order.append("turn")
        queue.close()

    (thread := threading.Thread(target=racer)).start()
    while task := queue.take(RUN):
        order.append(task.request.id.rstrip("!"))
        queue.release(task)
    thread.join()
    assert order == ["before", "turn", *["during 0"] * 2, "turn", *["during 1"] * 2]


def test_a_race_that_waits_for_its_turn_can_be_cancelled():
    queue, race = Tasks(), task_of(None, RACE)
    queue.active[RACE] = race
    threading.Timer(0.01, queue.cancel, [race]).start()
    with pytest.raises(Cancelled), queue.turn(race):
        pytest.fail("nobody gave it a turn")
    queue.close()
    assert queue.take(RUN) is None


def test_a_race_that_waits_for_another_workers_can_be_cancelled(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_CACHE", str(tmp_path))
    job, looks = SimpleNamespace(device=open_device("interpreter")), iter([False, True])

    def second():
        interrupts.abandon_when(lambda: next(looks))
        with _Race(job, [], 1, None)._alone():
            pytest.fail("two timed one device")

    with _Race(job, [], 1, None)._alone(), pytest.raises(SystemExit):
        Context().run(second)


def test_a_full_queue_holds_the_reader_back(monkeypatch):
    monkeypatch.setattr(tasks, "MOST_TASKS", 2)
    monkeypatch.setattr(tasks, "_READ_AT_ONCE", 1)
    queue = Tasks()
    for _ in range(2):
        queue.wait_for_room()
        queue.add(task_of(None))
    (reader := threading.Thread(target=queue.wait_for_room)).start()
    reader.join(0.05)
    assert reader.is_alive()
    queue.release(queue.take(RUN))
    reader.join()


def test_a_self_test_goes_in_pieces_and_winners_stay_with_their_program(
    device, monkeypatch, tmp_path
):
    monkeypatch.setenv("SAMEBITS_TUNING", str(tmp_path / "tuning.json"))
    monkeypatch.setattr(turns, "SLICE_SECONDS", 0)
    monkeypatch.setattr(turns, "_FIRST_PIECE", 1)
    opened, circuit = open_device(device), sb.Circuit(17).h(range(17)).t(16).h(0)
    (family,) = (one for one in families_of(opened.target) if one.name == "sweep_c64")
    winner, targets, taken = next(iter(family.variants)), [], []
    report = TuningReport("", "", "", (Heat(family.name, winner, None, ()),), 0, None)
    monkeypatch.setattr(jobs, "race_job", lambda *args, save, turn: None if save else report)
    build = runner.build_tuned
    monkeypatch.setattr(
        runner, "build_tuned", lambda *args: targets.append(args[1]) or build(*args)
    )

    entry, turn = entry_of(circuit.to_qasm(), device), lambda: nullcontext(taken.append(1))
    task = task_of(entry, RACE, format="c64")
    assert Context().run(jobs.prepare, task, opened, turn)["gates"] == len(circuit)
    assert len(taken) > 2 and not any(target.choices for target in targets)
    assert Context().run(jobs.race, task, opened, turn)["winners"] == {family.name: winner}
    assert targets[-1].choices == ((family.name, winner),)
    targets.clear()
    digest = run(entry, format="c64")["digest"]
    assert not targets and not list(tmp_path.iterdir())
    assert digest == sb.simulate(circuit, "c64", "interpreter").digest()


@pytest.mark.parametrize("middle", ["", "bit c = measure q[0]; h q[0];"])
def test_eviction_frees_all_of_a_programs_code(middle, monkeypatch):
    shelf, made = Shelf(0), []
    text, inputs = HEAD + "rx(a) q;" + middle + "cx q[0], q[%d];", {"a": 1.0, "n": 0}
    run(entry_of(text % 1, "cpu"), inputs=inputs, shots=50)
    create = runner.Runner.__init__
    monkeypatch.setattr(
        runner.Runner, "__init__", lambda *a, **k: made.append(weakref.ref(a[0])) or create(*a, **k)
    )
    entry = shelf.take(text % 2, entry_of(text % 2, "cpu"))
    run(entry, inputs=inputs, shots=50)
    gc.collect()
    assert made and all(reference() for reference in made)
    assert shelf.give_back(entry) and shelf.status() == {"programs": [], "bytes": 0, "evicted": 1}
    del entry
    shelf.free()
    assert not any(reference() for reference in made) and not HostBuffer.pool.held


def test_texts_that_differ_in_angles_share_code_and_nothing_else():
    def job(body, **options):
        entries.append(entry_of(text := HEAD + body, "cpu"))
        inputs = {"a": 0, "n": 0}
        digest = run(entries[-1], inputs=inputs, **options)["digest"]
        state = sb.simulate(sb.Circuit.from_qasm(text, inputs), device="interpreter", **options)
        assert digest == state.digest()
        return [one for code in entries[-1].loaded._code.values() for one in code.static.values()]

    entries, body = [], "h q; rz(%s) q[0]; ry(%s) q[%s];"
    first = job(body % (1, 2, 0))
    assert job(body % (0, -0.5, 0)) == first != job(body % (1, 2, 1))
    assert job(body % (1, 2, 0), optimize=1) != first != job(body % (1, 2, 0), format="c64")
    growing = sb.Circuit(1).h(0).gate([[1.9, 1.9], [0, 1]], 0).to_qasm()
    lines = []
    for text in (growing, growing.replace("\n", "\n\n", 1)):
        entries.append(entry_of(text, "cpu"))
        with pytest.raises(sb.OutOfRangeError) as raised:
            run(entries[-1])
        lines.append(raised.value.where.line)
    assert lines[1] == lines[0] + 1


def test_a_cancelled_job_leaves_its_file_as_it_was(tmp_path):
    (path := tmp_path / "state.npy").write_bytes(b"earlier")

    def commit():
        raise Cancelled

    task = task_of(entry_of(HEAD, "interpreter"), inputs={"a": 0, "n": 0}, save=[str(path)])
    with pytest.raises(Cancelled):
        Context().run(jobs.run, task, None, 0, commit)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"earlier")


@pytest.mark.parametrize("dtype", sorted(ALL, key=str), ids=str)
def test_arrays_keep_their_bits(dtype, tmp_path):
    limit = 2 if dtype.kind == "b" else 256
    data = np.random.default_rng(0).integers(0, limit, 600 * dtype.itemsize, np.uint8).view(dtype)
    data = data.reshape(20, 30).T
    assert arrays.read(arrays.inline(data), "it").tobytes() == data.tobytes()
    with open(path := tmp_path / "a.npy", "wb") as file:
        arrays.write(file, array := sb.asarray(data))
    again = arrays.read({"file": str(path)}, "it")
    assert (again.dtype, again.shape, again.tobytes()) == (
        dtype,
        (30, 20),
        np.asarray(array).tobytes(),
    )


def test_bad_arrays_are_refused(tmp_path):
    np.save(whole := io.BytesIO(), np.zeros(9))
    (tmp_path / "cut.npy").write_bytes(whole.getvalue()[:-1])
    np.save(tmp_path / "objects.npy", np.array([None]))
    np.save(tmp_path / "text.npy", np.array(["a"]))
    good = {"dtype": "uint8", "shape": [1], "data": "Ag=="}
    changes = [{"dtype": "bool"}, {"dtype": "O"}, {"dtype": []}, {"shape": [2]}, {"shape": [-1]}]
    changes += [{"shape": [0, 2**62, 2**62], "data": ""}, {"data": 1}, {"data": "é"}, {"file": "a"}]
    files = [{"file": str(path)} for path in (*tmp_path.iterdir(), tmp_path, tmp_path / "absent")]
    assert arrays.read(good, "it").tolist() == [2]
    for given in (1.5, [1], *(good | change for change in changes), *files):
        with pytest.raises(sb.TraceError):
            arrays.read(given, "it")


@pytest.mark.parametrize(
    "body",
    [
        "x q[0]; barrier q;" * 50,
        "int k; for int i in [0:199] k += i;",
        "bit c = measure q[0]; int k; while (!c) { k += 1; }",
    ],
    ids=["statements", "a loop that is read", "a loop that is run"],
)
def test_a_cancelled_prepare_stops_inside_its_text_and_its_loops(body):
    """The interpreter looks too, so the place where it stops is what counts."""

    def prepare(text):
        looks = itertools.count()
        interrupts.abandon_when(lambda: next(looks) == 90)
        task = task_of(entry_of(text, "interpreter"), inputs={"a": 0, "n": 0}, max_trips=1000)
        jobs.prepare(task, open_device("interpreter"), nullcontext)

    with pytest.raises(SystemExit) as stopped:
        Context().run(prepare, HEAD + body)
    assert stopped.traceback[-2].path.parent.name in ("qasm", "dynamic")
