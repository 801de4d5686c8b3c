"""The short ways of recording an op record just what the general ways do."""

import itertools

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.graph import count_uses, list_graph
from samebits.frontend.numpy import dispatch, keys, logic, recordings

pytestmark = pytest.mark.usefixtures("on_interpreter")


def recorded(action):
    try:
        node = action().node
    except sb.Error as error:
        return type(error), error.message, error.where
    listing, _ = list_graph([node], count_uses([node]))
    return listing.steps, listing.types, listing.places, node.device


def operands():
    shapes = (), (3,), (3, 3), (0, 3)
    plain = [sb.asarray(np.ones(s, d)) for d in ("?", "i1", "u8", "f2", "c8") for s in shapes]
    cube = sb.asarray(np.ones((2, 3, 3), "f4"), device="interpreter")
    return [*plain, cube, cube[0].T, cube.transpose(1, 0, 2)]


def test_basic_keys(monkeypatch):
    items = 0, -1, 3, None, ..., *np.s_[:, 1:, ::-2, 5:9, 1:2:7, ::0, 1.0:]
    every = [key for rank in range(4) for key in itertools.product(items, repeat=rank)]
    arrays = operands()[-3:-1]

    def results():
        return [recorded(lambda: x[key]) for x in arrays for key in every]  # noqa: B023

    assert keys.basic_window((4, 5), np.s_[1, ::-2]) == ((3,), (-2,), 9)
    short = results()
    monkeypatch.setattr(keys, "basic_window", lambda extents, items: None)
    assert short == results()


def test_comparisons_reductions_products_and_numpys_spellings(monkeypatch):
    arrays = operands()
    calls = [
        lambda x, y: x < y,
        lambda x, y: y == x,
        lambda x, y: x @ y,
        lambda x, y: np.dot(x, y),
        lambda x, y: np.where(x, y, 2),
    ]
    cases = [(call, x, y) for call in calls for x in arrays for y in (*arrays, True, 2, 300, 0.5)]
    for axis in (None, 0, -1, (2, 0)):
        cases += [(np.sum, x, axis) for x in arrays] + [(np.max, x, axis) for x in arrays]

    def results():
        return [recorded(lambda: call(x, y)) for call, x, y in cases]  # noqa: B023

    short = results()
    monkeypatch.setattr(recordings, "_recording", lambda *key: [])
    monkeypatch.setattr(logic, "_compares_plainly", lambda x, other: False)
    monkeypatch.setattr(dispatch, "_taking_as_given", lambda *key: None)
    assert short == results()


def test_an_equal_argument_of_another_type_is_not_remembered():
    x = sb.ones((2, 2))
    for call in (x.sum, x.transpose, lambda axes: x.reshape(axes[0], 4 + axes[1])):
        call((1, 0))
        with pytest.raises(sb.TraceError, match="integer"):
            call((1.0, 0))
