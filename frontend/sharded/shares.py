"""One rank's place in a group's state, and the application of gates to its share."""

import gc
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.dynamic.states import padded_rows, renumber
from samebits.frontend.dynamic.tally import Tally
from samebits.frontend.evaluate import leaf
from samebits.frontend.sharded import programs
from samebits.frontend.sharded.exchange import exchanged, handed_on
from samebits.frontend.sharded.gates import FinalGates
from samebits.ir.errors import MismatchError, OutOfRangeError
from samebits.ir.formats import bad_word, overflow
from samebits.ir.table import GateTable
from samebits.ir.types import F64, ArrayType
from samebits.passes.exact.exchanges import plan_route
from samebits.passes.exact.shares import Itinerary, Part, itinerary_of
from samebits.runtime.evidence import WEAKEST_FIRST, Evidence
from samebits.runtime.progress import WATCHER
from samebits.runtime.ranks.group import Group
from samebits.runtime.ranks.nodes import Placed
from samebits.runtime.sweeps import words_fit

# A job with more parts than this keeps no program for another run.
_MOST_KEPT = 32


def _joint_coverage(every: list[dict[str, Any]], devices: list[str]) -> dict[str, Any]:
    coverage, compared = dict(every[0]), [one for one in every if "words" in one]
    if compared:
        is_whole = all(one["method"] == "whole" for one in every)
        coverage["method"] = "whole" if is_whole else "sampled"
        coverage["words"] = sum(one["words"] for one in compared)
        coverage["cited"] = all(one["cited"] for one in compared)
    coverage["runs"] = dict(sum((Counter(one["runs"]) for one in every), Counter[str]()))
    coverage["compared_runs"] = sum(one["compared_runs"] for one in every)
    return coverage | {"ranks": len(every), "devices": sorted(set(devices))}


def count_shares(amplitudes: int, ranks: int) -> int:
    """A gate needs two amplitudes, so a state with fewer for each rank is not divided."""
    return ranks if amplitudes >= 2 * ranks else 1


class Shares:
    """
    `whole` is the type of the whole state, and `rows` are this rank's amplitudes in it.

    `everyone` makes the calls. `group` holds one state: it is the same, or this rank on its own.
    """

    def __init__(self, everyone: Group, whole: ArrayType, placed: Placed):
        count = count_shares(whole.shape[0], everyone.size)
        group, length = everyone if count > 1 else Group(), whole.shape[0] // count
        self.everyone, self.group, self.whole, self.device = everyone, group, whole, placed.device
        self._passed_over = placed.passed_over
        self.type = ArrayType((length, 2), whole.dtype)
        self.rows = range(group.rank * length, (group.rank + 1) * length)
        self.local = length.bit_length() - 1
        self.tally = Tally()
        self.call = self.tally.call
        self._disposed = 0

    def disposable_code(self, table: bytes, start: int | None) -> Any:
        """A program's IR is full of cycles, and full collections are put off while compiling."""
        self._disposed += 1
        if self._disposed % _MOST_KEPT == 0:
            gc.collect()
        return programs.new_code(table, start)

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Counts as running, as a program does."""
        watcher, started = WATCHER.get(), time.perf_counter()
        before = watcher.running if watcher else 0.0
        yield
        seconds = time.perf_counter() - started
        self.tally.seconds += seconds
        if watcher:
            watcher.running = before + seconds

    def evidence(self) -> Evidence:
        """Of all the ranks: this one's device, the weakest level, and the sums of the rest."""
        own = self.tally.total()
        own = replace(own, passed_over=self._passed_over or own.passed_over)
        if self.everyone.size == 1:
            return own
        every = self.everyone.gather(own.to_json())
        coverage = _joint_coverage(*([one[k] for one in every] for k in ("coverage", "device")))
        return Evidence(
            own.device,
            next((one["provenance"] for one in every if one["provenance"] != "silicon"), "silicon"),
            min((one["check"] for one in every), key=WEAKEST_FIRST.index),
            coverage,
            tuple(dict(item for one in every for item in one["passed_over"].items()).items()),
            tuple(dict.fromkeys(work for one in every for work in one["host_work"])),
        )


