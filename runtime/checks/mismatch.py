"""Turns a difference into the error that the user sees."""

import numpy as np
from xdsl.ir import Operation

from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import array_type, place_of
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.errors import MismatchError
from samebits.ir.gates import KINDS
from samebits.ir.table import bits_of
from samebits.passes.pipeline import Pipeline
from samebits.runtime import settings
from samebits.runtime.checks import reproducer
from samebits.runtime.checks.blame import blame, suspect
from samebits.runtime.checks.cases import Difference
from samebits.runtime.checks.narrowing import Narrowed, Search
from samebits.runtime.checks.words import in_hex
from samebits.runtime.device import Device
from samebits.runtime.tuning.choices import tuned_target


def _op_name(op: Operation) -> str:
    return op.fn if isinstance(op, MapOp) else op.name.partition(".")[2]


def _row(narrowed: Narrowed, difference: Difference, is_backends: bool) -> int | None:
    """A backend gets the last gate wrong. A pass that needs two has put the first out of place."""
    if difference.is_window and difference.actual is None:
        return 0
    if narrowed.gates is None:
        return 0 if difference.is_window else None
    return narrowed.gates[-1 if is_backends or len(narrowed.gates) > 2 else 0]


def explain(
    difference: Difference, device: Device, pipeline: Pipeline, misplaced: int | None = None
) -> MismatchError:
    search = Search(device, pipeline, misplaced)
    narrowed = search.narrow(difference)
    fault = blame(search, narrowed.case) if narrowed.wrong else suspect(device, pipeline)
    op, type = narrowed.op, array_type(difference.value.type)
    position, expected, actual = difference.positions[0], difference.expected, difference.actual
    if narrowed.wrong:
        number, position, expected, actual = narrowed.wrong
        type = narrowed.case.expected[number].type

    name, subject, where, gate = _op_name(op), _op_name(op), place_of(op.location), None
    if isinstance(op, ApplyOp) and (row := _row(narrowed, difference, not fault.done)) is not None:
        gates = op.param("gates")
        gate = gates.number(row)
        name = "c" * len(bits_of(int(gates.controls[row]))) + KINDS[gates.kinds[row]].name
        subject, where = f"gate {gate} ({name})", gates.place(row) or where

    index = tuple(map(int, np.unravel_index(position, type.shape)))
    values = [None if word is None else in_hex(word) for word in (expected, actual)]
    if values[1] is None:
        lines = [f"{subject} is missing, altered or out of order on {device.name}"]
    else:
        lines = [
            f"{subject} differs on {device.name}, at {list(index)} of a {type}",
            f"  interpreter {values[0]}",
            f"  device      {values[1]}",
        ]
    lines.append(f"  at fault: {fault.phrase}")
    if choices := tuned_target(device, narrowed.case.module).choices:
        chosen = ", ".join(map(" ".join, choices))
        lines.append(f"  the tuning file {settings.tuning_file()} chose {chosen}")
    if not narrowed.wrong:
        lines.append(
            "  it did not come again in a part of the program, so an earlier op may differ"
        )
    path = reproducer.save(narrowed.case, device, fault, "\n".join(lines))
    error = MismatchError(
        "\n".join(lines), where=where, hint=f"to see it again, run python {path}" if path else None
    )
    error.device, error.culprit, error.op, error.gate = device.name, fault.culprit, name, gate
    error.index = None if values[1] is None else index
    error.expected, error.actual, error.reproducer = *values, path
    return error
