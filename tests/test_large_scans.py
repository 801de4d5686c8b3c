"""The forms that scans and scatters take on large arrays."""

import numpy as np

import samebits as sb
from tests.test_rows import assert_as_interpreted, noise


def test_scans_along_each_axis(device):
    def program(x, whole):
        turns = np.exp(1j * x[:20].astype(np.float64)).astype(np.complex64)
        cube = x.reshape(3, 11, -1)
        return x.cumsum(), x.cumsum(1), cube.cumsum(1), whole.cumsum(1), turns.cumprod(0)

    whole = np.arange(1 << 14).reshape(4, -1) ** 3
    assert_as_interpreted(program, device, noise(33, 1001), whole)


def test_a_long_scan_goes_over_its_array_twice():
    kernel = sb.compile(np.cumsum).lower(noise(1 << 20), target="cuda").stages["kernel"]
    assert kernel.count("extents = array<i64: 1, 1048576>") == 1
    assert "extents = array<i64: 1048576>" not in kernel


def test_many_updates_apply_in_their_order(device):
    def program(x, at, values):
        line, pairs = x[:, 0], x[:, 0] + 1j * x[:, 1]
        return (
            *(x.at[at].add(values), line.at[at].add(values[:, 0]), x.at[at].set(values)),
            *(line.at[at * 0].add(values[:, 1]), pairs.at[at].add(values[:, 2] * (1 + 2j))),
        )

    # Some rows get no update, and a few get very many.
    at = (np.random.default_rng(0).standard_normal(700) ** 3).astype(int).clip(-40, 39)
    assert_as_interpreted(program, device, noise(40, 5), at, noise(700, 5))
