"""
The tables of each op's rules, and the records that rules work with.

Rules are ordinary code over arrays. They live in this package's modules that end in `_rules`.
"""

from __future__ import annotations

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from samebits.frontend.array import Array
from samebits.frontend.graph import caller
from samebits.frontend.numpy import views
from samebits.frontend.numpy.maps import apply
from samebits.ir.errors import Place, UnsupportedError
from samebits.ir.ops import OpDef

Rule = TypeVar("Rule", bound=Callable[..., Any])


@dataclass(eq=False, slots=True)
class Applied:
    """
    One op of the forward pass. An argument has no op.

    A value `is_active` if it varies with an argument that is being differentiated. Integers never
    are, but fixed-point ones name the op that made them from such a value as their `origin`.
    The `result` of a loop or a branch is a list.
    """

    op: OpDef | None
    params: dict[str, Any]
    sources: tuple[Applied, ...]
    result: Any
    is_active: bool
    place: Place | None = None
    origin: Applied | None = None

    @property
    def inputs(self) -> list[Array]:
        return [source.result for source in self.sources]

    @property
    def active(self) -> tuple[bool, ...]:
        return tuple(source.is_active for source in self.sources)


class Deferred(ABC):
    """A cotangent in a form that is cheaper than an array of all its elements."""

    @abstractmethod
    def total(self) -> Array: ...

    def added_to(self, earlier: Cotangent) -> Cotangent:
        return apply("add", total(earlier), self.total())


Cotangent: TypeAlias = Array | Deferred


def total(cotangent: Cotangent) -> Array:
    return cotangent.total() if isinstance(cotangent, Deferred) else cotangent


def accumulated(earlier: Cotangent | None, later: Cotangent) -> Cotangent:
    if earlier is None:
        return later
    if isinstance(later, Deferred):
        return later.added_to(earlier)
    return apply("add", total(earlier), later)


class Reverse(NamedTuple):
    rule: Callable[..., Any]
    takes_deferred: bool
    is_fixed_point: bool


VMAP_RULES: dict[OpDef, Callable[..., Any]] = {}
VJP_RULES: dict[OpDef, Reverse] = {}


def vmap_rule(*definitions: OpDef) -> Callable[[Rule], Rule]:
    """
    Registers `rule(size, mapped, *inputs, **params)`, for when at least one input is `mapped`.

    Those inputs and the result have the batch as their first axis, whose `size` is at least 1.
    The rule of a loop or a branch gives each result with whether it is mapped.
    """

    def register(rule: Rule) -> Rule:
        VMAP_RULES.update(dict.fromkeys(definitions, rule))
        return rule

    return register


def vjp_rule(
    *definitions: OpDef, deferred: bool = False, fixed_point: bool = False
) -> Callable[[Rule], Rule]:
    """
    Registers `rule(step, cotangent)`, which gives a cotangent or None for each input of the step.

    It gets an array, unless it asks for a `deferred` cotangent as it is. If the op's integer
    results are `fixed_point` numbers, the rule is asked about them too, and has to refuse.

    The rule of a loop or a branch gets a cotangent or None for each result, and then the totals of
    its inputs' cotangents so far. It gives the new totals, with None for those that stay.
    """

    def register(rule: Rule) -> Rule:
        VJP_RULES.update(dict.fromkeys(definitions, Reverse(rule, deferred, fixed_point)))
        return rule

    return register


@cache
def load_rules() -> None:
    package = importlib.import_module("samebits.frontend.transforms")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if module.name.endswith("_rules"):
            importlib.import_module(module.name)


def no_derivative(what: str) -> UnsupportedError:
    hint = "if its result should count as a constant, pass that through sb.stop_gradient"
    return UnsupportedError(f"grad has no derivative of {what}", where=caller(), hint=hint)


def stacked(x: Array, is_mapped: bool, size: int) -> Array:
    """`x` with the batch as its first axis, repeated if it had none."""
    return x if is_mapped else views.broadcast(x, (size, *x.shape))
