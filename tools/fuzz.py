"""
Runs random array programs on a device, until a count or a time is reached.

    python -m tools.fuzz cpu --minutes 60
    python -m tools.fuzz interpreter --programs 100000 --processes 16
"""

import argparse
import contextlib
import math
import multiprocessing
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.programs import Program, check, programs

# Hypothesis keeps what it has tried, so a long run is made of many short ones.
BATCH = 200


class Enough(BaseException):
    """Not an Exception, so that Hypothesis lets it through."""


def run(device: str, first_seed: int, count: float, seconds: float) -> tuple[int, int]:
    """How many programs with at least one step ran, and how many of them failed."""
    warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
    done = failed = 0
    deadline = time.monotonic() + seconds

    def one(program: Program) -> None:
        nonlocal done, failed
        if done >= count or time.monotonic() > deadline:
            raise Enough
        done += bool(program.steps)
        try:
            check(program, device)
        except Exception:
            failed += 1
            print(program, traceback.format_exc(limit=-3), sep="\n", flush=True)

    options = settings(
        max_examples=BATCH,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with contextlib.suppress(Enough):
        for batch in range(first_seed, first_seed + (1 << 20)):
            seed(batch)(options(given(programs())(one)))()
    return done, failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("--programs", type=int, default=None)
    parser.add_argument("--minutes", type=float, default=math.inf)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    share = math.ceil(args.programs / args.processes) if args.programs else math.inf
    started = time.monotonic()
    with ProcessPoolExecutor(args.processes, multiprocessing.get_context("spawn")) as pool:
        runs = [
            pool.submit(run, args.device, (args.seed << 10 | k) << 20, share, 60 * args.minutes)
            for k in range(args.processes)
        ]
        done, failed = map(sum, zip(*(each.result() for each in runs)))
    minutes = (time.monotonic() - started) / 60
    print(f"{done} programs on {args.device} in {minutes:.1f} minutes; {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
