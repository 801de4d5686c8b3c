"""A pack's binaries for one target, and their known answers, as plain data. Programs are linked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from samebits.codegen.program import Program
from samebits.ir.types import Data, DType


class Pattern(NamedTuple):
    """An input of `size` elements, which repeats a few words."""

    words: Data
    size: int


class Captured(NamedTuple):
    """An input that is a member of the pack already."""

    member: str


class Made(NamedTuple):
    """An input that another program computes on the device."""

    program: Program
    inputs: tuple[Input, ...]


Input: TypeAlias = Pattern | Captured | Made


class Answer(NamedTuple):
    """
    The digest of the interpreter's words for some `runs` of a buffer's elements, with plain NaNs.

    The buffer is read after the step of that number. With no step, `buffer` counts the results.
    """

    step: int | None
    buffer: int
    dtype: DType
    runs: tuple[tuple[int, int], ...]
    digest: str


class Exercise(NamedTuple):
    """
    One run, whose answers depend on those of the `kernels` that it launches.

    If it has an `overflow`, its one answer is a range error at that gate.
    """

    name: str
    program: Program
    inputs: tuple[Input, ...]
    answers: tuple[Answer, ...]
    kernels: tuple[str, ...]
    overflow: int | None = None


class Build(NamedTuple):
    """
    `stock` has the binary of each kernel, and `units` that of a driver's own source, by its digest.

    `probe` has a program and the member with its data for each trial, by the part of the probe.
    Only a function has one `program`.
    """

    stock: Mapping[str, str]
    units: Mapping[str, str]
    probe: Mapping[str | None, tuple[tuple[Program, str], ...]]
    exercises: tuple[Exercise, ...]
    program: Program | None
