"""Packs with binaries: running with no compiler, the self-test, and rebuilding."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner
from xdsl.passes import ModulePass

import samebits as sb
from samebits.cli.app import app
from samebits.codegen import encoding
from samebits.codegen.iree.processors import host_processors
from samebits.frontend.circuit import report
from samebits.frontend.circuit.course import Course
from samebits.ir.builder import rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.formats import FORMATS
from samebits.runtime import execute, signing
from samebits.runtime.packs import answers, building, circuits, container
from samebits.runtime.packs.building import Builder
from samebits.runtime.packs.shelf import Shelf
from samebits.runtime.runner import Runner
from samebits.runtime.sweeps import run_sweeps
from tests.helpers import assert_same_bits, random_circuit
from tests.test_pack_files import DYNAMIC, EXAMPLE, digests, everything, resealed

CIRCUIT = random_circuit(5, 12, 3).measure_all()
X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


def target_of(device):
    """One build, where the plain name would give several."""
    if device == "cuda":
        return f"cuda:{sb.runtime.devices.open_device(device).target.arch}"
    return f"cpu:{host_processors()[0]}" if device == "cpu" else device


def builds_of(pack):
    contents = container.read(pack)
    return [encoding.decode(contents.members[one["member"]]) for one in contents.manifest["builds"]]


def assert_each_binary_is_exercised(pack):
    for build in builds_of(pack):
        exercised = {build.stock[name] for one in build.exercises for name in one.kernels}
        assert exercised == set(build.stock.values())


def without_compiler(folder, *args, stdin=b""):
    """With an empty cache too."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.no_compiler", *map(str, args)],
        input=stdin,
        capture_output=True,
        timeout=300,
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"SAMEBITS_CACHE": str(folder / "empty")},
    )
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def command(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False).stdout


@pytest.fixture
def no_building(monkeypatch):
    monkeypatch.setattr(Runner, "_build", lambda *_: pytest.fail("a program was compiled"))


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs")
    signing.generate(folder / "key")
    (folder / "c.qasm").write_text(CIRCUIT.to_qasm())
    options = ("--target", target_of("cpu"), "--key", folder / "key", "--json")
    said = json.loads(command("pack", folder / "c.qasm", "-o", folder / "c.sbpack", *options))
    assert said["targets"] == [target_of("cpu")] and said["signer"]
    return folder / "c.sbpack"


def step(x, state):
    total = sb.fori_loop(0, 3, lambda _, v: v * 0.75 + x, state["total"])
    return {"total": total, "slope": sb.grad(lambda x: (x * x * total).sum())(x)}


def test_a_circuit_runs_where_no_compiler_can_be_imported(packed, tmp_path):
    options = ("--shots", 1000, "--json", "--receipt", tmp_path / "r.json")
    trust = ("--trust", packed.with_name("key.pub"))
    status, out, err = without_compiler(
        tmp_path, "run", "-", *options, *trust, stdin=packed.read_bytes()
    )
    assert (status, err) == (0, "compilers: []\n")
    found, (expected, _) = json.loads(out), report.run(CIRCUIT, device="interpreter", shots=1000)
    assert (found["digest"], found["counts"]) == (expected["digest"], expected["counts"])
    assert (found["device"], found["check"]) == ("cpu", "self-test")
    assert found["coverage"]["self_test"]["kernels_tested"] > 0
    sb.Receipt.load(tmp_path / "r.json").replay(CIRCUIT, device="interpreter")
    replayed = json.loads(command("receipt", tmp_path / "r.json", "--replay", packed, "--json"))
    assert replayed["replay"]["check"] == "self-test"


def test_a_trusted_replay_runs_no_strangers_code(packed, tmp_path, monkeypatch):
    signer = signing.generate(tmp_path / "other")
    signed = ("--receipt", tmp_path / "r.json", "--key", tmp_path / "other")
    command("run", packed, "--device", "interpreter", *signed)
    monkeypatch.setattr(Shelf, "active", lambda _: pytest.fail("the binaries were used"))
    replay = ("--replay", packed, "--device", "interpreter")
    assert "are the same" in command("receipt", tmp_path / "r.json", "--trust", signer, *replay)


