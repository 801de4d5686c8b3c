"""Compares counts with another simulator's."""

import numpy as np
import pytest


def assert_alike(first, second):
    """Two samples of one size, by a chi-squared test that fails one time in a million."""
    pairs = np.array([(first.get(key, 0), second.get(key, 0)) for key in first | second], float)
    is_rare = pairs.sum(axis=1) < 10
    a, b = np.vstack([pairs[~is_rare], pairs[is_rare].sum(axis=0)]).T
    assert a.sum() == pytest.approx(b.sum())
    chi2 = pytest.importorskip("scipy.stats").chi2
    assert np.sum((a - b) ** 2 / np.maximum(a + b, 1)) < chi2.isf(1e-6, len(a)), (first, second)


def aer_counts(circuit, shots):
    simulator = pytest.importorskip("qiskit_aer").AerSimulator(
        method="statevector", max_parallel_threads=1
    )
    from qiskit import transpile

    job = simulator.run(
        transpile(circuit, simulator, optimization_level=0), shots=shots, seed_simulator=1
    )
    return job.result().get_counts()
