"""OpenQASM's classical types, control flow, subroutines and inputs."""

import numpy as np
import pytest

import samebits as sb

C = sb.Circuit
pytestmark = pytest.mark.usefixtures("on_interpreter")

# `one` is 1, and the program must leave this in `out`.
PROGRAMS = {
    'bit[8] a = "1000_1111"; a[1] = one; out = a << 1;': 0b00011110,
    'bit[8] a = "10001111"; out = rotl(a, 1 + one);': 0b00111110,
    'bit[8] a = "10001111"; out = rotr(a, -one) ^ ~a;': 0b01101111,
    "uint[6] b = 37 * one; out = rotl(b, 3) + popcount(b);": 47,
    "uint[4] b = 5 * one; if (~b == 10 && (b << 2) == 4 && ~(b & 1) == 14) out = 1;": 1,
    "uint[8] b = 250; b += 10 * one; int[4] s = 7; s += one; out = b - s;": 12,
    "int a = -7 * one; out = 10 * (a / 2 + 5) + a % 2 + 2 ** (one + 2);": 27,
    "angle[4] a = 9 * (pi / 8) * one; out = bit[4](a << 2) ++ bit[4](a >> 2);": 0b0010_0100,
    "angle[4] a = 7 * (pi / 8) * one; angle[4] b = pi / 8; out = bit[4](b - a) ++ bit[4](a / 2);": 0b0011_1010,
    "angle[4] c = 5 * (pi / 4) * one; angle[4] b = pi / 8; if (2 * c == pi / 2) out = bit[4](c / b) ++ bit[4](-b);": 0b1111_1010,
    "angle[8] a = tau * (127.0 / 512.0) * one; out = bit[8](a);": 64,
    'int[32] n = 15 * one; n[4:7] = "1010"; n[-1] = 1; if (n < 0) out = n[0:7];': 0xAF,
    "float[32] f = 0.1 * one; complex z = (one + 2im) * (3 + 1.0 im); out = int(imag(z) * 10 + real(z)) + (f == 0.1);": 71,
    "array[int[8], 2, 3] a = {{1, 2, 3}, {4, 5, one}}; a[0, one] = 9; a[1] = a[0]; out = a[one][1] + a[-1, 2] * sizeof(a, 1);": 18,
    "array[uint[8], 2] a = {one, 2}; array[uint[8], 4] b = a ++ a; b[1:2] = a; b[0][3] = 1; for uint v in b out += v;": 14,
    "array[int, 3] a = {4, 5, 6}; if (one > 1 && a[one + 5] == 0) out = 1; else if (one == 0) out = 2; else out = a[one];": 5,
    'bit[4] b = "1010"; b[0] = one; for bit k in b { out <<= 1; out[0] = k; }': 0b1101,
    "int i = 0; while (i < 10) { i += one; if (i == 2) continue; if (i == 5) break; out += i; }": 8,
    "for int i in [9:-2:0] { if (i == 7 * one) continue; if (i < 3) break; out += i; }": 17,
    "for int i in [one:one + 1:6] { out += i; i = 0; } for float t in {0.5, one} { if (t == one) break; out += 1; }": 10,
    "int n = 0; while (true) { n += 1; out = n; if (n == 3 * one) end; } out = 99;": 3,
    "switch (one + 1) { case 0, 1 { out = 1; } case 1 + 1 { int k = 7; out = k; } default { out = 9; } }": 7,
    "switch (one) { case 0 { out = 1; } default { out = 9; } } switch (one) { case 5 { out = 0; } }": 9,
    "int k = 1; { int k = 2; k += one; } if (one) { k += 4; bit k = 1; } out = k;": 5,
    "def f(int n) -> int { if (n < 2) return 1; return n * f(n - 1); } out = f(5) + one;": 121,
    "def f(int n) -> int { for int i in [0:5] { int j = 0; while (j < n + 3) { j += 1; if (i * j == 6 * n) return 10 * i + j; } } return 0; } out = f(one);": 23,
    "def f(mutable array[int, #dim = 1] a, int n) { if (n) a[sizeof(a) - 1] += 7; n = 5; } array[int, 2, 3] g; f(g[1, 0:1], one); out = g[1, 1] + one;": 8,
    "def f(qubit a) -> bit { x a; return measure a; } if (one == 1 || f(q[0])) out[1] = f(q[0]); if (!one) x q; else if (f(q[1])) out[2] = 1;": 6,
    "def f(qubit a) -> bit { x a; return measure a; } while (f(q[one])) out += 1;": 1,
    "int k = one; let a = q[k]; k = 2; x a; cx a, q[k]; out[k + 1] = measure q[k]; out[0:2] = measure q;": 0b1110,
    "gate g(t) a { rx(t / 2) a; } g(tau * one) q[0]; pow(2 * one) @ sx q[1]; pow(-one) @ sx q[2]; sx q[2]; out[0:2] = measure q;": 3,
    "x q[0]; angle[2] a; measure q[0] -> a[1]; rx(a) q[1]; bool b = measure q[1]; int n = measure q; out = n + b;": 4,
    "bit[2] b; let both = b ++ out[{7, 0}]; both = 13 * one; duration d = 5ns; d = 2 * d; out[1:2] = b;": 0b1000_0011,
}  # fmt: skip


