"""`kernel.sweep` for CUDA: the op's regions as functions, in front of `sweep.cuh`."""

from pathlib import Path
from string import Template

from samebits.codegen.cuda.sweep_rows import amplitude_bytes_of, function, opening
from samebits.codegen.cuda.sweep_table import REGISTER_QUBITS, encode, overlap_routines, routines
from samebits.codegen.kernels import NAME, TILE_POSITION_BITS, Grid, SweepCode
from samebits.codegen.sweep_plans import batch_scalars, kernel_plan
from samebits.ir.dialects.kernel import AdjointOp, SweepOp

# Two blocks with tiles of this size fill a multiprocessor's registers.
_TILE_BYTES = 1 << 16


def _cases(calls: list[str], first: int) -> str:
    return "\n".join(f"        case {k}: {call}; break;" for k, call in enumerate(calls, first))


def sweep_kernel(op: SweepOp) -> SweepCode:
    amplitude_bytes, is_adjoint = amplitude_bytes_of(op), isinstance(op, AdjointOp)
    turns = "shear" in op.bodies and not is_adjoint
    plan, calls = kernel_plan(op), routines(turns)[0]
    frame = Template(Path(__file__).with_name("sweep.cuh").read_text()).substitute(
        name=NAME,
        threads=_TILE_BYTES // amplitude_bytes >> REGISTER_QUBITS,
        position_bits=TILE_POSITION_BITS,
        cases=_cases(calls, 0),
        turns=int(turns),
        adjoint=int(is_adjoint),
        batch=int(op.entries > 1 or is_adjoint),
        first_overlap=len(calls),
        overlaps=_cases(overlap_routines() if is_adjoint else [], len(calls)),
    )
    rows = [
        function(name, block)
        for name, block in op.bodies.items()
        if name not in ("row", "enter", "leave")
    ]
    parts = [f"namespace {NAME}_parts {{", opening(op), *rows, frame + "}"]

    table, bounds, marks = encode(plan, amplitude_bytes, turns)
    grids = []
    for (_, _, tile, spread, fixed), first, last in zip(plan.sweeps.tolist(), bounds, bounds[1:]):
        window = (first, last, 0, int(marks[-1, 1]))
        scalars = (tile, spread, fixed, op.amplitudes, *batch_scalars(op), *window)
        amplitudes = 1 << tile.bit_count()
        threads, scratch = amplitudes >> REGISTER_QUBITS, amplitudes * amplitude_bytes
        grids.append(Grid(scalars, op.entries << spread.bit_count(), threads, scratch))
    return SweepCode("\n\n".join(parts), table.tobytes(), grids, marks)
