"""Builds cases with known answers into as few programs as a backend allows, and runs those."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.program import Launch, Program, Source, Target
from samebits.ir.builder import IRBuilder, module_of, new_block
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import U8, ArrayType, Data, canonical
from samebits.ir.value import EagerBuilder, Value
from samebits.passes.host_parts import mark_host_parts
from samebits.passes.pipeline import Pipeline, run_semantic
from samebits.runtime import host, lowering
from samebits.runtime.checks.words import in_hex
from samebits.runtime.device import Buffer, Device
from samebits.runtime.execute import Executor

_CACHE_LINE = 64


class Case(NamedTuple):
    """`types` names the types that it computes in."""

    name: str
    types: tuple[str, ...]
    operands: tuple[Data, ...]
    compute: Callable[..., Value]

    def answer(self) -> Data:
        """The interpreter's."""
        result = self.compute(*map(EagerBuilder().wrap, self.operands))
        return canonical(np.array(result.handle, order="C"))


class Trial(NamedTuple):
    """`reads` gives each case's operands, by their position in `inputs`."""

    program: Program
    inputs: tuple[Data, ...]
    names: tuple[str, ...]
    reads: tuple[tuple[int, ...], ...]
    answers: tuple[Data, ...]


def _inputs(cases: Sequence[Case]) -> tuple[tuple[Data, ...], tuple[tuple[int, ...], ...]]:
    shared = {id(data): data for case in cases for data in case.operands}
    numbers = {key: number for number, key in enumerate(shared)}
    reads = tuple(tuple(numbers[id(data)] for data in case.operands) for case in cases)
    return tuple(shared.values()), reads


def trace_cases(cases: Sequence[Case]) -> ModuleOp:
    inputs, reads = _inputs(cases)
    builder = IRBuilder(new_block([ArrayType(data.shape, data.dtype) for data in inputs]))
    builder.expands = False
    values = [builder.wrap(argument) for argument in builder.block.args]
    results = [case.compute(*(values[k] for k in own)) for case, own in zip(cases, reads)]
    return module_of(builder.block, [result.handle for result in results])


def lower_cases(
    cases: Sequence[Case], target: Target, pipeline: Pipeline
) -> tuple[list[tuple[Sequence[Case], Source]], dict[str, str]]:
    """Groups of cases with their source, and the backend's reason for each case that it refused."""
    lowered: list[tuple[Sequence[Case], Source]] = []
    refused: dict[str, str] = {}

    def attempt(group: Sequence[Case]) -> Source | str:
        module = trace_cases(group)
        try:
            mark_host_parts(module)
            run_semantic(module, pipeline)
            return lowering.lower_semantic(module, target, pipeline)
        except UnsupportedError as error:
            return error.message

    def divide(group: Sequence[Case]) -> None:
        if not isinstance(source := attempt(group), str):
            lowered.append((group, source))
        elif len(group) == 1:
            refused[group[0].name] = source
        else:
            divide(group[: len(group) // 2])
            divide(group[len(group) // 2 :])

    if cases:
        divide(cases)
    kept = [case for case in cases if case.name not in refused]
    if refused and len(lowered) > 1 and not isinstance(source := attempt(kept), str):
        return [(kept, source)], refused
    return lowered, refused


def known_data(cases: Sequence[Case]) -> tuple[Any, ...]:
    """The fields of a trial after its program, which are the same for every target."""
    inputs, reads = _inputs(cases)
    names, answers = tuple(case.name for case in cases), tuple(case.answer() for case in cases)
    return inputs, names, reads, answers


def build_trial(cases: Sequence[Case], source: Source) -> Trial:
    return Trial(lowering.build(source), *known_data(cases))


def _lent(data: Data) -> Buffer:
    """Read-only and off a cache line, which is the worst that a caller's array can be."""
    memory = np.empty(data.nbytes + 2 * _CACHE_LINE, U8)
    start = -memory.ctypes.data % _CACHE_LINE + data.dtype.alignment
    copy = memory[start : start + data.nbytes].view(data.dtype).reshape(data.shape)
    copy[...] = data
    copy.flags.writeable = False
    return host.borrow(copy)


def run_trial(trial: Trial, device: Device) -> list[Data]:
    """The device's result for each case, with NaN as a user would see it."""
    arguments = [device.receive(_lent(data)) for data in trial.inputs]
    buffers = Executor(trial.program, device).run(arguments)
    return [
        canonical(buffer.read().view(answer.dtype).reshape(answer.shape))
        for buffer, answer in zip(buffers, trial.answers, strict=True)
    ]


def difference(trial: Trial, number: int, result: Data) -> str | None:
    """Describes the first wrong element of a case, with the operands that went into it."""
    answer = trial.answers[number]
    if result.tobytes() == answer.tobytes():
        return None
    got, wanted = result.reshape(-1, 1), answer.reshape(-1, 1)
    index = int(np.flatnonzero((got.view(U8) != wanted.view(U8)).any(axis=1))[0])
    text = f"{trial.names[number]} gave {in_hex(got[index])}, not {in_hex(wanted[index])}"
    operands = [trial.inputs[k] for k in trial.reads[number]]
    # Either an element or a row of each operand makes one element of the result.
    if not operands or any(data.shape[: answer.ndim] != answer.shape for data in operands):
        return f"{text}, at index {index}"
    elements = [item for data in operands for item in data.reshape(answer.size, -1, 1)[index]]
    shown = ", ".join(map(in_hex, elements[:4])) + ", ..." * (len(elements) > 4)
    return f"{text}, for the operands {shown} at index {index}"


def _on_workers(trial: Trial) -> Trial:
    """The same work in two groups. IREE's worker threads have floating-point modes of their own."""
    schedule = trial.program.schedule
    steps = [replace(s, groups=2) if isinstance(s, Launch) else s for s in schedule.steps]
    schedule = replace(schedule, steps=tuple(steps))
    return trial._replace(program=replace(trial.program, schedule=schedule))


def first_wrong(trials: Sequence[Trial], device: Device) -> str | None:
    """Runs the trials, and describes the first wrong element."""
    for trial in (*trials, *(map(_on_workers, trials) if device.name == "cpu" else ())):
        for number, result in enumerate(run_trial(trial, device)):
            if wrong := difference(trial, number, result):
                return wrong
    return None
