"""Cuts the body of a `kernel.rows` into passes over the row. A pass ends where totals are due."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from samebits.ir.dialects.array import CheckOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import LoadOp, RowsKernelOp, StoreOp, TotalOp

# Computing this many ops again is as cheap as keeping their result.
_CHEAP = 3


@dataclass
class Phase:
    """
    The `once` ops run first, as they are the same all along the row. Then each point runs `each`,
    with the `recalled` values that an earlier phase `kept`, and gives its terms to the `totals`.
    """

    once: list[Operation] = field(default_factory=list)
    each: list[Operation] = field(default_factory=list)
    recalled: list[SSAValue] = field(default_factory=list)
    kept: list[SSAValue] = field(default_factory=list)
    totals: list[TotalOp] = field(default_factory=list)


class _Cutter:
    def __init__(self, op: RowsKernelOp, cheap_loads: Container[Operation]):
        *self.ops, _ = op.body.ops
        column = op.body.args[len(op.extents) - 1]
        # For the values that vary along the row, how many ops it takes to compute them again.
        self.costs: dict[SSAValue, int] = {column: 0}
        self.phases: dict[int, Phase] = defaultdict(Phase)
        self.wanted: dict[int, list[Operation]] = defaultdict(list)
        self.stores: list[Operation] = []
        ready: dict[SSAValue, int] = defaultdict(int)
        for inner in self.ops:
            number = max((ready[operand] for operand in inner.operands), default=0)
            ready.update(dict.fromkeys(inner.results, number + isinstance(inner, TotalOp)))
            costs = [self.costs[operand] for operand in inner.operands if operand in self.costs]
            if isinstance(inner, TotalOp):
                self.phases[number].totals.append(inner)
            elif not costs:
                self.phases[number].once.append(inner)
            elif isinstance(inner, StoreOp):
                self.stores.append(inner)
            else:
                own = _CHEAP + 1
                if isinstance(inner, MapOp) and inner.fn not in ("div", "sqrt"):
                    # Positions are free.
                    own = int(any(costs) or inner.type.dtype != dtype_of(column))
                elif isinstance(inner, LoadOp) and inner in cheap_loads:
                    own = 1
                self.costs[inner.results[0]] = min(own + sum(costs), _CHEAP + 1)
                if isinstance(inner, CheckOp):
                    self.wanted[number].append(inner)
        self.count = max(ready.values(), default=0) + 1

    def _fill(
        self, phase: Phase, wanted: Iterable[Operation], makers: dict[SSAValue, Phase]
    ) -> None:
        needed = {*wanted, *phase.totals}
        for op in reversed(self.ops):
            if op not in needed:
                continue
            if isinstance(op, TotalOp) or not op.results:
                pass
            elif (value := op.results[0]) in makers and self.costs[value] > _CHEAP:
                phase.recalled.append(value)
                if value not in makers[value].kept:
                    makers[value].kept.append(value)
                continue
            else:
                makers[value] = phase
            if not isinstance(op, TotalOp):
                phase.each.append(op)
            owners = (operand.owner for operand in op.operands if operand in self.costs)
            needed.update(owner for owner in owners if isinstance(owner, Operation))
        phase.each.reverse()

    def cut(self) -> list[Phase]:
        # Stores come last, as a result may overwrite what an earlier phase reads.
        self.wanted[self.count - 1] += self.stores
        makers: dict[SSAValue, Phase] = {}
        for number in range(self.count):
            self._fill(self.phases[number], self.wanted[number], makers)
        return [self.phases[number] for number in range(self.count)]


def phases_of(op: RowsKernelOp, cheap_loads: Container[Operation] = ()) -> list[Phase]:
    """The `cheap_loads` may be made again, where other values would be kept."""
    return _Cutter(op, cheap_loads).cut()
