"""What a process does differently because mpiexec started it. None of this loads MPI."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import TracebackType

_TELLTALES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MPIEXEC_HOSTNAME")
# For the launcher to pass a traceback on, before the abort ends it.
_OUTPUT_SECONDS = 0.3


@contextmanager
def launcher_hidden() -> Iterator[None]:
    """
    For making an IREE device. If it saw one of these variables, it would load an MPI of its own
    choice and start that, which fails if there is none, or if MPI is running already.
    """
    hidden = {name: os.environ.pop(name) for name in _TELLTALES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


class _Aborter:
    """
    Makes an uncaught exception abort the job, as `python -m mpi4py` would.

    Otherwise its rank would wait in MPI's finalizing for the others, while they wait for it.
    """

    def __init__(self) -> None:
        self.is_aborting, self._process = False, os.getpid()
        self._earlier_hook, sys.excepthook = sys.excepthook, self._on_uncaught

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        self._earlier_hook(kind, error, traceback)
        mpi, is_interactive = (
            sys.modules.get("mpi4py.MPI"),
            hasattr(sys, "ps1") or sys.flags.inspect,
        )
        if mpi is None or is_interactive or os.getpid() != self._process:
            return
        if mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.Get_size() > 1:
            import_module("mpi4py.run").set_abort_status(error)
            self.is_aborting = True
            time.sleep(_OUTPUT_SECONDS)


aborter = cache(_Aborter)


def guard_job() -> None:
    """A script may fail on one rank before its first call with `comm=`, so this is for imports."""
    if "mpi4py.MPI" in sys.modules or any(
        name in os.environ for name in (*_TELLTALES, "PMIX_RANK")
    ):
        aborter()
