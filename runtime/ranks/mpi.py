"""
Makes groups of mpi4py's communicators, and ends them as the process exits.

MPI's own finalizing waits for every rank. So a rank that exits first sends its notices.
"""

import atexit
import os
import sys
from functools import cache
from typing import Any

from samebits.ir.errors import Error, Place, TraceError, UnavailableError
from samebits.ir.extras import install_hint, require
from samebits.runtime import machine
from samebits.runtime.ranks.group import Group, patiently, require_power_of_two
from samebits.runtime.ranks.launcher import aborter
from samebits.runtime.ranks.nodes import Node, node_of

# To take in the neighbours' notices, which some MPIs would report as lost.
_PARTING_SECONDS = 1.0


def load() -> Any:
    """The module `mpi4py.MPI`. Its first import starts MPI."""
    try:
        return require("mpi4py.MPI", "mpi")
    except Error:
        raise
    except RuntimeError as error:
        message = f"mpi4py cannot start: {str(error).splitlines()[0]}"
        raise UnavailableError(message, hint=install_hint("mpi")) from None


class _Groups:
    """Each is kept as an attribute of its communicator, so that it ends when that is freed."""

    def __init__(self, mpi: Any):
        self._mpi, self._process = mpi, os.getpid()
        self._open: list[Group] = []
        self._key = mpi.Comm.Create_keyval(delete_fn=self._on_free)
        # An explicit `Finalize` deletes these attributes first.
        mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: self._part()), True)
        self._aborter, self._has_parted = aborter(), False
        atexit.register(self._on_exit)

    def of(self, comm: Any) -> tuple[Group, Node]:
        if (known := comm.Get_attr(self._key)) is None:
            # On a copy, our messages cannot meet the caller's.
            channel, request = comm.Idup()
            next(_ for _ in patiently() if request.Test())
            group = Group(channel, comm.Get_rank(), comm.Get_size())
            self._open = [
                *(one for one in self._open if not (one.failure and one.is_quiet())),
                group,
            ]
            comm.Set_attr(self._key, known := (group, node_of(group), channel))
            machine.keep_to(known[1].processors)
        return known[0], known[1]

    def _on_free(self, comm: Any, key: int, known: tuple[Group, Node, Any]) -> None:
        if not self._has_parted:
            known[0].leave()
            known[2].Free()

    def _part(self) -> None:
        if not self._has_parted:
            self._has_parted = True
            for group in self._open:
                group.leave()
            for waited in patiently():
                if all([group.is_quiet() for group in self._open]) or waited > _PARTING_SECONDS:
                    break
            for group in self._open:
                group.stop_listening()

    def _on_exit(self) -> None:
        is_running = os.getpid() == self._process and not self._mpi.Is_finalized()
        if is_running and not self._aborter.is_aborting:
            self._part()


@cache
def _groups() -> _Groups:
    return _Groups(load())


def join(comm: Any, where: Place | None = None) -> tuple[Group, Node]:
    """The first call with a communicator waits for all its ranks. None is one process alone."""
    if comm is None:
        return Group(), Node()
    if isinstance(comm, Group):
        return comm, node_of(comm)
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm) or not comm:
        got = (
            "a null communicator" if mpi and isinstance(comm, mpi.Comm) and not comm else repr(comm)
        )
        hint = "give MPI.COMM_WORLD, after `from mpi4py import MPI`"
        raise TraceError(f"comm takes an intracommunicator, got {got}", where=where, hint=hint)
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise UnavailableError("MPI has not been started, or has been finalized", where=where)
    require_power_of_two(comm.Get_size(), where)
    return _groups().of(comm)