class Job:
    """
    Gates, planned for one rank. `initial` is the basis state that they start from, if any.

    Their programs are kept only if they `may_recur`.
    """

    def __init__(
        self, shares: Shares, gates: FinalGates, initial: int | None, may_recur: bool = True
    ):
        self._shares, self._gates = shares, gates
        shares.tally.host_work.update(dict.fromkeys(gates.host_work))
        with np.errstate(all="ignore"):
            fits = words_fit(gates.matrices, shares.type.dtype)
        # Every rank stops at a matrix that does not fit, even one that the gate would leave alone.
        self._stop = len(gates) if fits.all() else int(fits.argmin())
        table, group = gates.table.rows(slice(self._stop)), shares.group
        if group.size == 1:
            plain = GateTable(table.qubits, table.kinds, table.targets, table.controls)
            self._itinerary = Itinerary([Part(None, plain, np.arange(len(table)))], initial)
        else:
            route = plan_route(table.as_tuples(), table.qubits, shares.local, initial)
            self._itinerary = itinerary_of(route, group.rank, group.size)
        keeps_code = may_recur and len(self._itinerary.parts) <= _MOST_KEPT
        self._code = cache(programs.recent_code) if keeps_code else shares.disposable_code

    def _matrices(self, part: Part) -> Array:
        matrices = np.zeros((padded_rows(len(part.gates)), 8), F64)
        matrices[: len(part.gates)] = part.matrices(self._gates.matrices[: self._stop])
        return Array(leaf(matrices, self._shares.device))

    @contextmanager
    def _reporting(self, part: Part, first: int, total: int | None) -> Iterator[None]:
        """A watcher hears of the circuit's gates, and not of this part's."""
        watcher = WATCHER.get()
        if watcher is None or (advance := watcher.advance) is None:
            yield
            return
        reached = first + np.maximum.accumulate(np.append(0, part.rows + 1))
        watcher.advance = lambda done, _: advance(int(reached[done]), total or len(self._gates))
        try:
            yield
        finally:
            watcher.advance = advance

    def _after_part(self, words: Array | None, part: Part) -> Array:
        shares, start = self._shares, self._itinerary.start
        # A state's evidence is that of its programs, so it needs at least one.
        if words is not None and not len(part.gates) and shares.tally:
            return words
        table, start = part.gates.to_bytes(), start if words is None else None
        code, matrices = self._code(table, start), self._matrices(part)
        if words is None:
            run = partial(code, matrices, word=shares.type.dtype)
        else:
            run = partial(code, words, matrices)
        result: Array = shares.call(table, run)
        return result

    def run(self, words: Array | None, first: int = 0, total: int | None = None) -> Array:
        """Takes `words` over. For a watcher, these are the gates from `first` of a `total`."""
        shares, itinerary, table = self._shares, self._itinerary, self._gates.table
        group, word = shares.group, shares.type.dtype
        if words is not None and itinerary.moves:
            with shares.moving():
                words = handed_on(group, words, itinerary.gives_to, itinerary.takes_from)
        for part in itinerary.parts:
            if words is not None and part.exchange:
                with shares.moving():
                    words = exchanged(group, words, part.exchange)
            failed = None
            try:
                with self._reporting(part, first, total):
                    words = self._after_part(words, part)
            except (OutOfRangeError, MismatchError) as error:
                if error.gate is None or not len(table):
                    raise
                failed = int(part.rows[error.gate])
                if isinstance(error, MismatchError):
                    renumber(error, table.number(failed), table.place(failed))
                    raise
            # Within a part no rank depends on another, so the earliest failure is one process's.
            with shares.moving():
                rows = [row for row in group.gather(failed) if row is not None]
            if rows:
                raise overflow(table.number(min(rows)), word, table.place(min(rows)))
        if self._stop < len(table):
            raise bad_word(table.number(self._stop), word, table.place(self._stop))
        assert words is not None
        return words
