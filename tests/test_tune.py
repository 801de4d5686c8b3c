"""The race. Its rules are tested on a clock that only made-up launch times move."""

import json
import random
import re
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import samebits as sb
from samebits.codegen import mutants
from samebits.codegen.cuda.backend import CudaBackend
from samebits.codegen.variants import BASE, Family
from samebits.frontend.tune import recorded
from samebits.ir.builder import main_of
from samebits.ir.dialects.array import ReduceOp
from samebits.ir.dialects.attributes import array_type
from samebits.runtime.checks import records
from samebits.runtime.devices import open_device
from samebits.runtime.drivers import cuda_emulated
from samebits.runtime.targets import families_of, target_named
from samebits.runtime.tuning import entrants, file, results, turns
from samebits.runtime.tuning.models import model_of
from samebits.runtime.tuning.race import race
from tests.conftest import present
from tests.helpers import assert_same_bits, random_circuit, samebits

EMULATED = "cuda:emulated"
X = np.random.default_rng(0).standard_normal((3, 600), np.float32)


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_TUNING", str(tmp_path / "tuning.json"))
    return tmp_path / "tuning.json"


def sums(x):
    return x.sum(axis=1)


class Made(NamedTuple):
    """A variant, whose launches take this long."""

    milliseconds: int
    fault: str = ""


@pytest.fixture
def track(monkeypatch):
    """`track.enter` gives the emulated device one family, with these variants."""
    device, emit = open_device(present(EMULATED)), CudaBackend.emit
    state = SimpleNamespace(now=0.0, launches=[], jitter=lambda: 1, model=model_of(device))
    start = cuda_emulated._Kernel.start

    def enter(**variants):
        state.family = Family(
            "made", Made(100), variants, lambda op: isinstance(op, ReduceOp), "^float32 sum of rows"
        )

    def emit_made(self, module, target):
        made = state.family.chosen(target)
        is_the_job = array_type(main_of(module).body.block.args[0].type).shape == X.shape
        if made.fault == "refuses":
            raise sb.UnsupportedError("no such tile")
        if made.fault == ("wrong on the job" if is_the_job else "wrong on known answers"):
            mutants.order(module)
        source = emit(self, module, target)
        # The emulated driver ignores a launch's scratch, so that can carry its time.
        steps = [
            replace(step, scratch=made.milliseconds * is_the_job) for step in source.schedule.steps
        ]
        if made.fault == "idle":
            steps = [replace(step, groups=0) for step in steps]
        return replace(source, schedule=replace(source.schedule, steps=tuple(steps)))

    def timed(kernel, launch, addresses):
        state.now += launch.scratch / 1000 * state.jitter()
        state.launches += [launch.scratch] * bool(launch.scratch)
        start(kernel, launch, addresses)

    monkeypatch.setattr(CudaBackend, "families", lambda self, target: [state.family])
    monkeypatch.setattr(CudaBackend, "emit", emit_made)
    monkeypatch.setattr(cuda_emulated._Kernel, "start", timed)
    monkeypatch.setattr("samebits.frontend.tune.perf_counter", lambda: state.now)
    monkeypatch.setattr(turns, "perf_counter", lambda: state.now)
    state.enter = enter
    return state


def tuned(**options):
    report = sb.tune(sums, X, device=EMULATED, **options)
    return report, {variant.name: variant for variant in report.heats[0].variants}


def test_the_fastest_right_variant_wins_and_is_used_at_once(track, path):
    track.enter(
        slow=Made(150), wrong=Made(1, "wrong on known answers"), sly=Made(2, "wrong on the job"),
        refused=Made(3, "refuses"), twin=Made(100), fast=Made(90), fastest=Made(80),
    )  # fmt: skip
    f = sb.compile(sums, device=EMULATED)
    before = f(X), f(X)
    report, variants = tuned()
    assert report.winners == {"made": "fastest"} and report.file == str(path)
    assert re.match(
        "it misses a known answer: float32 sum of rows gave 0x", variants["wrong"].reason
    )
    assert variants["sly"].reason == "it changes the program's results"
    assert variants["refused"].reason == "it failed: no such tile"
    assert [variants[name].status for name in ("wrong", "sly", "refused", "twin")] == [
        *["discarded"] * 3,
        "same",
    ]
    assert (variants["slow"].rounds, variants["fast"].rounds) == (3, 31)
    assert variants["fastest"].speedup == pytest.approx(1.25) and "fastest wins" in str(report)
    # The last rounds, each of which has every variant once, in another order.
    rounds = [tuple(track.launches[at:][:3]) for at in (-9, -6, -3)]
    assert len(set(rounds)) == 3 and all(sorted(one) == [80, 90, 100] for one in rounds)
    assert json.loads(path.read_text())["devices"] == {
        track.model: {"made": {"winner": "fastest", "speedup": 1.25}}
    }
    assert_same_bits(f(X), before[0])
    assert track.launches[-1] == 80


