"""Chooses the windows of a circuit that a spot check has time to replay."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.formats import FORMATS
from samebits.ir.gates import KINDS, Form
from samebits.ir.plan import FIRST_OVERLAP
from samebits.ir.table import bits_of
from samebits.ir.types import I64
from samebits.runtime import costs
from samebits.runtime.checks.budget import Budget
from samebits.runtime.checks.cones import Cone
from samebits.runtime.checks.order import Executed

_FORMS = np.array([kind.form for kind in KINDS], I64)
# Outputs take every value of these qubits, so that all lanes of a vector are seen.
_LOW_QUBITS = 0b11111
_MOST_WATCHED_CONTROLS = 2
_LONGEST_REACH = 16
_MOST_WINDOWS = 16
# Windows stop one tile in 2 to this power, and leave the others to run through.
CUT_QUBITS = 6
_WINDOW_SECONDS = 2e-3
_OVERLAP_SECONDS = 8e-3
# A sweep with windows runs as several launches, whose threads do not all end together.
_CUT_SECONDS = 4e-3


@dataclass(frozen=True)
class Window:
    """The plan's steps from `first` up to `last`. Outputs take each value of `watched`."""

    first: int
    last: int
    watched: int
    seconds: float
    is_essential: bool = False


class Choice:
    """
    `windows` has those of each sweep. Each class of gate gets one, while the time lasts.

    `passes` has the time that each sweep takes to load and store its tiles.
    """

    def __init__(self, step: Sweeps, run: Executed, passes: list[float], budget: Budget):
        self._plan, self._run, self._passes, self._budget = step.plan, run, passes, budget
        self._word = FORMATS[step.format]
        self._states = 1 if step.cotangent is None else 2
        self.bounds = step.plan.step_bounds
        self.windows: dict[int, list[Window]] = defaultdict(list)
        if len(step.plan.steps):
            self._choose()

    def _room(self, step: int) -> tuple[int, range]:
        """The step's sweep, and the steps around it that are in no window yet."""
        sweep = int(np.searchsorted(self.bounds, step, side="right")) - 1
        first, last = self.bounds[sweep : sweep + 2]
        for other in self.windows[sweep]:
            first = max(first, other.last) if other.first <= step else first
            last = min(last, other.first) if step < other.first else last
        return sweep, range(first, last)

    def _around(self, step: int, room: range, limit: float) -> Window:
        """The longest window with this step that fits the limit, or else the step alone."""
        form, _, target, controls = self._plan.steps[step].tolist()
        watched = target | sum(1 << bit for bit in bits_of(controls)[:_MOST_WATCHED_CONTROLS])
        watched |= _LOW_QUBITS & (1 << self._plan.gates.qubits) - 1
        if form >= FIRST_OVERLAP:
            return Window(step, step + 1, watched, _OVERLAP_SECONDS)
        each = self._states * costs.gate_seconds(self._word, 0)
        reach = max(0, min(int(limit / each / 2), _LONGEST_REACH))
        while True:
            first, last = max(room.start, step - reach), min(room.stop, step + 1 + reach)
            gates, _ = self._run.between(first, last)
            seconds = self._states * Cone(gates, -1, watched).seconds(self._word) + _WINDOW_SECONDS
            if seconds <= limit or not reach:
                return Window(first, last, watched, seconds)
            reach //= 2

    def _add(self, step: int, limit: float, is_essential: bool) -> Window | None:
        sweep, room = self._room(step)
        if step not in room:
            return None
        window = self._around(step, room, limit)
        # Only the watched tiles are loaded again for a window, but those of every entry.
        others = int(self._plan.sweeps["spread"][sweep]) & ~window.watched
        seconds = window.seconds + 2 * self._passes[sweep] / (
            1 << min(others.bit_count(), CUT_QUBITS)
        )
        if not self.windows[sweep]:
            seconds += min(_CUT_SECONDS, self._passes[sweep])
        if not is_essential and seconds > self._budget.left:
            return None
        self._budget.spent += seconds
        self.windows[sweep].append(replace(window, is_essential=is_essential))
        return window

    def _choose(self) -> None:
        steps, budget = self._plan.steps, self._budget
        is_odd = steps["form"] != _FORMS[self._plan.gates.kinds[steps["gate"]]]
        classes = steps["form"] * 4 + is_odd * 2 + (steps["controls"] != 0)
        waiting = sorted(np.flatnonzero(np.bincount(classes)).tolist(), reverse=True)
        gates = [kind for kind in waiting if kind < 4 * FIRST_OVERLAP]
        # These come first: the most arithmetic, and a gate with controls.
        essential = {waiting[0], *gates[:1], *[kind for kind in gates if kind & 1][:1]}
        waiting.sort(key=lambda kind: kind not in essential)
        # Wrong arithmetic may leave nothing but zeros for later windows to see.
        rounds = np.isin(steps["form"], (Form.NEGATE, Form.FLIP), invert=True)
        self._add(int(rounds.argmax()), 0, True)
        for _ in range(_MOST_WINDOWS):
            wanted = waiting.pop(0) if waiting else None
            members = np.flatnonzero(classes == wanted) if wanted else np.arange(len(steps))
            # Early states are mostly zeros, on which wrong arithmetic is right.
            step = int(budget.random.choice(members[len(members) // 3 :]))
            window = self._add(step, budget.left / (len(waiting) + 2), wanted in essential)
            if not window and not waiting and budget.left < _WINDOW_SECONDS:
                return
