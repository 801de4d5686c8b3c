"""Circuits as text."""

import io
import math
import re
import sys

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.circuit.library import STANDARD
from tests.helpers import random_circuit


def lines(text):
    return "\n".join(line.removeprefix("        ") for line in text.split("\n")[1:-1])


def test_gates_controls_and_measurements():
    c = sb.Circuit(3, 1).h(0).cx(0, 2).rz(0.3, 1).swap(0, 1).cp(math.pi / 4, 2, 0).gphase(0.2)
    c.gate([[1, 0], [0, 0.5j]], 2, [0]).measure(0, 0).reset(0)
    assert c.draw(width=80) == lines("""
                                   GPHASE(0.2)
        q0: ─H─●─────────╳─P(pi/4)─┊────●────M→c[0]─|0>─
               │         │    │    ┊    │
        q1: ───┼─RZ(0.3)─╳────┼────┊────┼───────────────
               │              │    ┊    │
        q2: ───X──────────────●────┊─matrix0────────────

        matrix0 = [[1, 0], [0, 0.5j]]
    """)
    assert str(c) == c.draw() == repr(c.draw())
    assert repr(c) == "<Circuit of 3 qubits and 9 gates>"


def test_blocks_and_variables():
    c = sb.Circuit(1, 1)
    trips = c.add_var("trips", 0)
    with c.while_loop(trips < 3):
        c.h(0).measure(0, 0).store(trips, trips + 1)
        with c.if_test((0, 1)) as else_:
            c.break_loop()
        with else_:
            c.ry(0.5 * trips, 0)
    assert c.draw(width=60) == lines("""
             v0 = 0  while v0 < 3  v0 = v0 + 1  if c[0] == 1
        q0: ─┊───────╫─H─M→c[0]────┊────────────╫─»

             break  else           end if  end while
        q0: ─┊──────╫─RY(0.5 * v0)─╫───────╫─

        int v0
    """)


def test_qubits_that_a_shot_picks():
    text = "qubit[3] q; bit[2] c; c[0] = measure q[0]; cx q[2], q[0:1][int(c[0])]; reset q[c];"
    drawn = sb.Circuit.from_qasm(text + "c[1] = measure q[c]; if (c == 1) end;").draw(width=200)
    assert drawn.split("\n")[0].strip().split("  ") == [
        *("CX q[2], v0[int(c[0])]", "|0> q[c]", "M q[c]→c[1]", "if c == 1", "end shot", "end if")
    ]
    assert drawn.endswith("let v0 = q[0:1]")


def test_nothing_passes_what_shares_its_bit():
    c = sb.Circuit(3, 1).h(0).h(0).measure(0, 0).measure(1, 0)
    c.rz(1.0 * c.cregs[0], 2).measure(0, 0)
    first, _, second, _, third = c.draw(width=200).split("\n")
    assert first.index("M") < second.index("M") < third.index("RZ") < first.rindex("M")


@pytest.mark.parametrize("name", [name for name in STANDARD if hasattr(sb.Circuit, name)])
def test_each_gate_is_drawn_on_its_wires(name):
    gate, c = STANDARD[name], sb.Circuit(5)
    getattr(c, name)(*[0.5] * gate.parameters, *range(gate.qubits))
    busy = [bool(line[4:].strip("─")) for line in c.draw(width=200).split("\n")[::2]]
    assert busy == [qubit < gate.qubits for qubit in range(5)]


@pytest.mark.parametrize("width", [20, 33, 80])
def test_folding_keeps_every_control_within_the_width(width):
    c = random_circuit(6, 60, seed=width)
    folded, whole = c.draw(width=width), c.draw(width=10**6)
    assert max(map(len, folded.split("\n"))) <= width < len(whole.split("\n")[1])
    assert folded.count("●") == whole.count("●") > 20


def test_long_and_wide_circuits_say_what_is_left_out():
    long = sb.Circuit.from_qasm("qubit q;" + "h q;\n" * 2000)
    assert long.draw().count("H") == 500 and "1,500 more gates" in long.draw()
    assert long.draw(max_gates=None).count("H") == 2000
    assert sb.Circuit(60_000).cx(3, 70).draw(width=80) == lines("""
        q3:  ─●─
              │
        q70: ─X─

        … and 59,998 more qubits, idle here; see max_qubits
    """)
    wide = sb.Circuit(40).h(range(40)).cx(31, 39)
    assert wide.draw().endswith("q31: ─H─●─\n        │\n\n… and 8 more qubits; see max_qubits")
    assert wide.draw(max_qubits=None).count("H") == 40


def test_traced_and_odd_angles():
    drawn = []
    sb.vmap(lambda t: drawn.append(str(sb.Circuit(1).u(t, np.inf, np.nan, 0))) or t)(np.ones(2))
    assert drawn == ["q0: ─U(?,inf,nan)─"]


def test_a_register_cannot_steer_the_terminal():
    c = sb.Circuit(1)
    c.measure(0, c.add_register("\x1b[2J\n", 1))
    assert str(c) == "q0: ─M→?[2J?[0]─"


def test_an_ascii_terminal_gets_ascii(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert str(sb.Circuit(2, 1).cx(0, 1).measure(1, 0)).split("\n") == [
        *("q0: -*--------", "     |", "q1: -X-M>c[0]-")
    ]


@pytest.mark.parametrize("option", [{"width": 3}, {"max_gates": -1}, {"max_qubits": 0.5}])
def test_bad_options(option):
    with pytest.raises(sb.TraceError, match=re.escape(f"got {next(iter(option.values()))}")):
        sb.Circuit(1).draw(**option)
