"""One run of a circuit, and the report that `samebits run --json` prints."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from samebits.frontend.circuit.circuit import Circuit, whole_number
from samebits.frontend.circuit.simulate import MAX_TRIPS, count_outcomes, shots_of, simulate
from samebits.frontend.circuit.state import State
from samebits.runtime.allowance import require_shots
from samebits.runtime.evidence import Evidence, checking
from samebits.runtime.progress import watching

if TYPE_CHECKING:
    from samebits.frontend.checkpoints.resume import Checkpoint

DEFAULT_SHOTS = 1024


def report_of(
    circuit: Circuit, format: str, evidence: Evidence, state: State | None, seconds: float
) -> dict[str, Any]:
    """The fields that every run has."""
    return {
        "qubits": circuit.num_qubits,
        "gates": len(circuit),
        "format": format,
        **evidence.to_json(),
        "digest": None if state is None else state.digest(),
        "seconds": seconds,
    }


def run(
    circuit: Circuit,
    *,
    format: str = "q30",
    device: str | None = None,
    optimize: int = 0,
    shots: int | None = None,
    seed: int = 0,
    check: str | None = None,
    max_trips: int = MAX_TRIPS,
    advance: Callable[[int, int], None] | None = None,
    checkpoint: Checkpoint | None = None,
    comm: Any = None,
) -> tuple[dict[str, Any], State | None]:
    """
    A dynamic circuit has no state and no digest, and always gets shots.

    `advance` is told the gates that are done, or for a dynamic circuit the shots, and their total.
    With `comm`, every rank calls this inside its group's `together`.
    """
    whole_number(seed, "the seed", limit=1 << 64)
    shots = None if shots is None else require_shots(whole_number(shots, "shots"))
    state = counts = None
    with checking(check):
        with watching(advance) as watcher:
            if circuit.is_dynamic:
                shots = DEFAULT_SHOTS if shots is None else shots
                runs = shots_of(circuit, format, device, 0, optimize, seed, max_trips, comm)
                with runs.group.together():
                    if checkpoint is None:
                        counts, evidence = runs.counts(shots), runs.evidence
                    else:
                        counts, evidence = checkpoint.counts(runs, shots, seed, max_trips)
                watcher.running += runs.host_seconds
            elif checkpoint is not None:
                state, evidence = checkpoint.state(device, comm)
            else:
                state = simulate(circuit, format, device, optimize=optimize, comm=comm)
                assert state.evidence is not None
                evidence = state.evidence
        if state is not None and shots is not None:
            counts = count_outcomes(circuit, state, shots, seed)
    report = report_of(circuit, format, evidence, state, watcher.running)
    if comm is not None:
        report["ranks"] = evidence.coverage.get("ranks", 1)
    if counts is not None:
        report |= {"shots": shots, "seed": seed, "counts": counts}
    return report, state


def evidence_in(report: dict[str, Any]) -> Evidence:
    fields = (report[name] for name in ("device", "provenance", "check", "coverage"))
    device, provenance, check, coverage = fields
    passed_over, host_work = tuple(report["passed_over"].items()), tuple(report["host_work"])
    return Evidence(device, provenance, check, coverage, passed_over, host_work)
