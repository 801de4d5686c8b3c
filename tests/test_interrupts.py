"""Ctrl-C leaves nothing running and nothing wrong. `benchmarks.interrupts` times it."""

import contextvars
import inspect
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import pytest

import samebits as sb
from samebits.codegen import tools
from samebits.codegen.cuda import nvrtc
from samebits.codegen.iree import points, products
from samebits.ir import interrupts
from samebits.runtime.drivers import iree
from tests.helpers import assert_same_bits, python, random_circuit


def interrupt_when(is_due):
    def watch():
        while not is_due():
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


def is_running(process):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", process], capture_output=True, text=True)
    return listed.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("in_a_pool", [False, True])
def test_a_compiler_leaves_no_process_and_no_file(in_a_pool, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    script = 'touch "$TMPDIR/object.o"; sleep 600 & echo $$ $! > "$0.new"; mv "$0.new" "$0"; wait'
    arguments = ("a compiler", ["sh", "-c", script, str(started := tmp_path / "started")], "")
    with pytest.raises(KeyboardInterrupt), interrupts.workers() as pool:
        interrupt_when(started.exists)
        pool.submit(tools.run_tool, *arguments) if in_a_pool else tools.run_tool(*arguments)
    deadline = time.monotonic() + 60
    while os.listdir(scratch) or any(map(is_running, started.read_text().split())):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_nvrtc_is_cancelled(monkeypatch):
    try:
        if nvrtc.version() == "13.0":
            pytest.skip("NVRTC 13.0 would end this process")
    except sb.UnavailableError as error:
        pytest.skip(error.message)
    calls, logs, call, has_ended = [], [], nvrtc._call, threading.Event()
    monkeypatch.setattr(nvrtc, "_call", lambda *args: calls.append(args[0]) or call(*args))
    monkeypatch.setattr(nvrtc, "build_error", lambda *log: logs.append(log) or has_ended.set())
    body = "".join(f"a = a * b + x[{k % 97}]; b = b / a + {k}.f;" for k in range(3000))
    text = f"__global__ void k(float *x) {{ float a = x[0], b = x[1]; {body} x[0] = a; }}"
    with pytest.raises(KeyboardInterrupt):
        interrupt_when(lambda: "nvrtcSetFlowCallback" in calls)
        nvrtc.compile_source(text, "sm_90")
    assert has_ended.wait(120) and "cancel" in logs[0][1].lower()


def test_portions_add_up_to_the_whole_kernel(monkeypatch):
    seen, portion = [], iree.portion
    monkeypatch.setattr(iree, "portion", lambda *args: seen.append(args) or portion(*args))
    monkeypatch.setattr(iree, "_SECONDS_A_PORTION", 0)
    monkeypatch.setattr(iree, "_FIRST_PORTION", 1)
    monkeypatch.setattr(iree.shared_runtime(), "threads", 1)
    monkeypatch.setattr(points, "_WORK_OF_A_GROUP", 100)
    monkeypatch.setattr(products, "_TERMS_OF_A_GROUP", 100)

    def work(a, b):
        product = a @ b
        return product, product.sum(axis=0), product.sum(), product.T * 3

    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((431, 17), (17, 203)))
    found = sb.compile(work, device="cpu", check="probe")(a, b)
    for one, expected in zip(found, sb.compile(work, device="interpreter")(a, b)):
        assert_same_bits(one, expected)
    assert sum(start == 0 and stop < total for _, start, stop, total in seen) >= 4

    seen.clear()
    circuit = sb.Circuit(17).h(range(17)).t(16).h(0)
    digests = {sb.simulate(circuit, device=name).digest() for name in ("cpu", "interpreter")}
    assert len(digests) == 1 and any(start for _, start, _, _ in seen)


def interrupted_at(call, work, *args):
    """As if Ctrl-C came as the function call of that number began. Gives the number of calls."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        # Python drops what a finalizer, or a generator that is being closed, raises.
        if frame.f_code.co_name != "__del__" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            count += 1
            if count == call:
                raise KeyboardInterrupt

    try:
        sys.settrace(trace)
        work(*args)
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return count


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_point_changes_no_later_result(device):
    def work(number, name):
        """It reads, lowers, runs, checks, digests and samples."""
        circuit = sb.Circuit.from_qasm(random_circuit(5, 6, number).to_qasm())
        state = sb.simulate(circuit, device=name)
        return state.digest(), state.sample(9).tolist()

    work(0, device)
    calls = interrupted_at(0, work, 1, device)
    for number, call in enumerate(np.linspace(1, calls, 5, dtype=int)[1:-1], 2):
        # An interrupt may skip the `__exit__` that would put a context variable back.
        contextvars.copy_context().run(interrupted_at, call, work, number, device)
        assert work(number, device) == work(number, "interpreter")

    x = sb.asarray(np.arange(9), device=device)
    sb.eval(x * 3), sb.eval(x * 3)
    for call in range(1, interrupted_at(0, sb.eval, x * 3)):
        interrupted_at(call, sb.eval, lazy := x * 3)
        assert lazy.tolist() == list(range(0, 27, 3))


def test_the_command_exits_with_130_and_leaves_no_file(tmp_path):
    (saved := tmp_path / "state.npy").write_text("old")
    script = """
import os, signal
from samebits.cli import main
from samebits.ir.reference import circuits
signal.signal(signal.SIGINT, signal.default_int_handler)
circuits._pairs = lambda *_: os.kill(os.getpid(), signal.SIGINT)
main()
"""
    options = ("--device", "interpreter", "--save", saved, "--receipt", tmp_path / "receipt.json")
    done = python("-c", script, "run", "-", *options, stdin="qubit q; h q;")
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")
    assert os.listdir(tmp_path) == ["state.npy"] and saved.read_text() == "old"


@pytest.mark.parametrize("start", [["-m", "samebits"], ["{}/samebits"], ["{}/other.py"]])
def test_only_the_command_is_quiet_while_it_is_imported(start, tmp_path):
    (tmp_path / "numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    for name in ("samebits", "other.py"):
        (tmp_path / name).write_text("from samebits.cli import main")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    done = python(*[word.format(tmp_path) for word in start], "devices", PYTHONPATH=path)
    if "other" in start[0]:
        assert done.stderr.endswith("KeyboardInterrupt\n")
    else:
        assert (done.returncode, done.stderr) == (130, "")


def test_an_interrupted_script_does_not_wait_for_its_threads():
    script = """
import threading, samebits as sb
from samebits.codegen.tools import run_tool
one = sb.asarray(1, device="interpreter")
sb.async_eval(sb.while_loop(lambda x: x > 0, lambda x: x, one))
threading.Thread(target=run_tool, args=("a compiler", ["sleep", "600"], "")).start()
raise KeyboardInterrupt
"""
    done = python("-c", script)
    assert done.returncode and done.stderr.count("Traceback") == 1
