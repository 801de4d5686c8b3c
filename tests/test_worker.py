"""`samebits serve` over real pipes, and its client."""

import base64
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest
from blake3 import blake3

import samebits as sb
from samebits.frontend.circuit import report as reports
from samebits.runtime import signing
from samebits.worker import Client
from tests.helpers import random_circuit

HEAD = 'OPENQASM 3; include "stdgates.inc";\n'
BELL = HEAD + "qubit[2] q; h q[0]; cx q[0], q[1];"
ANGLES = (
    HEAD + "input float a; qubit[3] q; bit[2] c; ry(a) q[0]; cx q[0], q[2]; c = measure q[1:2];"
)
DYNAMIC = (
    HEAD
    + "input float a; qubit[2] q; bit[2] c; ry(a) q[0]; c[0] = measure q[0]; if (c[0]) h q[1]; c[1] = measure q[1];"
)
# Its shots take hours, and call nothing that looks at a flag.
ENDLESS = {
    "qasm": HEAD + "qubit q; bit c; c = measure q; int n = 0; while (!c) { n += 1; }",
    "shots": 1,
    "max_trips": 1 << 60,
}
DATA = Path(__file__).parent / "data" / "worker"


def name_of(text):
    return blake3(text.encode()).hexdigest()


class Raw:
    """The protocol without the client."""

    def __init__(self, *options, start=("-m", "samebits"), **more):
        command = [sys.executable, *start, "serve", "--device", "interpreter", *map(str, options)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | more
        self.process = subprocess.Popen(command, **pipes)
        self.ready = self.read()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, type, **fields):
        self.write(json.dumps({"type": type, **fields}).encode())

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, type, **fields):
        self.send(type, **fields)
        return self.read()

    def start_endless(self, id):
        self.send("run", id=id, **ENDLESS)
        while self.ask("status")["running"] != id:
            time.sleep(0.01)

    def rest(self):
        """At the end of input: the remaining answers, and the exit status."""
        self.process.stdin.close()
        return [json.loads(line) for line in self.process.stdout], self.process.wait()


@pytest.fixture
def start():
    started = []
    yield lambda *options, **more: started.append(Raw(*options, **more)) or started[-1]
    for worker in started:
        with worker.process:
            worker.process.kill()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worker")
    (folder / "lib").mkdir()
    signing.generate(folder / "key")
    return folder


@pytest.fixture(scope="module")
def raw(folder):
    options = "--max-line", 1, "--includes", folder / "lib", "--key", folder / "key"
    worker = Raw(*options, start=("-W", "error", "-m", "samebits"))
    yield worker
    assert worker.rest() == ([], 0)


@pytest.fixture(scope="module")
def client(any_device):
    with Client(any_device) as client:
        yield client
    assert client.process.returncode == 0


def test_it_announces_its_device(raw):
    assert raw.ready.items() >= {"version": 1, "type": "ready", "device": "interpreter"}.items()
    assert raw.ready["limits"] == {"line": 1 << 20, "queue": 8192, "memory": 1 << 30}


def same_as_run(answer, text, inputs, **options):
    circuit = sb.Circuit.from_qasm(text, inputs)
    report, _ = reports.run(circuit, device="interpreter", **options)
    assert answer.keys() - report.keys() == {"version", "type", "id", "program", "outputs"}
    for name in report.keys() & {"qubits", "gates", "format", "digest", "shots", "counts"}:
        assert answer[name] == report[name]


def test_jobs_give_what_run_gives(client, any_device):
    program = client.prepare(ANGLES, {"a": 0.5}, race=0)
    assert program.name == name_of(ANGLES)
    cases = [
        (program, ANGLES, {"a": 0.5}, {}),
        (program, ANGLES, {"a": 1.25}, {"shots": 300, "seed": 2**64 - 1}),
        (program, ANGLES, {"a": "pi/3"}, {"shots": 0}),
        (program, ANGLES, {"a": 2}, {"shots": 5, "format": "c64", "optimize": 1}),
        (DYNAMIC, DYNAMIC, {"a": 1.0}, {"seed": 3}),
    ]
    futures = [client.submit(given, inputs, **options) for given, _, inputs, options in cases]
    for future, (_, text, inputs, options) in zip(futures, cases):
        same_as_run(future.result(), text, inputs, **options)
        assert future.result()["device"] == any_device
    assert futures[1].result()["seed"] == str(2**64 - 1)


