"""Runs a circuit's sweeps so that windows of its gates can be replayed on the real amplitudes."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np

from samebits.codegen.program import Launch
from samebits.codegen.sweep_steps import Sweeps, on_tiles
from samebits.ir import ops
from samebits.ir.errors import OutOfRangeError
from samebits.ir.formats import FORMATS
from samebits.ir.gates import Overlap
from samebits.ir.plan import FIRST_OVERLAP
from samebits.ir.reference import circuits
from samebits.ir.table import bits_of
from samebits.ir.types import F64, I64, ArrayType, Data
from samebits.runtime import host
from samebits.runtime.checks.budget import Budget
from samebits.runtime.checks.cases import Found, found_in_gates, found_in_op
from samebits.runtime.checks.cones import Cone, confined, cube, words_of
from samebits.runtime.checks.order import Executed
from samebits.runtime.checks.window_choice import CUT_QUBITS, Choice, Window
from samebits.runtime.checks.words import Words, first_difference, read_words
from samebits.runtime.device import Buffer

Launcher = Callable[[Launch], None]

_TRIED_ANCHORS = 512
_MOST_TILE_BITS = 3
# Bytes a second, for one pass over a state.
_HOST_RATE, _CARD_RATE = 5e9, 1.2e12


class Windows:
    """
    `run` is the circuit's gates in the order that the scan has vouched for. Of a batch, one
    `entry` is watched, and `matrices` are its own.

    Tiles are independent, so only the few that are watched stop between windows.
    """

    def __init__(
        self,
        step: Sweeps,
        buffers: Sequence[Buffer],
        entry: int,
        run: Executed,
        matrices: Data,
        budget: Budget,
    ):
        self._step, self._buffers, self._entry = step, buffers, entry
        self._run, self._matrices, self._budget = run, matrices, budget
        self._states = [buffers[at] for at in (step.state, step.cotangent) if at is not None]
        self._type = ArrayType((1 << step.plan.gates.qubits, 2), FORMATS[step.format])
        rate = _HOST_RATE if self._states[0].space == host.SPACE else _CARD_RATE
        touched = np.bitwise_count(step.plan.sweeps["qubits"] | step.plan.sweeps["spread"])
        share = np.minimum(2.0 ** touched.astype(F64) / self._type.shape[0], 1)
        passes = share * sum(state.nbytes for state in self._states) / rate
        budget.expected += passes.sum()
        self._choice = Choice(step, run, passes.tolist(), budget)

    def _read(self, state: Buffer, words: Data) -> Data:
        return read_words(state, self._type, words + self._entry * self._type.size)

    def _anchor(self, sweep: int, earlier: int = 0, kept: int = 0) -> int:
        """A random amplitude with the `kept` bits of an earlier one, and if possible not zero."""
        random, size = self._budget.random, self._type.shape[0]
        _, _, tile, spread, fixed = self._step.plan.sweeps[sweep].tolist()
        tried = random.integers(0, size, (4, _TRIED_ANCHORS // 4))
        cuts = 1 << random.integers(0, size.bit_length(), tried.shape[1])
        tried[1:] = tried[1:] & (tile | spread) | fixed
        tried[2] &= ~tile | -cuts
        tried[3] &= ~tile | cuts - 1
        tried = np.append(tried, [size - 1, fixed, earlier]) & ~kept | earlier & kept
        words = self._read(self._states[0], words_of(tried)).reshape(-1, 2)
        return int(tried[min(np.flatnonzero(words.any(axis=1)), default=-2)])

    def _replay_gates(self, window: Window, anchor: int, watched: int) -> Iterator[None]:
        """Like `_replay_overlap`, it yields once, for the device to run the window."""
        gates, rows = self._run.between(window.first, window.last)
        cone, matrices = Cone(gates, anchor, watched), self._matrices[rows]
        inputs, outputs = words_of(cube(anchor, cone.needed)), words_of(cube(anchor, watched))
        starts = [Words(self._type, inputs, self._read(state, inputs)) for state in self._states]
        yield
        for state, start in zip(self._states, starts):
            expected = cone.replay(start.data, matrices) + 0
            actual = self._read(state, outputs) + 0
            if (at := first_difference(expected, actual)) is not None:
                seen = ([int(outputs[at])], expected[at], actual[at])
                raise Found(found_in_gates(start, gates, matrices, *seen))
        self._budget.covered.update(words=len(outputs) * len(starts), gates_replayed=len(gates))

    def _replay_overlap(self, window: Window, anchor: int, running: int) -> Iterator[None]:
        """What the tiles that are running add to one of the adjoint method's sums."""
        step = self._step
        form, gate, target, _ = step.plan.steps[window.first].tolist()
        assert step.sums is not None
        sums, rows = self._buffers[step.sums], len(step.plan.gates) * len(Overlap)
        shards = sums.nbytes // (16 * rows * step.entries)
        row = gate * len(Overlap) + form - FIRST_OVERLAP
        index = words_of((self._entry * shards + np.arange(shards)) * rows + row)
        # A diagonal that goes by parity has its sums taken before the cx that comes ahead of it.
        own = [gate - 1, gate] if target.bit_count() > 1 else [gate]
        marked = bytes(number == gate for number in own)
        gates = confined(step.plan.gates.rows(own), running, anchor)
        states = [self._read(state, words_of(cube(anchor, running))) for state in self._states]
        before = sums.take(index, 8).view(I64)
        yield
        if gates is None:
            return
        actual = (sums.take(index, 8).view(I64) - before).reshape(-1, 2).sum(axis=0)
        operands = [*(state.reshape(-1, 2) for state in states), self._matrices[own]]
        try:
            expected = circuits.overlaps(*operands, gates=gates, marked=marked)
        except OutOfRangeError:
            # These tiles have no weight.
            return
        expected = expected[-1, form - FIRST_OVERLAP]
        if (at := first_difference(expected, actual)) is not None:
            position = 2 * ((len(own) - 1) * len(Overlap) + form - FIRST_OVERLAP) + at
            seen = (position, expected[at], actual[at])
            raise Found(found_in_op(ops.OVERLAPS, operands, *seen, gates=gates, marked=marked))
        self._budget.covered.update(words=2)

    def __call__(self, sweep: int, launch: Launcher) -> None:
        step, windows = self._step, self._choice.windows.get(sweep, [])
        if self._budget.is_overdrawn:
            windows = [window for window in windows if window.is_essential]
        if not windows:
            launch(step.sweeps[sweep])
            return
        _, _, tile, spread, fixed = step.plan.sweeps[sweep].tolist()
        wanted = bits_of(spread & reduce(or_, (window.watched for window in windows)))
        others = sorted(set(bits_of(spread)).difference(wanted[:_MOST_TILE_BITS]))
        # A launch on a few tiles leaves most of a card idle, but a sum is replayed on all of them.
        others = others if step.sums is not None else others[-CUT_QUBITS:]
        outer = sum(1 << bit for bit in others)
        inner = spread & ~outer
        with self._budget.checking():
            anchor = self._anchor(sweep)

        def run(first: int, last: int) -> None:
            if first < last:
                launch(on_tiles(step.window(sweep, first, last), inner, fixed | anchor & outer))

        done, end = self._choice.bounds[sweep : sweep + 2]
        for window in sorted(windows, key=lambda window: window.first):
            run(done, window.first)
            with self._budget.checking():
                here = self._anchor(sweep, anchor, ~(tile | inner))
                if (
                    step.plan.steps["form"][window.first] < FIRST_OVERLAP
                    or window.last > window.first + 1
                ):
                    replay = self._replay_gates(window, here, window.watched & ~outer)
                else:
                    replay = self._replay_overlap(
                        window, here, (tile | inner) & self._type.shape[0] - 1
                    )
                next(replay)
            run(window.first, done := window.last)
            with self._budget.checking():
                next(replay, None)
        run(done, end)
        # Every other tile differs from the watched ones in a highest bit.
        for bit in (1 << bit for bit in bits_of(outer)):
            above = anchor & outer & -2 * bit | ~anchor & bit
            launch(on_tiles(step.sweeps[sweep], inner | outer & bit - 1, fixed | above))
