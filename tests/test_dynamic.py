"""Running dynamic circuits."""

import json
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.circuit import report
from samebits.frontend.circuit.encoding import encode
from samebits.frontend.circuit.simulate import measured_bits
from samebits.frontend.circuit.storage import Event
from samebits.frontend.dynamic import programs, states, tree
from samebits.ir.formats import FORMATS
from samebits.ir.reference import circuits as reference
from samebits.ir.reference.philox import philox
from tests.helpers import samebits

C = sb.Circuit
VECTOR = json.loads((Path(__file__).parent / "data" / "vectors.json").read_text())["dynamic"]
pytestmark = pytest.mark.usefixtures("on_interpreter")


def test_the_known_answer(any_device):
    circuit, options = C.from_qasm(VECTOR["qasm"]), {"seed": VECTOR["seed"], "device": any_device}
    assert sb.sample(circuit, VECTOR["shots"], **options) == VECTOR["counts"]
    for shot, words in VECTOR["words_of_shot"].items():
        state = sb.simulate(circuit, shot=int(shot), **options)
        assert state.words.tolist() == words and state.device == any_device


def layered(qubits=4):
    """Three measurements in the middle, two resets that count and one that is dropped."""
    circuit = C(qubits, 5).reset(0)
    for layer in range(3):
        for qubit in range(qubits):
            circuit.u(0.9 + qubit + layer, 0.3 * qubit, layer, qubit)
        circuit.cz(range(qubits - 1), range(1, qubits)).measure(layer, layer)
        circuit.reset([qubits - 1] * (layer < 2))
    return circuit.h([0, 1, 2]).measure([2, 0], [3, 4])


def one_shot(circuit, format, seed, shot):
    """The documented rules, a gate at a time: the last state's words, and the shot's key."""
    words, draw, bits = np.asarray(sb.simulate(C(circuit.num_qubits), format).words), 0, ""
    for item, _ in list(circuit.storage.in_order())[1:-2]:
        single = C(circuit.num_qubits)
        if isinstance(item, Event):
            weights, is_one = reference._dot(words, words), np.arange(len(words)) >> item.qubit & 1
            low, high, *_ = map(int, philox([shot & 0xFFFFFFFF, shot >> 32, draw, 0], seed))
            seen = int((low + (high << 32)) * weights.sum() >> 64 >= weights[is_one == 0].sum())
            scaled = words.astype(float) * math.sqrt(2.0**60 / float(weights[is_one == seen].sum()))
            scaled = np.rint(scaled) if format == "q30" else scaled
            words, draw = (scaled * (is_one == seen)[:, None]).astype(words.dtype), draw + 1
            bits = bits if item.name == "reset" else str(seen) + bits
            single.x([item.qubit] * (item.name == "reset" and seen))
        else:
            single.storage.add([item], "", 1)
        words = np.asarray(sb.simulate(single, format, initial=words).words)
    (index,) = reference.sample(words, np.array([seed, shot, draw], np.uint64), shape=(1,))
    return words, f"{index & 1}{index >> 2 & 1}{bits}"


def test_shots_follow_the_rules(format):
    circuit, seed = layered(3), 2**63 + 5
    bits = measured_bits(circuit, 40, seed, format, None)
    for shot in (0, 39, 2**40):
        words, key = one_shot(circuit, format, seed, shot)
        assert sb.simulate(circuit, format, seed=seed, shot=shot).digest() == sb.digest(words)
        assert shot > 40 or "".join(map(str, bits[shot, ::-1])) == key


@pytest.mark.parametrize("format", ["c64", pytest.param("c128", marks=pytest.mark.slow)])
def test_devices_agree_where_states_are_overwritten(device, format):
    circuit = C(10, 3).h(range(10)).ry(0.4, 9).measure(9, 0).reset(3).measure([3, 9], [1, 2])
    circuit.rx(0.5 + circuit.clbits[0], 1)
    results = [
        (
            sb.sample(circuit, 50, 1, format, name),
            sb.simulate(circuit, format, name, seed=1).digest(),
        )
        for name in (device, "interpreter")
    ]
    assert results[0] == results[1]


