"""Packs, resumed runs and ranks work on the NPUs, which leave a circuit's floats to the host."""

import pytest

import samebits as sb
from samebits.frontend.circuit.course import Course
from tests.conftest import present
from tests.helpers import random_circuit
from tests.threaded_ranks import on_ranks

CIRCUIT = random_circuit(5, 8, seed=4)


@pytest.fixture(params=["aie:emulated", "coreml:emulated"])
def npu(request):
    return present(request.param)


@pytest.fixture(scope="module")
def digest():
    return sb.simulate(CIRCUIT, device="interpreter").digest()


def test_a_pack_is_built_from_its_ir(npu, digest):
    with pytest.raises(sb.Error, match=f"and not for {npu.partition(':')[0]}"):
        sb.pack(CIRCUIT, targets=[npu])
    state = sb.load(bytes(sb.pack(CIRCUIT, targets=())), device=npu).simulate()
    assert (state.device, state.digest()) == (npu, digest)


def test_a_run_is_resumed(npu, digest):
    first, second = (Course(CIRCUIT, "q30", npu, 0) for _ in range(2))
    first.advance(len(first) // 2)
    second.load(first.position, first.pieces())
    second.advance(len(second))
    assert second.state().digest() == digest


def test_two_ranks(npu, digest):
    found = on_ranks(2, lambda comm: sb.simulate(CIRCUIT, device=npu, comm=comm).digest())
    assert found == [digest] * 2
