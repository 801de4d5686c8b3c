"""Certificates: what a device made of the fixed corpus."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from blake3 import blake3

from samebits.ir.errors import MismatchError, OutOfRangeError, TraceError, UnsupportedError
from samebits.ir.float_mode import default_float_mode
from samebits.ir.internals import internal
from samebits.ir.types import Data
from samebits.runtime.device import Device
from samebits.runtime.devices import device_name
from samebits.runtime.documents import Document, digest_of_fields, signing_key

if TYPE_CHECKING:
    from samebits.codegen.program import Source
    from samebits.passes.pipeline import Pipeline
    from samebits.runtime.trials import Case

# Under auto, the device that large work would get.
_LARGE = 1 << 30


class Outcome(NamedTuple):
    """A case has the `digest` of its result, a `refusal` or neither. `code` digests its source."""

    case: str
    digest: str | None = None
    failure: str | None = None
    refusal: str | None = None
    code: str | None = None
    host_work: tuple[str, ...] = ()


def _digest(data: Data) -> str:
    return blake3(data.tobytes()).hexdigest()


def _device(name: str | None) -> Device:
    from samebits.runtime.placement import fastest

    return fastest(device_name(name), 0, touched=_LARGE)


def _run(cases: Iterable[Case], source: Source, device: Device) -> Iterator[Outcome]:
    from samebits.codegen.hosting import host_work
    from samebits.runtime.trials import build_trial, difference, run_trial

    trial, code = build_trial([*cases], source), digest_of_fields(source.units)
    try:
        results = run_trial(trial, device)
    except OutOfRangeError as error:
        reason = f"gave no result, though the interpreter does: {error.message}"
        yield from (Outcome(name, failure=f"{name} {reason}", code=code) for name in trial.names)
        return
    work = (*source.schedule.host_work, *host_work(source.units))
    for number, (name, result) in enumerate(zip(trial.names, results)):
        failure = difference(trial, number, result)
        yield Outcome(name, _digest(result), failure, code=code, host_work=work)


def outcomes(
    device: str | None, pipeline: Pipeline | None = None, groups: Iterable[str] | None = None
) -> Iterator[Outcome]:
    """Runs the corpus, a group at a time. No spot check takes part, so the verdict is its own."""
    from samebits.passes.pipeline import Pipeline
    from samebits.runtime.corpus import GROUPS
    from samebits.runtime.trials import lower_cases

    if not isinstance(pipeline, Pipeline | None):
        raise TraceError(f"pipeline= takes a pipeline, got a {type(pipeline).__name__}")
    opened = _device(device)
    if opened.target is None and pipeline is not None:
        raise UnsupportedError("the interpreter cannot certify a pipeline", hint="name a device")
    withheld = opened.withheld
    for group in GROUPS if groups is None else groups:
        cases = GROUPS[group]()
        if opened.target is None:
            yield from (Outcome(case.name, _digest(case.answer())) for case in cases)
            continue
        barred = {c.name: withheld[name] for c in cases for name in c.types if name in withheld}
        offered = [case for case in cases if case.name not in barred]
        lowered, refused = lower_cases(offered, opened.target, pipeline or Pipeline())
        yield from (Outcome(name, refusal=reason) for name, reason in (barred | refused).items())
        for together, source in lowered:
            yield from _run(together, source, opened)


@internal("require_ok")
class Certificate(Document):
    """What `certify` found. It reads as a mapping of its fields."""

    NOUN = "certificate"
    VERSION = 1
    FIELDS = {
        **dict.fromkeys(("device", "description", "provenance", "outputs"), str),
        **dict.fromkeys(("cases", "failed", "refused"), dict),
        "corpus": int,
    }
    TELLTALE = frozenset({"corpus", "cases", "outputs", "checksum"})

    @property
    def ok(self) -> bool:
        """Whether some cases ran, and each gave the interpreter's bits."""
        return bool(self["cases"]) and not self.failed

    @property
    def failed(self) -> dict[str, str]:
        """For each case that differed, its first wrong element."""
        return dict(self["failed"])

    @property
    def refused(self) -> dict[str, str]:
        """For each case that the device does not support, its reason."""
        return dict(self["refused"])

    def require_ok(self) -> None:
        if failures := [*self.failed.values()]:
            count = f"{len(failures)} {'case differs' if len(failures) == 1 else 'cases differ'}"
            raise MismatchError(f"on {self['device']}, {count} from the interpreter: {failures[0]}")
        if not self.ok:
            raise MismatchError(f"{self['device']} ran none of the cases")

    def verify(self, trust: Any = None) -> None:
        """Also raises MismatchError unless each case that ran has this interpreter's digest."""
        from samebits.runtime.corpus import VERSION

        super().verify(trust)
        if self["corpus"] != VERSION:
            message = (
                f"the certificate is of corpus {self['corpus']}, and this release has {VERSION}"
            )
            raise TraceError(message, hint="upgrade samebits")
        self.require_ok()
        expected = {outcome.case: outcome.digest for outcome in outcomes("interpreter")}
        for name in sorted(expected.keys() ^ {*self["cases"], *self.refused}):
            raise MismatchError(f"only one of the certificate and the corpus has the case {name!r}")
        for name, digest in self["cases"].items():
            if digest != expected[name]:
                raise MismatchError(f"{name} has the digest {digest}, not {expected[name]}")
        if self["outputs"] != digest_of_fields(self["cases"]):
            raise MismatchError("the certificate's outputs are not the digest of its cases")


def _identity(device: Device) -> dict[str, Any]:
    import platform

    from samebits.runtime.targets import backend_for

    target = device.target
    toolchain = backend_for(target).toolchain(target) if target else None
    return {
        "device": device.name,
        "description": device.description,
        "provenance": device.provenance,
        "driver": device.driver or type(device).__qualname__,
        "host": f"{platform.system()} {platform.machine()}",
        "target": target and f"{target.backend} {target.arch}",
        "toolchain": toolchain and _shortened(toolchain),
        "probe": device.probed,
    }


def _shortened(toolchain: str, length: int = 600) -> str:
    """It is a cache key, and may hold whole headers."""
    text = " ".join(toolchain.split())
    if len(text) <= length:
        return text
    return f"{toolchain.splitlines()[0][:length]} (BLAKE3 {blake3(toolchain.encode()).hexdigest()})"


@default_float_mode
def certify(
    device: str | None = None,
    *,
    pipeline: Pipeline | None = None,
    key: str | os.PathLike[str] | None = None,
) -> Certificate:
    """
    Runs the fixed corpus on a device, and compares each case with the interpreter.

    A difference does not raise: see the certificate's `ok`. `key` is a private key to sign with.
    """
    from samebits.runtime.corpus import VERSION

    signer, opened = signing_key(key), _device(device)
    found = [*outcomes(opened.name, pipeline)]
    digests = {one.case: one.digest for one in found if one.digest}
    code = {one.case: one.code for one in found if one.code}
    passes = pipeline and [step.name for step in (*pipeline.semantic, *pipeline.exact)]
    fields = {
        **_identity(opened),
        "host_work": [*dict.fromkeys(sum((one.host_work for one in found), opened.host_work))],
        "corpus": VERSION,
        "pipeline": passes,
        "code": digest_of_fields(code) if code else None,
        "outputs": digest_of_fields(digests),
        "cases": digests,
        "failed": {one.case: one.failure for one in found if one.failure},
        "refused": {one.case: one.refusal for one in found if one.refusal is not None},
    }
    return Certificate._issue(fields, signer)
