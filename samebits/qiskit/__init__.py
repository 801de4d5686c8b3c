"""Qiskit's V2 primitives, with the same bits on every device."""

# ruff: noqa: E402, F401
# mypy: implicit-reexport
from samebits.frontend.circuit.qiskit_extra import require_qiskit as _require_qiskit

_require_qiskit()

from samebits.qiskit.estimator import Estimator
from samebits.qiskit.sampler import Sampler
from samebits.qiskit.seeds import entry_seed
