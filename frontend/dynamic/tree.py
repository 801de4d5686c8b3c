"""
Walks the tree of outcomes, depth first. Shots that have seen the same outcomes are one branch.

Where a branch splits, the smaller part goes on and the larger one waits. So no more than log2 of
the shots wait at once. One that gets no memory to wait in starts again from the top, and as draws
depend only on the shot, it comes back to the same place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit.storage import Event, target_of
from samebits.frontend.classical.arithmetic import ClassicalError, finite_angle
from samebits.frontend.classical.memory import Memory
from samebits.frontend.dynamic.plan import Jump, Plan, Stretch
from samebits.frontend.dynamic.states import States, shared
from samebits.ir import interrupts
from samebits.ir.errors import OutOfRangeError, TraceError
from samebits.ir.reference.philox import philox
from samebits.ir.types import U64, Data
from samebits.runtime.devices import open_device

# Philox runs fastest on about this many counters: they fit the cache, and hide NumPy's overhead.
_COUNTERS_AT_ONCE = 8192
_MOST_DRAWS_AHEAD = 32


def draws_of(seed: int, shots: Data, first: int, count: int) -> Data:
    """A row for each shot, with `count` of its draws."""
    numbers, parts = np.arange(first, first + count, dtype=U64), []
    for start in range(0, len(shots), _COUNTERS_AT_ONCE):
        some = shots[start : start + _COUNTERS_AT_ONCE, None]
        low, high, _, _ = philox([some & 0xFFFFFFFF, some >> 32, numbers, 0], seed)
        parts.append(low | high << 32)
    return np.concatenate(parts)


@dataclass
class Branch:
    """
    `touched` is the mask of the qubits whose reset cannot be dropped. `trips` counts for each
    running loop. A branch that waits has a `seen` outcome, and that half's weight, still to apply.
    """

    shots: Data
    state: Array | None = None
    step: int = 0
    draw: int = 0
    touched: int = 0
    memory: Memory = field(default_factory=Memory)
    trips: dict[Jump, int] = field(default_factory=dict)
    seen: tuple[int, int] | None = None
    # Columns for the next draws.
    ahead: Data | None = None

    def take_draw(self, seed: int) -> Data:
        if self.ahead is None or not self.ahead.size:
            count = min(max(_COUNTERS_AT_ONCE // len(self.shots), 1), _MOST_DRAWS_AHEAD)
            self.ahead = draws_of(seed, self.shots, self.draw, count)
        draws, self.ahead = self.ahead[:, 0], self.ahead[:, 1:]
        self.draw += 1
        return draws

    def part(self, chosen: Data, seen: tuple[int, int]) -> Branch:
        assert self.ahead is not None and self.state is not None
        rows = np.flatnonzero(chosen)
        return replace(
            self,
            shots=self.shots[rows],
            state=shared(self.state),
            memory=self.memory.copy(),
            trips=dict(self.trips),
            seen=seen,
            ahead=self.ahead[rows],
        )


def spare_states(state: Array) -> int:
    """How many states may wait: as many as fit in half of the memory that is free now."""
    nbytes = state.node.type.nbytes
    return open_device(state.device).free_bytes() // 2 // nbytes if nbytes > 1 << 20 else 64


@dataclass
class Walk:
    """`start` makes the first state. `dirty` is the mask of the qubits that may not be 0 in it."""

    plan: Plan
    states: States
    start: Callable[[], Array]
    dirty: int
    seed: int
    max_trips: int
    _waiting: list[Branch] = field(default_factory=list)
    _spare: int | None = None

    def leaves(self, shots: Data) -> Iterator[Branch]:
        """Each finished branch of these shots. Its state is good until the next is asked for."""
        self._waiting = [Branch(shots)]
        while self._waiting:
            branch = self._waiting.pop()
            if branch.state is None:
                branch.state, branch.touched = self.states.call("start", self.start), self.dirty
                assert branch.state is not None
                if self._spare is None:
                    self._spare = self.states.may_wait(spare_states(branch.state))
            while branch.step < len(self.plan.steps):
                branch = self._advance(branch)
            yield branch
            branch.state = None

    def _advance(self, branch: Branch) -> Branch:
        step = self.plan.steps[branch.step]
        assert branch.state is not None
        if isinstance(step, Stretch):
            branch.state = self.states.stretch(branch.state, step)
            branch.touched |= step.touched
            branch.step += 1
            return branch
        event = step.event if isinstance(step, Jump) else step
        try:
            if isinstance(step, Jump):
                self._jump(branch, step)
                return branch
            if event.name == "assign":
                branch.memory.assign(*event.operands)
            elif event.name == "gate":
                self._gate(branch, event)
            else:
                branch = self._measure(branch, event)
        except ClassicalError as error:
            message = f"in shot {branch.shots[0]}, {error.message}"
            raise ClassicalError(message, where=event.place, hint=error.hint) from None
        except OutOfRangeError as error:
            error.where = event.place
            raise
        branch.step += 1
        return branch

    def _jump(self, branch: Branch, jump: Jump) -> None:
        is_loop = jump.event.name == "while"
        if jump.condition is None or not branch.memory.read(jump.condition):
            branch.step = jump.to
            if is_loop:
                branch.trips.pop(jump, None)
            elif jump.event.name == "break":
                branch.trips.popitem()
            return
        branch.step += 1
        if is_loop:
            interrupts.check()
            branch.trips[jump] = trips = branch.trips.get(jump, 0) + 1
            if trips > self.max_trips:
                raise TraceError(
                    f"in shot {branch.shots[0]}, this loop has not ended after "
                    f"{self.max_trips:,} trips",
                    where=jump.event.place,
                    hint="check its condition, or allow more with max_trips= or --max-trips",
                )

    def _gate(self, branch: Branch, event: Event) -> None:
        kind, chosen, params = event.operands
        qubits = [branch.memory.qubit(qubit) for qubit in chosen]
        if len(set(qubits)) < len(qubits):
            raise ClassicalError(f"this gate is given qubits {qubits}", hint="they must differ")
        angles = [finite_angle(branch.memory.read(param)) for param in params]
        assert branch.state is not None
        where = event.position, event.place
        branch.state = self.states.gate(branch.state, kind, qubits, angles, *where)
        branch.touched |= sum(1 << qubit for qubit in qubits)

    def _split(self, branch: Branch, qubit: int) -> Branch:
        """Takes a draw. Gives the branch that goes on, with the outcome that it has seen."""
        assert branch.state is not None and self._spare is not None
        weights = self.states.halves(branch.state, qubit)
        # (u * total) >> 64 is below the weight of the zeros exactly when u is below this.
        bound = -(-(weights[0] << 64) // sum(weights))
        draws = branch.take_draw(self.seed)
        is_one = draws >= np.uint64(bound) if weights[1] else np.zeros(len(draws), bool)
        ones = np.count_nonzero(is_one)
        if ones in (0, len(draws)):
            branch.seen = int(ones > 0), weights[int(ones > 0)]
            return branch
        parts = branch.part(~is_one, (0, weights[0])), branch.part(is_one, (1, weights[1]))
        smaller, larger = sorted(parts, key=lambda part: len(part.shots))
        branch.state = None
        has_room = sum(other.state is not None for other in self._waiting) < self._spare
        self._waiting.append(larger if has_room else Branch(larger.shots))
        return smaller

    def _measure(self, branch: Branch, event: Event) -> Branch:
        qubit = branch.memory.qubit(event.qubit)
        if event.name == "reset" and not branch.touched >> qubit & 1:
            return branch
        branch.touched |= 1 << qubit
        if branch.seen is None:
            branch = self._split(branch, qubit)
        assert branch.seen is not None and branch.state is not None
        (outcome, weight), branch.seen = branch.seen, None
        branch.state = self.states.collapse(branch.state, qubit, outcome, weight)
        if event.name == "reset" and outcome:
            branch.state = self.states.flip(branch.state, qubit, event.place)
        elif (target := target_of(event)) is not None:
            branch.memory.assign(target, outcome)
        return branch
