"""`kernel.sweep` as a shader. A workgroup keeps a tile in shared memory, and applies each step."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from samebits.codegen.iree.gpu import THREADS
from samebits.codegen.iree.gpu.bodies import Arithmetic
from samebits.codegen.iree.gpu.shader import Shader
from samebits.codegen.kernels import SweepCode, pack_bits
from samebits.codegen.sweep_plans import grids_by_steps
from samebits.ir.dialects.kernel import SweepOp
from samebits.ir.gates import Form
from samebits.ir.plan import Plan, Tiling
from samebits.ir.types import I32, U32, DType
from samebits.ir.value import Value, call, where
from samebits.passes.exact.specialize import ROW_WORDS

# Every device has this much shared memory.
_SHARED_BYTES = 16 << 10
_LOW_QUBITS = 3
# Positions of words are int32.
MOST_QUBITS = 28
_STATE, _WORDS, _TABLE = range(3)
_COLUMNS = 6


def tiling(held: DType) -> Tiling:
    """For words that a shader holds in this type. A tile is one stage."""
    qubits = (_SHARED_BYTES // (2 * held.itemsize)).bit_length() - 1
    return Tiling(qubits, _LOW_QUBITS, qubits, 0)


def _table(plan: Plan) -> bytes:
    """For each step: form, gate, and the target's and the controls' bits in the tile and beyond."""
    steps, tiles = plan.steps, plan.sweeps["qubits"][plan.sweep_of_stage][plan.stage_of_step]
    columns = [steps["form"], steps["gate"]]
    for masks in (steps["target"], steps["controls"]):
        columns += [pack_bits(masks, tiles), masks & ~tiles]
    return np.column_stack(columns).astype(I32).tobytes()


def _count(mask: Value) -> Value:
    return call("popcount", mask.convert(U32)).convert(I32)


def _deposit(bits: Value, mask: Value, count: int) -> Value:
    """Puts the lowest `count` of the bits in the places of the mask's."""
    result = mask.like(0)
    for bit in range(count):
        lowest = mask & -mask
        result, mask = result | lowest & -(bits >> bit & 1), mask ^ lowest
    return result


class _Sweep:
    def __init__(self, op: SweepOp, has_float64: bool):
        self.shader = shader = Shader(3, 10)
        self.bodies, self.word = op.bodies, op.state.dtype
        self.numbers = Arithmetic(shader, has_float64)
        held = self.numbers.held_as(self.word)
        self.tile_qubits = tiling(held).tile
        self.parts = shader.shared(2 << self.tile_qubits, held)

        scalars = [scalar.convert(I32) for scalar in shader.scalars]
        tile, spread, fixed, qubits, entries, matrix_rows, _, _, start, stop = scalars
        # A plan pads a small state with qubits that it does not have.
        self.tile = tile & (1 << qubits) - 1
        self.size, entry = 1 << _count(self.tile), shader.group >> _count(spread)
        self.outer = _deposit(shader.group, spread, MOST_QUBITS) | fixed
        self.origin, self.first_gate = entry << qubits | self.outer, entry * matrix_rows
        with shader.when(entry < entries):
            shader.loop((shader.thread, self.size, THREADS), self._enter)
            shader.barrier()
            shader.loop((start, stop, 1), self._step)
            shader.loop((shader.thread, self.size, THREADS), self._leave)

    def _get(self, local: Value) -> list[Value]:
        return [self.shader.load(self.parts, local + (k << self.tile_qubits)) for k in (0, 1)]

    def _put(self, local: Value, amplitude: Sequence[Value]) -> None:
        for k, part in enumerate(amplitude):
            self.shader.store(self.parts, local + (k << self.tile_qubits), part)

    def _position(self, local: Value) -> Value:
        return (self.origin | _deposit(local, self.tile, self.tile_qubits)) * 2

    def _enter(self, local: Value) -> None:
        numbers, at = self.numbers, self._position(local)
        words = [numbers.load(_STATE, at + k, self.word) for k in (0, 1)]
        self._put(local, [numbers.evaluate(self.bodies["enter"], [word])[0] for word in words])

    def _leave(self, local: Value) -> None:
        numbers, at = self.numbers, self._position(local)
        for k, part in enumerate(self._get(local)):
            (word,) = numbers.evaluate(self.bodies["leave"], [part])
            numbers.store(_STATE, at + k, word, self.word)

    def _step(self, step: Value) -> None:
        shader, numbers = self.shader, self.numbers
        row = [numbers.load(_TABLE, step * _COLUMNS + k, I32) for k in range(_COLUMNS)]
        form, gate, target, outer_target, controls, outer_controls = row
        first_word = (self.first_gate + gate) * 8

        def diagonal(local: Value) -> None:
            is_odd = (_count(local & target) + _count(self.outer & outer_target) & 1).eq(1)
            with shader.when((local & controls).eq(controls) & (is_odd | form.eq(Form.DIAGONAL))):
                own = self._get(local)
                chosen = [where(is_odd, words[b], words[a]) for a, b in zip(*ROW_WORDS)]
                self._put(local, numbers.evaluate(self.bodies["diagonal"], [*own, *own, *chosen]))

        def paired(name: str | None, pair: Value) -> None:
            low = pair + (pair & -target)
            with shader.when((low & controls).eq(controls)):
                places = (low, low | target)
                old = [self._get(place) for place in places]
                for place, own, other, order in zip(places, old, old[::-1], ROW_WORDS):
                    operands = [*own, *other, *(words[k] for k in order)]
                    self._put(
                        place, numbers.evaluate(self.bodies[name], operands) if name else other
                    )

        with shader.when((self.outer & outer_controls).eq(outer_controls)):
            words = [numbers.load(_WORDS, first_word + k, self.word) for k in range(8)]
            with shader.when(form < Form.FLIP):
                shader.loop((shader.thread, self.size, THREADS), diagonal)
            for name, applies in (
                (None, form.eq(Form.FLIP)),
                ("real", form.eq(Form.REAL)),
                ("dense", form > Form.REAL),
            ):
                with shader.when(applies):
                    shader.loop((shader.thread, self.size >> 1, THREADS), partial(paired, name))
        shader.barrier()


def sweep_kernel(op: SweepOp, has_float64: bool) -> SweepCode:
    plan, (grids, marks) = op.plan, grids_by_steps(op, THREADS)
    return SweepCode(_Sweep(op, has_float64).shader.finish({_STATE}), _table(plan), grids, marks)
