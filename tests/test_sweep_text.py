"""A CPU's sweep kernel is written once for all circuits that have the same arithmetic."""

import numpy as np

import samebits as sb
from samebits.codegen.iree import sweep_launches
from samebits.frontend.dynamic.programs import compiled_apply


def source_of(circuit):
    words = np.zeros((1 << circuit.num_qubits, 2), np.float32)
    table = circuit.storage.table(circuit.num_qubits).to_bytes()
    return compiled_apply().lower(words, np.zeros((16, 8)), table, 0).source


def test_another_circuit_gets_the_text_that_it_would_have_written(monkeypatch):
    monkeypatch.setattr(sweep_launches, "_TEXTS", {})
    circuit = sb.Circuit(9).h(8).crz(1, 8, 0)
    written = source_of(circuit)
    sweep_launches._TEXTS.clear()
    source_of(sb.Circuit(2).x(0))
    monkeypatch.setattr(sweep_launches.SweepKernel, "write", None)
    assert source_of(circuit) == written
