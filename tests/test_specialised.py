"""Kernels for single sweeps: their bits, their checks, and when they take over."""

import time
from concurrent.futures import Future

import numpy as np
import pytest
from filelock import FileLock

import samebits as sb
from samebits.codegen.cuda import sweep_special, variants
from samebits.codegen.cuda.sweep_special import CudaSpecialiser
from samebits.frontend import memo
from samebits.ir.dialects.kernel import SweepOp, yielded
from samebits.ir.reference.interpreter import reference_of
from samebits.ir.text import from_text
from samebits.passes.exact.float_twins import twin_of
from samebits.passes.exact.specialize import ROWS
from samebits.runtime import background, takeover
from samebits.runtime.checks import specialised
from tests.conftest import present
from tests.helpers import assert_same_bits, python, random_circuit


@pytest.fixture(params=["cuda:emulated", "cuda"])
def card(request):
    return present(request.param)


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    """Small states qualify, no check is on record, and this lists the specialised launches."""
    monkeypatch.setattr(sweep_special, "_FEWEST_QUBITS", 10)
    monkeypatch.setattr(takeover, "_LEAST_GAIN", -1)
    monkeypatch.setattr(takeover, "_RECORD", str(time.time_ns()))
    sweeps, run = [], takeover.Takeover._run_special

    def listing(self, sweep, *args):
        sweeps.append(sweep)
        run(self, sweep, *args)

    monkeypatch.setattr(takeover.Takeover, "_run_special", listing)
    memo._slot.cache_clear()
    yield sweeps
    memo._slot.cache_clear()


def layers(angles, qubits=10):
    circuit = sb.Circuit(qubits)
    for qubit in range(3):
        circuit.u(angles[0], angles[1], angles[2], qubit + 4)
    return circuit.cp(angles[0], 4, 5).rx(angles[1], 6)


def every_form(qubits):
    """Each form of step, with controls and parities in registers, in threads and outside the tile."""
    circuit, top = sb.Circuit(qubits), qubits - 1
    circuit.u(0.3, 1, 2, 0).u(2.9, 2, 3, 1).h(2).rx(0.7, 3).sx(4).cz(0, top).cz(3, 4).cx(top, 5)
    circuit.rzz(0.4, 1, top).rzz(0.5, 4, 5).rz(0.6, top).cp(0.8, top, 2).cp(0.9, 0, 7)
    for qubit in range(6, qubits):
        circuit.cx(qubit - 1, qubit)
    return circuit.crx(1.1, 0, top).crz(1.2, top, 1).ccx(0, 9, 1).x(8)


def random_state(qubits, format):
    words = np.random.default_rng(qubits).standard_normal((1 << qubits, 2))
    # Small enough for the float64 twins in some threads, and too large in others.
    words[len(words) // 2 :] /= 64
    words /= np.linalg.norm(words)
    if format == "q30":
        # Every other amplitude has trailing zeros, which make ties.
        return (words * 2**30).astype(np.int32) & np.array(
            [[-1], [-1 << 20]] * (len(words) // 2), np.int32
        )
    return words.astype({"c64": np.float32, "c128": np.float64}[format])


def assert_exact(circuit, format, card, **options):
    expected = sb.simulate(circuit, format, "interpreter", **options).words
    assert_same_bits(sb.simulate(circuit, format, card, check="probe", **options).words, expected)


@pytest.mark.parametrize(("format", "optimize"), [("q30", 0), ("c64", 1)])
def test_every_form_of_step(card, format, optimize, launched):
    with takeover.at_once():
        assert_exact(
            every_form(14), format, card, initial=random_state(14, format), optimize=optimize
        )
    assert len(launched) > 1 and launched == list(range(len(launched)))


def test_runs_of_phases_become_loops(card, launched, monkeypatch):
    """The long run needs two loops. Controls lie in threads, outside the tile, or nowhere."""
    sources, build = [], background.build
    monkeypatch.setattr(
        background, "build", lambda write, *rest: sources.append(write()) or build(write, *rest)
    )
    circuit = sb.Circuit(15).h(3).h(4).h(5).h(6)
    for number in range(39):
        circuit.cp(0.1 + number, (0, 1, 2, 7, 8, 9, 10, 11, 12, 13, 14)[number % 11], 6)
    circuit.p(0.2, 6).mcp(0.3, [0, 14], 6)
    with takeover.at_once():
        assert_exact(circuit, "q30", card, initial=random_state(15, "q30"))
    assert launched and "".join(sources).count("ROLLED for") == 2


@pytest.mark.slow
@pytest.mark.parametrize("optimize", [0, 1])
def test_random_circuits(card, format, optimize, launched):
    with takeover.at_once():
        assert_exact(random_circuit(15, 50, seed=optimize), format, card, optimize=optimize)
    assert launched


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "change"),
    [
        pytest.param(format, change, id=f"{family.name}-{name}")
        for format, families in variants.CHANGES.items()
        for family in families
        for name, change in family.variants.items()
    ],
)
def test_every_variant(card, format, change, launched, monkeypatch):
    monkeypatch.setitem(variants.STYLES, format, variants.STYLES[format]._replace(**change))
    with takeover.at_once():
        assert_exact(every_form(14), format, card, initial=random_state(14, format))
    assert bool(launched) == change.get("unrolls", True)


