"""
Asks the interpreter for a program's known answers.

A program that it can run gives all its results. Of a larger one, it computes a few elements of the
values that the kernels store, as a spot check would. The device runs only the steps up to those.
"""

import math
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from samebits.codegen.known_answers import Answer, Captured, Input, Pattern
from samebits.codegen.program import BufferSpec, Launch, Schedule
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.circuit import ApplyOp, BasisOp
from samebits.ir.dialects.control import ControlOp, handed_on
from samebits.ir.dialects.kernel import GridOp, SweepOp
from samebits.ir.errors import Error, OutOfRangeError
from samebits.ir.formats import FORMATS, one
from samebits.ir.names import name_values
from samebits.ir.reference.interpreter import Interpreter
from samebits.ir.types import I32, Data, DType
from samebits.ir.value import EagerBuilder, call
from samebits.runtime import costs
from samebits.runtime.checks.parts import split_sums
from samebits.runtime.checks.slice_rules import TooCostly
from samebits.runtime.checks.slices import Slicer
from samebits.runtime.packs.exercises import digest_of, repeated

# Seconds of the interpreter's time: for a whole program, for one value, and for all the values.
_WHOLE, _ONE_VALUE, _ALL_VALUES = 4.0, 1.0, 6.0
_MOST_BYTES = 1 << 30
_RUN_LENGTHS = (64, 1)

Runs = tuple[tuple[int, int], ...]


def answer(step: int | None, buffer: int, runs: Runs, words: Data) -> Answer:
    return Answer(step, buffer, words.dtype, runs, digest_of([words]))


def _reader(given: Input, dtype: DType, members: Mapping[str, bytes]) -> Callable[[Any], Data]:
    if isinstance(given, Captured):
        words = np.frombuffer(members[given.member], dtype)
        return lambda index: words if index is None else words[index]
    assert isinstance(given, Pattern)
    return lambda index: (
        repeated(*given) if index is None else given.words[index % len(given.words)]
    )


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """For loops whose length only the inputs tell. The interpreter has no clock of its own."""
    earlier, deadline = sys.getprofile(), time.thread_time() + seconds

    def look(frame: Any, event: str, argument: Any) -> None:
        # An error that is raised in a finalizer would be lost.
        if frame.f_code.co_name == "__call__" and time.thread_time() > deadline:
            raise TooCostly

    sys.setprofile(look)
    try:
        yield
    finally:
        sys.setprofile(earlier if callable(earlier) else None)


def _one_trip_seconds(module: ModuleOp) -> float:
    """The least that a program takes, if each loop of unknown length runs once."""
    block = main_of(module).body.block
    if math.isfinite(seconds := costs.block_seconds(block)):
        return seconds
    return sum(map(costs.interpreter_seconds, costs.defined_ops(block)))


def is_small(module: ModuleOp) -> bool:
    program = costs.defined_ops(main_of(module).body.block)
    return _one_trip_seconds(module) <= _WHOLE and costs.interpreter_bytes(program) <= _MOST_BYTES


def has_open_loop(module: ModuleOp) -> bool:
    return not math.isfinite(costs.block_seconds(main_of(module).body.block))


def interpret(
    module: ModuleOp, inputs: Sequence[Input], members: Mapping[str, bytes]
) -> list[Data]:
    types = [array_type(argument.type) for argument in main_of(module).body.block.args]
    arguments = [
        _reader(given, type.dtype, members)(None).reshape(type.shape)
        for given, type in zip(inputs, types, strict=True)
    ]
    return Interpreter(module)(arguments)


def whole_answers(
    module: ModuleOp, inputs: Sequence[Input], members: Mapping[str, bytes]
) -> tuple[Answer, ...] | None:
    """None if the program fails on these inputs, or takes too long."""
    try:
        if has_open_loop(module):
            with _time_limit(_WHOLE):
                results = interpret(module, inputs, members)
        else:
            results = interpret(module, inputs, members)
    except (Error, TooCostly):
        return None
    return tuple(answer(None, k, ((0, data.size),), data) for k, data in enumerate(results))


def overflowing_gate(module: ModuleOp, inputs: Sequence[Input]) -> int | None:
    try:
        interpret(module, inputs, {})
    except OutOfRangeError as error:
        return error.gate
    return None


class _Claim(NamedTuple):
    """That once the steps in `needed` have run, `buffer` has the `words` at those positions."""

    needed: frozenset[int]
    buffer: int
    size: int
    words: Callable[[Slicer, Data], Data]


