"""Chooses windows of a circuit's gates, and replays them on amplitudes read from the real state."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from samebits.codegen.program import Launch
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.formats import FORMATS
from samebits.ir.gates import KINDS
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I64, ArrayType, Data
from samebits.runtime import costs, host
from samebits.runtime.checks.budget import Budget
from samebits.runtime.checks.cases import Found, found_in_gates
from samebits.runtime.checks.cones import Cone, bits_of, cube, rows_of, words_of
from samebits.runtime.checks.order import Executed
from samebits.runtime.checks.words import Words, first_difference, read_words
from samebits.runtime.device import Buffer

_FORMS = np.array([kind.form for kind in KINDS], I64)
# Outputs take every value of these qubits, so that all lanes of a vector are seen.
_LOW_QUBITS = 0b11111
_MOST_WATCHED_CONTROLS = 3
_TRIED_SWEEPS = 4
_TRIED_ANCHORS = 512
_MOST_WINDOWS = 12
# Bytes a second, for one pass over a state.
_HOST_RATE, _CARD_RATE = 3e9, 1.2e12


@dataclass(frozen=True)
class _Window:
    """The plan's steps from `first` up to `last`, all in one sweep."""

    sweep: int
    first: int
    last: int
    watched: int
    seconds: float


class Windows:
    """
    Runs the sweeps of one circuit. `run` is its gates in the order that the scan has vouched for.

    Each class of gate gets a window first. A window is a whole sweep where that is cheap enough,
    since cutting a sweep costs another pass over the state.
    """

    def __init__(
        self,
        step: Sweeps,
        state: Buffer,
        run: Executed,
        matrices: Data,
        budget: Budget,
    ):
        word = FORMATS[step.format]
        type = ArrayType((1 << step.plan.gates.qubits, 2), word)
        self._step, self._type, self._state = step, type, state
        self._run, self._matrices, self._budget = run, matrices, budget
        plan = step.plan
        first_steps = plan.stages["first_step"][plan.sweeps["first_stage"]]
        self._bounds = [*first_steps.tolist(), len(plan.steps)]
        self._pass = type.nbytes / (_HOST_RATE if state.space == host.SPACE else _CARD_RATE)
        self._windows: dict[int, list[_Window]] = defaultdict(list)
        budget.expected += self._pass * len(plan)
        if len(plan.steps):
            self._choose()

    def _gates(self, first: int, last: int) -> tuple[GateTable, Data]:
        rows = slice(self._run.starts[first], self._run.starts[last])
        return rows_of(self._run.gates, rows), self._run.rows[rows]

    def _priced(self, sweep: int, first: int, last: int, watched: int, limit: float) -> _Window:
        seconds = (last - first) * costs.gate_seconds(self._type.dtype, 0)
        if seconds <= limit:
            seconds = Cone(self._gates(first, last)[0], -1, watched).seconds(self._type.dtype)
        cuts = (first > self._bounds[sweep]) + (last < self._bounds[sweep + 1])
        return _Window(sweep, first, last, watched, seconds + cuts * self._pass)

    def _around(self, step: int, limit: float, may_cut: bool) -> _Window | None:
        """The longest window with this step that fits the limit, or else the step alone."""
        sweep = int(np.searchsorted(self._bounds, step, side="right")) - 1
        first, last = self._bounds[sweep : sweep + 2]
        for other in self._windows[sweep]:
            if other.first <= step < other.last:
                return None
            first, last = (other.last, last) if first < other.last <= step else (first, last)
            last = other.first if step < other.first < last else last
        _, _, target, controls = self._step.plan.steps[step].tolist()
        watched = target | sum(1 << bit for bit in bits_of(controls)[:_MOST_WATCHED_CONTROLS])
        watched |= _LOW_QUBITS & self._type.shape[-2] - 1
        reach = last - first
        while True:
            window = self._priced(
                sweep, max(first, step - reach), min(last, step + 1 + reach), watched, limit
            )
            if window.seconds <= limit + may_cut * 2 * self._pass or not reach:
                return window
            if not may_cut:
                return None
            reach = min(reach // 2, 32)

    def _choose(self) -> None:
        steps, budget = self._step.plan.steps, self._budget
        is_odd = steps["form"] != _FORMS[self._step.plan.gates.kinds[steps["gate"]]]
        classes = steps["form"] * 4 + is_odd * 2 + (steps["controls"] != 0)
        # The most arithmetic first, and then a gate with controls.
        waiting = sorted(np.flatnonzero(np.bincount(classes)).tolist(), reverse=True)
        essential = {waiting[0], next((kind for kind in waiting if kind & 1), waiting[0])}
        waiting.sort(key=lambda kind: kind not in essential)
        for _ in range(_MOST_WINDOWS):
            wanted = waiting.pop(0) if waiting else None
            members = np.flatnonzero(classes == wanted) if wanted else np.arange(len(steps))
            # Early states are mostly zeros, on which wrong arithmetic is right.
            tried = budget.random.choice(members[len(members) // 3 :], _TRIED_SWEEPS).tolist()
            share = budget.left / min(len(waiting) + 2, 4)
            whole = filter(None, (self._around(step, 2 * share, False) for step in tried))
            window = next(whole, None) or self._around(tried[0], share, True)
            if window and (wanted in essential or window.seconds <= budget.left):
                budget.spent += window.seconds
                self._windows[window.sweep].append(window)
                inside = set(classes[window.first : window.last].tolist())
                waiting = [kind for kind in waiting if kind not in inside or kind in essential]
            elif wanted is None:
                return

    def _anchor(self, sweep: int) -> int:
        """A random amplitude, and one that is not zero if such can be found."""
        random, size = self._budget.random, self._type.shape[-2]
        _, _, tile, spread, fixed = self._step.plan.sweeps[sweep].tolist()
        tried = random.integers(0, size, (4, _TRIED_ANCHORS // 4))
        tried[1:] = tried[1:] & (tile | spread) | fixed
        tried[2] &= ~tile | tile & -(1 << random.integers(0, size.bit_length(), tried.shape[1]))
        tried[3] &= ~tile | (1 << random.integers(0, size.bit_length(), tried.shape[1])) - 1
        tried = np.append(tried, [size - 1, fixed])
        words = read_words(self._state, self._type, words_of(tried)).astype(F64).reshape(-1, 2)
        return int(tried[min(np.flatnonzero(words.any(axis=1)), default=-1)])

    def _replay(self, window: _Window, launch: Callable[[Launch], None]) -> None:
        gates, rows = self._gates(window.first, window.last)
        with self._budget.checking():
            anchor = self._anchor(window.sweep)
            cone = Cone(gates, anchor, window.watched)
            inputs = words_of(cube(anchor, cone.needed))
            before = Words(self._type, inputs, read_words(self._state, self._type, inputs))
        launch(self._step.window(window.sweep, window.first, window.last))
        with self._budget.checking():
            outputs = words_of(cube(anchor, window.watched))
            expected = cone.replay(before.data, self._matrices[rows]) + 0
            actual = read_words(self._state, self._type, outputs) + 0
            if (at := first_difference(expected, actual)) is not None:
                seen = ([int(outputs[at])], expected[at], actual[at])
                raise Found(found_in_gates(before, gates, self._matrices[rows], rows, *seen))
        self._budget.covered.update(words=len(outputs), gates_replayed=len(gates))

    def __call__(self, sweep: int, launch: Callable[[Launch], None]) -> None:
        if not self._windows.get(sweep):
            launch(self._step.sweeps[sweep])
            return
        done, end = self._bounds[sweep : sweep + 2]
        for window in sorted(self._windows[sweep], key=lambda window: window.first):
            if done < window.first:
                launch(self._step.window(sweep, done, window.first))
            self._replay(window, launch)
            done = window.last
        if done < end:
            launch(self._step.window(sweep, done, end))
