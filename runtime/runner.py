"""A traced module, ready to be called. It is compiled for a device when it first runs there."""

import threading
import time
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp

from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.circuit import ApplyOp, ExpectOp, SampleOp
from samebits.ir.reference.interpreter import Interpreter
from samebits.passes.exact.buffers import donate
from samebits.passes.pipeline import Pipeline, run_passes
from samebits.runtime import host, lowering
from samebits.runtime.device import Buffer, Device
from samebits.runtime.devices import AUTO, open_device
from samebits.runtime.execute import Executor
from samebits.runtime.placement import fastest
from samebits.runtime.progress import WATCHER

Executable = Callable[[Sequence[Buffer]], list[Buffer]]

# Under auto, a program is interpreted until that has taken about as long as compiling it would.
_COMPILE_SECONDS = 0.5
# The interpreter holds several wide temporaries for each array that it works on.
_INTERPRETER_COPIES = 16


def _interpreter_seconds(op: DefinedOp) -> float:
    """A rough guess, good enough to keep large work off the interpreter."""
    size = max(array_type(value.type).size for value in (*op.args, op.result))
    if isinstance(op, ApplyOp):
        return len(op.param("gates")) * (3e-4 + 1e-7 * op.type.size)
    if isinstance(op, SampleOp | ExpectOp):
        return 3e-7 * size * (op.type.size if isinstance(op, ExpectOp) else 1)
    return 5e-6 + 1e-8 * size


class Runner:
    """`module` becomes the runner's own. It may overwrite the `donated` arguments."""

    def __init__(
        self,
        module: ModuleOp,
        device: str,
        pipeline: Pipeline | None = None,
        donated: tuple[int, ...] = (),
    ):
        self._pipeline = pipeline or Pipeline()
        self._name = device
        self._donated = donated
        run_passes(module, self._pipeline.semantic)
        self._module = module
        block = main_of(module).body.block
        self._argument_types = [array_type(arg.type) for arg in block.args]
        ops = [op for op in block.ops if isinstance(op, DefinedOp)]
        self._largest = max((op.type.nbytes for op in ops), default=0)
        self._guess = sum(map(_interpreter_seconds, ops))
        # A user's passes must run, and the interpreter would skip them.
        self._patience = _COMPILE_SECONDS if device == AUTO and pipeline is None else 0.0
        self._interpreter: Interpreter | None = None
        self._compiled: tuple[Device, Executable] | None = None
        self._lock = threading.Lock()

    def _interpret(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        open_device("interpreter").require_memory(self._largest * _INTERPRETER_COPIES)
        started = time.perf_counter()
        self._interpreter = self._interpreter or Interpreter(self._module)
        data = [
            buffer.read().view(array.dtype).reshape(array.shape)
            for buffer, array in zip(arguments, self._argument_types)
        ]
        results: list[Buffer] = [host.copy_of(result) for result in self._interpreter(data)]
        self._patience -= time.perf_counter() - started
        return results

    def _compile(self) -> tuple[Device, Executable]:
        with self._lock:
            if self._compiled is None:
                device = fastest(self._name, self._largest if self._name == AUTO else 0)
                executable: Executable = self._interpret
                if device.target is not None:
                    module = self._module.clone()
                    donate(main_of(module), self._donated)
                    source = lowering.lower_semantic(module, device.target, self._pipeline)
                    executable = Executor(lowering.build(source), device)
                self._compiled = device, executable
            return self._compiled

    def __call__(self, arguments: Sequence[Buffer]) -> tuple[list[Buffer], Device]:
        """The results, and the device that computed them."""
        if self._compiled is None and self._guess < self._patience:
            device, executable = open_device("interpreter"), self._interpret
        else:
            device, executable = self._compiled or self._compile()  # type: ignore[assignment]
        received = [device.receive(buffer) for buffer in arguments]
        for number in self._donated:
            arguments[number].copies = received[number].copies = None
        if (watcher := WATCHER.get()) is None:
            return executable(received), device
        started = time.perf_counter()
        results = executable(received)
        device.synchronize()
        watcher.running += time.perf_counter() - started
        return results, device
