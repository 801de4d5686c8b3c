"""Packs as the worker's programs. Only one that had to be rebuilt from its IR is raced."""

from collections.abc import Hashable, Mapping
from contextvars import copy_context
from typing import Any

from samebits.frontend import trees
from samebits.frontend.arguments import Arguments
from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.control import digest
from samebits.frontend.packs.circuits import PackedCircuit
from samebits.frontend.packs.files import unpack
from samebits.frontend.receipts import witnessed_call
from samebits.ir.errors import TraceError
from samebits.ir.types import ArrayType
from samebits.runtime.devices import open_device
from samebits.runtime.evidence import checking
from samebits.runtime.packs import container
from samebits.runtime.progress import watching
from samebits.runtime.tuning.choices import PREFERRED
from samebits.runtime.tuning.turns import SLICE_SECONDS
from samebits.worker import arrays
from samebits.worker.circuits import CODE_BYTES, CircuitSource
from samebits.worker.programs import Advance, Loaded, Outcome
from samebits.worker.protocol import Fields, Request, RequestError

_BYTES_AN_OP = 8 << 10
_FOR_CIRCUITS = ("format", "optimize", "shots", "seed", "max_trips")


class _Circuit(CircuitSource):
    def __init__(self, packed: PackedCircuit, device: str):
        super().__init__(b"", device, None)
        self._packed = packed
        self._defaults = packed.format, packed.optimize

    @property
    def nbytes(self) -> int:
        # A driver keeps a copy of what it loads.
        return super().nbytes + 2 * self._packed.nbytes + CODE_BYTES

    def _read(self, inputs: Fields | None) -> Circuit:
        if inputs:
            raise RequestError("a packed circuit has no inputs: they were set as it was packed")
        return self._packed.circuit

    def _run(self, *arguments: Any) -> Outcome:
        with self._packed.active():
            return super()._run(*arguments)

    def prepare(self, request: Request, advance: Advance) -> Fields:
        return super().prepare(request, advance) | {"signer": self._packed.signer}

    def race_key(self, request: Request) -> Hashable | None:
        is_rebuilt = self._packed._shelf.rebuilds_for(open_device(self._device))
        return super().race_key(request) if is_rebuilt else None


class _Function(Loaded):
    kind = "function"

    def __init__(self, packed: Any, contents: container.Contents, device: str):
        self._packed, self._contents, self._device = packed, contents, device
        self._types: list[ArrayType] = packed._parameters.types
        self._seconds = float("inf")

    @property
    def nbytes(self) -> int:
        ops = len(self._packed._frozen.traced.listing.steps)
        captured = sum(node.type.nbytes for node in self._packed._frozen.traced.captured)
        return int(2 * self._packed.nbytes - captured + CODE_BYTES + _BYTES_AN_OP * ops)

    def _arguments(self, request: Request) -> Arguments:
        given = [] if request.inputs is None else request.inputs
        if not isinstance(given, list) or len(given) != len(self._types):
            got = len(given) if isinstance(given, list) else "an object"
            message = f"inputs must be a list of {len(self._types)} arrays, got {got}"
            raise RequestError(message, hint="the answer to prepare lists their types")
        leaves = [arrays.read(one, f"input {number}") for number, one in enumerate(given)]
        for number, (leaf, wanted) in enumerate(zip(leaves, self._types)):
            if (found := ArrayType(leaf.shape, leaf.dtype)) != wanted:
                raise TraceError(f"input {number} must be a {wanted}, got a {found}")
        return Arguments(leaves, (), {}, None, self._packed._parameters.donated)

    def _run(self, packed: Any, request: Request, advance: Advance) -> Outcome:
        _require_no_options(request)
        call, issue = self._arguments(request), None
        with checking(request.check), watching(advance) as watcher:
            if request.receipt:
                result, issue = witnessed_call(packed, call)
            else:
                result = packed._call(call)
        outputs = [value for value in trees.flatten(result)[0] if isinstance(value, Array)]
        assert outputs[0].evidence is not None
        report = {**outputs[0].evidence.to_json(), "seconds": watcher.running}
        return Outcome(report, outputs, [digest(output) for output in outputs], issue)

    def run(self, request: Request, advance: Advance) -> Outcome:
        return self._run(self._packed, request, advance)

    def prepare(self, request: Request, advance: Advance) -> Fields:
        _require_no_options(request)
        if request.inputs is not None or not self._types:
            self._seconds = self.run(request, advance).report["seconds"]
        results = [one for one in self._packed._frozen.traced.outline if type(one) is ArrayType]
        return {
            "inputs": [arrays.type_fields(one) for one in self._types],
            "outputs": [arrays.type_fields(one) for one in results],
            "signer": self._packed.signer,
        }

    def race_key(self, request: Request) -> Hashable | None:
        """An array kernel cannot be cut into pieces, so a whole call must fit in a turn."""
        is_short = request.inputs is not None and self._seconds <= SLICE_SECONDS
        shelf = self._packed._frozen.shelf
        return () if is_short and shelf.rebuilds_for(open_device(self._device)) else None

    def rehearse(self, request: Request, advance: Advance) -> None:
        self.run(request, advance)

    def adopt(self, request: Request, winners: Mapping[str, str], advance: Advance) -> None:
        packed, context = unpack(self._contents, self._device), copy_context()
        context.run(PREFERRED.set, winners)
        context.run(self._run, packed, request, advance)
        self._packed = packed


def _require_no_options(request: Request) -> None:
    for name in _FOR_CIRCUITS:
        if getattr(request, name) is not None:
            raise RequestError(f"{name} is for a circuit, and this program is a function")


def load(source: bytes, device: str, trust: str | None) -> Loaded:
    """No native code is loaded before the signer is checked, and none runs a job untested."""
    contents = container.read(source, trust)
    packed = unpack(contents, device)
    packed.test()
    if isinstance(packed, PackedCircuit):
        return _Circuit(packed, device)
    return _Function(packed, contents, device)