def test_neither_memory_nor_batches_nor_the_sampler_change_a_shot(monkeypatch):
    expected = measured_bits(layered(), 60, 7, "q30", None)
    keys = Counter("".join(map(str, row[::-1])) for row in expected)
    assert np.array_equal(measured_bits(layered(), 20, 7, "q30", None), expected[:20])
    monkeypatch.setattr(tree, "spare_states", lambda state: 0)
    monkeypatch.setattr("samebits.frontend.dynamic.shots._SHOTS_AT_ONCE", 25)
    assert list(sb.sample(layered(), 60, 7).items()) == sorted(keys.items())
    monkeypatch.setattr(states, "_ALWAYS_READ", 0)
    monkeypatch.setattr(states, "_AMPLITUDES_FOR_A_SHOT", 0)
    assert np.array_equal(measured_bits(layered(), 60, 7, "q30", None), expected)


def test_shots_share_their_work_within_the_memory_bound(monkeypatch):
    monkeypatch.setattr(states, "_LARGEST_REMEMBERED", 0)
    circuit = C(2, 3).h(0).measure(0, 0).h(0).measure(0, 1).h(0).measure(0, 2)
    runs = [report.run(circuit, shots=n)[0]["coverage"]["runs"] for n in (100, 50_000)]
    assert runs[0] == runs[1]

    waiting, advance = [], tree.Walk._advance
    monkeypatch.setattr(
        tree.Walk, "_advance", lambda w, b: waiting.append(len(w._waiting)) or advance(w, b)
    )
    chain = C(1, 1)
    for _ in range(30):
        chain.ry(0.4, 0).measure(0, 0)
    sb.sample(chain, 16)
    assert 0 < max(waiting) <= 4


def test_seeds_give_unrelated_shots():
    circuit = C(1, 1).h(0).reset(0).h(0).measure(0, 0)
    five, six = (measured_bits(circuit, 200, seed, "q30", None)[:, 0] for seed in (5, 6))
    assert all(60 < np.sum(five == np.roll(six, shift)) < 140 for shift in (-1, 0, 1))


def test_which_events_take_a_draw():
    def draws(text):
        """Finds which draw the last sample took."""
        circuit = C.from_qasm(
            f"qubit[3] q; qubit r; bit[2] c; bit last; {text} h r; last = measure r;"
        )
        seen = measured_bits(circuit, 64, 0, "q30", None)[:, 2]
        top = [philox([np.arange(64), 0, draw, 0], 0)[1] >> 31 for draw in range(5)]
        return [np.array_equal(seen, each) for each in top].index(True)

    cases = {
        "c = measure q[0:1];": 0, "c[0] = measure q[0]; barrier q; gphase(1);": 0, "reset q; reset q;": 0,
        "c[0] = measure q[0]; reset q[0];": 2, "c[0] = measure q[0]; c[0] = measure q[1];": 1,
        "c = measure q[0:1]; if (c[1]) x q[2];": 1, "c = measure q[0:1]; if (c == 3) x q[2];": 2,
        "measure q[0]; if (c[1]) x q[0];": 1, "if (c == 0) measure q[0];": 1, "if (c == 1) measure q[0];": 0,
        "if (c[0]) x q[0]; reset q[0];": 0, "if (!c[0]) id q[0]; reset q[0];": 1,
        "measure q[0]; x q[int(c[0]) + 1];": 1, "{ bit[2] b; b = measure q[0:1]; if (b[0]) x q[2]; }": 1,
    }  # fmt: skip
    assert {text: draws(text) for text in cases} == cases


def test_keys():
    assert sb.sample(C(3).h(0).reset(0).x(2), 5) == {"100": 5}
    assert sb.sample(C(1).h(0).reset(0), 0) == {}
    wide = C(2, 70).x(0).measure(0, 69).reset(0).x(1)
    wide.measure(1, wide.add_register("more", 2)[1])
    assert sb.sample(wide, 3) == {"10 1" + "0" * 69: 3}


def test_an_initial_state():
    circuit, first = C(2, 2).reset(0).measure([0, 1], [0, 1]), sb.simulate(C(2).x([0, 1]))
    assert sb.sample(circuit, 4, initial=3) == sb.sample(circuit, 4, initial=first) == {"10": 4}
    assert first.words.tolist()[3] == [2**30, 0]


