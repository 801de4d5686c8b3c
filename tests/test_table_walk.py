"""examples/table_walk.py is one kernel, and walks as NumPy does."""

import numpy as np
import pytest

import samebits as sb
from benchmarks.arrays import walk_in_numpy
from examples import table_walk


def test_every_read_is_in_one_kernel_that_stores_only_at_its_end():
    table, lanes = np.zeros(1000, np.uint32), np.arange(64, dtype=np.uint32)
    kernel = sb.compile(table_walk.walk).lower(table, lanes, target="cuda").stages["kernel"]
    assert "control." not in kernel and kernel.count("kernel.loop") == 1
    trip = kernel.partition("kernel.loop")[2].partition("kernel.yield")[0]
    assert trip.count("kernel.load") == 1 and "kernel.store" not in trip


def test_ends_where_numpy_does(device, capsys):
    table_walk.main(["--device", device, "--mib", "5", "--lanes", "77", "--seed", "3"])
    ran_on, digest, _ = map(str.split, capsys.readouterr().out.splitlines())
    table = sb.compile(table_walk.fill, static="entries", device="interpreter")(3, 5 << 18)
    expected = walk_in_numpy(np.asarray(table), np.arange(77, dtype=np.uint32))
    assert (ran_on[1], digest[1]) == (device, sb.digest(expected))


@pytest.mark.parametrize("option", [["--lanes", "0"], ["--mib", "16384"]])
def test_refuses_impossible_sizes(option, capsys):
    with pytest.raises(SystemExit):
        table_walk.main(option)
    assert option[1] in capsys.readouterr().err
