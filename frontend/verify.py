"""`verify`: compares a function or a circuit, on several devices, with the interpreter."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from samebits.frontend import trees
from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit, whole_number
from samebits.frontend.circuit.nodes import applied, matrices_of, start_and_gates, state_type
from samebits.frontend.circuit.simulate import MAX_TRIPS, shots_of, simulate
from samebits.frontend.compile import check_pipeline, recompiled
from samebits.frontend.control import digest
from samebits.frontend.evaluate import buffer_of
from samebits.frontend.graph import Node, caller, count_uses, list_graph
from samebits.ir.errors import MismatchError, TraceError, UnavailableError, UnsupportedError
from samebits.runtime import devices as known
from samebits.runtime import inventory
from samebits.runtime.allowance import require_shots
from samebits.runtime.evidence import FULL, PROBE, Evidence, check_level, checking
from samebits.runtime.packs.active import SHELF

if TYPE_CHECKING:
    from samebits.passes.pipeline import Pipeline

_Run = Callable[[str], tuple[tuple[str, ...], Evidence | None]]


@dataclass(frozen=True)
class Verdict:
    """One device's. It has its results' `digests`, or a `mismatch`, or was `skipped` as unable."""

    device: str
    digests: tuple[str, ...] = ()
    evidence: Evidence | None = None
    mismatch: MismatchError | None = None
    skipped: str | None = None

    def __str__(self) -> str:
        if self.mismatch is not None:
            return f"{self.device}: MISMATCH\n{self.mismatch}"
        if self.skipped is not None:
            return f"{self.device}: skipped, {self.skipped}"
        how = f" ({self.evidence})" if self.evidence else ""
        return f"{self.device}: the same bits{how}"

    def to_json(self) -> dict[str, Any]:
        mismatch = self.mismatch
        fields = ("culprit", "op", "gate", "index", "expected", "actual")
        return {
            **(self.evidence.to_json() if self.evidence else {}),
            "device": self.device,
            "digests": list(self.digests),
            "skipped": self.skipped,
            "mismatch": mismatch
            and {
                "message": mismatch.message,
                "where": mismatch.where and str(mismatch.where),
                **{name: getattr(mismatch, name) for name in fields},
                "reproducer": mismatch.reproducer and str(mismatch.reproducer),
            },
        }


@dataclass(frozen=True)
class Report:
    """`ok` says that at least one device ran, and that all gave the interpreter's bits."""

    verdicts: tuple[Verdict, ...]

    @property
    def mismatches(self) -> list[MismatchError]:
        return [verdict.mismatch for verdict in self.verdicts if verdict.mismatch is not None]

    @property
    def _outcomes(self) -> set[tuple[str, ...]]:
        return {one.digests for one in self.verdicts if not (one.mismatch or one.skipped)}

    @property
    def ok(self) -> bool:
        return not self.mismatches and len(self._outcomes) == 1

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = list(map(str, self.verdicts))
        if len(self._outcomes) > 1:
            lines.append("MISMATCH: the devices differ in words that were not checked")
            lines += [f"  {one.device}: {' '.join(one.digests)}" for one in self.verdicts]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "devices": [verdict.to_json() for verdict in self.verdicts]}


def _run_function(
    function: Any, args: Any, check: str, pipeline: Pipeline | None, device: str
) -> tuple[tuple[str, ...], Evidence | None]:
    leaves, structure = trees.flatten(args)
    # A second array on the same value keeps a donated argument for the next device.
    leaves = [Array(leaf.node) if isinstance(leaf, Array) else leaf for leaf in leaves]
    positional, named = trees.unflatten(structure, iter(leaves))
    results = recompiled(function, device, check, pipeline)(*positional, **named)
    arrays = [leaf for leaf in trees.flatten(results)[0] if isinstance(leaf, Array)]
    if not arrays:
        raise TraceError("verify needs a function that returns an array", where=caller())
    return tuple(map(digest, arrays)), arrays[0].evidence


