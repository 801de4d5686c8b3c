"""
The steps of a schedule that hold other steps.

A body leaves its results wherever its kernels wrote them. `moves` then renames buffers, all at
once: each pair is a number, and the number whose buffer it gets. No bytes are copied.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from samebits.codegen.program import Held, Launch, Step


@dataclass(frozen=True)
class Region:
    steps: tuple[Step, ...]
    moves: tuple[tuple[int, int], ...]
    held: tuple[Held, ...] = ()


class Control:
    """A step with regions."""

    @property
    def regions(self) -> Sequence[Region]:
        return [field for field in vars(self).values() if isinstance(field, Region)]

    @property
    def launches(self) -> Sequence[Launch]:
        return [one for region in self.regions for step in region.steps for one in step.launches]


@dataclass(frozen=True)
class Repeat(Control):
    """Runs the body `trips` times, or if that is None, as often as the int64 in `count` says."""

    body: Region
    trips: int | None
    count: int | None = None


@dataclass(frozen=True)
class While(Control):
    """Runs the body while the bool in the buffer `flag` is true."""

    body: Region
    flag: int


@dataclass(frozen=True)
class Branch(Control):
    flag: int
    if_true: Region
    if_false: Region


@dataclass(frozen=True)
class Clear:
    """Gives a buffer zeros again, as a body may have overwritten them on its last trip."""

    buffer: int

    @property
    def launches(self) -> Sequence[Launch]:
        return []


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """Each step, and after it those in its regions."""
    for step in steps:
        yield step
        if isinstance(step, Control):
            for region in step.regions:
                yield from walk(region.steps)
