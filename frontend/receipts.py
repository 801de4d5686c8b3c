"""Receipts: which program gave which results, where, and how it was checked."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from samebits.frontend import trees
from samebits.frontend.arguments import Arguments, as_operand
from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.state import State
from samebits.frontend.compile import Compiled, _Bound, _has_tracer, _Program, compile
from samebits.frontend.control import digest
from samebits.frontend.digests import circuit_digest, function_digest, tracer_digest
from samebits.frontend.graph import caller
from samebits.frontend.tracing import ENTERED
from samebits.ir.errors import MismatchError, TraceError
from samebits.ir.types import ArrayType
from samebits.runtime.devices import device_name
from samebits.runtime.documents import Document, plain, signing_key
from samebits.runtime.evidence import Evidence

_Fields = dict[str, Any]


class Replay(NamedTuple):
    """
    A replay that gave the receipt's outputs.

    It is `retraced` if another release made the receipt, and this one turns the function into other
    ops. Then the arguments and the outputs agree, but the program's digest could not be confirmed.
    """

    result: Any
    evidence: Evidence
    retraced: bool = False


def _entry(value: Any) -> dict[str, str]:
    operand = as_operand(value)
    return {"type": str(ArrayType(operand.shape, operand.dtype)), "digest": digest(operand)}


class _Witnessed(Compiled):
    """
    Shares a compiled function's traces, and describes the one that is about to run.

    Tracing again could give another, as when the function draws from NumPy's random numbers.
    """

    def __init__(self, compiled: Compiled, device: str | None, witness: Callable[[_Fields], None]):
        vars(self).update(vars(compiled))
        self._device = compiled._device if device is None else device_name(device)
        self._witness = witness

    def _program(self, key: Any, call: Arguments) -> _Program:
        program = super()._program(key, call)
        described = {
            "program": function_digest(program.traced.listing, self._pipeline),
            "inputs": [_entry(value) for value in call.leaves],
            "captured": [_entry(Array(node)) for node in program.traced.captured],
        }
        self._witness(described)
        return program


def _as_compiled(function: Any) -> Compiled | _Bound:
    if not callable(function):
        message = f"expected a function, got a {type(function).__name__}"
        raise TraceError(message, where=caller())
    compiled: Compiled | _Bound = (
        function if isinstance(function, Compiled | _Bound) else compile(function)
    )
    return compiled


def _run(
    function: Compiled | _Bound,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    witness: Callable[[_Fields], None],
    device: str | None = None,
) -> tuple[Any, list[dict[str, str]], Evidence]:
    """The result, its arrays' entries, and its record."""
    compiled = function.__func__ if isinstance(function, _Bound) else function
    if isinstance(function, _Bound):
        call = function._sort(args, kwargs)
    else:
        call = compiled._parameters.sort(args, kwargs, is_bound=False)
    if ENTERED.get() or _has_tracer(call.leaves):
        hint = "ask for the receipt of the outermost function"
        raise TraceError("a call that is being traced has no receipt", where=caller(), hint=hint)
    return _run_sorted(_Witnessed(compiled, device, witness), call)


def _run_sorted(
    witnessed: _Witnessed, call: Arguments
) -> tuple[Any, list[dict[str, str]], Evidence]:
    result = witnessed._call(call)
    arrays = [value for value in trees.flatten(result)[0] if isinstance(value, Array)]
    if not arrays or (evidence := arrays[0].evidence) is None:
        raise TraceError("a receipt needs a function that returns an array", where=caller())
    return result, [_entry(array) for array in arrays], evidence


def _require_same(what: str, found: list[Any], stated: list[Any]) -> None:
    def spell(entry: Any) -> str:
        is_entry = isinstance(entry, dict)
        return (
            f"a {entry.get('type')} with digest {entry.get('digest')}" if is_entry else str(entry)
        )

    if len(found) != len(stated):
        raise MismatchError(f"{what}s: there are {len(found)}, but the receipt has {len(stated)}")
    for number, (ours, theirs) in enumerate(zip(found, stated)):
        if ours != theirs:
            message = f"{what} {number} is {spell(ours)}, but the receipt has {spell(theirs)}"
            raise MismatchError(message)


