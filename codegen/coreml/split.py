"""
The pass that turns the kernels' integer arithmetic into calls of float16 models.

What it leaves as `array.map` is the host's work, and `host_functions` names that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from samebits.codegen.coreml.arithmetic import Arithmetic, narrow_factors
from samebits.codegen.coreml.models import Models, models_of
from samebits.codegen.hosting import hosted_as, is_whole_kernel, positions_of
from samebits.ir.builder import IRBuilder, replace
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, LoopOp, ReduceKernelOp, SweepOp, yielded
from samebits.ir.errors import BuildError, TraceError, UnsupportedError
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.types import BOOLS, I32, I64, INTEGERS
from samebits.ir.value import Value
from samebits.passes.exact.cleanup import remove_dead_code
from samebits.passes.exact.simplify import known, made_by
from samebits.passes.exact.specialize import ROW_WORDS

RADIX = 32
LANES = 4096
# In radix 32, a digit is at most 16. So these many digits, or products of two, reach 2048.
LONGEST_SUM, DOT_TERMS = 128, 8
# The terms of a sum that a loop makes.
_LOOP_TERMS = 16
# Fewer terms than this are added one at a time.
_FEWEST_TERMS = 4
# The body that a sweep gains. From two amplitudes and eight words, it yields both new amplitudes.
PAIR = "pair"
_AMPLITUDE_WORDS = 4


def _terms_at_once(loop: LoopOp) -> int:
    """How many trips fill one model, if all that the loop does is to add to what it carries."""
    wrap, counts = IRBuilder(loop.body).wrap, set()
    for carried, result in zip(loop.body.args[1:], yielded(loop.body)):
        terms = made_by(wrap(result), "add") or []
        if len(others := [term for term in terms if term.handle is not carried]) != 1:
            return 1
        counts.add(DOT_TERMS if made_by(others[0], "mul") else _LOOP_TERMS)
    return min(counts, default=1)


def _unroll(loop: LoopOp) -> None:
    builder, factor = IRBuilder.ahead_of(loop), _terms_at_once(loop)
    count, *carried = map(builder.wrap, loop.args)
    if (trips := known(count)) is None or factor == 1 or any(op.regions for op in loop.body.ops):
        return

    def trip(into: IRBuilder, *arguments: Value) -> list[Value]:
        values: dict[SSAValue, SSAValue] = dict(zip(loop.body.args, (x.handle for x in arguments)))
        for op in list(loop.body.ops)[:-1]:
            into.insert(op.clone(values))
        return [into.wrap(values[value]) for value in yielded(loop.body)]

    if rounds := max(int(trips), 0) // factor:
        operands = [count.like(rounds), *carried]
        body = BodyBuilder([value.dtype for value in operands], loop.location)
        counter, *totals = body.args
        for offset in range(factor):
            totals = trip(body, counter * factor + offset, *totals)
        handles, types = [x.handle for x in operands], [x.type for x in carried]
        carried = builder.insert(LoopOp.make(handles, types, [body.finish(totals)]))
    for number in range(rounds * factor, int(trips)):
        carried = trip(builder, count.like(number), *carried)
    replace(loop, [value.handle for value in carried])


def _owned(value: Value, fn: str, block: Block) -> list[Value] | None:
    """Its operands, if `fn` makes it in this block for one use."""
    op = value.handle.owner
    is_owned = isinstance(op, MapOp) and op.parent is block and value.handle.has_one_use()
    return made_by(value, fn) if is_owned else None


def _sum(op: MapOp, arithmetic: Arithmetic) -> Value:
    """A whole tree of additions, with the products among its leaves."""
    assert op.parent is not None
    waiting, terms, products = [*map(arithmetic.builder.wrap, op.args)], [], []
    while waiting:
        term = waiting.pop()
        if parts := _owned(term, "add", op.parent):
            waiting += parts
        elif _owned(term, "mul", op.parent) and (factors := narrow_factors(term)):
            products.append(factors)
        else:
            terms.append(term)
    dtype = op.type.dtype
    while len(products) >= _FEWEST_TERMS:
        some, products = products[:DOT_TERMS], products[DOT_TERMS:]
        sides = [x for side in zip(*some) for x in _padded(side, DOT_TERMS)]
        terms.append(arithmetic.call("dot", sides, dtype))
    terms += [arithmetic.call("product", factors, dtype) for factors in products]
    while len(terms) >= _FEWEST_TERMS:
        some_terms, terms = _padded(terms[:_LOOP_TERMS], _LOOP_TERMS), terms[_LOOP_TERMS:]
        terms.append(arithmetic.call("sum", some_terms, dtype))
    return arithmetic.total(terms)


def _padded(values: Sequence[Value], count: int) -> list[Value]:
    return [*values, *[values[0].like(0)] * (count - len(values))]


def _split_block(block: Block, models: Models, positions: set[SSAValue]) -> None:
    """Users come first, so that a sum takes in its terms before they become calls."""
    for op in reversed(list(block.ops)):
        if isinstance(op, MapOp) and op.result.first_use is None:
            Rewriter.erase_op(op)
        elif isinstance(op, MapOp) and op.result not in positions:
            arithmetic = Arithmetic(IRBuilder.ahead_of(op), models)
            new = _sum(op, arithmetic) if op.fn == "add" else arithmetic.primitive(op)
            if new is not None:
                replace(op, [new.handle])


def _adds(combiner: Block) -> bool:
    op = yielded(combiner)[0].owner
    return isinstance(op, MapOp) and op.fn == "add" and set(op.args) == set(combiner.args)


def _split_kernel(kernel: GridOp, models: Models) -> None:
    regions = kernel.regions
    if isinstance(kernel, ReduceKernelOp) and _adds(regions[1].block):
        kernel.set_param("callee", models.name("sum", kernel.param("block")))
        regions = regions[:1]
    for loop in [op for op in kernel.walk(region_first=True) if isinstance(op, LoopOp)]:
        _unroll(loop)
    positions = positions_of(kernel)
    for region in regions:
        for block in list(region.block.walk_blocks()):
            _split_block(block, models, positions)
        remove_dead_code(region.block)


def _gather_products(pair: Block, models: Models) -> None:
    """All products of a word, or a constant, with a part of an amplitude become one matmul."""
    parts = pair.args[:_AMPLITUDE_WORDS]
    assert pair.first_op is not None
    builder = IRBuilder.ahead_of(pair.first_op)
    words: list[SSAValue] = [*pair.args[_AMPLITUDE_WORDS:]]
    found: dict[MapOp, tuple[int, int]] = {}
    for op in list(pair.ops):
        if isinstance(op, MapOp) and (factors := narrow_factors(builder.wrap(op.result))):
            for word, part in (factors, factors[::-1]):
                is_constant = isinstance(word.handle.owner, ConstantOp)
                if part.handle in parts and (word.handle in words or is_constant):
                    handle = builder.constant(known(word), word.dtype) if is_constant else word
                    words += [handle.handle] * (handle.handle not in words)
                    found[op] = words.index(handle.handle), parts.index(part.handle)
    if not found:
        return
    used = sorted({word for word, _ in found.values()})
    pairs = [k for word, part in found.values() for k in (used.index(word), len(used) + part)]
    operands = [*map(builder.wrap, (*(words[k] for k in used), *parts))]
    dtypes = [op.type.dtype for op in found]
    for op, product in zip(
        found, Arithmetic(builder, models).calls("gate", operands, dtypes, pairs)
    ):
        op.result.replace_all_uses_with(product.handle)


def _split_sweep(sweep: SweepOp, models: Models) -> None:
    row = sweep.bodies["row"]
    is_whole = all(dtype_of(x) in INTEGERS | BOOLS for op in row.walk() for x in op.results)
    if sweep.state.dtype != I32 or len(sweep.written) > 1 or not is_whole:
        raise UnsupportedError("coreml runs only q30 circuits, in integers", where=sweep.place)
    pair = BodyBuilder([I32] * 12, sweep.location)
    a, b, words = pair.args[:2], pair.args[2:4], pair.args[4:]
    new = [
        part.convert(I64)
        for own, other, order in zip((a, b), (b, a), ROW_WORDS)
        for part in pair.replay(row, [*own, *other, *(words[k] for k in order)])
    ]
    sweep.add_region(pair.finish(new))
    sweep.set_param("bodies", (*sweep.param("bodies"), PAIR))
    _gather_products(pair.block, models)
    remove_dead_code(pair.block)
    others = {op.result for op in pair.block.ops if isinstance(op, MapOp) and op.fn != "mul"}
    _split_block(pair.block, models, others)
    remove_dead_code(pair.block)


def host_functions(kernel: GridOp | SweepOp) -> set[str]:
    """The primitives that the host does in a kernel that has been split, but for positions."""
    if isinstance(kernel, SweepOp):
        return {op.fn for op in kernel.bodies[PAIR].ops if isinstance(op, MapOp)}
    regions = kernel.regions[: 1 if "callee" in kernel.properties else None]
    positions, ops = positions_of(kernel), (op for region in regions for op in region.walk())
    return {op.fn for op in ops if isinstance(op, MapOp) and op.result not in positions}


def device_kernels(module: ModuleOp) -> list[GridOp | SweepOp]:
    return [
        op
        for op in module.walk()
        if isinstance(op, SweepOp)
        or (isinstance(op, GridOp) and not hosted_as(op, is_whole_kernel))
    ]


@dataclass(frozen=True)
class SplitDigits(ModulePass):
    """
    Exact: digits add and multiply as their integers do, and wrapping sums may be regrouped.

    float16 holds each digit, product and partial sum, as long as none exceeds 2048. The pass
    proves that of each model's own ops, and fails if it cannot.
    """

    name = "coreml-digits"
    radix: int = RADIX
    lanes: int = LANES

    def __post_init__(self) -> None:
        if self.radix not in [1 << bits for bits in range(1, 17)]:
            raise TraceError(f"a radix is a power of two from 2 to 65536, got {self.radix!r}")

    def split(self, module: ModuleOp) -> None:
        models = Models(module, self.radix, self.lanes)
        for kernel in device_kernels(module):
            if isinstance(kernel, SweepOp):
                if PAIR not in kernel.bodies:
                    _split_sweep(kernel, models)
            elif not is_whole_kernel(kernel):
                raise UnsupportedError("coreml cannot run floats", where=kernel.place)
            elif "callee" not in kernel.properties:
                _split_kernel(kernel, models)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.split(op)
        for model in models_of(op).values():
            try:
                model.check()
            except VerifyException as error:
                raise BuildError(str(error), hint=f"use a radix of at most {RADIX}") from None
