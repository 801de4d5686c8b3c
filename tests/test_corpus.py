"""Public OpenQASM files, from the folder that SAMEBITS_CORPUS names."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest

import samebits as sb
from tests.counts import aer_counts, assert_alike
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
        pytest.skip(f"needs hardware: {error.message}")
    assert float(state.expectation("I")) == pytest.approx(1, abs=1e-3)


REFUSED = {
    "braket-examples/mcm_ff.qasm": "no gate called 'measure_ff'",
    "openqasm/arrays.qasm": "index 4 is outside a register of 4",
    "openqasm/cphase.qasm": "'q' is not a qubit",
    "openqasm/dd.qasm": "u takes 3 parameters, got 0",
    "openqasm/defcal.qasm": "`defcalgrammar` is not supported",
    **{f"openqasm/{name}.qasm": "`extern` is not supported" for name in ("gateteleport", "scqec", "t1", "vqe")},
    **{f"qasmbench/vqe_uccsd_n{n}{form}.qasm": "'q' is not a qubit" for n in (4, 6, 8) for form in ("", "_transpiled")},
}  # fmt: skip
INPUTS = {
    "braket-examples/adder.qasm": {"a_in": 3, "b_in": 6},
    "exports/qiskit_input_v3.qasm": {"theta": 1.0},
}


def last_phase_bit(trip=0, c=0):
    """The chance that ipe.qasm ends on a 1, when its target qubit is 1."""
    one = np.sin((2**trip * 3 * np.pi / 8 - c * np.pi / 512) / 2) ** 2
    if trip == 9:
        return one
    return sum(
        p * last_phase_bit(trip + 1, 2 * (c + k) % 1024) for k, p in enumerate((1 - one, one))
    )


# The chance of each outcome, worked out from the file's text.
TELEPORTED = np.sin(0.15) ** 2
CHANCES = {
    "braket-examples/adder.qasm": {"1010000110": 1},
    "exports/qiskit_dyn_v3.qasm": {"11": 0.5, "00": 0.25, "10": 0.25},
    "openqasm/alignment.qasm": {"000": np.cos(np.pi / 8) ** 2, "100": np.sin(np.pi / 8) ** 2},
    "openqasm/ipe.qasm": {"00": 0.5, "10": (1 - last_phase_bit()) / 2, "11": last_phase_bit() / 2},
    # Its 3 / 5 is 0.
    "openqasm/rus.qasm": {"0 00": 0.9, "1 00": 0.1},
    # Its alias of the teleported qubit ends with each trip.
    "openqasm/varteleport.qasm": {"0": 0.5, "1": 0.5},
    "exports/qiskit_input_v3.qasm": {"00": np.cos(0.5) ** 2, "11": np.sin(0.5) ** 2},
    "exports/cirq_dyn_v3.qasm": {"0 0": 0.5, "1 1": 0.5},
    "openqasm/adder.qasm": {"10000": 1},
    "openqasm/inverseqft1.qasm": {"0000": 1},
    "openqasm/inverseqft2.qasm": {"0 0 0 0": 1},
    "openqasm/qec.qasm": {"01 000": 1},
    "openqasm/teleport.qasm": {
        f"{c} {b} {a}": (TELEPORTED if c else 1 - TELEPORTED) / 4 for a, b, c in np.ndindex(2, 2, 2)
    },
}
OTHERS = [row for row in INDEX if row not in STATIC and row["file"] not in REFUSED]


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_run_gets_its_cause(name):
    with pytest.raises(sb.QasmError, match=REFUSED[name]) as caught:
        sb.Circuit.load(CORPUS / name)
    assert caught.value.where.line > 0 and caught.value.hint


def in_qiskit(row):
    qiskit = pytest.importorskip("qiskit")
    if row["qiskit_2.6.3"].startswith("qasm3"):
        return pytest.importorskip("qiskit_qasm3_import").parse((CORPUS / row["file"]).read_text())
    legacy = qiskit.qasm2.LEGACY_CUSTOM_INSTRUCTIONS if "LEGACY" in row["qiskit_2.6.3"] else ()
    circuit = qiskit.qasm2.load(CORPUS / row["file"], custom_instructions=legacy)
    # Aer would take a file's own `cu` for the standard one.
    return circuit.decompose(["ctu", "cu"], reps=2)


def is_large(row):
    return row["file"] in ("openqasm/varteleport.qasm", "openqasm/ipe.qasm") or (
        row["qubits"] != "?" and int(row["qubits"]) > 8
    )


@pytest.mark.filterwarnings("ignore::samebits.QasmWarning")
@pytest.mark.parametrize(
    "row",
    [pytest.param(row, id=row["file"], marks=[pytest.mark.slow] * is_large(row)) for row in OTHERS],
)
def test_every_other_file_runs_with_the_right_counts(row):
    name = row["file"]
    circuit = sb.Circuit.load(CORPUS / name, INPUTS.get(name))
    assert sb.Circuit.from_qasm(circuit.to_qasm()).digest() == circuit.digest()
    shots = 1000 if circuit.num_qubits < 16 else 30
    try:
        counts = sb.sample(circuit, shots, device="auto" if is_large(row) else "interpreter")
    except sb.TooLargeError as error:
        pytest.skip(f"needs hardware: {error.message}")
    # Qiskit's reader has no way to give inputs.
    has_peer = row["qiskit_2.6.3"] != "no" and name not in INPUTS
    assert has_peer or name in CHANCES
    if name in CHANCES:
        assert set(counts) <= set(CHANCES[name])
        assert_alike(counts, {key: shots * chance for key, chance in CHANCES[name].items()})
    if has_peer:
        theirs = in_qiskit(row)
        assert_alike(counts, aer_counts(theirs, shots))
        if not is_large(row):
            converted = sb.Circuit.from_qiskit(theirs)
            assert_alike(counts, sb.sample(converted, shots, 1, device="interpreter"))
