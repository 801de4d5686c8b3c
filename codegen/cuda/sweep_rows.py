"""A sweep's regions as C++."""

from pathlib import Path
from string import Template
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from samebits.codegen.cuda.expressions import Statements, c_type
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import SweepOp, yielded
from samebits.ir.types import I32, I64


class SplitRow(NamedTuple):
    """
    A struct whose `prepare` computes all that depends on the words alone, as `length` constants of
    8 bytes. Its `run`, and its `twin` if it has one, take two amplitudes and those constants.
    The twin may run only below its `reach`.
    """

    text: str
    length: int
    has_twin: bool


def _widened(value: SSAValue) -> SSAValue | None:
    """The int32 that this int64 was converted from."""
    op = value.owner
    if isinstance(op, MapOp) and op.fn == "convert" and op.type.dtype == I64:
        return op.args[0] if dtype_of(op.args[0]) == I32 else None
    return None


def _short_shift(op: MapOp) -> int | None:
    count = op.args[1].owner
    if op.type.dtype == I64 and isinstance(count, ConstantOp) and 0 < count.value < 32:
        return int(count.value)
    return None


class _Code(Statements):
    """Spells two ops in the ways of `sweep_common.cuh`, for which NVRTC finds better code."""

    def run(self, op: Operation) -> None:
        if isinstance(op, MapOp) and op.fn == "mul" and all(map(_widened, op.args)):
            factors = ", ".join(self.names[_widened(arg) or arg] for arg in op.args)
            self.names[op.result] = self.variable(I64, f"wide_product({factors})")
        elif isinstance(op, MapOp) and op.fn == "shr" and (places := _short_shift(op)):
            text = f"shifted<{places}>({self.names[op.args[0]]})"
            self.names[op.result] = self.variable(I64, text)
        else:
            super().run(op)


def amplitude_bytes_of(op: SweepOp) -> int:
    """In registers and in shared memory."""
    return 2 * dtype_of(yielded(op.bodies["enter"])[0]).itemsize


def function(name: str, block: Block) -> str:
    """A struct, so that templates can take the function as an argument."""
    code = _Code()
    inputs = [f"x{k}" for k in range(len(block.args))]
    for k, result in enumerate(code.evaluate(block, inputs)):
        code.line(f"y{k} = {result};")
    parameters = [f"{c_type(dtype_of(arg))} {x}" for arg, x in zip(block.args, inputs)]
    parameters += [f"{c_type(dtype_of(value))}& y{k}" for k, value in enumerate(yielded(block))]
    head = f"struct {name} {{ static INLINE void run({', '.join(parameters)}) {{"
    return "\n".join([head, *code.lines, "} };"])


def opening(op: SweepOp) -> str:
    """The types and functions that every sweep kernel starts with."""
    work = dtype_of(yielded(op.bodies["enter"])[0])
    return Template(Path(__file__).with_name("sweep_common.cuh").read_text()).substitute(
        word=c_type(op.state.dtype),
        work=c_type(work),
        conversions="\n".join(function(name, op.bodies[name]) for name in ("enter", "leave")),
    )


class _Part(_Code):
    """The statements of only some of a block's ops."""

    def __init__(self, ops: set[Operation], given: dict[SSAValue, str]):
        super().__init__()
        self._ops = ops
        self.names.update(given)

    def write(self, block: Block) -> None:
        for op in block.ops:
            if op in self._ops:
                self.run(op)


def _is_free(op: Operation) -> bool:
    """An instruction does this to its operand at no cost."""
    if not isinstance(op, MapOp):
        return isinstance(op, ConstantOp)
    return op.fn == "neg" or _widened(op.result) is not None


def _split(block: Block) -> tuple[set[Operation], set[Operation], list[SSAValue]]:
    """The ops that need only words, those done for each amplitude, and the values between them."""
    early: set[Operation] = set()
    known: set[SSAValue] = {*block.args[4:]}
    for op in block.ops:
        if isinstance(op, MapOp | ConstantOp) and known.issuperset(op.operands):
            early.add(op)
            known.update(op.results)
    late: set[Operation] = set()
    between: dict[SSAValue, None] = {}
    waiting = list(yielded(block))
    while waiting:
        owner = (value := waiting.pop()).owner
        if value in known and not (isinstance(owner, Operation) and _is_free(owner)):
            between[value] = None
        elif isinstance(owner, Operation) and owner not in late:
            late.add(owner)
            waiting += [operand for inner in owner.walk() for operand in inner.operands]
    return early, late, list(between)


def split_row(name: str, row: Block, twin: Block | None) -> SplitRow:
    fields: list[tuple[int, str]] = []
    preparing, methods = [], []
    for method, block in {"run": row, **({} if twin is None else {"twin": twin})}.items():
        early, late, between = _split(block)
        members = {value: f"{method}{k}" for k, value in enumerate(between)}
        fields += [
            (dtype_of(v).itemsize, f"{c_type(dtype_of(v))} {m};") for v, m in members.items()
        ]

        code = _Part(early, dict(zip(block.args[4:], ("w0", "w1", "w2", "w3"))))
        code.write(block)
        stores = [f"  k.{member} = {code.names[value]};" for value, member in members.items()]
        preparing += ["{", *code.lines, *stores, "}"]

        given: dict[SSAValue, str] = dict(
            zip(block.args, ("own.re", "own.im", "other.re", "other.im"))
        )
        code = _Part(late, {**{v: f"k.{member}" for v, member in members.items()}, **given})
        code.write(block)
        methods += [
            f"static INLINE Amplitude {method}(Amplitude own, Amplitude other, const u64* at) {{",
            "  const Words& k = *(const Words*)at;",
            *code.lines,
            f"  return {{{', '.join(code.names[value] for value in yielded(block)[:2])}}};",
            "}",
        ]
        for reach in yielded(block)[2:]:
            member = f"((const Words*)at)->{members[reach]}"
            methods.append(f"static INLINE u32 reach(const u64* at) {{ return {member}; }}")
    lines = [
        f"struct {name} {{",
        f"struct Words {{ {' '.join(field for _, field in sorted(fields, reverse=True))} }};",
        "static INLINE void prepare(word w0, word w1, word w2, word w3, u64* at) {",
        "Words& k = *(Words*)at;",
        *preparing,
        "}",
        *methods,
        "};",
    ]
    return SplitRow("\n".join(lines), -(-sum(size for size, _ in fields) // 8), twin is not None)
