"""The `samebits` command, as a process."""

import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import samebits as sb
from samebits.ir.text import from_text
from tests.helpers import QASM2, VECTORS, python, samebits

BELL = VECTORS["circuits"][0]


def test_the_example_shows_its_digest_and_a_chart():
    done = samebits("run", "examples/grover.qasm", "--device", "cpu")
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert lines[1] == "digest " + sb.simulate(sb.Circuit.load("examples/grover.qasm")).digest()
    assert lines[3].split()[0] == "101101" and lines[3].split()[-1].startswith("0.996")


def test_json_shots_and_save(tmp_path):
    options = ["--device", "cuda:emulated", "--format", "c64", "--shots", 12, "--seed", 7]
    done = samebits("run", "-", *options, "--save", tmp_path / "a", "--json", stdin=BELL["qasm"])
    report = json.loads(done.stdout)
    assert report.pop("seconds") > 0
    assert report.pop("check") == "spot" and report.pop("coverage")["method"] == "whole"
    assert report == {
        **{"qubits": 2, "gates": 2, "format": "c64", "digest": BELL["c64"]["digest"]},
        **{"device": "cuda:emulated", "provenance": "emulated"},
        **{"passed_over": {}, "host_work": []},
        **{"shots": 12, "seed": 7, "counts": {"00": 6, "11": 6}},
    }
    assert sb.digest(np.load(tmp_path / "a")) == report["digest"]


OVERFLOW = "qubit q;\n@samebits.matrix 9 0 0 0 0 0 1 0\nmine q;"


@pytest.mark.parametrize(
    "args, stdin, status, message",
    [
        (["run", "-"], QASM2 + "qreg q[1];\nh q[1];", 2, "<stdin>:4:5: index 1"),
        (["run", "absent.qasm"], None, 2, "cannot read 'absent.qasm'"),
        (["run", "-", "--shots", "-1"], "", 2, "--shots"),
        (["run", "-", "--save", "absent/a.npy"], BELL["qasm"], 2, "cannot write"),
        (["run", "-"], "qubit q; extern f();", 2, "`extern` is not supported"),
        (["run", "-"], OVERFLOW, 1, "<stdin>:3: a matrix entry of gate 0"),
        (["run", "-"], "qubit[40] q;", 3, "needs 8 TiB (8,796,093,022,208 bytes)"),
        (["run", "-", "--device", "cuda:99"], BELL["qasm"], 3, "cuda:99 is not available"),
        (["emit", "-", "--target", "cpu", "--stage", "x"], BELL["qasm"], 2, "the stages are"),
        (["opt", "-", "-p", "dce"], "func.func @main(", 2, "<stdin>:1:"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_exit_status(args, stdin, status, message):
    done = samebits(*args, stdin=stdin)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr


@pytest.mark.parametrize(
    "text, message",
    [
        ('module attributes {a = "' + "long " * 20 + "} {}", "<text>:1:24: .* never closed"),
        ('module attributes {a = "' + "long " * 20 + '\\q"} {}', "bad escape"),
        ("module {" * 2000, "nested too deeply"),
        ("module attributes {a = dense<1> : tensor<99999999999999999999999xi8>} {}", "<text>"),
    ],
    ids=["unclosed", "escape", "nested", "huge"],
)
def test_damaged_ir_is_refused(text, message):
    with pytest.raises(sb.TraceError, match=message):
        from_text(text)


@pytest.mark.parametrize(
    "redirection, status, message",
    [
        ("run - <&-", 2, "<stdin>:1:1: this program has no qubits"),
        ("--version >&-", 0, ""),
        pytest.param(
            "--version >/dev/full",
            2,
            "error: [Errno 28] No space left on device",
            marks=pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full"),
        ),
    ],
)
def test_a_closed_or_full_stream(redirection, status, message):
    done = subprocess.run(
        ["sh", "-c", f'"$0" -m samebits {redirection}', sys.executable],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
    )
    assert (done.returncode, done.stderr.partition("\n")[0]) == (status, message)
    assert "Exception" not in done.stderr


def test_a_failed_run_keeps_the_old_file(tmp_path):
    (tmp_path / "a.npy").write_text("old")
    assert samebits("run", "-", "--save", tmp_path / "a.npy", stdin=OVERFLOW).returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_emit_and_opt():
    def emit(*options):
        return samebits("emit", "-", "--target", "cuda", *options, stdin=BELL["qasm"]).stdout

    assert "__global__" in emit()
    swept = samebits("opt", "-", "-p", "expand,sweeps", stdin=emit("--stage", "traced")).stdout
    assert "kernel.sweep" in swept and "circuit.matrices" not in swept


def test_devices_says_what_to_install():
    listed = {row["name"]: row for row in json.loads(samebits("devices", "--json", PATH="").stdout)}
    assert listed["cpu"]["status"] == "found"
    assert (
        listed["cuda:emulated"]["status"] == "absent" and "g++" in listed["cuda:emulated"]["hint"]
    )


def test_cache(tmp_path):
    python(
        "-c",
        "import samebits as sb; sb.eval(-sb.asarray(1, device='cpu'))",
        SAMEBITS_CACHE=tmp_path,
    )
    assert json.loads(samebits("cache", "--json", SAMEBITS_CACHE=tmp_path).stdout)["entries"] == 3
    assert "0 entries" in samebits("cache", "clear", SAMEBITS_CACHE=tmp_path).stdout


def test_a_terminal_gets_a_progress_bar(tmp_path):
    (tmp_path / "long.qasm").write_text("qubit[16] q; for int i in [1:300] h q;")
    script = "from samebits.cli import display, main; display._QUIET_SECONDS = 0; main()"
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", script, "run", str(tmp_path / "long.qasm"), "--device", "cpu"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment
    ) as run:
        os.close(terminal)
        drawn = b""
        try:
            while piece := os.read(screen, 4096):
                drawn += piece
        except OSError:
            pass
    os.close(screen)
    assert run.returncode == 0 and b"gates" in drawn and b"%" in drawn


def test_an_error_quotes_no_line_of_a_library():
    done = samebits("run", "examples/grover.qasm", "--device", "cuda:99")
    assert done.returncode == 3 and done.stderr.startswith("error: cuda:99 is not available")
