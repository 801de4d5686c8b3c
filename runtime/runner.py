"""
A traced module, ready to be called. It is compiled for a device when it first runs there.

Under auto, small work starts on the interpreter. If it keeps coming, it is compiled in the
background, and the compiled code takes over between two calls.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp

from samebits.ir import ops
from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.errors import Error, UnavailableError, UnsupportedError
from samebits.ir.reference.interpreter import Interpreter
from samebits.passes.exact.buffers import donate
from samebits.passes.pipeline import Pipeline, run_passes
from samebits.runtime import costs, host, lowering
from samebits.runtime.device import Buffer, Device
from samebits.runtime.devices import AUTO, open_device
from samebits.runtime.evidence import PROBE, Evidence
from samebits.runtime.execute import Executor
from samebits.runtime.locks import Lock
from samebits.runtime.placement import fastest
from samebits.runtime.progress import WATCHER

# Time on the interpreter, as a share of the time to compile. After the first, compiling starts in
# the background. After the second, calls wait for it.
_START_COMPILING = 0.2
_STOP_INTERPRETING = 4.0
# The interpreter holds several wide temporaries for each array that it works on.
_INTERPRETER_COPIES = 16
# One program at a time is compiled in the background. A fork waits for it, since the child would
# inherit half-imported modules.
_background = Lock(delays_forks=True)


class _Interpreted:
    """Stands in for an `Executor`, and keeps account of its time."""

    def __init__(self, module: ModuleOp, largest: int):
        self.device = open_device("interpreter")
        self.seconds = 0.0
        self._interpreter = Interpreter(module)
        self._types = [array_type(arg.type) for arg in main_of(module).body.block.args]
        self._nbytes = largest * _INTERPRETER_COPIES

    def run(
        self, arguments: Sequence[Buffer], overwriting: Callable[[], None] | None = None
    ) -> list[Buffer]:
        self.device.require_memory(self._nbytes)
        started = time.perf_counter()
        data = [
            buffer.read().view(array.dtype).reshape(array.shape)
            for buffer, array in zip(arguments, self._types)
        ]
        results: list[Buffer] = [host.copy_of(result) for result in self._interpreter(data)]
        self.seconds += time.perf_counter() - started
        return results


class Runner:
    """`module` becomes the runner's own. It may overwrite the `donated` arguments."""

    def __init__(
        self,
        module: ModuleOp,
        device: str,
        pipeline: Pipeline | None = None,
        donated: tuple[int, ...] = (),
        check: str | None = None,
    ):
        self._check = check
        self._pipeline = pipeline or Pipeline()
        self._name = device
        self._donated = donated
        run_passes(module, self._pipeline.semantic)
        self._module = module
        block = main_of(module).body.block
        program = [op for op in block.ops if isinstance(op, DefinedOp)]
        self._largest = max(
            (op.type.nbytes for op in program if op.definition is not ops.VIEW), default=0
        )
        assert block.last_op is not None
        self._result_bytes = sum(array_type(kind).nbytes for kind in block.last_op.operand_types)
        # A user's passes must run, and the interpreter would skip them.
        self._patience = 0.0
        if device == AUTO and pipeline is None:
            self._patience = costs.compile_seconds(program)
            if sum(map(costs.interpreter_seconds, program)) >= self._patience:
                self._patience = 0.0
        self._interpreted: _Interpreted | None = None
        self._executors: dict[str, Executor] = {}
        # What runs arguments that are not on a card, once that is decided.
        self._usual: Executor | _Interpreted | None = None
        self._is_compiling = False
        self._lock = Lock()

    def _interpreter(self) -> _Interpreted:
        self._interpreted = self._interpreted or _Interpreted(self._module, self._largest)
        return self._interpreted

    def _executable(self, device: Device) -> Executor | _Interpreted:
        if device.target is None:
            return self._interpreter()
        with self._lock():
            if device.name not in self._executors:
                module = self._module.clone()
                donate(main_of(module), self._donated)
                source = lowering.lower_semantic(module, device.target, self._pipeline)
                program = lowering.build(source)
                self._executors[device.name] = Executor(program, device, self._donated)
            return self._executors[device.name]

    def _decide(self) -> Executor | _Interpreted:
        nbytes = self._result_bytes if self._name == AUTO else 0
        self._usual = self._executable(fastest(self._name, nbytes, touched=self._largest))
        return self._usual

    def _decide_in_background(self) -> None:
        # Other failures come back, to the caller, once calls start to wait for the compiler.
        with contextlib.suppress(Error, RuntimeError), _background():
            try:
                if threading.main_thread().is_alive():
                    self._decide()
            except (UnavailableError, UnsupportedError):
                self._usual = self._interpreter()

    def _choose(self, arguments: Sequence[Buffer]) -> Executor | _Interpreted:
        if self._name == AUTO:
            for buffer in arguments:
                if buffer.space != host.SPACE:
                    return self._executable(open_device(buffer.space))
        if self._usual is not None:
            return self._usual
        if not self._patience:
            return self._decide()
        interpreter = self._interpreter()
        if interpreter.seconds > _STOP_INTERPRETING * self._patience:
            return self._decide()
        if interpreter.seconds > _START_COMPILING * self._patience and not self._is_compiling:
            self._is_compiling = True
            # No thread can start while Python is exiting.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._decide_in_background).start()
        return interpreter

    def run(
        self, arguments: Sequence[Buffer], overwriting: Callable[[], None] | None = None
    ) -> tuple[list[Buffer], Evidence]:
        """
        The results, and the record of their making.

        The donated arguments are intact until `overwriting` is called.
        """
        executable = self._usual or self._choose(arguments)
        device = executable.device
        for buffer in arguments:
            if buffer.space != device.space or self._donated:
                executable = self._choose(arguments)
                device = executable.device
                arguments = self._send(arguments, device)
                break
        evidence = Evidence(device.name, device.provenance, PROBE, {})
        if (watcher := WATCHER.get()) is None:
            return executable.run(arguments, overwriting), evidence
        started = time.perf_counter()
        results = executable.run(arguments, overwriting)
        device.synchronize()
        watcher.running += time.perf_counter() - started
        return results, evidence

    def _send(self, arguments: Sequence[Buffer], device: Device) -> list[Buffer]:
        received = [device.receive(buffer) for buffer in arguments]
        for number in self._donated:
            arguments[number].copies = received[number].copies = None
        return received
