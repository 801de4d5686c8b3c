"""The interpreter, in the place of a compiled program."""

import time
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp

from samebits.ir.builder import main_of
from samebits.ir.dialects.attributes import array_type
from samebits.ir.errors import Error, TooLargeError
from samebits.ir.reference.interpreter import Interpreter
from samebits.runtime import costs, host
from samebits.runtime.device import Buffer, Device
from samebits.runtime.evidence import LEVELS, Evidence
from samebits.runtime.progress import WATCHER


class Interpreted:
    """It keeps account of its time. Being the reference, it needs no check at any level."""

    def __init__(self, module: ModuleOp, device: Device):
        block = main_of(module).body.block
        self.device = device
        self.seconds = 0.0
        self.settled = {
            level: Evidence(device.name, device.provenance, level, {"method": "reference"})
            for level in LEVELS
        }
        self._interpreter = Interpreter(module)
        self._types = [array_type(arg.type) for arg in block.args]
        self._nbytes = costs.interpreter_bytes(costs.defined_ops(block))

    def run_unchecked(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        self.device.require_memory(self._nbytes)
        started = time.perf_counter()
        data = [
            buffer.read().view(array.dtype).reshape(array.shape)
            for buffer, array in zip(arguments, self._types)
        ]
        try:
            values = self._interpreter(data)
        except MemoryError as error:
            if isinstance(error, Error):
                raise
            raise TooLargeError(f"the interpreter ran out of memory: {error}") from None
        results: list[Buffer] = [host.copy_of(value) for value in values]
        self.seconds += time.perf_counter() - started
        return results

    def run(
        self, level: str, arguments: Sequence[Buffer], overwriting: Callable[[], None] | None
    ) -> tuple[list[Buffer], Evidence]:
        before = self.seconds
        results = self.run_unchecked(arguments)
        if watcher := WATCHER.get():
            watcher.running += self.seconds - before
        return results, self.settled[level]
