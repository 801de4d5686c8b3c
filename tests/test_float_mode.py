"""The caller's floating-point mode neither changes our bits nor is changed by us."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import samebits as sb
from samebits.ir import float_mode
from tests import float_modes
from tests.helpers import python

pytestmark = pytest.mark.skipif(not float_modes.MODES, reason="the test cannot set a mode here")


def in_mode(names, work):
    """In a thread, whose mode ends with it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: (float_modes.enter(names), work())[1]).result()


@pytest.mark.parametrize("name", float_modes.MODES)
def test_each_mode_is_noticed_and_comes_back_after_an_error(name):
    @float_mode.default_float_mode
    def fail():
        raise LookupError(float_mode.is_default(), np.geterr()["under"])

    def work():
        np.seterr(all="raise")
        before = float_modes.current_mode()
        with pytest.raises(LookupError, match="True, 'ignore'"):
            fail()
        return float_mode.is_default(), float_modes.current_mode() == before

    assert in_mode([name], work) == (False, True)


@pytest.mark.parametrize(
    "mode",
    ["up+flush+daz", *(pytest.param(name, marks=pytest.mark.slow) for name in float_modes.MODES)],
)
def test_a_process_in_another_mode_gets_the_same_bits(mode, on_interpreter):
    devices = ["cpu"]
    expected = float_modes.results(devices)
    done = python("-m", "tests.float_modes", mode, *devices, SAMEBITS_THREADS=2)
    assert done.stderr == ""
    assert json.loads(done.stdout) == expected


@pytest.mark.parametrize("names", [["down"], ["zero"], ["flush"], ["flush", "daz"]], ids="+".join)
def test_a_repeated_call_keeps_its_bits_and_the_mode(names, any_device):
    function = sb.compile(float_modes.arithmetic, device=any_device, check="probe")

    def work():
        before = float_modes.current_mode()
        digests = {sb.digest(function(float_modes.SINGLES)) for _ in range(3)}
        return digests, float_modes.current_mode() == before

    expected = sb.compile(float_modes.arithmetic, device="interpreter")(float_modes.SINGLES)
    assert in_mode(names, work) == ({sb.digest(expected)}, True)


def test_our_finder_takes_the_standard_keywords():
    (ours,) = (one for one in sys.meta_path if type(one).__module__.startswith("samebits."))
    assert ours.find_spec(fullname="json", path=None, target=None) is None
