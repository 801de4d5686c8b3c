"""What a race found, and the rule that tells a win from noise."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from samebits.ir.internals import internal

# With fewer rounds, even a variant that wins every one may have been lucky.
FEWEST_ROUNDS = 7
_LUCK = 0.01
_LEAST_SPEEDUP = 1.02


def speedup_and_noise(base: Sequence[float], other: Sequence[float]) -> tuple[float, float]:
    """
    The median ratio of the rounds' times, and how far below it the true median may lie.

    That bound is the sign test's, so it assumes nothing about how times are spread.

    >>> speedup_and_noise([6, 8, 8, 8, 8, 9, 40], [4] * 7)
    (2.0, 0.5)
    """
    ratios = sorted(a / b for a, b in zip(base, other))
    count, median = len(ratios), statistics.median(ratios)
    chance, bound = 0.0, 0.0
    for below, ratio in enumerate(ratios):
        chance += math.comb(count, below) / 2**count
        if chance > _LUCK:
            break
        bound = ratio
    return median, median - bound


@dataclass
class Variant:
    """
    `status` is timed, discarded, same (it builds this program as the base does) or untimed.

    `seconds` is its median time, and `speedup` the base's time over its own.
    """

    name: str
    status: str = "untimed"
    reason: str | None = None
    rounds: int = 0
    seconds: float | None = None
    speedup: float | None = None
    noise: float | None = None

    @property
    def beats_the_base(self) -> bool:
        return (self.speedup or 0) - (self.noise or 0) > _LEAST_SPEEDUP

    def __str__(self) -> str:
        if self.seconds is None:
            return {
                "same": "the same code as the base",
                "discarded": f"discarded, as {self.reason}",
            }.get(self.status, f"not timed, as {self.reason}")
        text = f"{1e3 * self.seconds:10.3f} ms in {self.rounds:2} rounds"
        if self.speedup is None:
            return text
        noise = "" if self.noise is None else f", noise {self.noise:.3f}"
        return f"{text}, speed {self.speedup:.3f}{noise}"


@dataclass(frozen=True)
class Heat:
    """One family's race. `winner` is None if it decided nothing, and `pin` overrides any winner."""

    family: str
    winner: str | None
    pin: str | None
    variants: tuple[Variant, ...]

    def __str__(self) -> str:
        if self.pin:
            return f"{self.family}: pinned to {self.pin}, which gives the known answers"
        width = max(len(variant.name) for variant in self.variants)
        verdict = f"{self.winner} wins" if self.winner else "undecided"
        rows = [f"  {variant.name:{width}}  {variant}" for variant in self.variants]
        return "\n".join([f"{self.family}: {verdict}", *rows])


@internal("heats")
@dataclass(frozen=True)
class TuningReport:
    """`file` is where the winners went, if any did."""

    device: str
    provenance: str
    model: str
    heats: tuple[Heat, ...]
    seconds: float
    file: str | None

    @property
    def winners(self) -> dict[str, str]:
        return {heat.family: heat.winner for heat in self.heats if heat.winner}

    def __str__(self) -> str:
        heats = [*map(str, self.heats)] or ["no kernel of this program has variants here"]
        ending = f"saved in {self.file}" if self.file else "nothing was saved"
        return "\n".join([self.model, *heats, f"{self.seconds:.1f} s; {ending}"])

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        heats = {heat.pop("family"): heat for heat in fields.pop("heats")}
        for heat in heats.values():
            heat["variants"] = {variant.pop("name"): variant for variant in heat["variants"]}
        return fields | {"winners": self.winners, "families": heats}
