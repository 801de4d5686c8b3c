"""Counts the steps of reading: gates, calls, measurements, resets and loop trips."""

from collections.abc import Callable

from samebits.frontend.qasm.source import Source
from samebits.ir import interrupts
from samebits.ir.errors import QasmError
from samebits.runtime.allowance import allowed

# This many take a fraction of a second.
_UNWATCHED = 20_000


class Budget:
    """
    Says beforehand when steps would pass the limit.

    Once they pass `watch`, it calls `look_ahead` with them, as the rest of the file may be worse.
    """

    def __init__(self) -> None:
        self.most = allowed().gates
        self.spent = 0
        self.watch = _UNWATCHED
        self.look_ahead: Callable[[int], int] = lambda steps: steps

    def exceeded(self, source: Source, offset: int) -> QasmError:
        message = f"this expands to over {self.most:,} gates"
        return source.past("gates", offset, message, "look for a runaway loop, power or definition")

    def require(self, steps: int, source: Source, offset: int) -> None:
        if (total := self.spent + steps) > self.most:
            raise self.exceeded(source, offset)
        if total > self.watch:
            self.watch = 4 * self.look_ahead(total)

    def spend(self, steps: int, source: Source, offset: int) -> None:
        interrupts.check()
        self.require(steps, source, offset)
        self.spent += steps
