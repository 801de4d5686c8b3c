"""`kernel.sweep` for CUDA: the op's regions as functions, in front of `sweep.cuh`."""

from pathlib import Path
from string import Template

from xdsl.ir import Block

from samebits.codegen.cuda.expressions import Statements, c_type
from samebits.codegen.cuda.sweep_table import REGISTER_QUBITS, encode, routines
from samebits.codegen.kernels import NAME, TILE_POSITION_BITS, Grid, SweepCode
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import SweepOp, yielded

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


def sweep_kernel(op: SweepOp) -> SweepCode:
    work = dtype_of(yielded(op.bodies["enter"])[0])
    amplitude_bytes = 2 * work.itemsize
    cases = (f"        case {k}: {call}; break;" for k, call in enumerate(routines()[0]))
    frame = Template(Path(__file__).with_name("sweep.cuh").read_text()).substitute(
        name=NAME,
        threads=_TILE_BYTES // amplitude_bytes >> REGISTER_QUBITS,
        position_bits=TILE_POSITION_BITS,
        cases="\n".join(cases),
    )
    parts = [
        f"namespace {NAME}_parts {{",
        f"typedef {c_type(op.state.dtype)} word;\ntypedef {c_type(work)} work;",
        *(_function(name, block) for name, block in op.bodies.items() if name != "row"),
        frame + "}",
    ]

    table, bounds, marks = encode(op.plan, amplitude_bytes)
    grids = []
    for (_, _, tile, spread, fixed), first, last in zip(
        op.plan.sweeps.tolist(), bounds, bounds[1:]
    ):
        scalars = (tile, spread, fixed, op.state.shape[0], first, last, 0, int(marks[-1, 1]))
        amplitudes = 1 << tile.bit_count()
        threads, scratch = amplitudes >> REGISTER_QUBITS, amplitudes * amplitude_bytes
        grids.append(Grid(scalars, 1 << spread.bit_count(), threads, scratch))
    return SweepCode("\n\n".join(parts), table.tobytes(), grids, marks)
