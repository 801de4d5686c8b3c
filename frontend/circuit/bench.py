"""Times a circuit, for the report that `samebits bench --json` prints."""

import re
import secrets
import statistics
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from samebits.codegen.control_steps import walk
from samebits.codegen.program import Program, Target
from samebits.codegen.sweep_steps import Sweeps
from samebits.frontend.circuit import report
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.nodes import state_type
from samebits.frontend.circuit.simulate import simulate
from samebits.ir.errors import MismatchError, UnsupportedError
from samebits.runtime import floors, lowering, takeover
from samebits.runtime.device import Device
from samebits.runtime.devices import open_device
from samebits.runtime.drivers.cuda import CudaDevice
from samebits.runtime.drivers.cuda_occupancy import occupancy
from samebits.runtime.meter import Meter
from samebits.runtime.progress import watching
from samebits.runtime.tuning.choices import build_tuned, lower_copy, tuned_target
from samebits.runtime.tuning.jobs import Job, recording


class _Run(NamedTuple):
    """`result` is the evidence with the digest, and a dynamic circuit's counts."""

    seconds: float
    waited: float
    result: dict[str, Any]


def _run(circuit: Circuit, digests: bool, **options: Any) -> _Run:
    started = time.perf_counter()
    if circuit.is_dynamic:
        result, _ = report.run(circuit, **options)
        return _Run(result["seconds"], time.perf_counter() - started, result)
    with watching() as watcher:
        state = simulate(circuit, **options)
    waited = time.perf_counter() - started
    assert state.evidence is not None
    digest = state.digest() if digests else None
    return _Run(watcher.running, waited, state.evidence.to_json() | {"digest": digest})


def _program(job: Job) -> Program:
    return build_tuned(job.module, tuned_target(job.device, job.module), job.pipeline, job.donated)


def _compile_seconds(programs: dict[Job, Program]) -> float:
    """Compiles everything again, past the cache, one unit at a time."""
    started, units = time.perf_counter(), dict[str, Target]()
    for job, program in programs.items():
        _, source = lower_copy(job.module, program.target, job.pipeline, job.donated)
        units |= dict.fromkeys(source.units.values(), program.target)
    for text, target in units.items():
        # NVRTC has a cache of its own, which new names for the kernels get past.
        renamed = re.sub("_(?=[0-9a-f]{16})", f"_{secrets.token_hex(4)}_", text)
        lowering.backend_for(target).build(renamed, target)
    return time.perf_counter() - started


def _sweeps_of(program: Program) -> list[Sweeps]:
    return [step for step in walk(program.schedule.steps) if isinstance(step, Sweeps)]


def _kernel(device: Device, programs: Iterable[Program]) -> dict[str, Any]:
    """Of the sweep that has the most threads, on its specialised kernel if it has one."""
    launches = [
        pair
        for p in programs
        for pair in (
            *takeover.compile_ahead(p.schedule, device),
            *((p.binaries[one.unit], one) for step in _sweeps_of(p) for one in step.sweeps),
        )
    ]
    if not isinstance(device, CudaDevice) or not launches:
        return dict.fromkeys(("registers", "threads", "local_bytes", "shared_bytes", "occupancy"))
    return occupancy(device, *max(launches, key=lambda pair: pair[1].groups * pair[1].threads))


def bench(
    circuit: Circuit, *, format: str, device: str | None, optimize: int, runs: int
) -> dict[str, Any]:
    """A dynamic circuit is timed on its usual shots."""
    options: dict[str, Any] = {"format": format, "device": device, "optimize": optimize}
    with recording() as recorded:
        first = _run(circuit, True, **options)
    opened = open_device(first.result["device"])
    if opened.target is None:
        hint = "name another device; `samebits run` prints its time"
        raise UnsupportedError(f"{opened.name} has no kernels to measure", hint=hint)
    # Under auto, this keeps a small circuit off the interpreter.
    with recording():
        if opened.target.backend == "cuda":
            with takeover.at_once():
                _run(circuit, False, **options)
        warm = [_run(circuit, k == runs - 1, **options) for k in range(runs)]
    if any(first.result.get(name) != warm[-1].result.get(name) for name in ("digest", "counts")):
        raise MismatchError(f"two runs of the circuit on {opened.name} gave different results")
    times = [run.seconds for run in warm]

    programs = {job: _program(job) for job in recorded.calls if job.device is opened}
    steps = [(s, recorded.calls[job]) for job, one in programs.items() for s in _sweeps_of(one)]
    moved = sum(calls * floors.moved_bytes(step) for step, calls in steps)
    products = sum(calls * floors.products(step) for step, calls in steps)
    try:
        state_bytes = state_type(circuit, format, optimize).nbytes
        floor = floors.floor(Meter(opened), format, state_bytes, moved, products)
    except UnsupportedError:
        floor = None
    seconds = statistics.median(times)
    return {
        "qubits": circuit.num_qubits,
        "gates": len(circuit),
        "format": format,
        "optimize": optimize,
        **first.result,
        "description": opened.description,
        "variants": dict(pair for one in programs.values() for pair in one.target.choices),
        "compile_seconds": _compile_seconds(programs),
        "first_seconds": first.waited,
        "seconds": seconds,
        "runs": times,
        "sweeps": sum(calls * len(step.sweeps) for step, calls in steps),
        **_kernel(opened, programs.values()),
        "bytes": moved,
        "multiply_adds": products,
        "floor": floor,
        "distance": seconds / floor["seconds"] if floor and floor["seconds"] else None,
    }
