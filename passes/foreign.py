"""Runs a user's pass, which need know nothing of source lines, or of the names of values."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation, OpResult
from xdsl.passes import ModulePass

from samebits.ir.builder import functions_of
from samebits.ir.errors import BuildError, Error


@contextmanager
def _keeping_locations(module: ModuleOp) -> Iterator[None]:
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


@contextmanager
def _keeping_names_apart(module: ModuleOp) -> Iterator[None]:
    """
    xDSL's rewriters give a replaced value's name to every new op. A check would take each of
    them for that value, so only the last keeps it.
    """
    old = set(module.walk())
    yield
    used = [value for op in module.walk() for value in op.results if value.first_use is not None]
    taken = {value.name_hint for value in used if value.op in old}
    for value in reversed(used):
        if value.op not in old:
            if value.name_hint in taken:
                value.name_hint = None
            taken.add(value.name_hint)


def _signatures(module: ModuleOp) -> list[object]:
    return [op.function_type for op in functions_of(module) if op.sym_name.data == "main"]


def apply_foreign(step: ModulePass, context: Context, module: ModuleOp) -> None:
    signatures = _signatures(module)
    try:
        with _keeping_locations(module), _keeping_names_apart(module):
            step.apply(context, module)
    except (Error, MemoryError):
        raise
    except Exception as error:
        summary = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        raise BuildError(f"the pass {step.name} raised {summary}") from error
    if _signatures(module) != signatures:
        raise BuildError(f"the pass {step.name} changed the program's arguments or results")
