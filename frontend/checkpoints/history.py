"""The record of a result that took several runs, each with its own device and checks."""

import importlib
from collections.abc import Sequence
from typing import Any

from samebits.frontend.checkpoints.saves import Manifest
from samebits.runtime.evidence import WEAKEST_FIRST, Evidence

Run = dict[str, Any]
_OF_THE_LAST_RUN = ("probe", "ranks")


def runs_until(position: int, start: Manifest | None, evidence: Evidence, ranks: int) -> list[Run]:
    """The earlier runs, and this one as far as it has come."""
    earlier, first = (start["runs"], start["position"]) if start else ([], 0)
    release = importlib.import_module("samebits").__version__
    own = {"from": first, "to": position, "ranks": ranks, "release": release, **evidence.to_json()}
    del own["passed_over"]
    return [*earlier, own]


def _coverage(runs: Sequence[Run], is_cited: bool) -> dict[str, Any]:
    methods = [run["coverage"].get("method") for run in runs]
    if words := sum(run["coverage"].get("words", 0) for run in runs):
        method = "whole" if all(method == "whole" for method in methods) else "sampled"
        return {"method": method, "words": words, "cited": is_cited}
    return {"method": "reference" if all(method == "reference" for method in methods) else "none"}


def combined(start: Manifest, runs: Sequence[Run], own: Evidence | None) -> Evidence:
    """Claims no more than the weakest run does. `own` is None if nothing was left to do."""
    is_cited = own is None or "words" not in own.coverage or bool(own.coverage.get("cited"))
    resumed = {"position": start["position"], "unit": start["unit"], "runs": list(runs)}
    # These go with the device.
    last = {name: value for name, value in runs[-1]["coverage"].items() if name in _OF_THE_LAST_RUN}
    return Evidence(
        runs[-1]["device"],
        next((run["provenance"] for run in runs if run["provenance"] != "silicon"), "silicon"),
        min((run["check"] for run in runs), key=WEAKEST_FIRST.index),
        {**_coverage(runs, is_cited), **last, "resumed": resumed},
        own.passed_over if own else (),
        tuple(dict.fromkeys(work for run in runs for work in run["host_work"])),
    )
