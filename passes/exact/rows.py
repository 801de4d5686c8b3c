"""
Merges the kernels that work on the same rows, so that each row is read from memory once.

A reduction along the last axis starts a merged kernel. A later map or reduction joins it if it
reads only its own element, or its own row's, of everything that the merged kernel makes.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from samebits.ir.dialects import array, kernel
from samebits.ir.dialects.attributes import array_type
from samebits.ir.types import ArrayType
from samebits.passes.exact.bodies import Elements, Parts, Request
from samebits.passes.exact.frames import Frame, follow
from samebits.passes.exact.grouping import MOST_BUFFERS, Group, Grouping, underlying
from samebits.passes.exact.indexing import Counter, Index
from samebits.passes.exact.reductions import combiner_of

# A shorter row would leave most of a vector idle.
_SHORTEST_ROW = 8
# Backends repeat the body for each element that a thread holds.
_MOST_OPS = 500


def _results(group: Group) -> list[SSAValue]:
    is_reduction = isinstance(group.root, array.ReduceOp)
    return [group.root.result, *group.stored] if is_reduction else group.stored


@dataclass(eq=False)
class Rows:
    """Groups that become one kernel, where the last of them stands. It stores only `stored`."""

    count: int
    length: int
    groups: list[Group]
    stored: list[SSAValue] = field(default_factory=list)

    @property
    def made(self) -> list[SSAValue]:
        return [value for group in self.groups for value in _results(group)]

    def own(self, size: int, row: Index, column: Index) -> Index | None:
        """Where a point lies in an array with an element for each row, or for each point."""
        if size == self.count:
            return row
        return Index().plus(row, self.length).plus(column) if size == self.size else None

    @property
    def size(self) -> int:
        return self.count * self.length


def _shape_of_rows(group: Group) -> tuple[int, int] | None:
    """The count and the length of the rows that a group reduces, if it does."""
    if not isinstance(group.root, array.ReduceOp):
        return None
    shape, axis = group.domain.shape, group.root.param("axis")
    return (math.prod(shape[:axis]), shape[axis]) if math.prod(shape[axis + 1 :]) == 1 else None


def _canonical(index: Index | None) -> object:
    return None if index is None else (dict(index.terms), index.offset)


class _Merger:
    def __init__(self, grouping: Grouping):
        self.grouping = grouping
        self.makers: dict[SSAValue, Rows] = {}

    def _reads_in_step(self, group: Group, rows: Rows) -> bool:
        point = Index.of(Counter("row", rows.count)), Index.of(Counter("column", rows.length))
        start = rows.own(group.domain.size, *point)
        return start is not None and all(
            _canonical(follow(start, path))
            == _canonical(rows.own(array_type(value.type).size, *point))
            for value in rows.made
            for reader, path in self.grouping.reads[value]
            if reader is group
        )

    def _can_wait(self, rows: Rows, group: Group) -> bool:
        """Whether the kernel may run as late as `group` does."""
        grouping, late = self.grouping, group.position
        return not any(
            grouping.needed.get(value, late + 1) <= late
            or any(r.position < late and r not in rows.groups for r, _ in grouping.reads[value])
            for value in rows.made
        ) and not any(
            member.position < grouping.overwritten.get(value, late) < late
            for member in rows.groups
            for value in member.frontier
        )

    def _joined(self, groups: list[Group], count: int, length: int) -> Rows | None:
        rows = Rows(count, length, sorted(groups, key=lambda group: group.position))
        made = rows.made
        for value in made:
            readers = {reader for reader, _ in self.grouping.reads[value]}
            if value in self.grouping.needed or not readers or not readers.issubset(groups):
                rows.stored.append(value)
        loaded = {value for group in groups for value in group.frontier}.difference(made)
        ops = len({op for group in groups for op in (group.root, *group.inlined)})
        fits = ops <= _MOST_OPS and len(loaded) + len(rows.stored) <= MOST_BUFFERS
        return rows if fits else None

    def add(self, group: Group, longest: int) -> None:
        merged, shape = Rows(0, 0, [group]), _shape_of_rows(group)
        if shape and _SHORTEST_ROW <= shape[1] <= longest:
            merged = Rows(*shape, [group])
        elif isinstance(group.root, array.ReduceOp | array.UpdateOp):
            return
        sources = {self.makers[value] for value in group.frontier if value in self.makers}
        for rows in sorted(sources, key=lambda rows: -rows.groups[-1].position):
            if merged.size and (merged.count, merged.length) != (rows.count, rows.length):
                continue
            if self._reads_in_step(group, rows) and self._can_wait(rows, group):
                merged = (
                    self._joined(rows.groups + merged.groups, rows.count, rows.length) or merged
                )
        if merged.size:
            self.makers.update(dict.fromkeys(merged.made, merged))


def merge_rows(grouping: Grouping, longest: int) -> Iterator[Group | Rows]:
    """The kernels in the order in which they run. No merged one has rows longer than `longest`."""
    merger = _Merger(grouping)
    for group in grouping.groups:
        merger.add(group, longest)
    for group in grouping.groups:
        rows = next((merger.makers.get(value) for value in _results(group)), None)
        if rows is None or len(rows.groups) == 1:
            yield group
        elif group is rows.groups[-1]:
            yield rows


class _RowElements(Elements):
    """`own` has the one position at which a point needs each value that the kernel makes."""

    def __init__(self, own: dict[SSAValue, Index], *others: Any):
        super().__init__(*others)
        self.own = own
        self.point = Index()

    def _compute(self, value: SSAValue, index: Index) -> Generator[Request, Parts, Parts]:
        if (source := underlying(value)) in self.own:
            if (value, index) != (source, self.own[source]):
                return (yield source, self.own[source])
            if isinstance(op := source.owner, array.ReduceOp):
                (term,) = yield op.args[0], self.point
                combiner, params = combiner_of(op)
                scalar = ArrayType((), term.dtype)
                self.body.location = op.location
                total = kernel.TotalOp.make([term.handle], [scalar], [combiner], **params)
                return tuple(self.body.insert(total))
        return (yield from super()._compute(value, index))


def rows_kernel(rows: Rows) -> dict[SSAValue, SSAValue]:
    """Inserts the kernel, and gives its result for each value that it stores."""
    last = rows.groups[-1]
    domain = ArrayType((rows.count, rows.length), rows.groups[0].domain.dtype)
    inlined = {op for group in rows.groups for op in (group.root, *group.inlined)}
    merged = Group(last.root, last.position, domain, inlined, rows.stored)

    def at(size: int, row: Index, column: Index) -> Index:
        index = rows.own(size, row, column)
        assert index is not None
        return index

    def locate(row: Index, column: Index) -> Index:
        for group in rows.groups:
            for path in group.paths:
                follow(at(group.domain.size, row, column), path)
        return at(rows.size, row, column)

    own: dict[SSAValue, Index] = {}
    built = Frame(merged, domain.shape, locate, whole=1, elements=partial(_RowElements, own))
    own |= {value: at(array_type(value.type).size, *built.point) for value in rows.made}
    assert isinstance(built.elements, _RowElements)
    point = built.elements.point = at(rows.size, *built.point)
    # Whatever the groups would have computed is computed, since any of it may hold a check.
    parts = {value: built.elements.at(value, index) for value, index in own.items()}
    for result, value in enumerate(rows.stored):
        built.store(result, own[value], parts[value])
    regions = [built.body.finish()]
    results = built.finish(kernel.RowsKernelOp, [], regions, in_step=built.in_step(point))
    return dict(zip(rows.stored, results))
