"""The OpenQASM reader."""

import math

import numpy as np
import pytest

import samebits as sb
from tests.helpers import QASM2, QASM3, amplitudes, unitary

C = sb.Circuit


def angle(head, expression):
    return C.from_qasm(f"{head}qreg q[1]; rx({expression}) q[0];").storage.params[0]


@pytest.mark.parametrize(
    "head, expression, value",
    [
        (QASM2, "2^3", 8), (QASM2, "1/2", 0.5), (QASM2, "-2^2", -4), (QASM2, "2^3^2", 512),
        (QASM2, "2^-1", 0.5), (QASM2, "1-2-3*4/8", -2.5), (QASM2, "1.e1+.5", 10.5),
        (QASM2, "ln(exp(0))+sqrt(4)*cos(0)+sin(0)+tan(0)", 2), (QASM3, "2**3", 8),
        (QASM3, "2^3", 1), (QASM3, "π/2 + τ", 2.5 * math.pi), (QASM3, "0x1_0 + 0b11 + 0o7", 26),
        (QASM3, "1 << 2 + 1", 8), (QASM3, "-7 % 4", -3), (QASM3, "arccos(-1)", math.pi),
        (QASM3, "float(1)/2", 0.5), (QASM3, "int(2.9) + ceiling(0.1) + mod(7, 4)", 6),
        (QASM3, "+".join(["1"] * 5000), 5000),
    ],
    ids=lambda value: str(value)[:12],
)  # fmt: skip
def test_expression(head, expression, value):
    assert angle(head, expression) == value


def test_integers_divide_in_version_3_with_a_warning():
    with pytest.warns(sb.QasmWarning, match=r"1/2 is 0(?s:.*)1\.0/2"):
        assert angle(QASM3, "1/2") == 0
    with pytest.warns(sb.QasmWarning, match="3/2 is 1"):
        C.from_qasm("qubit q; for float t in {3/2} rx(t) q;")


@pytest.mark.parametrize("statement", ["reset q;", "measure q;"])
def test_measurements_and_resets_count_toward_the_limit(statement):
    with sb.allowing(gates=1000), pytest.raises(sb.QasmError, match="expands"):
        C.from_qasm(f"qubit[100] q; for int i in [1:20] {statement}")


def test_the_version_follows_the_includes():
    assert angle('include "qelib1.inc";', "2^3") == angle('include "hqslib1.inc";', "2^3") == 8
    assert angle('// include "qelib1.inc";\n', "2^3") == angle("", "2^3") == 1


def test_phases_follow_qiskit():
    half = math.sqrt(0.5)
    rotated = amplitudes(QASM2 + "qreg q[1]; rz(pi/2) q[0];")
    np.testing.assert_allclose(rotated, [half - half * 1j, 0], atol=1e-15)
    controlled = amplitudes(QASM2 + "qreg q[2]; x q[0]; crz(pi) q[0],q[1];")
    np.testing.assert_allclose(controlled, [0, -1j, 0, 0], atol=1e-15)
    assert amplitudes(QASM2 + "qreg q[3]; x q[0];").tolist().index(1) == 1


