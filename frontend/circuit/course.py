"""A simulation in strides, whose words can be read and replaced in between."""

from collections.abc import Iterable, Iterator
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.state import State
from samebits.frontend.evaluate import buffer_of
from samebits.frontend.graph import caller
from samebits.frontend.sharded.calls import gates_of, shares_for
from samebits.frontend.sharded.chunks import from_pieces
from samebits.frontend.sharded.shares import Job
from samebits.frontend.sharded.state import ShardedState
from samebits.ir.float_mode import default_float_mode
from samebits.ir.types import Data
from samebits.runtime.evidence import Evidence
from samebits.runtime.ranks.mpi import join


class Course:
    """
    A static circuit from the state 0. `gates` is its table after the recipe, and `position` counts
    the rows of that which have been applied.

    `type` is the whole state's, and `held` are the bytes of it that this rank has. With `comm`,
    all but `pieces` and `load` are called by every rank, inside `group.together()`.
    """

    @default_float_mode
    def __init__(
        self, circuit: Circuit, format: str, device: str | None, optimize: int, comm: Any = None
    ):
        self.group, _ = joined = join(comm, caller())
        with self.group.together():
            self._shares = shares_for(circuit, format, device, optimize, joined)
            self._gates = gates_of(circuit, self._shares, optimize, 0)
            # These are for reading. The first stride starts afresh, knowing which words are zero.
            self._words: Array | None = Job(self._shares, self._gates.part(0, 0), 0).run(None)
        self._is_sharded, self._is_fresh = comm is not None, True
        self.gates, self.matrices = self._gates.table, self._gates.matrices
        self.type, size = self._shares.whole, self._shares.type.nbytes
        self.held = range(start := self._shares.group.rank * size, start + size)
        # Every rank has all of a state that is too small to divide, and the first's stands for it.
        self.is_spare = self._shares.group.rank != self.group.rank
        self.position = 0

    def __len__(self) -> int:
        return len(self._gates)

    @property
    def evidence(self) -> Evidence:
        return self._shares.evidence()

    @default_float_mode
    def advance(self, stop: int) -> None:
        assert self.position <= stop <= len(self) and self._words is not None
        if stop > self.position:
            initial = 0 if self._is_fresh else None
            job = Job(self._shares, self._gates.part(self.position, stop), initial, may_recur=False)
            words, self._words = None if self._is_fresh else self._words, None
            self._words = job.run(words, self.position, len(self))
            self.position, self._is_fresh = stop, False

    def pieces(self) -> Iterator[Data]:
        """This rank's bytes. A piece that is still held makes the next stride work on a copy."""
        assert self._words is not None
        return buffer_of(self._words.node).chunks()

    def load(self, position: int, pieces: Iterable[Any]) -> None:
        """If the pieces raise, the course has no words until a later call succeeds."""
        self._words = None
        self._words = from_pieces(self._shares.type, self._shares.device, pieces)
        self.position, self._is_fresh = position, False

    def state(self) -> State:
        """The course cannot go on after this."""
        words, self._words = self._words, None
        assert words is not None
        if self._is_sharded:
            return ShardedState(words, self._shares)
        words.node.evidence = self.evidence
        return State(words)
