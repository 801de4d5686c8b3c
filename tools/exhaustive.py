"""
Runs the correctly rounded functions on all 2^32 inputs: `python -m tools.exhaustive DEVICE`.

It compares the digest of each function's outputs with tools/digests.json. With `--reference`, it
first checks every output against PyTorch and mpmath, and writes the digests if all are right.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import mpmath as mp
import numpy as np
from blake3 import blake3

import samebits as sb
from samebits.frontend.numpy.elementwise import apply
from samebits.ir.types import F32, U32, Data
from tools.accuracy import CORRECTLY_ROUNDED, reference

DIGESTS = Path(__file__).with_name("digests.json")
HARD_CASES = Path(__file__).parent.parent / "tests" / "data" / "hard_cases.json"

_BLOCK = 1 << 22
# PyTorch's float64 functions are trusted this far, which is 256 to 512 of their last places.
_SCREEN = 2.0**-44
_HARD_CASES_KEPT = 48


@dataclass
class Outcome:
    digest: str = ""
    wrong: list[str] = field(default_factory=list)
    # For each input that went to mpmath, its relative distance from a tie, and its bits.
    near_ties: list[tuple[float, int]] = field(default_factory=list)


def round_to_float32(name: str, x: float) -> tuple[np.float32, float]:
    """The correctly rounded result by mpmath, and the exact one's relative distance from a tie."""
    with mp.workprec(300):
        exact = reference(name)(mp.mpf(x))
        unit = mp.ldexp(1, max(mp.frexp(exact)[1] - 24, -149))
        units = mp.nint(exact / unit)
        distance = (0.5 - abs(exact / unit - units)) * unit / abs(exact)
        with np.errstate(over="ignore"):
            return np.float32(float(units * unit)), float(distance)


def _check(name: str, start: int, outputs: Data, outcome: Outcome) -> None:
    """An output is right if the whole margin around PyTorch's float64 result rounds to it."""
    import torch

    place = "cuda" if torch.cuda.is_available() else "cpu"
    x = torch.arange(start, start + len(outputs), device=place).to(torch.int32).view(torch.float32)
    wide = getattr(torch, name)(x.double())
    low, high = (
        torch.where(wide.isnan(), 0x7FC00000, (wide * factor).float().view(torch.int32))
        for factor in (1 - _SCREEN, 1 + _SCREEN)
    )
    found = torch.tensor(outputs.view(np.int32), device=place)
    undecided = low != high

    def report(index: int, right: np.float32) -> None:
        values = (float(number).hex() for number in (x[index], outputs[index], right))
        outcome.wrong.append("{}({}) is {}, not {}".format(name, *values))

    for index in ((found != low) & ~undecided).nonzero()[:10, 0].tolist():
        report(index, np.int32(low[index].item()).view(F32))
    for index in undecided.nonzero()[:, 0].tolist():
        right, distance = round_to_float32(name, x[index].item())
        outcome.near_ties.append((distance, start + index))
        if right.tobytes() != outputs[index].tobytes():
            report(index, right)


def run(name: str, device: str, with_reference: bool) -> Outcome:
    """The inputs are in the order of their bits."""
    function = sb.compile(
        lambda offsets, start: apply(name, apply("reinterpret", offsets + start, dtype=F32)),
        device=device,
    )
    offsets = sb.asarray(np.arange(_BLOCK, dtype=U32), device=device)
    outcome, hasher, began = Outcome(), blake3(), time.perf_counter()
    for start in range(0, 1 << 32, _BLOCK):
        outputs = np.asarray(function(offsets, np.array(start, U32)))
        hasher.update(outputs.view(np.uint8).data)
        if with_reference:
            _check(name, start, outputs, outcome)
    outcome.digest = hasher.hexdigest()
    print(f"{name:6}{outcome.digest}  {time.perf_counter() - began:.0f} s", flush=True)
    return outcome


def _update(path: Path, entries: dict[str, str]) -> None:
    known = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(known | entries, indent=2) + "\n")


def judge_by_reference(outcomes: dict[str, Outcome]) -> bool:
    for name, outcome in outcomes.items():
        print(f"{name}: {len(outcome.near_ties)} left to mpmath, {len(outcome.wrong)} wrong")
        for line in outcome.wrong[:40]:
            print(f"  {line}")
    hardest = {name: sorted(o.near_ties)[:_HARD_CASES_KEPT] for name, o in outcomes.items()}
    _update(HARD_CASES, {n: " ".join(f"{x:08x}" for _, x in ties) for n, ties in hardest.items()})
    _update(DIGESTS, {name: o.digest for name, o in outcomes.items() if not o.wrong})
    return not any(outcome.wrong for outcome in outcomes.values())


def judge_by_digest(outcomes: dict[str, Outcome]) -> bool:
    known = json.loads(DIGESTS.read_text())
    different = [name for name, outcome in outcomes.items() if outcome.digest != known[name]]
    print(f"different: {', '.join(different)}" if different else "every digest matches")
    return not different


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("--only", nargs="+", choices=CORRECTLY_ROUNDED, default=CORRECTLY_ROUNDED)
    parser.add_argument("--reference", action="store_true", help="needs PyTorch, best with a GPU")
    parser.add_argument("--jobs", type=int, default=1, help="functions to run at once")
    options = parser.parse_args()
    task = partial(run, device=options.device, with_reference=options.reference)
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        outcomes = dict(zip(options.only, pool.map(task, options.only)))
    judge = judge_by_reference if options.reference else judge_by_digest
    return 0 if judge(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
