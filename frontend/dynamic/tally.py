"""Sums up the evidence of the many programs that one run is made of."""

import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from samebits.runtime.evidence import WEAKEST_FIRST, Evidence


class Tally:
    def __init__(self) -> None:
        # Spent in programs, with the time to compile and check them.
        self.seconds = 0.0
        # What the host has computed outside the programs, in order and each once.
        self.host_work: dict[str, None] = {}
        self._runs: Counter[str] = Counter()
        self._distinct: dict[Hashable, Evidence] = {}
        self._compared_runs = self._whole_runs = self._fresh_words = 0
        self._cited_words: dict[Hashable, int] = {}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def call(self, program: Hashable, function: Callable[[], Any]) -> Any:
        """Adds the evidence of the function's result, which is an array or a tuple of them."""
        started = time.perf_counter()
        result = function()
        self.seconds += time.perf_counter() - started
        self.add(program, (result[0] if isinstance(result, tuple) else result).evidence)
        return result

    def add(self, program: Hashable, evidence: Evidence | None) -> None:
        if evidence is None:
            return
        coverage, key = evidence.coverage, (program, evidence.device)
        self._runs[evidence.device] += 1
        self._distinct[key, evidence.check] = evidence
        if coverage.get("cited"):
            self._cited_words.setdefault(key, coverage.get("words", 0))
        elif "words" in coverage:
            self._cited_words[key] = 0
            self._fresh_words += coverage["words"]
            self._compared_runs += 1
            self._whole_runs += coverage["method"] == "whole"

    def total(self) -> Evidence:
        """
        Names the device that ran most, and the weakest level of checking.

        A program that was checked once and run often counts its words once.
        """
        every = list(self._distinct.values())
        ((device, _),) = self._runs.most_common(1)
        main = next(evidence for evidence in every if evidence.device == device)
        words = self._fresh_words + sum(self._cited_words.values())
        coverage = {"method": main.coverage.get("method", "none")}
        if words:
            is_whole = self._whole_runs == self._runs.total()
            coverage = {"method": "whole" if is_whole else "sampled", "words": words}
            coverage["cited"] = not self._fresh_words
        coverage |= {"runs": dict(self._runs), "compared_runs": self._compared_runs}
        coverage |= {"probe": main.coverage["probe"]} if "probe" in main.coverage else {}
        if tests := [e.coverage["self_test"] for e in every if "self_test" in e.coverage]:
            # A pack's test only grows. The counts of kernels are of one program each.
            coverage["self_test"] = {k: max(t[k] for t in tests) for k in ("exercises", "words")}
        return Evidence(
            device,
            next((e.provenance for e in every if e.provenance != "silicon"), "silicon"),
            min((evidence.check for evidence in every), key=WEAKEST_FIRST.index),
            coverage,
            tuple(dict(item for e in every for item in e.passed_over).items()),
            tuple(dict.fromkeys([*(work for e in every for work in e.host_work), *self.host_work])),
        )
