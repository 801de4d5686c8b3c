"""A design's C++ kernel. It has a scalar form, and a twin on vectors where each op has one."""

from collections.abc import Iterator, Sequence

from samebits.codegen.aie import layout
from samebits.codegen.aie.expressions import scalar_statements, scalar_type, vector_statements
from samebits.codegen.aie.folders import packaged
from samebits.codegen.aie.place import layout_of
from samebits.ir.dialects.aie import DesignOp, FunctionOp
from samebits.ir.types import BOOL, I32, I64, DType

_HEADER_NAMES = ("HEADER", "COUNT", "STAMP")
_GATE_NAMES = ("FAILED", "NO_FAILURE", "ROWS", "GATE_WORDS", "AMPLITUDE_WORDS")
_PLACES = ("GATES_AT", "LANES_AT", "ROWS_AT", "AMPLITUDES_AT")
_ENTRY = """\
extern "C" void {name}(int32_t *in, int32_t *out) {{
#ifdef HAS_VECTOR
  set_modes();
  run_vector(in, out);
#else
  run_scalar(in, out);
#endif
  out[STAMP] = in[STAMP];
}}
"""


def _constants(names: Sequence[str]) -> str:
    return "\n".join(f"constexpr int {name} = {getattr(layout, name)};" for name in names)


def _block(head: str, lines: Sequence[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in lines), "}"]


def _planes(pointer: str, dtypes: Sequence[DType], lanes: int) -> Iterator[list[str]]:
    """For each value, the addresses of its one or two words at `lane`."""
    for number in range(len(dtypes)):
        first, last = (layout.planes(dtypes[:k]) for k in (number, number + 1))
        yield [f"{pointer} + {layout.HEADER + k * lanes} + lane" for k in range(first, last)]


def _lane_loop(name: str, step: int, lines: Sequence[str]) -> str:
    loop = _block(f"for (int lane = 0; lane < in[COUNT]; lane += {step})", lines)
    return "\n".join(_block(f"static inline void {name}(const int32_t *in, int32_t *out)", loop))


def _scalar_map(function: FunctionOp) -> str:
    (operands, results), lanes = function.signature, layout_of(function).lanes
    body, names = scalar_statements(function.body)
    lines = []
    for number, (dtype, at) in enumerate(zip(operands, _planes("in", operands, lanes))):
        value = f"*({at[0]})" if len(at) == 1 else f"joined(*({at[0]}), *({at[1]}))"
        lines.append(f"const {scalar_type(dtype)} v{number} = {value};")
    lines += body
    for name, at in zip(names, _planes("out", results, lanes)):
        lines += [f"*({word}) = {value};" for word, value in zip(at, (name, f"{name} >> 32"))]
    return _lane_loop("run_scalar", 1, lines)


def _vector_map(function: FunctionOp) -> str | None:
    (operands, results), lanes = function.signature, layout_of(function).lanes
    if I64 in operands or not (statements := vector_statements(function.body)):
        return None
    lines = []
    for number, (dtype, (first,)) in enumerate(zip(operands, _planes("in", operands, lanes))):
        form = "Words v{} = load({})" if dtype == I32 else "Mask v{} = aie::neq(load({}), splat(0))"
        lines.append(f"const {form.format(number, first)};")
    lines += statements[0]
    forms = {
        BOOL: ["aie::select(splat(0), splat(1), {})"],
        I32: ["{}"],
        I64: ["low({})", "low({}, 32)"],
    }
    for name, dtype, at in zip(statements[1], results, _planes("out", results, lanes)):
        lines += [f"aie::store_v({a}, {form.format(name)});" for a, form in zip(at, forms[dtype])]
    return _lane_loop("run_vector", layout.VECTOR, lines)


def _row(word: str, flag: str, statements: tuple[list[str], list[str]]) -> str:
    lines, (re, im, fits) = statements
    arguments = ", ".join([*(f"{word} v{k}" for k in range(8)), f"{word} &re", f"{word} &im"])
    lines = [*lines, f"re = {re};", f"im = {im};", f"return {fits};"]
    return "\n".join(_block(f"static inline {flag} row({arguments})", lines))


def kernel_source(design: DesignOp) -> str:
    function = design.function
    if function.param("form") == "map":
        scalar, vector, rest = _scalar_map(function), _vector_map(function), []
    else:
        scalar = _row("int32_t", "bool", scalar_statements(function.body))
        statements = vector_statements(function.body)
        vector = statements and _row("Words", "Mask", statements)
        rest = [_constants((*_GATE_NAMES, *_PLACES)), packaged("gates.h")]
    twin = [f"#ifndef SAMEBITS_SCALAR\n#define HAS_VECTOR\n{vector}\n#endif"] if vector else []
    parts = [packaged("prelude.h"), _constants(_HEADER_NAMES), scalar, *twin, *rest]
    return "\n\n".join([*map(str.strip, parts), _ENTRY.format(name=design.param("name"))])
