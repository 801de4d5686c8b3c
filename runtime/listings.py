"""Runs listings (see `codegen/listings.py`) on buffers in the host's memory."""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from samebits.codegen.listings import HEADER
from samebits.codegen.program import Launch
from samebits.ir.primitives import PRIMITIVES
from samebits.ir.types import ALL, I64, Data, DType
from samebits.runtime.device import Buffer, Kernel
from samebits.runtime.host import HostBuffer

# From a callee's name, its operands, and the types of its results: those results.
Call = Callable[[str, Sequence[Data], Sequence[DType]], Sequence[Data]]

_DTYPES = {dtype.name: dtype for dtype in ALL}
_POINTS_AT_ONCE = 1 << 14


def memory_of(launch: Launch, buffers: Sequence[Buffer]) -> list[Data]:
    """The writable bytes of a launch's buffers."""
    memory = []
    for buffer in (buffers[number] for number in launch.buffers):
        assert isinstance(buffer, HostBuffer)
        memory.append(buffer.block.memory[: buffer.nbytes])
    return memory


def _constant(digits: str, dtype: str) -> Data:
    return np.frombuffer(bytes.fromhex(digits), _DTYPES[dtype])


def _among(value: Data, points: Data) -> Data:
    return value if len(value) == 1 else value[points]


class _Points:
    """Each value has an element for each of some points, or one for them all."""

    def __init__(self, memory: Sequence[Data], call: Call | None):
        self._memory, self._call = memory, call
        self._values: dict[int, Data] = {}

    def run(self, block: Sequence[Any], arguments: Sequence[Data]) -> list[Data]:
        values, (numbers, instructions, yields) = self._values, block
        values.update(zip(numbers, arguments))
        for kind, results, operands, *details in instructions:
            made = getattr(self, f"_do_{kind}")([values[number] for number in operands], *details)
            values.update(zip(results, made))
        return [values[number] for number in yields]

    def _do_constant(self, _: list[Data], digits: str, dtype: str) -> list[Data]:
        return [_constant(digits, dtype)]

    def _do_map(self, operands: list[Data], fn: str, dtype: str) -> list[Data]:
        primitive = PRIMITIVES[fn]
        return [primitive.reference(*operands, *[_DTYPES[dtype]] * (primitive.result is None))]

    def _do_load(self, operands: list[Data], buffer: int, dtype: str) -> list[Data]:
        return [self._memory[buffer].view(_DTYPES[dtype])[operands[0]]]

    def _do_store(self, operands: list[Data], buffer: int) -> list[Data]:
        index, *parts = np.broadcast_arrays(*operands)
        for offset, part in enumerate(parts):
            self._memory[buffer].view(part.dtype)[index * len(parts) + offset] = part
        return []

    def _do_check(self, operands: list[Data], buffer: int, number: int) -> list[Data]:
        value, holds = np.broadcast_arrays(*operands)
        status = self._memory[buffer].view(I64)[2 * number :][:2]
        if not holds.all() and not status[0]:
            status[:] = 1, value[~holds][0].astype(I64)
        return [np.where(holds, value, 0)]

    def _do_call(self, operands: list[Data], callee: str, dtypes: list[str]) -> Sequence[Data]:
        assert self._call is not None
        return self._call(callee, np.broadcast_arrays(*operands), [_DTYPES[x] for x in dtypes])

    def _do_loop(self, operands: list[Data], body: Sequence[Any]) -> list[Data]:
        counts, *carried = operands
        if (counts == counts[0]).all():
            for trip in np.arange(counts[0], dtype=counts.dtype).reshape(-1, 1):
                carried = self.run(body, [trip, *carried])
            return carried
        results = [np.broadcast_to(value, counts.shape).copy() for value in carried]
        for count in np.unique(counts):
            points, some = np.flatnonzero(counts == count), _Points(self._memory, self._call)
            # What an earlier loop left behind may be for fewer points, and is out of scope.
            some._values = {
                number: _among(value, points)
                for number, value in self._values.items()
                if len(value) in (1, len(counts))
            }
            made = some._do_loop([_among(value, points) for value in operands], body)
            for result, value in zip(results, made):
                result[points] = value
        return results


def _run(kernel: Any, call: Call | None, launch: Launch, buffers: Sequence[Buffer]) -> None:
    memory, index, reduce = memory_of(launch, buffers), kernel["index"], kernel.get("reduce")
    first, *scalars = launch.scalars
    *outer, length = map(int, [first, *kernel["extents"]])
    block = reduce["block"] if reduce else 1
    extents = (*outer, -(-length // block) * block)
    uniform = [np.array([scalar], index) for scalar in scalars]
    points, step = math.prod(extents), max(_POINTS_AT_ONCE, block)
    for start in range(0, points, step):
        point = np.unravel_index(np.arange(start, min(start + step, points)), extents)
        inside, runner = point[-1] < length, _Points(memory, call)
        with np.errstate(all="ignore"):
            made = runner.run(kernel["body"], [*(x[inside].astype(index) for x in point), *uniform])
            if reduce:
                level = _constant(*reduce["identity"]).repeat(len(inside))
                level[inside] = made[0]
                if call and (callee := reduce.get("callee")):
                    (level,) = call(callee, [*level.reshape(-1, block).T], [level.dtype])
                else:
                    for _ in range(block.bit_length() - 1):
                        (level,) = runner.run(reduce["combine"], [level[::2], level[1::2]])
                memory[reduce["buffer"]].view(level.dtype)[start // block :][: len(level)] = level


def is_listing(binary: bytes) -> bool:
    return binary.startswith(HEADER.encode())


def load(binary: bytes, call: Call | None = None) -> dict[str, Kernel]:
    """The kernels of a unit, by name."""
    kernels = map(json.loads, binary.splitlines()[1:])
    return {kernel["name"]: partial(_run, kernel, call) for kernel in kernels}
