import pytest

import samebits as sb
from tests.helpers import VECTORS


@pytest.mark.parametrize("entry", VECTORS["circuits"], ids=["bell", "small", "long"])
def test_circuit(entry, format, any_device):
    state = sb.simulate(sb.Circuit.from_qasm(entry["qasm"]), format, any_device)
    known = entry[format]
    assert state.device == any_device
    assert state.digest() == known["digest"]
    assert state.words[:2].tolist() == known["first_rows"]
    assert state.sample(12, seed=7).tolist() == known["sample(12, seed=7)"]
    assert float(state.expectation({"X0 Y1": 1.0})).hex() == known["X0 Y1"]
