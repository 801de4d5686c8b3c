"""The files that commands read and write."""

import sys
from collections.abc import Sequence
from typing import Annotated, BinaryIO

import typer

from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.evaluate import buffer_of
from samebits.ir.errors import Error
from samebits.runtime.outputs import replacing as replacing
from samebits.runtime.outputs import write_npy_header
from samebits.runtime.reading import read_limited

CircuitFile = Annotated[str, typer.Argument(help="OpenQASM, a pack, or - for standard input.")]
Format = Annotated[str, typer.Option("--format", help="q30, c64 or c128.")]
Optimize = Annotated[int, typer.Option(help="The recipe that rewrites the circuit; 0 is none.")]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=VALUE", help="The value of an `input`. Repeat it."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Read(str):
    """The name of a pack, with the `circuit` that has been read from it already."""

    circuit: Circuit


def _named_values(inputs: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for item in inputs:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise Error(f"--input takes NAME=VALUE, got {item!r}", hint="as in --input theta=pi/2")
        if name in values:
            raise Error(f"--input gives {name!r} twice")
        values[name] = value
    return values


def read_bytes(file: str) -> bytes:
    """Of a file, or for - of standard input."""
    if file == "-":
        return read_limited(sys.stdin.buffer, "<stdin>")
    with open(file, "rb") as stream:
        return read_limited(stream, file)


def read_circuit(file: str, inputs: Sequence[str] | None = None) -> Circuit:
    from samebits.frontend.qasm.reader import read_file, read_text

    if isinstance(file, Read):
        return file.circuit
    values = _named_values(inputs or ())
    if file == "-":
        return read_text(read_bytes(file), "<stdin>", inputs=values)
    return read_file(file, values)


def write_array(file: BinaryIO, array: Array) -> None:
    """NumPy's .npy format, a piece at a time, so that a state on a card needs no copy here."""
    write_npy_header(file, array.dtype, array.shape)
    for chunk in buffer_of(array.node).chunks():
        file.write(chunk.data)
