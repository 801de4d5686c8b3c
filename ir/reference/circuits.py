"""Gates, weights, samples and expectations, one gate at a time and with no special cases."""

import numpy as np

from samebits.ir import interrupts
from samebits.ir.formats import bad_weight, bad_word, overflow
from samebits.ir.gates import KINDS, OVERLAPS_OF, Overlap
from samebits.ir.reference.philox import philox
from samebits.ir.reference.scalars import fma, mulhi
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I32, I64, U64, Data, DType, Shape


def basis(*, index: int, shape: Shape, dtype: DType) -> Data:
    state = np.zeros(shape, dtype)
    state[..., index, 0] = 1 << 30 if dtype == I32 else 1
    return state


def _fits(values: Data, dtype: DType) -> bool:
    if dtype == I32:
        return bool(np.all((values >= -(2**31)) & (values < 2**31)))
    return bool(np.all(np.isfinite(values)))


def _fixed_row(m: Data, own: Data, other: Data) -> Data:
    def f(word: Data, value: Data) -> Data:
        return np.asarray((word * value + (1 << 29)) >> 30)

    a_re, a_im, b_re, b_im = own[..., 0], own[..., 1], other[..., 0], other[..., 1]
    re = f(m[0], a_re) - f(m[1], a_im) + f(m[2], b_re) - f(m[3], b_im)
    im = f(m[0], a_im) + f(m[1], a_re) + f(m[2], b_im) + f(m[3], b_re)
    return np.stack([re, im], axis=-1)


def _float_row(m: Data, own: Data, other: Data) -> Data:
    a_re, a_im, b_re, b_im = own[..., 0], own[..., 1], other[..., 0], other[..., 1]
    re = fma(-m[3], b_im, fma(m[2], b_re, fma(-m[1], a_im, m[0] * a_re)))
    im = fma(m[3], b_re, fma(m[2], b_im, fma(m[1], a_re, m[0] * a_im)))
    return np.stack([re, im], axis=-1)


def _cube(state: Data) -> Data:
    """A copy with an axis for the entries, then one for each qubit from the highest."""
    qubits = state.shape[-2].bit_length() - 1
    return state.astype(I64 if state.dtype == I32 else state.dtype).reshape(-1, *[2] * qubits, 2)


def _pairs(cube: Data, gates: GateTable, gate: int) -> tuple[Data, Data]:
    """Views of the amplitudes whose controls are all 1, with the target at 0 and at 1."""
    controls, axis = int(gates.controls[gate]), gates.qubits - 1 - int(gates.targets[gate])
    where = [1 if controls >> q & 1 else slice(None) for q in reversed(range(gates.qubits))]
    a, b = (cube[(slice(None), *where[:axis], bit, *where[axis + 1 :])] for bit in (0, 1))
    return a, b


def _apply_gate(cube: Data, dtype: DType, matrices: Data, gates: GateTable, gate: int) -> None:
    interrupts.check()
    fixed, matrix = dtype == I32, matrices[..., gate, :].reshape(-1, 8)
    words = np.rint(matrix * 2.0**30) if fixed else matrix.astype(dtype)
    if not _fits(words, dtype):
        raise bad_word(gates.number(gate), dtype, gates.place(gate))
    a, b = _pairs(cube, gates, gate)
    words = words.astype(cube.dtype).T.reshape(8, -1, *[1] * (a.ndim - 2))
    row = _fixed_row if fixed else _float_row
    new_a, new_b = row(words[:4], a, b), row(words[[6, 7, 4, 5]], b, a)
    if not (_fits(new_a, dtype) and _fits(new_b, dtype)):
        raise overflow(gates.number(gate), dtype, gates.place(gate))
    a[...], b[...] = new_a, new_b


def apply(state: Data, matrices: Data, *, gates: GateTable) -> Data:
    cube = _cube(state)
    for gate in range(len(gates)):
        _apply_gate(cube, state.dtype, matrices, gates, gate)
    # Adding zero turns -0.0 into 0.0.
    return np.asarray(cube + 0, state.dtype).reshape(state.shape)


