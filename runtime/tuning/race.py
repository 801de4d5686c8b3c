"""
Races the variants of each kernel family of a job, one family after another.

A variant must give a certificate's known answers, and on the job itself the bits of the untuned
program. Those that do take turns with the base, so that a change in the machine hits them alike.
"""

import contextlib
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from samebits.codegen.program import Target
from samebits.codegen.variants import BASE, Family
from samebits.ir import interrupts
from samebits.ir.errors import Error, MismatchError, UnsupportedError
from samebits.runtime import cache, costs, machine, settings
from samebits.runtime.device import Buffer
from samebits.runtime.tuning import file
from samebits.runtime.tuning.choices import families_for, known, with_choices
from samebits.runtime.tuning.entrants import Entrant
from samebits.runtime.tuning.jobs import Job
from samebits.runtime.tuning.models import model_of
from samebits.runtime.tuning.results import (
    FEWEST_ROUNDS,
    Heat,
    TuningReport,
    Variant,
    speedup_and_noise,
)
from samebits.runtime.tuning.turns import Turn, Turns

_MOST_ROUNDS = 31
# A variant that is this much slower in each of its first rounds is timed no further.
_HOPELESS, _FIRST_ROUNDS = 1.1, 3
_NO_TIME = "the budget ran out"


class _Race:
    def __init__(self, job: Job, arguments: Sequence[Buffer], budget: float, turn: Turn | None):
        self.job, self.arguments = job, arguments
        self.turns = Turns(job.device, turn)
        self.deadline = self.turns.now() + budget
        # The pins and the winners so far, on top of which each family is raced.
        self.choices: dict[str, str] = {}
        self.digest: str | None = None
        # How long these took for the last entrant, which is the guess for the next.
        self.building = self.checking = 0.0

    def _entrant(self, family: Family[Any], choices: dict[str, str]) -> Entrant:
        assert self.job.device.target is not None
        target = with_choices(self.job.device.target, choices)
        return Entrant(self.job, self.arguments, target, family.answers)

    def _check(self, entrant: Entrant) -> None:
        started = self.turns.now()
        entrant.require_known_answers(self.turns)
        digest = entrant.first_run(self.turns)
        self.digest = self.digest or digest
        if digest != self.digest:
            raise MismatchError("it changes the program's results")
        entrant.warm_up(self.turns)
        self.checking = self.turns.now() - started

    def _required(self, family: Family[Any], choices: dict[str, str]) -> Entrant:
        """A base or a pin, which cannot be discarded."""
        started, entrant = self.turns.now(), self._entrant(family, choices)
        entrant.build()
        self.building = self.turns.now() - started
        try:
            self._check(entrant)
        except MismatchError as error:
            name = choices.get(family.name, BASE)
            raise MismatchError(
                f"{family.name} {name} is wrong on {self.job.device.name}: {error.message}",
                hint=None if name == BASE else f"remove its pin from {settings.tuning_file()}",
            ) from None
        return entrant

    def require_pin(self, family: Family[Any], pin: str) -> None:
        if self.digest is None:
            self._required(family, self.choices)
        self.choices[family.name] = pin
        self._required(family, self.choices)

    def _room(self, field: dict[str, Entrant], cost: float, until: float) -> float:
        """How many more can be admitted at this `cost`, and leave time for everyone's rounds."""
        rounds = (FEWEST_ROUNDS + 1) * sum(entrant.timing for entrant in field.values())
        return (until - self.turns.now() - rounds) / max(cost + rounds / len(field), 1e-9)

    def _has_room(self, field: dict[str, Entrant], cost: float, until: float) -> bool:
        """A race of two may take the time of later families, lest none be decided."""
        return self._room(field, cost, until if len(field) > 1 else self.deadline) >= 1

    def _admit(
        self, family: Family[Any], batch: list[Variant], field: dict[str, Entrant], until: float
    ) -> None:
        """Adds those that are right, and differ from the base. They are built side by side."""
        started, made = self.turns.now(), {}
        for variant in batch:
            with _discarding(variant):
                entrant = self._entrant(family, self.choices | {family.name: variant.name})
                if entrant.code == field[BASE].code:
                    variant.status, variant.reason = "same", None
                else:
                    made[variant.name] = entrant
        with interrupts.workers(len(batch)) as pool:
            builds = {name: pool.submit(entrant.build) for name, entrant in made.items()}
        if made:
            self.building = (self.turns.now() - started) / len(made)
        for variant in batch:
            if variant.name in made and self._has_room(field, self.checking, until):
                with _discarding(variant):
                    builds[variant.name].result()
                    self._check(made[variant.name])
                    field[variant.name] = made[variant.name]

    def _gather(
        self, family: Family[Any], waiting: list[Variant], until: float
    ) -> dict[str, Entrant]:
        """The base, and as many others as there is time for."""
        field = {BASE: self._required(family, self.choices)}
        while waiting and self._has_room(field, cost := self.building + self.checking, until):
            count = int(max(1, min(self._room(field, cost, until), machine.processors())))
            self._admit(family, waiting[:count], field, until)
            waiting = waiting[count:]
        return field

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """Two processes that share a cache never time one device at once."""
        key = cache.key_of("race", self.job.device.space)
        with contextlib.ExitStack() as held:
            with self.turns.waiting():
                held.enter_context(cache.alone(key, math.inf))
            yield

    def _rounds(self, field: dict[str, Entrant], until: float) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {name: [] for name in field}
        running, took = list(field), sum(entrant.timing for entrant in field.values())
        for number in range(_MOST_ROUNDS):
            started = self.turns.now()
            limit = self.deadline if number < FEWEST_ROUNDS else until
            if len(running) < 2 or started + took > limit:
                break
            # Each goes first in its turn, since the one before may leave the device warm.
            first = number % len(running)
            for name in running[first:] + running[:first]:
                times[name].append(field[name].time(self.turns))
            took = self.turns.now() - started
            if number + 1 == _FIRST_ROUNDS:
                running = [name for name in running if not _is_hopeless(times[name], times[BASE])]
        return times

    def heat(self, family: Family[Any], entry: file.Entry, share: float) -> Heat:
        names = dict.fromkeys([BASE, *known(family, *entry.order, entry.winner), *family.variants])
        variants = {name: Variant(name, reason=_NO_TIME) for name in names}
        until = self.turns.now() + share * (self.deadline - self.turns.now())
        if self.turns.now() + self.building + self.checking < self.deadline:
            field = self._gather(family, list(variants.values())[1:], until)
            with self._alone():
                times = self._rounds(field, until)
            for name in field:
                _enter_times(variants[name], times[name], times[BASE])
            if not any(variant.reason == _NO_TIME for variant in [*variants.values()][1:]):
                variants[BASE].reason = None if times[BASE] else "it has no rival"
        winner = _winner(variants, known(family, entry.winner))
        self.choices[family.name] = winner or BASE
        return Heat(family.name, winner, None, tuple(variants.values()))


