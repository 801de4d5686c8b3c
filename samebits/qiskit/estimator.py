"""Qiskit's Estimator. Each entry has the bits of its circuit, bound and simulated alone."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from qiskit.primitives import BaseEstimatorV2, DataBin, PubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub

from samebits.frontend.array import Array, asarray
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.simulate import simulate
from samebits.frontend.circuit.state import expectations, pauli_masks
from samebits.frontend.numpy import random
from samebits.frontend.transforms.api import vmap
from samebits.ir.errors import TraceError
from samebits.ir.reference.arrays import reduce
from samebits.ir.types import F64, I64, Data
from samebits.qiskit.jobs import Jobs
from samebits.qiskit.seeds import entry_seeds

# The states and matrices of one batch take about this much memory.
_BATCH_BYTES = 64 << 20
_GATE_BYTES = 512
# Fewer circuits than this run one by one, on the kernels that every circuit shares.
_SMALLEST_BATCH = 8


class _Observables:
    """A pub's observables in C order: for each, its coefficients and the numbers of its strings."""

    def __init__(self, observables: Any, qubits: int):
        numbers: dict[str, int] = {}
        self.strings: list[Data] = []
        self.coefficients: list[Data] = []
        for terms in observables.reshape(-1).tolist():
            self.strings.append(np.array([numbers.setdefault(k, len(numbers)) for k in terms], I64))
            self.coefficients.append(np.array(list(terms.values()), F64))
        if others := [label for label in numbers if label.strip("IXYZ")]:
            hint = "expand its projectors first, with SparseObservable.as_paulis()"
            raise TraceError(f"the observable {others[0]!r} is not a Pauli string", hint=hint)
        # A label's last letter belongs to qubit 0.
        spelled = (
            " ".join(f"{letter}{q}" for q, letter in enumerate(label[::-1]) if letter != "I")
            for label in numbers
        )
        self.masks = np.array([pauli_masks(term, qubits) for term in spelled], I64).reshape(-1, 2)

    def strings_of(self, chosen: Data) -> Data:
        return np.unique(np.concatenate([self.strings[k] for k in np.unique(chosen)]))

    def sums(self, chosen: Data, rows: Data, strings: Data, values: Data) -> Data:
        """Entry k is observable `chosen[k]`, from row `rows[k]` of the `values` of `strings`."""
        sums = np.zeros(len(chosen), F64)
        for number in np.unique(chosen):
            own, columns = chosen == number, np.searchsorted(strings, self.strings[number])
            if columns.size:
                terms = self.coefficients[number] * values[np.ix_(rows[own], columns)]
                sums[own] = reduce(terms, fn="add", axis=1)
        return sums


class Estimator(BaseEstimatorV2):  # type: ignore[misc]
    """
    Stands in for `StatevectorEstimator`. The further options are those of `sb.simulate`.

    With a precision, an entry gains that times `sb.random.normal(sb.random.key(its own seed))`.
    """

    def __init__(
        self,
        *,
        default_precision: float = 0.0,
        seed: np.random.Generator | int | None = None,
        format: str = "c128",
        device: str | None = None,
        check: str | None = None,
        optimize: int = 0,
    ):
        self._jobs = Jobs(seed, format, device, check, optimize)
        self._default_precision = default_precision

    @property
    def default_precision(self) -> float:
        return self._default_precision

    @property
    def seed(self) -> np.random.Generator | int | None:
        return self._jobs.seed

    def run(self, pubs: Iterable[Any], *, precision: float | None = None) -> Any:
        """A job, whose result has one `PubResult` for each pub."""
        precision = self._default_precision if precision is None else precision
        coerced = [EstimatorPub.coerce(pub, precision) for pub in pubs]
        return self._jobs.submit(self._run_pub, coerced)

    def _run_pub(self, pub: Any, seed: int, number: int) -> Any:
        def spread(shape: tuple[int, ...]) -> Data:
            return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), pub.shape).ravel()

        source, bindings = pub.circuit, pub.parameter_values
        metadata = {"target_precision": pub.precision, "circuit_metadata": source.metadata}
        values = np.zeros(pub.size, F64)
        if pub.size:
            angles = bindings.as_array(source.parameters).astype(F64)
            angles = angles.reshape(bindings.size, source.num_parameters)
            observables = _Observables(pub.observables, source.num_qubits)
            sets, chosen = spread(bindings.shape), spread(pub.observables.shape)
            first, seeds = Circuit.from_qiskit(source, angles[0]), None
            if first.is_dynamic or pub.precision:
                seeds = metadata["seeds"] = entry_seeds(seed, number, pub.shape)
            shots = None
            if first.is_dynamic and seeds is not None:
                # Each entry is a shot of its own, so none shares a state.
                angles, sets, shots = angles[sets], np.arange(pub.size), seeds.ravel().tolist()
            size = 1 if shots else self._batch_size(first, observables, sets, chosen)
            for start in range(0, len(angles), size):
                own = np.flatnonzero((sets >= start) & (sets < start + size))
                if (strings := observables.strings_of(chosen[own])).size:
                    shot = {"seed": shots[start], "shot": 0} if shots else {}
                    rows = angles[start : start + size]
                    found = self._expect(source, rows, observables.masks[strings], shot)
                    values[own] = observables.sums(chosen[own], sets[own] - start, strings, found)
            if pub.precision and seeds is not None:
                keys = asarray(seeds.ravel(), device=self._jobs.device)
                values += pub.precision * np.asarray(vmap(random.normal)(keys))
        data = DataBin(evs=values.reshape(pub.shape), stds=np.zeros(pub.shape), shape=pub.shape)
        return PubResult(data, metadata=metadata)

    def _batch_size(
        self, circuit: Circuit, observables: _Observables, sets: Data, chosen: Data
    ) -> int:
        """Every state of a batch meets every string, so sets that share few strings go alone."""
        count, strings = int(sets.max()) + 1, len(observables.masks)
        wanted = np.array([len(own) for own in observables.strings])[chosen].sum() / count
        if strings > 4 * (wanted + len(circuit)):
            return 1
        nbytes = (2 * self._jobs.word.itemsize << circuit.num_qubits) + _GATE_BYTES * len(circuit)
        most = max(1, _BATCH_BYTES // (nbytes + 16 * strings))
        # Batches of one length share their program.
        return -(-count // -(-count // most))

    def _expect(self, source: Any, rows: Data, masks: Data, shot: dict[str, Any]) -> Data:
        """Each string's expectation, for each row of angles."""

        def of_row(angles: Data | Array) -> Array:
            circuit = Circuit.from_qiskit(source, angles)
            return expectations(simulate(circuit, **self._jobs.options, **shot), masks)

        if len(rows) < _SMALLEST_BATCH or not rows.size:
            return np.array([np.asarray(of_row(row)) for row in rows])
        return np.asarray(vmap(of_row)(asarray(rows, device=self._jobs.device)))