def test_outputs_keep_their_bits(client, tmp_path):
    state = sb.simulate(sb.Circuit.from_qasm(ANGLES, {"a": 0.1}), device="interpreter")
    answer = client.run(ANGLES, {"a": 0.1}, save=tmp_path / "é.npy", inline=True, check="full")
    (output,) = answer["outputs"]
    assert (output["dtype"], output["shape"], answer["check"]) == ("int32", [8, 2], "full")
    for words in (output["data"], np.load(output["file"])):
        assert sb.digest(words) == output["digest"] == state.digest()
    assert os.listdir(tmp_path) == ["é.npy"]


def test_the_client_raises_the_errors_of_the_library(client):
    with pytest.raises(sb.QasmError, match="<program>:2:.*no gate called 'hh'"):
        client.run(HEAD + "qubit q; hh q;")
    with pytest.raises(sb.OutOfRangeError) as raised:
        client.run(sb.Circuit(1).h(0).gate([[1.9, 1.9], [0, 1]], 0))
    assert raised.value.gate == 1
    with pytest.raises(sb.TooLargeError, match="50 qubits"):
        client.run(HEAD + "qubit[50] q; h q[0];")
    with pytest.raises(sb.TraceError, match="as a pathlib.Path"):
        client.run("examples/grover.qasm")
    with pytest.raises(sb.TraceError, match='no field "sede"'):
        client.run(BELL, sede=1)


def test_jobs_go_on_during_a_race_which_can_be_cancelled(client, any_device):
    program = client.prepare(ANGLES, race=1000)
    if any_device == "interpreter":
        assert program.raced is None
        return
    assert client.prepare(ANGLES).raced is None
    same_as_run(client.run(program, {"a": 2}, shots=9), ANGLES, {"a": 2}, shots=9)
    assert len(client.status()["racing"]) == 1 and client.cancel(program.raced)
    with pytest.raises(CancelledError):
        program.raced.result()
    raced = client.prepare(ANGLES, race=0.001).raced.result()
    assert (raced["type"], raced["winners"]) == ("raced", {})
    assert client.prepare(ANGLES).raced is None


@pytest.mark.slow
def test_a_whole_race_changes_no_bit(device):
    circuit = random_circuit(18, 60, seed=0)
    with Client(device) as worker:
        program = worker.prepare(circuit, format="c64", race=40)
        raced = program.raced.result()
        digest = worker.run(program, format="c64")["digest"]
    assert "sweep_c64" in raced["winners"]
    assert digest == sb.simulate(circuit, "c64", "interpreter").digest()


def test_a_receipt_is_signed_and_replays(raw, folder):
    raw.ask("prepare", qasm=ANGLES, inputs={"a": 0.1})
    job = {"inputs": {"a": 0.7}, "shots": 20, "seed": str(2**63), "receipt": True}
    answer = raw.ask("run", program=name_of(ANGLES), **job)
    receipt = sb.Receipt.loads(json.dumps(answer["receipt"]))
    receipt.verify(folder / "key.pub")
    receipt.replay(sb.Circuit.from_qasm(ANGLES, {"a": 0.7}), device="interpreter")


def test_an_unknown_program_gets_need_and_every_source_has_one_name(raw, tmp_path):
    text = BELL + "// é"
    name, path = name_of(text), tmp_path / "a.qasm"
    path.write_bytes(text.encode())
    assert raw.ask("run", id="x", program=name) == dict(
        version=1, type="need", id="x", program=name
    )
    assert raw.ask("run", program=name, qasm=BELL)["code"] == "MismatchError"
    data = base64.b64encode(text.encode()).decode()
    for source in ({"qasm": text}, {"file": str(path)}, {"data": data}, {"program": name}):
        assert raw.ask("run", **source)["program"] == name


def test_a_program_that_never_worked_is_not_kept(raw):
    assert raw.ask("prepare", qasm="nonsense")["code"] == "QasmError"
    assert raw.ask("run", program=name_of("nonsense"))["type"] == "need"