def test_errors_name_the_line_of_the_circuit():
    text = "qubit q; bit c;\nh q; c = measure q;\nh q;\n@samebits.matrix 3 0 0 0 0 0 1 0\nmine q;"
    with pytest.raises(sb.OutOfRangeError, match="<qasm>:5: .* gate 2 ") as caught:
        sb.sample(C.from_qasm(text))
    assert caught.value.gate == 2
    with pytest.raises(sb.OutOfRangeError, match="test_dynamic.py.*total weight"):
        sb.sample(C(1).gate(np.zeros((2, 2)), 0).reset(0))
    with pytest.raises(sb.UnsupportedError, match="dynamic(?s:.*)seed="):
        sb.simulate(layered())
    with pytest.raises(sb.UnsupportedError, match="traced angles"):
        sb.compile(lambda t: sb.simulate(C(1).rx(t, 0).reset(0), seed=0).words)(0.5)
    with pytest.raises(sb.TooLargeError, match="8 TiB"):
        sb.sample(C(40).h(0).reset(0))


def test_a_shot_inside_a_compiled_function():
    scaled = sb.compile(lambda k: sb.simulate(layered(3), seed=1).words * k)
    assert sb.digest(scaled(1)) == sb.simulate(layered(3), seed=1).digest()


def test_a_loop_that_never_ends_names_its_line():
    text = "qubit q; bit c;\nwhile (c == 0) {\n for int i in [0:2] { if (c) break; }\n c = measure q; }"
    with pytest.raises(sb.Error, match="<qasm>:2: .* not ended after 20 trips"):
        sb.sample(C.from_qasm(text), max_trips=20)
    with pytest.raises(sb.Error, match="<qasm>:2: .* not ended after 100,000 trips"):
        sb.sample(C.from_qasm("qubit q; bit c;\nwhile (!c) {}"))


def test_the_builder_means_what_openqasm_does():
    c = C(3, 3).h(0).measure(0, 0)
    with c.if_test((0, 1)) as else_:
        c.x(1)
    with else_:
        c.rx(0.5 * c.clbits[1], 1)
    with c.while_loop((c.cregs[0], 1)):
        c.h(0).measure(0, c.clbits[0])
        with c.if_test(c.clbits[1] & ~c.clbits[2]):
            c.break_loop()
    with c.switch([0, 1]) as case:
        with case(0, 3):
            c.z(2)
        with case(1):
            c.store(2, 1)
        with case(case.DEFAULT):
            c.reset(2)
    with c.for_loop(range(2)) as i:
        c.ry(i / 2, 2)
    text = """qubit[3] q; bit[3] c; h q[0]; c[0] = measure q[0];
    if (c[0] == 1) x q[1]; else rx(0.5 * c[1]) q[1];
    while (c == 1) { h q[0]; c[0] = measure q[0]; if (c[1] & ~c[2]) break; }
    switch (c[0:1]) { case 0, 3 { z q[2]; } case 1 { c[2] = 1; } default { reset q[2]; } }
    for int i in [0:1] ry(i / 2.0) q[2];"""
    assert c.digest() == C.from_qasm(text).digest() == c.copy().digest()
    assert c.digest() == C.from_qasm(c.to_qasm()).digest()


def test_the_builders_variables_and_loops():
    c = C(1, 4)
    total, table = c.add_var("total", 14, width=4), c.add_var("table", [5, 1, 2, 9])
    with c.for_loop(range(4)) as i:
        with c.if_test(i == 1):
            c.continue_loop()
        with c.if_test(i > 2):
            c.break_loop()
        c.store(total, total + table[i])
    c.store("c", total)
    assert sb.sample(c, 2) == sb.sample(C.from_qasm(c.to_qasm()), 2) == {"0101": 2}
    moved = C(2, 5).compose(c, [1], [4, 3, 2, 1])
    assert sb.sample(moved, 2) == sb.sample(C.from_qasm(moved.to_qasm()), 2) == {"10100": 2}


def late_else(c):
    with c.if_test((0, 1)) as else_:
        pass
    c.x(0)
    with else_:
        pass


def unfinished(c):
    with c.while_loop((0, 1)):
        sb.sample(c.x(0))


