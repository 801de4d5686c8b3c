"""Builds a program with the variants that the tuning file has for its device."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.program import Program, Source, Target
from samebits.codegen.variants import BASE, Family
from samebits.ir.builder import main_of
from samebits.ir.errors import BuildError, UnsupportedError
from samebits.ir.names import name_values
from samebits.passes.exact.buffers import donate
from samebits.passes.pipeline import Pipeline
from samebits.runtime import lowering
from samebits.runtime.device import Device
from samebits.runtime.targets import families_of
from samebits.runtime.tuning import file

# Winners of a race that was not saved, by family. They come before the file's, and after its pins.
PREFERRED: ContextVar[Mapping[str, str] | None] = ContextVar("preferred", default=None)


def families_for(module: ModuleOp, target: Target) -> list[Family[Any]]:
    ops = list(module.walk())
    return [family for family in families_of(target) if any(map(family.serves, ops))]


def known(family: Family[Any], *names: str | None) -> list[str]:
    """A name from another release is passed over."""
    return [name for name in names if name and (name == BASE or name in family.variants)]


def with_choices(target: Target, choices: Mapping[str, str]) -> Target:
    return replace(target, choices=tuple(item for item in choices.items() if item[1] != BASE))


def tuned_target(device: Device, module: ModuleOp) -> Target:
    """With no tuning file, this costs one failed `stat`."""
    assert device.target is not None
    tuning, preferred = file.read(), PREFERRED.get() or {}
    if not tuning and not preferred:
        return device.target

    from samebits.runtime.tuning.models import model_of

    model, choices = model_of(device), {}
    for family in families_for(module, device.target):
        entry = tuning.entry(model, family.name)
        names = entry.pin, preferred.get(family.name), entry.winner, BASE
        choices[family.name] = known(family, *names)[0]
    return with_choices(device.target, choices)


def lower_copy(
    semantic: ModuleOp, target: Target, pipeline: Pipeline, donated: tuple[int, ...]
) -> tuple[ModuleOp, Source]:
    """The module of kernels, and its source."""
    module = semantic.clone()
    name_values(module)
    donate(main_of(module), donated)
    return module, lowering.lower_semantic(module, target, pipeline)


def build_tuned(
    semantic: ModuleOp, target: Target, pipeline: Pipeline, donated: tuple[int, ...]
) -> Program:
    """Tuning is only about time, so a program that a variant refuses gets the bases."""
    try:
        return lowering.build(lower_copy(semantic, target, pipeline, donated)[1])
    except (UnsupportedError, BuildError):
        if not target.choices:
            raise
    return build_tuned(semantic, with_choices(target, {}), pipeline, donated)