def test_a_variant_that_writes_nothing_gains_nothing_from_old_memory(track):
    track.enter(idle=Made(1, "idle"))
    assert "misses a known answer" in tuned()[1]["idle"].reason


def test_the_base_stays_unless_it_is_beaten_by_more_than_the_noise(track):
    track.enter(barely=Made(99))
    assert tuned()[0].winners == {"made": BASE}
    track.enter(unclear=Made(94))
    assert tuned(save=False)[0].winners == {"made": "unclear"}
    rng = random.Random(1)
    track.jitter = lambda: rng.uniform(0.5, 1.5)
    report, variants = tuned()
    assert report.winners == {"made": BASE} and variants["unclear"].noise > 0.06


@pytest.mark.parametrize("rounds", [1, 6, 7, 15, 31])
def test_an_equal_variant_hardly_ever_wins(rounds):
    times = np.random.default_rng(rounds).lognormal(0, 0.3, (1000, 2, rounds)).tolist()
    bounds = [np.subtract(*results.speedup_and_noise(*pair)) for pair in times]
    assert sum(bound > 1.02 for bound in bounds) <= 15


def test_the_budget_cuts_the_tail_of_the_files_order(track):
    track.enter(a=Made(70), b=Made(80), c=Made(90))
    file.store(track.model, "made", {"order": ["gone", "c"]})
    report, variants = tuned(budget=2.5)
    assert report.seconds <= 2.5 and report.winners == {"made": "c"}
    assert list(variants) == [BASE, "c", "a", "b"] and variants["a"].reason == "the budget ran out"
    assert file.read().entry(track.model, "made") == ("c", None, ("gone", "c"))


def test_a_winner_gives_way_only_once_it_has_been_tried(track):
    track.enter(a=Made(70), b=Made(150))
    file.store(track.model, "made", {"winner": "a", "order": ["b"]})
    for budget in (0.6, 2.5):
        report, _ = tuned(budget=budget)
        assert (report.winners, report.file) == ({}, None) and report.seconds <= budget
    track.enter(a=Made(70, "wrong on the job"))
    assert tuned()[0].winners == {"made": BASE}


def test_a_pin_overrides_the_winner_and_is_checked_but_not_raced(track):
    track.enter(fast=Made(50), slow=Made(200), wrong=Made(1, "wrong on known answers"))
    file.store(track.model, "made", {"winner": "fast", "pin": "slow"})
    report, _ = tuned()
    assert (report.heats[0].pin, report.file) == ("slow", None) and 50 not in track.launches
    sb.compile(sums, device=EMULATED)(X)
    assert track.launches[-1] == 200
    file.store(track.model, "made", {"pin": "wrong"})
    with pytest.raises(
        sb.MismatchError, match="(?s)made wrong is wrong on cuda:emulated.*remove its pin"
    ):
        tuned()


def test_a_program_that_its_variant_refuses_gets_the_base(track):
    track.enter(refused=Made(3, "refuses"))
    file.store(track.model, "made", {"winner": "refused"})
    assert_same_bits(
        sb.compile(sums, device=EMULATED)(X), sb.compile(sums, device="interpreter")(X)
    )
    assert set(track.launches) == {100}


def test_tuned_code_gets_a_spot_check_of_its_own(track, monkeypatch):
    kept = {}
    monkeypatch.setattr(records, "load", kept.get)
    monkeypatch.setattr(records, "store", kept.__setitem__)
    track.enter(sly=Made(2, "wrong on the job"))
    assert [sb.compile(sums, device=EMULATED)(X).evidence.coverage["cited"] for _ in "ab"] == [
        False,
        True,
    ]
    file.store(track.model, "made", {"pin": "sly"})
    with pytest.raises(sb.MismatchError, match="the tuning file .* chose made sly"):
        sb.compile(sums, device=EMULATED)(X)


def test_a_race_uses_the_device_only_in_short_turns(track):
    track.enter(fast=Made(80))
    found, spells = recorded(sums, EMULATED, X), []

    @contextmanager
    def turn():
        track.now += 5
        started = track.now
        yield
        spells.append(track.now - started)

    report = race(found.chosen, found.arguments, 60, turn=turn)
    assert report.winners == {"made": "fast"} and report.heats[0].variants[1].rounds == 31
    assert max(spells) < 0.5 and sum(spells) == pytest.approx(report.seconds)


def test_a_long_sweep_runs_in_pieces_with_the_same_bits(device, monkeypatch):
    found, taken = (
        recorded(random_circuit(17, 12, seed=1), device, "c64", np.ones((1 << 17, 2), np.float32)),
        [],
    )
    job = found.chosen

    @contextmanager
    def turn():
        yield taken.append(1)

    entrant = entrants.Entrant(job, found.arguments, job.device.target, "nothing")
    entrant.build()
    whole = entrant.first_run(turns.Turns(job.device, None))
    monkeypatch.setattr(turns, "SLICE_SECONDS", 0)
    monkeypatch.setattr(turns, "_FIRST_PIECE", 1)
    assert entrant.first_run(turns.Turns(job.device, turn)) == whole
    steps = entrant._program.schedule.steps
    assert len(taken) >= len(steps) + sum(
        one.groups for step in steps for one in getattr(step, "sweeps", ())
    )


