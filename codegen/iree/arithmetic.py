"""Each primitive as MLIR, on scalars or on vectors."""

from collections.abc import Sequence

from samebits.codegen.iree.writer import Dispatch, type_name
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import BOOL, FLOATS, HALVES, SIGNED, DType, width

# IREE contracts a*b + c whatever its flags, unless the ops name their rounding.
EXPLICIT_ROUNDING = " to_nearest_even"
_ROUNDED = {"add": "addf", "sub": "subf", "mul": "mulf", "div": "divf"}

# For each primitive, its op on floats, on signed integers and on unsigned ones.
_OPS: dict[str, tuple[str, str, str]] = {
    "add": ("", "arith.addi", "arith.addi"),
    "sub": ("", "arith.subi", "arith.subi"),
    "mul": ("", "arith.muli", "arith.muli"),
    "fma": ("math.fma", "", ""),
    "sqrt": ("math.sqrt", "", ""),
    "neg": ("arith.negf", "", ""),
    "abs": ("math.absf", "", ""),
    "floor": ("math.floor", "", ""),
    "rint": ("math.roundeven", "", ""),
    "minimum": ("arith.minimumf", "arith.minsi", "arith.minui"),
    "maximum": ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    "quot": ("", "arith.divsi", "arith.divui"),
    "rem": ("", "arith.remsi", "arith.remui"),
    "mulhi": ("", "arith.mulsi_extended", "arith.mului_extended"),
    "and": ("", "arith.andi", "arith.andi"),
    "or": ("", "arith.ori", "arith.ori"),
    "xor": ("", "arith.xori", "arith.xori"),
    "shl": ("", "arith.shli", "arith.shli"),
    "shr": ("", "arith.shrsi", "arith.shrui"),
    "popcount": ("", "math.ctpop", "math.ctpop"),
    "eq": ("arith.cmpf oeq,", "arith.cmpi eq,", "arith.cmpi eq,"),
    "ne": ("arith.cmpf une,", "arith.cmpi ne,", "arith.cmpi ne,"),
    "lt": ("arith.cmpf olt,", "arith.cmpi slt,", "arith.cmpi ult,"),
    "le": ("arith.cmpf ole,", "arith.cmpi sle,", "arith.cmpi ule,"),
}


def _conversion(source: DType, result: DType) -> str:
    if source in HALVES or result in HALVES:
        raise UnsupportedError(f"IREE cannot convert {source} to {result} exactly")
    widens = source == BOOL or width(result) > width(source)
    if source in FLOATS and result in FLOATS:
        return "extf" if widens else "truncf"
    if source in FLOATS:
        return "fptosi" if result in SIGNED else "fptoui"
    if result in FLOATS:
        return "sitofp" if source in SIGNED else "uitofp"
    return ("extsi" if source in SIGNED else "extui") if widens else "trunci"


def primitive(
    writer: Dispatch, fn: str, args: Sequence[str], source: DType, result: DType, lanes: int
) -> str:
    """`source` is the type of the last operand."""
    kind, operands = type_name(source, lanes), ", ".join(args)
    if fn == "where":
        return writer.op(f"arith.select {operands} : {type_name(BOOL, lanes)}, {kind}")
    if fn in ("convert", "reinterpret"):
        if kind == type_name(result, lanes):
            return args[0]
        if result == BOOL:
            zero = writer.constant(0, source, lanes)
            return primitive(writer, "ne", [args[0], zero], source, result, lanes)
        op = "bitcast" if fn == "reinterpret" else _conversion(source, result)
        return writer.op(f"arith.{op} {operands} : {kind} to {type_name(result, lanes)}")
    if source in FLOATS and fn in _ROUNDED:
        return writer.op(f"arith.{_ROUNDED[fn]} {operands}{EXPLICIT_ROUNDING} : {kind}")
    if fn == "neg" and source not in FLOATS:
        return writer.op(f"arith.subi {writer.constant(0, source, lanes)}, {operands} : {kind}")
    op = _OPS.get(fn, ("",) * 3)[0 if source in FLOATS else 1 if source in SIGNED else 2]
    if not op:
        raise UnsupportedError(f"{fn} on {source} is not a primitive")
    if fn == "mulhi":
        high = writer.name()
        writer.line(f"{writer.name()}, {high} = {op} {operands} : {kind}")
        return high
    return writer.op(f"{op} {operands} : {kind}")
