"""
Runs a circuit again and again, with the results of `circuit.report.run`.

That builds a graph for each run, and leaves its code in a memo that is shared. Here a static
circuit's programs are called directly, and all code but what every circuit needs goes with it.
"""

from collections.abc import Hashable, Mapping
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from samebits.frontend.array import Array
from samebits.frontend.circuit import report as reports
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.nodes import applied, matrices_of, start_and_gates, state_type
from samebits.frontend.circuit.simulate import MAX_TRIPS, count_outcomes
from samebits.frontend.circuit.state import State
from samebits.frontend.dynamic import programs
from samebits.frontend.evaluate import leaf
from samebits.frontend.graph import Node, count_uses, list_graph, record
from samebits.frontend.modules import to_module
from samebits.frontend.qasm.reader import read_text
from samebits.frontend.receipts import circuit_receipt
from samebits.ir import ops
from samebits.ir.errors import Error, MismatchError, OutOfRangeError, QasmError
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I64, U64, ArrayType
from samebits.runtime import host
from samebits.runtime.allowance import allowing, require_shots
from samebits.runtime.device import Buffer
from samebits.runtime.devices import open_device
from samebits.runtime.evidence import checking
from samebits.runtime.progress import watching
from samebits.runtime.runner import Runner
from samebits.runtime.tuning.choices import PREFERRED
from samebits.worker.angles import Angles, stand_ins
from samebits.worker.programs import Advance, Loaded, Outcome
from samebits.worker.protocol import Fields, Request, RequestError

# Measured as the growth of the process for each program, and rounded up.
CODE_BYTES, _CODE_BYTES_A_GATE, _BYTES_A_GATE, _BYTES_AN_EVENT = 768 << 10, 300, 300, 1000
_FEWEST_SHOTS, _MOST_TRIES = 128, 4
# However a program arrived, it has one meaning, and its errors one form.
_NAME = "<program>"


class _Compiled:
    """The program that computes a node from its leaves."""

    def __init__(self, node: Node, device: str):
        listing, _ = list_graph([node], count_uses([node]))
        self._runner = Runner(to_module(listing), device)
        self._type, self._device = node.type, device

    def __call__(self, *leaves: Buffer | None) -> Node:
        (buffer,), evidence = self._runner.run([leaf for leaf in leaves if leaf])
        node = Node(self._type, self._device, buffer)
        node.evidence = evidence
        return node


def _leaves(*types: ArrayType) -> list[Node]:
    """Only their types are read."""
    return [Node(type, None, host.allocate(0)) for type in types]


# Sizes are powers of two, so there are few of these.
@cache
def _matrices(device: str, *types: ArrayType) -> _Compiled:
    return _Compiled(record(ops.MATRICES, *_leaves(*types)), device)


@cache
def _sampler(device: str, state: ArrayType, shots: int) -> _Compiled:
    leaves = _leaves(state, ArrayType((3,), U64))
    return _Compiled(record(ops.SAMPLE, *leaves, shape=(shots,)), device)


# Angles are data, so programs that differ in nothing else have one code, for as long as any lives.
_evolving: WeakValueDictionary[Hashable, _Compiled] = WeakValueDictionary()


class _State(State):
    """Fewer shots are a prefix of more, so one program serves many counts."""

    def sample_range(self, start: int, stop: int, seed: Any = 0) -> Any:
        words, count = self.words.node, stop - start
        drawn = max(_FEWEST_SHOTS, 1 << (count - 1).bit_length())
        stream = host.from_bytes(np.array([seed, start, 0], U64).tobytes())
        indices = _sampler(words.device, words.type, drawn)(words.buffer, stream)
        assert indices.buffer is not None
        return indices.buffer.read(0, count * I64.itemsize).view(I64)


class _Bound:
    """A circuit with values for its inputs, and what all its runs share."""

    def __init__(self, circuit: Circuit, inputs: str):
        self.circuit, self.inputs, self.is_dynamic = circuit, inputs, circuit.is_dynamic
        self.nbytes = _BYTES_A_GATE * len(circuit) + _BYTES_AN_EVENT * len(circuit.storage.events)
        self.angles: Angles | None = None
        if not self.is_dynamic:
            _, self.gates = start_and_gates(circuit, state_type(circuit, "q30", 0), 0)
            self.columns = matrices_of(circuit).inputs

    def with_params(self, params: list[float], inputs: str) -> "_Bound":
        other, values = copy(self), np.zeros(self.columns[-1].type.shape, F64)
        other.inputs, other.circuit = inputs, copy(self.circuit)
        other.circuit.storage = copy(self.circuit.storage)
        other.circuit.storage.params = values[: len(params)] = params
        other.columns = (*self.columns[:-1], leaf(values))
        return other


