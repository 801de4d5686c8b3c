"""Charts of states and counts."""

import copy
import json
import pickle
import pprint
import sys
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.charts.survey import survey
from tests.helpers import random_circuit, samebits

pytestmark = pytest.mark.usefixtures("on_interpreter")
BELL = sb.Circuit(2).h(0).cx(0, 1)


def parts(svg):
    """The texts, and the widths of the bars."""
    items = list(ElementTree.fromstring(svg))
    bars = [float(item.get("width")) for item in items if item.get("height") == "13"]
    return [" ".join(item.text.split()) for item in items if item.text], bars


def test_counts():
    texts, bars = parts(sb.plot({"11": 250, "00": np.int64(1000), "01": 0}).svg)
    assert texts == [
        *("1,250 shots, 3 outcomes", "00", "1,000 80.0%", "01", "0 0.0%", "11", "250 20.0%")
    ]
    assert bars == [384, 0, 96]
    assert parts(sb.plot({}).svg) == (["0 shots, 0 outcomes"], [])


def test_many_outcomes_show_the_commonest():
    texts, bars = parts(sb.plot({f"{k:07b}": k + 1 for k in range(100)}).svg)
    assert (len(bars), texts[1]) == (32, f"{68:07b}")
    assert texts[-1] == "and 68 more outcomes, in 2,346 shots"


def test_a_state_shows_probabilities_and_phases(format):
    state = sb.simulate(sb.Circuit(2).ry(2 * np.pi / 3, 0).cx(0, 1).sdg(1), format)
    texts, bars = parts(state._repr_svg_())
    assert texts[1:] == ["00", "0.25 0°", "11", "0.75 -90°"] and bars == [128, 384]


@pytest.mark.parametrize("qubits", [3, 10, 16])
def test_the_survey_agrees_with_the_whole_state(qubits, format):
    state = sb.simulate(random_circuit(qubits, 40, seed=qubits), format)
    chances = np.abs(np.asarray(state.amplitudes).astype(complex)) ** 2
    peaks, nonzero, outline = survey(state, 5)
    assert nonzero == np.count_nonzero(chances)
    assert np.allclose(outline, chances.reshape(len(outline), -1).sum(axis=1))
    assert np.allclose([peak.probability for peak in peaks], np.sort(chances)[::-1][: len(peaks)])
    assert all(np.isclose(chances[int(key, 2)], chance) for key, chance, _ in peaks)


def test_a_large_state_is_not_copied(device):
    state = sb.simulate(sb.Circuit(23).x(22).h(range(6)), device=device, check="probe")
    tracemalloc.start()
    try:
        texts, bars = parts(sb.plot(state).svg)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < state.words.nbytes * 0.6
    assert (texts[1], len(bars)) == ("1" + "0" * 22, 16)
    assert "and 48 more basis states, with 0.75 in all" in texts


@pytest.mark.parametrize("word", [0.0, 1e300])
def test_states_that_are_not_normalised(word):
    texts, bars = parts(sb.plot(sb.State(sb.full((64, 2), word))).svg)
    assert bars == [384] * 16 * bool(word) and ("Every probability is 0." in texts) == (not word)


@pytest.mark.parametrize("circuit", [BELL, sb.Circuit(1, 1).h(0).measure(0, 0).x(0)])
def test_counts_are_a_dict_that_a_notebook_charts(circuit):
    counts = sb.sample(circuit, shots=12, seed=7)
    plain = dict(counts)
    assert counts == plain and counts._repr_svg_() == sb.plot(plain).svg
    for show in (repr, str, json.dumps, pprint.pformat):
        assert show(counts) == show(plain)
    for twin in (pickle.loads(pickle.dumps(counts)), copy.deepcopy(counts), counts.copy()):
        assert type(twin) is dict and twin == plain


def test_a_notebook_falls_back_on_text():
    counts = sb.sample(BELL)
    counts["note"] = "mine"
    shown = [counts._repr_svg_()]
    sb.vmap(lambda t: shown.append(sb.simulate(sb.Circuit(1).rx(t, 0))._repr_svg_()) or t)(
        np.ones(2)
    )
    assert shown == [None, None]


def test_keys_stay_text():
    assert parts(sb.plot({"</text><a>&\0": 1}).svg)[0][1] == "</text><a>&?"


@pytest.mark.parametrize("bad", [BELL, {"0": -1}, {"0": 0.5}, {3: 1}, sb.State(sb.ones((2, 2, 2)))])
def test_what_has_no_chart(bad):
    with pytest.raises(sb.TraceError, match="test_charts.py.* got"):
        sb.plot(bad)


@pytest.mark.parametrize(
    "name, start", [("a.SVG", b"<svg"), ("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")]
)
def test_saving(name, start, tmp_path):
    if name != "a.SVG":
        pytest.importorskip("matplotlib")
    sb.plot({"$\\bad$": 1}).save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_saving_without_matplotlib(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(sb.UnavailableError, match=r"\[plots\]"):
        sb.plot({"0": 1}).save(tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


def test_run_charts_the_counts_or_else_the_state(tmp_path):
    path, run = tmp_path / "chart.svg", ("run", "-", "--json", "--plot")
    done = samebits(*run, path, "--shots", 12, stdin=BELL.to_qasm())
    assert path.read_text("utf-8") == sb.plot(json.loads(done.stdout)["counts"]).svg
    samebits(*run, path, stdin=BELL.to_qasm())
    assert path.read_text("utf-8") == sb.plot(sb.simulate(BELL)).svg
    done = samebits(*run, tmp_path / "chart.gif", stdin=BELL.to_qasm())
    assert done.returncode == 2 and ".svg, .png or .pdf" in done.stderr and not done.stdout
