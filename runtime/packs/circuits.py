"""
Small circuits that exercise a sweep kernel and its range check. Those take their sizes and the plan
at launch, so these run the very kernels that a circuit of any size does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.known_answers import Pattern
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir import ops
from samebits.ir.builder import IRBuilder, module_of, new_block
from samebits.ir.dialects.circuit import ApplyOp
from samebits.ir.formats import FORMATS
from samebits.ir.gates import CODES, KINDS, RECIPE_KINDS
from samebits.ir.reference.interpreter import Interpreter
from samebits.ir.table import GateTable
from samebits.ir.types import F32, F64, I32, ArrayType, Data, DType
from samebits.ir.value import Value
from samebits.passes.host_parts import mark_host_parts
from samebits.passes.pipeline import Pipeline, run_semantic
from samebits.runtime.corpus import _circuit as every_gate
from samebits.runtime.packs.inputs import pattern_of, state_words

FEW_QUBITS = 6
# More than any backend's tile holds.
MANY_QUBITS = 16
_ROUNDS = 6
# From here on, the text of the range check's kernels no longer depends on the size.
_RANGE_QUBITS = 17
# The words' exponent, and a matrix entry that takes them out of range. Squares of such float64
# words overflow already, and the interpreter's fma is very slow on larger ones.
_LARGE_WORDS = {I32: (-1, 1.99), F32: (126, 2.0**20), F64: (980, 2.0**50)}


@dataclass(frozen=True, eq=False)
class Small:
    """`module` is semantic. With the inputs in `overflowing`, one of its gates leaves the range."""

    name: str
    module: ModuleOp
    inputs: tuple[Pattern, ...]
    donated: tuple[int, ...] = ()
    overflowing: tuple[Pattern, ...] = ()


def semantic(types: Sequence[ArrayType], compute: Callable[..., Value]) -> ModuleOp:
    builder = IRBuilder(new_block(types))
    builder.expands = False
    result = compute(*map(builder.wrap, builder.block.args))
    mark_host_parts(module := module_of(builder.block, [result.handle]))
    run_semantic(module, Pipeline())
    return module


def _rows(matrices: Data) -> ArrayType:
    return ArrayType(matrices.shape, F64)


def from_basis(state: ArrayType, gates: GateTable, matrices: Data, index: int = 0) -> ModuleOp:
    def compute(rows: Value) -> Value:
        first = rows.builder.apply(ops.BASIS, index=index, shape=state.shape, dtype=state.dtype)
        return rows.builder.apply(ops.APPLY, first, rows, gates=gates)

    return semantic([_rows(matrices)], compute)


def mixing(qubits: int, rounds: int = _ROUNDS) -> tuple[GateTable, Data]:
    """Every kind of gate, after an h on each qubit so that no control stays at 0."""
    gates, matrices = every_gate(qubits, rounds)
    h = np.flatnonzero(gates.kinds == CODES["h"])[0]
    rows = np.append(np.full(qubits, h), np.arange(len(gates)))
    targets, controls = gates.targets[rows], gates.controls[rows]
    targets[:qubits], controls[:qubits] = np.arange(qubits), 0
    return GateTable(qubits, gates.kinds[rows], targets, controls), matrices[rows]


def _rewritten(word: DType) -> tuple[GateTable, Data]:
    """What the recipe makes of those gates. It has kinds of its own."""
    gates, matrices = mixing(FEW_QUBITS)
    # Most of the recipe's work is on gates without controls.
    gates = GateTable(
        FEW_QUBITS, gates.kinds, gates.targets, gates.controls * (np.arange(len(gates)) % 4 == 0)
    )
    state = ArrayType((1 << FEW_QUBITS, 2), word)
    module = semantic(
        [state, _rows(matrices)],
        lambda words, rows: words.builder.apply(ops.OPTIMIZED, words, rows, gates=gates, recipe=1),
    )
    (op,) = (op for op in module.walk() if isinstance(op, ApplyOp))
    assert op.parent is not None and op.parent.last_op is not None
    op.parent.last_op.operands = [op.args[1]]
    return op.param("gates"), Interpreter(module)([np.zeros(*state), matrices])[0]


@cache
def _from_zeros(word: DType, batch: tuple[int, ...], qubits: int, is_rewritten: bool) -> Small:
    rounds = _ROUNDS if qubits <= FEW_QUBITS else 1
    gates, matrices = _rewritten(word) if is_rewritten else mixing(qubits, rounds)
    module = from_basis(ArrayType((*batch, 1 << qubits, 2), word), gates, matrices)
    name = f"{'rewritten' if is_rewritten else 'all kinds of'} gates on {qubits} qubits"
    return Small(name, module, (pattern_of(matrices),))


@cache
def _from_large_words(word: DType, batch: tuple[int, ...], qubits: int) -> Small:
    """No bound on the norm proves large words in range, so they reach the kernel that checks."""
    # A few words need more gates to be sure of growing.
    gates, matrices = every_gate(max(qubits, 2), 1 if qubits > FEW_QUBITS else 4)
    if qubits == 1:
        gates = GateTable(1, gates.kinds, 0 * gates.targets, 0 * gates.controls)
    state = ArrayType((*batch, 1 << qubits, 2), word)
    module = semantic(
        [state, _rows(matrices)],
        lambda words, rows: words.builder.apply(ops.APPLY, words, rows, gates=gates),
    )
    exponent, growth = _LARGE_WORDS[word]
    name = f"gates on {qubits} qubits, from large words"
    words = state_words(state, exponent)
    is_raw = gates.kinds[:, None] == CODES["matrix"]
    grown = np.where(is_raw, growth, matrices)
    return Small(name, module, (words, pattern_of(matrices)), (0,), (words, pattern_of(grown)))


def _range_circuit(step: Sweeps) -> Small:
    most = _RANGE_QUBITS + 1 - step.entries.bit_length()
    qubits, batch = max(min(step.plan.gates.qubits, most), 1), (step.entries,) * (step.entries > 1)
    return _from_large_words(FORMATS[step.format], batch, qubits)


@cache
def _adjoint(word: DType, batch: tuple[int, ...]) -> Small:
    gates, matrices = every_gate(FEW_QUBITS, 3)
    marked = bytes(KINDS[kind].parameters > 0 for kind in gates.kinds)
    state = ArrayType((*batch, 1 << FEW_QUBITS, 2), word)
    module = semantic(
        [state, state, _rows(matrices)],
        lambda *given: given[0].builder.apply(ops.OVERLAPS, *given, gates=gates, marked=marked),
    )
    inputs = (state_words(state), state_words(state, stream=1), pattern_of(matrices))
    return Small("the adjoint method", module, inputs)


def circuits_for(step: Sweeps) -> Iterator[Small]:
    """Circuits that need the step's kernels."""
    word, gates, batch = FORMATS[step.format], step.plan.gates, (2,) * (step.entries > 1)
    if step.cotangent is not None:
        yield _adjoint(word, batch)
        return
    yield _from_zeros(word, batch, FEW_QUBITS, False)
    yield _range_circuit(step)
    if gates.qubits > 2 * FEW_QUBITS:
        yield _from_zeros(word, batch, MANY_QUBITS, False)
    if np.isin(gates.kinds, [CODES[name] for name in RECIPE_KINDS]).any():
        yield _from_zeros(word, batch, FEW_QUBITS, True)