@pytest.mark.parametrize("format", ["q30", "c64"])
def test_one_binary_serves_all_angles(card, format, launched, monkeypatch):
    """At pi/3 a word is one half, so every odd amplitude ties. Beyond pi/2 a lead exchanges."""
    asked, build = [], background.build
    monkeypatch.setattr(background, "build", lambda *args: asked.append(args) or build(*args))
    options = {"initial": random_state(10, format), "optimize": int(format == "c64")}
    with takeover.at_once():
        for angles in ([0.1, 0.2, 0.3], [2 * np.pi / 3] * 3, [np.pi, 0, -np.pi / 2], [0, 0, 0]):
            assert_exact(layers(angles), format, card, **options)
    assert (len(asked), launched) == (1, [0] * 4)


def test_twins_equal_their_rows_just_as_far_as_their_reach():
    text = sb.lower(every_form(10), "cuda").stages["kernel"]
    (bodies,) = (op.bodies for op in from_text(text).walk() if isinstance(op, SweepOp))
    random = np.random.default_rng(0)
    args = random.integers(-(2**31), 2**31, (8, 50_000)) & -1 << random.integers(0, 32, (8, 50_000))
    args[:, :5000] = random.choice(
        [-(2**31), 2**31 - 1, 2**30, -(2**30), 2**29, 1, -1, 0], (8, 5000)
    )

    args[:4, 25_000:] >>= random.integers(0, 32, 25_000)
    args[:2, 40_000:] = 1 << random.integers(0, 30, 10_000)
    args[2:4, 40_000:] = 0

    def results(block):
        values = dict(zip(block.args, args.astype(np.int32)))
        for op in list(block.ops)[:-1]:
            values[op.result] = reference_of(op)(*map(values.get, op.operands))
        return np.array([values[value] for value in yielded(block)], np.int64)

    for name in ROWS.keys() - {"negate"}:
        *twin, reach = results(twin_of(bodies[name]))
        differs = (np.array(twin) != results(bodies[name])).any(axis=0)
        size = abs(args[:4]).max(axis=0)
        assert (size < reach).sum() > 1000 and not differs[size < reach].any()
        assert differs[size == reach].any()


def spoil(monkeypatch):
    special = CudaSpecialiser.special

    def wrong(self, sweep):
        made = special(self, sweep)
        return made._replace(text=made.text.replace("0x20000000ull", "0x10000000ull"))

    monkeypatch.setattr(CudaSpecialiser, "special", wrong)


def test_a_wrong_kernel_never_touches_the_state(card, launched, monkeypatch):
    spoil(monkeypatch)
    with takeover.at_once(), pytest.warns(RuntimeWarning, match="differs from the data-driven"):
        assert_exact(layers([1, 2, 3]), "q30", card, initial=random_state(10, "q30"))
    assert not launched


