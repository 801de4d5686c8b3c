"""`State`: the result of a simulation, and what can be read from it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from samebits.frontend.array import Array, asarray
from samebits.frontend.circuit.circuit import whole_number
from samebits.frontend.circuit.scalars import scalars_as_row
from samebits.frontend.control import digest
from samebits.frontend.evaluate import evaluate, leaf
from samebits.frontend.graph import Node, caller, record
from samebits.frontend.numpy import elementwise, random
from samebits.frontend.regions import IN_BRANCH
from samebits.ir import ops
from samebits.ir.errors import TraceError
from samebits.ir.float_mode import default_rounding
from samebits.ir.formats import format_name, one
from samebits.ir.types import COMPLEX, F64, I32, I64, U64, Data
from samebits.runtime.allowance import require_shots
from samebits.runtime.evidence import Evidence

_PAULI = re.compile(r"([IXYZ])([0-9]{1,9})")


def settled(array: Array) -> Array:
    """Runs it now, unless it is being traced, so that errors come from the call at fault."""
    if array.node.trace is None and not IN_BRANCH.get():
        evaluate([array.node])
    return array


def _stream(seed: Any, first_shot: int) -> Node:
    """A traced seed counts modulo 2^64, so it may be a key of `sb.random`."""
    if isinstance(seed, Array) and seed.node.trace is not None:
        return asarray(np.array([0, first_shot, 0], U64)).at[0].set(random.key(seed)).node
    return leaf(np.array([whole_number(seed, "the seed", limit=1 << 64), first_shot, 0], U64))


def pauli_masks(term: Any, qubits: int) -> tuple[int, int]:
    """The qubits with X or Y, and those with Z or Y."""
    flips = signs = seen = 0
    for factor in term.split() if isinstance(term, str) else [repr(term)]:
        if factor == "I":
            continue
        if not (match := _PAULI.fullmatch(factor)):
            hint = 'write each factor as a letter and its qubit, as in "Z0 X2"'
            raise TraceError(f"{term!r} is not a Pauli string", where=caller(), hint=hint)
        bit = 1 << whole_number(int(match[2]), f"a qubit of {term!r}", limit=qubits)
        if seen & bit:
            raise TraceError(f"{term!r} names qubit {match[2]} twice", where=caller())
        seen |= bit
        flips |= bit * (match[1] in "XY")
        signs |= bit * (match[1] in "ZY")
    return flips, signs


@dataclass(eq=False, repr=False)
class State:
    """`words` has a row for each basis state: the real word, then the imaginary one."""

    words: Array

    @property
    def num_qubits(self) -> int:
        return len(self.words).bit_length() - 1

    @property
    def format(self) -> str:
        return format_name(self.words.dtype)

    @property
    def device(self) -> str:
        return self.words.device

    @property
    def evidence(self) -> Evidence | None:
        return self.words.evidence

    def __repr__(self) -> str:
        return f"<State of {self.num_qubits} qubits in {self.format}, on {self.device}>"

    def _repr_svg_(self) -> str | None:
        from samebits.frontend.charts.api import svg_for_notebook

        return svg_for_notebook(self)

    @property
    def amplitudes(self) -> Array:
        """The words' exact values: complex64 for c64, and otherwise complex128."""
        words = self.words
        if words.dtype == I32:
            words = words.astype(F64) * (1 / one(I32))
        return elementwise.apply("complex", words[:, 0], words[:, 1])

    def probabilities(self) -> Array:
        return elementwise.apply("probability", self.words[:, 0], self.words[:, 1])

    def digest(self) -> str:
        return digest(self.words)

    def sample(self, shots: int, seed: int | Array = 0) -> Array:
        """A basis index for each shot. Fewer shots give a prefix of the same sequence."""
        return self.sample_range(0, whole_number(shots, "shots"), seed)

    def sample_range(self, start: int, stop: int, seed: int | Array = 0) -> Array:
        """Shots `start` up to `stop` of that sequence, without the ones before."""
        start = whole_number(start, "the first shot", limit=1 << 63)
        count = require_shots(whole_number(stop, "the last shot", start, 1 << 63) - start, caller())
        stream = _stream(seed, start)
        if not count:
            return asarray(np.zeros(0, I64), device=self.words.node.device)
        return settled(Array(record(ops.SAMPLE, self.words.node, stream, shape=(count,))))

    @default_rounding
    def expectation(self, observable: str | Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Array:
        """Of one Pauli string such as "Z0 X2", or of a sum of them with real coefficients."""
        if isinstance(observable, str):
            observable = {observable: 1.0}
        try:
            items = observable.items() if isinstance(observable, Mapping) else observable
            terms = [(term, coefficient) for term, coefficient in items]
        except (TypeError, ValueError):
            message = "an observable maps Pauli strings to coefficients"
            raise TraceError(message, where=caller()) from None
        if not terms:
            return asarray(0.0)
        paulis = np.array([pauli_masks(term, self.num_qubits) for term, _ in terms], I64)
        return self._weighted_sum(paulis, [_coefficient(value) for _, value in terms])

    def _weighted_sum(self, masks: Data, coefficients: list[Any]) -> Array:
        # One name for all three, as a value that is still held would be stored.
        result = expectations(self, masks)
        result = scalars_as_row(coefficients) * result
        result = Array(record(ops.REDUCE, result.node, fn="add", axis=0))
        return settled(result)


def expectations(state: State, masks: Data) -> Array:
    """One for each row of `pauli_masks`."""
    return Array(record(ops.EXPECT, state.words.node, leaf(masks)))


def _coefficient(value: Any) -> Any:
    if isinstance(value, complex) and not value.imag:
        value = value.real
    if isinstance(value, float):
        return value
    array = asarray(value)
    if array.shape or array.dtype in COMPLEX:
        raise TraceError(
            f"a coefficient is one real number, got a {array.node.type}", where=caller()
        )
    return array.astype(F64)
