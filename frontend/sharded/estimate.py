"""The memory and traffic that a run on some ranks would have. It needs no MPI and no device."""

from collections.abc import Iterator
from typing import Any

from samebits.frontend.circuit.blocks import require_closed
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.nodes import state_type
from samebits.frontend.dynamic.plan import Stretch, plan_of
from samebits.frontend.sharded.readout import BLOCK
from samebits.frontend.sharded.shares import count_shares
from samebits.ir.gates import CODES
from samebits.ir.recipe.rewrite import new_rows
from samebits.ir.table import MAX_QUBITS
from samebits.ir.types import DType
from samebits.passes.exact.exchanges import Route, plan_route
from samebits.runtime.ranks.group import require_power_of_two

# For Python, the compilers, MPI and the chunks in flight.
_PROCESS_BYTES = 300_000_000


def _routes(circuit: Circuit, word: DType, optimize: int, local: int) -> Iterator[Route]:
    storage, qubits = circuit.storage, circuit.num_qubits
    written = list(zip(storage.kinds, storage.targets, storage.controls))
    stretches, initial = [written], None if circuit.is_dynamic else 0
    if initial is None:
        steps = plan_of(circuit).steps
        stretches = [written[s.start : s.stop] for s in steps if isinstance(s, Stretch)]
    for gates in stretches:
        if optimize:
            rows, _ = new_rows(gates, qubits, word)
            gates = [(CODES[row.kind], row.target, row.controls) for row in rows]
        yield plan_route(gates, qubits, local, initial)


def estimate(circuit: Circuit, format: str, optimize: int, ranks: int) -> dict[str, Any]:
    """For a dynamic circuit, traffic is that of going through each stretch of fixed gates once."""
    whole, qubits = state_type(circuit, format, optimize), circuit.num_qubits
    require_closed(circuit)
    require_power_of_two(ranks)
    count = count_shares(1 << qubits, ranks)
    share, local = whole.nbytes // count, qubits - count.bit_length() + 1
    sent = []
    for route in _routes(circuit, whole.dtype, optimize, local) if count > 1 else ():
        sent += [share] * (route.start is None and bool(route.relabels()))
        sent += [share - (share >> len(leg.pairs)) for leg in route.legs[1:]]
    # Sampling keeps two uint64 for each block.
    sums = 16 * (1 << local) // BLOCK
    return {
        "qubits": qubits,
        "gates": len(circuit),
        "format": format,
        "optimize": optimize,
        "ranks": ranks,
        "dynamic": circuit.is_dynamic,
        "runnable": qubits <= MAX_QUBITS,
        "state_bytes": whole.nbytes,
        "share_bytes": share,
        "memory_bytes_per_rank": share + sums + _PROCESS_BYTES,
        "exchanges": len(sent),
        "sent_bytes_per_rank": sum(sent),
        "sent_bytes": ranks * sum(sent),
        "digest_bytes": 0 if circuit.is_dynamic else whole.nbytes - share,
    }