@pytest.mark.slow
@pytest.mark.parametrize("optimize", [0, 1])
def test_a_run_in_strides_needs_no_compiler(optimize, no_building):
    circuit = random_circuit(15, 60, 4)
    loaded = sb.load(sb.pack(circuit, optimize=optimize, targets=target_of("cpu")))
    with loaded.active():
        course = Course(circuit, "q30", "cpu", optimize)
        for stop in (7, 40, len(course)):
            course.advance(stop)
        found = course.state()
    assert found.digest() == loaded.simulate(device="cpu").digest()
    assert found.evidence.check == "self-test"


def test_any_shots_and_any_start_come_from_the_pack(packed, no_building):
    assert_each_binary_is_exercised(packed)
    state, expected = (
        sb.load(packed, device="cpu").simulate(),
        sb.simulate(CIRCUIT, device="interpreter"),
    )
    for shots in (1, 3, 5, 40, 999, 65_552, 70_000, 1 << 17):
        assert_same_bits(state.sample(shots, 2), expected.sample(shots, 2))
    again = sb.load(packed, device="cpu").simulate(initial=state, check="full")
    assert (
        again.digest()
        == sb.simulate(CIRCUIT, "q30", "interpreter", np.asarray(state.words)).digest()
    )
    assert again.evidence.coverage["method"] == "whole"
    assert sb.simulate(CIRCUIT, device="interpreter").evidence.check == "spot"


def test_the_other_commands_take_a_pack(packed, tmp_path, no_building):
    verdict = json.loads(command("verify", packed, "--device", "cpu", "--json"))
    assert verdict["ok"] and "self_test" in verdict["devices"][0]["coverage"]
    traced = command("emit", packed, "--target", "cuda", "--stage", "traced")
    assert f"{len(CIRCUIT)} gates" in traced
    bare = ("-o", tmp_path / "bare", "--target", "interpreter")
    assert "no binaries" in command("pack", packed, *bare, "--format", "c64", "--optimize", 1)
    found = json.loads(command("run", tmp_path / "bare", "--device", "interpreter", "--json"))
    assert found["digest"] == sb.simulate(CIRCUIT, "c64", "interpreter", optimize=1).digest()
    other = signing.generate(tmp_path / "other")
    sb.pack(abs, 1, targets=(), path=tmp_path / "function")
    for args, message in (
        ((packed, "--trust", other), "was demanded"),
        ((packed.with_name("c.qasm"), "--trust", other), "this is no pack"),
        ((packed, "--input", "a=1"), "inputs already"),
        ((tmp_path / "function",), "holds a function"),
    ):
        with pytest.raises(sb.Error, match=message):
            command("run", *args)


def test_a_change_to_any_member_is_one_clear_error(packed, tmp_path):
    data = packed.read_bytes()
    for member in container.read(data).members.values():
        at = data.rindex(member) + len(member) // 2
        altered = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        with pytest.raises(sb.TraceError, match="is damaged"):
            sb.load(altered)
    status, out, err = without_compiler(tmp_path, "run", "-", stdin=data[:-1])
    assert (status, out) == (2, "")
    assert err.startswith("error: <stdin> is damaged: it is cut short\nhint: ")


def test_a_function_runs_from_its_binaries(device, no_building):
    compiled, state = sb.compile(step, donate="state"), {"total": X[::-1]}
    pack = sb.pack(compiled, X, state, targets=target_of(device))
    assert_each_binary_is_exercised(pack)
    loaded, total = sb.load(pack, device=device), sb.asarray(X * 3, device=device)
    result = loaded(X, {"total": total})
    expected = sb.compile(step, device="interpreter")(X, {"total": X * 3})
    for name in expected:
        assert_same_bits(result[name], expected[name])
    assert (result["total"].device, result["total"].evidence.check) == (device, "self-test")
    with pytest.raises(sb.TraceError, match="donated to step"):
        total.tolist()
    assert sb.verify(loaded, X, state, devices=device).ok