@pytest.mark.parametrize("text", PROGRAMS, ids=lambda text: text[:40])
def test_a_program_gives_the_same_whether_its_values_are_known_or_measured(text):
    for source in ("int one = 1;", "x r; int one = measure r;"):
        circuit = C.from_qasm(f"qubit[3] q; qubit r; bit[8] out; {source} {text}")
        (key,) = sb.sample(circuit, 3)
        assert int(key.split()[-1], 2) == PROGRAMS[text]
        assert C.from_qasm(circuit.to_qasm()).digest() == circuit.digest()


@pytest.mark.parametrize(
    "text, expected",
    [
        ("int i = 0; while (true) { if (i == 2) break; h q[i]; i += 1; }", C(2).h(0).h(1)),
        ("def f(qubit[2] a, float t) { for int i in [0:1] { if (i == 0) continue; rx(t) a[i]; return; } x a; } f(q, 1);", C(2).rx(1, 1)),
        ("float t = 1; rx(t) q[0]; rx(t) q[0]; t = 2; rx(t) q[0]; end; x q;", C(2).rx(1, 0).rx(1, 0).rx(2, 0)),
        ('bit[2] c = "00"; const bit[2] k = "10"; if (k[1]) x q[1]; c = measure q;', C(2, 2).x(1).measure([0, 1], [0, 1])),
        ("uint[2] u = 1; angle[2] a = pi; rx(~u) q[0]; rx(a + a) q[0];", C(2).rx(-2, 0).rx(2 * np.pi, 0)),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)  # fmt: skip
def test_what_is_known_leaves_a_static_circuit(text, expected):
    circuit = C.from_qasm(f"qubit[2] q; {text}")
    assert not circuit.is_dynamic and circuit.digest() == expected.digest()


def test_version_2_compares_a_wide_register_exactly():
    text = f"OPENQASM 2.0; qreg q[2]; creg c[64]; x q[0]; measure q[0] -> c[63]; if (c == {2**63 + 1}) x q[1];"
    assert sb.sample(C.from_qasm(text + "measure q[1] -> c[0];"), 1) == {"1" + "0" * 63: 1}


INPUTS = "input float t; input bit[2] b; input array[uint[2], 2] a; qubit[4] q; rx(t) q[a[b[1]]];"


def test_inputs():
    expected = C(4).rx(np.pi / 2, 3).digest()
    for inputs in (
        {"t": "pi/2", "b": "10", "a": "{0, 3}"},
        {"t": np.pi / 2, "b": 2, "a": np.array([0, 3])},
    ):
        assert C.from_qasm(INPUTS, inputs).digest() == expected


@pytest.mark.parametrize(
    "change, message",
    [
        ({"a": [0, 4]}, r"uint\[2\] cannot hold 4"), ({"a": "{0, 1.5}"}, "cannot hold 1.5"), ({"a": [1]}, "list of 1"),
        ({"b": "101"}, "one size"), ({"t": "0,5"}, "end of the value"), ({"t": None}, "NoneType"),
        ({"t": "theta"}, "not defined"), ({"T": 1}, "no input 'T'"), ({"t": "nan"}, "not defined"),
    ],
)  # fmt: skip
def test_a_bad_input(change, message):
    with pytest.raises(sb.QasmError, match=message):
        C.from_qasm(INPUTS, {"t": 1, "b": 0, "a": [0, 0]} | change)


@pytest.mark.parametrize(
    "line, message",
    [
        ("extern f(bit) -> bit;", "`extern` is not supported"), ("defcal x $0 { }", "`defcal` is not supported"),
        ("cal { }", "`cal` is not supported"), ("input int n;", "--input n="), ("break;", "outside any loop"),
        ("return;", "outside any subroutine"), ("else x q;", "no if"), ("if (c = 1) x q;", "compare with =="),
        ("const int n = 1; n = 2;", "cannot be assigned"), ("const int n = c;", "depends on measurements"),
        ('c = "101";', "one size"), ('c = "12";', "string of bits"), ("x q[0:c];", "depends on measurements"),
        ("switch (c) { case 1 { } case 1 { } }", "twice"), ("switch (c) { x q; }", "expected a case"),
        ("while (true) x q[0];", "not ended after 50 trips"), ("if (q) x q;", "no classical value"),
        ("def f(qubit a) { } f(q);", r"must be qubit, got qubit\[2\]"), ("def f() -> int { } f();", "without returning"),
        ("def f(qubit a, qubit b) { } f(q[0], q[0]);", "same qubit"), ("def f() { } c = f();", "returns nothing"),
        ("def f(bit b) { if (b) f(b); } f(c[0]);", "recursion"), ("int n; def f() { n = 1; } f();", "global variable"),
        ("def f(readonly array[int, 1] a) { a[0] = 1; } array[int, 1] g; f(g);", "cannot be assigned"),
        ("array[int, 2] a = {1, 2, 3};", "one shape"), ("array[int, 2] a; a[2] = 1;", "outside"),
        ("array[int, 99999, 99999] a;", "cannot have this shape"), ("pow(c / 2.0) @ x q;", "not supported"),
        ("x q[c + 2];", "in shot 0, index 2 is outside"), ("c = 1 / c;", "in shot 0, division by zero"),
        ("cx q[0], q[c];", "in shot 0, this gate is given qubits"), ("rx(1.0 / c) q;", "in shot 0, .* not finite"),
    ],
    ids=lambda value: value[:24],
)  # fmt: skip
def test_an_error_names_its_cause_and_line(line, message):
    with sb.allowing(trips=50), pytest.raises(sb.Error, match=message) as caught:
        sb.sample(C.from_qasm(f"qubit[2] q;\nbit[2] c;\n{line}\n"))
    assert caught.value.where.line == 3 and caught.value.hint