def run_line(**fields):
    return json.dumps({"type": "run", "id": 7, "qasm": BELL, **fields}).encode()


BAD_LINES = [
    (b"hello", None, "not valid JSON"),
    (b'{"type": "run"', None, "not valid JSON"),
    (b"\xff\xfe{\0}\0", None, "not valid JSON"),
    (b"[1]", None, "must be a JSON object"),
    (b"[" * 100_000, None, "nested too deeply"),
    (b'{"type": "status", "type": "quit"}', None, '"type" twice'),
    (b'{"type": "run", "seed": NaN}', None, "not a finite"),
    (b'{"type": "run", "seed": 1e999}', None, "not a finite"),
    (b'{"seed": ' + b"9" * 5000 + b"}", None, "not valid JSON"),
    (b" " * (1 << 20) + b"{}", None, "longer than the limit of 1,048,576"),
    (run_line(qasm="/" * 3_000_000), None, "longer than the limit"),
    (b'{"id": 1}', 1, "type must be one of"),
    (b'{"id": 1, "type": ["run"]}', 1, "type must be one of"),
    (b'{"type": "cancel"}', None, "cancel needs job"),
    (run_line(version=2), 7, "version 2"),
    (run_line(version=True), 7, "version true"),
    *[(run_line(id=id), None, "id must be") for id in (1.5, True, 2**53, "x" * 257, [])],
    *[(run_line(seed=seed), 7, "seed must be") for seed in (-1, 2**64, 1.0, True, "1e3", "٣")],
    (run_line(race=1), 7, 'no field "race"'),
    (run_line(qasm=None), 7, "needs program"),
    (run_line(file="a"), 7, "one source"),
    (run_line(qasm="\ud800"), 7, "lone surrogate"),
    (run_line(qasm=None, data="a b"), 7, "base64"),
    (run_line(qasm=None, program="bell.qasm"), 7, "BLAKE3"),
    (run_line(qasm=None, file="a\0"), 7, "must be a path"),
    (run_line(qasm=None, file="/no/such"), 7, "cannot read"),
    (run_line(qasm=None, file="/dev/stdin"), 7, "not a file"),
    (run_line(save="/dev/null"), 7, "not a file"),
    (run_line(save="/no/such/a.npy"), 7, "cannot write"),
    (run_line(save=["a", "b"]), 7, "2 entries, for 1 outputs"),
    (run_line(inputs=[]), 7, "inputs are an object"),
    (run_line(inputs={"a": 1}), 7, "no input 'a'"),
    (run_line(qasm=ANGLES, inputs={"a": {}}), 7, "bad value for the input"),
    (run_line(qasm=DYNAMIC, inputs={"a": 1}, inline=True), 7, "no single state"),
    (run_line(qasm=HEAD + "qubit[17] q;", inline=True), 7, "use save"),
    (run_line(format="q31"), 7, "q31"),
    (run_line(optimize=9), 7, "no recipe"),
    (run_line(check="all"), 7, "no level"),
    (run_line(shots=10**15), 7, "shots"),
]


def test_a_bad_line_gets_one_error_and_the_worker_goes_on(raw):
    for line, id, words in BAD_LINES:
        raw.write(line)
        answer = raw.read()
        assert (answer["type"], answer["id"], answer["status"]) == ("error", id, 2), line[:80]
        assert words in f"{answer['message']} {answer['hint']}" and len(answer["message"]) < 300
        assert answer["where"] is None or answer["where"]["file"] == "<program>"
    raw.write(b"\n \r\n\xef\xbb\xbf" + run_line(version=1, seed=None) + b"\r")
    assert raw.read()["type"] == "result"


def test_includes_stay_in_their_folder(raw, folder):
    gate = "gate mine q { U(pi, 0, 0) q; }"
    for path in (folder / "lib" / "in.inc", folder / "out.inc"):
        path.write_text(gate)
    (folder / "lib" / "link.inc").symlink_to(folder / "out.inc")
    (folder / "lib" / "up").symlink_to(folder)
    (folder / "lib" / "nested.inc").write_text('include "../out.inc";')

    def using(name):
        return f'OPENQASM 3; include "{name}"; qubit q; mine q;'

    assert raw.ask("run", qasm=using("in.inc"), shots=3)["counts"] == {"1": 3}
    (folder / "beside.qasm").write_text(using("out.inc"))
    names = ("../out.inc", folder / "out.inc", "link.inc", "up/out.inc", "nested.inc")
    for source in (*({"qasm": using(name)} for name in names), {"file": f"{folder}/beside.qasm"}):
        answer = raw.ask("run", **source)
        assert answer["code"] == "QasmError" and "include" in answer["message"], source


