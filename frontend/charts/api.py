"""`sb.plot`, and the counts that a notebook shows as a chart."""

from __future__ import annotations

import os
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from samebits.frontend.circuit.state import State
from samebits.frontend.graph import caller
from samebits.ir import extras
from samebits.ir.errors import TraceError
from samebits.ir.formats import FORMATS

if TYPE_CHECKING:
    from samebits.frontend.charts.pictures import Picture

_SUFFIXES = ("svg", "png", "pdf")


def chart_format(path: str | os.PathLike[str]) -> str:
    """Raises unless a chart can be written to a file of that name."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    format = name.rpartition(".")[2].lower() if isinstance(name, str) and "." in name else ""
    if format not in _SUFFIXES:
        message = f"a chart's file must end in .svg, .png or .pdf, got {name!r}"
        raise TraceError(message, where=caller())
    if format != "svg":
        extras.require("matplotlib", "plots", "Matplotlib, or a file that ends in .svg")
    return format


def rendered(chart: Chart, format: str) -> bytes:
    from samebits.frontend.charts.pictures import by_matplotlib

    return chart.svg.encode() if format == "svg" else by_matplotlib(chart._picture, format)


class Chart:
    """A notebook shows it."""

    def __init__(self, picture: Picture):
        self._picture = picture

    @property
    def svg(self) -> str:
        """The chart as the text of an SVG file."""
        from samebits.frontend.charts.pictures import as_svg

        return as_svg(self._picture)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes SVG, or with the extra `plots` PNG or PDF, as the name's end says."""
        from samebits.runtime.outputs import write_whole

        write_whole(path, rendered(self, chart_format(path)))

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Chart of {self._picture.labels[0].text}>"


def _is_count(key: Any, count: Any) -> bool:
    return isinstance(key, str) and isinstance(count, int | Integral) and int(count) >= 0


def plot(result: State | Mapping[str, int]) -> Chart:
    """
    A bar chart of a state's probabilities and phases, or of any counts.

    >>> plot({"00": 6, "11": 4})
    <Chart of 10 shots, 2 outcomes>
    """
    from samebits.frontend.charts import layout

    if isinstance(result, State):
        words = result.words
        # Under MPI, these words are one share of the state.
        is_one = words.shape[1:] == (2,) and len(words).bit_count() == 1
        if words.dtype not in FORMATS.values() or not is_one:
            message = f"a chart shows one state, got words of the type {words.node.type}"
            raise TraceError(message, where=caller(), hint="take one, as in sb.State(s.words[0])")
        return Chart(layout.of_state(result))
    if not isinstance(result, Mapping):
        hint = "give it the result of sb.simulate or sb.sample; a circuit has draw()"
        message = f"a chart shows a state or counts, got a {type(result).__name__}"
        raise TraceError(message, where=caller(), hint=hint)
    for key, count in result.items():
        if not _is_count(key, count):
            message = f"counts map strings to whole numbers from 0, got {key!r}: {count!r}"
            raise TraceError(message, where=caller())
    return Chart(layout.of_counts({key: int(count) for key, count in result.items()}))


def svg_for_notebook(result: State | Mapping[str, int]) -> str | None:
    """None where there is no chart, so that the notebook shows the `repr`."""
    try:
        return plot(result).svg
    except TraceError:
        return None


class Counts(dict[str, int]):
    """A dict that a notebook shows as a chart. Its copies and pickles are plain dicts."""

    __slots__ = ()

    def _repr_svg_(self) -> str | None:
        return svg_for_notebook(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
