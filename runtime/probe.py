"""
The probe: known answers that a device must give on every opening.

The built programs and the interpreter's answers are kept in the cache, so a warm opening runs no
pass. The verdict never is: a driver, a card or a floating-point mode can change between openings.
A pack brings the programs and the answers with it, so that the probe needs no compiler.
"""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import xdsl
from xdsl.dialects.builtin import ModuleOp

from samebits.codegen import encoding
from samebits.codegen.program import Target
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.errors import BuildError, DeviceError, MismatchError, UnsupportedError
from samebits.ir.types import COMPLEX, F32, HALVES, DType, part_of
from samebits.passes.host_parts import host_part
from samebits.passes.pipeline import Pipeline
from samebits.runtime import cache
from samebits.runtime.device import Device
from samebits.runtime.fingerprint import fingerprint
from samebits.runtime.packs.active import SHELF
from samebits.runtime.plugins import blaming
from samebits.runtime.targets import able_devices, backend_for, plugin_for
from samebits.runtime.trials import Case, Trial, build_trial, first_wrong, lower_cases


class ProbeError(MismatchError, DeviceError):
    """A device gave a wrong answer on opening, and is refused."""


def _key(target: Target, *details: str) -> str | None:
    plugin, backend = plugin_for(target), backend_for(target)
    with blaming(plugin.name):
        passes, hints = [*backend.passes(target)], backend.hints(target)
        if (code := fingerprint(plugin, backend, passes, hints, target)) is None:
            return None
        toolchain = backend.toolchain(target)
    # Asking xDSL for its version would take longer than the whole probe.
    libraries = f"{np.__version__} {os.stat(xdsl.__file__).st_mtime_ns}"
    return cache.key_of("probe", code, libraries, toolchain, *details)


def _check(trials: Sequence[Trial], device: Device) -> None:
    if wrong := first_wrong(trials, device):
        raise ProbeError(
            f"{device.name} failed its probe: {wrong}",
            hint="choose another device; `samebits devices` lists them",
        )


def cases_of(part: str | None, optional: Sequence[str]) -> Iterator[Case]:
    """Those of one optional type, or with None all the others."""
    from samebits.runtime.probe_cases import cases

    for case in cases():
        if next((name for name in case.types if name in optional), None) == part:
            yield case


def _passed(device: Device, target: Target, part: str | None) -> list[Trial]:
    """Runs one part of the probe, and gives what the backend supports of it."""
    if (shelf := SHELF.get()) is None:
        return _passed_as_built(device, target, part)
    if (packed := shelf.probe(device, part)) is not None:
        return packed
    with shelf.rebuilding(device):
        return _passed_as_built(device, target, part)


def _passed_as_built(device: Device, target: Target, part: str | None) -> list[Trial]:
    optional = device.may_withhold
    fresh: list[list[Trial]] = []

    def build() -> bytes:
        lowered, _ = lower_cases([*cases_of(part, optional)], target, Pipeline())
        trials = [build_trial(*group) for group in lowered]
        # Only what has passed is kept, lest code that was patched in memory spoil later openings.
        _check(trials, device)
        fresh.append(trials)
        return encoding.encode([tuple(trial) for trial in trials]) if key else b""

    key = _key(target, repr((part, optional)))
    stored = cache.fetch(key, build) if key else build()
    if fresh:
        return fresh[0]
    trials = [Trial(*fields) for fields in encoding.decode(stored)]
    _check(trials, device)
    return trials


def probe(device: Device) -> None:
    """
    Raises ProbeError unless the device gives the interpreter's answers, and fills in `probed`.

    Cases that its backend refuses are left out. A type that the device `may_withhold` is built and
    run by itself. If it fails, it is `withheld`, and the device keeps its other types.
    """
    if (target := device.target) is None:
        return
    trials, withheld = _passed(device, target, None), {}
    for name in device.may_withhold:
        try:
            trials += _passed(device, target, name)
        except (BuildError, DeviceError, UnsupportedError) as error:
            withheld[name] = error.message
    if not trials:
        raise UnsupportedError(
            f"{device.name} cannot be probed, as it runs none of the probe's cases",
            hint="a backend needs at least the addition of int32, int64, float32 or float64 arrays",
        )
    answers = [answer for trial in trials for answer in trial.answers]
    coverage = {
        "pairs": max(trial.inputs[0].size for trial in trials),
        "cases": len(answers),
        "answers": sum(answer.size for answer in answers),
    }
    device.probed, device.withheld = coverage, withheld


def _computed_in(dtype: DType) -> str:
    return (part_of(dtype) if dtype in COMPLEX else F32 if dtype in HALVES else dtype).name


def refuse_withheld(device: Device, module: ModuleOp) -> None:
    """Raises UnsupportedError at the first op with a type that the probe took from the device."""
    withheld, is_hosted = device.withheld, device.hosts_circuit_parts
    for op in module.walk() if withheld else ():
        if isinstance(op, DefinedOp) and not (is_hosted and host_part(op)):
            operands = () if is_hosted and isinstance(op, ApplyOp) else op.operands
            for value in (*operands, *op.results):
                if reason := withheld.get(name := _computed_in(dtype_of(value))):
                    assert device.target is not None
                    what = op.fn if isinstance(op, MapOp) else op.name
                    raise UnsupportedError(
                        f"{device.name} does not offer {name}, because {reason}"
                        f"\n  needed by: {what}",
                        where=op.place,
                        hint=able_devices([op], but=plugin_for(device.target)),
                    )