def test_with_no_folder_nothing_is_included(client, tmp_path):
    (path := tmp_path / "in.inc").write_text("gate mine q { U(pi, 0, 0) q; }")
    for name in (path, os.path.relpath(path)):
        with pytest.raises(sb.QasmError, match="include"):
            client.run(f'OPENQASM 3; include "{name}"; qubit q; mine q;')


def test_cancel_stops_a_waiting_job_and_a_running_one(raw, tmp_path):
    raw.start_endless("long")
    raw.send("run", id="short", qasm=BELL, save=str(tmp_path / "never.npy"))
    raw.send("run", id="last", qasm=BELL)
    assert "not finished" in raw.ask("run", id="short", qasm=BELL)["message"]
    assert raw.ask("status")["jobs"] == ["long", "short", "last"]
    raw.send("cancel", id=1, job="short")
    assert [raw.read(), raw.read()] == [
        {"version": 1, "type": "cancelled", "id": "short"},
        {"version": 1, "type": "ack", "id": 1, "found": True},
    ]
    raw.send("cancel", id="long")
    answers = {answer["type"]: answer["id"] for answer in (raw.read(), raw.read(), raw.read())}
    assert answers == {"cancelled": "long", "ack": "long", "result": "last"}
    assert raw.ask("cancel", job="long")["found"] is False
    assert not os.listdir(tmp_path)


def test_prepare_goes_on_beside_a_job(raw):
    raw.start_endless("long")
    answer = raw.ask("prepare", qasm=BELL + "x q[0];")
    assert (answer["type"], answer["gates"], answer["racing"]) == ("prepared", 3, False)
    assert raw.ask("cancel", job="long")["type"] == "cancelled" and raw.read()["found"]


def test_jobs_pass_a_prepare_unless_they_need_it(raw):
    raw.send("prepare", id="slow", qasm=DYNAMIC, inputs={"a": 1}, shots=10**9)
    raw.send("run", id="parked", program=name_of(DYNAMIC), inputs={"a": 1})
    assert raw.ask("run", id="other", qasm=BELL)["id"] == "other"
    status = raw.ask("status")
    assert (status["preparing"], status["jobs"]) == (["slow"], ["parked"])
    assert raw.ask("cancel", job="slow")["type"] == "cancelled"
    assert {raw.read()["type"], raw.read()["type"]} == {"ack", "result"}


def test_a_client_may_write_all_its_lines_before_it_reads(raw):
    """Both they and their answers are more than a pipe holds."""
    lines = [json.dumps({"type": "run", "id": k, "program": "0" * 64}) for k in range(3000)]
    raw.write("\n".join(lines).encode())
    assert [raw.read()["id"] for _ in lines] == list(range(3000))


def test_prepare_needs_no_inputs(raw):
    text = ANGLES.replace("input", "input array[float[64], 2] v; input int n; input")
    assert raw.ask("prepare", qasm=text)["gates"] == 2
    inputs = {"a": 0.3, "n": 1, "v": [0, 0]}
    same_as_run(raw.ask("run", program=name_of(text), inputs=inputs), text, inputs)
    assert "has no value" in raw.ask("run", program=name_of(text))["message"]
    assert "has no value" in raw.ask("prepare", qasm=text, inputs={"n": 1})["message"]
    assert "'hh'" in raw.ask("prepare", qasm=text + "hh q;")["message"]
    answer = raw.ask("prepare", qasm=HEAD + "input int n; qubit[1] q; x q[n];")
    assert answer["code"] == "QasmError" and "1 stood in for each input" in answer["hint"]


def test_a_warning_that_is_an_error_is_no_bug_of_ours(raw):
    answer = raw.ask("run", qasm=HEAD + "qubit q; rx(1 / 2) q;")
    assert (answer["code"], answer["status"]) == ("Error", 2)


