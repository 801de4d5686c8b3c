"""Limits on input: what is past one is refused before the work, and what is within one works."""

import io
import sys

import pytest

import samebits as sb
from benchmarks.reading import RUNAWAYS
from samebits.frontend.circuit.storage import Storage
from samebits.frontend.qasm.budget import Budget
from samebits.runtime.allowance import Allowance, allowed
from samebits.runtime.reading import read_limited
from tests.helpers import samebits

C = sb.Circuit
pytestmark = pytest.mark.usefixtures("on_interpreter")


@pytest.fixture
def budgets(monkeypatch):
    """Each one that the reader makes. Taking over 100,000 gates fails the test, and ends it."""
    made, start, add = [], Budget.__init__, Storage.add

    def watched(storage, *args):
        assert len(storage) < 100_000
        add(storage, *args)

    monkeypatch.setattr(Budget, "__init__", lambda self: (start(self), made.append(self))[0])
    monkeypatch.setattr(Storage, "add", watched)
    return made


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_is_refused_before_the_work(name, budgets):
    text, limit, line = RUNAWAYS[name]
    with pytest.raises(sb.QasmError, match=f"SAMEBITS_ALLOW={limit}=N") as caught:
        C.from_qasm(text)
    assert caught.value.where.line == line
    assert budgets[-1].spent < 50_000


# The forecast must allow for each way in which a program can do less than it seems to.
HUGE = "for int i in [1:9999] for int j in [1:9999] x q;"
MODEST = [
    "for int i in [1:9999] { for int j in [1:9999] { x q; break; } break; }",
    f"for int k in [0:3] {{ if (k >= 0) continue; {HUGE} }}",
    f"for int k in [0:300] {{ if (k == 2) break; if (k > 5) {HUGE} }}",
    f"def f(int n) {{ if (n < 5) return; {HUGE} }} for int k in [0:3] f(k);",
    f"def f() {{ end; }} for int k in [0:3] {{ f(); {HUGE} }}",
    f"def f() -> bool {{ {HUGE} return true; }} for int k in [0:3] if (k % 9 > 5 && f()) x q;",
    f"def f() -> bool {{ {HUGE} return true; }} for int k in [0:3] if (k % 9 < 5) x q; else if (f()) x q;",
    "int n = 99999999; for int k in [0:0] { n = 3; for int i in [0:n] x q; }",
    "int n = 99999999; let m = n; for int k in [0:0] { m = 3; for int i in [0:n] x q; }",
    "array[int, 1] n = {99999999}; def f(mutable array[int, 1] a) { a[0] = 1; } for int k in [0:0] { f(n); for int i in [0:n[0]] x q; }",
    "int n = measure q; for int k in [0:0] { n = 99999999; for int i in [0:n] x q; }",
    "int n; for int k in [0:1] { if (k == 1) { n = 99999999; for int i in [0:n] x q; } n = measure q; }",
    "for uint[2] k in [9999:10000] for int i in [0:k] for int j in [0:k] x q;",
    "uint[4] n = 3; while (n > 0) n += 1;",
    "int n; while (n < 999999) { n += 1; n *= 2; }",
    "int n; while (n < 999999) { int n; n += 1; break; }",
    "int n; int m = 999999; while (n < m) { n += 1; m = 5; }",
    "bit c; while (true) { c = measure q; if (c) break; }",
    "bit c; def f() { if (c) end; } while (true) { c = measure q; f(); }",
    "@samebits.dynamic\nwhile (true) x q;",
    "gate e a { } pow(1e18) @ e q; opaque delay(t) a; pow(1e18) @ delay(1) q;",
    "gate g(n) a { pow(n) @ x a; } for int i in [0:99] g(i) q; pow(0.5) @ g(3) q;",
    "qubit[0] none; for int i in [1:99] { h none; reset none; }",
    f"for int k in [0:3] switch (k) {{ case 7 {{ {HUGE} }} default {{ x q; }} }}",
    "def f(int n) { if (n > 0) { f(n - 1); f(n - 1); } x q; } f(5);",
    "for int i in [0:9] for int j in [i:3:9] for int k in [j:-1:i] pow(k - 5) @ x q;",
    "int i; int j; while (i < 9) { j = 0; while (j < i) { x q; j = j + 2; } i += 1; }",
]


@pytest.mark.parametrize("text", MODEST)
def test_a_program_is_read_under_a_limit_that_it_just_meets(text, budgets, monkeypatch):
    monkeypatch.setattr("samebits.frontend.qasm.budget._UNWATCHED", 0)
    digest = C.from_qasm(f"qubit q; x q; {text}").digest()
    spent = budgets[-1].spent
    with sb.allowing(gates=spent):
        assert C.from_qasm(f"qubit q; x q; {text}").digest() == digest
    with sb.allowing(gates=spent - 1), pytest.raises(sb.QasmError, match="expands"):
        C.from_qasm(f"qubit q; x q; {text}")