def test_what_does_not_suit_is_rebuilt_from_the_ir(tmp_path):
    pack = sb.pack(sb.compile(step, donate="state"), X, {"total": X}, targets=target_of("cpu"))
    (build,) = container.read(pack).manifest["builds"]
    foreign = "avx2" if build["arch"] == "aarch64" else "aarch64"
    others = resealed(pack, code="0" * 64), resealed(pack, builds=[build | {"arch": foreign}])
    expected = sb.compile(step, device="interpreter")(X, {"total": X})["slope"]
    for number, other in enumerate(others):
        result = sb.load(other, device="cpu")(X, {"total": X})["slope"]
        assert_same_bits(result, expected)
        assert result.evidence.check == "spot"
        (tmp_path / str(number)).write_bytes(other)
    (tmp_path / "good").write_bytes(pack)
    script = f"""
import numpy as np, samebits as sb
x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
for name, device in (("0", "cpu"), ("1", "cpu"), ("0", None), ("good", None)):
    try:
        result = sb.load({str(tmp_path)!r} + "/" + name, device=device)(x, dict(total=x))["slope"]
        print(result.device, sb.digest(result))
    except sb.UnavailableError as error:
        print(error.message)
"""
    release, machine, *ran = without_compiler(tmp_path, "-c", script)[1].splitlines()
    assert "from another release" in release and "IREE's compiler is missing" in release
    assert f"it has cpu:{foreign}, and this is {build['arch']}" in machine
    assert ran == [f"{name} {sb.digest(expected)}" for name in ("interpreter", "cpu")]


def test_other_work_never_gets_a_functions_program():
    loaded = sb.load(sb.pack(collatz, 27, targets=target_of("cpu")), device="cpu")
    # As when a signal handler or a progress callback computes in the middle of a call.
    with loaded._frozen.shelf.active():
        assert sb.compile(lambda n: n + 1, device="cpu")(6).item() == 7


def is_wholly_tested(array):
    record = array.evidence.coverage["self_test"]
    assert (array.evidence.check == "self-test") == (record["kernels_tested"] == record["kernels"])
    return array.evidence.check == "self-test"


def forked(x):
    def inner():
        return sb.cond(x.max() > 9, lambda: x * x.sum(), lambda: x - x.min())

    return sb.cond(x.max() > 5, inner, lambda: x + x.sum())


def test_only_a_branch_that_ran_counts_as_tested(monkeypatch):
    for deepest in (3, 0):
        monkeypatch.setattr(building, "_DEEPEST_BRANCH", deepest)
        result = sb.load(sb.pack(forked, X, targets=target_of("cpu")), device="cpu")(X * 7)
        assert_same_bits(result, sb.compile(forked, device="interpreter")(X * 7))
        assert is_wholly_tested(result) == bool(deepest)


def test_the_range_checks_exercise_leaves_the_range(format):
    for qubits in (1, 2, 7):
        small = circuits._from_large_words(FORMATS[format], (), qubits)
        assert answers.overflowing_gate(small.module, small.inputs) is None
        assert answers.overflowing_gate(small.module, small.overflowing) is not None


@pytest.mark.parametrize("broken", ["norm", "checked"])
def test_a_range_check_that_never_fails_is_refused(broken, packed, monkeypatch):
    def blind(step, device, buffers, launch, runner):
        def launch_blindly(one):
            launch(one)
            if (own := getattr(step, broken)) and one.entry == own.entry:
                buffers[one.buffers[-1]] = device.allocate(buffers[one.buffers[-1]].nbytes, True)

        run_sweeps(step, device, buffers, launch_blindly, runner)

    monkeypatch.setattr(execute, "run_sweeps", blind)
    with pytest.raises(sb.MismatchError, match="failed its self-test .* stays in range"):
        sb.load(packed, device="cpu")


