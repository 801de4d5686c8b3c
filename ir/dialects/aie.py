"""
The `aie` dialect: a design for an AMD NPU, and calls of its function from a kernel's body.

A design is flat. Its tiles and object FIFOs have names, by which links, workers and transfers refer
to them. Sizes are in words of 32 bits. Its verifier holds it to the hardware's limits.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from xdsl.ir import Block, Dialect
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, NoTerminator

from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.base import Op, require
from samebits.ir.dialects.kernel import YieldOp, yielded
from samebits.ir.types import DType

COLUMNS = {"npu1": 4, "npu2": 8}
SHIM_ROW, MEMORY_ROW, CORE_ROWS = 0, 1, (2, 3, 4, 5)
# XRT passes a design at most this many buffers.
MOST_BUFFERS = 5
QUEUED_TRANSFERS = 4


class Limits(NamedTuple):
    """Of one kind of tile. It has `channels` DMA channels each way."""

    kind: str
    nbytes: int
    channels: int
    descriptors: int
    length_bits: int


SHIM = Limits("shim", 0, 2, 16, 32)
MEMORY = Limits("memory tile", 512 << 10, 6, 48, 17)
CORE = Limits("core", 64 << 10, 2, 16, 14)

# A memory tile's even channels have one half of its descriptors, and its odd ones the other.
_OF_ONE_PARITY = "descriptors for its even channels"
_Part = TypeVar("_Part", bound=Op)


def limits_of(row: int) -> Limits:
    return {SHIM_ROW: SHIM, MEMORY_ROW: MEMORY}.get(row, CORE)


def has_tile(generation: str, column: int, row: int) -> bool:
    return 0 <= column < COLUMNS[generation] and 0 <= row <= CORE_ROWS[-1]


class CallOp(Op):
    """In a kernel's body: the results of the function of the design `callee`, at each point."""

    name = "aie.call"
    headline = "callee"


class FunctionOp(Op):
    """
    The arithmetic that every core of a design runs, as primitives at rank 0.

    If its `form` is `map`, cores apply it to each point of a stream. If it is `gates`, it maps the
    arguments of a sweep's row to the new amplitude's words, and whether they fit.
    """

    name = "aie.function"
    headline = "form"
    traits = traits_def(IsolatedFromAbove())

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def signature(self) -> tuple[list[DType], list[DType]]:
        """The types of its operands, and of its results."""
        return [*map(dtype_of, self.body.args)], [*map(dtype_of, yielded(self.body))]

    def check(self) -> None:
        require(self.param("form") in ("map", "gates"), "the forms are map and gates")
        require(isinstance(self.body.last_op, YieldOp), "a function ends in kernel.yield")


class TileOp(Op):
    name = "aie.tile"
    headline = "name"

    @property
    def limits(self) -> Limits:
        return limits_of(self.param("row"))


class FifoOp(Op):
    """Carries objects of `words` from the tile `producer` to `consumer`. Each holds `depth`."""

    name = "aie.fifo"
    headline = "name"

    def check(self) -> None:
        require(min(self.param("words"), self.param("depth")) > 0, "a FIFO cannot be empty")


class LinkOp(Op):
    """A memory tile splits each object of `whole` among the FIFOs `parts`, or joins theirs."""

    name = "aie.link"
    headline = "kind"

    def check(self) -> None:
        require(self.param("kind") in ("split", "join"), "a link is a split or a join")
        require(len(self.param("parts")) == len(self.param("offsets")), "each part has an offset")


class WorkerOp(Op):
    """For ever, a core calls the function on an object of `source` and one of `sink`."""

    name = "aie.worker"
    headline = "tile"


class TransferOp(Op):
    """In each run, a shim moves `words` between a FIFO and the host's `buffer`, from `offset`."""

    name = "aie.transfer"
    headline = "kind"

    def check(self) -> None:
        require(self.param("kind") in ("fill", "drain"), "a transfer is a fill or a drain")


class DesignOp(Op):
    """Until it is placed it has only its function. Then it has a `generation` and `buffers`."""

    name = "aie.design"
    headline = "name"
    traits = traits_def(IsolatedFromAbove(), NoTerminator())

    def parts(self, kind: type[_Part]) -> list[_Part]:
        return [op for op in self.regions[0].block.ops if isinstance(op, kind)]

    @property
    def function(self) -> FunctionOp:
        return self.parts(FunctionOp)[0]

    def check(self) -> None:
        # Names go into a program that the toolchain or the emulator executes.
        for name in (op.param("name") for op in (self, *self.parts(TileOp), *self.parts(FifoOp))):
            require(re.fullmatch(r"[a-z]\w*", name, re.ASCII), f"{name!r} is no plain name")
        require(len(self.parts(FunctionOp)) == 1, "a design has one function")
        if "generation" in self.properties:
            _Placed(self).check()


def _require_cover(spans: Iterator[tuple[int, int]], words: int, what: str) -> None:
    """The toolchain takes gaps in silence."""
    reached = 0
    for start, length in [*sorted(spans), (words, 0)]:
        require(start <= reached, f"words {reached} to {start} of {what} are left uncovered")
        require(start >= reached, f"parts of {what} overlap, or pass its end, at word {start}")
        reached += length


