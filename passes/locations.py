"""Keeps the user's lines through a pass that knows nothing of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation, OpResult


@contextmanager
def keeping_locations(module: ModuleOp) -> Iterator[None]:
    """A new op takes the line of the op whose place it took, or else of an op that uses it."""
    makers = {op: [value.owner for value in op.operands] for op in module.walk()}
    yield
    for op in reversed(list(module.walk())):
        for number, value in enumerate(op.operands):
            if isinstance(value, OpResult) and value.op not in makers:
                earlier = makers.get(op, [])[number : number + 1]
                source = earlier[0] if earlier and isinstance(earlier[0], Operation) else op
                if isinstance(value.op.location, UnknownLoc):
                    value.op.location = source.location
