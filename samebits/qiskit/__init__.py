"""Qiskit's V2 primitives, with the same bits on every device."""

# ruff: noqa: E402, F401
# mypy: implicit-reexport
from samebits.ir.extras import require as _require

_require("qiskit", "qiskit", "Qiskit")

from samebits.qiskit.estimator import Estimator
from samebits.qiskit.sampler import Sampler
from samebits.qiskit.seeds import entry_seed
