"""A counted loop of elementwise ops and gathers as one kernel, with its state in registers."""

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from samebits.ir import control
from samebits.ir.builder import IRBuilder, new_block
from samebits.ir.dialects import array
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.control import LoopOp, ScanOp, handed_on
from samebits.ir.dialects.kernel import UNTIED, MapKernelOp
from samebits.ir.kernel_builder import BodyBuilder, index_type, zeros
from samebits.ir.types import COMPLEX, I64, INTEGERS, ArrayType
from samebits.ir.value import Value, call
from samebits.passes.exact.bodies import Elements, Parts
from samebits.passes.exact.grouping import MOST_BUFFERS, MOST_OPS, POINTWISE
from samebits.passes.exact.indexing import Counter, Index
from samebits.passes.exact.simplify import known

# A kernel cannot be interrupted. So a launch does about this many ops, a fraction of a second's
# work, but never so few trips that moving the state through memory would count.
_OPS_OF_A_LAUNCH = 1 << 32
_FEWEST_TRIPS = 1024
# Fewer points than this take as long, as they leave most of a vector idle.
_FEWEST_POINTS = 16


class _CannotFuse(Exception):
    pass


def _size(value: SSAValue) -> int:
    return array_type(value.type).size


class _Loop:
    """What a kernel needs to know of a loop. Its `points` are the elements of the state."""

    def __init__(self, op: LoopOp | ScanOp):
        self.op = op
        self.block: Block = op.blocks[0]
        *self.ops, _ = self.block.ops
        self.params = op.params
        self.carried = self.block.args[: op.carried]
        self.sliced = self.block.args[op.carried :][: self.params.get("sliced", 0)]
        self.following = handed_on(self.block)[: op.carried]
        self.rows = handed_on(self.block)[op.carried :]
        self.checks = [one.result for one in self.ops if isinstance(one, array.CheckOp)]
        self.tables = [one for one in self.ops if isinstance(one, array.TableOp)]
        self.points = max(map(_size, handed_on(self.block)), default=1)
        self.sizes = [_size(value) for one in (op, *self.ops) for value in one.results]
        self.sizes += map(_size, op.operands)

    @property
    def may_fuse(self) -> bool:
        buffers = len(self.op.operands) + len(self.op.results) + len(self.tables) + len(self.rows)
        return (
            all(isinstance(op, (*POINTWISE, array.TableOp)) for op in self.ops)
            and all(_size(value) in (1, self.points) for value in (*self.carried, *self.checks))
            and all(_size(row) == self.points for row in self.rows)
            and min(self.sizes, default=0) > 0
            and bool(self.op.results)
            and len(self.ops) <= MOST_OPS
            and buffers <= MOST_BUFFERS
        )

    def step_of(self, number: int) -> array.ConstantOp | None:
        """What each trip adds to a carried integer, if that is all that happens to it."""
        argument, op = self.carried[number], self.following[number].owner
        if isinstance(op, array.MapOp) and op.fn == "add" and op.type.dtype in INTEGERS:
            if op.args[0] is argument and isinstance(step := op.args[1].owner, array.ConstantOp):
                return step
        return None


class _Trip(Elements):
    """Finds a point's own state in `registers`, and the sliced operands at the trip's `row`."""

    def __init__(self, loop: _Loop, body: BodyBuilder, operands: dict[SSAValue, Value]):
        found = {value: known(x) for value, x in operands.items() if x.dtype not in COMPLEX}
        self.constants = {value: number for value, number in found.items() if number is not None}
        inputs = [value for value in operands if value not in self.constants]
        super().__init__({op for op in loop.ops if op not in loop.tables}, body, inputs)
        self.loop = loop
        self.slots.update((value, slot) for slot, value in enumerate(inputs))
        self.counters["point"] = body.args[0]
        self.point = Index.of(Counter("point", loop.points))
        self.registers: dict[SSAValue, Parts] = {}
        self.row = Index()

    def own(self, value: SSAValue) -> Index:
        return self.point if _size(value) > 1 else Index()

    def load(self, value: SSAValue, index: Index) -> Parts:
        if value in self.registers:
            if _size(value) > 1 and index != self.point:
                raise _CannotFuse
            return self.registers[value]
        if value in self.constants:
            return (self.body.constant(self.constants[value], dtype_of(value)),)
        if value in self.loop.sliced:
            index = index.plus(self.row, _size(value))
        return super().load(value, index)

    def position(self, index: Index) -> Value:
        # Views and gathers of computed values repeat their ops, which may grow without bound.
        if len(self.body.recorded) > 2 * MOST_OPS:
            raise _CannotFuse
        return super().position(index)


