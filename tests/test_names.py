"""Users' names stay text: in emitted source, commands, scripts, file names and the terminal."""

import ast
import os
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass

import samebits as sb
from samebits.ir.text import from_text
from tests.helpers import QASM3, samebits

# It would end a string or a comment in each of our languages, and has markup and an escape.
ODD = "a\"b'c*/ \\\n#error {x} %s $(echo) `echo`; [bold]é\x1b[2J\r\u2028'''\"\"\" // data k v"
TARGETS = ["cpu", "cuda", "vulkan", "metal", "aie", "coreml"]


def file_name(name):
    return name.replace("/", "") + ".qasm"


def pipeline_with(own_name):
    @dataclass(frozen=True)
    class Idle(ModulePass):
        name = own_name

        def apply(self, ctx, op): ...

    return sb.default_pipeline().insert(Idle(), after="simplify")


def function_called(name):
    """Its file, itself and the composite in it all have the name."""
    scope = {}
    exec(compile("inner = lambda x: x + x\nouter = lambda x: op(x) - x", name, "exec"), scope)
    for function in (scope["inner"], scope["outer"]):
        function.__name__ = function.__qualname__ = name
    scope["op"] = sb.composite(dtypes=[sb.int32])(scope["inner"])
    return scope["outer"]


@pytest.mark.parametrize("target", TARGETS)
def test_no_name_reaches_a_functions_source(target):
    odd, plain = (
        sb.compile(function_called(name), pipeline=pipeline_with(name)).lower(
            np.int32([1, 2]), target=target
        )
        for name in (ODD, "plain")
    )
    assert odd.files == plain.files != {}
    from_text(odd.stages["traced"])


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_no_name_reaches_a_circuits_source(target, tmp_path):
    def emitted(name, gate, qubits):
        path = tmp_path / file_name(name)
        text = f"{QASM3}gate {gate} a {{ h a; }} qubit[3] {qubits}; {gate} {qubits};"
        path.write_text(text, "utf-8")
        (circuit := sb.Circuit.load(path)).add_register(name, 1)
        return sb.lower(circuit, target, pipeline=pipeline_with(name))

    odd, plain = emitted(ODD, "__global__", "KERNEL_NAME"), emitted("plain", "g", "q")
    assert odd.files == plain.files != {}
    from_text(odd.stages["traced"])


def test_dumps_stay_in_their_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_DUMP", str(folder := tmp_path / "deep" / "dump"))
    for name in ("../../" + ODD, "\0\udcff" + "é" * 300):
        sb.compile(function_called("f"), pipeline=pipeline_with(name)).lower(np.int32(1))
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent for path in written} == {folder}
    assert all(
        path.name.replace("-", "").replace(".", "").replace("_", "").isalnum() for path in written
    )
    assert sum("error" in path.name for path in written) == 1


def test_no_name_reaches_a_command_or_the_code_of_a_reproducer(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Wrong(ModulePass):
        name = ODD

        def apply(self, ctx, op):
            for inner in op.walk():
                if getattr(inner, "fn", None) == "sub":
                    inner.properties["fn"] = type(inner.properties["fn"])("add")

    sb.eval(-sb.asarray(1, device="cpu"))
    monkeypatch.setenv("SAMEBITS_CACHE", str(tmp_path / ODD.replace("/", "")))
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: started.append((command, options)) or start(command, **options))  # fmt: skip
    pipeline = sb.default_pipeline().insert(Wrong(), after="simplify")
    with pytest.raises(sb.MismatchError) as caught:
        sb.compile(function_called(ODD), device="cpu", pipeline=pipeline)(np.int32([1, 2]))
    assert caught.value.culprit == ODD and "\x1b" not in str(caught.value)
    assert started and not any(
        "shell" in options or "echo" in str(command) for command, options in started
    )

    script = caught.value.reproducer.read_text("utf-8")
    kinds = [type(statement).__name__ for statement in ast.parse(script).body]
    assert kinds == ["Import", "ImportFrom", "Assign", "Assign", "Assign", "Expr"]
    assert "echo" in script and script.replace("\n", "").isprintable()


def test_a_plug_in_cannot_have_an_odd_name():
    with pytest.raises(sb.TraceError, match="cannot have the name") as caught:
        sb.register_device(type("Odd", (sb.DevicePlugin,), {"name": ODD, "open": None}))
    assert "\x1b" not in str(caught.value)


def test_the_terminal_gets_names_as_text(tmp_path):
    """The file gives a warning and then an error, and its name is not even UTF-8."""
    path = tmp_path / file_name(ODD + os.fsdecode(b"\xff") * (os.uname().sysname == "Linux"))
    path.write_text(f"{QASM3}qubit q;\nrx(1/2) q; // \x1b[31m [/bold]\nnope q; // \x1b[31m [/bold]")
    done = samebits("run", path, FORCE_COLOR=1)
    assert done.returncode == 2 and done.stderr.replace("\n", "").isprintable()
    assert done.stderr.count("[bold]é\\x1b[2J") == 2 and "[/bold]" in done.stderr
