"""Kernels for one sweep each, in which every gate is written out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from string import Template
from typing import ClassVar, NamedTuple

import numpy as np

from samebits.codegen.cuda.sweep_rows import SplitRow, amplitude_bytes_of, opening, split_row
from samebits.codegen.cuda.sweep_stages import Stage, Step, slot_of, stages_of
from samebits.codegen.kernels import TILE_POSITION_BITS, Positions
from samebits.codegen.program import Launch
from samebits.codegen.sweep_steps import Special
from samebits.ir.dialects.kernel import SweepOp
from samebits.ir.formats import format_name
from samebits.ir.gates import Form
from samebits.ir.plan import TURN, Plan
from samebits.ir.table import bits_of
from samebits.ir.types import U32, Data
from samebits.passes.exact.float_twins import twin_of
from samebits.passes.exact.specialize import PAIR_ROWS

# No sweep of a smaller state gains enough.
_FEWEST_QUBITS = 22
# A kernel's parameters hold up to 32,764 bytes. Compiling takes too long beyond this many steps.
_MOST_CONSTANTS = 4000
_MOST_STEPS = 512
_REGISTER_FILE = 1 << 16
_PREPARING_THREADS = 128
_WARP_BITS = 5
# Of phases on the same registers. Each has a bit in one word, which says whether it applies.
_SHORTEST_LOOP, _LONGEST_LOOP = 4, 32

# The rows of each form: for the amplitudes whose target is 0 and 1, or for the latter alone.
_ROWS: dict[int, tuple[str, ...]] = {
    Form.NEGATE: ("negate",),
    Form.PHASE: ("diagonal",),
    Form.DIAGONAL: ("diagonal", "diagonal"),
    Form.FLIP: (),
    **{int(form): rows for form, rows in PAIR_ROWS.items()},
    TURN: ("diagonal", "shear", "shear"),
}
# For each form, the products that it takes for an amplitude.
_PRODUCTS = np.array([0, 0.25, 2, 4, 0.5, 4, 4, 7, 8, 4])
# Picoseconds for an amplitude on an H100: of moving each of its bytes in and out, of the
# data-driven kernel's decoding of a step, and of a product in that kernel and in this one.
_MOVING, _DECODING = 0.7, 0.12
_MULTIPLYING = {"q30": (0.27, 0.16), "c64": (0.04, 0.035), "c128": (0.08, 0.07)}


class Style(NamedTuple):
    """
    A thread holds 2^`stage` amplitudes, in at most `registers`. `twins` eighths of a gate's
    pairs go through the rows' float64 twins. Loads and stores may be marked as `streams`, and
    a block may prefetch the tile that is `ahead` of its own. Unless it `unrolls`, there are no such
    kernels.
    """

    stage: int = 4
    registers: int = 64
    twins: int = 0
    streams: bool = False
    ahead: int = 0
    unrolls: bool = True


def _packed(mask: int, bits: Sequence[int]) -> int:
    return sum((mask >> bit & 1) << place for place, bit in enumerate(bits))


def _spread(number: int, bits: Sequence[int]) -> int:
    return sum((number >> place & 1) << bit for place, bit in enumerate(bits))


def _outside(mask: int, stage: Stage) -> list[tuple[str, str]]:
    """A mask's parts in the thread's number and in the tile's first index, where it has any."""
    parts = {"t": _packed(mask, stage.threads), "base": mask >> TILE_POSITION_BITS}
    return [(name, f"{part:#x}") for name, part in parts.items() if part]


def _tests(step: Step, stage: Stage) -> list[str]:
    """All must hold for the step to change any of a thread's amplitudes."""
    return [f"({name} & {mask}) == {mask}" for name, mask in _outside(step.conditions, stage)]


