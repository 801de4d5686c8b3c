"""Kernel bodies as C++ statements, one for each op."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from samebits.codegen.c_forms import C_FORMS
from samebits.codegen.kernels import NAME, Bindings
from samebits.ir.dialects.array import CheckOp, ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of, place_of
from samebits.ir.dialects.kernel import LoadOp, LoopOp, StoreOp, YieldOp, yielded
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import (
    BOOL,
    F32,
    FLOATS,
    HALVES,
    SIGNED,
    Data,
    DType,
    unsigned_like,
    width,
)

# For each primitive, its form in float32 and in float64. The _rn forms are never contracted.
_FLOAT_FORMS = {
    "add": ("__fadd_rn({}, {})", "__dadd_rn({}, {})"),
    "sub": ("__fsub_rn({}, {})", "__dsub_rn({}, {})"),
    "mul": ("__fmul_rn({}, {})", "__dmul_rn({}, {})"),
    "div": ("__fdiv_rn({}, {})", "__ddiv_rn({}, {})"),
    "fma": ("__fmaf_rn({}, {}, {})", "__fma_rn({}, {}, {})"),
    "sqrt": ("__fsqrt_rn({})", "__dsqrt_rn({})"),
    "neg": ("-{}", "-{}"),
    "abs": ("fabsf({})", "fabs({})"),
    "floor": ("floorf({})", "floor({})"),
    "rint": ("rintf({})", "rint({})"),
    "minimum": ("float_minimum({}, {})",) * 2,
    "maximum": ("float_maximum({}, {})",) * 2,
}


def c_type(dtype: DType) -> str:
    """The 16-bit floats are only moved, so they are integers."""
    if dtype == BOOL:
        return "bool"
    return f"{'f' if dtype in FLOATS else 'i' if dtype in SIGNED else 'u'}{width(dtype)}"


def _reinterpret(value: str, source: DType, result: DType) -> str:
    if source in FLOATS and result not in FLOATS:
        return f"{'__float_as_int' if source == F32 else '__double_as_longlong'}({value})"
    if result in FLOATS and source not in FLOATS:
        return f"{'__int_as_float' if result == F32 else '__longlong_as_double'}({value})"
    return value


def literal(value: Data) -> str:
    bits = unsigned_like(value.dtype)
    number = f"{int(value.view(bits)):#x}{'ull' if bits.itemsize == 8 else 'u'}"
    return _reinterpret(number, bits, value.dtype)


def _primitive(fn: str, args: Sequence[str], source: DType, result: DType) -> str:
    if source in FLOATS and fn in _FLOAT_FORMS:
        return _FLOAT_FORMS[fn][source != F32].format(*args)
    bits = width(source)
    if fn == "reinterpret":
        return _reinterpret(args[0], source, result)
    if fn == "popcount":
        return f"{'__popcll' if bits == 64 else '__popc'}((u{bits}){args[0]})"
    if fn == "mulhi" and bits == 64:
        return f"{'__mul64hi' if source in SIGNED else '__umul64hi'}({args[0]}, {args[1]})"
    if fn == "mulhi":
        wide = "i64" if source in SIGNED else "u64"
        return f"({wide}){args[0]} * {args[1]} >> {bits}"
    if fn not in C_FORMS or (fn == "convert" and {source, result} & HALVES):
        raise UnsupportedError(f"{fn} from {source} to {result} is not a CUDA primitive")
    return C_FORMS[fn].format(*args, u=f"u{max(bits, 32)}")


def signature(bindings: Bindings, scalars: Sequence[str], bounds: Sequence[int]) -> str:
    """`bounds` are the most threads of a block, and then perhaps the blocks that run together."""
    parameters = [
        f"{'' if k in bindings.written else 'const '}void* __restrict__ b{k}"
        for k in range(bindings.count)
    ]
    parameters += [f"i64 {name}" for name in scalars]
    head = f'extern "C" __global__ void __launch_bounds__({", ".join(map(str, bounds))})'
    return f"{head} {NAME}({', '.join(parameters)})"


class Statements:
    """Collects a function's lines. Loads, stores and checks need the kernel's `bindings`."""

    def __init__(self, bindings: Bindings | None = None):
        self.bindings = bindings
        self.lines: list[str] = []
        self.depth = 1
        self.names: dict[SSAValue, str] = {}
        self._count = 0

    def line(self, text: str) -> None:
        self.depth -= text.startswith("}")
        self.lines.append("  " * self.depth + text)
        self.depth += text.endswith("{")

    def new_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def variable(self, dtype: DType, value: str) -> str:
        name = self.new_name()
        self.line(f"{c_type(dtype)} {name} = {value};")
        return name

    def evaluate(self, block: Block, args: Sequence[str]) -> list[str]:
        self.names.update(zip(block.args, args))
        for op in block.ops:
            if not isinstance(op, YieldOp):
                self.run(op)
        return [self.names[value] for value in yielded(block)]

    def _define(self, value: SSAValue, text: str) -> str:
        self.names[value] = self.variable(dtype_of(value), text)
        return self.names[value]

    def run(self, op: Operation) -> None:
        args = [self.names[operand] for operand in op.operands]
        if isinstance(op, ConstantOp):
            self._define(op.result, literal(op.value))
        elif isinstance(op, MapOp):
            self._define(op.result, _primitive(op.fn, args, dtype_of(op.args[-1]), op.type.dtype))
        elif isinstance(op, LoopOp):
            self._loop(op, args)
        elif isinstance(op, LoadOp) and self.bindings:
            buffer, dtype = self.bindings.of_slot[op.slot], dtype_of(op.results[0])
            self._define(op.results[0], f"((const {c_type(dtype)}*)b{buffer})[{args[0]}]")
        elif isinstance(op, StoreOp) and self.bindings:
            pointer = f"(({c_type(dtype_of(op.args[1]))}*)b{self.bindings.of_slot[op.slot]})"
            for part, value in enumerate(args[1:]):
                index = f"{args[0]} * 2 + {part}" if len(args) == 3 else args[0]
                self.line(f"{pointer}[{index}] = {value};")
        elif isinstance(op, CheckOp) and self.bindings:
            status, at = f"((i64*)b{self.bindings.status})", 2 * self.bindings.checks.index(op)
            # In a loop, the first failure is the one to report.
            is_first = f"!{args[1]} && !{status}[{at}]"
            self.line(f"if ({is_first}) {status}[{at}] = 1, {status}[{at + 1}] = {args[0]};")
            self._define(op.result, f"{args[1]} ? {args[0]} : 0")
        else:
            message = f"{op.name} cannot appear in this kernel body"
            raise UnsupportedError(message, where=place_of(op.location))

    def _loop(self, op: LoopOp, args: list[str]) -> None:
        carried = [self._define(result, first) for result, first in zip(op.results, args[1:])]
        counter = self.variable(dtype_of(op.args[0]), "0")
        self.line(f"for (; {counter} < {args[0]}; {counter}++) {{")
        # Copies, so that carried values may trade places.
        copies = [self.variable(dtype_of(value), name) for value, name in zip(op.results, carried)]
        for name, following in zip(carried, self.evaluate(op.body, [counter, *copies])):
            self.line(f"{name} = {following};")
        self.line("}")
