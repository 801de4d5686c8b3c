"""The promise that the public interface keeps working."""

import inspect
import re

import pytest

import samebits as sb
from tools import interface, reference

pytest.importorskip("qiskit")
REFRESH = "run: python -m tools.interface"


@pytest.fixture(scope="module")
def found():
    return interface.current(interface.recorded())


def test_nothing_released_is_gone_or_changed(found):
    assert interface.broken(interface.recorded(), found) == []


def test_additions_are_recorded(found):
    assert dict(found.items() - interface.recorded().items()) == {}, f"if it should last, {REFRESH}"


def test_the_reference_is_current():
    assert reference.PATH.read_text("utf-8") == reference.page(), REFRESH


def test_the_manual_has_every_name_flag_and_variable(found):
    words = set(re.findall(r"[\w-]+", reference.PATH.read_text("utf-8")))
    settings = (interface.ROOT / "docs" / "command.md").read_text("utf-8")
    named = [name for name, form in found.items() if form not in ("special", "base", "group")]
    last = {re.split(r"[ .]", name)[-1] for name in named if not re.search(r"^\$|, arg|__", name)}
    assert last - words == set()
    assert [name for name in interface.variables() if f"| `{name}` |" not in settings] == []


def test_only_the_settings_read_our_variables():
    layers = ("codegen", "frontend", "ir", "passes", "runtime", "samebits")
    sources = (path for layer in layers for path in (interface.ROOT / layer).rglob("*.py"))
    reads = re.compile(r"(environ\W+(get\W+)?|getenv\W+)SAMEBITS_")
    assert [path.name for path in sources if reads.search(path.read_text("utf-8"))] == [
        "settings.py"
    ]


def test_no_helper_leaks_into_a_namespace():
    assert {name for name in dir(sb.random) if name[0] != "_"} == set(sb.random.__all__)
    assert [name for name in sb.__all__ if inspect.ismodule(getattr(sb, name))] == ["random"]
    assert not {"storage", "node"} & {*dir(sb.Circuit(1)), *dir(sb.ones(1))}


@pytest.mark.parametrize(
    "old, new, works",
    [
        ("(x, /)", "(y, /, axis=(0, 1))", True),
        ("(x, *, a=1)", "(x, a=1, **more)", True),
        ("(x, a=1)", "(x, b=1)", False),
        ("(x, a=1)", "(x, b=1, a=1)", False),
        ("(x, a=1)", "(x, *, a=1)", False),
        ("(x)", "(x, /)", False),
        ("(x)", "(x, y)", False),
        ("(x, /)", "(*, x)", False),
        ("(x, *, a=1)", "(x, *, a=1, b)", False),
        ("(*arrays)", "()", False),
        ("value, default 0", "value, default 1", False),
        ("value", "()", False),
    ],
)
def test_which_changes_break_callers(old, new, works):
    assert interface.is_compatible(old, new) == works


def test_a_removal_or_a_new_base_is_noticed(monkeypatch):
    monkeypatch.delattr(sb.State, "probabilities")
    monkeypatch.setattr(sb, "BuildError", type("BuildError", (sb.Error,), {}))
    problems = interface.broken(interface.recorded(), interface.current(interface.recorded()))
    assert {"sb.State.probabilities is gone", "sb.BuildError is a RuntimeError is gone"} <= {
        *problems
    }
