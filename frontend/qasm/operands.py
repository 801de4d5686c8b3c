"""Finds the qubits and bits that a reference names."""

from collections.abc import Sequence
from typing import NamedTuple

from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.spelling import suggestion
from samebits.frontend.qasm.values import Evaluator, Scope


class Register(NamedTuple):
    """`kind` is qubit or bit. A `single` one repeats in a broadcast, and takes no index."""

    kind: str
    members: Sequence[int]
    single: bool = False


def span(values: Evaluator, node: syntax.Range, scope: Scope, size: int | None = None) -> range:
    """A range with both ends. Given a `size`, ends may be left out, or count from the back."""
    step = 1 if node.step is None else values.integer(node.step, scope)
    if step == 0:
        raise values.source.error(node.offset, "a range's step cannot be 0", "use 1 or -1")
    ends = []
    for end, default in zip((node.start, node.stop), (0, -1) if step > 0 else (-1, 0)):
        if size is None and end is None:
            raise values.source.error(node.offset, "this range lacks an end", "write [first:last]")
        number = default if end is None else values.integer(end, scope)
        ends.append(number if size is None else _position(values, number, size, node.offset))
    return range(ends[0], ends[1] + (1 if step > 0 else -1), step)


def _position(values: Evaluator, index: int, size: int, offset: int) -> int:
    if not (-size if values.version == 3 else 0) <= index < size:
        shown = index if index.bit_length() < 64 else "of that size"
        message = f"index {shown} is outside a register of {size}"
        raise values.source.error(offset, message, f"indices run from 0 to {size - 1}")
    return index % size


def _select(
    values: Evaluator, register: Register, node: syntax.Selection, scope: Scope
) -> Register:
    members = register.members
    if register.single:
        hint = "only a register has indices"
        raise values.source.error(node.offset, f"this is a single {register.kind}", hint)
    if isinstance(node, syntax.Range):
        if not (positions := span(values, node, scope, len(members))):
            hint = "a slice is [first:last] or [first:step:last], with both ends included"
            raise values.source.error(node.offset, f"this slice has no {register.kind}s", hint)
        return Register(register.kind, [members[k] for k in positions])
    items = node.items if isinstance(node, syntax.Listed) else [node]
    chosen = [
        members[_position(values, values.integer(item, scope), len(members), item.offset)]
        for item in items
    ]
    return Register(register.kind, chosen, single=not isinstance(node, syntax.Listed))


def resolve(values: Evaluator, node: syntax.Reference, scope: Scope, kind: str | None) -> Register:
    """With a `kind`, the reference must be to qubits, or to bits."""
    register = scope.get(node.name)
    if not isinstance(register, Register):
        names = [name for name, value in scope.items() if isinstance(value, Register)]
        hint = suggestion(node.name, names, "declare it before its first use")
        raise values.source.error(node.offset, f"{node.name!r} is not a {kind or 'register'}", hint)
    if kind not in (None, register.kind):
        message = f"{node.name!r} holds {register.kind}s, but {kind}s are needed here"
        raise values.source.error(node.offset, message, "check the order of the operands")
    for selection in node.indices:
        register = _select(values, register, selection, scope)
    return register
