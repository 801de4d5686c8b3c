"""What the real NPU and the emulated one share: everything but one run of a design."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from samebits.codegen import encoding
from samebits.codegen.aie import layout
from samebits.codegen.aie.folders import Built
from samebits.ir import interrupts
from samebits.ir.dialects.aie import COLUMNS, CORE_ROWS
from samebits.ir.errors import DeviceError
from samebits.ir.types import I32, Data, DType
from samebits.runtime import listings
from samebits.runtime.device import Kernel
from samebits.runtime.drivers import gate_units
from samebits.runtime.drivers.aie import streams
from samebits.runtime.host import HostDevice
from samebits.runtime.locks import Lock


class AieDevice(HostDevice):
    """Arrays stay in the host's memory, and pass through the cores as streams."""

    host_work = ("finding operands' positions, and moving them to and from the cores' streams",)

    def __init__(self, generation: str):
        self.columns = COLUMNS[generation]
        self.cores = self.columns * len(CORE_ROWS)
        self._designs: dict[str, Built] = {}
        self._stamp = 0
        self._lock = Lock(delays_forks=True)

    @abstractmethod
    def run_design(self, design: Built, source: Data, words: int) -> Data:
        """Runs its sequence on the buffer `source`, and gives the other one, which has `words`."""

    def _exchange(self, name: str, sizes: layout.Layout, objects: Data) -> Data:
        """Objects go round the cores. Each answer must have this run's stamp."""
        interrupts.check()
        rounds = np.zeros((layout.ROUNDS, self.columns, len(CORE_ROWS), sizes.source), I32)
        rounds.reshape(-1, sizes.source)[: len(objects)] = objects
        with self._lock():
            rounds[..., layout.STAMP] = stamp = self._stamp = self._stamp % (1 << 30) + 1
            words = layout.ROUNDS * self.cores * sizes.sink
            sink = self.run_design(self._designs[name], rounds.swapaxes(0, 1).ravel(), words)
        made = sink.reshape(self.columns, layout.ROUNDS, -1).swapaxes(0, 1).reshape(-1, sizes.sink)
        if missing := int((made[:, layout.STAMP] != stamp).sum()):
            what = f"no answer for {missing} of {len(made)} objects" if made.any() else "only zeros"
            raise DeviceError(
                f"{self.name} finished the design {name}, but returned {what}",
                hint="the toolchain, XRT and the firmware may not suit this generation of NPU",
            )
        return made[: len(objects)]

    def _call(self, name: str, operands: Sequence[Data], dtypes: Sequence[DType]) -> list[Data]:
        return streams.run_map(partial(self._exchange, name), self.cores, operands, dtypes)

    def _applying(self, name: str) -> gate_units.Apply:
        return partial(streams.run_gates, partial(self._exchange, name), self.cores)

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        if listings.is_listing(binary):
            return listings.load(binary, self._call)
        if binary.startswith(layout.GATES_HEADER.encode()):
            return gate_units.load(binary, layout.TILE_QUBITS, self._applying)
        design = encoding.decode(binary)
        self._designs[design.name] = design
        return {}
