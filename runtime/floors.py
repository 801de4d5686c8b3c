"""The bytes and products of a circuit's sweeps, and the least time that a device needs for them."""

from typing import Any

import numpy as np

from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.errors import TooLargeError
from samebits.ir.formats import FORMATS
from samebits.ir.gates import Form
from samebits.ir.plan import TURN
from samebits.runtime.meter import TABLES, Meter

# For each amplitude that a step's controls select. A phase changes only half of them.
_PRODUCTS = {
    Form.PHASE: 2,
    Form.DIAGONAL: 4,
    Form.REAL: 4,
    Form.CROSS: 4,
    Form.REAL_CORNER: 7,
    Form.DENSE: 8,
    TURN: 4,
}
# The units that can compute a format's products.
_UNITS = {"q30": ("int64", "float64"), "c64": ("float32",), "c128": ("float64",)}
# A smaller state may stay in a cache, where memory sets it no limit.
_BEYOND_CACHES = 64 << 20


def moved_bytes(step: Sweeps) -> int:
    """Each sweep reads and writes the tiles that are not known to be zero."""
    real = (1 << step.plan.gates.qubits) - 1
    visited = (step.plan.sweeps["qubits"] | step.plan.sweeps["spread"]) & real
    amplitudes = sum(1 << mask.bit_count() for mask in visited.tolist())
    return step.entries * amplitudes * 4 * FORMATS[step.format].itemsize


def products(step: Sweeps) -> int:
    plan, real = step.plan, (1 << step.plan.gates.qubits) - 1
    sweeps = plan.sweeps[plan.sweep_of_stage[plan.stage_of_step]]
    visited, forms = (sweeps["qubits"] | sweeps["spread"]) & real, plan.steps["form"]
    is_phase = forms == Form.PHASE
    ones = plan.steps["controls"] | np.where(is_phase, plan.steps["target"], 0)
    applies = ones & ~visited & ~sweeps["fixed"] == 0
    each = np.array([_PRODUCTS.get(form, 0) for form in forms.tolist()]) * (1 + is_phase)
    return step.entries * int((each * applies * 2.0 ** np.bitwise_count(visited & ~ones)).sum())


def _memory_rate(meter: Meter, state_bytes: int) -> float | None:
    if state_bytes < _BEYOND_CACHES:
        return None
    try:
        meter.use_table(min(state_bytes, TABLES[-1]))
    except TooLargeError:
        return None
    return meter.streaming("update")


def floor(meter: Meter, format: str, state_bytes: int, moved: int, count: int) -> dict[str, Any]:
    """Moving and multiplying can overlap, so the floor is the longer of the two."""
    rates = {unit: meter.multiply_adds(unit) for unit in _UNITS[format]}
    unit, memory = max(rates, key=rates.__getitem__), _memory_rate(meter, state_bytes)
    times = {"arithmetic": count / rates[unit], "memory": moved / memory if memory else 0.0}
    return {
        "bytes_per_second": memory,
        "memory_seconds": times["memory"] if memory else None,
        "unit": unit,
        "multiply_adds_per_second": rates[unit],
        "arithmetic_seconds": times["arithmetic"],
        "bound": max(times, key=times.__getitem__),
        "seconds": max(times.values()),
    }