@pytest.mark.parametrize(
    "text, expected",
    [
        (QASM2 + "qreg q[2]; sx q[0]; swap q[0],q[1]; p(1) q[0]; u(1,2,3) q[1]; cp(1) q[0],q[1];"
         "rzz(1) q[0],q[1];", C(2).sx(0).swap(0, 1).p(1, 0).u(1, 2, 3, 1).cp(1, 0, 1).rzz(1, 0, 1)),
        (QASM2 + "qreg q[2]; gate cu a,b { cx b,a; } cu q[0],q[1];", C(2).cx(1, 0)),
        (QASM2 + "qreg q[1]; h q[0]; gate h a { h a; x a; } h q[0];", C(1).h(0).h(0).x(0)),
        (QASM2 + "qreg a[2]; qreg b[2]; cx a,b; cz a[0],b; barrier a,b[0];",
         C(4).cx(0, 2).cx(1, 3).cz(0, 2).cz(0, 3)),
        (QASM2 + "opaque delay(t) a; qreg q[1]; delay(5) q[0]; x() q[0];", C(1).x(0)),
        ("qubit[4] q; x q[1:2]; y q[{3, 0}]; z q[3:-2:0]; h q[-1]; s q[:1];",
         C(4).x([1, 2]).y([3, 0]).z([3, 1]).h(3).s([0, 1])),
        ("qubit[2] a; qubit b; let r = b ++ a[1:1]; let o = r[1]; cx r[0], o;", C(3).cx(2, 1)),
        ("const int n = 3; const float t = pi / n; qubit[n] q; rz(t) q[n / 2];",
         C(3).rz(math.pi / 3, 1)),
        ("qubit[3] q; for int i in [0:1] for int j in [i+1:2] { let t = q[j]; cx q[i], t; }",
         C(3).cx(0, 1).cx(0, 2).cx(1, 2)),
        ("qubit q; for float t in {0.5, 2} rx(t) q;", C(1).rx(0.5, 0).rx(2, 0)),
        ("qubit q; gate g(t) a { for int i in [1:2] rx(t * i) a; } g(0.5) q;", C(1).rx(0.5, 0).rx(1, 0)),
        ("cx $2, $0; box[5ns] { delay[1.5 us] $1; h $0; }", C(3).cx(2, 0).h(0)),
        ("qubit[3] q; ctrl(2) @ rx(1) q[2], q[0], q[1];", C(3).mcrx(1, [2, 0], 1)),
        ("qubit[2] q; negctrl @h q[0], q[1];", C(2).x(0).ch(0, 1).x(0)),
        ("qubit[2] q; gphase(1); ctrl(2) @ gphase(2) q[1], q[0];", C(2).gphase(1).cp(2, 1, 0)),
        ("qubit q; gate g a { s a; rx(1) a; } inv @ g q; pow(-2) @ t q; pow(0) @ x q;",
         C(1).rx(-1, 0).sdg(0).tdg(0).tdg(0)),
        ("qubit[2] q; pow(0.5) @ gphase(1); cnot q[0], q[1]; vi q[0];", C(2).gphase(0.5).cx(0, 1).sxdg(0)),
        ("qubit q; stretch s; const duration d = 2 * (s + 5 ns) - durationof({ x q; }); h q;", C(1).h(0)),
        ("qubit[2] q; inv @inv @s q[0]; ctrl @x q[0], q[1];", C(2).s(0).cx(0, 1)),
        ("#pragma braket result state_vector\n#pragma x y\nqubit q;\n@note a b\nx q; /* x q; */ bit c = measure q;", C(1, 1).x(0).measure(0, 0)),
        ("qubit[2] q; bit[2] c; c[1] = measure q[0]; measure q[1] -> c[0];", C(2, 2).measure([0, 1], [1, 0])),
        ("qubit[5] q; x q[0:2:5]; rx(1e1_0) q[0];", C(5).x([0, 2, 4]).rx(1e10, 0)),
        ("qubit q; int a = 2; a; a == 2; a + 1; -a; a[0]; sin(a) * 2; sin(a); (a); x q;", C(1).x(0)),
        ('qubit[2] q; x q[(1 + 1)[1]]; y q[bit[2](2)[0]]; z q["10"[1]];', C(2).x(1).y(0).z(1)),
        ("qubit[2] q; gate g a, b { let t = b; cx a, t; } g q[0], q[1];", C(2).cx(0, 1)),
        ("qubit[2] q; pow(0.5) @ crx(1) q[1], q[0];", C.from_qasm("qubit[2] q; ctrl @ pow(0.5) @ rx(1) q[1], q[0];")),
        (QASM2 + "qreg q[1]; creg angle[1]; if (angle == 1) x q;", C.from_qasm(QASM2 + "qreg q[1]; creg c[1]; if (c == 1) x q;")),
        ("qubit q; rx(pi) q; const float pi = 1; rx(pi) q; rx(pi) q; rx(2.5) q;",
         C(1).rx(math.pi, 0).rx(1, 0).rx(1, 0).rx(2.5, 0)),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)  # fmt: skip
def test_program(text, expected):
    assert C.from_qasm(text).digest() == expected.digest()


@pytest.mark.parametrize("gate", ["x", "z", "h", "id", "sx", "rx(7)", "U(1, 2, 3)", "rz(2 * pi)"])
def test_a_fractional_power(gate):
    whole, third = unitary(f"qubit q; {gate} q;"), unitary(f"qubit q; pow(1.0 / 3) @ {gate} q;")
    np.testing.assert_allclose(third @ third @ third, whole, atol=1e-14)
    angles = np.angle(np.linalg.eigvals(third))
    assert np.all((angles > 1e-9 - np.pi / 3) & (angles < np.pi / 3 + 1e-9))


def test_vendor_gates():
    def pauli_rotation(theta, low, high):
        return np.cos(theta / 2) * np.eye(4) - 1j * np.sin(theta / 2) * np.kron(high, low)

    def axis(phi):
        return np.array([[0, np.exp(-1j * phi)], [np.exp(1j * phi), 0]])

    x, y, z, turn = axis(0), axis(np.pi / 2), np.diag([1, -1]), np.exp(0.7j)
    expected = {
        "gpi(0.7) q[0]": np.kron(np.eye(2), axis(0.7)),
        "gpi2(0.7) q[0]": pauli_rotation(np.pi / 2, axis(0.7), np.eye(2)),
        "ms(0.2, 0.5, 0.7) q[0], q[1]": pauli_rotation(0.7, axis(0.2), axis(0.5)),
        "xy(0.7) q[0], q[1]": pauli_rotation(-0.35, x, x) @ pauli_rotation(-0.35, y, y),
        "pswap(0.7) q[0], q[1]": np.diag([1, turn, turn, 1])[[0, 2, 1, 3]],
        "cphaseshift00(0.7) q[0], q[1]": np.diag([turn, 1, 1, 1]),
        "cphaseshift10(0.7) q[0], q[1]": np.diag([1, turn, 1, 1]),
        "cphaseshift01(0.7) q[0], q[1]": np.diag([1, 1, turn, 1]),
        "ZZ q[0], q[1]": pauli_rotation(np.pi / 2, z, z),
        "Rxxyyzz(1, 2, 3) q[0], q[1]": (
            pauli_rotation(1, x, x) @ pauli_rotation(2, y, y) @ pauli_rotation(3, z, z)
        ),
    }
    for call, matrix in expected.items():
        text = f'OPENQASM 3; include "hqslib1.inc"; qubit[2] q; {call};'
        np.testing.assert_allclose(unitary(text), matrix, atol=1e-14, err_msg=call)


DOUBLING = "gate g0 a { }" + "".join(f"gate g{k + 1} a {{ g{k} a; g{k} a; }}" for k in range(60))


@pytest.mark.parametrize(
    "line, culprit, message",
    [
        ("H q[0];", "H", "case-sensitive"), ("h q[2];", "2", "outside a register of 2"),
        ("h r[0];", "r", "not a qubit"), ("h c[0];", "c", "holds bits"),
        ("cx q[0], q[0];", "q[0];", "same qubit twice"), ("cx q[0];", "cx", "needs 2 qubits"),
        ("rx q[0];", "rx", "takes 1 parameter"), ("h q[0] x q[1];", " x", "expected ';'"),
        ("rx(1.0/0) q[0];", "1.0", "not finite"), ("rx(sqrt(-1)) q[0];", "sqrt", "not finite"),
        ("rx(1.0) q[0]; rx(1e999) q[0];", "1e999", "not finite"), ("rx(1/0) q[0];", "/", "by zero"),
        ("rx(−1) q[0];", "−", "typographic minus"), ("rx(t) q[0];", "t", "not defined"),
        ("rx(2.0^2) q[0];", "^", r"written \*\*"), ("rx(9**9**9) q[0];", "**", "bits"),
        ("qubit q;", "q;", "declared twice"), ("gate g a { g a; }", "g a;", "no gate called"),
        ("gate g a { x q; }", "q", "not one of this gate's"), ("gate g a { rx(b) a; }", "b", "defined"),
        ("gate g a { reset a; }", "reset", "only apply gates"), ("gate g a { x a;", "{", "never closed"),
        ('include "none.inc";', "include", "cannot read"), ("/* x", "/*", "never closed"),
        ("measure q -> c[0];", "measure", "2 qubits into 1"), ("x $0;", "$", "physical"),
        ("qubit[3] r; cx q, r;", "q,", "differ in size"), ("h q[0:0:1];", "0", "step"),
        ("qubit[99999999999] r;", "r", "over 65,536"), (DOUBLING + "g60 q[0];", "g60 q", "expands"),
        ("for int i in [0:10**30] x q[0];", "for", "expands"), ("pow(1e18) @ x q[0];", "pow", "expands"),
        ("rx(" + "(" * 1999 + "1;", "(" * 900 + "1", "nested"), ("OPENQASM 3;", "OPEN", "first"),
        ("extern f();", "extern", "not supported"), ("input float t;", "t;", "no value"),
        ("pow(0.5) @ swap q[0], q[1];", "pow", "not supported"),
        ("#pragma braket unitary([[0, 1], [1, 0]]) q[0]", "#", "unitary pragma is not supported"),
        ("pragma braket noise bit_flip(0.1) q[0]", "pragma", "noise pragma is not supported"),
        ("duration d = 5ns x q[0];", " x", "expected ';'"), ("stretch d x q[0];", " x", "expected ';'"),
        ("x q[1:0];", "1:", "no qubits"), ("gate reset a { x a; }", "reset", "keyword"),
        ("gate nop a { x a; }", "nop", "keyword"), ("qubit r[2];", "[", "after the type"),
        ("Reset q;", "Reset", "did you mean 'reset'"), ("Measure q -> c;", " ->", "did you mean 'measure'"),
        ("include “a”;", "“", "typographic left double quot"), ('include "STDGATES.INC";', "include", "'stdgates.inc'"),
        ("def f(duration d) { }", "duration", "not supported"), ("x q[0:2:2];", "0:", "outside"),
        ("for int i in [0:1]", "for", "no body"), ("rx(popcount(-1)) q;", "pop", "negative"),
    ],
    ids=lambda value: value[:20],
)  # fmt: skip
def test_an_error_has_its_place_its_line_and_a_hint(line, culprit, message):
    with pytest.raises(sb.QasmError, match=message) as caught:
        C.from_qasm(f"{QASM3}qubit[2] q;\nbit[2] c;\n{line}\n")
    head, source, caret, hint = str(caught.value).split("\n")
    column = caught.value.where.column
    assert head.startswith(f"<qasm>:5:{column}: ") and hint.startswith("hint: ")
    assert line[column - 1 :].startswith(culprit[:800]) and source[len(caret) - 1] == culprit[0]


def test_a_range_error_names_the_files_line():
    text = "qubit q;\nx q;\nx q;\nx q;\n@samebits.matrix 3 0 0 0 0 0 1 0\nmine q;"
    with pytest.raises(sb.OutOfRangeError, match="<qasm>:6: .* gate 3 "):
        sb.simulate(C.from_qasm(text))
    assert [C.from_qasm(text).storage.table(1).place(g).line for g in range(4)] == [2, 3, 4, 6]