class _Writer:
    """Writes the statements of one kernel, and collects the jobs that prepare its constants."""

    def __init__(self, owner: "CudaSpecialiser", tile_bits: int):
        self._owner, self._tile_bits = owner, tile_bits
        self.routines = {"diagonal": 1} if "diagonal" in owner.rows else {}
        self.jobs: list[tuple[int, int, int, int]] = []
        self.length = self._fences = 0

    def _constants(self, row: str, gate: int, top: bool, is_lead: bool = False) -> str:
        routine = self.routines.setdefault(row, len(self.routines) + 1)
        first = self.length + is_lead
        self.jobs.append((0 if is_lead else routine, gate, top, self.length))
        self.length = first + self._owner.rows[row].length
        return f"k + {self._tile_bits + first}"

    def _diagonal(self, step: Step, stage: Stage, chosen: list[int]) -> Iterator[str]:
        rows = _ROWS[step.form]
        words = [self._constants(row, step.gate, top) for row, top in zip(rows, (False, True))]
        parity = _packed(step.target, stage.registers) if len(rows) == 2 else 0
        if len(rows) == 2 and (parts := _outside(step.target, stage)):
            odd = " + ".join(f"__popcll({name} & {mask})" for name, mask in parts)
            length = self._owner.rows[rows[0]].length
            yield f"const u32 odd = (({odd}) & 1) * {length};"
            words = [f"{words[0]} + odd", f"{words[1]} - odd"]
        for j in chosen:
            own = words[0] if (j & parity).bit_count() % 2 else words[-1]
            yield f"SCALE({j}, {rows[0]}::run, {own});"

    def _turn(self, step: Step, pairs: list[tuple[int, int]]) -> Iterator[str]:
        phase = self._constants("diagonal", step.gate, False, is_lead=True)
        top, bottom = (self._constants("shear", step.gate + 1, top) for top in (True, False))
        for head, order in ((f"if ((u32)*({phase} - 1)) {{", -1), ("} else {", 1)):
            yield head
            for i, j in pairs:
                x, y = (i, j)[::order]
                yield f"SCALE({j}, diagonal::run, {phase});"
                yield f"PAIR({i}, {j}, {x}, {y}, shear::run, {top}, shear::run, {bottom});"
        yield "}"

    def _pairs(self, step: Step, pairs: list[tuple[int, int]]) -> Iterator[str]:
        rows = _ROWS[step.form]
        words = [self._constants(row, step.gate, top) for row, top in zip(rows, (True, False))]

        def lines(twins: int) -> Iterator[str]:
            for number, (i, j) in enumerate(pairs):
                method = "twin" if number < twins else "run"
                calls = ", ".join(f"{row}::{method}, {own}" for row, own in zip(rows, words))
                yield f"PAIR({i}, {j}, {i}, {j}, {calls});" if rows else f"FLIP({i}, {j});"

        twins = (len(pairs) * self._owner.style.twins + 4) // 8
        if not (twins and rows and all(self._owner.rows[row].has_twin for row in rows)):
            yield from lines(0)
            return
        sizes = " | ".join(f"size_of(a[{j}])" for pair in pairs[:twins] for j in pair)
        reaches = ", ".join(f"{row}::reach({own})" for row, own in zip(rows, words))
        yield from (f"if (is_below({sizes}, {reaches})) {{", *lines(twins), "} else {")
        yield from (*lines(0), "}")

    def _step(self, step: Step, stage: Stage) -> Iterator[str]:
        tests = _tests(step, stage)
        if not tests and step.form not in (Form.NEGATE, Form.FLIP, TURN):
            self._fences += 1
            tests = [f"FENCE({self._fences})"]
        yield f"if ({' && '.join(tests)}) {{" if tests else "{"
        wanted, bit = (_packed(mask, stage.registers) for mask in (step.conditions, step.need))
        chosen = [j for j in range(1 << len(stage.registers)) if j & (wanted | bit) == wanted]
        if not bit:
            yield from self._diagonal(step, stage, chosen)
        else:
            write = self._turn if step.form == TURN else self._pairs
            yield from write(step, [(j, j | bit) for j in chosen])
        yield "}"

    def _phases(self, steps: Sequence[Step], stage: Stage, wanted: int) -> Iterator[str]:
        """A loop: written out, a Fourier transform's phases overflow the instruction cache."""
        first, *_ = [self._constants("diagonal", step.gate, False) for step in steps]
        tests = (" && ".join(_tests(step, stage)) or "1" for step in steps)
        due = " | ".join(f"(u32)({test}) << {number}" for number, test in enumerate(tests))
        yield f"{{ const u32 due = {due};"
        yield f"ROLLED for (u32 n = 0; n < {len(steps)}; n++) if (BIT(due, n)) {{"
        words = f"{first} + n * {self._owner.rows['diagonal'].length}"
        for j in range(1 << len(stage.registers)):
            if j & wanted == wanted:
                yield f"SCALE({j}, diagonal::run, {words});"
        yield "} }"

    def _steps(self, stage: Stage) -> Iterator[str]:
        def phased(step: Step) -> int | None:
            return _packed(step.conditions, stage.registers) if step.form == Form.PHASE else None

        for wanted, alike in groupby(stage.steps, phased):
            while steps := list(islice(alike, _LONGEST_LOOP)):
                if wanted is not None and len(steps) >= _SHORTEST_LOOP:
                    yield from self._phases(steps, stage, wanted)
                else:
                    yield from (line for step in steps for line in self._step(step, stage))

    def _addresses(self, stage: Stage) -> tuple[str, list[str]]:
        own = (f"(BIT(t, {place}) ? k[{bit}] : 0)" for place, bit in enumerate(stage.threads))
        offsets = (
            " + ".join(f"k[{bit}]" for bit in bits_of(_spread(j, stage.registers))) or "0"
            for j in range(1 << len(stage.registers))
        )
        first = f"mine = state + (origin(base, tile, size) | {' | '.join(own)});"
        return first, [f"mine + ({offset})" for offset in offsets]

    def _slots(self, stage: Stage) -> tuple[str, list[str]]:
        """Only the bits that choose a bank need an xor. The others become immediate offsets."""
        size = self._owner.amplitude_bytes
        own = (
            f"BIT(t, {place}) * {slot_of(1 << bit, size) * size}"
            for place, bit in enumerate(stage.threads)
        )
        offsets = (
            slot_of(_spread(j, stage.registers), size) * size
            for j in range(1 << len(stage.registers))
        )
        slots = [f"SLOT((slot ^ {offset & 127}) + {offset & ~127})" for offset in offsets]
        return f"slot = {' ^ '.join(own)};", slots

    def body(self, stages: list[Stage]) -> Iterator[str]:
        first, addresses = self._addresses(stages[0])
        yield first
        yield from (f"a[{j}] = entered(load({at}));" for j, at in enumerate(addresses))
        yield "prefetch(state, tile, spread, fixed);"
        for number, stage in enumerate(stages):
            first, slots = self._slots(stage)
            if number:
                yield from ("__syncthreads();", first)
                yield from (f"a[{j}] = {slot};" for j, slot in enumerate(slots))
            yield from self._steps(stage)
            if number + 1 < len(stages):
                # No barrier is needed here: each thread writes the slots that it has read.
                yield from ("t = thread();", first)
                yield from (f"{slot} = a[{j}];" for j, slot in enumerate(slots))
        first, addresses = self._addresses(stages[-1])
        yield from ("t = thread();", first)
        yield from (f"store({at}, left(a[{j}]));" for j, at in enumerate(addresses))


