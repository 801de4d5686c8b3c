"""What a name can stand for. A constant or a gate's parameter stands for its value directly."""

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from samebits.frontend.classical.expressions import Expression
from samebits.frontend.qasm import syntax

Scope: TypeAlias = MutableMapping[str, Any]


def inside(outer: Scope, names: dict[str, Any]) -> Scope:
    """The scope of a block. Empty ones around it are left out, to keep deep nests quick."""
    *blocks, outermost = outer.maps if isinstance(outer, ChainMap) else [outer]
    return ChainMap(names, *filter(None, blocks), outermost)


class Register(NamedTuple):
    """
    `kind` is qubit or bit. A `single` one repeats in a broadcast, and takes no index.

    Members are numbers, except for qubits that each shot picks.
    """

    kind: str
    members: Sequence[Any]
    single: bool = False


@dataclass(frozen=True)
class Location:
    """A variable, or a part of one. One that `is_lent` is a subroutine's array parameter."""

    target: Expression
    is_readonly: bool = False
    is_lent: bool = False


@dataclass(frozen=True)
class Subroutine:
    """`inline` runs the body on its arguments' values, and gives the result if there is one."""

    definition: syntax.Subroutine
    # For each parameter, a `Type`. Of qubits too; an array's unknown extents are -1.
    types: Sequence[Any]
    inline: Callable[["Subroutine", list[Any]], Expression | None]
    result: Any
