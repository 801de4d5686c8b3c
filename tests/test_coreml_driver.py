"""The real driver's logic, on a made-up Mac. None of this shows what Apple's hardware does."""

import os
import random
from importlib.util import find_spec

import numpy as np
import pytest

import samebits as sb
from samebits.runtime import devices, inventory
from tests.made_up_coreml import Mac, install

pytestmark = pytest.mark.skipif(not find_spec("coremltools"), reason="needs coremltools")


def reopen(monkeypatch):
    for table in ("_drivers", "_opened", "_refusals"):
        others = {k: v for k, v in getattr(devices, table).items() if k != "coreml"}
        monkeypatch.setattr(devices, table, others)


@pytest.fixture
def mac(monkeypatch):
    # A version of its own, so that no other test's compiled models are in the cache.
    made = Mac(release=f"15.1.{random.SystemRandom().getrandbits(60)}")
    install(made, monkeypatch)
    reopen(monkeypatch)
    return made


def run(device="coreml"):
    """A new compiled function has no earlier test's device."""

    def words(theta):
        return sb.simulate(sb.Circuit(3).h(0).cu(theta, 1, 2, 3, 0, 2)).words

    return sb.digest(sb.compile(words, device=device, check="probe")(0.3))


def test_it_runs_and_compiles_each_model_once(mac, monkeypatch):
    wanted = run("interpreter")
    assert run() == wanted and mac.predictions > len(mac.compiled) > 1
    assert inventory.describe("coreml").detail == "Apple Neural Engine, 16 cores"
    assert len(set(mac.compiled)) == len(mac.compiled)
    mac.compiled.clear()
    reopen(monkeypatch)
    assert inventory.describe("coreml").status == "found" and not mac.compiled
    monkeypatch.setattr(os, "getpid", lambda: 1)
    with pytest.raises(sb.DeviceError, match="coreml was opened before this process was forked"):
        run()


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"system": "Linux"}, "needs macOS on Apple silicon, and this is Linux"),
        ({"machine": "x86_64"}, "needs Apple silicon, and this Python is built for x86_64"),
        ({"release": "14.3.1"}, "needs macOS 14.4 or later, and this is macOS 14.3.1"),
        ({"has_engine": False}, "finds no Neural Engine"),
    ],
)
def test_no_device(mac, change, reason):
    vars(mac).update(change)
    with pytest.raises(sb.UnavailableError, match=reason):
        run()
    assert inventory.describe("coreml").status == "absent"


def test_there_is_no_second_device(mac):
    with pytest.raises(sb.UnavailableError, match="no device called 'coreml:1'"):
        run("coreml:1")


def test_a_failed_build_shows_the_compilers_words(mac):
    mac.build_error = "Failed to parse the model specification"
    with pytest.raises(sb.BuildError, match=r"compile \w+: Failed to parse the model"):
        run()


@pytest.mark.parametrize("place, named", [("cpu", "the CPU"), (None, "no device")])
def test_an_op_that_is_placed_elsewhere_is_named(mac, place, named):
    mac.place = lambda model, op, lanes: place if "gate" in model else "engine"
    with pytest.raises(sb.DeviceError, match=rf"model gate_\w+ .* has matmul \(out\) on {named}\n"):
        run()


def test_the_device_is_refused_if_the_probes_models_stay_on_the_cpu(mac):
    mac.place = lambda model, op, lanes: "cpu" if op == "matmul" else "engine"
    found = inventory.describe("coreml")
    assert found.status == "refused" and found.detail.endswith("has matmul (out) on the CPU")


@pytest.mark.slow
def test_larger_models_are_tried_where_small_ones_stay_on_the_cpu(mac):
    mac.place = lambda model, op, lanes: "engine" if lanes > 4096 else "cpu"
    assert run() == run("interpreter")


def padded(output):
    return np.pad(output, [(0, 0)] * 3 + [(0, 32)])


def misread(output):
    return padded(output).ravel()[: output.size].reshape(output.shape)


def failing(output):
    raise RuntimeError("Unable to compute the prediction: the request timed out")


@pytest.mark.parametrize(
    "spoil, reason",
    [
        (np.zeros_like, "gave only zeros"),
        (misread, "padded strides, 4128 elements apart and not 4096"),
        (padded, r"gave float32 \(1, 1, 13, 4128\), not float16 \(1, 1, 13, 4096\)"),
        (lambda x: np.minimum(x, 30), r"gave 30 in place of \d+, at \(0, 0, "),
        (failing, r"failed to run \w+: Unable to compute .* timed out"),
    ],
)
def test_wrong_output_is_refused(mac, spoil, reason):
    mac.spoil = lambda model, output: spoil(output) if output.shape[2] > 1 else output
    with pytest.raises(sb.DeviceError, match=reason):
        run()
    assert inventory.describe("coreml").status == "refused"


def test_a_view_of_padded_float16_rows_is_read_well_and_later_faults_are_seen(mac):
    mac.spoil = lambda model, output: padded(output).astype(np.float16)[..., :-32]
    assert run() == run("interpreter")
    mac.spoil = lambda model, output: np.full_like(output, np.inf)
    with pytest.raises(sb.DeviceError, match="no integer of at most 2048"):
        run()
