"""
Runs a circuit's sweeps, and stands in for the range check that they leave out.

No word can exceed the state's norm. So a bound on the norm is carried from sweep to sweep, and
measured afresh when it grows too large. A sweep that still cannot be proved safe runs one gate at
a time, on the kernel that checks.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

import numpy as np

from samebits.codegen.program import Launch
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.formats import FORMATS, bad_word, one, overflow
from samebits.ir.gates import CODES, RECIPE_KINDS
from samebits.ir.types import F64, I32, Data, DType
from samebits.runtime.device import Buffer, Device
from samebits.runtime.progress import WATCHER

# Covers the rounding of this module's own float64 arithmetic.
_SLACK = 1 + 2.0**-10
_LEAST_SCALE = 2.0**-40
_GENERAL_KINDS = [CODES[name] for name in ("u", "matrix", *RECIPE_KINDS)]
# Runs the sweep of that number, whole or in windows, with the function that makes a launch.
SweepRunner = Callable[[int, Callable[[Launch], None]], None]
# Makes a sweep's launch in pieces, with that function, so that other work can go in between.
Cutter = Callable[[Sweeps, int, Callable[[Launch], None], Launch], None]
CUTTER: ContextVar[Cutter | None] = ContextVar("cutter", default=None)


def words_fit(matrices: Data, word: DType) -> Data:
    if word == I32:
        words = np.rint(matrices * one(word))
        return np.asarray(((words >= -(2**31)) & (words < 2**31)).all(axis=1))
    return np.asarray(np.isfinite(matrices.astype(word)).all(axis=1))


def _log_growth(matrices: Data, kinds: Data, word: DType) -> Data:
    """For each gate, the logarithm of the most by which it can lengthen a state as rounded."""
    a, b, c, d = matrices.view(np.complex128).T
    # Gershgorin's bound on the eigenvalues of M*M, which is tight for a unitary M.
    columns = np.maximum(abs(a) ** 2 + abs(c) ** 2, abs(b) ** 2 + abs(d) ** 2)
    stretch = np.sqrt(columns + abs(a.conj() * b + c.conj() * d))
    rounding = 2.0**-29 if word == I32 else 16 * float(np.finfo(word).eps)
    # Any other gate may have controls, and so leave most of the state as it is.
    growth = (
        np.log(np.maximum(stretch, np.where(kinds == CODES["scale"], _LEAST_SCALE, 1))) + rounding
    )
    return np.where(words_fit(matrices, word), growth, np.inf)


def _batch_growth(matrices: Data, kinds: Data, word: DType) -> Data:
    """The most among a batch's entries. A gate with at most one angle is unitary, or else NaN."""
    growth = _log_growth(matrices[0], kinds, word)
    if len(matrices) > 1:
        growth[np.isnan(matrices.sum(axis=0)).any(axis=1)] = np.inf
        general = np.isin(kinds, _GENERAL_KINDS)
        words = np.ascontiguousarray(matrices[:, general]).reshape(-1, 8)
        each = _log_growth(words, np.tile(kinds[general], len(matrices)), word)
        growth[general] = each.reshape(len(matrices), -1).max(axis=0)
    return growth


def _peaks(logarithms: Data, bounds: list[int]) -> Data:
    """The most by which any beginning of each sweep lengthens a state."""
    sweeps = (logarithms[first:last] for first, last in zip(bounds, bounds[1:]))
    return np.exp([np.cumsum(sweep).max(initial=0) for sweep in sweeps])


def run_sweeps(
    step: Sweeps,
    device: Device,
    buffers: list[Buffer],
    launch: Callable[[Launch], None],
    runner: SweepRunner | None = None,
) -> None:
    takeover = None
    if step.specialiser:
        from samebits.runtime.takeover import Takeover

        takeover = Takeover(step, device, buffers, launch)

    def run(sweep: int) -> None:
        best = partial(takeover.launch, sweep) if takeover else launch
        if cutter := CUTTER.get():
            best = partial(cutter, step, sweep, best)
        if runner:
            runner(sweep, best)
        else:
            best(step.sweeps[sweep])

    summing, checked = step.norm, step.checked
    if summing is None or checked is None:
        for sweep in range(len(step.sweeps)):
            run(sweep)
        return

    word, gates = FORMATS[step.format], step.plan.gates
    sets, rows = (step.entries, step.matrix_rows) if step.matrix_rows else (1, len(gates))
    matrices = buffers[step.matrices].read(0, 64 * sets * rows).view(F64).reshape(sets, rows, 8)
    matrices = matrices[:, : len(gates)]
    bounds = [*step.plan.sweeps["first_gate"].tolist(), len(gates)]
    with np.errstate(all="ignore"):
        logarithms = np.append(_batch_growth(matrices, gates.kinds, word), 0)
        growths = np.exp(np.add.reduceat(logarithms, bounds[:-1]))
        # Only a scale shortens a state, and within a sweep the shears before it may come first.
        peaks = growths if logarithms.min() >= 0 else _peaks(logarithms, bounds)
    # In q30 a gate moves each word by at most two units. A float's underflow is far below that.
    drift = (2.0**-29 if word == I32 else 2.0**-100) * math.sqrt(2 << gates.qubits)
    limit = (2.0 if word == I32 else float(np.finfo(word).max)) / _SLACK

    def measure() -> float:
        launch(summing)
        with np.errstate(all="ignore"):
            sums = buffers[summing.buffers[-1]].read().view(F64).reshape(step.entries, -1)
            squares = sums.sum(axis=1).max()
        return math.sqrt(squares) / one(word)

    def run_checked(gate: int) -> None:
        with np.errstate(all="ignore"):
            if not words_fit(matrices[:, gate], word).all():
                raise bad_word(gates.number(gate), word, gates.place(gate))
        own = (gate, 1 << int(gates.targets[gate]), int(gates.controls[gate]))
        launch(replace(checked, scalars=checked.scalars[:-3] + own))
        if buffers[checked.buffers[-1]].read().any():
            raise overflow(gates.number(gate), word, gates.place(gate))

    watcher, norm = WATCHER.get(), 1.0 if step.unit_norm else math.inf
    for sweep, (growth, peak, first, last) in enumerate(
        zip(growths.tolist(), peaks.tolist(), bounds, bounds[1:])
    ):
        added = drift * (last - first)
        if not (norm + added) * peak < limit:
            norm = measure()
        is_safe, norm = (norm + added) * peak < limit, (norm + added) * growth
        if is_safe:
            run(sweep)
        else:
            for gate in range(first, last):
                if gates.kinds[gate] != CODES["id"]:
                    run_checked(gate)
        if watcher and watcher.advance:
            device.synchronize()
            watcher.advance(last, len(gates))
