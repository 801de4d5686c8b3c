"""A dynamic circuit as a list of steps with jumps, and which of its measurements are final."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.storage import Event, Storage, target_of
from samebits.frontend.classical.expressions import Bits, Index, Pick, Variable, root_of, walk


@dataclass(frozen=True)
class Stretch:
    """The gates from `start` up to `stop`, with no event between them. `touched` is a mask."""

    start: int
    stop: int
    touched: int


@dataclass(eq=False)
class Jump:
    """Goes on at step `to`, unless there is a `condition` and it holds."""

    event: Event
    condition: Any = None
    to: int = -1


@dataclass(frozen=True)
class Plan:
    """`final` maps each bit that the last sample gives to its qubit."""

    steps: list[Stretch | Jump | Event]
    final: dict[int, int]
    widths: list[int]
    # With nothing that writes a bit, the qubits are counted instead.
    counts_qubits: bool


def _used_bits(item: Any) -> Iterator[tuple[Variable | None, int]]:
    """Masks of the variables' bits that are named, and under None of the circuit's."""
    parts = walk(item)
    for part in parts:
        if isinstance(part, Bits):
            yield None, sum(1 << member for member in set(part.members))
        elif isinstance(part, Variable):
            yield part, -1
        elif isinstance(part, Index) and isinstance(base := part.base, Variable):
            if not base.type.shape and isinstance(key := part.keys[0], int):
                yield next(parts), 1 << key


def _used_qubits(event: Event) -> int:
    mask = 0
    for qubit in event.operands[1] if event.name == "gate" else [event.qubit]:
        if qubit is not None:
            for member in qubit.members if isinstance(qubit, Pick) else [qubit]:
                mask |= 1 << member
    return mask


def final_measurements(storage: Storage) -> set[int]:
    """Their numbers among the events. Later means later in the text, whether it runs or not."""
    events, final = storage.events, set()
    first_end = next((k for k, event in enumerate(events) if event.name == "end"), len(events))
    qubits, depth, done = 0, 0, len(storage)
    bits: dict[Variable | None, int] = defaultdict(int)
    for number, event in reversed(list(enumerate(events))):
        qubits, done = qubits | storage.touched(event.position, done), event.position
        depth += (event.name == "close") - (event.name in ("if", "while"))
        own = list(_used_bits((event.qubit, target_of(event), event.operands)))
        if event.name == "measurement" and not depth and number < first_end:
            is_fixed = isinstance(event.qubit, int) and (
                isinstance(event.bit, int) or all(owner is root_of(event.bit) for owner, _ in own)
            )
            if is_fixed and not (qubits >> event.qubit & 1 or any(bits[k] & m for k, m in own)):
                final.add(number)
        qubits |= _used_qubits(event)
        for owner, mask in own:
            bits[owner] |= mask
    return final


@dataclass
class _Block:
    """`test` is the jump past the current arm, and `exits` are those past the whole block."""

    start: int
    test: Jump | None
    exits: list[Jump]
    loop: Event | None


def _steps(storage: Storage, final: set[int]) -> list[Stretch | Jump | Event]:
    steps: list[Stretch | Jump | Event] = []
    blocks, ends, done = list[_Block](), list[Jump](), 0

    def add_gates(stop: int) -> int:
        if stop > done:
            steps.append(Stretch(done, stop, storage.touched(done, stop)))
        return stop

    def jump(event: Event, condition: Any = None, to: int = -1) -> Jump:
        steps.append(step := Jump(event, condition, to))
        return step

    for number, event in enumerate(storage.events):
        if number in final:
            continue
        done, name = add_gates(event.position), event.name
        if name in ("if", "while"):
            loop = event if name == "while" else None
            blocks.append(_Block(len(steps), jump(event, *event.operands), [], loop))
        elif name in ("elif", "else"):
            block = blocks[-1]
            block.exits.append(jump(event))
            assert block.test is not None
            block.test.to = len(steps)
            block.test = jump(event, *event.operands) if name == "elif" else None
        elif name == "close":
            block = blocks.pop()
            if block.loop:
                jump(event, to=block.start)
            for step in filter(None, (block.test, *block.exits)):
                step.to = len(steps)
        elif name in ("break", "continue"):
            block = next(block for block in reversed(blocks) if block.loop)
            step = jump(event, to=block.start)
            block.exits += [step] * (name == "break")
        elif name == "end":
            ends.append(jump(event))
        else:
            steps.append(event)
    add_gates(len(storage))
    for step in ends:
        step.to = len(steps)
    return steps


def plan_of(circuit: Circuit) -> Plan:
    events, final = circuit.storage.events, final_measurements(circuit.storage)
    steps = _steps(circuit.storage, final)
    targets = (e.operands[0] if e.name == "assign" else target_of(e) for e in events)
    if not any(target is not None and isinstance(root_of(target), Bits) for target in targets):
        return Plan(steps, {k: k for k in range(circuit.num_qubits)}, [circuit.num_qubits], True)
    sources = {events[k].bit: events[k].qubit for k in final if isinstance(events[k].bit, int)}
    return Plan(steps, sources, list(circuit.registers.values()), False)
