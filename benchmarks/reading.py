"""
Reading OpenQASM: how soon the command refuses input past a limit, and how reading grows with size.

    python -m benchmarks.reading [refusals | growth]

Refusals run as whole processes with 4 GB of address space, and must end within 2 s.
"""

import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import samebits as sb
from benchmarks.command import long_file

SECONDS, ADDRESS_SPACE = 2.0, 4 << 30
# Ten times the input may take this many times as much.
GROWTH = 15


def _chain(first: str, link: str, count: int = 60) -> str:
    return first + "".join(
        link.replace("NEW", f"g{k + 1}").replace("OLD", f"g{k}") for k in range(count)
    )


_X = "gate g0 a { x a; }"
_DOUBLING = _chain(_X, "gate NEW a { OLD a; OLD a; }")
_SQUARE = "for int i in [1:10000] for int j in [1:10000] x q;"
_BODIES = {
    "doubling definitions": (f"{_DOUBLING}\ng60 q;", "gates"),
    "doubling by loops": (
        _chain(_X, "gate NEW a { for int i in [0:1] OLD a; }") + "\ng60 q;",
        "gates",
    ),
    "doubling by powers": (_chain(_X, "gate NEW a { pow(-2) @ OLD a; }") + "\ng60 q;", "gates"),
    "doubling subroutines": (
        _chain("def g0() { x q; }", "def NEW() { OLD(); OLD(); }", 45) + "\ng45();",
        "gates",
    ),
    "doubling recursion": ("def f(int n) { if (n > 0) { f(n - 1); f(n - 2); } }\nf(45);", "gates"),
    "two large calls": (f"{_DOUBLING} g23 q;\ng24 q;", "gates"),
    "huge power": ("\npow(10 ** 18) @ x q;", "gates"),
    "powers of powers": ("\npow(9000) @ pow(4000) @ pow(9000) @ x q;", "gates"),
    "power by parameter": ("gate g(n) a { pow(n) @ x a; }\nfor int i in [1:99] g(1e6) q;", "gates"),
    "long loop": ("\nfor int i in [0:10 ** 12] x q;", "gates"),
    "square loops": (f"\n{_SQUARE}", "gates"),
    "binary loops": ("\n" + "for int i in {0, 1} " * 60 + "x q;", "gates"),
    "triangular loops": (
        "\nfor int i in [0:999] for int j in [0:i] for int k in [0:j] x q;",
        "gates",
    ),
    "counted loops": (
        "int i; int j;\nwhile (i < 9999) { j = 0; while (j < 9999) { j += 1; } i += 1; }",
        "gates",
    ),
    "loops after a measurement": (f"int n = measure q; if (n) {{\n{_SQUARE} }}", "gates"),
    "many loops": (
        "for int i in [1:10 ** 6] x q; " * 20 + "\n" + "for int i in [1:10 ** 6] x q; " * 20,
        "gates",
    ),
    "many broadcasts": ("qubit[60000] r;\n" + "h r; " * 1000, "gates"),
    "endless loop": ("\nwhile (true) x q;", "trips"),
    "endless count": ("int i;\nwhile (i >= 0) { x q; i += 1; }", "trips"),
    "tower of powers": ("\nrx(2 ** 2 ** 2 ** 99) q;", "integer_bits"),
    "repeated squares": ("\nrx(" + "(" * 60 + "3" + " ** 2)" * 60 + ") q;", "integer_bits"),
    "long integer": ("\nrx(" + "9" * 10**6 + ") q;", "integer_bits"),
    "wide register": ("\nqubit[10 ** 12] r;", "width"),
    "wide variable": ("\n{ bit[10 ** 12] b; }", "width"),
    "large array": ("\narray[int, 99999, 99999] a;", "elements"),
    "many arrays": ("\n" + "".join(f"array[int, 1000000] a{k};" for k in range(999)), "elements"),
    "parentheses": ("\nrx(" + "(" * 10**6, "nesting"),
    "braces": ("\n" + "{" * 10**6, "nesting"),
}
# The text, the limit that it passes, and the line at which it does.
RUNAWAYS = {name: (f"qubit q;\n{body}\n", limit, 3) for name, (body, limit) in _BODIES.items()}

