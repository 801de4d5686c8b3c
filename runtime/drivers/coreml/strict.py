"""
Evaluates a reloaded model in strict float16: every product and every partial sum is rounded.

Each sum takes its terms in a new random order, as a chain or as a tree. Real accumulators are wider
and would hide an overflow, so a sum whose terms could leave the exact range is an error here.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from samebits.codegen.coreml.packages import Graph, Step
from samebits.ir.digits import EXACT
from samebits.ir.errors import DeviceError, MismatchError
from samebits.ir.types import F16, F32, Data

# The terms of this many lanes stay in the processor's cache.
_TERMS_AT_ONCE = 1 << 17
_SPLITTER = np.float32(2**13 + 1)
_NEVER_ROUND: Mapping[str, Callable[..., Data]] = {
    "minimum": np.minimum,
    "maximum": np.maximum,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
}


class InexactError(MismatchError, DeviceError):
    """A model's result could depend on how the hardware adds."""


def to_half(x: Data) -> Data:
    """
    Rounds float32 integers below 65520 to float16's values, in place.

    This is Veltkamp's splitting. NumPy's own float16 gives the same, several times slower.
    """
    spread = x * _SPLITTER
    np.subtract(spread, x, out=x)
    return np.subtract(spread, x, out=x)


@dataclass(frozen=True)
class Evaluator:
    """Lanes are independent, so inputs may have fewer than declared. `lenient` only rounds."""

    name: str
    graph: Graph
    lenient: bool = False
    random: np.random.Generator = field(default_factory=np.random.default_rng)

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise DeviceError(f"the model {self.name} {problem}")

    def _within(self, magnitudes: Data, step: Step) -> None:
        if not self.lenient and (largest := magnitudes.max()) > EXACT:
            raise InexactError(
                f"in the model {self.name}, the terms of a {step.fn} reach {largest:.0f}, "
                f"but float16 is exact only up to {EXACT}"
            )

    def _operand(self, data: Data, what: str) -> Data:
        wide = data.astype(F32)
        is_exact = (np.rint(wide) == wide).all() and abs(wide).max() <= EXACT
        self._require(bool(is_exact), f"has {what} that is no integer of at most {EXACT}")
        return wide

    def _total(self, terms: Data) -> Data:
        """Along the first axis, whose order is random already. It overwrites `terms`."""
        count, is_tree = len(terms), self.random.integers(2)
        while count > 1:
            added = count // 2 if is_tree else 1
            terms[:added] += terms[count - added : count]
            to_half(terms[:added])
            count -= added
        return np.asarray(terms[0])

    def _matmul(self, step: Step, x: Data, y: Data) -> Data:
        self._require(x.shape[:-2] == y.shape[:-2] == (1, 1), "has a batch of matrices")
        x, y = x[0, 0], y[0, 0]
        result, live = np.zeros((len(x), y.shape[1]), F32), np.flatnonzero(x.any(axis=1))
        if not len(live):
            return result[None, None]
        # A zero adds nothing in any order. Those come last in each row, and most are left out.
        x = x[live]
        order = np.argsort(self.random.random(x.shape) + (x == 0), axis=1)
        order = order[:, : np.count_nonzero(x, axis=1).max()].T
        factors, lanes = x[np.arange(len(x)), order][..., None], _TERMS_AT_ONCE // order.size + 1
        self._within(abs(x) @ abs(y), step)
        for start in range(0, y.shape[1], lanes):
            terms = y[:, start : start + lanes][order]
            terms *= factors
            result[live, start : start + lanes] = self._total(to_half(terms))
        return result[None, None]

    def _step(self, step: Step, given: Mapping[str, Data]) -> Data:
        if step.fn == "select":
            return np.where(given["cond"], given["a"], given["b"])
        if step.fn in _NEVER_ROUND:
            return _NEVER_ROUND[step.fn](given["x"], given["y"])
        if step.fn == "reduce_sum":
            x, (axis,) = given["x"], given["axes"].tolist()
            self._require(bool(given["keep_dims"]) and 0 <= axis < x.ndim - 1, "sums its lanes")
            self._within(abs(x).sum(axis), step)
            terms = np.moveaxis(x, axis, 0)[self.random.permutation(x.shape[axis])]
            return np.expand_dims(self._total(terms), axis)
        if step.fn == "matmul":
            self._require(not (given["transpose_x"] or given["transpose_y"]), "transposes")
            return self._matmul(step, given["x"], given["y"])
        self._require(step.fn in ("add", "sub", "mul"), f"has the unknown op {step.fn}")
        x, y = given["x"], given["y"]
        self._within(abs(x * y) if step.fn == "mul" else abs(x) + abs(y), step)
        return to_half(x * y if step.fn == "mul" else x + y if step.fn == "add" else x - y)

    def __call__(self, inputs: Mapping[str, Data]) -> dict[str, Data]:
        self._require(inputs.keys() == self.graph.inputs.keys(), "has other inputs")
        values = {}
        for name, (shape, dtype) in self.graph.inputs.items():
            *rows, lanes = inputs[name].shape
            fits = dtype == "fp16" and (*rows, max(lanes, shape[-1])) == shape
            self._require(fits, f"takes {name} as {dtype} {shape}, not fp16 {inputs[name].shape}")
            values[name] = self._operand(inputs[name], "an input")
        for step in self.graph.steps:
            self._require(step.dtype in ("fp16", "bool"), f"computes a {step.fn} in {step.dtype}")
            given = {
                key: values[x] if isinstance(x, str) else x for key, x in step.operands.items()
            }
            given |= {
                key: self._operand(x, "a constant") for key, x in given.items() if x.dtype == F16
            }
            values[step.result] = self._step(step, given)
        return {name: values[name] for name in self.graph.outputs}
