"""The levels of checking, and the record that each result carries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from samebits.ir.errors import TraceError

LEVELS = PROBE, SPOT, FULL = ("probe", "spot", "full")
# What a pack does in place of `spot`. It cannot be asked for.
SELF_TEST = "self-test"
WEAKEST_FIRST = (PROBE, SELF_TEST, SPOT, FULL)
LEVEL: ContextVar[str] = ContextVar("level", default=SPOT)


def check_level(level: object) -> str:
    if not isinstance(level, str) or level not in LEVELS:
        hint = f"the levels are {', '.join(LEVELS)}"
        raise TraceError(f"there is no level of checking called {level!r}", hint=hint)
    return level


@contextmanager
def checking(level: str | None) -> Iterator[None]:
    """Sets the level for all that is evaluated inside and names none. None changes nothing."""
    token = LEVEL.set(LEVEL.get() if level is None else check_level(level))
    try:
        yield
    finally:
        LEVEL.reset(token)


@dataclass(frozen=True)
class Evidence:
    """
    Where a result was computed, which level of checking ran, and how much that covered.

    `passed_over` gives the reason for each faster device that auto did not use. `host_work` lists
    the arithmetic that the host did for the device.
    """

    device: str
    provenance: str
    check: str
    coverage: Mapping[str, Any]
    passed_over: tuple[tuple[str, str], ...] = ()
    host_work: tuple[str, ...] = ()

    def __str__(self) -> str:
        coverage = self.coverage
        parts = [self.provenance] * (self.provenance != "silicon") + [f"{self.check} check"]
        if coverage.get("method") == "whole":
            parts.append(f"all {coverage['words']} words compared")
        elif coverage.get("method") == "sampled":
            parts.append(f"{coverage['words']} words sampled")
        elif coverage.get("method") == "reference":
            parts[-1] = "the reference itself, so nothing was compared"
        elif "self_test" in coverage:
            parts.append(f"{coverage['self_test']['words']} words of known answers")
        if coverage.get("cited"):
            parts[-1] += " on an earlier run"
        parts += [f"not on {name}: {reason}" for name, reason in self.passed_over]
        return ", ".join(parts)

    def to_json(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "provenance": self.provenance,
            "check": self.check,
            "coverage": dict(self.coverage),
            "passed_over": dict(self.passed_over),
            "host_work": list(self.host_work),
        }
