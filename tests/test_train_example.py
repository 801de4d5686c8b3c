"""examples/train.py learns, and ends on the same bits everywhere."""

import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "examples" / "train.py"
SLOW_DEVICES = ("interpreter", "cuda:emulated")
DIGEST = "6e960eeafb929b97c5b898d79366eddeacda575476662fdc0513de4cef8cf5c9"


@pytest.mark.parametrize(
    "any_device",
    ["cpu", "cuda", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_DEVICES)],
    indirect=True,
)
def test_learns_and_ends_on_the_same_bits(any_device, capsys):
    runpy.run_path(str(SCRIPT))["main"](["--device", any_device])
    first, *_, last, ran_on, digest = map(str.split, capsys.readouterr().out.splitlines())
    assert (first[1], last[1]) == ("1", "200")
    assert float(first[3]) > 0.9 and float(last[3]) < 0.05
    assert (ran_on[1], digest[1]) == (any_device, DIGEST)