@dataclass
class _Code:
    """For one format and recipe. Inputs may change a circuit's gates, so there may be several."""

    winners: Mapping[str, str]
    static: dict[tuple[GateTable, ArrayType], _Compiled]
    stretches: Any

    @staticmethod
    def empty(winners: Mapping[str, str]) -> "_Code":
        return _Code(winners, {}, programs.compiled_apply())


class CircuitSource(Loaded):
    """OpenQASM. It is read again when a job's inputs change more than angles."""

    kind = "circuit"
    _defaults = "q30", 0

    def __init__(self, source: bytes, device: str, includes: Path | None):
        self._source, self._device, self._includes = source, device, includes
        self._bound: _Bound | None = None
        self._stand_ins: Fields = {}
        self._tries = _MOST_TRIES
        self._code: dict[tuple[str, int], _Code] = {}
        self._compiled_gates = self._growths = 0

    @property
    def nbytes(self) -> int:
        codes, bound = list(self._code.values()), self._bound
        count = sum(len(code.static) + len(code.stretches._programs) for code in codes)
        held = len(self._source) + (bound.nbytes if bound else 0)
        return held + CODE_BYTES * count + _CODE_BYTES_A_GATE * self._compiled_gates

    def _grow(self, bound: _Bound) -> None:
        self._compiled_gates += len(bound.circuit)
        self._growths += 1

    def shed(self) -> None:
        # What a single job needed would only be compiled again.
        if self._growths < 2:
            return
        self._code = {key: _Code.empty(code.winners) for key, code in list(self._code.items())}
        self._compiled_gates = self._growths = 0

    def _options(self, request: Request) -> tuple[str, int]:
        format = self._defaults[0] if request.format is None else request.format
        return format, self._defaults[1] if request.optimize is None else request.optimize

    def _bind(self, request: Request, will_vary: bool = False) -> _Bound:
        if isinstance(request.inputs, list):
            raise RequestError("a circuit's inputs are an object, with a field for each name")
        inputs, last = request.inputs or {}, self._bound
        key = repr(inputs)
        if last and last.inputs == key:
            return last
        if last and last.angles and (params := last.angles.params(inputs)) is not None:
            self._tries = _MOST_TRIES
            return last.with_params(params, key)
        bound = _Bound(self._read(inputs), key)
        # That is a second reading, so it is not tried where inputs keep changing the gates.
        if inputs and (last or will_vary) and not bound.is_dynamic and self._tries:
            self._tries -= 1
            bound.angles = Angles.of(self._read, inputs, bound.circuit)
            bound.nbytes += _BYTES_AN_EVENT * len(bound.angles or ())
        self._bound = bound
        return bound

    def _read(self, inputs: Fields | None) -> Circuit:
        with allowing(includes=self._includes or False):
            return read_text(self._source, _NAME, self._includes or Path(), inputs)

    def _code_for(self, request: Request, bound: _Bound) -> _Code:
        if (key := self._options(request)) not in self._code:
            state_type(bound.circuit, *key)
            self._code.setdefault(key, _Code.empty({}))
        return self._code.get(key) or _Code.empty({})

    def _simulate(self, request: Request, bound: _Bound, code: _Code) -> State:
        (format, optimize), circuit = self._options(request), bound.circuit
        state = state_type(circuit, format, optimize)
        what = f"a state of {circuit.num_qubits} qubits in {format}"
        open_device(self._device).require_memory(state.nbytes, what)
        build = _matrices(self._device, *[column.type for column in bound.columns])
        matrices = build(*[column.buffer for column in bound.columns])
        if (evolve := code.static.get(key := (bound.gates, matrices.type))) is None:
            shared = (*key, self._device, state, optimize, *code.winners.items())
            if (evolve := _evolving.get(shared)) is None:
                first, _ = start_and_gates(circuit, state, 0)
                evolve = _Compiled(applied(first, matrices, bound.gates, optimize), self._device)
            code.static[key] = _evolving[shared] = evolve
            self._grow(bound)
        try:
            return _State(Array(evolve(matrices.buffer)))
        except (OutOfRangeError, MismatchError) as error:
            # The code may have been built for other inputs, or another text.
            error.where = error.where if error.gate is None else bound.gates.place(error.gate)
            raise

    def _static(
        self, request: Request, bound: _Bound, code: _Code, advance: Advance
    ) -> tuple[Fields, State | None]:
        with watching(advance) as watcher:
            state = self._simulate(request, bound, code)
        assert state.evidence is not None
        format = self._options(request)[0]
        report = reports.report_of(bound.circuit, format, state.evidence, state, watcher.running)
        if (shots := request.shots) is not None:
            counts = count_outcomes(bound.circuit, state, shots, seed := request.seed or 0)
            report |= {"shots": shots, "seed": seed, "counts": counts}
        return report, state

    def _dynamic(
        self, request: Request, bound: _Bound, code: _Code, advance: Advance
    ) -> tuple[Fields, State | None]:
        if request.inline or any(request.save or ()):
            raise RequestError("a dynamic circuit has no single state to save or send")
        (format, optimize), before = self._options(request), len(code.stretches._programs)
        programs.APPLY.set(code.stretches)
        try:
            return reports.run(
                bound.circuit,
                format=format,
                device=self._device,
                optimize=optimize,
                shots=request.shots,
                seed=request.seed or 0,
                max_trips=_max_trips(request),
                advance=advance,
            )
        finally:
            if len(code.stretches._programs) > before:
                self._grow(bound)

    def _run(self, request: Request, bound: _Bound, code: _Code, advance: Advance) -> Outcome:
        def work() -> tuple[Fields, State | None]:
            PREFERRED.set(code.winners)
            with checking(request.check):
                run = self._dynamic if bound.is_dynamic else self._static
                return run(request, bound, code, advance)

        report, state = copy_context().run(work)
        options: Fields = {"optimize": self._options(request)[1], "max_trips": _max_trips(request)}
        issue = partial(circuit_receipt, bound.circuit, report, state, **options)
        outputs, digests = ([], []) if state is None else ([state.words], [report["digest"]])
        return Outcome(report, outputs, digests, lambda key: issue(key=key))

    def run(self, request: Request, advance: Advance) -> Outcome:
        require_shots(request.shots or 0)
        bound = self._bind(request)
        return self._run(request, bound, self._code_for(request, bound), advance)

    def _completed(self, request: Request) -> Request:
        """A prepare, and its race, may leave out the inputs."""
        return request._replace(inputs=request.inputs or self._stand_ins)

    def _first_report(self, request: Request, advance: Advance) -> Fields:
        self._bind(request, will_vary=True)
        return self.run(request, advance).report

    def prepare(self, request: Request, advance: Advance) -> Fields:
        try:
            report = self._first_report(request, advance)
        except QasmError:
            if request.inputs or not (found := stand_ins(self._read)):
                raise
            self._stand_ins = found
            try:
                report = self._first_report(self._completed(request), advance)
            except Error as error:
                hints = "1 stood in for each input, as none was given", error.hint
                error.hint = "; ".join(filter(None, hints))
                raise
        left_out = ("digest", "shots", "seed", "counts")
        described = {name: value for name, value in report.items() if name not in left_out}
        return described | {"dynamic": report["digest"] is None}

    def race_key(self, request: Request) -> Hashable | None:
        return self._options(request)

    def rehearse(self, request: Request, advance: Advance) -> None:
        bound = self._bind(self._completed(request))
        once = request._replace(shots=1 if bound.is_dynamic else None)
        self._run(once, bound, self._code_for(request, bound), advance)

    def adopt(self, request: Request, winners: Mapping[str, str], advance: Advance) -> None:
        code, gates = _Code.empty(winners), self._compiled_gates
        self._run(request, self._bind(self._completed(request)), code, advance)
        self._code[self._options(request)], self._compiled_gates = code, gates


def _max_trips(request: Request) -> int:
    return MAX_TRIPS if request.max_trips is None else request.max_trips
