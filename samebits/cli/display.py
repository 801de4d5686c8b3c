"""What `run` draws in a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from samebits.frontend.circuit.state import State
from samebits.frontend.evaluate import buffer_of
from samebits.ir.formats import one
from samebits.ir.types import F64

ROWS = 8
_BAR_WIDTH = 32
_QUIET_SECONDS = 0.5


def likeliest(state: State) -> list[tuple[str, float]]:
    """The basis states of highest probability. It is for show, and so uses plain arithmetic."""
    best: list[tuple[float, int]] = []
    first, word = 0, state.words.dtype
    for chunk in buffer_of(state.words.node).chunks():
        words = chunk.view(word).reshape(-1, 2)
        with np.errstate(over="ignore"):
            weights = np.square(words[:, 0], dtype=F64) + np.square(words[:, 1], dtype=F64)
        above = np.flatnonzero(weights > (-best[-1][0] if len(best) == ROWS else 0))
        for index in above[np.argsort(-weights[above], kind="stable")[:ROWS]].tolist():
            best.append((-float(weights[index]), first + index))
        best, first = sorted(best)[:ROWS], first + len(words)
    return [(f"{i:0{state.num_qubits}b}", -weight / one(word) ** 2) for weight, i in best]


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
