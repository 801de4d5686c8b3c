"""Killed compilers, memory that runs out, and forks."""

import gc
import multiprocessing
import signal
import subprocess
import sys

import numpy as np
import pytest

import samebits as sb
from samebits.runtime.devices import open_device
from tests.conftest import present
from tests.helpers import python


def test_a_killed_compiler_gets_a_second_try_and_then_one_error(tmp_path, monkeypatch):
    name = present("cpu")
    monkeypatch.setenv("SAMEBITS_CACHE", str(tmp_path))
    doomed, start = [signal.SIGKILL] * 3, subprocess.Popen

    def start_and_kill(*args, **options):
        child = start(*args, **options)
        if doomed:
            child.send_signal(doomed.pop())
        return child

    monkeypatch.setattr(subprocess, "Popen", start_and_kill)
    function = sb.compile(lambda x: x + 1, device=name)
    with pytest.raises(sb.BuildError, match="was killed by signal 9\nhint: .* memory"):
        function(1)
    assert function(1) == 2 and not doomed


LIMITED = """
import resource, sys, numpy as np, samebits as sb
from samebits.runtime import machine
ramp = lambda bits, device: sb.digest(sb.arange(1 << bits, device=device) * 3)
before = ramp(3, "cpu")
used = {line.split(":")[0]: line.split() for line in open("/proc/self/status")}

def refused(work):
    try:
        sb.eval(work())
    except sb.TooLargeError:
        return True

for kind, key in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
    limits = resource.getrlimit(kind)
    resource.setrlimit(kind, (int(used[key][1]) * 1024 + (300 << 20), limits[1]))
    seen = machine.free_memory() <= 300 << 20
    real = machine.free_memory
    # The second time the shortage comes unforeseen, as under strict overcommit.
    for machine.free_memory in (real, lambda: 1 << 50):
        print(seen, refused(lambda: ramp(27, "cpu")), refused(lambda: ramp(27, "interpreter")), end=" ")
        print(refused(lambda: sb.asarray(np.broadcast_to(1.0, 1 << 27))), end=" ")
        print(ramp(3, "cpu") == ramp(3, "interpreter") == before)
    machine.free_memory = real
    resource.setrlimit(kind, limits)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are read from /proc")
def test_a_limit_on_memory_gives_an_error_and_spoils_nothing():
    done = python("-c", LIMITED)
    assert (done.stdout, done.stderr) == ("True True True True True\n" * 4, "")


# It takes the whole card, so run it alone.
@pytest.mark.slow
def test_a_full_cuda_card_gives_an_error_and_stays_usable():
    card, held = open_device(present("cuda")), []
    circuit = sb.Circuit(26).h(0).cx(0, 25)
    expected = sb.simulate(circuit, device="cuda").digest()
    kept = sb.asarray(np.arange(1 << 20), device="cuda")
    outer = kept[:, None] + kept[:64]
    try:
        for nbytes in (8 << 30, 1 << 30, 128 << 20):
            with pytest.raises(sb.TooLargeError, match="cuda has .* free"):
                while True:
                    held.append(card.allocate(nbytes))
        with pytest.raises(sb.TooLargeError, match="cuda has"):
            sb.simulate(circuit, device="cuda")
        with pytest.raises(sb.TooLargeError):
            sb.eval(outer)
        with pytest.raises(sb.TooLargeError, match="cuda has"):
            sb.asarray(np.zeros(1 << 26), device="cuda")
        moved = sb.simulate(circuit, device="auto") if is_found("cpu") else None
        assert moved is None or (moved.device, moved.digest()) == ("cpu", expected)
    finally:
        held.clear()
        gc.collect()
    assert sb.simulate(circuit, device="cuda").digest() == expected
    assert outer[-1, -1] == (1 << 20) + 62 and kept.sum() == (1 << 39) - (1 << 19)


def is_found(name):
    return any((info.name, info.status) == (name, "found") for info in sb.devices())


def test_the_driver_for_cards_against_a_made_up_one():
    present("cuda:emulated")
    done = python("-W", "ignore", "-m", "tests.made_up_cuda")
    assert (done.stdout, done.stderr) == ("broken rules: []\n", "")


def outcome(device):
    try:
        return sb.digest(sb.asarray(np.arange(1 << 20), device=device) * 3)
    except sb.Error as error:
        return error


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["interpreter", "cpu", "cuda:emulated", "cuda", "vulkan"])
def test_a_forked_child_gets_the_answer_or_one_error(name):
    if name != "vulkan":
        present(name)
    if isinstance(expected := outcome(name), sb.UnavailableError):
        pytest.skip(expected.message)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found, elsewhere = pool.map_async(outcome, [name, "auto"]).get(120)
    if name in ("cuda", "vulkan"):
        assert isinstance(found, sb.DeviceError) and "spawn" in found.hint
    else:
        assert found == expected
    assert elsewhere == expected == outcome(name)


BUSY = """
import os, signal, sys, threading, numpy as np, samebits as sb
triple, x = sb.compile(lambda x: x * 3, device="cpu", check="probe"), np.arange(1 << 20)
is_right = lambda: triple(x)[-1].item() == 3 * x[-1] and triple(x[:9])[-1].item() == 24
is_right()
stop = threading.Event()
def spin():
    while not stop.is_set():
        triple(x), triple(x[:9])
thread = threading.Thread(target=spin)
thread.start()
for _ in range(2):
    if not os.fork():
        signal.alarm(60)
        sys.exit(0 if is_right() else 1)
stop.set()
print(os.wait()[1], os.wait()[1])
"""


def test_a_fork_while_another_thread_runs_kernels():
    """The child also ends as a script does, which takes IREE's devices apart."""
    done = python("-W", "ignore", "-c", BUSY, SAMEBITS_THREADS=2)
    assert (done.stdout, done.stderr) == ("0 0\n", "")
