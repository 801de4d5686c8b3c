"""
A loaded pack's binaries. While a shelf is active, programs and the probe come from it.

No binary does a job on a device before its exercises have given their known answers there.
"""

import copy
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeVar

from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp

from samebits.codegen import encoding, linking
from samebits.codegen.known_answers import Build, Exercise
from samebits.codegen.program import Program, Target
from samebits.ir.errors import DeviceError, Error, MismatchError, UnavailableError
from samebits.passes.exact.sweeps import Sweeps
from samebits.passes.pipeline import Pipeline
from samebits.runtime.checks.levels import Checked
from samebits.runtime.device import Device
from samebits.runtime.drivers.families import OWNERS
from samebits.runtime.evidence import SELF_TEST, SPOT, Evidence
from samebits.runtime.locks import Lock
from samebits.runtime.packs import exercises, targets
from samebits.runtime.packs.active import SHELF, SelfTestError
from samebits.runtime.packs.container import Contents, damaged, target_names
from samebits.runtime.plugins import Name
from samebits.runtime.trials import Trial, first_wrong
from samebits.runtime.tuning.choices import lower_copy

Twin = TypeVar("Twin")
# An exercise that takes more memory than this waits until a job needs one of its kernels.
_LIGHT_BYTES = 64 << 20
# With this, any part of a circuit needs only the kernels that every circuit's pack has.
_IN_ORDER = Pipeline().replace("sweeps", Sweeps(moves_flips=False))


class SelfTested(Checked):
    """If known answers cover all its kernels, they take the place of a spot check."""

    def __init__(self, *arguments: Any, covered: dict[str, int]):
        self._covered = covered
        super().__init__(*arguments, seconds=0.0)  # type: ignore[misc]
        if covered["kernels_tested"] == covered["kernels"]:
            self.settled[SPOT] = self._evidence(SELF_TEST, {"method": "known answers"})

    def _evidence(self, level: str, coverage: dict[str, Any]) -> Evidence:
        return super()._evidence(level, coverage | {"self_test": dict(self._covered)})


@dataclass
class _Fit:
    """The build that a device runs. `passed` has the kernels that each exercise has tested."""

    target: Target
    build: Build
    probed: set[str | None] = field(default_factory=set)
    passed: dict[int, set[str]] = field(default_factory=dict)
    refusal: MismatchError | None = None