@pytest.mark.parametrize(
    "limit, least, text",
    [
        ("file_bytes", 14, "qubit q;\nx q;\n"), ("gates", 4, "qubit q;" + "x q;" * 4),
        ("nesting", 3, "qubit q; rx(((1))) q;"), ("width", 70_000, "qubit[70000] q;"),
        ("integer_bits", 20_001, "qubit q; rx(2 ** 20000 >> 20000) q;"),
        ("elements", 6, "qubit q; array[int, 2, 3] a;"), ("trips", 7, "qubit q; int i; while (i * i < 49) i += 1;"),
        ("trips", 7, "qubit q; int i; while (i < 7) i += 1;"),
        ("call_depth", 150, "qubit q; def f(int n) { if (n) f(n - 1); } f(149);"),
    ],
)  # fmt: skip
def test_each_limit_can_be_set_in_both_ways(limit, least, text, monkeypatch):
    monkeypatch.setenv("SAMEBITS_ALLOW", f"shots=1e3, {limit}={least - 1}")
    with pytest.raises(sb.QasmError, match=rf"allowing\({limit}=N\)"):
        C.from_qasm(text)
    with sb.allowing(**{limit: least}):
        C.from_qasm(text)
        assert allowed().shots == 1000
    monkeypatch.setenv("SAMEBITS_ALLOW", f"{limit}={least}")
    C.from_qasm(text)


@pytest.mark.parametrize(
    "setting",
    ["gates", "gates=many", "gate=5", "gates=-1", "gates=1.5", "gates=nan", "nesting=1e9"],
)
def test_a_bad_setting(setting, monkeypatch):
    monkeypatch.setenv("SAMEBITS_ALLOW", setting)
    with pytest.raises(sb.TraceError, match="SAMEBITS_ALLOW|limit"):
        C.from_qasm("qubit q;")


def test_shots():
    static, dynamic = C(1).h(0), C(1, 1).h(0).measure(0, 0).h(0)
    for run in (
        sb.simulate(static).sample,
        *(lambda n, c=c: sb.sample(c, n) for c in (static, dynamic)),
    ):
        with pytest.raises(sb.TraceError, match="over 1,000,000,000 shots") as caught:
            run(10**18)
        assert caught.value.where.file == __file__
        with sb.allowing(shots=5):
            run(5)
            pytest.raises(sb.TraceError, run, 6)


def nests(depth):
    """Programs that apply one x gate, in every shot."""
    gates = "".join(f"gate g{k + 1} a {{ g{k} a; }}" for k in range(depth - 1))
    return {
        "parentheses": f"pow({'(' * (depth - 1)}1{')' * (depth - 1)}) @ x q;",
        "functions": f"pow({'int(' * (depth - 1)}1{')' * (depth - 1)}) @ x q;",
        "indices": f"array[int, 1] a; if (!{'a[' * (depth - 2)}0{']' * (depth - 2)}) x q;",
        "blocks": "{" * depth + "x q;" + "}" * depth,
        "loops": "for int i in [0:0] " * depth + "x q;",
        "measured branches": "if (!c) " * (depth - 1) + "x q;",
        "measured sum": f"if (c{' + c' * (depth - 1)} == 0) x q;",
        "measured signs": f"if (!{'!' * (depth - 2)}c) x q;",
        "definitions": f"gate g0 a {{ x a; }} {gates} g{depth - 1} q;",
    }


@pytest.mark.parametrize("name", nests(2))
def test_nesting_works_up_to_the_limit(name):
    most, usual = Allowance().nesting, sys.getrecursionlimit()
    program = "qubit q; bit c; {} c = measure q;".format
    circuit = C.from_qasm(program(nests(most)[name]))
    assert sb.sample(circuit.copy(), 2) == {"1": 2}
    with sb.allowing(nesting=3 * most):
        assert C.from_qasm(circuit.to_qasm()).digest() == circuit.digest()
    with pytest.raises(sb.QasmError, match="SAMEBITS_ALLOW=nesting"):
        C.from_qasm(program(nests(most + 1)[name]))
    assert sys.getrecursionlimit() == usual


def test_nested_loops_that_measurements_end_are_not_read_twice_at_each_level():
    with sb.allowing(gates=5000):
        text = "while (true) {" * 30 + "x q;" + "c = measure q; if (c) break; }" * 30
        assert len(C.from_qasm(f"qubit q; bit c; {text}")) == 1


def test_an_endless_stream_is_cut_off():
    class Endless(io.RawIOBase):
        def readinto(self, buffer):
            return len(buffer)

    with sb.allowing(file_bytes=5e6), pytest.raises(sb.Error, match="pipe:1: .* 5,000,000 bytes"):
        read_limited(Endless(), "pipe")
    for load in (C.load, sb.Receipt.load):
        with sb.allowing(file_bytes=5e6), pytest.raises(sb.Error, match="/dev/zero:1: "):
            load("/dev/zero")


def test_the_command_has_the_limits():
    done = samebits("run", "-", stdin="qubit q;\nx q;\nx q;", SAMEBITS_ALLOW="gates=1")
    assert done.returncode == 2 and done.stderr.startswith("<stdin>:3:1: this expands to over 1 ")
    done = samebits("run", "-", "--shots", str(10**15), stdin="qubit q;")
    assert done.returncode == 2 and "SAMEBITS_ALLOW=shots" in done.stderr
