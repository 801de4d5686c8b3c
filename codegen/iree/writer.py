"""Writes the MLIR text of one dispatch: constants, index arithmetic, loops and memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from samebits.codegen.iree import portions
from samebits.codegen.iree.processors import Processor
from samebits.codegen.kernels import NAME
from samebits.ir.types import BOOL, FLOATS, DType, signed_like, unsigned_like, width

# An SSA name of type index, or a number.
Index: TypeAlias = str | int

# IREE flushes subnormals before each dispatch, and restores the caller's mode after it.
_RESET_X86 = """\
%mode = llvm.mlir.constant(8064 : i32) : i32
%one_slot = llvm.mlir.constant(1 : i64) : i64
%mode_slot = llvm.alloca %one_slot x i32 : (i64) -> !llvm.ptr
llvm.store %mode, %mode_slot : i32, !llvm.ptr
llvm.inline_asm has_side_effects "ldmxcsr ($0)", "r,~{memory}" %mode_slot : (!llvm.ptr) -> ()"""
_RESET_ARM = 'llvm.inline_asm has_side_effects "msr fpcr, xzr", "~{memory}" : () -> ()'
_NO_PIPELINE = "#iree_codegen.translation_info<pipeline = #iree_codegen.no_pipeline>"


def reset_float_mode(processor: Processor) -> str:
    return _RESET_X86 if processor.is_x86 else _RESET_ARM


@cache
def type_name(dtype: DType, lanes: int = 0) -> str:
    """A scalar's type, or a vector's. The 16-bit floats are only moved, so they are integers."""
    element = "i1" if dtype == BOOL else f"{'f' if dtype in FLOATS else 'i'}{width(dtype)}"
    return f"vector<{lanes}x{element}>" if lanes else element


def _literal(value: Any, dtype: DType) -> str:
    scalar = np.asarray(value, dtype)
    if dtype == BOOL:
        return "true" if scalar else "false"
    if dtype in FLOATS:
        return f"0x{int(scalar.view(unsigned_like(dtype))):0{2 * dtype.itemsize}X}"
    return str(int(scalar.view(signed_like(dtype))))


@dataclass
class Loop:
    """Set `following` inside the loop, and read `results` after it."""

    counter: str
    carried: list[str]
    results: list[str]
    following: list[str] = field(default_factory=list)


class Dispatch:
    """A dispatch's arguments are `buffers` bindings, then `scalars` int64."""

    translation = _NO_PIPELINE
    # From %count, the number of workgroups along each axis.
    workgroups: Sequence[str] = ("stream.return %count, %one, %one : index, index, index",)
    opening: Sequence[str] = ()
    ample = 1 << 56
    # Whether the last argument is a portion, which the kernel gets too, or only a number of groups.
    has_portions = False

    def __init__(self, buffers: int, scalars: int):
        self.buffers = buffers
        self._prologue: dict[str, str] = {}
        self._lines: list[str] = []
        self._names = 0
        self._depth = 0
        self.scalars = [self.op(f"arith.index_cast %s{k} : i64 to index") for k in range(scalars)]

    def name(self) -> str:
        self._names += 1
        return f"%{self._names}"

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def op(self, text: str) -> str:
        name = self.name()
        self.line(f"{name} = {text}")
        return name

    def hoisted(self, text: str) -> str:
        """An op at the top of the function, made once."""
        if text not in self._prologue:
            self._prologue[text] = self.name()
        return self._prologue[text]

    def index(self, value: Index) -> str:
        return value if isinstance(value, str) else self.hoisted(f"arith.constant {value} : index")

    def constant(self, value: Any, dtype: DType, lanes: int = 0) -> str:
        """With `lanes`, `value` is one for all of them or a list."""
        if isinstance(value, list):
            literal = f"[{', '.join(_literal(item, dtype) for item in value)}]"
        else:
            literal = _literal(value, dtype)
        if lanes:
            return self.hoisted(f"arith.constant dense<{literal}> : {type_name(dtype, lanes)}")
        suffix = "" if dtype == BOOL else f" : {type_name(dtype)}"
        return self.hoisted(f"arith.constant {literal}{suffix}")

    def arith(self, op: str, first: Index, *others: Index) -> str:
        result = self.index(first)
        for other in others:
            result = self.op(f"arith.{op} {result}, {self.index(other)} : index")
        return result

    def linear(self, start: Index, *terms: tuple[Index, int]) -> str:
        """`start`, plus each index times its stride."""
        return self.arith("addi", start, *(self.arith("muli", *term) for term in terms))

    def compare(self, predicate: str, a: Index, b: Index) -> str:
        return self.op(f"arith.cmpi {predicate}, {self.index(a)}, {self.index(b)} : index")

    def ceil_div(self, a: Index, b: int) -> str:
        return self.arith("divui", self.arith("addi", a, b - 1), b)

    def to_index(self, value: str, dtype: DType) -> str:
        return self.op(f"arith.index_cast {value} : {type_name(dtype)} to index")

    def from_index(self, value: Index, dtype: DType) -> str:
        return self.op(f"arith.index_cast {self.index(value)} : index to {type_name(dtype)}")

    def splat(self, value: str, dtype: DType, lanes: int) -> str:
        return self.op(
            f"vector.broadcast {value} : {type_name(dtype)} to {type_name(dtype, lanes)}"
        )

    def shuffle(self, a: str, b: str, picks: Sequence[int], vector: str) -> str:
        return self.op(f"vector.shuffle {a}, {b} {list(picks)} : {vector}, {vector}")

    def group_id(self) -> str:
        return self.hoisted("stream.dispatch.workgroup.id[0] : index")

    def memory(self, buffer: int, dtype: DType) -> "Memory":
        """A binding as an array. Its length is never read, so it is given as one that is ample."""
        memref = f"memref<?x{type_name(dtype)}>"
        start, length = self.index(0), self.index(self.ample)
        subspan = f"stream.binding.subspan %b{buffer}[{start}] : !stream.binding"
        return Memory(self, self.hoisted(f"{subspan} -> {memref}{{{length}}}"), memref, dtype)

    def stack(self, length: int, dtype: DType) -> "Memory":
        """IREE refuses more than 32 KB of these. Larger scratch comes as a binding."""
        memref = f"memref<{length}x{type_name(dtype)}>"
        return Memory(
            self, self.hoisted(f"memref.alloca() alignment = 64 : {memref}"), memref, dtype
        )

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(opening + " {")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(
        self, start: Index, stop: Index, step: Index = 1, carried: Sequence[tuple[str, str]] = ()
    ) -> Iterator[Loop]:
        """`carried` holds the name and the type of each first value."""
        loop = Loop(self.name(), [self.name() for _ in carried], [self.name() for _ in carried])
        types = ", ".join(kind for _, kind in carried)
        head = f"scf.for {loop.counter} = {self.index(start)} to {self.index(stop)}"
        head += f" step {self.index(step)}"
        if carried:
            pairs = ", ".join(
                f"{name} = {first}" for name, (first, _) in zip(loop.carried, carried)
            )
            head = f"{', '.join(loop.results)} = {head} iter_args({pairs}) -> ({types})"
        with self.block(head):
            yield loop
            if carried:
                self.line(f"scf.yield {', '.join(loop.following)} : {types}")

    def finish(self, written: set[int]) -> str:
        """The executable, and a function that dispatches it in place on the caller's buffers."""
        buffers, scalars = range(self.buffers), [f"%s{k}" for k in range(len(self.scalars))]
        scalar_args = [f"{scalar}: i64" for scalar in scalars]
        counting, passed = ["%count = arith.index_cast %groups : i64 to index"], scalars
        if self.has_portions:
            passed = [*scalars, "%groups"]
            counting = [
                f"%mask = arith.constant {(1 << portions.GROUP_BITS) - 1} : i64",
                "%masked = arith.andi %groups, %mask : i64",
                "%count = arith.index_cast %masked : i64 to index",
            ]
        bindings = [f"%b{k}: !stream.binding" for k in buffers]
        prologue = [f"{name} = {text}" for text, name in self._prologue.items()]
        body = [*self.opening, *prologue, *self._lines, "return"]
        tensors = [f"tensor<?xi8>{{%n{k}}}" for k in buffers]
        outputs = sorted(written)
        call = [
            *counting,
            *(f"%n{k} = hal.buffer.length<%b{k} : !hal.buffer> : index" for k in buffers),
            *(f"%t{k} = hal.tensor.import %b{k} : !hal.buffer -> {tensors[k]}" for k in buffers),
            f"{', '.join(f'%r{k}' for k in outputs)} = flow.dispatch @{NAME}_code::@{NAME}[%count]"
            f"({', '.join([*(f'%t{k}' for k in buffers), *passed])})"
            f" : ({', '.join([*tensors, *('i64' for _ in passed)])})"
            f" -> ({', '.join(f'%t{k}{{%n{k}}}' for k in outputs)})",
            *(f"%e{k} = hal.tensor.export %r{k} : {tensors[k]} -> !hal.buffer" for k in outputs),
            *(f"util.optimization_barrier %e{k} : !hal.buffer" for k in outputs),
            "util.return",
        ]
        own = [*bindings, *(f"{scalar}: i64" for scalar in passed)]
        arguments = [*(f"%b{k}: !hal.buffer" for k in buffers), *scalar_args, "%groups: i64"]
        return "\n".join(
            [
                f"stream.executable private @{NAME}_code {{",
                f"  stream.executable.export public @{NAME} workgroups(%count: index)"
                " -> (index, index, index) {",
                "    %one = arith.constant 1 : index",
                *("    " + line for line in self.workgroups),
                "  }",
                "  builtin.module {",
                f"    func.func @{NAME}({', '.join(own)})"
                f" attributes {{translation_info = {self.translation}}} {{",
                *("      " + line for line in body),
                "    }\n  }\n}",
                f"util.func public @{NAME}({', '.join(arguments)}) attributes {{iree.abi.stub}} {{",
                *("  " + line for line in call),
                "}",
            ]
        )