@contextlib.contextmanager
def _discarding(variant: Variant) -> Iterator[None]:
    try:
        yield
    except Error as error:
        reason = error.message.partition("\n")[0]
        variant.status = "discarded"
        variant.reason = reason if isinstance(error, MismatchError) else f"it failed: {reason}"


def _is_hopeless(own: Sequence[float], base: Sequence[float]) -> bool:
    return len(own) >= _FIRST_ROUNDS and all(a > _HOPELESS * b for a, b in zip(own, base))


def _enter_times(variant: Variant, own: Sequence[float], base: Sequence[float]) -> None:
    """Too few rounds say nothing, unless the variant was far behind in all."""
    is_base, is_enough = variant.name == BASE, len(own) >= FEWEST_ROUNDS
    if is_enough or (own and is_base) or _is_hopeless(own, base):
        variant.status, variant.reason = "timed", None
        variant.rounds, variant.seconds = len(own), statistics.median(own)
        if not is_base:
            variant.speedup, noise = speedup_and_noise(base, own)
            variant.noise = noise if is_enough else None


def _winner(variants: dict[str, Variant], holder: Sequence[str]) -> str | None:
    """None unless the base met a rival. An earlier winner gives way only once it has been tried."""
    tried = {name for name, one in variants.items() if one.status in ("timed", "discarded")}
    faster = [variant for variant in variants.values() if variant.beats_the_base]
    if not tried - {BASE} or not {*holder} <= {BASE, *tried}:
        return None
    return max(faster, key=lambda variant: variant.speedup or 0).name if faster else BASE


def _heaviest_first(job: Job, target: Target) -> list[Family[Any]]:
    """So that a short budget goes to the kernels that matter."""
    ops = list(job.module.walk())

    def work(family: Family[Any]) -> float:
        return sum(map(costs.interpreter_seconds, filter(family.serves, ops)))

    return sorted(families_for(job.module, target), key=work, reverse=True)


def race(
    job: Job,
    arguments: Sequence[Buffer],
    budget: float,
    save: bool = True,
    turn: Turn | None = None,
) -> TuningReport:
    """
    Starts nothing that it expects to end after `budget` seconds, but for checking pins.

    With a `turn`, it uses the device only inside that context, and for short spells. It compiles
    outside of it. To stop the race, let `turn` raise something other than an `Error`.
    """
    device = job.device
    if device.target is None:
        raise UnsupportedError(f"{device.name} has no kernels to tune", hint="name another device")
    families, model, tuning = _heaviest_first(job, device.target), model_of(device), file.read()
    if save and families:
        file.require_writable()
    state, heats, is_saved = _Race(job, arguments, budget, turn), [], False
    started, unpinned = state.turns.now(), []
    for family in families:
        if pins := known(family, tuning.entry(model, family.name).pin):
            state.require_pin(family, pins[0])
            heats.append(Heat(family.name, None, pins[0], ()))
        else:
            unpinned.append(family)
    for number, family in enumerate(unpinned):
        later = sum(len(one.variants) + 1 for one in unpinned[number:])
        share = (len(family.variants) + 1) / later
        heats.append(heat := state.heat(family, tuning.entry(model, family.name), share))
        if save and heat.winner:
            speedup = next(one.speedup or 1 for one in heat.variants if one.name == heat.winner)
            file.store(model, family.name, {"winner": heat.winner, "speedup": round(speedup, 3)})
            is_saved = True
    seconds, path = state.turns.now() - started, str(tuning.path) if is_saved else None
    return TuningReport(device.name, device.provenance, model, tuple(heats), seconds, path)