class _Placed:
    """Follows a design's names, and adds up what it takes from each tile."""

    def __init__(self, design: DesignOp):
        self.design = design
        self.tiles = {op.param("name"): op for op in design.parts(TileOp)}
        self.fifos = {op.param("name"): op for op in design.parts(FifoOp)}
        self.ends: Counter[tuple[str, str]] = Counter()
        self.used: Counter[tuple[str, str]] = Counter()

    def _take(self, fifo: str, end: str, limits: Limits) -> tuple[str, int, int]:
        """One end of a FIFO, on a kind of tile. Gives that tile, and the words and the depth."""
        require(fifo in self.fifos, f"there is no FIFO called {fifo}")
        tile, words, depth = map(self.fifos[fifo].param, (end, "words", "depth"))
        is_there = tile in self.tiles and self.tiles[tile].limits is limits
        require(is_there, f"the {end} of {fifo} must be a {limits.kind}, not {tile}")
        require(not words >> limits.length_bits, f"{fifo} is too long for a descriptor of {tile}")
        self.ends[fifo, end] += 1
        self.used[tile, "input channels" if end == "consumer" else "output channels"] += 1
        return tile, words, depth

    def _link(self, op: LinkOp) -> None:
        own, others = ("consumer", "producer")[:: 1 if op.param("kind") == "split" else -1]
        tile, words, depth = self._take(op.param("whole"), own, MEMORY)
        parts = [self._take(part, others, MEMORY) for part in op.param("parts")]
        require(all(part[0] == tile for part in parts), "a link's FIFOs meet in one tile")
        spans = zip(op.param("offsets"), (part[1] for part in parts))
        _require_cover(spans, words, op.param("whole"))
        # The parts share the whole's objects. Each has descriptors on its side and on the whole's.
        self.used[tile, "bytes"] += 4 * words * depth
        self.used[tile, "descriptors"] += 2 * len(parts) * depth
        # The toolchain picks the channels, and may give every whole one of the same parity.
        self.used[tile, _OF_ONE_PARITY] += (len(parts) + -(-len(parts) // 2)) * depth

    def _worker(self, op: WorkerOp) -> None:
        for fifo, end in ((op.param("source"), "consumer"), (op.param("sink"), "producer")):
            tile, words, depth = self._take(fifo, end, CORE)
            require(tile == op.param("tile"), f"{fifo} does not reach {op.param('tile')}")
            self.used[tile, "bytes"] += 4 * words * depth
            self.used[tile, "descriptors"] += depth
        self.used[op.param("tile"), "bytes"] += op.param("stack")
        self.used[op.param("tile"), "workers"] += 1

    def _transfers(self) -> None:
        buffers, transfers = self.design.param("buffers"), self.design.parts(TransferOp)
        require(len(buffers) <= MOST_BUFFERS, f"a design takes at most {MOST_BUFFERS} buffers")
        queues = Counter((op.param("fifo"), op.param("kind")) for op in transfers)
        for (fifo, kind), count in queues.items():
            tile, _, _ = self._take(fifo, "producer" if kind == "fill" else "consumer", SHIM)
            require(count <= QUEUED_TRANSFERS, f"{fifo} queues over {QUEUED_TRANSFERS} transfers")
            self.used[tile, "descriptors"] += count
        for op in transfers:
            fifo, words = op.param("fifo"), op.param("words")
            require(0 <= op.param("buffer") < len(buffers), f"{fifo} has no such buffer")
            require(words % self.fifos[fifo].param("words") == 0, f"{fifo} gets part of an object")
            require(not words >> SHIM.length_bits, f"a transfer of {fifo} is too long")
        for number, words in enumerate(buffers):
            own = (op for op in transfers if op.param("buffer") == number)
            spans = ((op.param("offset"), op.param("words")) for op in own)
            _require_cover(spans, words, f"buffer {number}")

    def check(self) -> None:
        design, generation = self.design, self.design.param("generation")
        require(generation in COLUMNS, f"the generations are {' and '.join(COLUMNS)}")
        places = {(op.param("column"), op.param("row")) for op in self.tiles.values()}
        require(len(places) == len(design.parts(TileOp)), "two tiles share a name or a place")
        require(len(self.fifos) == len(design.parts(FifoOp)), "two FIFOs share a name")
        for column, row in places:
            exists = has_tile(generation, column, row)
            require(exists, f"{generation} has no tile at column {column}, row {row}")
        for link in design.parts(LinkOp):
            self._link(link)
        for worker in design.parts(WorkerOp):
            self._worker(worker)
        self._transfers()
        for (tile, what), count in self.used.items():
            limits = self.tiles[tile].limits
            others = {"bytes": limits.nbytes, "descriptors": limits.descriptors, "workers": 1}
            others[_OF_ONE_PARITY] = limits.descriptors // 2
            most = others.get(what, limits.channels)
            require(count <= most, f"{tile} needs {count} {what}, but a {limits.kind} has {most}")
        for fifo in self.fifos:
            for end in ("producer", "consumer"):
                require(self.ends[fifo, end] == 1, f"{fifo} needs exactly one {end}")


AIE = Dialect("aie", [CallOp, FunctionOp, TileOp, FifoOp, LinkOp, WorkerOp, TransferOp, DesignOp])
