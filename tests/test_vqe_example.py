"""examples/vqe.py comes near the ground state, and ends on the same bits everywhere."""

import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "examples" / "vqe.py"
SLOW_DEVICES = ("interpreter", "cuda:emulated")
DIGEST = "5e89a8d5e046208c4ffb633678ccc831f6125c89b7d8f407273cb526fda3010e"


@pytest.mark.parametrize(
    "any_device",
    ["cpu", "cuda", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_DEVICES)],
    indirect=True,
)
def test_finds_the_ground_state_and_ends_on_the_same_bits(any_device, capsys):
    runpy.run_path(str(SCRIPT))["main"](["--device", any_device])
    first, *_, last, exact, ran_on, digest = map(str.split, capsys.readouterr().out.splitlines())
    start, end, lowest = (float(line[-1]) for line in (first, last, exact))
    assert lowest < end < 0.985 * lowest and start > 0.9 * lowest
    assert (ran_on[1], digest[1]) == (any_device, DIGEST)
