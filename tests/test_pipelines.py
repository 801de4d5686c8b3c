"""A user's passes: where they go, what they may do, and what the command makes of them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import samebits as sb
from samebits.ir.builder import main_of, rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.kernel import ZerosOp
from samebits.ir.text import from_text
from samebits.passes.pipeline import PASSES, run_passes
from tests.helpers import assert_same_bits, python

DEFAULT = sb.default_pipeline()
EXAMPLE = Path(__file__).parent.parent / "examples" / "shift_pass.py"
X = np.array([1.5, -2.0, 3.25], np.float32)


@dataclass(frozen=True)
class Idle(ModulePass):
    name = "idle"

    def apply(self, ctx, op):
        pass


@dataclass(frozen=True)
class Rename(ModulePass):
    """It builds its op by hand, as a pass that knows only xDSL would."""

    name = "rename"
    changes_bits = True
    old: str = "add"
    new: str = "sub"

    def apply(self, ctx, op):
        for inner in list(op.walk()):
            if isinstance(inner, MapOp) and inner.fn == self.old:
                Rewriter.replace_op(inner, MapOp.make(inner.args, [inner.type], fn=self.new))


def doing(action, changes_bits=False):
    members = {"name": "odd", "changes_bits": changes_bits, "apply": lambda _, ctx, op: action(op)}
    return type("Odd", (ModulePass,), members)()


def test_insert_replace_and_remove_give_copies():
    names = DEFAULT.names
    at = names.index("cse")
    assert DEFAULT.insert(Idle(), after="cse").names == [*names[: at + 1], "idle", *names[at + 1 :]]
    assert DEFAULT.insert(Idle(), before="cse").names == [*names[:at], "idle", *names[at:]]
    assert DEFAULT.replace("cse", Idle()).names == [*names[:at], "idle", *names[at + 1 :]]
    assert DEFAULT.remove("cse").names == [*names[:at], *names[at + 1 :]]
    assert DEFAULT == sb.default_pipeline()


def test_a_repeated_pass_has_the_name_of_its_stage():
    pipeline = DEFAULT.insert(PASSES["simplify"], after="dce").insert(Idle(), after="simplify#2")
    stages = sb.compile(lambda x: x + x, pipeline=pipeline).lower(X, target="cuda").stages
    assert list(stages) == ["traced", *pipeline.names, "kernel"]
    assert pipeline.remove("simplify#2") == DEFAULT.insert(Idle(), after="dce")


def test_only_a_pass_that_declares_it_is_semantic():
    held = DEFAULT.insert(Idle(), after="expand")
    assert held.semantic == DEFAULT.semantic and held.changing == ()
    for where in ({"before": "expand"}, {"after": "expand"}, {"before": DEFAULT.exact[0].name}):
        changed = DEFAULT.insert(Rename(), **where)
        assert changed.exact == DEFAULT.exact and changed.changing == (Rename(),)
        assert changed.remove("rename") == DEFAULT


@pytest.mark.parametrize(
    "edit, message",
    [
        (lambda: DEFAULT.insert(Idle, after="cse"), "give an instance"),
        (lambda: DEFAULT.insert(Idle()), "one of after= and before="),
        (lambda: DEFAULT.insert(Idle(), after="cse", before="dce"), "one of after= and before="),
        (lambda: DEFAULT.remove("fold"), "no pass is called 'fold'\nhint: there are expand, "),
        (lambda: DEFAULT.insert(Rename(), after="simplify"), "the interpreter has to run its output"),
        (lambda: DEFAULT.replace("simplify", Rename()), "the interpreter has to run its output"),
        (lambda: DEFAULT.insert(Idle(), before="expand"), "idle is held to the bits"),
        (lambda: DEFAULT.replace("expand", Idle()), "expand defines the bits"),
        (lambda: DEFAULT.remove("expand"), "expand defines the bits"),
    ],
)  # fmt: skip
def test_an_impossible_edit_is_refused(edit, message):
    with pytest.raises(sb.TraceError, match=message):
        edit()


def test_every_device_runs_what_a_pass_that_changes_bits_made(any_device):
    pipeline = DEFAULT.insert(Rename(), after="expand")
    changed = sb.compile(lambda x: x + x * x, device=any_device, pipeline=pipeline, check="full")
    assert_same_bits(changed(X), X - X * X)


@pytest.mark.parametrize(
    "pipeline",
    [
        DEFAULT.insert(Rename("sqrt", "exp"), before="expand"),
        DEFAULT.insert(Rename("sqrt", "exp"), after="expand"),
        DEFAULT.replace("expand", Rename("sqrt", "exp")),
    ],
)
def test_such_a_pass_may_bring_in_composites(pipeline, on_interpreter):
    assert_same_bits(sb.compile(lambda x: sb.sqrt(x), pipeline=pipeline)(X), sb.exp(X))


def add_kernel(module):
    block = main_of(module).body.block
    block.insert_op_before(ZerosOp.make(results=[block.first_op.type]), block.first_op)


def drop_result(module):
    main_of(module).body.block.last_op.operands = []
    main_of(module).update_function_type()


@pytest.mark.parametrize(
    "step, message",
    [
        (doing(add_kernel, True), "odd left kernel.zeros, which the interpreter cannot run"),
        (doing(drop_result, True), "odd changed the program's arguments or results"),
        (doing(drop_result), "odd changed the program's arguments or results"),
        (doing(lambda module: 1 / 0), "the pass odd raised ZeroDivisionError"),
    ],
)
def test_a_pass_that_goes_wrong_is_named(step, message):
    function = sb.compile(lambda x: x + x, pipeline=DEFAULT.insert(step, after="expand"))
    with pytest.raises(sb.BuildError, match=message):
        function.lower(X, target="cuda")


def test_a_new_op_has_the_line_of_the_one_it_replaced():
    def program(x):
        y = x + x
        return y * x

    lines = {}

    def note(op, builder):
        lines[op.fn] = op.place.line - program.__code__.co_firstlineno

    pipeline = DEFAULT.insert(Rename(), after="expand")
    pipeline = pipeline.insert(doing(lambda module: rewrite(module, note)), after="rename")
    sb.compile(program, pipeline=pipeline).lower(X, target="cuda")
    assert lines == {"sub": 1, "mul": 2}


def test_an_edited_pass_meets_no_stale_entry(device):
    """The class, its name and the program stay the same. Only what the pass does is edited."""

    def run(fn, changes_bits):
        step = doing(lambda module: Rename("add", fn).apply(None, module), changes_bits)
        pipeline = DEFAULT.insert(step, after="expand")
        return sb.compile(lambda x: x + x * x, device=device, pipeline=pipeline)(X)

    assert_same_bits(run("add", True), X + X * X)
    assert_same_bits(run("sub", True), X - X * X)
    assert_same_bits(run("add", False), X + X * X)
    # This binary has been built, and has passed its check, for the program above.
    with pytest.raises(sb.MismatchError):
        run("sub", False)


def test_the_example_pass():
    done = python(EXAMPLE, SAMEBITS_DEVICE="cpu")
    assert done.stdout.endswith("[9, -15, 1] on cpu checked by spot\n"), done.stderr
    assert '"shl"' in done.stdout and '"mul"' not in done.stdout


def samebits(*args, stdin=None):
    return python("-m", "samebits", *args, stdin=stdin)


def test_opt_runs_a_plugins_pass_and_expands_its_composite():
    from examples.lerp import lerp

    traced = sb.compile(lambda n, x: (n * 8, n * 6, lerp(x, 2, x) * 8))
    text = traced.lower(np.arange(3), X, target="cuda").stages["traced"]
    options = ["--plugin", EXAMPLE, "--plugin", "examples.lerp", "-p", "expand,mul-to-shift"]
    done = samebits("opt", "-", *options, stdin=text)
    assert re.findall(r'array.map "(.*?)"', done.stdout) == ["shl", "mul", "sub", "fma", "mul"], (
        done.stderr
    )
    run_passes(from_text(done.stdout), DEFAULT.exact)


def test_emit_uses_a_plugins_pipeline():
    options = ["--target", "cuda", "--plugin", EXAMPLE, "--stage", "mul-to-shift"]
    assert "kernel.sweep" in samebits("emit", "examples/grover.qasm", *options).stdout


@pytest.mark.parametrize(
    "text, message",
    [
        (None, "cannot load the plug-in .*FileNotFoundError"),
        ("x = 1\nx / 0", r"mine.py:2: cannot load the plug-in .*ZeroDivisionError"),
        ("from tests.test_pipelines import Idle", "does not say where idle runs"),
        ("from tests.test_pipelines import Idle\nclass Mine(Idle): name = 'cse'", "two passes are called 'cse'"),
    ],
)  # fmt: skip
def test_a_bad_plugin_gets_a_clear_error(text, message, tmp_path, monkeypatch):
    from samebits.cli import plugins

    monkeypatch.syspath_prepend(tmp_path)
    if text:
        (tmp_path / "mine.py").write_text(text)
    with pytest.raises(sb.TraceError, match=message):
        plugins.pipeline_in(plugins.load([str(tmp_path / "mine.py")]))


def test_every_stage_of_every_program_is_dumped(tmp_path, monkeypatch):
    function = sb.compile(lambda x: x + x * x, device="cuda:emulated")
    expected = sb.compile(lambda x: x + x * x).lower(X, target="cuda")
    folder = tmp_path / "new"
    monkeypatch.setenv("SAMEBITS_DUMP", str(folder))
    function(X), function(X)
    assert_same_bits(sb.compile(lambda x: x + x * x)(X), X + X * X)

    stages = {f"{name}.mlir": text for name, text in expected.stages.items()}
    stages["arrays.source.cu"] = expected.source
    first = {path.name: path.read_text() for path in folder.glob("0001-*")}
    assert sorted(first) == [f"0001-{k:02}-{name}" for k, name in enumerate(stages)]
    for name, text in zip(sorted(first), stages.values()):
        # A run gives the values names, for its check.
        assert re.sub(r"%\w+", "%", first[name]) == re.sub(r"%\w+", "%", text)
    # Work this small would have run on the interpreter, which has no stages to show.
    assert len(list(folder.glob("0002-*-arrays.source.*"))) == 1 and not list(folder.glob("0003-*"))


def test_a_dump_that_cannot_be_written_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SAMEBITS_DUMP", str(tmp_path / "file"))
    with pytest.raises(sb.TraceError, match="SAMEBITS_DUMP: cannot write to"):
        sb.lower(sb.Circuit(1))


def test_the_walk_through_in_the_docs(monkeypatch):
    monkeypatch.setenv("SAMEBITS_DEVICE", "cpu")
    page = (EXAMPLE.parent.parent / "docs" / "extending.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code, {})
    with pytest.raises(sb.MismatchError, match="mul-to-shift"):
        exec(code.replace("bit_length() - 1", "bit_length()"), {})
