"""
Backends that are wrong on purpose, to show that the checks would notice.

Each wraps a real backend and edits the kernel IR that it is about to emit, so they serve any
backend. Arithmetic that an address depends on is spared: a mutant gives wrong bits, not a crash.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from samebits.codegen.backend import Backend
from samebits.codegen.control_steps import Region
from samebits.codegen.program import Source, Step, Target
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.builder import IRBuilder
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.kernel import (
    GridOp,
    LoadOp,
    LoopOp,
    ReduceKernelOp,
    StoreOp,
    SweepOp,
    TotalOp,
    yielded,
)
from samebits.ir.formats import FRACTION_BITS
from samebits.ir.plan import Plan
from samebits.ir.text import new_context
from samebits.ir.types import FLOATS, width
from samebits.ir.value import Value, call, fma, where
from samebits.passes.exact.cleanup import remove_dead_code
from samebits.passes.exact.simplify import known, made_by
from samebits.passes.exact.specialize import Specialize
from samebits.passes.hints import Hints

# From a primitive and its operands, the wrong result, or None to leave it alone.
Fault = Callable[[MapOp, Sequence[Value]], Value | None]


@dataclass(frozen=True)
class Mutant:
    """`mutate` changes a module of kernels in place, just before `real` finishes and emits it."""

    real: Backend
    mutate: Callable[[ModuleOp], None]
    builds_as_real = True

    def hints(self, target: Target) -> Hints:
        return self.real.hints(target)

    def passes(self, target: Target) -> Sequence[ModulePass]:
        return ()

    def emit(self, module: ModuleOp, target: Target) -> Source:
        """Like a real fault, this one shows in no stage of the IR, and in no plan."""
        wrong = module.clone()
        self.mutate(wrong)
        pairs = zip(_sweeps(wrong), _sweeps(module))
        true_plans = {id(mutated.plan): sweep.plan for mutated, sweep in pairs}
        for step in (Specialize(), *self.real.passes(target)):
            step.apply(new_context(), wrong)
        source = self.real.emit(wrong, target)
        steps = _with_plans(source.schedule.steps, true_plans)
        return replace(source, schedule=replace(source.schedule, steps=steps))

    def toolchain(self, target: Target) -> str:
        return self.real.toolchain(target)

    def build(self, text: str, target: Target) -> bytes:
        return self.real.build(text, target)


def _with_plans(steps: Sequence[Step], plans: Mapping[int, Plan]) -> tuple[Step, ...]:
    def restored(step: Any) -> Any:
        if isinstance(step, Sweeps):
            return replace(step, plan=plans.get(id(step.plan), step.plan))
        regions = {
            name: replace(field, steps=_with_plans(field.steps, plans))
            for name, field in vars(step).items()
            if isinstance(field, Region)
        }
        return replace(step, **regions) if regions else step

    return tuple(map(restored, steps))


def _sweeps(module: ModuleOp) -> list[SweepOp]:
    return [op for op in module.walk() if isinstance(op, SweepOp)]


def _rows(module: ModuleOp) -> list[Block]:
    return [sweep.bodies["row"] for sweep in _sweeps(module)]


def _grid_bodies(module: ModuleOp) -> list[Block]:
    return [part.block for op in module.walk() if isinstance(op, GridOp) for part in op.regions]


def _sources(value: SSAValue) -> Iterator[SSAValue]:
    owner = value.owner
    op = owner.parent_op() if isinstance(owner, Block) else owner
    if isinstance(op, LoopOp):
        yield from yielded(op.body)
    if op is not None and not isinstance(op, GridOp | SweepOp):
        yield from op.operands


def _addressing(body: Block) -> set[SSAValue]:
    """The values that a position or a trip count depends on."""
    waiting = [op.operands[0] for op in body.walk() if isinstance(op, LoadOp | StoreOp | LoopOp)]
    found: set[SSAValue] = set()
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += _sources(value)
    return found


def _substitute(old: SSAValue, new: Value, users: Sequence[Operation]) -> None:
    for user in users:
        user.operands = [new.handle if value is old else value for value in user.operands]


def _inject(fault: Fault, bodies: Sequence[Block]) -> None:
    for body in bodies:
        spared = _addressing(body)
        for op in list(body.walk()):
            if isinstance(op, MapOp) and op.result not in spared:
                assert op.next_op is not None
                builder = IRBuilder.ahead_of(op.next_op)
                users = [use.operation for use in op.result.uses]
                if (wrong := fault(op, [builder.wrap(arg) for arg in op.args])) is not None:
                    _substitute(op.result, wrong, users)
        remove_dead_code(body)


def rounding(module: ModuleOp) -> None:
    """A q30 product is rounded by adding a quarter, not a half."""

    def fault(op: MapOp, args: Sequence[Value]) -> Value | None:
        half = 1 << FRACTION_BITS - 1
        return args[0] + half // 2 if op.fn == "add" and known(args[1]) == half else None

    _inject(fault, _rows(module))


def shift(module: ModuleOp) -> None:
    """Right shifts go one place too far, in q30 products and in arrays."""

    def fault(op: MapOp, args: Sequence[Value]) -> Value | None:
        if op.fn != "shr":
            return None
        return args[0] >> call("minimum", args[1] + 1, width(args[1].dtype) - 1)

    _inject(fault, [*_rows(module), *_grid_bodies(module)])


def last_term(module: ModuleOp) -> None:
    """A gate leaves out the last of the four terms of each word."""

    def fault(op: MapOp, args: Sequence[Value]) -> Value | None:
        assert op.parent is not None
        if op.result not in yielded(op.parent):
            return None
        return args[-1] if op.fn == "fma" else args[0]

    _inject(fault, _rows(module))


def control(module: ModuleOp) -> None:
    """A gate ignores the lowest of its controls."""
    for sweep in _sweeps(module):
        steps = sweep.plan.steps.copy()
        steps["controls"] &= steps["controls"] - 1
        sweep.set_param("plan", replace(sweep.plan, steps=steps))


def contraction(module: ModuleOp) -> None:
    """`a*b + c` and `a*b - c` round once, not twice."""

    def fault(op: MapOp, args: Sequence[Value]) -> Value | None:
        if op.fn not in ("add", "sub") or op.type.dtype not in FLOATS:
            return None
        if factors := made_by(args[0], "mul"):
            return fma(factors[0], factors[1], args[1] if op.fn == "add" else -args[1])
        if factors := made_by(args[1], "mul"):
            return fma(factors[0] if op.fn == "add" else -factors[0], factors[1], args[0])
        return None

    _inject(fault, _grid_bodies(module))


def flush(module: ModuleOp) -> None:
    """Array arithmetic gives zero where it should give a subnormal."""

    def fault(op: MapOp, args: Sequence[Value]) -> Value | None:
        dtype = op.type.dtype
        if op.fn not in ("add", "sub", "mul", "div", "fma", "convert") or dtype not in FLOATS:
            return None
        result = Value(args[0].builder, op.result, op.type)
        return where(abs(result) < float(np.finfo(dtype).tiny), result * 0.0, result)

    _inject(fault, _grid_bodies(module))


def order(module: ModuleOp) -> None:
    """A float sum takes its first element last, so that every pair in its tree is another."""
    for op in list(module.walk()):
        totals = (one for one in op.walk() if isinstance(one, ReduceKernelOp | TotalOp))
        if isinstance(op, GridOp) and any(total.param("ordered") for total in totals):
            axis = op.param("axis") if "axis" in op.properties else len(op.extents) - 1
            assert op.body.first_op is not None
            builder = IRBuilder.ahead_of(op.body.first_op)
            position = builder.wrap(op.body.args[axis])
            users = [use.operation for use in position.handle.uses]
            _substitute(
                position.handle, where(position < op.extents[axis] - 1, position + 1, 0), users
            )


MUTANTS: Mapping[str, Callable[[Backend], Backend]] = {
    mutate.__name__.replace("_", "-"): partial(Mutant, mutate=mutate)
    for mutate in (rounding, shift, last_term, control, contraction, flush, order)
}
# The others get floats wrong.
INTEGER_MUTANTS = {name: MUTANTS[name] for name in ("rounding", "shift", "last-term", "control")}
