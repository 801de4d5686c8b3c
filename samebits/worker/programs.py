"""What the worker asks of a program, of whatever kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from samebits.frontend.array import Array
from samebits.frontend.receipts import Receipt
from samebits.worker.protocol import Fields, Request

Advance = Callable[[int, int], None]


class Outcome(NamedTuple):
    """`receipt` takes the key to sign with. It may be None if the request wants none."""

    report: Fields
    outputs: list[Array]
    digests: list[str]
    receipt: Callable[[Any], Receipt] | None


class Loaded(ABC):
    """It owns its compiled code, so dropping it frees that. Two threads may use it at once."""

    kind: str

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About how much memory it holds."""

    @abstractmethod
    def run(self, request: Request, advance: Advance) -> Outcome: ...

    @abstractmethod
    def prepare(self, request: Request, advance: Advance) -> Fields:
        """Does all that the first such job would, and describes the program."""

    def race_key(self, request: Request) -> Hashable | None:
        """Requests with one key share a race's winners. None if there is nothing to race."""
        return None

    def rehearse(self, request: Request, advance: Advance) -> None:
        """Runs the part that is worth a race, for a recording."""
        raise NotImplementedError

    def adopt(self, request: Request, winners: Mapping[str, str], advance: Advance) -> None:
        """Builds and checks code with these variants, and only then lets jobs use it."""
        raise NotImplementedError

    def shed(self) -> None:  # noqa: B027 (most hold the same from first to last)
        """Drops what can be made again."""
