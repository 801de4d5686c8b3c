"""Lays out a bar for each of the likeliest outcomes, over an outline of a wide state."""

import cmath
import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from samebits.frontend.charts.pictures import LETTER_WIDTH, Box, Label, Picture
from samebits.frontend.charts.survey import survey
from samebits.frontend.circuit.state import State

MOST_BARS = 32
# Of a state that gets an outline too.
_BARS_OVER_AN_OUTLINE = 16
_LONGEST_KEY = 80
_MARGIN, _GAP, _ROW, _BAR_HEIGHT, _LONGEST_BAR, _OUTLINE_HEIGHT = 14, 8, 18, 13, 384, 72
_BLUE, _GREY = "#3b76b8", "#8c959f"


class _Bar(NamedTuple):
    key: str
    size: float
    text: str


def _shares(sizes: Sequence[float]) -> list[float]:
    """Of the largest, which may be 0 or infinite."""
    top = max(sizes, default=0)
    return [0.0 if not size else 1.0 if size == top else size / top for size in sizes]


def _shown(key: str) -> str:
    half = _LONGEST_KEY // 2
    key = key if len(key) <= _LONGEST_KEY else f"{key[:half]}…{key[-half:]}"
    return "".join(letter if letter.isprintable() else "?" for letter in key)


def _picture(title: str, bars: list[_Bar], note: str, outline: Sequence[float] = ()) -> Picture:
    bars = [bar._replace(key=_shown(bar.key)) for bar in sorted(bars)]
    left = _MARGIN + round(LETTER_WIDTH * max((len(bar.key) for bar in bars), default=0)) + _GAP
    right, y = left + _LONGEST_BAR, _MARGIN + _BAR_HEIGHT
    labels, boxes = [Label(_MARGIN, y, title, bold=True)], []
    y += _GAP
    for bar, share in zip(bars, _shares([bar.size for bar in bars])):
        y += _ROW
        length = max(round(share * _LONGEST_BAR, 1), 1 if bar.size else 0)
        boxes.append(Box(left, y + 2 - _BAR_HEIGHT, length, _BAR_HEIGHT, _BLUE))
        labels += [Label(_MARGIN, y, bar.key), Label(right + _GAP, y, bar.text)]
    if note:
        y += _ROW + _GAP
        labels.append(Label(_MARGIN, y, note))
    if outline:
        qubits, step = len(outline).bit_length() - 1, _LONGEST_BAR / len(outline)
        y += _ROW + _GAP
        labels.append(Label(_MARGIN, y, f"All of it, by the highest {qubits} qubits", bold=True))
        y += _GAP + _OUTLINE_HEIGHT
        for k, share in enumerate(_shares(outline)):
            if height := round(share * _OUTLINE_HEIGHT, 1):
                boxes.append(Box(left + k * step, y - height, step, height, _BLUE))
        boxes.append(Box(left, y, _LONGEST_BAR, 1, _GREY))
        labels.append(Label(right + _GAP, y + _GAP - _OUTLINE_HEIGHT, f"{max(outline):.4g}"))
        y += _ROW
        labels += [Label(left, y, "0" * qubits), Label(right, y, "1" * qubits, right=True)]
    ends = (label.x + LETTER_WIDTH * len(label.text) * (not label.right) for label in labels)
    return Picture(math.ceil(max(ends)) + _MARGIN, y + _MARGIN, boxes, labels)


def _several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def of_counts(counts: Mapping[str, int]) -> Picture:
    shots = sum(counts.values())
    top = heapq.nsmallest(MOST_BARS, counts.items(), key=lambda item: (-item[1], item[0]))
    width = max((len(f"{count:,}") for _, count in top), default=0)
    bars = [_Bar(key, n, f"{n:{width},}  {n / (shots or 1):6.1%}") for key, n in top]
    note, rest = "", shots - sum(count for _, count in top)
    if others := len(counts) - len(top):
        note = f"and {_several(others, 'more outcome')}, in {_several(rest, 'shot')}"
    return _picture(f"{_several(shots, 'shot')}, {_several(len(counts), 'outcome')}", bars, note)


def of_state(state: State) -> Picture:
    peaks, nonzero, outline = survey(state, MOST_BARS)
    is_cut = nonzero > len(peaks)
    peaks = peaks[:_BARS_OVER_AN_OUTLINE] if is_cut else peaks
    width = max((len(f"{peak.probability:.4g}") for peak in peaks), default=0)
    bars = [
        _Bar(key, chance, f"{chance:<{width}.4g} {round(math.degrees(cmath.phase(z))):4}°")
        for key, chance, z in peaks
    ]
    title = f"{_several(state.num_qubits, 'qubit')} in {state.format}: probability and phase"
    if not is_cut:
        return _picture(title, bars, "" if bars else "Every probability is 0.")
    sums = outline.tolist()
    rest = max(sum(sums) - sum(peak.probability for peak in peaks), 0.0)
    note = f"and {nonzero - len(peaks):,} more basis states, with {rest:.4g} in all"
    return _picture(title, bars, note, sums)
