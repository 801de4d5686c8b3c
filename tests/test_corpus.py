"""Public OpenQASM files, from the folder that SAMEBITS_CORPUS names."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest

import samebits as sb
from tests.helpers import amplitudes

CORPUS = Path(os.environ.get("SAMEBITS_CORPUS") or "")
if not (CORPUS / "INDEX.tsv").is_file():
    pytest.skip("SAMEBITS_CORPUS does not name the corpus", allow_module_level=True)

EXPECTED = json.loads((CORPUS / "EXPECTED.json").read_text())["files"]
INDEX = list(csv.DictReader((CORPUS / "INDEX.tsv").read_text().splitlines(), delimiter="\t"))
STATIC = [
    row
    for row in INDEX
    if row["kind"] in ("unitary", "initial_reset") and "input" not in row["file"]
]


@pytest.mark.parametrize("name", EXPECTED)
def test_amplitudes_match_qiskit(name):
    state, known = amplitudes(sb.Circuit.load(CORPUS / name), "cpu"), EXPECTED[name]
    assert len(state) == 1 << known["qubits"]
    for index, real, imag in known["top"]:
        assert state[index] == pytest.approx(complex(real, imag), abs=1e-9)
    k = np.arange(len(state))
    checksum = np.sum(state * np.exp(1j * np.sqrt(2) * (k * k % 8191)))
    assert checksum == pytest.approx(complex(*known["checksum"]), abs=1e-7)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(row["file"], marks=[pytest.mark.slow] * (int(row["qubits"]) > 23))
        for row in STATIC
        if row["file"] not in EXPECTED
    ],
)
def test_a_static_file_runs(name):
    try:
        state = sb.simulate(sb.Circuit.load(CORPUS / name))
    except sb.TooLargeError as error:
        pytest.skip(error.message)
    assert float(state.expectation("I")) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", [row["file"] for row in INDEX if row not in STATIC])
def test_any_other_file_runs_or_names_its_line(name):
    try:
        state = sb.simulate(sb.Circuit.load(CORPUS / name))
    except (sb.QasmError, sb.UnsupportedError) as error:
        assert error.where.line > 0 and error.hint
    else:
        assert float(state.expectation("I")) == pytest.approx(1, abs=1e-6)
