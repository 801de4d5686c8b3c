"""What a new user is likely to type first."""

import pytest

import samebits as sb


def test_a_file_name_given_as_a_program():
    with pytest.raises(sb.QasmError, match="Circuit.load"):
        sb.Circuit.from_qasm("examples/grover.qasm")
    assert len(sb.Circuit.from_qasm("qubit q; h q; // from grover.qasm")) == 1