_HEAD = "qubit[10] q; bit[10] c;\n"


def _repeated(line: str, first: str = "") -> Callable[[int], str]:
    return lambda n: _HEAD + first + "\n".join(line.replace("#", str(k)) for k in range(n))


def _wide(n: int) -> str:
    return _repeated("d[#] = measure r[#];", f"qubit[{n}] r; bit[{n}] d;")(n)


# The usual size, and the text of a given size.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "plain gates": (100_000, long_file),
    "one line": (10_000, lambda n: long_file(n).replace("\n", " ")),
    "expressions": (2000, _repeated("rx(pi * #) q[0];")),
    "definitions": (500, _repeated("gate g# a { h a; t a; } g# q[0];")),
    "a loop": (2000, lambda n: _HEAD + f"for int i in [1:{n}] rx(i * 0.1) q[i % 10];"),
    "subroutines": (500, _repeated("f(q[0], #);", "def f(qubit a, int k) { rx(k) a; }")),
    "measurements": (500, _repeated("c[0] = measure q[0]; if (c[0]) x q[1];")),
    "wide registers": (1000, _wide),
    "variables": (1000, _repeated("int v# = #; rx(v#) q[0];")),
    "comments": (100_000, _repeated("// a comment\n/* and\nanother */", "x q;")),
}


def _commands(folder: Path) -> Iterator[tuple[str, list[str], str]]:
    for name, (text, limit, _) in RUNAWAYS.items():
        (folder / "main.qasm").write_text(text)
        yield name, ["main.qasm"], limit
    (folder / "0.inc").write_text("x q;")
    for k in range(30):
        (folder / f"{k + 1}.inc").write_text(f'include "{k}.inc";\n' * 2)
    (folder / "main.qasm").write_text('qubit q;\ninclude "30.inc";')
    yield "include bomb", ["main.qasm"], "include_count"
    yield "/dev/zero", ["/dev/zero"], "file_bytes"
    yield "endless input", ["-"], "file_bytes"
    (folder / "main.qasm").write_text("qubit q;")
    yield "shots", ["main.qasm", "--shots", str(10**15)], "shots"


def refusals() -> bool:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))

    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder, open("/dev/zero") as endless:
        for name, args, limit in _commands(Path(folder)):
            command, started = [sys.executable, "-m", "samebits", "run", *args], time.perf_counter()
            done = subprocess.run(
                command, stdin=endless, capture_output=True, text=True, cwd=folder, preexec_fn=cap
            )
            slowest = max(slowest, seconds := time.perf_counter() - started)
            assert done.returncode == 2 and f"SAMEBITS_ALLOW={limit}=" in done.stderr, done.stderr
            print(f"{name:28}{limit:15}{seconds:5.2f} s")
    return slowest < SECONDS


def _cost(text: str) -> tuple[int, float, int]:
    """Gates and events, seconds and peak bytes. Tracing memory is slow, so it has its own run."""
    started = time.process_time()
    circuit = sb.Circuit.from_qasm(text)
    seconds = time.process_time() - started
    tracemalloc.start()
    sb.Circuit.from_qasm(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return len(circuit) + len(circuit.storage.events), seconds, peak


def growth() -> bool:
    worst = 0.0
    for name, (size, text_of) in SHAPES.items():
        sb.Circuit.from_qasm(text_of(10))
        usual, large = _cost(text_of(size)), _cost(text_of(10 * size))
        items, seconds, peak = (b / a for a, b in zip(usual, large))
        assert items == 10 or name == "comments"
        worst = max(worst, seconds, peak)
        print(
            f"{name:16}{size:8,}: {usual[1]:5.2f} s {usual[2] / 1e6:5.1f} MB;  "
            f"ten times that: {seconds:4.1f} x the time, {peak:4.1f} x the memory"
        )
    return worst < GROWTH


if __name__ == "__main__":
    parts = {"refusals": refusals, "growth": growth}
    sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))