@dataclass(frozen=True, eq=False)
class CudaSpecialiser:
    """`opening` is the text in front of the rows. See `sweep_steps.Specialiser`."""

    builder: ClassVar[str] = "samebits.codegen.cuda.sweep_builder"

    plan: Plan
    format: str
    opening: str
    rows: dict[str, SplitRow]
    amplitude_bytes: int
    style: Style

    @cached_property
    def _positions(self) -> Positions:
        return Positions.of(self.plan)

    def seconds(self) -> tuple[Data, Data]:
        steps, sweeps = self.plan.steps, self.plan.sweeps
        lengths = np.zeros(len(_PRODUCTS))
        for form, rows in _ROWS.items():
            lengths[form] = sum(self.rows[row].length for row in rows if row in self.rows)

        def totals(each: Data) -> Data:
            return np.asarray(np.diff(np.append(0, np.cumsum(each))[self.plan.step_bounds]))

        counts = np.diff(self.plan.step_bounds)
        products = totals(_PRODUCTS[steps["form"]] * 0.5 ** np.bitwise_count(steps["controls"]))
        scale = 1e-12 * 2.0 ** np.bitwise_count(sweeps["qubits"] | sweeps["spread"])
        moving, (slow, fast) = _MOVING * self.amplitude_bytes, _MULTIPLYING[self.format]
        # Moving and computing overlap only in part.
        plain, special = (
            scale * np.hypot(moving, busy)
            for busy in (slow * products + _DECODING * counts, fast * products)
        )
        fits = totals(lengths[steps["form"]] + 1) <= _MOST_CONSTANTS
        return plain, np.where(fits & (counts > 0) & (counts <= _MOST_STEPS), special, np.inf)

    def special(self, sweep: int) -> Special:
        plan, style, own = self.plan, self.style, slice(*self.plan.step_bounds[sweep : sweep + 2])
        columns = (plan.steps["form"], plan.steps["gate"], *self._positions[1:])
        steps = list(map(Step, *(column[own].tolist() for column in columns)))
        _, _, tile, spread, fixed = plan.sweeps[sweep].tolist()
        tile_bits, threads = tile.bit_count(), 1 << tile.bit_count() - style.stage

        writer = _Writer(self, tile_bits)
        body = "\n".join(
            writer.body(stages_of(steps, tile_bits, style.stage, self.amplitude_bytes))
        )
        used = {routine or 1 for routine, *_ in writer.jobs}
        rows = {row: routine for row, routine in writer.routines.items() if routine in used}
        frame = Template(Path(__file__).with_name("sweep_special.cuh").read_text()).substitute(
            length=tile_bits + writer.length,
            routines="\n".join(
                f"  case {routine}: {row}::prepare(own[0], own[1], other[0], other[1], at); break;"
                for row, routine in rows.items()
            ),
            streams=int(style.streams),
            ahead=style.ahead,
            amplitudes=1 << tile_bits,
            threads=threads,
            blocks=max(1, _REGISTER_FILE // (threads * style.registers)),
            registers=1 << style.stage,
            body=body,
        )
        text = "\n\n".join([self.opening, *(self.rows[row].text for row in rows), frame])
        strides = (1 << qubit for qubit in bits_of(tile))
        scalars = (tile, spread, fixed, 1 << plan.gates.qubits, *strides)
        grid = (1 << spread.bit_count(), threads, self.amplitude_bytes << tile_bits)
        count = len(writer.jobs)
        preparing = ((count,), count // _PREPARING_THREADS + 1, _PREPARING_THREADS)
        return Special(
            text,
            np.array(writer.jobs, U32),
            writer.length,
            Launch("", "prepare", (0, 1, 2), *preparing),
            Launch("", "special", (0,), scalars, *grid),
        )

    def alone(self, launch: Launch, fixed: int) -> Launch:
        tile, _, _, _, *rest = launch.scalars
        size = 1 << tile.bit_count()
        if launch.entry == "special":
            rest[: tile.bit_count()] = (1 << bit for bit in range(tile.bit_count()))
        return replace(launch, scalars=(size - 1, 0, fixed, size, *rest), groups=1)


def specialiser(op: SweepOp, style: Style) -> CudaSpecialiser | None:
    tile_bits = int(op.plan.sweeps["qubits"][0]).bit_count()
    is_large = op.plan.gates.qubits >= _FEWEST_QUBITS
    if not (style.unrolls and is_large) or op.entries > 1 or tile_bits < style.stage + _WARP_BITS:
        return None
    bodies, forms = op.bodies, np.unique(op.plan.steps["form"]).tolist()
    names = sorted({name for form in forms for name in _ROWS[form]})
    # Diagonals come in long runs, where a second path would overflow the instruction cache.
    twinned = {name for rows in PAIR_ROWS.values() for name in rows if style.twins}
    rows = {
        name: split_row(name, bodies[name], twin_of(bodies[name]) if name in twinned else None)
        for name in names
    }
    prelude = Path(__file__).with_name("prelude.cuh").read_text()
    format = format_name(op.state.dtype)
    return CudaSpecialiser(
        op.plan, format, prelude + opening(op), rows, amplitude_bytes_of(op), style
    )
