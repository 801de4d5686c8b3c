"""The step of a schedule that applies a circuit, and its making from a `kernel.sweep`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from samebits.codegen.program import BufferSpec, Launch
from samebits.codegen.range_kernels import checked_kernel, norm_kernel
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.kernel import AdjointOp, SweepOp
from samebits.ir.errors import UnsupportedError
from samebits.ir.formats import format_name
from samebits.ir.plan import Plan
from samebits.ir.types import Data

if TYPE_CHECKING:
    from samebits.codegen.schedule import Scheduler


class Special(NamedTuple):
    """
    A kernel for one sweep, and another that computes its `length` int64 constants from the words.

    `prepare` takes the words, the `jobs` and a buffer for constants, and one more scalar: where in
    that buffer to start. `sweep` takes the state, and the constants as further scalars. It has no
    window.
    """

    text: str
    jobs: Data
    length: int
    prepare: Launch
    sweep: Launch


class Specialiser(Protocol):
    """Writes such kernels. An emitter that can has `specialiser(op)`, which may give one."""

    # A module whose `build(text, arch)` compiles them.
    builder: ClassVar[str]

    def seconds(self) -> tuple[Data, Data]:
        """Each sweep's likely time, without and with a kernel of its own. inf if it has none."""

    def special(self, sweep: int) -> Special: ...

    def alone(self, launch: Launch, fixed: int) -> Launch:
        """Either kernel's launch on a state that is only the tile `fixed`."""


@dataclass(frozen=True, eq=False)
class Sweeps:
    """
    Applies a circuit to the buffer `state`. There is a launch for each sweep, with no range check.

    `norm` writes partial sums of squares to its last buffer. `checked` applies one gate with the
    range check; its last three scalars are the gate's number, its target's bit and its controls.

    `state` holds a batch of `entries` states, whose matrices lie `matrix_rows` apart. A step that
    comes from a `kernel.adjoint` also has the buffers `cotangent` and `sums`. Its gates are
    unitary, so it has neither `norm` nor `checked`.
    """

    plan: Plan
    format: str
    state: int
    matrices: int
    unit_norm: bool
    sweeps: tuple[Launch, ...]
    marks: Data
    norm: Launch | None
    checked: Launch | None
    entries: int = 1
    matrix_rows: int = 0
    cotangent: int | None = None
    sums: int | None = None
    specialiser: Specialiser | None = None

    @property
    def launches(self) -> Sequence[Launch]:
        return [*self.sweeps, *filter(None, (self.norm, self.checked))]

    def window(self, sweep: int, first: int, last: int) -> Launch:
        """The part of a sweep that does the plan's steps from `first` up to `last`."""
        (first_stage, start), (last_stage, _), (_, stop) = self.marks[[first, last - 1, last]]
        window = map(int, (first_stage, last_stage + 1, start, stop))
        launch = self.sweeps[sweep]
        return replace(launch, scalars=(*launch.scalars[:-4], *window))


def on_tiles(launch: Launch, spread: int, fixed: int) -> Launch:
    """A sweep's launch on fewer tiles. Its scalars start with the masks of `plan.SWEEP`."""
    tile, whole, _, *rest = launch.scalars
    groups = launch.groups >> whole.bit_count() << spread.bit_count()
    return replace(launch, scalars=(tile, spread, fixed, *rest), groups=groups)


def sweeps_step(
    scheduler: Scheduler, op: SweepOp, state: int, words: int, matrices: int, *adjoint: int
) -> Sweeps:
    if "enter" not in op.bodies:
        raise UnsupportedError(f"a {op.name} needs the specialize pass", where=op.place)
    name, kind = format_name(op.state.dtype), op.name.removeprefix("kernel.")
    unit = f"{kind}_{name}"
    code = scheduler.emitter.sweep_kernel(op)
    entry = scheduler.entry(unit, kind, code.text)
    buffers = (state, words, scheduler.new(BufferSpec(len(code.table), data=code.table)), *adjoint)
    step = Sweeps(
        plan=op.plan,
        format=name,
        state=state,
        matrices=matrices,
        unit_norm=bool(op.param("unit_norm")),
        sweeps=tuple(Launch(unit, entry, buffers, *grid) for grid in code.grids),
        marks=code.marks,
        norm=None,
        checked=None,
        entries=op.entries,
        matrix_rows=op.matrix_rows,
    )
    if isinstance(op, AdjointOp):
        return replace(step, cotangent=adjoint[0], sums=adjoint[1])
    norm = norm_kernel(op)
    squares = scheduler.new(BufferSpec(array_type(norm.results[0].type).nbytes))
    # A batch has its own two small kernels, which must not cause the large one to be built again.
    unit = unit if op.entries == 1 else f"batch_range_{name}"
    specialiser = getattr(scheduler.emitter, "specialiser", None)
    return replace(
        step,
        specialiser=specialiser(op) if specialiser else None,
        norm=scheduler.launch(unit, norm, state, squares),
        checked=scheduler.launch(unit, checked_kernel(op), state, words),
    )
