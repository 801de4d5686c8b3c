"""Finds the qubits and bits that a reference names."""

from collections.abc import Sequence

from samebits.frontend.classical import expressions
from samebits.frontend.qasm import syntax
from samebits.frontend.qasm.scope import Register, Scope
from samebits.frontend.qasm.spelling import suggestion
from samebits.frontend.qasm.values import Evaluator


def are_fixed(members: Sequence[object]) -> bool:
    """Whether no shot picks any of them."""
    return isinstance(members, range) or all(isinstance(member, int) for member in members)


def _select(
    values: Evaluator, register: Register, node: syntax.Selection, scope: Scope
) -> Register:
    kind, members, single = register
    if single:
        hint = "only a register has indices"
        raise values.source.error(node.offset, f"this is a single {kind}", hint)
    key = values.key(node, scope, len(members), kind)
    if isinstance(key, tuple):
        return Register(kind, [members[k] for k in key])
    if isinstance(key, int):
        return Register(kind, [members[key]], single=True)
    if kind == "bit" or not are_fixed(members):
        what = "this index, which depends on measurements,"
        raise values.source.refusal(node.offset, what, "index the register itself, and no alias")
    return Register(kind, [expressions.pick(members, key)], single=True)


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
