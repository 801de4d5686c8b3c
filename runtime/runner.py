"""
A traced module, ready to be called. It is compiled for a device when it first runs there.

Under auto, small work starts on the interpreter. If it keeps coming, it is compiled in the
background, and the compiled code takes over between two calls.
"""

import contextlib
import copy
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.program import Target
from samebits.ir import interrupts
from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.control import handed_on
from samebits.ir.errors import BuildError, Error, UnavailableError, UnsupportedError
from samebits.ir.float_mode import default_float_mode
from samebits.passes.pipeline import Pipeline
from samebits.runtime import costs, host, lowering, placement, settings
from samebits.runtime.checks.levels import Checked
from samebits.runtime.device import Buffer, Device
from samebits.runtime.devices import AUTO, open_device
from samebits.runtime.evidence import LEVEL, Evidence
from samebits.runtime.interpreted import Interpreted
from samebits.runtime.locks import Lock
from samebits.runtime.packs.active import SHELF
from samebits.runtime.placement import INTERPRETER, REASONS_TO_MOVE_ON
from samebits.runtime.probe import refuse_withheld
from samebits.runtime.progress import WATCHER
from samebits.runtime.tuning.choices import build_tuned, tuned_target
from samebits.runtime.tuning.jobs import RECORDING, Job

if TYPE_CHECKING:
    from samebits.runtime.packs.shelf import Shelf

Executable = Checked | Interpreted
Outcome = tuple[list[Buffer], Evidence]

# Time on the interpreter, as a share of the time to compile. After the first, compiling starts in
# the background. After the second, calls wait for it.
_START_COMPILING = 0.2
_STOP_INTERPRETING = 4.0
# One program at a time is compiled in the background. A fork waits for it, since the child would
# inherit half-imported modules.
_background = Lock(delays_forks=True)
_compiled: weakref.WeakValueDictionary[int, "Runner"] = weakref.WeakValueDictionary()


def retune() -> None:
    """Makes programs that are compiled already follow the tuning file, from their next call."""
    for reference in _compiled.valuerefs():
        if runner := reference():
            runner.retune()


