"""Packs of circuits."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.circuit import report
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.nodes import state_type
from samebits.frontend.circuit.simulate import sample, simulate
from samebits.frontend.circuit.state import State
from samebits.frontend.digests import circuit_digest
from samebits.frontend.graph import caller
from samebits.frontend.packs.circuit_ir import read_circuit, spell_circuit
from samebits.frontend.packs.loaded import Loaded, Subject
from samebits.ir.errors import TooLargeError, TraceError
from samebits.ir.internals import internal
from samebits.ir.table import MAX_QUBITS
from samebits.runtime import placement
from samebits.runtime.devices import AUTO, device_name, open_device
from samebits.runtime.packs.container import Contents, Members
from samebits.runtime.packs.shelf import Shelf


def subject_of(
    circuit: Circuit, args: tuple[Any, ...], kwargs: dict[str, Any], members: Members
) -> Subject:
    from samebits.frontend.packs.circuit_programs import builder_of

    if args or kwargs.keys() - {"format", "optimize"}:
        message = "a circuit is packed with no examples, and takes only format= and optimize="
        raise TraceError(message, where=caller())
    format, optimize = kwargs.get("format", "q30"), kwargs.get("optimize", 0)
    state_type(circuit, format, optimize)
    if circuit.num_qubits > MAX_QUBITS:
        raise TooLargeError(f"a state has at most {MAX_QUBITS} qubits, got {circuit.num_qubits}")
    ir = {"format": format, "optimize": int(optimize), **spell_circuit(circuit, members)}
    # Binaries are built from the IR as it is read, so they agree with it, and hold no path either.
    build = builder_of(read_circuit(ir, members), format, int(optimize))
    return Subject("circuit", circuit_digest(circuit, format, int(optimize)), ir, build)


@dataclass(eq=False, repr=False)
class _PackedState(State):
    """Its shots come from the pack's binaries too."""

    _shelf: Shelf

    def sample_range(self, start: int, stop: int, seed: int | Array = 0) -> Array:
        with self._shelf.active():
            return super().sample_range(start, stop, seed)


@internal("active", "run", "test")
class PackedCircuit(Loaded):
    """A `circuit` from a pack, with the `format` and the `optimize` that it was built for."""

    def __init__(self, contents: Contents, device: str | None, check: str | None):
        super().__init__(contents)
        ir = contents.manifest["ir"]
        self.circuit = read_circuit(ir, contents.members)
        self.format: str = ir["format"]
        self.optimize: int = ir["optimize"]
        self._state = state_type(self.circuit, self.format, self.optimize)
        if circuit_digest(self.circuit, self.format, self.optimize) != self.manifest["program"]:
            raise ValueError("its circuit does not have the digest that the manifest gives")
        purpose = f"the whole circuit in {self.format} with optimize={self.optimize}"
        self._shelf, self._device, self._check = Shelf(contents, purpose), device, check

    def __repr__(self) -> str:
        size = f"{self.circuit.num_qubits} qubits and {len(self.circuit)} gates"
        return f"<PackedCircuit of {size} in {self.format}, {self._signature}>"

    def active(self) -> AbstractContextManager[None]:
        """Inside, any program whose kernels the pack has runs on those."""
        return self._shelf.active()

    def test(self) -> None:
        with self.active():
            if (name := device_name(self._device)) != AUTO:
                self._shelf.test(open_device(name))
            elif any(map(self._shelf.serves, names := placement.candidates(self._state.nbytes))):
                placement.first_that_works(names, self._shelf.test)

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        own = {"format": self.format, "optimize": self.optimize}
        return {**own, "device": self._device, "check": self._check, **given}

    def simulate(self, **options: Any) -> State:
        """Like `samebits.simulate`, with its options by keyword."""
        with self.active():
            state = simulate(self.circuit, **self._options(options))
        return _PackedState(state.words, self._shelf) if type(state) is State else state

    def sample(self, shots: int = 1024, seed: int = 0, **options: Any) -> dict[str, int]:
        """Like `samebits.sample`, with its other options by keyword."""
        with self.active():
            return sample(self.circuit, shots, seed, **self._options(options))

    def run(self, **options: Any) -> tuple[dict[str, Any], State | None]:
        with self.active():
            return report.run(self.circuit, **self._options(options))