def test_a_long_file_of_jobs_is_finished_in_order(tmp_path):
    """It is longer than the queue, and a library prints from Python and from C."""
    lines = [run_line(id=k, qasm=None, program=name_of(BELL)) for k in range(100)]
    (tmp_path / "jobs").write_bytes(b"\n".join([run_line(type="prepare", id="p", race=0), *lines]))
    script = """
import os, samebits.cli, samebits.worker.jobs as jobs, samebits.worker.tasks as tasks
run, tasks.MOST_TASKS = jobs.run, 70
def noisy(task, *args):
    print("noise"), os.write(1, b"noise")
    if task.request.id == 5: raise MemoryError
    if task.request.id == 6: raise KeyError("a bug")
    return run(task, *args)
jobs.run = noisy
samebits.cli.main()"""
    with open(tmp_path / "jobs") as jobs:
        command = [sys.executable, "-c", script, "serve", "--device", "interpreter"]
        done = subprocess.run(command, stdin=jobs, capture_output=True)
    _, prepared, *answers = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, prepared["type"]) == (0, "prepared") and b"noise" in done.stderr
    assert [answer["id"] for answer in answers] == list(range(100))
    failures = [(one["code"], one["status"]) for one in answers if one["type"] != "result"]
    assert failures == [("TooLargeError", 3), ("InternalError", 3)]


@pytest.mark.parametrize("now", [False, True])
def test_quit_is_answered_last(start, now):
    worker = start()
    jobs = [run_line(**ENDLESS), *[run_line(id=None)] * 2000] if now else [run_line()]
    worker.write(b"\n".join([*jobs, json.dumps({"type": "quit", "now": now}).encode(), b"unread"]))
    kinds = [json.loads(line)["type"] for line in worker.process.stdout]
    assert kinds == ["cancelled" if now else "result"] * len(jobs) + ["bye"]
    assert worker.process.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_everything(start, number):
    worker = start(stderr=subprocess.PIPE)
    worker.start_endless(1)
    worker.send("run", id=2, qasm=BELL)
    worker.ask("status")
    worker.process.send_signal(number)
    answers = {(one["id"], one["type"]) for one in map(json.loads, worker.process.stdout)}
    assert answers == {(1, "cancelled"), (2, "cancelled")}
    assert (worker.process.wait(), worker.process.stderr.read()) == (128 + number, b"")


def test_a_closed_pipe_ends_it_quietly(start):
    worker = start(stderr=subprocess.PIPE)
    worker.start_endless(1)
    worker.process.stdout.close()
    assert (worker.process.wait(), worker.process.stderr.read()) == (1, b"")


def test_idle_programs_are_evicted_and_the_client_sends_them_again():
    with Client("interpreter", memory=2) as worker:
        programs = [worker.prepare(f"{BELL} rz({k}) q[0];") for k in range(12)]
        status = worker.status()
        kept = [program["program"] for program in status["programs"]]
        assert 0 < status["bytes"] <= 2 << 20 and status["evicted"] == 12 - len(kept) > 0
        assert kept == [program.name for program in programs[-len(kept) :]]
        endless = worker.submit(ENDLESS["qasm"], shots=1, max_trips=1 << 60)
        assert worker.cancel(endless)
        with pytest.raises(CancelledError):
            endless.result()
        assert os.getpgid(worker.process.pid) != os.getpgid(0), "Ctrl-C would end it"
        future = worker.submit(programs[0])
    same_as_run(future.result(), f"{BELL} rz(0) q[0];", None)


def test_the_client_reports_a_worker_that_does_not_start_or_dies():
    with pytest.raises(sb.UnavailableError, match="status 3"):
        Client("nothing")
    with Client("interpreter") as worker:
        future = worker.submit(ENDLESS["qasm"], shots=1, max_trips=1 << 60)
        worker.process.kill()
        for call in (future.result, worker.status):
            with pytest.raises(sb.DeviceError, match="status -9"):
                call()


def test_the_stored_session_gets_the_stored_answers(raw):
    """Later releases may add fields."""
    lines = (DATA / "session-1.jsonl").read_bytes().splitlines()
    for request, stored in zip(lines[::2], map(json.loads, lines[1::2])):
        raw.write(request)
        assert raw.read().items() >= stored.items()
