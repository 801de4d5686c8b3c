"""Keeps IREE from noticing that mpiexec started this process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_TELLTALES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MPIEXEC_HOSTNAME")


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