def _runs(size: int, length: int) -> Runs:
    """The start, a run off every alignment, and the end, where loops have tails."""
    if size <= 3 * length:
        return ((0, size),)
    middle = min(max(size * 5 // 8 | 1, length), size - 2 * length)
    return tuple((start, start + length) for start in (0, middle, size - length))


def _gate_words(value: SSAValue, order: Data, word: DType, slicer: Slicer, index: Data) -> Data:
    """A sweep's words, in the order of its plan."""
    matrices = slicer.at(value, order[index // 8] * 8 + index % 8)
    if word != I32:
        return matrices.astype(word)
    rounded = call("rint", EagerBuilder().wrap(matrices) * float(one(word)))
    return np.asarray(call("astype", rounded, dtype=word).handle)


def _claims(module: ModuleOp, kernels: ModuleOp, schedule: Schedule) -> Iterator[_Claim]:
    """Those that take only plain launches. `kernels` tells which buffers each step reads."""
    named, block = name_values(module), main_of(module).body.block
    split_sums(named, (held.name or "" for held in schedule.held))
    stepping = GridOp | SweepOp | ControlOp
    ops = [op for op in main_of(kernels).body.block.ops if isinstance(op, stepping)]
    # For each buffer, the steps behind its contents, or None if one of them is no plain launch.
    behind: dict[int, frozenset[int] | None] = {}
    holding: list[list[Any]] = [[] for _ in schedule.steps]
    for held in schedule.held:
        holding[held.step].append(held)

    def claim(value: SSAValue | None, buffer: int) -> Iterator[_Claim]:
        if value is None or isinstance(value, BlockArgument) or isinstance(value.owner, BasisOp):
            return
        type = array_type(value.type)
        if (needed := behind.get(buffer)) and 0 < type.nbytes == schedule.buffers[buffer].nbytes:
            yield _Claim(needed, buffer, type.size, lambda slicer, index: slicer.at(value, index))

    for number, (step, op) in enumerate(zip(schedule.steps, ops, strict=True)):
        values = [named.get(held.name or "") for held in holding[number]]
        circuit = values[0].owner if isinstance(step, Sweeps) and values[0] is not None else None
        if isinstance(step, Sweeps) and isinstance(circuit, ApplyOp) and len(step.plan.gates):
            buffer, order = step.sweeps[0].buffers[1], step.plan.gates.numbers
            if (needed := behind.get(buffer)) and circuit.param("gates").sources is None:
                words = partial(_gate_words, circuit.args[1], order, FORMATS[step.format])
                yield _Claim(needed, buffer, 8 * len(order), words)
        own: frozenset[int] | None = None
        if isinstance(step, Launch):
            parts = [behind.get(buffer, frozenset()) for buffer in step.buffers[: len(op.operands)]]
            own = None if None in parts else frozenset({number}.union(*filter(None, parts)))
        for held, value in zip(holding[number], values):
            behind[held.buffer] = own
            yield from claim(value, held.buffer)
    for buffer, value in zip(schedule.results, handed_on(block)):
        yield from claim(value, buffer)


def _only(schedule: Schedule, kept: Sequence[int]) -> Schedule:
    """These launches alone. A failed check gives a harmless value, which no answer depends on."""
    launches = [step for step in map(schedule.steps.__getitem__, kept) if isinstance(step, Launch)]
    used = {buffer for launch in launches for buffer in launch.buffers}
    specs = tuple(spec if k in used else BufferSpec(0) for k, spec in enumerate(schedule.buffers))
    steps = tuple(replace(launch, checks=()) for launch in launches)
    return Schedule(schedule.arguments, specs, steps, ())


def sliced_answers(
    module: ModuleOp,
    kernels: ModuleOp,
    schedule: Schedule,
    inputs: Sequence[Input],
    members: Mapping[str, bytes],
    known: Collection[str],
) -> tuple[Schedule, tuple[Answer, ...]]:
    """
    Some of the steps, and their answers, for as many kernels that are not `known` as time allows.

    `module` is changed. `kernels` and `schedule` are what it was lowered to.
    """
    arguments = main_of(module).body.block.args
    readers: dict[SSAValue, Any] = {
        argument: _reader(given, array_type(argument.type).dtype, members)
        for argument, given in zip(arguments, inputs, strict=True)
    }
    left, seen, kept = _ALL_VALUES, set(known), set[int]()
    found: list[tuple[int, int, Runs, Data]] = []
    for claim in list(_claims(module, kernels, schedule)):
        entries = {launch.entry for k in claim.needed for launch in schedule.steps[k].launches}
        for length in () if entries <= seen else _RUN_LENGTHS:
            runs, slicer = _runs(claim.size, length), Slicer(readers, min(left, _ONE_VALUE))
            try:
                with np.errstate(all="ignore"):
                    words = claim.words(slicer, np.concatenate([np.arange(*run) for run in runs]))
            except (TooCostly, Error):
                continue
            finally:
                left -= slicer.spent
            found.append((max(claim.needed), claim.buffer, runs, words))
            seen |= entries
            kept |= claim.needed
            break
    order = sorted(kept)
    answers = tuple(answer(order.index(step), *rest) for step, *rest in found)  # type: ignore[arg-type]
    return _only(schedule, order), answers