def _kernel(
    loop: _Loop, builder: IRBuilder, operands: Sequence[Value], trips: int, left: Sequence[Value]
) -> list[Value]:
    """
    Takes `trips` trips. The operands are the loop's, and then its stacks. So are the results.

    `left` may hold the number of trips that the whole loop has left. Then no more are taken, and
    that number is the last result.
    """
    body = BodyBuilder([index_type(*loop.sizes)], loop.op.location)
    own: dict[SSAValue, Value] = dict(zip(loop.block.args, operands))
    own |= {table.result: builder.apply(table.definition, **table.params) for table in loop.tables}
    trip, stacks = _Trip(loop, body, own), operands[len(loop.block.args) :]
    first_stack = len(trip.inputs)
    first_result = first_stack + len(stacks) + len(left)
    count, length = body.constant(trips, I64), loop.params.get("length", 0)
    remaining = body.constant(length, I64)
    if left:
        remaining = body.load(first_result - 1, body.args[0].like(0), I64)
        count = call("minimum", remaining, count)

    first = {value: trip.load(value, trip.own(value)) for value in loop.carried}
    # A counter that is computed, not carried, is known to be the same at every point.
    steps = {value: step for k, value in enumerate(loop.carried) if (step := loop.step_of(k))}
    kept = {value: new for value, new in zip(loop.carried, loop.following) if value not in steps}

    def state(done: Value, parts: Sequence[Value]) -> dict[SSAValue, Parts]:
        unused = iter(parts)
        values: dict[SSAValue, Parts] = {v: tuple(next(unused) for _ in first[v]) for v in kept}
        for value, step in steps.items():
            (start,) = first[value]
            values[value] = (start + done.convert(start.dtype) * start.like(step.value),)
        return values

    def take_trip(done: Value, *parts: Value) -> list[Value]:
        trip.registers = state(done, parts)
        if loop.sliced or loop.rows:
            row = remaining - done - 1 if loop.params["reverse"] else length - remaining + done
            trip.row = trip.opaque(row, length)
        for check in loop.checks:
            trip.at(check, trip.own(check))
        for slot, value in enumerate(loop.rows, first_result + len(loop.carried)):
            element = trip.at(value, trip.point)
            body.store(slot, trip.address(trip.point.plus(trip.row, loop.points)), *element)
        return [part for value in kept.values() for part in trip.at(value, trip.own(value))]

    last = state(count, body.loop(count, [part for v in kept for part in first[v]], take_trip))
    for slot, value in enumerate(loop.carried, first_result):
        body.store(slot, trip.address(trip.own(value)), *last[value])
    if left:
        body.store(first_result + len(loop.op.results), body.args[0].like(0), remaining - count)

    whole = {k: value for k, value in enumerate(loop.carried) if _size(value) == loop.points}
    read = [trip.slots[value] for value in whole.values() if value in trip.slots]
    tied = range(first_stack, first_stack + len(stacks))
    kernel = MapKernelOp.make(
        [value.handle for value in (*map(own.__getitem__, trip.inputs), *stacks, *left)],
        [value.type for value in (*operands[: len(loop.carried)], *stacks, *left)],
        [body.finish()],
        extents=(loop.points,),
        scalars=tuple(trip.scalars),
        ties=(*[UNTIED] * len(loop.carried), *tied, *[UNTIED] * len(left)),
        # A hint that each point is one long chain of ops, each of which waits for the last.
        latency_bound=1,
        in_step=(*read, *(first_result + k for k in whole)),
    )
    return builder.insert(kernel)


def _launch_again(
    loop: _Loop, outer: IRBuilder, operands: Sequence[Value], types: Sequence[ArrayType], trips: int
) -> list[Value]:
    """A loop around the kernel, which carries the stacks too, and the count of trips left."""
    carried, shift = len(loop.carried), trips.bit_length() - 1
    inner = IRBuilder(
        new_block([*types, control.COUNT, *(value.type for value in operands[carried:])]),
        loc=loop.op.location,
    )
    arguments = [inner.wrap(argument) for argument in inner.block.args]
    left, rest = arguments[len(types)], arguments[len(types) + 1 :]
    own = [*arguments[:carried], *rest, *arguments[carried : len(types)]]
    body = inner.close(_kernel(loop, inner, own, trips, [left]))

    def with_count(count: Value) -> list[Value]:
        stacks = [zeros(outer, array) for array in types[carried:]]
        return [*operands[:carried], *stacks, count, *operands[carried:]]

    if isinstance(loop.op, LoopOp):
        count = call("maximum", outer.wrap(loop.op.args[0]), 0)
        launches = (count - 1 >> shift) + 1
        return outer.control(control.LOOP, [launches, *with_count(count)], [body])[:-1]
    length = loop.params["length"]
    params = {"carried": len(types) + 1, "sliced": 0, "length": -(-length // trips), "reverse": 0}
    first = with_count(outer.constant(length, I64))
    return outer.control(control.SCAN, first, [body], **params)[:-1]


def fuse_loop(op: LoopOp | ScanOp) -> list[Value] | None:
    """The results of a kernel that is put ahead of the loop, if the loop can be one."""
    loop = _Loop(op)
    if not loop.may_fuse or loop.params.get("length") == 0:
        return None
    # Ops go to a block of their own, which is dropped if the attempt fails.
    outer = IRBuilder(Block(), loc=op.location)
    operands = [outer.wrap(operand) for operand in op.args[op.steering :]]
    types = [array_type(kind) for kind in op.result_types]
    work = max(loop.points, _FEWEST_POINTS) * (len(loop.ops) + 1)
    trips = max(_FEWEST_TRIPS, 1 << (_OPS_OF_A_LAUNCH // work).bit_length() >> 1)
    try:
        if (length := loop.params.get("length", trips + 1)) <= trips:
            stacks = [zeros(outer, array) for array in types[op.carried :]]
            results = _kernel(loop, outer, operands + stacks, length, [])
        else:
            results = _launch_again(loop, outer, operands, types, trips)
    except _CannotFuse:
        return None
    Rewriter.inline_block(outer.block, InsertPoint.before(op))
    return results
