"""Included files: where they are found, how far they may go, and what errors show of them."""

import os
import traceback

import pytest

import samebits as sb
from tests.helpers import QASM2

C = sb.Circuit
H = C(1).h(0).digest()


def load(folder, text):
    (folder / "main.qasm").write_text(text)
    return C.load(folder / "main.qasm")


def test_includes_resolve_beside_the_file(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "outer.inc").write_text('include "inner.inc";')
    (tmp_path / "lib" / "inner.inc").write_text("gate mine a { h a; }")
    text = QASM2 + 'include "lib/outer.inc"; qreg q[1]; mine q;'
    assert load(tmp_path, text).digest() == H
    (tmp_path / "lib" / "inner.inc").write_text('\ninclude "outer.inc";')
    with pytest.raises(sb.QasmError, match=r"inner.inc:2:1: 'outer.inc' includes itself"):
        load(tmp_path, text)
    with pytest.raises(FileNotFoundError):
        C.load(tmp_path / "absent.qasm")


def test_version_2_also_looks_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "a.inc").write_text("gate mine a { h a; }")
    monkeypatch.chdir(tmp_path)
    text = 'include "a.inc"; qreg q[1]; mine q;'
    assert load(tmp_path / "lib", QASM2 + text).digest() == H
    with sb.allowing(includes="lib"), pytest.raises(sb.QasmError, match="cannot read"):
        load(tmp_path / "lib", QASM2 + text)


def test_an_include_cannot_be_of_another_version(tmp_path):
    (tmp_path / "old.inc").write_text("OPENQASM 2.0; gate g a { rx(2^3) a; }")
    text = 'OPENQASM {}; include "old.inc"; qreg q[1]; g q;'.format
    assert load(tmp_path, text(2)).digest() == C(1).rx(8, 0).digest()
    with pytest.raises(sb.QasmError, match="old.inc:1:10: .* cannot include version"):
        load(tmp_path, text(3))


def test_includes_can_be_confined_or_forbidden(tmp_path):
    inner, twin = tmp_path / "in", tmp_path / "in2"
    for folder in (inner, twin):
        folder.mkdir()
        (folder / "a.inc").write_text("h q;")
    (inner / "link.inc").symlink_to(twin / "a.inc")
    (inner / "door").symlink_to(twin)
    (inner / "relay.inc").write_text('include "../in2/a.inc";')
    (tmp_path / "other name").symlink_to(inner)
    os.mkfifo(inner / "pipe")
    program = 'include "stdgates.inc"; qubit q; include "{}";'.format
    outside = ("../in2/a.inc", twin / "a.inc", "link.inc", "door/a.inc", "relay.inc")
    assert all(load(inner, program(path)).digest() == H for path in outside)
    with sb.allowing(includes=tmp_path / "other name"):
        for path in ("a.inc", "../in/a.inc", inner / "a.inc"):
            assert load(inner, program(path)).digest() == H
        for path in (*outside, "absent.inc", "pipe", "."):
            with pytest.raises(sb.QasmError, match="cannot read the include(?s:.*)confined"):
                load(inner, program(path))
    with sb.allowing(includes=False):
        assert C.from_qasm('include "stdgates.inc"; qubit q; h q;').digest() == H
        with pytest.raises(sb.QasmError, match="only qelib1.inc"):
            load(inner, program("a.inc"))
    with pytest.raises(sb.TraceError, match="a folder"), sb.allowing(includes=inner / "a.inc"):
        pass


def test_limits_on_includes(tmp_path):
    (tmp_path / "0.inc").write_text("x q;")
    for k in range(40):
        (tmp_path / f"{k + 1}.inc").write_text(f'include "{k}.inc";\n' * 2)
    program = 'qubit q; include "{}.inc";'.format
    with pytest.raises(sb.QasmError, match="13.inc:2:1: this makes over 10,000 includes"):
        load(tmp_path, program(30))
    for limit, least in (("include_count", 7), ("include_depth", 3), ("file_bytes", 143)):
        with sb.allowing(**{limit: least}):
            assert len(load(tmp_path, program(2))) == 4
        with sb.allowing(**{limit: least - 1}), pytest.raises(sb.QasmError, match=f"{limit}=N"):
            load(tmp_path, program(2))


@pytest.mark.parametrize(
    "content",
    [
        "hunter2", "root:x:0:0:hunter2", "password hunter2;", "hunter2 = 5;", "OPENQASM hunter2;", "é hunter2 §",
        "int hunter2; int hunter2;", 'include "hunter2";', 'include "hunter2.conf"; user www;', "extern hunter2;",
        "gate g a { x a; }\nhunter2: 1", "gate code hunter2", "Reset hunter2 1", "input int hunter2;",
        "hunter2(" * 2000, '{"key": "hunter2"}', "float hunter2 = 1/2; int k = hunter2[3];",
    ],
    ids=lambda content: content[:20],
)  # fmt: skip
def test_an_error_shows_nothing_of_an_include_that_is_not_openqasm(content, tmp_path, recwarn):
    (tmp_path / "private").write_text(content)
    (tmp_path / "hunter2.conf").write_text("?")
    with pytest.raises(sb.QasmError) as caught:
        load(tmp_path, 'qubit q; include "private";')
    error = caught.value
    shown = [*traceback.format_exception(error), repr(vars(error)), *(w.message for w in recwarn)]
    assert "hunter" not in str(shown) and error.where.file == str(tmp_path / "private")


def test_an_error_in_an_include_that_is_openqasm_keeps_its_cause(tmp_path):
    (tmp_path / "a.inc").write_text("gate g a { hh a; }")
    with pytest.raises(sb.QasmError, match="a.inc:1:12: .* 'hh'\n    gate g a"):
        load(tmp_path, 'include "a.inc";')
    (tmp_path / "a.inc").write_text("gate g a { h a }")
    with pytest.raises(sb.QasmError, match="a.inc:1:15: .* expected ';'\nhint"):
        load(tmp_path, 'include "a.inc";')


@pytest.mark.parametrize("control", ["\x1b[2J", "\x07\x08", "\x9b1m", "\u202e", "\x7f", "\x85"])
def test_an_error_cannot_steer_the_terminal(control, tmp_path):
    folder = tmp_path / f"a{control}\nb"
    folder.mkdir()
    for text in (f"qubit q{control}!", f'include "{control}";', f"H q; // {control}"):
        with pytest.raises(sb.QasmError) as caught:
            load(folder, text)
        lines = str(caught.value).split("\n")
        assert len(lines) == 4 and "".join(lines).isprintable()
    assert str(sb.Error(control, hint=control)).replace("\n", "").isprintable()