class Runner:
    """
    `module` becomes the runner's own. It may overwrite the `donated` arguments.

    With a `shelf`, or while one is active, it compiles only what that pack has no binaries for.
    """

    def __init__(
        self,
        module: ModuleOp,
        device: str,
        pipeline: Pipeline | None = None,
        donated: tuple[int, ...] = (),
        check: str | None = None,
        shelf: "Shelf | None" = None,
    ):
        self._pipeline = pipeline or Pipeline()
        self._name = device
        self._donated = donated
        self._check = check
        lowering.make_semantic(module, self._pipeline)
        self._module = module
        block = main_of(module).body.block
        program = costs.defined_ops(block)
        self._largest = costs.largest_array(program)
        self._result_bytes = sum(array_type(value.type).nbytes for value in handed_on(block))
        # A user's passes must run, and the interpreter would skip them.
        self._may_interpret = pipeline is None
        self._patience = 0.0
        if device == AUTO and pipeline is None and not settings.dump_folder():
            self._patience = costs.compile_seconds(program)
            if costs.block_seconds(block) >= self._patience:
                self._patience = 0.0
        # A twin has a shelf too, but its module is not the pack's.
        self._is_from_pack = shelf is not None
        self._start(shelf)

    def _start(self, shelf: "Shelf | None") -> None:
        """Begins with no code."""
        self._shelf = shelf
        if shelf and shelf.serves("cpu"):
            self._patience = 0.0
        self._executables: dict[str, Executable] = {}
        self._targets: dict[Device, Target] = {}
        self._unable: dict[str, Error] = {}
        # By level: what ran the last call, if it will need no check again, and its record.
        self._usual: dict[str, tuple[Executable, Evidence]] = {}
        self._is_compiling = False
        self._lock = Lock()

    def _twin(self, shelf: "Shelf") -> "Runner":
        twin = copy.copy(self)
        twin._start(shelf)
        return twin

    def _compile(self, device: Device) -> Checked:
        refuse_withheld(device, self._module)
        if (shelf := self._shelf) is None:
            return self._build(device)
        if packed := shelf.executable(self._module, device, self._donated, self._is_from_pack):
            return packed
        with shelf.rebuilding(device):
            return self._build(device)

    def _build(self, device: Device) -> Checked:
        started = time.perf_counter()
        target = tuned_target(device, self._module)
        program = build_tuned(self._module, target, self._pipeline, self._donated)
        seconds = time.perf_counter() - started
        self._targets[device] = target
        _compiled[id(self)] = self
        return Checked(self._module, program, device, self._pipeline, self._donated, seconds)

    def retune(self) -> None:
        """Drops the code whose variants the tuning file no longer names."""
        with self._lock():
            for device, target in list(self._targets.items()):
                if tuned_target(device, self._module) != target:
                    del self._targets[device]
                    self._executables.pop(device.name, None)
                    self._usual = {}

    def _executable(self, device: Device) -> Executable:
        name = device.name
        if executable := self._executables.get(name):
            return executable
        if device.target is None:
            return self._executables.setdefault(name, Interpreted(self._module, device))
        if self._name == AUTO:
            device.require_memory(self._result_bytes)
        with self._lock():
            if name in self._unable:
                raise copy.copy(self._unable[name])
            if name not in self._executables:
                try:
                    self._executables[name] = self._compile(device)
                except (UnsupportedError, BuildError, UnavailableError) as error:
                    if self._name == AUTO:
                        self._unable[name] = copy.copy(error)
                    raise
            return self._executables[name]

    def prepare(self) -> None:
        """Chooses the device and gets the code for it, so that a failure comes before any call."""
        with self._shelf.active() if self._shelf else contextlib.nullcontext():
            if self._name != AUTO:
                self._executable(open_device(self._name))
            elif not self._patience:
                placement.first_that_works(self._candidates(), self._executable)

    def _candidates(self) -> list[str]:
        names = placement.candidates(max(self._largest, self._result_bytes))
        return names if self._may_interpret else names[:-1]

    @interrupts.dispensable
    @default_float_mode
    def _compile_in_background(self) -> None:
        # Failures come back, to the caller, once calls start to wait for the compiler.
        with contextlib.suppress(Error, RuntimeError), _background():
            if threading.main_thread().is_alive():
                placement.first_that_works(self._candidates(), self._executable)
                self._patience = 0.0

    def _is_patient(self) -> bool:
        """Whether this call goes to the interpreter, only to save the wait for the compiler."""
        interpreted = self._executables.get(INTERPRETER)
        seconds = interpreted.seconds if isinstance(interpreted, Interpreted) else 0.0
        if not self._patience or seconds > _STOP_INTERPRETING * self._patience:
            return False
        if seconds > _START_COMPILING * self._patience and not self._is_compiling:
            self._is_compiling = True
            # No thread can start while Python is exiting.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._compile_in_background).start()
        return True

    def run(
        self, arguments: Sequence[Buffer], overwriting: Callable[[], None] | None = None
    ) -> Outcome:
        """
        The results, and the record of their making.

        The donated arguments are intact until `overwriting` is called.
        """
        # A user's passes must run, and a pack's binaries were built without them.
        if (shelf := SHELF.get()) and not self._shelf and self._may_interpret:
            return shelf.twin(self, self._twin).run(arguments, overwriting)
        level = self._check or LEVEL.get()
        if (usual := self._usual.get(level)) and WATCHER.get() is None:
            executable, evidence = usual
            space = executable.device.space
            for buffer in arguments:
                if buffer.space != space:
                    break
            else:
                try:
                    return executable.run_unchecked(arguments), evidence
                except REASONS_TO_MOVE_ON:
                    if self._name != AUTO:
                        raise
                    self._usual = {}
        if self._shelf and shelf is not self._shelf:
            with self._shelf.active():
                return self.run(arguments, overwriting)
        if self._name == AUTO:
            return self._place(level, arguments, overwriting)
        outcome = self._run_on(device := open_device(self._name), level, arguments, overwriting)
        self._remember(device.name, level, ())
        return outcome

    @default_float_mode
    def _run_on(
        self,
        device: Device,
        level: str,
        arguments: Sequence[Buffer],
        overwriting: Callable[[], None] | None,
    ) -> Outcome:
        executable = self._executable(device)
        received = [device.receive(buffer) for buffer in arguments]
        if recording := RECORDING.get():
            recording.add(Job(self._module, self._pipeline, self._donated, device), received)
        for number in self._donated:
            arguments[number].copies = received[number].copies = None
        return executable.run(level, received, overwriting)

    def _remember(self, name: str, level: str, passed_over: tuple[tuple[str, str], ...]) -> None:
        executable = self._executables.get(name)
        if executable and not self._donated and (evidence := executable.settled.get(level)):
            evidence = replace(evidence, passed_over=passed_over) if passed_over else evidence
            self._usual[level] = executable, evidence

    def _place(
        self, level: str, arguments: Sequence[Buffer], overwriting: Callable[[], None] | None
    ) -> Outcome:
        """Work stays on a card that has one of its arguments."""
        cards = [buffer.space for buffer in arguments if buffer.space != host.SPACE][:1]
        is_patient = not cards and not RECORDING.get() and self._is_patient()
        overwritten: list[bool] = []

        def note_overwriting() -> None:
            overwritten.append(True)
            if overwriting:
                overwriting()

        def attempt(device: Device) -> Outcome:
            try:
                return self._run_on(device, level, arguments, note_overwriting)
            except REASONS_TO_MOVE_ON as error:
                if overwritten:
                    raise placement.Stay(error) from None
                raise

        names = [*cards, *[INTERPRETER] * is_patient, *self._candidates()]
        (results, evidence), passed_over = placement.first_that_works(names, attempt)
        if not is_patient:
            self._remember(evidence.device, level, passed_over)
        return results, replace(evidence, passed_over=passed_over) if passed_over else evidence
