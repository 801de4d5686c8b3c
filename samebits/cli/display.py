"""What `run` draws, in a terminal or to a file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from samebits.frontend.charts.api import chart_format, plot, rendered
from samebits.frontend.charts.survey import survey
from samebits.frontend.circuit.state import State
from samebits.runtime.outputs import replacing

Plot = Annotated[
    Path | None,
    typer.Option("--plot", help="Write a chart of the counts or the state: .svg, .png or .pdf."),
]
ROWS = 8
_BAR_WIDTH = 32
_QUIET_SECONDS = 0.5


def likeliest(state: State) -> list[tuple[str, float]]:
    return [(peak.key, peak.probability) for peak in survey(state, ROWS).peaks]


@contextmanager
def plotting(path: Path | None) -> Iterator[Callable[[Any], object]]:
    """A callback that charts a result. Enter it before the run, to find a bad path early."""
    if path is None:
        yield lambda result: None
        return
    format = chart_format(path)
    with replacing(path) as file:
        yield lambda result: file.write(rendered(plot(result), format))


def bar_chart(rows: list[tuple[str, float, str]]) -> Iterator[str]:
    """Each row is a label, a size, and the text for that size. The first is the largest."""
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    for label, size, text in rows:
        length = _BAR_WIDTH if size == rows[0][1] else round(_BAR_WIDTH * (size / rows[0][1]))
        yield f"  {label}  {block * length:{_BAR_WIDTH}}  {text}"


@contextmanager
def progress_bar(unit: str = "gates") -> Iterator[Callable[[int, int], None] | None]:
    """A callback that takes the work done and its total. Short work never shows the bar."""
    if not sys.stderr.isatty():
        yield None
        return

    from rich.console import Console
    from rich.progress import Progress

    bar, started = Progress(console=Console(stderr=True), transient=True), time.monotonic()
    task = bar.add_task(unit)

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if done < total and time.monotonic() - started > _QUIET_SECONDS:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
