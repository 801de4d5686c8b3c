"""Totals of runs of neighbouring elements, in vectors. Ordered ones follow the tree of pairs."""

from collections.abc import Callable, Sequence

from samebits.codegen.iree.lanes import Arithmetic, Lanes
from samebits.codegen.iree.writer import Index, Memory, Writer, type_name
from samebits.ir.dialects.kernel import ReduceKernelOp, TotalOp

# Shuffles that stay within parts of a vector this long are the fastest.
_PART_BYTES = 16
# A pass over the partial totals makes one vector of this many.
_RADIX = 4


class Tree:
    """Terms come in vectors of `lanes`. It works on vectors of `width`, which may be shorter."""

    def __init__(self, op: ReduceKernelOp | TotalOp, writer: Writer, lanes: int):
        self.writer, self.lanes = writer, lanes
        self.width = min(lanes, writer.processor.vector_bytes // 4)
        self.combiner = op.regions[-1].block
        self.is_ordered = bool(op.param("ordered"))
        self.neutral = op.identity
        self.dtype = op.identity.dtype
        self.vector = type_name(self.dtype, self.width)

    def identity(self, lanes: int) -> str:
        return self.writer.constant(self.neutral, self.dtype, lanes)

    def room(self, length: int) -> int:
        """How many partial totals an ordered run of this length needs, padding included."""
        return (-(-length // self.lanes) + _RADIX) * self.width

    def combine(self, a: str, b: str, lanes: int) -> str:
        arithmetic = Arithmetic(self.writer, lanes)
        (result,) = arithmetic.evaluate(self.combiner, [Lanes(a, self.dtype), Lanes(b, self.dtype)])
        return arithmetic.vector(result)

    def _fold(self, vectors: Sequence[str]) -> str:
        """From 2^k vectors of neighbours, one with the totals of each 2^k elements, in order."""
        width, part = self.width, _PART_BYTES // self.dtype.itemsize
        # Each vector, with the nodes of the tree's current level that its lanes hold.
        level = [(name, [*range(k * width, (k + 1) * width)]) for k, name in enumerate(vectors)]
        while len(level) > 1:
            pairs, level = zip(level[::2], level[1::2]), []
            for (a, in_a), (b, in_b) in pairs:
                nodes = in_a + in_b
                lefts = [lane for lane, node in enumerate(nodes) if node % 2 == 0]
                lefts.sort(key=lambda lane: lane % width // part)
                rights = [nodes.index(nodes[lane] + 1) for lane in lefts]
                left, right = (self.writer.shuffle(a, b, x, self.vector) for x in (lefts, rights))
                level.append((self.combine(left, right, width), [nodes[k] // 2 for k in lefts]))
        ((name, nodes),) = level
        order = [nodes.index(node) for node in range(width)]
        return name if nodes == sorted(nodes) else self._picked(name, order)

    def _picked(self, vector: str, picks: Sequence[int]) -> str:
        return self.writer.shuffle(vector, vector, picks, self.vector)

    def narrowed(self, terms: str) -> str:
        """A vector of `lanes` terms as one of `width` partial totals."""
        if self.lanes == self.width:
            return terms
        wide, starts = type_name(self.dtype, self.lanes), range(0, self.lanes, self.width)
        return self._fold(
            [self.writer.shuffle(terms, terms, range(k, k + self.width), wide) for k in starts]
        )

    def total(self, vector: str) -> str:
        """A scalar. Both lanes of a pair get the same total, because every reduction commutes."""
        for level in range(self.width.bit_length() - 1):
            partners = self._picked(vector, [lane ^ 1 << level for lane in range(self.width)])
            vector = self.combine(vector, partners, self.width)
        element = type_name(self.dtype)
        return self.writer.op(f"vector.extract {vector}[0] : {element} from {self.vector}")

    def finish(self, partials: Memory, at: Callable[[Index], str], count: Index, most: int) -> str:
        """The total of `count` terms, which is at `most` that. The kth partial lies `at(k)`."""
        writer, width = self.writer, self.width
        left, bound = writer.arith("muli", writer.ceil_div(count, self.lanes), width), most
        while bound > self.lanes:
            radix = _RADIX if bound > 2 * self.lanes else 2
            partials.store(self.identity(radix * width), at(left), radix * width)
            left = writer.arith("muli", writer.ceil_div(left, radix * width), width)
            with writer.loop(0, left, width) as loop:
                first = at(writer.arith("muli", loop.counter, radix))
                places = [writer.arith("addi", first, k * width) for k in range(radix)]
                folded = self._fold([partials.load(place, width) for place in places])
                partials.store(folded, at(loop.counter), width)
            bound = -(-bound // radix)
        return self.total(partials.load(at(0), width))
