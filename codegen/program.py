"""A compiled program, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass

from samebits.ir.errors import Place
from samebits.ir.table import GateTable


@dataclass(frozen=True)
class Target:
    """What code is built for. `arch` means something only to the backend."""

    backend: str
    arch: str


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


@dataclass(frozen=True)
class Sweeps:
    """
    Applies a circuit. Launch k does the gates from `first_gates[k]`, and checks no range.

    `norm` writes partial sums of squares to its last buffer. `checked` applies one gate with the
    range check; its last three scalars are the gate's number, its target's bit and its controls.
    """

    gates: GateTable
    format: str
    matrices: int
    unit_norm: bool
    first_gates: tuple[int, ...]
    launches: tuple[Launch, ...]
    norm: Launch
    checked: Launch


@dataclass(frozen=True)
class Schedule:
    """The arguments are the first buffers."""

    arguments: int
    buffers: tuple[BufferSpec, ...]
    steps: tuple[Launch | Sweeps, ...]
    results: tuple[int, ...]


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
