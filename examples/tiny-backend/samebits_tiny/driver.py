"""Runs the compiled Python on buffers in the host's memory."""

import marshal
import platform
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from samebits.codegen.program import Launch, Target
from samebits.runtime.device import Kernel
from samebits.runtime.host import HostDevice


def _run(function: Callable[..., None], launch: Launch, buffers: Sequence[Any]) -> None:
    memory = [buffers[number].block.memory[: buffers[number].nbytes] for number in launch.buffers]
    # Integers wrap, which NumPy would warn of.
    with np.errstate(over="ignore"):
        function(memory, *launch.scalars)


class TinyDevice(HostDevice):
    description = "integer kernels as NumPy source"
    driver = f"Python {platform.python_version()}"

    def __init__(self, target: Target):
        self.target = target

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        defined: dict[str, Any] = {}
        exec(marshal.loads(binary), defined)
        return {name: partial(_run, defined[name]) for name in entries}
