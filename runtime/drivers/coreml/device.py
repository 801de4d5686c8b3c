"""What the Neural Engine and its emulation share: everything but running one model."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from blake3 import blake3

from samebits.codegen import encoding
from samebits.codegen.coreml import packages
from samebits.codegen.coreml.backend import GATES_HEADER, TILE_QUBITS
from samebits.codegen.coreml.packages import Graph, Package
from samebits.codegen.listings import listed_unit
from samebits.ir import digits, interrupts
from samebits.ir.types import Data, DType
from samebits.runtime import cache, listings
from samebits.runtime.device import Kernel
from samebits.runtime.drivers import gate_units
from samebits.runtime.drivers.coreml import gates
from samebits.runtime.host import HostDevice

# From a model's inputs, with all its lanes or fewer, as many lanes of its output.
Model = Callable[[Sequence[Data]], Data]


def graph_of(package: Package) -> Graph:
    """What coremltools reads from these very bytes, now or on an earlier run."""
    key = cache.key_of("coreml graph 1", packages.version(), blake3(package.archive).hexdigest())
    graph: Graph = encoding.decode(
        cache.fetch(key, lambda: encoding.encode(packages.reload(package)))
    )
    return graph


class CoreMlDevice(HostDevice):
    """Arrays stay in the host's memory, and pass through the models as digits."""

    host_work = (
        "splitting integers into digits, and joining digits with their carries",
        "finding elements' positions, checking them, and moving the elements",
    )

    def __init__(self) -> None:
        self._models: dict[str, tuple[digits.Layout, Model]] = {}

    @abstractmethod
    def load_model(self, package: Package) -> Model: ...

    def _call(self, name: str, operands: Sequence[Data], dtypes: Sequence[DType]) -> list[Data]:
        layout, model = self._models[name]
        pieces = []
        for start in range(0, len(operands[0]), layout.lanes):
            interrupts.check()
            inputs = digits.pack(layout, [x[start : start + layout.lanes] for x in operands])
            pieces.append(digits.join(layout, model(inputs)))
        return [row.astype(dtype) for row, dtype in zip(np.concatenate(pieces, axis=1), dtypes)]

    def _applying(self, listing: str) -> gate_units.Apply:
        (pair,) = listings.load(listed_unit([listing]).encode(), self._call).values()
        return partial(gates.run_gates, pair)

    def load(self, binary: bytes, entries: Sequence[str]) -> dict[str, Kernel]:
        if listings.is_listing(binary):
            return listings.load(binary, self._call)
        if binary.startswith(GATES_HEADER.encode()):
            return gate_units.load(binary, TILE_QUBITS, self._applying)
        package = packages.from_binary(binary)
        if package.name not in self._models:
            self._models[package.name] = digits.Layout(*package.layout), self.load_model(package)
        return {}
