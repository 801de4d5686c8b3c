import numpy as np
import pytest

import samebits as sb
from samebits.frontend.circuit.course import Course
from samebits.runtime.progress import watching
from tests.helpers import random_circuit
from tests.threaded_ranks import on_ranks


def words_of(course):
    return b"".join(piece.tobytes() for piece in course.pieces())


@pytest.mark.parametrize("optimize", [0, 1])
def test_strides_on_any_ranks_end_in_the_same_state(format, optimize):
    circuit = random_circuit(5, 25, optimize)
    course = Course(circuit, format, "interpreter", optimize)
    course.advance(len(course) // 3)
    position, data = course.position, words_of(course)

    def go_on(comm):
        course = Course(circuit, format, "interpreter", optimize, comm)
        own = data[len(data) * comm.rank // 4 :][: len(data) // 4]
        course.load(position, [own[:5], own[5:]])
        course.advance(position + 4)
        course.advance(len(course))
        return course.state().digest()

    wanted = sb.simulate(circuit, format, "interpreter", optimize=optimize).digest()
    course.advance(len(course))
    assert {course.state().digest(), *on_ranks(4, go_on)} == {wanted}


def test_a_stride_is_in_place_and_reports_the_circuits_gates(device):
    circuit, seen = random_circuit(6, 20, 3), []
    course = Course(circuit, "q30", device, 0)
    course.advance(10)
    course.load(10, [words_of(course)])
    before = id(course._words.node.buffer)
    with watching(lambda *progress: seen.append(progress)):
        course.advance(len(course))
    state = course.state()
    assert id(state.words.node.buffer) == before and seen[-1] == (len(course), len(course))
    assert state.digest() == sb.simulate(circuit, device="interpreter").digest()
    assert state.evidence.device == device


def test_errors_count_from_the_start_and_short_words_are_refused():
    circuit = sb.Circuit(2).h(0).h(1).gate(1.9 * np.eye(2), 0).gate(1.9 * np.eye(2), 0)
    course = Course(circuit.gate(1.9 * np.eye(2), 1), "q30", "interpreter", 0)
    course.advance(3)
    with pytest.raises(sb.OutOfRangeError, match="a result of gate 4") as caught:
        course.advance(5)
    assert caught.value.gate == 4 and caught.value.where.file == __file__
    with pytest.raises(sb.TraceError, match="has 32 bytes, got 31"):
        course.load(0, [bytes(31)])
