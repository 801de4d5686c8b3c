"""The work behind `run` and `prepare`."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from samebits.frontend.tune import gate_work
from samebits.ir.errors import TraceError
from samebits.runtime.device import Device
from samebits.runtime.documents import plain
from samebits.runtime.evidence import PROBE
from samebits.runtime.outputs import replacing
from samebits.runtime.sweeps import CUTTER
from samebits.runtime.tuning.choices import PREFERRED, tuned_target
from samebits.runtime.tuning.jobs import recording
from samebits.runtime.tuning.race import race as race_job
from samebits.runtime.tuning.turns import Turn, Turns
from samebits.worker import arrays
from samebits.worker.protocol import Fields, RequestError
from samebits.worker.tasks import Task


def _require_files(paths: list[str]) -> None:
    """Writing to a pipe could hold the worker for ever, and one of the pipes is the protocol's."""
    for path in paths:
        if os.path.exists(path) and not os.path.isfile(path):
            raise TraceError(f"cannot write {path!r}: it is not a file")
        if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise TraceError(f"cannot write {path!r}: its folder does not exist")
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise RequestError("save names one file twice")


def run(task: Task, key: Any, longest: int, commit: Callable[[], None]) -> Fields:
    """Files appear only after `commit`, which raises if the job has been cancelled."""
    request = task.request
    if request.save:
        _require_files([path for path in request.save if path])
    outcome = task.entry.program().run(request, task.check)
    task.entry.has_worked = True
    outputs = [
        arrays.type_fields(array) | {"digest": digest}
        for array, digest in zip(outcome.outputs, outcome.digests)
    ]
    answer = {"program": task.entry.name, **outcome.report, "outputs": outputs}
    if "seed" in answer:
        answer["seed"] = plain(answer["seed"])
    if request.inline:
        if (needed := sum(array.node.type.nbytes for array in outcome.outputs) * 4 // 3) > longest:
            message = f"the outputs need {needed:,} bytes inline, and the limit is {longest:,}"
            raise RequestError(message, hint="use save, or raise --max-line")
        for fields, array in zip(outputs, outcome.outputs):
            fields["data"] = arrays.encoded(array)
    if request.receipt and outcome.receipt:
        answer["receipt"] = dict(outcome.receipt(key))
    if request.save is None or not any(request.save):
        return answer
    if len(request.save) != len(outputs):
        message = f"save has {len(request.save)} entries, for {len(outputs)} outputs"
        raise RequestError(message, hint="give a path or null for each output")
    with ExitStack() as drafts:
        for path, fields, array in zip(request.save, outputs, outcome.outputs):
            if path is not None:
                arrays.write(file := drafts.enter_context(replacing(path)), array)
                file.flush()
                fields["file"] = path
        commit()
    return answer


def _give_way(device: Device, turn: Turn) -> None:
    """From here on, this context's sweeps go in short pieces, and let waiting jobs in between."""

    def after_the_jobs() -> AbstractContextManager[None]:
        # The turn is not kept, since a compiler may come next.
        with turn():
            return nullcontext()

    CUTTER.set(Turns(device, after_the_jobs).in_pieces)


def prepare(task: Task, device: Device, turn: Turn) -> Fields:
    """Call it in a context of its own."""
    _give_way(device, turn)
    program = task.entry.program()
    described = program.prepare(task.request, task.check)
    task.entry.has_worked = True
    return {"program": task.entry.name, "kind": program.kind, **described}


def race(task: Task, device: Device, turn: Turn) -> Fields:
    """
    Call it in a context of its own.

    The winners are this program's alone. In the tuning file, those of a small program would replace
    what was found for a large one.
    """
    _give_way(device, turn)
    program, request = task.entry.program(), task.request
    with recording(gate_work) as found:
        program.rehearse(request._replace(check=PROBE), task.check)
    job, arguments = found.chosen, found.arguments
    assert job is not None
    cutter = CUTTER.get()
    # The race cuts its own sweeps.
    CUTTER.set(None)
    report = race_job(job, arguments, request.race, save=False, turn=turn)
    CUTTER.set(cutter)
    del found, arguments
    before = tuned_target(device, job.module)
    PREFERRED.set(report.winners)
    if tuned_target(device, job.module) != before:
        program.adopt(request, report.winners, task.check)
    kept = ("winners", "families", "seconds")
    return {"program": task.entry.name} | {name: report.to_json()[name] for name in kept}
