"""
Runs a circuit from its checkpoint, and saves as it goes.

A static circuit's position is a number of rows of its gate table, after the recipe, and its data is
the state after just those rows. The numerics fix both, so no planner or device has a say in them.
A dynamic circuit's data is its finished shots, as each depends only on the seed and its index.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from samebits.frontend.checkpoints import history
from samebits.frontend.checkpoints.finished import Finished
from samebits.frontend.checkpoints.folder import Folder
from samebits.frontend.checkpoints.pace import Pace
from samebits.frontend.checkpoints.saves import Damaged, Manifest, Save
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.course import Course
from samebits.frontend.circuit.nodes import state_type
from samebits.frontend.circuit.state import State
from samebits.frontend.digests import circuit_digest
from samebits.frontend.dynamic.shots import Shots
from samebits.ir.errors import Error, TraceError
from samebits.ir.types import Data
from samebits.runtime.devices import AUTO, device_name
from samebits.runtime.documents import plain
from samebits.runtime.evidence import Evidence
from samebits.runtime.placement import fastest
from samebits.runtime.progress import WATCHER, counting_shots
from samebits.runtime.ranks.group import Group

# A larger state is put on one device for good, even under auto.
_ALWAYS_PLACED = 1 << 20


class Stopped(Error):
    """SIGTERM ended the run, and its progress is saved."""


@dataclass
class _Saver:
    """`fields` are those that all the saves of this run share. It went on from `start`."""

    folder: Folder
    group: Group
    pace: Pace
    start: Manifest | None
    fields: dict[str, Any]
    runs: list[history.Run] | None = None

    def save(self, position: int, evidence: Evidence, share: int, chunks: Iterable[Data]) -> None:
        self.runs = history.runs_until(position, self.start, evidence, self.group.size)
        length, unit = self.fields["length"], self.fields["unit"]
        with self.pace.saving():
            try:
                fields = {**self.fields, "position": position, "runs": self.runs}
                self.folder.save(fields, share, chunks)
            except TraceError as error:
                if position < length or self.pace.is_stopping:
                    raise
                # The result is at hand, and is worth more than its checkpoint.
                if self.group.rank == 0:
                    warnings.warn(error.message, stacklevel=1)
        if position == length:
            self.folder.prune()
        if self.pace.is_stopping:
            raise Stopped(
                f"stopped by SIGTERM after {position} of {length} {unit}",
                hint=f"run the same command to go on from the save in {self.folder.name}",
            )

    def evidence(self, own: Evidence) -> Evidence:
        if self.start is None:
            return own
        if self.runs is None:
            return history.combined(self.start, self.start["runs"], None)
        return history.combined(self.start, self.runs, own)


def _load_state(course: Course, save: Save) -> None:
    found, whole = save.manifest, course.type.nbytes
    if (found["unit"], found["length"], save.nbytes) != ("gates", len(course), whole):
        raise Damaged(f"it is not of {len(course)} gates and {whole:,} bytes")
    course.load(found["position"], save.read(course.held.start, course.held.stop))


def _finished_in(save: Save, shots: int, seed: int, max_trips: int) -> Finished:
    """A later run may ask for more shots, and allow more trips."""

    def refusal(why: str) -> TraceError:
        return TraceError(
            f"{str(save.folder.parent)!r} holds a checkpoint of other shots: {why}",
            hint="give the options of the run that saved it, or name another folder",
        )

    found = save.manifest
    if found["unit"] != "shots" or not isinstance(trips := found.get("max_trips"), int):
        raise Damaged("it is not of shots")
    if found.get("seed") != plain(seed):
        raise refusal(f"its seed is {found.get('seed')}, not {seed}")
    # Its shots might not have finished under a lower limit.
    if trips > max_trips:
        raise refusal(f"it allowed {trips} trips, and this run only {max_trips}")
    data = b"".join(chunk.data for chunk in save.read(0, save.nbytes))
    finished = Finished.from_bytes(data, found["position"])
    if finished.end > shots:
        raise refusal(f"it has shot {finished.end - 1}, and this run has only {shots} shots")
    return finished


def _finish_shots(
    runs: Shots, shots: int, finished: Finished, saver: _Saver, report: Callable[[int, int], None]
) -> None:
    done, is_due = finished.count, False

    def pause(more: int) -> bool:
        nonlocal done, is_due
        report(done := done + more, shots)
        return (is_due := saver.pace.is_due())

    for batch in runs.batches(shots):
        missing = finished.missing(batch)
        for indices, counts in runs.instalments(batch, missing, pause) if len(missing) else ():
            finished.add(indices, counts)
            if is_due or done == shots:
                chunks = [] if runs.group.rank else [finished.to_bytes()]
                saver.save(done, runs.evidence, sum(map(len, chunks)), chunks)


@dataclass(frozen=True)
class Checkpoint:
    """Where the saves of this program go. `every` is in seconds, and None leaves it to `Pace`."""

    path: Path
    every: float | None
    circuit: Circuit
    format: str
    optimize: int

    def _folder(self, group: Group) -> Folder:
        program = {
            "program": circuit_digest(self.circuit, self.format, self.optimize),
            "qubits": self.circuit.num_qubits,
            "format": self.format,
            "optimize": self.optimize,
        }
        return Folder(self.path, program, group)

    def state(self, device: str | None, comm: Any) -> tuple[State, Evidence]:
        """Of a static circuit."""
        nbytes = state_type(self.circuit, self.format, self.optimize).nbytes
        if device_name(device) == AUTO and nbytes < _ALWAYS_PLACED:
            # Else the short first strides would be interpreted, and name the whole run's device.
            device = fastest(AUTO, nbytes).name
        course = Course(self.circuit, self.format, device, self.optimize, comm)
        group, length = course.group, len(course)
        folder, share = self._folder(group), len(course.held)
        with group.together(), folder.claimed():
            start = folder.restore(partial(_load_state, course))
            pace = Pace(self.every, share, group)
            saver = _Saver(folder, group, pace, start, {"unit": "gates", "length": length})
            is_done = start is not None and course.position == length
            with pace.catching_sigterm():
                while not is_done:
                    course.advance(min(course.position + pace.stride, length))
                    is_done = course.position == length
                    if pace.is_due() or is_done:
                        own = 0 if course.is_spare else share
                        saver.save(course.position, course.evidence, own, course.pieces())
            return course.state(), saver.evidence(course.evidence)

    def counts(
        self, runs: Shots, shots: int, seed: int, max_trips: int
    ) -> tuple[dict[str, int], Evidence]:
        """Of a dynamic circuit. Call it inside `runs.group.together()`."""
        folder, finished = self._folder(runs.group), Finished()

        def load(save: Save) -> None:
            nonlocal finished
            finished = _finished_in(save, shots, seed, max_trips)

        # No shot can make more trips than this, and a manifest keeps it as a number.
        fields = {
            "unit": "shots",
            "length": shots,
            "seed": seed,
            "max_trips": min(max_trips, 2**52),
        }
        with folder.claimed(), counting_shots() as report:
            start, pace = folder.restore(load), Pace(self.every, 0, runs.group)
            saver = _Saver(folder, runs.group, pace, start, fields)
            with pace.catching_sigterm():
                _finish_shots(runs, shots, finished, saver, report)
        if watcher := WATCHER.get():
            # The host's time counts as simulation, but saving is none.
            watcher.running -= pace.seconds_saving
        return dict(sorted(finished.counts.items())), saver.evidence(runs.evidence)
