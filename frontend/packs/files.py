"""Makes a pack's bytes from what is to be packed, and the reverse."""

import os
import struct
from typing import Any

from samebits.codegen.program import Target
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.graph import caller
from samebits.frontend.packs import circuits, functions
from samebits.frontend.packs.loaded import Subject
from samebits.ir import interrupts
from samebits.ir.errors import Error, TraceError
from samebits.ir.float_mode import default_float_mode
from samebits.runtime.packs import container, targets
from samebits.runtime.packs.building import Builder
from samebits.runtime.packs.container import Contents, Members
from samebits.runtime.plugins import Name

Packed = circuits.PackedCircuit | functions.PackedFunction
_KINDS: dict[str, type[Packed]] = {
    "circuit": circuits.PackedCircuit,
    "function": functions.PackedFunction,
}
# All that JSON of the wrong form, or bytes of it, can lead to.
_MALFORMED = (
    *(Error, ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(RecursionError, AssertionError, SyntaxError, struct.error),
)


def _build(subject: Subject, target: Target, members: Members) -> dict[str, str]:
    builder = Builder(target, members, subject.pipeline)
    member = builder.finish(subject.build(builder))
    # A mutant stands for a backend that has gone wrong unnoticed, so the pack does not tell.
    return {"backend": Name.parse(target.backend).family, "arch": target.arch, "member": member}


def build(
    program: Any, args: tuple[Any, ...], kwargs: dict[str, Any], names: object, key: Any
) -> bytes:
    """`key` is a result of `signing_key`."""
    chosen, members = targets.targets_named(names), Members()
    if isinstance(program, Circuit):
        subject = circuits.subject_of(program, args, kwargs, members)
    elif callable(program):
        subject = functions.subject_of(program, args, kwargs, members)
    else:
        kind = type(program).__name__
        raise TraceError(f"pack takes a function or a Circuit, got {kind}", where=caller())
    one = default_float_mode(lambda target: _build(subject, target, members))
    # The first finds the answers that the others share.
    builds = list(map(one, chosen[:1]))
    with interrupts.workers(os.cpu_count()) as pool:
        builds += pool.map(one, chosen[1:])
    fields = {"subject": subject.kind, "program": subject.program, "ir": subject.ir}
    return container.assemble(
        {**fields, "code": targets.code_digest(), "builds": builds}, members, key
    )


@default_float_mode
def unpack(contents: Contents, device: str | None = None, check: str | None = None) -> Packed:
    """Reads the IR. It opens no device, and loads no native code."""
    try:
        return _KINDS[contents.manifest["subject"]](contents, device, check)
    except _MALFORMED as error:
        reason = error.message if isinstance(error, Error) else str(error)[:200]
        reason = f"it has or lacks {reason}" if isinstance(error, KeyError) else reason
        raise TraceError(
            f"this release cannot read the IR of {contents.name}: {reason}",
            hint=getattr(error, "hint", None)
            or f"it is from release {contents.manifest['release']}: upgrade, or pack it again",
        ) from None
