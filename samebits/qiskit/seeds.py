"""How a job's seed gives each entry its own. Users replay entries by this rule, so it is fixed."""

import math
import secrets
import struct
from typing import Any

import numpy as np
from blake3 import blake3

from samebits.frontend.circuit.circuit import whole_number
from samebits.ir.types import U64, Data


def job_seed(seed: Any) -> int:
    """A whole number is every job's seed. A NumPy generator, or None, gives each job another."""
    if seed is None:
        return secrets.randbits(64)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 64, dtype=np.uint64))
    return whole_number(seed, "the seed", limit=1 << 64)


def entry_seed(seed: int, pub: int, entry: int = 0) -> int:
    """The seed of one entry of a job's pub. Both count from 0, and entries in C order."""
    named = {"the seed": seed, "the pub": pub, "the entry": entry}
    numbers = [whole_number(value, what, limit=1 << 64) for what, value in named.items()]
    message = b"samebits entry 1" + struct.pack("<3Q", *numbers)
    return int.from_bytes(blake3(message).digest(8), "little")


def entry_seeds(seed: int, pub: int, shape: tuple[int, ...]) -> Data:
    seeds = [entry_seed(seed, pub, entry) for entry in range(math.prod(shape))]
    return np.array(seeds, U64).reshape(shape)
