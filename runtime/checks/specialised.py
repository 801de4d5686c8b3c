"""The two checks that a sweep's own kernel passes before results rest on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from samebits.codegen.program import Launch
from samebits.codegen.sweep_steps import Sweeps
from samebits.ir.errors import MismatchError
from samebits.ir.formats import FORMATS
from samebits.ir.types import F64, I32, ArrayType
from samebits.runtime.checks.cones import Cone, cube, words_of
from samebits.runtime.checks.order import executed
from samebits.runtime.checks.words import first_difference, in_hex, read_words
from samebits.runtime.device import Buffer, Device, Kernel

_TRIED_ANCHORS = 256


def agrees(
    step: Sweeps,
    sweep: int,
    device: Device,
    buffers: list[Buffer],
    plain: Callable[[Launch], None],
    special: Kernel,
    launch: Launch,
) -> bool:
    """
    Whether both kernels give the same words on random tiles, which lie in buffers of their own.

    They stand for the tiles whose other qubits are all 1, all 0, and a random pattern and its
    complement. So every control is seen on and off. `plain` launches on `buffers`.
    """
    assert step.specialiser
    whole, word, random = step.sweeps[sweep], FORMATS[step.format], np.random.default_rng()
    tile = whole.scalars[0]
    outer, count = (1 << step.plan.gates.qubits) - 1 & ~tile, 2 << tile.bit_count()
    pattern, state = int(random.integers(outer + 1)) & outer, buffers[step.state]
    for fixed in (outer, 0, pattern, outer ^ pattern):
        if word == I32:
            # Trailing zeros make ties.
            words = random.integers(-(2**30), 2**30, count) & -1 << random.integers(0, 30, count)
            # Small words take another path, on the float64 pipe.
            words >>= 16 * (fixed in (outer, pattern))
        else:
            words = random.normal(0, count**-0.5, count)  # type: ignore[assignment]
        tiles = [device.upload(words.astype(word)) for _ in range(2)]
        try:
            buffers[step.state] = tiles[0]
            plain(step.specialiser.alone(whole, fixed))
        finally:
            buffers[step.state] = state
        special(step.specialiser.alone(launch, fixed), tiles[1:])
        expected, actual = (each.read().view(word) for each in tiles)
        if first_difference(expected, actual) is not None:
            return False
    return True


def watch_tile(
    step: Sweeps,
    sweep: int,
    device: Device,
    buffers: Sequence[Buffer],
    launch: Launch,
) -> Callable[[], None]:
    """Reads one of the launch's tiles. Call the result after the launch, to replay that tile."""
    tile, spread, fixed = launch.scalars[:3]
    state, word = buffers[step.state], FORMATS[step.format]
    type = ArrayType((1 << step.plan.gates.qubits, 2), word)
    # Wrong arithmetic is right on zeros, and early states are zero but for their low bits.
    random = np.random.default_rng()
    tried = random.integers(type.shape[0], size=_TRIED_ANCHORS)
    tried[1::2] &= ~tile
    tried = np.append(tried & (tile | spread) | fixed, fixed)
    is_live = read_words(state, type, words_of(tried)).reshape(-1, 2).any(axis=1)
    anchor = int(tried[min(np.flatnonzero(is_live), default=-1)])

    steps = step.plan.steps[slice(*step.plan.step_bounds[sweep : sweep + 2])]
    gates, rows = executed(replace(step.plan, steps=steps)).between(0, len(steps))
    cone, outputs = Cone(gates, anchor, tile), words_of(cube(anchor, tile))
    before = read_words(state, type, words_of(cube(anchor, cone.needed)))

    def compare() -> None:
        matrices = buffers[step.matrices].read().view(F64).reshape(-1, 8)[rows]
        with np.errstate(all="ignore"):
            expected, actual = cone.replay(before, matrices) + 0, read_words(state, type, outputs)
        if (at := first_difference(expected, actual)) is None:
            return
        index, values = divmod(int(outputs[at]), 2), (in_hex(expected[at]), in_hex(actual[at]))
        error = MismatchError(
            f"the specialised kernel for gates {gates.number(0)} to {gates.number(len(gates) - 1)} "
            f"differs on {device.name}, at {list(index)} of a {type}\n"
            f"  interpreter {values[0]}\n  device      {values[1]}",
            where=gates.place(0),
            hint="this program will not use that kernel again, so run it once more",
        )
        error.device, error.culprit, error.op = device.name, device.name, "apply"
        error.index, (error.expected, error.actual) = index, values
        raise error

    return compare