@pytest.mark.slow
@pytest.mark.parametrize("qubits, entries", [(1, 1), (16, 1), (19, 1), (2, 3), (16, 5)])
def test_a_functions_range_check_is_tested(device, format, qubits, entries, no_building):
    gate = np.diag([1, {"q30": 1.5, "c64": 1e30, "c128": 1e300}[format]])

    def words(angle):
        return sb.simulate(
            sb.Circuit(qubits).ry(angle, 0).gate(gate, 0).gate(gate, 0), format
        ).words

    function, zero = (words, np.zeros(())) if entries == 1 else (sb.vmap(words), np.zeros(entries))
    loaded = sb.load(sb.pack(function, zero, targets=target_of(device)), device=device)
    assert is_wholly_tested(loaded(zero))
    with pytest.raises(sb.OutOfRangeError) as caught:
        loaded(np.full_like(zero, np.pi))
    assert caught.value.gate == 2


class Swap(ModulePass):
    name = "swap"

    def apply(self, ctx, op):
        def rule(op, builder):
            if isinstance(op, MapOp) and op.fn == "sub":
                return builder.wrap(op.args[1]) - builder.wrap(op.args[0])

        rewrite(op, rule)


class DeclaredSwap(Swap):
    changes_bits = True


def test_a_users_pass_changes_a_packs_bits_only_if_it_says_so():
    def packed_with(new, **where):
        pipeline = sb.default_pipeline().insert(new, **where)
        return sb.pack(sb.compile(lambda x: x - 1, pipeline=pipeline), X, targets=target_of("cpu"))

    declared = packed_with(DeclaredSwap(), before="expand")
    for device in ("cpu", "interpreter"):
        assert_same_bits(sb.load(declared, device=device)(X), 1 - X)
    with pytest.raises(sb.MismatchError, match="failed its self-test"):
        sb.load(packed_with(Swap(), after="simplify"), device="cpu")


@pytest.fixture
def honest_probe(monkeypatch):
    """Lest a mutant's probe give it away before the pack's own known answers do."""
    real = Builder._probe

    def probe(builder):
        target = dataclasses.replace(builder._target, backend="iree")
        return real(Builder(target, builder._members))

    monkeypatch.setattr(Builder, "_probe", probe)


LARGE = np.broadcast_to(np.float32(0), (1024, 1024))


@pytest.mark.parametrize(
    "mutant, program, examples",
    [
        ("control", CIRCUIT, ()),
        ("flush", lambda x: x * x[::-1], (np.zeros(40),)),
        ("order", lambda x, w: (x @ w).sum(axis=1), (LARGE, LARGE)),
        pytest.param("rounding", CIRCUIT, (), marks=pytest.mark.slow),
        pytest.param("last-term", random_circuit(30, 9, 1), (), marks=pytest.mark.slow),
    ],
)
def test_a_pack_from_a_mutant_is_refused(mutant, program, examples, honest_probe):
    pack = sb.pack(program, *examples, targets=f"{target_of('cpu')}+{mutant}")
    for device in ("cpu", None):
        with pytest.raises(sb.MismatchError, match="failed its self-test on cpu: .* wrong for"):
            sb.load(pack, device=device)
    assert sb.verify(abs, -1, devices="cpu").ok


def test_a_large_program_is_tested_on_slices(no_building):
    pack = sb.pack(lambda x, w: (x @ w).sum(axis=1), LARGE, LARGE, targets=target_of("cpu"))
    assert len(pack) < 2 << 20
    assert all(one.step is not None for one in builds_of(pack)[0].exercises[0].answers)
    result = sb.load(pack, device="cpu")(np.ones_like(LARGE), np.ones_like(LARGE))
    assert result.tolist() == [2.0**20] * 1024
    assert result.evidence.check == "self-test"


