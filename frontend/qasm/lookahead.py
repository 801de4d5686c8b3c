"""Forecasts the rest of a program, whose statements may pass the limit only together."""

from collections.abc import Iterator, Sequence

from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.counting import Notes
from samebits.frontend.qasm.forecast import Forecast
from samebits.frontend.qasm.includes import BUILT_IN
from samebits.frontend.qasm.parser import Parser
from samebits.frontend.qasm.program import Program
from samebits.frontend.qasm.source import Source
from samebits.ir.errors import QasmError

# It reads this many statements, and one more for each so many steps that are sure to be taken.
_STATEMENTS, _STEPS_FOR_EACH = 2000, 50


def _rest(program: Program, parsers: list[Parser]) -> Iterator[tuple[Source, syntax.Statement]]:
    """Up to the first fault, which the reader reports when it gets there."""
    try:
        while parsers and len(parsers) <= program.allowed.include_depth + 1:
            if (parser := parsers[-1]).token.kind == "end":
                parsers.pop()
                continue
            node = parser.statement()
            if isinstance(node, syntax.Include) and node.path not in BUILT_IN:
                if (found := program.includes.find(parser.source, node.path)) is None:
                    return
                parsers.append(Parser(found.source, program.version))
                node = syntax.Block(node.offset, [])
            yield parser.source, node
    except QasmError:
        return


def look_ahead(
    program: Program, parsers: Sequence[Parser], current: syntax.Statement, steps: int
) -> int:
    """
    The steps of the whole program, at least. It raises if they pass the limit.

    `current` takes it to `steps`. The `parsers` of the open files stand after their statements.
    """
    forecast, total = Forecast(program, Notes()), steps
    forecast.forget(current, scope := forecast.program.scope)
    # Notes know a definition by its address, so none may be freed.
    seen = []
    for source, node in _rest(program, [parser.copy() for parser in parsers]):
        seen.append(node)
        forecast.run(node, scope)
        if (total := steps + forecast.count.steps) > program.budget.most:
            raise program.budget.exceeded(source, node.offset)
        if forecast.count.jumps or len(seen) > _STATEMENTS + total // _STEPS_FOR_EACH:
            break
    return total
