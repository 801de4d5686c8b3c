"""Keeps the record of a spot check in the cache, so that later processes need not repeat it."""

import json
from collections.abc import Iterator
from typing import Any

from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from samebits.codegen.control_steps import walk
from samebits.codegen.program import Launch, Program
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.dialects.attributes import array_type, decode
from samebits.ir.dialects.base import Op
from samebits.ir.table import GateTable
from samebits.runtime import cache
from samebits.runtime.device import Device

# A new way of checking takes a new number, so that it runs on programs that were checked before.
_KIND = "spot record 1"


def _module_lines(module: ModuleOp) -> Iterator[object]:
    numbers: dict[SSAValue, int] = {}
    for op in module.walk():
        for value in (
            *op.results,
            *(a for region in op.regions for b in region.blocks for a in b.args),
        ):
            numbers[value] = len(numbers)
            yield array_type(value.type)
        yield op.name, [numbers[operand] for operand in op.operands]
        if isinstance(op, Op):
            params = map(decode, op.properties.values())
            yield [param.digest if isinstance(param, GateTable) else param for param in params]


def _schedule_lines(program: Program) -> Iterator[object]:
    schedule = program.schedule
    yield schedule.results, [(spec.nbytes, spec.zeroed) for spec in schedule.buffers]
    for step in walk(schedule.steps):
        if isinstance(step, Launch):
            yield step.entry, step.buffers, step.scalars, step.groups
        elif isinstance(step, Sweeps):
            yield step.plan.digest, step.sweeps[0].buffers
        else:
            yield (
                type(step).__name__,
                [value for value in vars(step).values() if type(value) is int],
            )


def key_of(module: ModuleOp, program: Program, device: Device) -> str:
    """Covers what the program means, the code and data that compute it, and the device."""
    hasher = blake3(repr([*_module_lines(module), *_schedule_lines(program)]).encode())
    constants = (spec.data for spec in program.schedule.buffers if spec.data)
    for data in (*program.binaries.values(), *constants):
        hasher.update(blake3(data).digest())
    return cache.key_of(_KIND, hasher.hexdigest(), device.name, device.description, device.driver)


def load(key: str) -> dict[str, Any] | None:
    stored = cache.peek(key)
    return None if stored is None else dict(json.loads(stored))


def store(key: str, coverage: dict[str, Any]) -> None:
    cache.store(key, json.dumps(coverage).encode())