class Shelf:
    """`purpose` says what the binaries were built for, where a job may ask for something else."""

    def __init__(self, contents: Contents, purpose: str = "the packed function"):
        self._members, self._name, self._purpose = contents.members, contents.name, purpose
        manifest = contents.manifest
        try:
            self._builds = {
                Target(str(one["backend"]), str(one["arch"])): self._members[one["member"]]
                for one in manifest["builds"]
            }
        except (KeyError, TypeError):
            raise damaged(self._name, "its manifest has no valid list of builds") from None
        self._is_current = bool(self._builds) and manifest["code"] == targets.code_digest()
        self._manifest = manifest
        self._fits: dict[str, _Fit | None] = {}
        self._unloadable: dict[str, str] = {}
        self._twins: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._lock = Lock()
        # For auto: each device, or the reason why it could not be opened with this pack's probe.
        self.opened: dict[str, Device | Error] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        token = SHELF.set(self)
        try:
            yield
        finally:
            SHELF.reset(token)

    def twin(self, runner: Twin, make: Callable[["Shelf"], Twin]) -> Twin:
        """A runner that the whole process shares has a twin that runs this pack's binaries."""
        with self._lock():
            if runner not in self._twins:
                self._twins[runner] = make(self)
            twin: Twin = self._twins[runner]
            return twin

    def serves(self, name: str) -> bool:
        """Whether it may have binaries for the device of this name, without opening that."""
        families = {
            OWNERS.get(target.backend, target.backend)
            for target in self._builds
            if self._is_current and not target.arch.startswith("emulated")
        }
        return Name.parse(name).family in families

    def _first_that_loads(self, device: Device) -> _Fit | None:
        assert device.target is not None
        ranks = {target: targets.rank(target, device.target) for target in self._builds}
        suited = [target for target, rank in ranks.items() if rank is not None and self._is_current]
        for target in sorted(suited, key=lambda target: ranks[target] or 0):
            build = encoding.decode(self._builds[target])
            if not isinstance(build, Build) or not {*build.stock.values()} <= self._members.keys():
                raise damaged(self._name, f"it has no valid build for {target.arch}")
            try:
                # A driver may be too old for code that its card could run.
                for program, _ in build.probe[None]:
                    for binary in linking.with_binaries(program, self._members).binaries.values():
                        device.load(binary, [])
            except DeviceError as error:
                self._unloadable[device.name] = f"its {target.arch} does not load: {error.message}"
            else:
                return _Fit(target, build)
        return None

    def _fit(self, device: Device) -> _Fit | None:
        with self._lock():
            if device.name not in self._fits:
                self._fits[device.name] = self._first_that_loads(device)
            if (fit := self._fits[device.name]) and fit.refusal:
                raise copy.copy(fit.refusal)
            return fit

    def rebuilds_for(self, device: Device) -> bool:
        """Whether the device needs code, and none of the binaries suits it."""
        return device.target is not None and self._fit(device) is None

    def _refuse(self, device: Device, fit: _Fit, wrong: str) -> MismatchError:
        fit.refusal = SelfTestError(
            f"{self._name} failed its self-test on {device.name}: {wrong}",
            hint="build it again, or choose another device; `samebits certify` tests this one",
        )
        fit.refusal.device = device.name
        return copy.copy(fit.refusal)

    def probe(self, device: Device, part: str | None) -> list[Trial] | None:
        """Runs a part of the probe, and gives its trials. None if the pack has no code for that."""
        if (fit := self._fit(device)) is None or part not in fit.build.probe:
            return None
        trials = [
            Trial(linking.with_binaries(program, self._members), *encoding.decode(self._members[k]))
            for program, k in fit.build.probe[part]
        ]
        if wrong := first_wrong(trials, device):
            # The device may lack an optional type, which is then withheld.
            raise DeviceError(wrong) if part else self._refuse(device, fit, wrong)
        fit.probed.add(part)
        return trials

    def _run(self, exercise: Exercise, device: Device, fit: _Fit) -> set[str]:
        wrong, tested = exercises.run(exercise, device, self._members)
        if wrong:
            raise self._refuse(device, fit, f"{wrong} for {exercise.name}")
        return tested

    def _test(self, device: Device, fit: _Fit, kernels: Collection[str]) -> dict[str, int]:
        """Runs what is due before these kernels may do a job, and gives the record of that."""
        listed, tested = fit.build.exercises, set[str]()
        heavy = [exercises.bytes_needed(e.program, e.inputs) > _LIGHT_BYTES for e in listed]
        with self._lock():
            self._fit(device)
            for part in fit.build.probe.keys() - fit.probed - device.withheld.keys():
                self.probe(device, part)
            for number in sorted(range(len(listed)), key=heavy.__getitem__):
                is_due = not heavy[number] or {*listed[number].kernels} & {*kernels} - tested
                if is_due and number not in fit.passed:
                    fit.passed[number] = self._run(listed[number], device, fit)
                tested.update(fit.passed.get(number, ()))
            known = [answer for number in fit.passed for answer in listed[number].answers]
            return {
                "exercises": len(fit.passed),
                "words": sum(stop - start for answer in known for start, stop in answer.runs),
                "kernels": len(kernels),
                "kernels_tested": len(tested.intersection(kernels)),
            }

    def test(self, device: Device) -> None:
        """Raises MismatchError if the build for the device fails. There may be no such build."""
        if device.target is not None and (fit := self._fit(device)):
            program = fit.build.program
            self._test(device, fit, linking.kernels_of(program.schedule) if program else ())

    def _linked(self, fit: _Fit, module: ModuleOp, donated: tuple[int, ...]) -> Program | None:
        # Work in place may take other kernels, and is only ever a permission.
        for pipeline, own in product((Pipeline(), _IN_ORDER), dict.fromkeys([donated, ()])):
            _, source = lower_copy(module, fit.target, pipeline, own)
            if not linking.missing_units(source.schedule, fit.build.stock):
                return linking.link(source, fit.build.stock)
        return None

    def executable(
        self, module: ModuleOp, device: Device, donated: tuple[int, ...], is_own: bool
    ) -> Checked | None:
        """
        None unless the pack has all of the module's kernels for this device.

        Only the packed function, which `is_own`, gets the stored program. Others link by name.
        """
        if not (fit := self._fit(device)):
            return None
        if not (linked := (is_own and fit.build.program) or self._linked(fit, module, donated)):
            return None
        covered = self._test(device, fit, linking.kernels_of(linked.schedule))
        program = linking.with_binaries(linked, self._members)
        return SelfTested(module, program, device, Pipeline(), donated, covered=covered)

    def unit(self, text: str, target: Target) -> bytes | None:
        """A driver's own binary, from a build that a device is running."""
        digest = blake3(text.encode()).hexdigest()
        for fit in filter(None, list(self._fits.values())):
            if digest in fit.build.units and targets.rank(fit.target, target) is not None:
                return self._members[fit.build.units[digest]]
        return None

    def _shortfall(self, device: Device) -> str:
        if not self._builds:
            return "it holds only IR"
        if not self._is_current:
            release = self._manifest["release"]
            source = ", from other source files" * (release == targets.release())
            return f"its binaries are from another release of samebits ({release}{source})"
        if self._fits.get(device.name):
            return f"its binaries are for {self._purpose}"
        assert device.target is not None
        others = (
            f"it has {', '.join(target_names(self._manifest))}, and this is {device.target.arch}"
        )
        return self._unloadable.get(device.name, others)

    @contextmanager
    def rebuilding(self, device: Device) -> Iterator[None]:
        """Says why a compiler was needed, if there is none."""
        try:
            yield
        except UnavailableError as error:
            raise UnavailableError(
                f"{self._name} needs a compiler here, as {self._shortfall(device)}; "
                f"but {error.message}",
                hint=f"pack it again for this use, choose the interpreter, or {error.hint}",
            ) from None
