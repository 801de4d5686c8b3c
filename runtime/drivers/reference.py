"""The interpreter, as a device."""

from collections.abc import Sequence

import numpy as np

from samebits.ir.errors import UnsupportedError
from samebits.runtime.device import Kernel
from samebits.runtime.host import HostDevice


class ReferenceDevice(HostDevice):
    name = "interpreter"
    description = f"NumPy {np.__version__}, the reference"
    target = None

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        raise UnsupportedError("the interpreter runs no binaries")
