"""
The programs of lazy evaluation, kept by the graph's structure so that repeats build no IR.

Python scalars are not part of the structure: they reach a program as arguments. So does the offset
of a view or an update, such as the `i` of `x[i]`, or a loop's count, once it has been seen to vary.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from samebits.frontend.graph import Listing, all_steps
from samebits.ir import control, ops
from samebits.ir.errors import Error, Place
from samebits.ir.types import I64, DType, read_scalar
from samebits.runtime import host
from samebits.runtime.device import Buffer
from samebits.runtime.evidence import Evidence

if TYPE_CHECKING:
    from samebits.runtime.runner import Runner

_REMEMBERED_PROGRAMS = 256
# A view with a fixed offset is faster, which for more elements than this is worth a compilation.
_MOST_MOVED = 1 << 20
# Each update with a fixed offset is a kernel of its own.
_MOST_FIXED_UPDATES = 8
# A program serves many lines, so its ops are placed by their number among all the steps.
_STEP = "<step>"


@dataclass(frozen=True)
class _Program:
    """It serves listings whose steps in `fixed` have those offsets."""

    runner: Runner
    fixed: dict[int, int]


@lru_cache(maxsize=_REMEMBERED_PROGRAMS)
def _slot(structure: Hashable) -> list[_Program]:
    return []


@lru_cache(maxsize=4096)
def _bytes_of(value: str, dtype: DType) -> bytes:
    return read_scalar(value, dtype).tobytes()


def _moves(listing: Listing, step: int, params: dict[str, Any]) -> bool:
    op, _, sources = listing.steps[step]
    if op is ops.VIEW:
        return 0 < math.prod(params["shape"]) <= _MOST_MOVED
    return 0 < listing.types[sources[1]].size <= _MOST_MOVED


def _take_apart(listing: Listing) -> tuple[Hashable, dict[int, dict[str, Any]], dict[int, int]]:
    """The structure, and the constants and offsets that it leaves out."""
    structure, constants, offsets = list(listing.steps), {}, {}
    for number, (op, items, sources) in enumerate(listing.steps):
        if op is ops.CONSTANT:
            constants[number] = params = dict(items)
            structure[number] = op, params["dtype"], sources
        elif op is control.LOOP and sources[0] in constants:
            offsets[sources[0]] = int(constants.pop(sources[0])["value"])
        elif (op is ops.VIEW or op is ops.UPDATE) and _moves(
            listing, number, params := dict(items)
        ):
            offsets[number] = params.pop("offset")
            structure[number] = op, tuple(params.items()), sources
    return (tuple(structure), listing.results), constants, offsets


class Call:
    """A listing's program, and the scalars for it. It may overwrite the `donated` arguments."""

    def __init__(self, listing: Listing, device: str, donated: tuple[int, ...]):
        self._listing = listing
        structure, constants, offsets = _take_apart(listing)
        slot = _slot((structure, device, donated))
        if slot:
            program = slot[0]
            fixed = {step: at for step, at in program.fixed.items() if offsets[step] == at}
        else:
            updates = sum(listing.steps[step][0] is ops.UPDATE for step in offsets)
            program, fixed = None, offsets if updates <= _MOST_FIXED_UPDATES else {}

        scalars = {step: (params["value"], params["dtype"]) for step, params in constants.items()}
        scalars |= {step: (str(at), I64) for step, at in offsets.items() if step not in fixed}
        if program is None or len(fixed) < len(program.fixed):
            from samebits.frontend.modules import to_module
            from samebits.runtime.runner import Runner

            places = (Place(_STEP, number) for number in itertools.count())
            lifted = {step: dtype for step, (_, dtype) in scalars.items()}
            module = to_module(listing, lifted, places)
            slot[:] = [program := _Program(Runner(module, device, donated=donated), fixed)]
        self._runner = program.runner

        packed: dict[DType, list[bytes]] = defaultdict(list)
        for value, dtype in scalars.values():
            packed[dtype].append(_bytes_of(value, dtype))
        self._vectors = [host.from_bytes(b"".join(items)) for items in packed.values()]

    def __call__(
        self, arguments: Sequence[Buffer], overwriting: Callable[[], None]
    ) -> tuple[list[Buffer], Evidence]:
        try:
            return self._runner.run([*arguments, *self._vectors], overwriting)
        except Error as error:
            if error.where is not None and error.where.file == _STEP:
                error.where = list(all_steps(self._listing))[error.where.line][1]
            raise
