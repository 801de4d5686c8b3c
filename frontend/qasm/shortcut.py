"""
Reads plain calls of one-row gates without the parser, as they make up nearly all of a long file.

It recognises only text whose meaning the full reader has already worked out once, and angles that
are plain decimals. Anything else it leaves alone.
"""

import math
import re
from collections.abc import Sequence

from samebits.frontend.circuit.rows import Row
from samebits.frontend.circuit.storage import Storage
from samebits.frontend.qasm.budget import Budget
from samebits.frontend.qasm.source import Source

# The name, the angles as decimals or as expressions, and the operands.
_CALL = re.compile(
    r"\s*+(\w++) *+(?:\((?:([-0-9.e, ]++)\)|((?:[\w .,+*-]|/(?![/*]))++)\)))?([\w \[\],$]++);"
)


class Shortcut:
    def __init__(self, source: Source, storage: Storage, budget: Budget):
        self.source = source
        self.storage = storage
        self.budget = budget
        self.forget()

    def forget(self) -> None:
        """After a declaration, the same text may mean something else."""
        self._rows: dict[tuple[str, str], Row] = {}
        self._angles: dict[str, Sequence[float]] = {}

    def learn(self, offset: int, row: Row) -> None:
        """Notes that the call at `offset` is this row, whose parameters are the call's angles."""
        if match := _CALL.match(self.source.text, offset):
            self._rows[match[1], match[4]] = row
            if match[3]:
                self._angles[match[3]] = row.params

    def read(self, offset: int) -> int:
        """Adds as many calls as it can from `offset`, and gives the offset after the last."""
        text, find = self.source.text, _CALL.match
        known_row, known_angles, isfinite = self._rows.get, self._angles.get, math.isfinite
        rows, params, offsets = [], list[float](), []
        for _ in range(self.budget.most - self.budget.spent):
            if not (match := find(text, offset)):
                break
            name, decimals, expressions, operands = match.groups()
            if (row := known_row((name, operands))) is None:
                break
            if decimals or expressions or row.params:
                try:
                    angles = known_angles(expressions) or [*map(float, (decimals or "").split(","))]
                except ValueError:
                    break
                if len(angles) != len(row.params) or not isfinite(sum(angles)):
                    break
                params += angles
            offset = match.end()
            rows.append(row)
            offsets.append(offset)
        if rows:
            self.budget.spent += len(rows)
            self.budget.watch += len(rows)
            self.storage.add_columns(rows, params, self.source.name, self.source.lines(offsets))
        return offset
