"""
Orders mixers so that long stretches of them have their targets among few qubits.

The sizes are the recipe's own, and no device's.
"""

from collections.abc import Iterator

from samebits.ir.recipe.merging import Mixer

_STAGE = 4


def _advance(
    mixers: list[list[Mixer]], done: list[int], qubits: list[int], ends: list[int]
) -> list[Mixer]:
    """Takes all that it can on these qubits, going round them. `done` counts each one's mixers."""
    taken: list[Mixer] = []
    while True:
        before = len(taken)
        for qubit in qubits:
            while done[qubit] < ends[qubit] and _is_ready(
                mixer := mixers[qubit][done[qubit]], done
            ):
                taken.append(mixer)
                done[qubit] += 1
        if len(taken) == before:
            return taken


def _is_ready(mixer: Mixer, done: list[int]) -> bool:
    for qubit, count in mixer.needs:
        if done[qubit] < count:
            return False
    return True


def _block(
    mixers: list[list[Mixer]], done: list[int], ends: list[int], low: int, size: int
) -> list[Mixer]:
    """Starts with the `low` qubits, and adds the one that lets most mixers in, up to `size`."""
    qubits = list(range(min(low, len(mixers))))
    taken = _advance(mixers, done, qubits, ends)
    while len(qubits) < size:
        ready = [
            qubit
            for qubit, count in enumerate(done)
            if count < ends[qubit] and _is_ready(mixers[qubit][count], done)
        ]
        if not ready:
            break
        gains = {
            qubit: len(_advance(mixers, done.copy(), [*qubits, qubit], ends)) for qubit in ready
        }
        best = min(
            ready, key=lambda qubit: (-gains[qubit], mixers[qubit][done[qubit]].rows[0].source)
        )
        qubits.append(best)
        taken += _advance(mixers, done, qubits, ends)
    return taken


def in_order(mixers: list[list[Mixer]], tile: int, low: int) -> Iterator[Mixer]:
    """Blocks on `tile` qubits, and within each, blocks on a few."""
    done, ends = [0] * len(mixers), list(map(len, mixers))
    while done != ends:
        reached = ends if len(mixers) <= tile else done.copy()
        if reached is not ends:
            _block(mixers, reached, ends, low, tile)
        while done != reached:
            yield from _block(mixers, done, reached, 0, _STAGE)