def loose_gate(c):
    with c.switch(0):
        c.x(0)


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda c: c.if_test((2, 1)), "from 0 to 1"), (lambda c: c.if_test(("d", 1)), "no register"),
        (lambda c: c.if_test(("c", 4)), "never 4"), (lambda c: c.if_test(0), "not a condition"),
        (lambda c: c.if_test(C(1, 5).clbits[4]), "no bit 4"), (lambda c: bool(c.clbits[0]), "if_test"),
        (lambda c: c.break_loop(), "outside any loop"), (late_else, "straight after"),
        (lambda c: sum([c.clbits[0]] * 300), "operations deep"), (unfinished, "unfinished block"), (loose_gate, "only cases"),
        (lambda c: c.store(c.cregs[0] + 1, 0), "can be written"), (lambda c: c.store(0, 0.5), "cannot convert"),
    ],
)  # fmt: skip
def test_a_mistake_in_the_builder(mistake, message):
    circuit = C(1, 2)
    with pytest.raises(sb.TraceError, match=message) as caught:
        mistake(circuit)
    assert caught.value.where.file == __file__ and len(circuit) == (mistake is late_else)


def test_the_encoding_is_frozen_and_leaves_out_names():
    text = """qubit[2] {q}; bit[2] {c}; array[float[32], 2] {a} = {{0.1, 2}}; h {q}; {c}[0] = measure {q}[0];
    while ({c} != 3) {{ {a}[1] += 1; rx({a}[{c}[0]]) {q}[{c}[1]]; {c} = measure {q}; }}"""
    first, second = (C.from_qasm(text.format(q=q, c=c, a=a)) for q, c, a in ("qca", "xyz"))
    assert encode(first) == encode(second)
    assert first.digest() == "c1ddba140cf5d75a61028f7a63db0877615e19ae468472ba25730f799134d045"

    def item(tag, *parts):
        data = b"".join(parts)
        return tag + len(data).to_bytes(8, "little") + data

    zero, one = item(b"i", b"0"), item(b"i", b"1")
    event = item(b"l", item(b"s", b"measurement"), one, one, zero, item(b"l"))
    gate = (
        item(b"r", b"\x0b"),
        item(b"r", bytes(8)),
        item(b"s", b"2"),
        item(b"r", b"\0\0\0\0\0\0\xe0\x3f"),
    )
    whole = item(b"l", item(b"i", b"2"), item(b"l", one), *gate, item(b"l", event))
    assert encode(C(2, 1).crx(0.5, 1, 0).measure(1, 0)) == b"samebits circuit encoding 1\n" + whole
    changes = [
        ("!= 3", "!= 2"),
        ("[32]", "[64]"),
        ("+=", "-="),
        ("while", "if"),
        ("bit[2] {c}", "bit[2] {c}; bit d"),
    ]
    others = (C.from_qasm(text.replace(*change).format(q="q", c="c", a="a")) for change in changes)
    assert len({encode(first), *map(encode, others)}) == 6


def test_the_report_sums_up_its_checks():
    result, state = report.run(C.from_qasm(VECTOR["qasm"]), device="cpu", check="full")
    coverage = result["coverage"]
    assert (state, result["digest"], result["shots"], result["check"]) == (None, None, 1024, "full")
    assert coverage["method"] == "whole" and coverage["runs"] == {"cpu": coverage["compared_runs"]}
    result, _ = report.run(C.from_qasm(VECTOR["qasm"]), device="cpu", check="spot")
    assert result["coverage"]["method"] == "sampled" and result["host_work"]


def test_lowering_shows_every_program():
    stages = sb.lower(C.from_qasm(VECTOR["qasm"]), "cuda").stages
    assert stages["traced"].count("circuit.apply") == 2 and "kernel.sweep" in stages["kernel"]


def test_the_command(tmp_path):
    text = "input bit[2] b; input float t; qubit q; bit c; rx(t) q; c = measure q; if (b[1]) x q;"
    given = ["run", "-", "--input", "b=10", "--input", "t=pi", "--device", "interpreter"]
    result = json.loads(samebits(*given, "--json", stdin=text).stdout)
    assert (result["digest"], result["seed"], result["counts"]) == (None, 0, {"1": 1024})
    refused = samebits(*given, "--save", str(tmp_path / "state.npy"), stdin=text)
    assert refused.returncode == 2 and "no single state" in refused.stderr


def test_a_measurement_stores_nothing_of_a_states_size(format):
    words = np.zeros((1 << 16, 2), FORMATS[format])
    kernels = programs.HALVES.lower(words, np.array(4)).stages["kernel"]
    results = re.findall(r"-> (.*tensor<.*)", kernels)
    assert "kernel.reduce" in kernels and not any("65536" in types for types in results)