class Receipt(Document):
    """The record of one run. It reads as a mapping of its fields."""

    NOUN = "receipt"
    VERSION = 1
    FIELDS = {
        **dict.fromkeys(("subject", "program", "device", "provenance", "check"), str),
        **dict.fromkeys(("inputs", "captured", "outputs", "host_work"), list),
        **dict.fromkeys(("seed", "shots"), int | str | None),
        "counts": dict | None,
        "coverage": dict,
    }
    TELLTALE = frozenset({"program", "inputs", "outputs", "checksum"})

    def replay(
        self, program: Any, /, *args: Any, device: str | None = None, **kwargs: Any
    ) -> Replay:
        """
        Runs a function with these arguments, or a circuit, and compares that with the receipt.

        Raises MismatchError if the program, an input, an output or the counts differ.
        """
        self.verify()
        subject = "circuit" if isinstance(program, Circuit) else "function"
        compiled = None if subject == "circuit" else _as_compiled(program)
        if subject != self["subject"]:
            raise MismatchError(
                f"the receipt is for a {self['subject']}, not a {subject}",
                hint="a function is replayed in Python, with Receipt.replay"
                if subject == "circuit"
                else "give the Circuit, or use `samebits receipt --replay`",
            )
        if compiled is not None:
            return self._replay_function(compiled, args, kwargs, device)
        if args or kwargs:
            message = "a circuit is replayed with the receipt's own options, and takes only device="
            raise TraceError(message, where=caller())
        return self._replay_circuit(program, device)

    def _require_program(self, found: str) -> None:
        if found != self["program"]:
            raise MismatchError(
                f"the receipt is for another {self['subject']}: "
                f"this one has the digest {found}, not {self['program']}"
            )

    def _replay_function(
        self, function: Compiled | _Bound, args: Any, kwargs: Any, device: str | None
    ) -> Replay:
        retraced = False

        def compare(found: _Fields) -> None:
            nonlocal retraced
            _require_same("input", found["inputs"], self["inputs"])
            differs = any(found[name] != self[name] for name in ("program", "captured"))
            retraced = differs and self.get("tracer") != tracer_digest()
            if not retraced:
                self._require_program(found["program"])
                _require_same("captured array", found["captured"], self["captured"])

        result, outputs, evidence = _run(function, args, kwargs, compare, device)
        _require_same("output", outputs, self["outputs"])
        return Replay(result, evidence, retraced)

    def _whole_number(self, name: str) -> int | None:
        value = self.get(name)
        if isinstance(value, str) and value.isascii() and value.isdecimal() and len(value) < 100:
            return int(value)
        if value is None or type(value) is int:
            return value
        raise TraceError(f"the receipt's {name} is {value!r}, not a whole number")

    def _replay_circuit(self, circuit: Circuit, device: str | None) -> Replay:
        from samebits.frontend.circuit.report import evidence_in, run

        numbers = {
            name: self._whole_number(name) for name in ("optimize", "shots", "seed", "max_trips")
        }
        options: _Fields = {name: value for name, value in numbers.items() if value is not None}
        format = str(self.get("format"))
        self._require_program(circuit_digest(circuit, format, options.get("optimize", 0)))
        report, state = run(circuit, format=format, device=device, **options)
        found = _circuit_results(report, state)
        _require_same("output", found["outputs"], self["outputs"])
        for name in ("qubits", "shots", "seed"):
            if plain(found[name]) != self.get(name):
                raise MismatchError(
                    f"{name} is {found[name]}, but the receipt has {self.get(name)}"
                )
        ours, theirs = found["counts"] or {}, self["counts"] or {}
        for outcome in sorted(ours.keys() | theirs.keys()):
            if (count := ours.get(outcome, 0)) != (stated := theirs.get(outcome, 0)):
                message = f"{outcome!r} came up {count} times, but the receipt has {stated!r}"
                raise MismatchError(message)
        return Replay(state, evidence_in(report))


def _issue(subject: str, evidence: Evidence, fields: Mapping[str, Any], key: Any) -> Receipt:
    empty: _Fields = {"inputs": [], "captured": [], "seed": None, "shots": None, "counts": None}
    return Receipt._issue({"subject": subject, **empty, **evidence.to_json(), **fields}, key)


def _circuit_results(report: Mapping[str, Any], state: State | None) -> _Fields:
    # Under MPI, `words` is only this rank's share.
    whole = state and ArrayType((1 << state.num_qubits, 2), state.words.dtype)
    outputs = [{"type": str(whole), "digest": report["digest"]}] if state else []
    names = ("qubits", "shots", "seed", "counts")
    return {"outputs": outputs, **{name: report.get(name) for name in names}}


def circuit_receipt(
    circuit: Circuit,
    report: _Fields,
    state: State | None,
    *,
    optimize: int,
    max_trips: int,
    key: Any = None,
) -> Receipt:
    """From what `circuit.report.run` gave for these options. `key` is from `signing_key`."""
    from samebits.frontend.circuit.report import evidence_in

    fields = {
        "program": circuit_digest(circuit, report["format"], optimize),
        "format": report["format"],
        "optimize": optimize,
        "max_trips": max_trips,
        **_circuit_results(report, state),
    }
    return _issue("circuit", evidence_in(report), fields, key)


def witnessed_call(compiled: Compiled, call: Arguments) -> tuple[Any, Callable[[Any], Receipt]]:
    """The result of a call that is sorted already, and what issues its receipt with a key."""
    fields: _Fields = {"tracer": tracer_digest()}
    witnessed = _Witnessed(compiled, None, fields.update)
    result, fields["outputs"], evidence = _run_sorted(witnessed, call)
    return result, lambda key: _issue("function", evidence, fields, key)


def with_receipt(
    function: Callable[..., Any], *, key: str | os.PathLike[str] | None = None
) -> Callable[..., tuple[Any, Receipt]]:
    """
    A function that gives the result of `function`, compiled, and the receipt of that call.

    `key` is the path of a private key to sign with.

    >>> double = lambda x: x * 2
    >>> result, receipt = with_receipt(double)(21)
    >>> result.item(), receipt.replay(double, 21, device="interpreter").result.item()
    (42, 42)
    """
    compiled, signer = _as_compiled(function), signing_key(key)

    def call(*args: Any, **kwargs: Any) -> tuple[Any, Receipt]:
        fields: _Fields = {"tracer": tracer_digest()}
        result, fields["outputs"], evidence = _run(compiled, args, kwargs, fields.update)
        return result, _issue("function", evidence, fields, signer)

    return call