class Writer(Dispatch):
    """A dispatch for a CPU."""

    has_portions = True

    def __init__(self, processor: Processor, buffers: int, scalars: int):
        super().__init__(buffers, scalars)
        self.processor = processor
        self.opening = reset_float_mode(processor).splitlines()

    def share(self, items: Index) -> tuple[str, str]:
        """This workgroup's range of the items. The driver chooses the portion and the groups."""
        portion = self.hoisted("arith.index_cast %groups : i64 to index")
        before = self.arith("shrui", portion, portions.BEFORE)
        before = self.arith("andi", before, 2 * portions.WHOLE - 1)
        until = self.arith("subi", portions.WHOLE, self.arith("shrui", portion, portions.AFTER))
        start, stop = (
            self.arith("shrui", self.arith("muli", position, items), portions.POSITION_BITS)
            for position in (before, until)
        )
        length = self.arith("subi", stop, start)
        count = self.hoisted("stream.dispatch.workgroup.count[0] : index")
        first, last = (
            self.arith("addi", start, self.arith("divui", self.arith("muli", k, length), count))
            for k in (self.group_id(), self.arith("addi", self.group_id(), 1))
        )
        return first, last


@dataclass(frozen=True)
class Memory:
    """Loads and stores. Without `lanes`, they are of one element."""

    writer: Dispatch
    name: str
    memref: str
    dtype: DType

    def at(self, index: Index) -> str:
        return f"{self.name}[{self.writer.index(index)}]"

    def load(self, index: Index, lanes: int = 0, mask: str | None = None) -> str:
        vector = type_name(self.dtype, lanes)
        if not lanes:
            return self.writer.op(f"memref.load {self.at(index)} : {self.memref}")
        if mask is None:
            return self.writer.op(f"vector.load {self.at(index)} : {self.memref}, {vector}")
        zeros = self.writer.constant(0, self.dtype, lanes)
        types = f"{self.memref}, {type_name(BOOL, lanes)}, {vector} into {vector}"
        return self.writer.op(f"vector.maskedload {self.at(index)}, {mask}, {zeros} : {types}")

    def store(self, value: str, index: Index, lanes: int = 0, mask: str | None = None) -> None:
        vector = type_name(self.dtype, lanes)
        if not lanes:
            self.writer.line(f"memref.store {value}, {self.at(index)} : {self.memref}")
        elif mask is None:
            self.writer.line(f"vector.store {value}, {self.at(index)} : {self.memref}, {vector}")
        else:
            types = f"{self.memref}, {type_name(BOOL, lanes)}, {vector}"
            self.writer.line(f"vector.maskedstore {self.at(index)}, {mask}, {value} : {types}")

    def prefetch(self, index: Index, level: int = 1) -> None:
        """Asks the cache of that level for an element. The index may lie outside the buffer."""
        how = f"read, locality<{4 - level}>, data"
        self.writer.line(f"memref.prefetch {self.at(index)}, {how} : {self.memref}")

    def _count_mask(self, count: str, lanes: int) -> str:
        return self.writer.op(f"vector.create_mask {count} : {type_name(BOOL, lanes)}")

    def load_first(self, count: str, index: Index, lanes: int) -> str:
        """The first `count` lanes, and zeros after them. Masks are slow, so they get a branch."""
        writer, vector, result = self.writer, type_name(self.dtype, lanes), self.writer.name()
        with writer.block(f"{result} = scf.if {writer.compare('sge', count, lanes)} -> ({vector})"):
            writer.line(f"scf.yield {self.load(index, lanes)} : {vector}")
        with writer.block("else"):
            masked = self.load(index, lanes, self._count_mask(count, lanes))
            writer.line(f"scf.yield {masked} : {vector}")
        return result

    def store_first(self, count: str, value: str, index: Index, lanes: int) -> None:
        with self.writer.block(f"scf.if {self.writer.compare('sge', count, lanes)}"):
            self.store(value, index, lanes)
        with self.writer.block("else"):
            self.store(value, index, lanes, self._count_mask(count, lanes))
