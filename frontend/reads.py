"""
What a function's code reads from outside itself, found in its bytecode.

A path is the attributes and constant subscripts that follow a name, as in `self.layers[0].weight`.
Code that is not understood gives a shorter path, and so more is watched, never less.
"""

import dis
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple, TypeAlias


class Attribute(NamedTuple):
    name: str


class Item(NamedTuple):
    key: Any
    # Named tuples of one length would be equal.
    is_item: bool = True


Path: TypeAlias = tuple[Attribute | Item, ...]


class Reads(NamedTuple):
    """The paths from each global, and from each local or closure variable."""

    globals: dict[str, set[Path]]
    variables: dict[str, set[Path]]


# What follows a value that is only assigned to, or only counted up, as in `calls[0] += 1`.
_WRITES = re.compile(
    r"STORE_ATTR|LOAD_CONST STORE_SUBSCR"
    r"|(COPY LOAD_ATTR |LOAD_CONST COPY COPY BINARY_SUBSCR )?LOAD_CONST IN_PLACE (SWAP|STORE)"
)
_LONGEST_WRITE = 7


def _name_of(instruction: dis.Instruction) -> str:
    """One name for the spellings of several versions of Python."""
    if instruction.opname == "BINARY_OP" and instruction.argrepr in ("[]", "+=", "-="):
        return "BINARY_SUBSCR" if instruction.argrepr == "[]" else "IN_PLACE"
    spellings = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_SMALL_INT": "LOAD_CONST"}
    return spellings.get(instruction.opname, instruction.opname)


def _path(code: Sequence[dis.Instruction], names: list[str], at: int) -> Path | None:
    """The path that the instructions from `at` follow, or None if nothing is read at its end."""
    path: list[Attribute | Item] = []
    while True:
        if names[at] == "LOAD_ATTR":
            path.append(Attribute(code[at].argval))
            at += 1
        elif names[at : at + 2] == ["LOAD_CONST", "BINARY_SUBSCR"]:
            if type(code[at].argval) not in (int, str):
                return tuple(path)
            path.append(Item(code[at].argval))
            at += 2
        else:
            return None if _WRITES.match(" ".join(names[at : at + _LONGEST_WRITE])) else tuple(path)


def _collect(code: CodeType, found: Reads) -> None:
    instructions = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    names = [*map(_name_of, instructions), "END"]
    for at, (instruction, name) in enumerate(zip(instructions, names), 1):
        if name in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            paths = found.globals
        elif "LOAD_FAST" in name or (name.startswith("LOAD") and name.endswith("DEREF")):
            paths = found.variables
        else:
            continue
        # Some instructions load two variables at once.
        loaded = instruction.argval
        *earlier, last = loaded if isinstance(loaded, tuple) else (loaded,)
        for variable in earlier:
            paths[variable].add(())
        if (path := _path(instructions, names, at)) is not None:
            paths[last].add(path)
    if "super" in code.co_names and code.co_argcount:
        found.variables[code.co_varnames[0]].add(())
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _collect(constant, found)


@lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads:
    """It includes the functions and comprehensions that are defined inside."""
    found = Reads(defaultdict(set), defaultdict(set))
    _collect(code, found)
    return Reads(dict(found.globals), dict(found.variables))