def test_the_spot_check_catches_what_verifying_missed(card, launched, monkeypatch):
    spoil(monkeypatch)
    monkeypatch.setattr(specialised, "agrees", lambda *args: True)
    arguments = (layers([1, 2, 3]), "q30", card)
    with takeover.at_once():
        with pytest.raises(sb.MismatchError, match="specialised kernel for gates 0 to 4") as caught:
            assert_exact(*arguments, initial=random_state(10, "q30"))
        assert_exact(*arguments, initial=random_state(10, "q30"))
    assert launched == [0] and caught.value.culprit == card


def test_a_mutant_changes_the_specialised_kernel_too(card, launched):
    """It agrees with the data-driven kernel, which is as wrong, so only the interpreter objects."""
    with takeover.at_once(), pytest.raises(sb.MismatchError, match="specialised kernel"):
        mutant = f"{card}+last-term"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("samebits.runtime.probe.probe", lambda device: None)
            patch.setattr("samebits.runtime.devices._opened", {})
            assert_exact(layers([1, 2, 3]), "q30", mutant, initial=random_state(10, "q30"))


@pytest.fixture
def by_hand(monkeypatch):
    """Each sweep gains 0.03 s, and a binary arrives when the test says so."""
    waiting, build = [], background.build

    def seconds(self):
        return np.full(len(self.plan), 0.04), np.full(len(self.plan), 0.01)

    def later(*args):
        waiting.append((future := Future(), args))
        return future

    def finish():
        for future, args in waiting:
            future.set_result(build(*args).result())

    monkeypatch.setattr(CudaSpecialiser, "seconds", seconds)
    monkeypatch.setattr(background, "build", later)
    return waiting, finish


@pytest.mark.parametrize("is_faster", [True, False])
def test_a_circuit_that_keeps_coming_is_taken_over(card, is_faster, launched, by_hand, monkeypatch):
    waiting, finish = by_hand
    times = iter([1, 0.5 if is_faster else 2])
    monkeypatch.setattr(takeover.Takeover, "_timed", lambda self, run: run() or next(times))

    def run(count):
        for _ in range(count):
            assert_exact(layers([1, 2, 3]), "q30", card, initial=random_state(10, "q30"))

    run(2)
    assert not waiting
    run(2)
    assert len(waiting) == 1 and not launched
    finish()
    run(3)
    assert len(launched) == (2 if is_faster else 1)


def test_a_long_first_run_starts_the_compilers_and_does_not_wait(
    card, launched, by_hand, monkeypatch
):
    monkeypatch.setattr(takeover, "_AHEAD_TO_START", 0.02)
    assert_exact(layers([1, 2, 3]), "q30", card)
    assert len(by_hand[0]) == 1 and not launched


def test_a_failed_build_only_warns(card, launched, monkeypatch):
    special = CudaSpecialiser.special
    monkeypatch.setattr(
        CudaSpecialiser, "special", lambda *a: special(*a)._replace(text="nonsense")
    )
    with takeover.at_once(), pytest.warns(RuntimeWarning, match="(?s)not used.*nonsense"):
        assert_exact(layers([1, 2, 3]), "q30", card)
    assert not launched


def test_an_ending_process_kills_its_compilers(tmp_path):
    lock, started = str(tmp_path / "lock"), str(tmp_path / "started")
    (tmp_path / "endless.py").write_text(
        f"import filelock, time\ndef build(text, arch):\n"
        f"  with filelock.FileLock({lock!r}): open({started!r}, 'w'); time.sleep(1000)"
    )
    script = (
        "import os, sys, time\nfrom samebits.runtime import background, targets\n"
        f"sys.path.append({str(tmp_path)!r})\n"
        "binary = background.build(str, 'endless', targets.target_named('cuda:emulated'))\n"
        f"while not binary.done() and not os.path.exists({started!r}): time.sleep(0.01)\n"
        "print(binary.done())"
    )
    done = python("-c", script, SAMEBITS_CACHE=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "False\n", "")
    with FileLock(lock, timeout=60):
        pass
