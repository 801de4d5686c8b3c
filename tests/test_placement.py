"""Auto moves on from a device that is absent, too small, unable or failing, and says so."""

import numpy as np
import pytest

import samebits as sb
from samebits.runtime import costs, placement
from samebits.runtime.devices import open_device
from samebits.runtime.drivers.mutant import MutantDevice

X = np.arange(1 << 24, dtype=np.float32)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """Auto does not start on the interpreter."""
    monkeypatch.setattr(costs, "compile_seconds", lambda program: 0)


class Troubled(MutantDevice):
    """The CPU under another name."""

    name = "troubled"

    def __init__(self):
        super().__init__(open_device("cpu"), "")
        self.target = self._real.target


@pytest.fixture
def first(monkeypatch):
    """A device that auto prefers to cpu."""
    device, opened = Troubled(), placement._opened_or_why_not
    monkeypatch.setattr(placement, "auto_names", lambda is_large: ["troubled", "cpu"])
    monkeypatch.setattr(
        placement, "_opened_or_why_not", lambda name: device if name == "troubled" else opened(name)
    )
    return device


def cubed(**options):
    return sb.compile(lambda x: sb.fma(x, x, x), **options)


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_the_fastest_device_that_works_is_used(first):
    evidence = cubed()(X).evidence
    assert (evidence.device, evidence.passed_over) == ("troubled", ())


@pytest.mark.parametrize(
    ("attribute", "value", "reason"),
    [
        ("free_bytes", lambda: 1000, "troubled has 1000 bytes free"),
        ("withheld", {"float32": "its fma rounds twice"}, "its fma rounds twice"),
        ("load", raising(sb.BuildError("no linker")), "no linker"),
        ("allocate", raising(sb.DeviceError("fell off the bus")), "fell off the bus"),
    ],
)
def test_auto_moves_on_and_says_why(first, attribute, value, reason):
    setattr(first, attribute, value)
    f = cubed()
    for result in (f(X), f(X)):
        ((name, why),) = result.evidence.passed_over
        assert (result.device, name, result[3].item()) == ("cpu", "troubled", 12) and reason in why
        assert f"not on troubled: {why}" in str(result.evidence)


def test_a_device_that_fails_later_is_left_then(first):
    f = cubed()
    assert f(X).device == f(X).device == "troubled"
    first.allocate = raising(sb.DeviceError("fell off the bus"))
    assert f(X).evidence.passed_over == (("troubled", "fell off the bus"),)


def test_absent_refused_and_emulated_devices_are_passed_over(monkeypatch):
    names = ["cuda:99", "cpu+contraction", "cuda:emulated", "cpu"]
    monkeypatch.setattr(placement, "auto_names", lambda is_large: names)
    evidence = cubed()(X).evidence
    assert evidence.device == "cpu" and [name for name, _ in evidence.passed_over] == names[:-1]


def test_auto_never_moves_on_from_a_mismatch(first):
    def idle(binary, entries):
        return dict.fromkeys(entries, lambda launch, buffers: None)

    first.load, first.description = idle, "a device that computes nothing"
    first.allocate = lambda nbytes, zeroed=False: open_device("cpu").allocate(nbytes, True)
    with pytest.raises(sb.MismatchError) as caught:
        cubed()(X)
    assert caught.value.culprit == "troubled"


def test_when_nothing_has_room_the_last_real_device_explains():
    with pytest.raises(sb.TooLargeError, match="but cpu has"):
        sb.simulate(sb.Circuit(40))
