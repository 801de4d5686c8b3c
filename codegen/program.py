"""A compiled program, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from samebits.ir.errors import Place


@dataclass(frozen=True)
class Target:
    """
    What code is built for. `arch` means something only to the backend.

    `choices` pairs kernel families with the names of their variants. Any other has its base.
    """

    backend: str
    arch: str
    choices: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class BufferSpec:
    """A buffer starts as `data`, or as zeros, or else with any contents."""

    nbytes: int
    zeroed: bool = False
    data: bytes | None = None


@dataclass(frozen=True)
class Check:
    """A failure that a kernel can report. See `array.check`."""

    error: str
    message: str
    place: Place | None


@dataclass(frozen=True)
class Launch:
    """
    Runs the kernel `entry` of the binary `unit` on buffers, given by number, and int64 scalars.

    Its work comes in `groups`, each with `threads` and `scratch` bytes of its own. If there are
    `checks`, the last buffer has two int64 for each: whether it failed, and on which value.
    """

    unit: str
    entry: str
    buffers: tuple[int, ...]
    scalars: tuple[int, ...]
    groups: int
    threads: int = 1
    scratch: int = 0
    checks: tuple[Check, ...] = ()

    @property
    def launches(self) -> Sequence["Launch"]:
        return [self]


class Step(Protocol):
    """A launch, or something that the executor turns into launches."""

    @property
    def launches(self) -> Sequence[Launch]:
        """Every launch that it may make."""


@dataclass(frozen=True)
class Held:
    """Once step number `step` has run, `buffer` holds the value that has this name in the IR."""

    step: int
    buffer: int
    name: str | None


@dataclass(frozen=True)
class Schedule:
    """
    The arguments are the first buffers. `held` lists what each step writes, for spot checks.

    `host_work` names the arithmetic that the device's own kernels leave to the host.
    """

    arguments: int
    buffers: tuple[BufferSpec, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    held: tuple[Held, ...] = ()
    host_work: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """Each unit is built and cached by itself, so that programs share the costly ones."""

    target: Target
    units: Mapping[str, str]
    schedule: Schedule


@dataclass(frozen=True)
class Program:
    target: Target
    binaries: Mapping[str, bytes]
    schedule: Schedule
