"""What the two primitives share: their options, and the job that runs their pubs."""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from qiskit.primitives import PrimitiveJob, PrimitiveResult

from samebits.frontend.graph import caller
from samebits.ir.errors import Error, Place
from samebits.ir.float_mode import default_float_mode
from samebits.ir.formats import word_type
from samebits.qiskit.seeds import job_seed
from samebits.runtime.devices import device_name
from samebits.runtime.evidence import check_level, checking

Seed = np.random.Generator | int | None
# Given a pub, the job's seed and the pub's number, it gives the pub's result.
RunPub = Callable[[Any, int, int], Any]


class Jobs:
    """`options` are for `sb.simulate`."""

    def __init__(
        self, seed: Seed, format: str, device: str | None, check: str | None, optimize: int
    ):
        self.word = word_type(format)
        if not isinstance(seed, np.random.Generator):
            job_seed(seed)
        self.seed = seed
        self.device = None if device is None else device_name(device)
        self.options: dict[str, Any] = {"format": format, "device": device, "optimize": optimize}
        self._check = None if check is None else check_level(check)

    def submit(self, run_pub: RunPub, pubs: Sequence[Any]) -> Any:
        # The job has a thread of its own, which should see `sb.checking` as the caller does.
        context, seed = contextvars.copy_context(), job_seed(self.seed)
        job = PrimitiveJob(context.run, self._run, run_pub, pubs, seed, caller())
        job._submit()
        return job

    @default_float_mode
    def _run(self, run_pub: RunPub, pubs: Sequence[Any], seed: int, where: Place) -> Any:
        try:
            with checking(self._check):
                results = [run_pub(pub, seed, number) for number, pub in enumerate(pubs)]
        except Error as error:
            # No line of the user's is on this thread's stack.
            error.where = where
            raise
        return PrimitiveResult(results, metadata={"version": 2, "seed": seed})
