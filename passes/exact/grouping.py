"""Decides which array ops share a kernel, and which values are written to memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from samebits.ir import ops
from samebits.ir.dialects import array
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import CondOp, ControlOp
from samebits.ir.dialects.kernel import UNTIED, KernelOp
from samebits.ir.types import ArrayType

# The views and gathers between a kernel's own position and a value. A map on the path stands for
# the broadcast of its operand of rank 0.
Path: TypeAlias = tuple[DefinedOp, ...]

_FREE = (array.ConstantOp, array.IotaOp, array.ViewOp)
POINTWISE = (*_FREE, array.MapOp, array.GatherOp, array.CheckOp)
# Recomputing this many ops is cheaper than a trip through memory.
_CHEAP = 8
# Compilers slow down on larger bodies, and IREE takes at most 32 buffers. One more op and the
# kernel's own results may add six to this count.
MOST_OPS = 2000
MOST_BUFFERS = 26
_LONGEST_PATH = 16


@dataclass(eq=False)
class Group:
    """One kernel, which runs where `root` stands. It covers each element of `domain` once."""

    root: DefinedOp
    position: int
    domain: ArrayType
    inlined: set[Operation] = field(default_factory=set)
    stored: list[SSAValue] = field(default_factory=list)
    paths: dict[Path, None] = field(default_factory=dict)
    frontier: set[SSAValue] = field(default_factory=set)

    @property
    def has_room(self) -> bool:
        buffers = len(self.frontier) + len(self.stored)
        return len(self.inlined) < MOST_OPS and buffers < MOST_BUFFERS


def is_alias(op: Operation) -> bool:
    """Whether the op's result is its first operand's bytes, unchanged."""
    if isinstance(op, array.UpdateOp):
        return array_type(op.args[1].type).size == 0
    return isinstance(op, array.ViewOp) and ops.is_reshape(array_type(op.args[0].type), **op.params)


def underlying(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, DefinedOp) and is_alias(op):
        value = op.args[0]
    return value


def _overwritten(op: Operation) -> Sequence[SSAValue]:
    """The operands that an op may change in place."""
    if isinstance(op, KernelOp):
        return [op.args[tie] for tie in op.ties if tie != UNTIED]
    if isinstance(op, ControlOp):
        return op.args[op.steering :][: len(op.args) if isinstance(op, CondOp) else op.carried]
    return op.args[:1] if isinstance(op, array.UpdateOp) else ()


def _repeats_elements(path: Path) -> bool:
    return any(
        not isinstance(op, array.ViewOp) or op.type.size > array_type(op.args[0].type).size
        for op in path
    )


def _costs(block: Block) -> dict[SSAValue, int]:
    """How many ops it takes to compute one element from memory. Checks are never cheap."""
    costs: dict[SSAValue, int] = defaultdict(int)
    for op in block.ops:
        if isinstance(op, POINTWISE):
            own = _CHEAP + 1 if isinstance(op, array.CheckOp) else int(not isinstance(op, _FREE))
            costs[op.result] = min(own + sum(costs[operand] for operand in op.args), _CHEAP + 1)
    return costs


class Grouping:
    """
    The kernels of a block. `groups` is in the order in which they run.

    It walks the block backward, so that every use of a value is placed before the value is.
    """

    def __init__(self, block: Block):
        self.costs = _costs(block)
        self.groups: list[Group] = []
        self.reads: dict[SSAValue, dict[tuple[Group, Path], None]] = defaultdict(dict)
        # The earliest position at which something needs the whole value in memory.
        self.needed: dict[SSAValue, int] = {}
        # In a body, where each value is next overwritten.
        self.overwritten: dict[SSAValue, int] = {}
        is_body = isinstance(block.parent_op(), ControlOp)
        for position, op in reversed(list(enumerate(block.ops))):
            self._place(op, position)
            for value in _overwritten(op) if is_body else ():
                self.overwritten[underlying(value)] = position
        self.groups.reverse()

    def _read(self, value: SSAValue, group: Group, path: Path) -> None:
        self.reads[value][group, path] = None
        group.paths[path] = None
        if not isinstance(value.owner, array.ConstantOp):
            group.frontier.add(value)

    def _need(self, value: SSAValue, position: int) -> None:
        self.needed[value] = min(position, self.needed.get(value, position))

    def _open(self, root: DefinedOp, position: int, domain: SSAValue) -> Group:
        self.groups.append(Group(root, position, array_type(domain.type), paths={(): None}))
        return self.groups[-1]

    def _inline(self, op: DefinedOp, group: Group, path: Path) -> None:
        group.inlined.add(op)
        group.frontier.discard(op.result)
        for number, operand in enumerate(op.args):
            self._read(operand, group, operand_path(op, number, path))

    def _place(self, op: Operation, position: int) -> None:
        if not isinstance(op, (*POINTWISE, array.ReduceOp, array.UpdateOp)):
            for operand in op.operands:
                self._need(operand, position)
        elif op.type.size == 0:
            return
        elif is_alias(op):
            if op.result in self.needed:
                self._need(op.args[0], self.needed[op.result])
            for group, path in self.reads[op.result]:
                group.frontier.discard(op.result)
                self._read(op.args[0], group, path)
        elif isinstance(op, POINTWISE):
            self._place_pointwise(op, position)
        else:
            if isinstance(op, array.UpdateOp):
                self._need(op.args[0], position)
            self._read(op.args[-1], self._open(op, position, op.args[-1]), ())

    def _can_inline(self, op: DefinedOp) -> bool:
        reads = self.reads[op.result]
        if op.result in self.needed:
            return False
        if isinstance(op, array.ConstantOp):
            return True
        if not all(group.has_room and len(path) < _LONGEST_PATH for group, path in reads):
            return False
        if isinstance(op, array.CheckOp):
            # Every element must be checked, and a view on the way could skip some.
            return [path for _, path in reads] == [()]
        if isinstance(op, _FREE) or self.costs[op.result] <= _CHEAP:
            return True
        return len(reads) <= 1 and not any(_repeats_elements(path) for _, path in reads)

    def _host(self, op: DefinedOp) -> Group | None:
        """A kernel that can write the value as one more result, before anything else reads it."""
        reads = self.reads[op.result]
        readers = sorted((group for group, _ in reads), key=lambda group: group.position)
        for group in readers[:1] + self.groups[-1:]:
            paths = {path for reader, path in reads if reader is group}
            fits = paths == {()} or (not paths and group.domain.shape == op.type.shape)
            early = all(group.position <= reader.position for reader in readers)
            early = early and group.position < self.needed.get(op.result, group.position + 1)
            if fits and early and group.has_room and group.domain.size == op.type.size:
                return group
        return None

    def _read_before_overwriting(self, op: DefinedOp) -> None:
        """To read a part of an array any later, each trip of a loop would have to copy it all."""
        source = underlying(op.args[0])
        if source in self.overwritten and op.type.size < array_type(source.type).size:
            if any(group.position > self.overwritten[source] for group, _ in self.reads[op.result]):
                self._need(op.result, self.overwritten[source])

    def _place_pointwise(self, op: DefinedOp, position: int) -> None:
        if isinstance(op, array.ViewOp | array.GatherOp):
            self._read_before_overwriting(op)
        if self._can_inline(op):
            for group, path in self.reads[op.result]:
                self._inline(op, group, path)
        else:
            host = self._host(op) or self._open(op, position, op.result)
            host.stored.append(op.result)
            self._inline(op, host, ())


def operand_path(op: DefinedOp, number: int, path: Path) -> Path:
    """The path to operand `number` of an op that is reached by `path`."""
    moves = isinstance(op, array.ViewOp) or (isinstance(op, array.GatherOp) and number == 0)
    broadcast = isinstance(op, array.MapOp) and array_type(op.args[number].type).size < op.type.size
    if broadcast and isinstance(op.args[number].owner, array.ConstantOp):
        return path
    return (*path, op) if moves or broadcast else path