def collatz(n):
    def trip(pair):
        return sb.where(pair[0] % 2 == 0, pair[0] // 2, 3 * pair[0] + 1), pair[1] + 1

    return sb.while_loop(lambda pair: pair[0] != 1, trip, (n, n * 0))[1]


def test_a_kernel_with_no_known_answer_keeps_its_spot_check(monkeypatch):
    """From 0, the loop never ends."""
    monkeypatch.setattr(answers, "_WHOLE", 0.2)
    for example, check in ((27, "self-test"), (0, "spot")):
        result = sb.load(sb.pack(collatz, example, targets=target_of("cpu")), device="cpu")(6)
        assert (result.item(), result.evidence.check) == (8, check)
        assert is_wholly_tested(result) == (check == "self-test")


def on_made_up_card(folder, program, *examples, target, capability, args, **options):
    for name, own in (("x.sbpack", target), ("twin", "cuda:emulated")):
        sb.pack(program, *examples, targets=own, path=folder / name, **options)
    status, out, err = without_compiler(folder, "--card", capability, folder / "twin", *args)
    assert status == 0 and "broken rules: []" in err, err
    return out, err


def test_a_card_needs_only_its_driver(tmp_path):
    script = f"""
import numpy as np, samebits as sb
loaded = sb.load({str(tmp_path / "x.sbpack")!r}, device="cuda")
result = loaded(np.arange(3.0))
with loaded._frozen.shelf.active():
    taken = result.node.buffer.take(np.array([2]), 8).view(float)
print(result.tolist(), taken, result.device, result.evidence.check)
"""
    options = {"target": "cuda:sm_80", "capability": 86, "args": ("-c", script)}
    out, err = on_made_up_card(tmp_path, lambda x: x * 1.5, np.zeros(3), **options)
    assert out == "[0.0, 1.5, 3.0] [3.] cuda self-test\n" and "compilers: []" in err


@pytest.mark.slow
@pytest.mark.parametrize("capability", [90, 120])
@pytest.mark.parametrize("circuit", [random_circuit(17, 30, 1), sb.Circuit.from_qasm(DYNAMIC)])
def test_a_circuit_on_a_made_up_card(tmp_path, circuit, capability):
    args = ("run", tmp_path / "x.sbpack", "--shots", 1000, "--json", "--device", "cuda")
    options = {"target": ["cuda:sm_90", "cuda:compute_80"], "capability": capability, "args": args}
    out, err = on_made_up_card(tmp_path, circuit, **options)
    found, (expected, _) = json.loads(out), report.run(circuit, device="cpu", shots=1000)
    assert (found["digest"], found["counts"]) == (expected["digest"], expected["counts"])
    assert (found["device"], found["check"]) == ("cuda", "self-test") and "compilers: []" in err


@pytest.mark.slow
@pytest.mark.parametrize("optimize", [0, 1])
@pytest.mark.parametrize("qubits", [None, 1, 18])
def test_every_kind_of_circuit(device, format, optimize, qubits, monkeypatch):
    circuit = random_circuit(qubits, 40, 2) if qubits else sb.Circuit.from_qasm(DYNAMIC)
    options = {"format": format, "optimize": optimize}
    expected, _ = report.run(circuit, device=device, shots=100, **options)
    pack = sb.pack(circuit, targets=target_of(device), **options)
    assert_each_binary_is_exercised(pack)
    monkeypatch.setattr(Runner, "_build", lambda *_: pytest.fail("a program was compiled"))
    found, _ = sb.load(pack, device=device).run(shots=100)
    assert (found["digest"], found["counts"]) == (expected["digest"], expected["counts"])
    assert found["check"] == "self-test"


@pytest.mark.slow
def test_a_function_with_everything(device, no_building):
    pack = sb.pack(everything, *EXAMPLE, targets=target_of(device))
    assert_each_binary_is_exercised(pack)
    result = sb.load(pack, device=device)(*EXAMPLE)
    assert digests(result) == digests(sb.compile(everything, device="interpreter")(*EXAMPLE))
    assert result["y"].evidence.check == "self-test"


@pytest.mark.slow
def test_bench_and_tune_take_a_pack(packed):
    timed = json.loads(command("bench", packed, "--device", "cpu", "--runs", 1, "--json"))
    assert timed["digest"] == sb.simulate(CIRCUIT, device="interpreter").digest()
    assert json.loads(command("tune", packed, "--budget", 1, "--dry-run", "--json"))
