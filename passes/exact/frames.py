"""The frame of a fused kernel: its grid, its loads and stores, and the op that holds them."""

import math
from collections.abc import Callable, Sequence

from xdsl.ir import Region, SSAValue

from samebits.ir.builder import IRBuilder
from samebits.ir.dialects import array, kernel
from samebits.ir.dialects.attributes import array_type
from samebits.ir.kernel_builder import BodyBuilder, index_type
from samebits.ir.types import ArrayType, Shape
from samebits.passes.exact.bodies import Elements, Parts
from samebits.passes.exact.grouping import Group, Path
from samebits.passes.exact.indexing import Counter, Index, Split, flat_index


def follow(index: Index, path: Path) -> Index | None:
    """The position that a path leads to. None after a gather, where the data decide."""
    for op in path:
        if isinstance(op, array.GatherOp):
            return None
        index = index.through(**op.params) if isinstance(op, array.ViewOp) else Index()
    return index


class Frame:
    """
    One kernel under construction. Its grid has one or more counters for each of `axes`.

    `locate` maps an index for each axis to a position in the group's domain. It is tried first
    against every view in the group, and counters split until those views need no division.
    """

    def __init__(
        self,
        group: Group,
        axes: Shape,
        locate: Callable[..., Index],
        whole: int | None = None,
        tied: SSAValue | None = None,
        elements: Callable[..., Elements] = Elements,
    ):
        self.group = group
        self.extents = [[extent] for extent in axes]
        self.whole = whole
        while split := self._wanted_split(locate):
            split.apply(self.extents)

        counters = [c for axis in self._counters() for c in axis if c.extent > 1]
        if len(counters) < (1 if whole is None or whole < len(axes) - 1 else 2):
            counters.insert(0, Counter(None, 1))
        self.grid = tuple(counter.extent for counter in counters)
        touched = [v for op in (group.root, *group.inlined) for v in (*op.operands, *op.results)]
        index = index_type(*(array_type(value.type).size for value in touched), math.prod(axes))
        self.body = BodyBuilder([index] * len(counters), group.root.location)
        self.elements = elements(group.inlined, self.body, [] if tied is None else [tied])
        self.elements.counters.update(zip((counter.name for counter in counters), self.body.args))
        self.point = self._point()
        self.stores: list[kernel.StoreOp] = []

    def _counters(self) -> list[list[Counter]]:
        return [
            [Counter((axis, k), extent, axis != self.whole) for k, extent in enumerate(extents)]
            for axis, extents in enumerate(self.extents)
        ]

    def _point(self) -> list[Index]:
        return [
            flat_index([Index.of(counter) for counter in counters], tuple(extents))
            for counters, extents in zip(self._counters(), self.extents)
        ]

    def _wanted_split(self, locate: Callable[..., Index]) -> Split | None:
        try:
            start = locate(*self._point())
            for path in self.group.paths:
                follow(start, path)
        except Split as split:
            return split
        return None

    def store(self, result: int, index: Index, parts: Parts) -> None:
        self.body.store(result, self.elements.address(index), *parts)
        assert isinstance(self.body.block.last_op, kernel.StoreOp)
        self.stores.append(self.body.block.last_op)

    def visit(self, index: Index, first_result: int, root_operand: SSAValue | None) -> Parts:
        """Computes everything at one position. All loads come before the first store."""
        parts = () if root_operand is None else self.elements.at(root_operand, index)
        stored = [self.elements.at(value, index) for value in self.group.stored]
        for result, value in enumerate(stored, first_result):
            self.store(result, index, value)
        return parts

    def in_step(self, point: Index) -> tuple[int, ...]:
        """The slots that each point touches at its own position only. Results are `stored` ones."""
        inputs, loads = self.elements.inputs, self.elements.loads
        return tuple(
            slot
            for slot, value in enumerate([*inputs, *self.group.stored])
            if array_type(value.type).size == self.group.domain.size
            and (slot >= len(inputs) or loads.get(slot) == {point})
        )

    def finish(
        self,
        kind: type[kernel.GridOp],
        own: Sequence[ArrayType],
        regions: Sequence[Region],
        **params: object,
    ) -> list[SSAValue]:
        """Inserts the kernel. Its results are `own`, then the group's stored values."""
        inputs = self.elements.inputs
        for store in self.stores:
            store.set_param("slot", store.slot + len(inputs))
        results = [*own, *(array_type(value.type) for value in self.group.stored)]
        params = {"ties": (kernel.UNTIED,) * len(results)} | params
        scalars = tuple(self.elements.scalars)
        op = kind.make(inputs, results, regions, extents=self.grid, scalars=scalars, **params)
        IRBuilder.ahead_of(self.group.root).insert(op)
        return list(op.results)