def test_donated_arguments_are_spared(track):
    track.enter(fast=Made(80))
    f = sb.compile(lambda x: x.at[0, :3].set(x.sum(axis=1)), device=EMULATED, donate="x")
    x = sb.asarray(X)
    assert sb.tune(f, x).winners == {"made": "fast"}
    assert_same_bits(x, X)


def test_the_heaviest_family_goes_first():
    x = np.ones((64, 64), np.float32)
    report = sb.tune(lambda x: (x @ x).sum(), x, device=present("cpu"), budget=1e-9, save=False)
    families = [heat.family for heat in report.heats]
    assert families.index("dot") < families.index("reduce") and report.winners == {}


def test_bad_requests():
    circuit = sb.Circuit(1).h(0)
    for budget in (0, -1, "3", True, float("nan")):
        with pytest.raises(sb.TraceError, match="the budget must be a positive number"):
            sb.tune(circuit, budget=budget)
    with pytest.raises(sb.TraceError, match="takes a function or a Circuit, got str"):
        sb.tune("bell.qasm")
    with pytest.raises(sb.TraceError, match="shots"):
        sb.tune(circuit, shots=3)
    with pytest.raises(sb.UnsupportedError, match="interpreter has no kernels"):
        sb.tune(circuit, device="interpreter")


def test_the_command_tunes_and_later_runs_keep_their_digest(tmp_path, path):
    circuit, source = random_circuit(17, 30, seed=2), tmp_path / "c.qasm"
    source.write_text(circuit.to_qasm())
    options = (source, "--device", present("cpu"), "--format", "c64", "--json")
    report = json.loads(samebits("tune", *options, "--budget", "600").stdout)
    variants = report["families"]["sweep_c64"]["variants"]
    assert variants["tile14"]["status"] == "timed" and "discarded" not in str(variants)
    assert file.read().entry(report["model"], "sweep_c64").winner == report["winners"]["sweep_c64"]
    file.store(report["model"], "sweep_c64", {"pin": "tile14"})
    digest = sb.simulate(sb.Circuit.load(source), "c64", "interpreter").digest()
    timed = json.loads(samebits("bench", *options, "--runs", "1").stdout)
    assert (timed["digest"], timed["variants"]) == (digest, {"sweep_c64": "tile14"})
    path.write_text("{")
    done = samebits("run", *options)
    assert (
        json.loads(done.stdout)["digest"] == digest
        and done.stderr.count("warning: the tuning file") == 1
    )


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_families_have_plain_names_and_known_answers(target):
    families = families_of(target_named(target))
    assert len({family.name for family in families}) == len(families)
    for family in families:
        assert entrants.known_cases(family.answers) and BASE not in family.variants
        assert all(re.fullmatch("[a-z0-9_]+", name) for name in (family.name, *family.variants))


def layer(x, w):
    y = sb.softmax(x @ w, axis=1)
    return y.sum(axis=0), y.reshape(-1).sum(), x[:1] @ w


@pytest.mark.slow
@pytest.mark.parametrize("program", ["q30", "c64", "c128", "arrays"])
def test_no_variant_is_discarded(device, program, monkeypatch):
    monkeypatch.setattr("samebits.runtime.tuning.race._MOST_ROUNDS", 0)
    x = np.random.default_rng(0).standard_normal((300, 700), np.float32)
    args = (
        (layer, x, x.T.copy()) if program == "arrays" else (random_circuit(17, 60, seed=3), program)
    )
    report = sb.tune(*args, device=device, budget=float("inf"), save=False)
    variants = [variant for heat in report.heats for variant in heat.variants]
    assert variants and [variant for variant in variants if variant.status == "discarded"] == []


def test_quick_pieces_do_not_lead_to_a_long_one(monkeypatch):
    """Tiles of zeros are skipped, so a sweep's first pieces may take no time."""
    monkeypatch.setenv("SAMEBITS_THREADS", "1")
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(turns, "perf_counter", lambda: clock.now)
    step = SimpleNamespace(entries=1, plan=SimpleNamespace(step_bounds=[0, 120]))
    whole = SimpleNamespace(scalars=((1 << 15) - 1, (1 << 30) - (1 << 15), 0))
    monkeypatch.setattr(turns, "on_tiles", lambda launch, spread, fixed: spread)
    spreads = []
    turns.Turns(open_device("cpu"), None).in_pieces(step, 0, spreads.append, whole)
    tiles = [1 << spread.bit_count() for spread in spreads]
    assert sum(tiles) == 1 << 15
    assert min(tiles) < max(tiles) and max(tiles) * 128 << 15 <= 1 << 26