def _float_dot(a: Data, b: Data) -> Data:
    a, b = a.astype(F64), b.astype(F64)
    return np.asarray(np.rint(fma(a[..., 1], b[..., 1], a[..., 0] * b[..., 0]) * 2.0**60))


def _dot(a: Data, b: Data) -> Data:
    """Row by row, as Python integers, which cannot overflow."""
    if a.dtype.kind == "i":
        a, b = a.astype(object), b.astype(object)
        return np.asarray(a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1])
    scaled = _float_dot(a, b)
    if not np.all(np.isfinite(scaled)):
        raise bad_weight()
    return np.array([int(value) for value in scaled.ravel().tolist()], object).reshape(scaled.shape)


def _weights(state: Data) -> Data:
    """A row for each entry."""
    weights = _dot(state, state).reshape(-1, state.shape[-2])
    if not all(0 < total < 2**63 for total in weights.sum(axis=1)):
        raise bad_weight()
    return weights.astype(U64)


def sample(state: Data, stream: Data, *, shape: Shape) -> Data:
    weights, outcomes = _weights(state), []
    streams = np.broadcast_to(stream.reshape(-1, 3), (len(weights), 3)).tolist()
    for running, (seed, first_shot, draw) in zip(np.cumsum(weights, axis=1), streams):
        shots = np.arange(shape[-1], dtype=U64) + first_shot
        x = philox([shots & 0xFFFFFFFF, shots >> 32, draw, 0], seed)
        thresholds = mulhi(x[0] + (x[1] << 32), np.asarray(running[-1]))
        outcomes.append(np.searchsorted(running, thresholds, side="right"))
    return np.array(outcomes, I64).reshape(shape)


def _times_i(amplitudes: Data) -> Data:
    return np.stack([-amplitudes[..., 1], amplitudes[..., 0]], axis=-1)


def _image(state: Data, flips: int, signs: int) -> Data:
    """Y is i X Z: first the signs, then the flips, then a factor i for each Y."""
    index = np.arange(state.shape[-2])
    negative = np.bitwise_count(index & signs) % 2 == 1
    image = np.where(negative[:, None], -state, state)[..., index ^ flips, :]
    for _ in range((flips & signs).bit_count() % 4):
        image = _times_i(image)
    return image


def expect(state: Data, paulis: Data) -> Data:
    _weights(state)
    states = (state.astype(I64) if state.dtype == I32 else state).reshape(-1, *state.shape[-2:])
    totals = np.zeros((len(states), len(paulis)))
    for term, (flips, signs) in enumerate(paulis.tolist()):
        sums = _dot(states, _image(states, flips, signs)).sum(axis=1)
        totals[:, term] = [float(total) * 2.0**-60 for total in sums]
    return totals.reshape(*state.shape[:-2], len(paulis))


def pauli_sum(state: Data, paulis: Data, weights: Data) -> Data:
    wide, total = state.astype(F64), np.zeros(state.shape, F64)
    for term, (flips, signs) in enumerate(paulis.tolist()):
        total = fma(weights[..., term, None, None], _image(wide, flips, signs), total)
    return np.asarray(total.astype(state.dtype) + 0)


def overlaps(
    state: Data, cotangent: Data, matrices: Data, *, gates: GateTable, marked: bytes
) -> Data:
    _weights(state)
    cubes = _cube(cotangent), _cube(state)
    sums = np.zeros((len(cubes[0]), len(gates), len(Overlap), 2), I64)
    for gate, is_marked in enumerate(marked):
        left, right = (_pairs(cube, gates, gate) for cube in cubes)
        for overlap in OVERLAPS_OF.get(KINDS[gates.kinds[gate]].form, ()) if is_marked else ():
            for bit in (0, 1):
                other = right[bit if overlap == Overlap.OWN else 1 - bit]
                dots = _float_dot(
                    left[bit], other if overlap == Overlap.PARTNER else _times_i(other)
                )
                sums[:, gate, overlap, bit] = dots.astype(I64).reshape(len(sums), -1).sum(axis=1)
        for cube in cubes:
            _apply_gate(cube, state.dtype, matrices, gates, gate)
    return sums.reshape(*state.shape[:-2], *sums.shape[1:])
