"""A function's ops as C++ statements: on one lane, and with the AIE API on sixteen."""

from xdsl.ir import Block, SSAValue

from samebits.codegen.c_forms import C_FORMS
from samebits.ir.dialects.array import ConstantOp, MapOp
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import yielded
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import BOOL, I32, I64, SIGNED, DType, width

_SCALAR = C_FORMS | {
    "mulhi": "high_half({0}, {1})",
    "popcount": "set_bits((uint{bits}_t){0})",
    "reinterpret": "{0}",
}
_VECTOR_TYPES = {BOOL: "Mask", I32: "Words", I64: "Wide"}
# By the type of the last operand. Sums wrap, as no saturation is set.
_VECTOR = {
    BOOL: {"and": "{0} & {1}", "or": "{0} | {1}", "xor": "differs({0}, {1})"},
    I32: {
        "add": "aie::add({0}, {1})",
        "sub": "aie::sub({0}, {1})",
        "mul": "low(aie::mul({0}, {1}))",
        "neg": "aie::sub(splat(0), {0})",
        "minimum": "aie::min({0}, {1})",
        "maximum": "aie::max({0}, {1})",
        "and": "aie::bit_and({0}, {1})",
        "or": "aie::bit_or({0}, {1})",
        "xor": "aie::bit_xor({0}, {1})",
        "eq": "aie::eq({0}, {1})",
        "ne": "aie::neq({0}, {1})",
        "lt": "aie::lt({0}, {1})",
        "le": "aie::ge({1}, {0})",
        "where": "aie::select({2}, {1}, {0})",
    },
    I64: {"add": "aie::add({0}, {1})", "sub": "aie::sub({0}, {1})", "eq": "same({0}, {1})"},
}
_VECTOR_CONVERSIONS = {
    (I32, I64): "widen({})",
    (I64, I32): "low({})",
    (BOOL, I32): "aie::select(splat(0), splat(1), {})",
}
# Those by which `shifted` in the prelude is exact.
_WIDE_SHIFTS = range(16, 33)


def scalar_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else f"{'' if dtype in SIGNED else 'u'}int{width(dtype)}_t"


def _constant(value: SSAValue) -> int | None:
    return int(value.owner.value) if isinstance(value.owner, ConstantOp) else None


def _names(block: Block) -> dict[SSAValue, str]:
    values = (*block.args, *(result for op in block.ops for result in op.results))
    return {value: f"v{number}" for number, value in enumerate(values)}


def scalar_statements(block: Block) -> tuple[list[str], list[str]]:
    """The lines, and the names of the results. The arguments are v0, v1 and so on."""
    names, lines = _names(block), []
    for op in list(block.ops)[:-1]:
        if isinstance(op, ConstantOp):
            text = f"{int(op.value) % (1 << 8 * op.type.dtype.itemsize):#x}u"
        elif isinstance(op, MapOp) and op.fn in _SCALAR:
            bits, args = 8 * dtype_of(op.args[-1]).itemsize, (names[arg] for arg in op.args)
            text = _SCALAR[op.fn].format(*args, u=f"uint{max(bits, 32)}_t", bits=bits)
        else:
            raise UnsupportedError(f"aie cannot run {getattr(op, 'fn', op.name)} in a kernel")
        lines.append(f"const {scalar_type(op.type.dtype)} {names[op.result]} = {text};")
    return lines, [names[value] for value in yielded(block)]


def _as_words(value: SSAValue, names: dict[SSAValue, str]) -> str | None:
    """An int64 as a vector of words, if it is known to fit."""
    op, number = value.owner, _constant(value)
    if isinstance(op, MapOp) and op.fn == "convert" and dtype_of(op.args[0]) == I32:
        return names[op.args[0]]
    return f"splat({number})" if number is not None and -(2**31) <= number < 2**31 else None


def _vector_form(op: ConstantOp | MapOp, names: dict[SSAValue, str]) -> str | None:
    dtype, args = op.type.dtype, [names[arg] for arg in op.args]
    if isinstance(op, ConstantOp):
        if dtype == BOOL:
            return f"Mask({str(bool(op.value)).lower()})"
        words = _as_words(op.result, names)
        return words if dtype == I32 or words is None else f"widen({words})"
    source, count = dtype_of(op.args[-1]), _constant(op.args[-1])
    if op.fn == "convert":
        form = _VECTOR_CONVERSIONS.get((source, dtype))
    elif (op.fn, source) == ("mul", I64):
        left, right = (_as_words(arg, names) for arg in op.args)
        return left and right and f"aie::mul({left}, {right})"
    elif op.fn == "shr" and count is not None and (source == I32 or count in _WIDE_SHIFTS):
        form = f"shifted({{0}}, {count})"
    else:
        form = _VECTOR[source].get(op.fn)
    return form and form.format(*args)


def vector_statements(block: Block) -> tuple[list[str], list[str]] | None:
    """Like `scalar_statements`, unless an op has no exact form on vectors."""
    names, lines = _names(block), []
    if any(dtype_of(value) not in _VECTOR_TYPES for value in names):
        return None
    for op in block.ops:
        if isinstance(op, ConstantOp | MapOp):
            if (text := _vector_form(op, names)) is None:
                return None
            lines.append(f"const {_VECTOR_TYPES[op.type.dtype]} {names[op.result]} = {text};")
    return lines, [names[value] for value in yielded(block)]
