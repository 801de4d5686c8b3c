"""
Puts programs together from kernels that were built before, in whichever binaries those lie.

A kernel's name is the digest of its text, so any binary that has the name has the kernel. A linked
program holds the digests of its binaries, in place of their bytes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from samebits.codegen.control_steps import Control, Region, walk
from samebits.codegen.program import Launch, Program, Schedule, Source, Step
from samebits.codegen.sweep_steps import Sweeps


def launches_of(schedule: Schedule) -> list[Launch]:
    return [launch for step in schedule.steps for launch in step.launches]


def kernels_of(schedule: Schedule) -> set[str]:
    return {launch.entry for launch in launches_of(schedule)}


def range_kernels_of(steps: Sequence[Step]) -> set[str]:
    """Those that stand in for the sweeps' range check."""
    circuits = [step for step in walk(steps) if isinstance(step, Sweeps)]
    return {one.entry for step in circuits for one in (step.norm, step.checked) if one}


def _each_launch(steps: Sequence[Step], change: Callable[[Launch], Launch]) -> tuple[Step, ...]:
    def changed(step: Any) -> Any:
        if isinstance(step, Launch):
            return change(step)
        if isinstance(step, Sweeps):
            norm, checked = (one and change(one) for one in (step.norm, step.checked))
            sweeps = tuple(map(change, step.sweeps))
            # Specialised kernels would need a compiler.
            return replace(step, sweeps=sweeps, norm=norm, checked=checked, specialiser=None)
        if not isinstance(step, Control):
            return step
        regions: dict[str, Any] = {
            name: replace(field, steps=_each_launch(field.steps, change))
            for name, field in vars(step).items()
            if isinstance(field, Region)
        }
        return replace(step, **regions)  # type: ignore[type-var]

    return tuple(map(changed, steps))


def missing_units(schedule: Schedule, stock: Mapping[str, str]) -> list[str]:
    """`stock` gives the digest of a binary for each kernel that has been built."""
    return list(dict.fromkeys(one.unit for one in launches_of(schedule) if one.entry not in stock))


def link(source: Source, stock: Mapping[str, str]) -> Program:
    units: dict[tuple[str, str], str] = {}

    def moved(launch: Launch) -> Launch:
        if (key := (launch.unit, stock[launch.entry])) not in units:
            # A unit's name tells what the host does for a device, so its first part keeps that.
            is_taken = launch.unit in units.values()
            units[key] = f"{launch.unit}#{len(units)}" if is_taken else launch.unit
        return replace(launch, unit=units[key])

    schedule = replace(source.schedule, steps=_each_launch(source.schedule.steps, moved))
    binaries = {unit: digest.encode() for (_, digest), unit in units.items()}
    return Program(source.target, binaries, schedule)


def with_binaries(linked: Program, binaries: Mapping[str, bytes]) -> Program:
    """A linked program that can be loaded."""
    own = {unit: binaries[digest.decode()] for unit, digest in linked.binaries.items()}
    return replace(linked, binaries=own)
