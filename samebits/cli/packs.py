"""`samebits pack`, and packs in the place of a circuit's file."""

from __future__ import annotations

import functools
import inspect
import json
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

from samebits.cli import files, mpi, receipts
from samebits.frontend.packs import api
from samebits.ir.errors import TraceError

if TYPE_CHECKING:
    from samebits.frontend.packs.circuits import PackedCircuit

_Command = Callable[..., None]
_SUFFIX = ".sbpack"
_TrustPack = Annotated[
    str | None,
    typer.Option(metavar="PUBLIC_KEY", help="Demand a pack that this key, or .pub file, signed."),
]


def _is_pack(file: str) -> bool:
    """A pipe can be read only once, so one that has a name is known by that."""
    from samebits.runtime.packs.container import is_pack

    if file == "-":
        peek = getattr(sys.stdin.buffer, "peek", None)
        return peek is not None and is_pack(peek(1))
    if file.endswith(_SUFFIX) or not os.path.isfile(file) or not os.access(file, os.R_OK):
        return file.endswith(_SUFFIX)
    with open(file, "rb") as stream:
        return is_pack(stream.read(1))


def _circuit_in(file: str, trust: str | None) -> PackedCircuit:
    from samebits.runtime.packs import container

    if file == "-":
        contents = container.read_stream(sys.stdin.buffer, "<stdin>", trust)
    else:
        contents = container.read(file, trust)

    from samebits.frontend.packs.circuits import PackedCircuit
    from samebits.frontend.packs.files import unpack

    if not isinstance(packed := unpack(contents), PackedCircuit):
        hint = "call it in Python, where samebits.load gives the function"
        raise TraceError(f"{contents.name} holds a function, and not a circuit", hint=hint)
    return packed


def _packed(file: str, trust: str | None, use_mpi: bool) -> PackedCircuit | None:
    """Under MPI only the first rank has standard input, and a failure on one must end them all."""
    if not use_mpi:
        return _circuit_in(file, trust) if _is_pack(file) else None
    from samebits.runtime.ranks.mpi import join

    group, _ = join(mpi.communicator(True))
    with group.together():
        if all(group.gather(file == "-")):
            mpi.share_standard_input(group)
        elif file == "-":
            # The command refuses ranks that differ in this.
            return None
        return _packed(file, trust, False)


def _may_run(packed: PackedCircuit, trust: str | None) -> bool:
    """Whoever demands a receipt's signer would not want a stranger's native code to replay it."""
    if trust is None:
        return True
    from samebits.runtime.signing import public_key

    return packed.signer == public_key(trust)


def taking_packs(command: _Command, runs: bool = False) -> _Command:
    """
    Lets the command's file be a pack, whose format and recipe become the defaults.

    Only a command that `runs` the pack uses its binaries. The others read just its IR.
    """
    signature, hints = inspect.signature(command), get_type_hints(command, include_extras=True)
    is_replay = "replay" in signature.parameters
    name = "replay" if is_replay else "file"

    @functools.wraps(command)
    def wrapped(context: typer.Context, **options: Any) -> None:
        file, trust = options[name], None if is_replay else options.pop("trust")
        is_given = file is not None and not (is_replay and file == options["file"])
        if not is_given or not (packed := _packed(file, trust, options.get("use_mpi", False))):
            if trust is not None:
                raise TraceError("--trust demands a signed pack, and this is no pack")
            return command(**options)
        if options.get("inputs"):
            hint = "give --input to `samebits pack`"
            raise TraceError("a pack's circuit has the values of its inputs already", hint=hint)
        for option in options.keys() & {"format", "optimize"}:
            if (source := context.get_parameter_source(option)) and source.name == "DEFAULT":
                options[option] = getattr(packed, option)
        options[name] = files.Read(file)
        options[name].circuit = packed.circuit
        with packed.active() if runs and _may_run(packed, options.get("trust")) else nullcontext():
            command(**options)

    by_keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter("context", by_keyword, annotation=typer.Context)]
    if not is_replay:
        added.append(inspect.Parameter("trust", by_keyword, default=None, annotation=_TrustPack))
    own = [one.replace(annotation=hints[one.name]) for one in signature.parameters.values()]
    wrapped.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    wrapped.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
    return wrapped


def pack(
    file: files.CircuitFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .sbpack file to write.")],
    target: Annotated[
        list[str] | None,
        typer.Option(help="May be repeated. By default cpu, and cuda if NVRTC is installed."),
    ] = None,
    format: files.Format = "q30",
    optimize: files.Optimize = 0,
    key: receipts.Key = None,
    inputs: files.Inputs = None,
    as_json: files.Json = False,
) -> None:
    """Compile a circuit into a pack, which runs with no compiler. A pack holds native code."""
    from samebits.runtime.packs import container

    if not isinstance(file, files.Read) and os.path.realpath(file) == os.path.realpath(output):
        raise TraceError(f"{file!r} is given for two things", hint="name another file")
    circuit, options = files.read_circuit(file, inputs), {"format": format, "optimize": optimize}
    made = api.pack(circuit, targets=target or None, path=output, key=key, **options)
    manifest = container.read(made).manifest
    report = {
        "file": str(output),
        "bytes": len(made),
        "program": manifest["program"],
        **options,
        "targets": container.target_names(manifest),
        "signer": manifest.signer,
    }
    if as_json:
        print(json.dumps(report))
        return
    targets = ", ".join(container.target_names(manifest))
    code = f"native code for {targets}" if targets else "no binaries"
    signed = f"signed by {manifest.signer}" if manifest.signer else "not signed"
    print(f"{output}: {len(made):,} bytes, {format}, optimize {optimize}, {signed}")
    print(f"it holds the circuit's IR, and {code}")
