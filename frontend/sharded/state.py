"""`ShardedState`: the result of a simulation with `comm=`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from blake3 import blake3

from samebits.frontend.array import Array
from samebits.frontend.charts.survey import Peak, Survey, survey
from samebits.frontend.circuit.circuit import whole_number
from samebits.frontend.circuit.state import State
from samebits.frontend.dynamic.tree import draws_of
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import caller, record
from samebits.frontend.sharded import readout
from samebits.frontend.sharded.shares import Shares
from samebits.ir import ops
from samebits.ir.internals import internal
from samebits.ir.types import I64, U64, Data
from samebits.runtime.allowance import require_shots

_SHOTS_AT_ONCE = 1 << 20
_OUTLINE = 256


@internal("shares", "stream")
class ShardedState(State):
    """
    `words`, `amplitudes` and `probabilities()` are this rank's share: the `rows` of the state.

    `digest`, `sample` and `expectation` are of the whole state. Every rank must call them, and
    every rank gets the result. With fewer than two amplitudes for each rank, each has them all.
    """

    def __init__(self, words: Array, shares: Shares):
        words.node.evidence = shares.evidence()
        super().__init__(words)
        self.shares = shares

    @property
    def rows(self) -> range:
        return self.shares.rows

    @property
    def num_qubits(self) -> int:
        return self.shares.whole.shape[0].bit_length() - 1

    def __repr__(self) -> str:
        group = self.shares.group
        return f"{super().__repr__()[:-1]}, share {group.rank} of {group.size}>"

    def _repr_svg_(self) -> None:
        """A chart would need every rank."""

    @contextmanager
    def _calling(self, name: str, **facts: Any) -> Iterator[None]:
        with self.shares.everyone.together():
            facts = {"the call": name, "the qubits": self.num_qubits, "format": self.format} | facts
            self.shares.everyone.require_same(facts, caller())
            yield

    def _as_array(self, data: Data) -> Array:
        node = leaf(data, self.shares.device)
        node.evidence = self.evidence
        return Array(node)

    def stream(self, consume: Callable[[Data], object]) -> None:
        with self._calling("stream"):
            readout.stream(self.shares, self.words, consume)

    def digest(self) -> str:
        with self._calling("digest"):
            return readout.digest(self.shares, self.words)

    def sample(self, shots: int, seed: int | Array = 0) -> Array:
        with self.shares.everyone.together():
            return super().sample(shots, seed)

    def sample_range(self, start: int, stop: int, seed: int | Array = 0) -> Array:
        with self.shares.everyone.together():
            start = whole_number(start, "the first shot", limit=1 << 63)
            stop = whole_number(stop, "the last shot", start, 1 << 63)
            seed = whole_number(seed, "the seed", limit=1 << 64)
            require_shots(stop - start, caller())
            with self._calling("sample", shots=[start, stop], seed=seed):
                indices = np.empty(stop - start, I64)
                for first in range(0, len(indices), _SHOTS_AT_ONCE):
                    some = indices[first : first + _SHOTS_AT_ONCE]
                    shots = np.arange(len(some), dtype=U64) + np.uint64(start + first)
                    draws = draws_of(seed, shots, 0, 1)[:, 0]
                    some[...] = readout.sample(self.shares, self.words, draws)
            return self._as_array(indices)

    def expectation(self, observable: str | Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Array:
        with self.shares.everyone.together():
            return super().expectation(observable)

    def _weighted_sum(self, masks: Data, coefficients: list[Any]) -> Array:
        strings = {"the Pauli strings' digest": blake3(masks.tobytes()).hexdigest(8)}
        with self._calling("expectation", **strings):
            values = readout.expectations(self.shares, self.words, masks)
        # The values are on the host already, and the device may lack float64.
        terms = Array(leaf(np.array(list(map(float, coefficients))), "interpreter")) * values
        return self._as_array(np.asarray(Array(record(ops.REDUCE, terms.node, fn="add", axis=0))))


@survey.register
def _survey(state: ShardedState, most: int) -> Survey:
    group = state.shares.group
    with state._calling("survey", peaks=most):
        peaks, nonzero, outline = survey(State(state.words), most)
        listed = [
            (-chance, state.rows.start + int(key, 2), z.real, z.imag) for key, chance, z in peaks
        ]
        every, counts, outlines = zip(*group.gather([listed, nonzero, outline.tolist()]))
    best = sorted(peak for some in every for peak in some)[:most]
    peaks = [Peak(f"{index:0{state.num_qubits}b}", -low, complex(*z)) for low, index, *z in best]
    outline = np.concatenate(outlines)
    return Survey(peaks, sum(counts), outline.reshape(min(len(outline), _OUTLINE), -1).sum(axis=1))
