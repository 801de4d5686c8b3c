"""
Names for the values of a semantic module, by which a check knows them again in a kernel's buffers.

They are xDSL's name hints, which pass to whatever replaces a value.
"""

import re
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

# The kinds of partial result.
REDUCED, WEIGHED, EXPECTED, SWEPT = "reduced", "weighed", "expected", "swept"
_PART = re.compile(r"(v[0-9]+)([a-z]+)([0-9]+)of([0-9]+)")


class Part(NamedTuple):
    """Partial results on the way to the value `whole`: one for each `block` of `length` terms."""

    whole: str
    kind: str
    block: int
    length: int


def name_values(module: ModuleOp) -> dict[str, SSAValue]:
    values: list[SSAValue] = [argument for block in module.walk_blocks() for argument in block.args]
    values += [result for op in module.walk() for result in op.results]
    named = {f"v{number}": value for number, value in enumerate(values)}
    for name, value in named.items():
        value.name_hint = name
    return named


def name_part(part: SSAValue, whole: SSAValue, kind: str, block: int, length: int) -> None:
    if whole.name_hint and not part_named(whole.name_hint):
        part.name_hint = f"{whole.name_hint}{kind}{block}of{length}"


def part_named(name: str) -> Part | None:
    match = _PART.fullmatch(name)
    return Part(match[1], match[2], int(match[3]), int(match[4])) if match else None
