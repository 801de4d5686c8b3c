"""
The programs that a run of a circuit may need, for a pack to build and to exercise.

A run lowers its own programs, and finds their kernels in the pack by name. So it is enough that
each kernel is among these, and any number of shots is served.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from samebits.codegen.known_answers import Answer, Made, Pattern
from samebits.frontend.array import Array
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.nodes import applied, matrices_of, start_and_gates, state_type
from samebits.frontend.dynamic import programs
from samebits.frontend.dynamic.plan import Stretch, plan_of
from samebits.frontend.dynamic.states import padded_rows, part_of
from samebits.frontend.evaluate import leaf, read
from samebits.frontend.graph import Node, count_uses, list_graph, record
from samebits.frontend.modules import to_module
from samebits.ir import ops
from samebits.ir.gates import KINDS, RECIPE_KINDS
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I64, U64, ArrayType, Data
from samebits.passes.pipeline import Pipeline
from samebits.runtime import lowering
from samebits.runtime.packs import answers, circuits
from samebits.runtime.packs.building import Builder, Wanted
from samebits.runtime.packs.circuits import FEW_QUBITS, MANY_QUBITS
from samebits.runtime.packs.inputs import made_up, pattern_of, state_words

# A kernel's text depends on its first extent only through a few thresholds, and on whether a long
# one fills its vectors. There is a count for each case.
_SHOTS = (257, 4, 1, 1 << 16, (1 << 16) + 1)
# A dynamic circuit never reads the weights of a larger state.
_MOST_WEIGHTS = 1 << 24
_WRITTEN_KINDS = np.array([k for k, kind in enumerate(KINDS) if kind.name not in RECIPE_KINDS], I64)


def _module(results: Sequence[Node], arguments: Sequence[Node]) -> ModuleOp:
    listing, _ = list_graph(results, count_uses(results), arguments)
    lowering.make_semantic(module := to_module(listing), Pipeline())
    return module


def _matrices(circuit: Circuit) -> Wanted:
    """Its exercise has every kind of gate, with any angles."""
    node = matrices_of(circuit)
    kinds, _, values = (source.type for source in node.inputs)
    slots = np.arange(min(kinds.size, 61), dtype=I64) * 5 % (values.size - 7)
    given = (
        Pattern(_WRITTEN_KINDS[1:], kinds.size),
        Pattern(slots, kinds.size),
        made_up(values, 0),
    )
    return Wanted("the gates' matrices", _module([node], node.inputs), [[given]], given)


def _gates(first: Node, gates: GateTable, rows: int, optimize: int) -> Wanted:
    """Sweeps need matrices that fit their gates, so only the steps before them get these words."""
    matrices = Node(ArrayType((rows, 8), F64))
    words = Pattern(circuits.mixing(FEW_QUBITS)[1].reshape(-1), 8 * rows)
    own = [first] * (first.op is None)
    module = _module([applied(first, matrices, gates, optimize)], [*own, matrices])
    given = (*(state_words(node.type) for node in own), words)
    return Wanted("the gates' words", module, [], given, (0,) * len(own))


class _Reading(NamedTuple):
    """
    A program that reads a state. `scalars` gives its other arguments, from the mask of a qubit.

    Its results are `indices` of amplitudes, or have `rows` for each amplitude, or neither.
    """

    name: str
    compute: Callable[..., Array | tuple[Array, ...]]
    scalars: Callable[[int], list[Data]]
    gives: str = ""
    donated: tuple[int, ...] = ()


def _no_gates(words: Array, matrices: Array) -> Array:
    qubits = len(words).bit_length() - 1
    return Array(applied(words.node, matrices.node, Circuit(qubits).storage.table(qubits), 0))


def _readings(circuit: Circuit) -> Iterator[_Reading]:
    # To go on from any state, as `initial` and a dynamic circuit do.
    rows = np.zeros((padded_rows(0), 8), F64)
    yield _Reading("a given state", _no_gates, lambda _: [rows], "rows", (0,))
    yield _Reading("a copy of a given state", _no_gates, lambda _: [rows], "rows")
    stream = np.array([7, 0, 0], U64)
    for count in _SHOTS:
        sample = partial(programs.sample, count=count)
        yield _Reading(f"a sample of {count}", sample, lambda _: [stream], "indices")
    if not circuit.is_dynamic:
        return
    yield _Reading("a measurement", programs.halves, lambda mask: [np.array(mask, I64)])

    def kept(mask: int) -> list[Data]:
        return [np.array(mask, I64), np.array(mask, I64), np.array(2**0.5)]

    yield _Reading("a collapse", programs.collapse, kept, "rows", (0,))
    if 1 << circuit.num_qubits <= _MOST_WEIGHTS:
        yield _Reading("the weights", programs.weights, lambda _: [], "rows")


def _reading_module(
    reading: _Reading, state: ArrayType, mask: int
) -> tuple[ModuleOp, tuple[Pattern, ...]]:
    """The module, and its inputs after the state."""
    arguments = [Node(state), *map(leaf, reading.scalars(mask))]
    made = reading.compute(*map(Array, arguments))
    results = [array.node for array in (made if isinstance(made, tuple) else [made])]
    # It may have captured some more.
    _, arguments = list_graph(results, count_uses(results), arguments)
    return _module(results, arguments), tuple(pattern_of(read(node)) for node in arguments[1:])


class _SparseState:
    """
    A large state in which only a few qubits, far apart, are not 0.

    The device makes it with a few gates. The interpreter needs only the state of those qubits.
    """

    def __init__(self, state: ArrayType):
        qubits = state.shape[0].bit_length() - 1
        self._places = np.arange(FEW_QUBITS) * (qubits - 1) // (FEW_QUBITS - 1)
        gates, matrices = circuits.mixing(FEW_QUBITS, 1)
        targets = self._places[gates.targets].astype(gates.targets.dtype)
        spread = GateTable(qubits, gates.kinds, targets, self._spread(gates.controls))
        self.module = circuits.from_basis(state, spread, matrices)
        self.matrices = pattern_of(matrices)
        self._small = ArrayType((1 << FEW_QUBITS, 2), state.dtype)
        small = circuits.from_basis(self._small, gates, matrices)
        self._words = pattern_of(answers.interpret(small, [self.matrices], {})[0])

    def _spread(self, indices: Data) -> Data:
        return np.asarray(
            sum((indices >> k & 1) << at for k, at in enumerate(self._places.tolist()))
        )

    def answers(self, reading: _Reading) -> Iterator[Answer]:
        module, rest = _reading_module(reading, self._small, 1 << FEW_QUBITS - 1)
        for number, data in enumerate(answers.interpret(module, (self._words, *rest), {})):
            runs: answers.Runs = ((0, data.size),)
            if reading.gives == "rows":
                width, rows = data[0].size, self._spread(np.arange(len(data))).tolist()
                runs = tuple((row * width, (row + 1) * width) for row in rows)
            words = self._spread(data) if reading.gives == "indices" else data
            yield answers.answer(None, number, runs, words)


def _gate_programs(circuit: Circuit, state: ArrayType, optimize: int) -> Iterator[Wanted]:
    empty = Circuit(circuit.num_qubits)
    yield _matrices(circuit)
    if not circuit.is_dynamic:
        first, gates = start_and_gates(circuit, state, 0)
        yield _gates(first, gates, rows := matrices_of(circuit).type.shape[0], optimize)
        # For a run in strides, each of which rounds its matrices as they come.
        plain = empty.h(0).storage.table(empty.num_qubits)
        yield from (_gates(first, plain, count, 0) for count in (padded_rows(1), 2 * rows))
    else:
        # The first state, and gates that a shot decides, are circuits by themselves.
        none = empty.storage.table(empty.num_qubits)
        first = record(ops.BASIS, index=0, shape=state.shape, dtype=state.dtype)
        yield from (_matrices(empty), _gates(first, none, padded_rows(0), 0))
        gates = replace(circuit.storage.table(circuit.num_qubits), origins=None)
        stretches = [step for step in plan_of(circuit).steps if isinstance(step, Stretch)]
        for part in dict.fromkeys(part_of(gates, stretch) for stretch in stretches):
            yield _gates(Node(state), part, padded_rows(len(part)), optimize)


def builder_of(circuit: Circuit, format: str, optimize: int) -> Callable[[Builder], None]:
    """All targets share the modules and the answers, which are made when the first asks."""
    state, qubits = state_type(circuit, format, optimize), circuit.num_qubits

    @cache
    def wanted() -> tuple[list[Wanted], list[tuple[_Reading, Wanted]]]:
        readings = []
        for reading in _readings(circuit):
            module, rest = _reading_module(reading, state, 1 << qubits - 1)
            choices = [[(state_words(state), *rest)]]
            readings.append((reading, Wanted(reading.name, module, choices, None, reading.donated)))
        return list(_gate_programs(circuit, state, optimize)), readings

    def build(builder: Builder) -> None:
        gate_programs, readings = wanted()
        for one in gate_programs:
            builder.add(one)
        sparse = _SparseState(state) if qubits > MANY_QUBITS else None
        for reading, one in readings:
            if sparse is None:
                builder.add(one)
            elif builder.lacks((source := builder.lower(one.module, one.donated)).schedule):
                made = Made(builder.link(builder.lower(sparse.module)), (sparse.matrices,))
                given = (made, *one.choices[0][0][1:])
                builder.exercise(one.name, builder.link(source), given, sparse.answers(reading))

    return build
