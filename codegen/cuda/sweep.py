"""`kernel.sweep` for CUDA: the op's regions as functions, in front of `sweep.cuh`."""

from pathlib import Path
from string import Template

from xdsl.ir import Block

from samebits.codegen.cuda.expressions import Statements, c_type
from samebits.codegen.cuda.sweep_table import REGISTER_QUBITS, encode, overlap_routines, routines
from samebits.codegen.kernels import NAME, TILE_POSITION_BITS, Grid, SweepCode
from samebits.codegen.sweep_plans import batch_scalars, kernel_plan
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import AdjointOp, SweepOp, yielded

# Two blocks with tiles of this size fill a multiprocessor's registers.
_TILE_BYTES = 1 << 16


def _function(name: str, block: Block) -> str:
    """A struct, so that templates can take the function as an argument."""
    code = Statements()
    inputs = [f"x{k}" for k in range(len(block.args))]
    for k, result in enumerate(code.evaluate(block, inputs)):
        code.line(f"y{k} = {result};")
    parameters = [f"{c_type(dtype_of(arg))} {x}" for arg, x in zip(block.args, inputs)]
    parameters += [f"{c_type(dtype_of(value))}& y{k}" for k, value in enumerate(yielded(block))]
    head = f"struct {name} {{ static INLINE void run({', '.join(parameters)}) {{"
    return "\n".join([head, *code.lines, "} };"])


def _cases(calls: list[str], first: int) -> str:
    return "\n".join(f"        case {k}: {call}; break;" for k, call in enumerate(calls, first))


def sweep_kernel(op: SweepOp) -> SweepCode:
    work = dtype_of(yielded(op.bodies["enter"])[0])
    amplitude_bytes = 2 * work.itemsize
    is_adjoint, plan, calls = isinstance(op, AdjointOp), kernel_plan(op), routines()[0]
    frame = Template(Path(__file__).with_name("sweep.cuh").read_text()).substitute(
        name=NAME,
        threads=_TILE_BYTES // amplitude_bytes >> REGISTER_QUBITS,
        position_bits=TILE_POSITION_BITS,
        cases=_cases(calls, 0),
        adjoint=int(is_adjoint),
        batch=int(op.entries > 1 or is_adjoint),
        first_overlap=len(calls),
        overlaps=_cases(overlap_routines() if is_adjoint else [], len(calls)),
    )
    parts = [
        f"namespace {NAME}_parts {{",
        f"typedef {c_type(op.state.dtype)} word;\ntypedef {c_type(work)} work;",
        *(_function(name, block) for name, block in op.bodies.items() if name != "row"),
        frame + "}",
    ]

    table, bounds, marks = encode(plan, amplitude_bytes)
    grids = []
    for (_, _, tile, spread, fixed), first, last in zip(plan.sweeps.tolist(), bounds, bounds[1:]):
        window = (first, last, 0, int(marks[-1, 1]))
        scalars = (tile, spread, fixed, op.amplitudes, *batch_scalars(op), *window)
        amplitudes = 1 << tile.bit_count()
        threads, scratch = amplitudes >> REGISTER_QUBITS, amplitudes * amplitude_bytes
        grids.append(Grid(scalars, op.entries << spread.bit_count(), threads, scratch))
    return SweepCode("\n\n".join(parts), table.tobytes(), grids, marks)