def _circuit_run(
    circuit: Circuit,
    check: str,
    pipeline: Pipeline | None,
    format: str = "q30",
    initial: Any = 0,
    optimize: int = 0,
    seed: int = 0,
    shots: int = 1024,
) -> _Run:
    from samebits.frontend.modules import to_module
    from samebits.runtime.runner import Runner

    def sample(device: str) -> tuple[tuple[str, ...], Evidence | None]:
        with checking(check):
            runs = shots_of(circuit, format, device, initial, optimize, seed, MAX_TRIPS)
            count = require_shots(whole_number(shots, "shots", 1))
            records = np.concatenate(list(runs.records(count)))
        return (digest(records),), runs.evidence

    type = state_type(circuit, format, optimize)
    if circuit.is_dynamic and pipeline is not None:
        raise UnsupportedError("a dynamic circuit runs only the default pipeline", where=caller())
    if circuit.is_dynamic:
        return sample

    def run_packed(device: str) -> tuple[tuple[str, ...], Evidence | None]:
        """A pack has binaries for the programs of `simulate`, which runs the matrices apart."""
        state = simulate(circuit, format, device, initial, optimize, check=check)
        return (state.digest(),), state.evidence

    if pipeline is None and SHELF.get():
        return run_packed
    first, gates = start_and_gates(circuit, type, initial)
    state = applied(first, matrices_of(circuit), gates, optimize)
    listing, arguments = list_graph([state], count_uses([state]))

    def run(device: str) -> tuple[tuple[str, ...], Evidence | None]:
        runner = Runner(to_module(listing), device, pipeline, check=check)
        (words,), evidence = runner.run([buffer_of(argument) for argument in arguments])
        return (digest(Array(Node(state.type, buffer=words))),), evidence

    return run


def _names(devices: str | Iterable[str] | None) -> list[str]:
    if devices is None:
        found = [info.name for info in inventory.devices() if info.status == "found"]
        if not (names := [name for name in found if name != "interpreter"]):
            raise UnavailableError("there is no device to compare", hint="see sb.devices()")
        return names
    given = [devices] if isinstance(devices, str) or not np.iterable(devices) else list(devices)
    if not given:
        raise TraceError("verify needs at least one device", where=caller())
    return list(dict.fromkeys(map(_compiling, map(known.device_name, given))))


def _compiling(name: str) -> str:
    """Auto gives small work to the interpreter, which would be compared with itself."""
    from samebits.runtime.placement import fastest

    return fastest(name, 0, touched=sys.maxsize).name if name == known.AUTO else name


def verify(
    program: Any,
    /,
    *args: Any,
    devices: str | Iterable[str] | None = None,
    check: str = FULL,
    pipeline: Pipeline | None = None,
    **kwargs: Any,
) -> Report:
    """
    Runs a function on its arguments, or a circuit with `simulate`'s options, on each device.

    By default those are all that were found, and every word is compared.

    >>> verify(Circuit(2).h(0).cx(0, 1), format="c64", devices="cpu").ok
    True
    """
    if check_level(check) == PROBE:
        hint = "use full, or spot for a program that is too large to interpret"
        raise TraceError("the level probe compares none of your results", where=caller(), hint=hint)
    check_pipeline(pipeline)
    if isinstance(program, Circuit):
        try:
            run = _circuit_run(program, check, pipeline, *args, **kwargs)
        except TypeError as error:
            if isinstance(error, TraceError):
                raise
            hint = "a circuit takes format=, initial=, optimize=, and if dynamic seed= and shots="
            raise TraceError(str(error).partition("() ")[2], where=caller(), hint=hint) from None
    elif callable(program):
        run = partial(_run_function, program, (args, kwargs), check, pipeline)
    else:
        kind = type(program).__name__
        raise TraceError(f"verify takes a function or a Circuit, got {kind}", where=caller())

    verdicts = []
    for name in _names(devices):
        try:
            verdicts.append(Verdict(name, *run(name)))
        except MismatchError as error:
            verdicts.append(Verdict(name, mismatch=error))
        except UnsupportedError as error:
            if devices is not None:
                raise
            verdicts.append(Verdict(name, skipped=error.message))
    return Report(tuple(verdicts))
