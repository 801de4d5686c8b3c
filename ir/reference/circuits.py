"""Gates, weights, samples and expectations, one gate at a time and with no special cases."""

import numpy as np

from samebits.ir.formats import bad_weight, bad_word, overflow
from samebits.ir.reference.philox import philox
from samebits.ir.reference.scalars import fma, mulhi
from samebits.ir.table import GateTable
from samebits.ir.types import F64, I32, I64, U64, Data, DType, Shape


def basis(*, index: int, shape: Shape, dtype: DType) -> Data:
    state = np.zeros(shape, dtype)
    state[index, 0] = 1 << 30 if dtype == I32 else 1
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


def apply(state: Data, matrices: Data, *, gates: GateTable) -> Data:
    dtype, qubits = state.dtype, gates.qubits
    fixed = dtype == I32
    row = _fixed_row if fixed else _float_row
    # One axis for each qubit, the highest first.
    cube = state.astype(I64 if fixed else dtype).reshape((2,) * qubits + (2,))
    for gate, (target, controls) in enumerate(zip(gates.targets.tolist(), gates.controls.tolist())):
        words = np.rint(matrices[gate] * 2.0**30) if fixed else matrices[gate].astype(dtype)
        if not _fits(words, dtype):
            raise bad_word(gate, dtype, gates.place(gate))
        words = words.astype(cube.dtype)
        where = [1 if controls >> q & 1 else slice(None) for q in reversed(range(qubits))]
        axis = qubits - 1 - target
        a, b = (cube[(*where[:axis], bit, *where[axis + 1 :])] for bit in (0, 1))
        new_a, new_b = row(words[:4], a, b), row(words[[6, 7, 4, 5]], b, a)
        if not (_fits(new_a, dtype) and _fits(new_b, dtype)):
            raise overflow(gate, dtype, gates.place(gate))
        a[...], b[...] = new_a, new_b
    # Adding zero turns -0.0 into 0.0.
    return np.asarray(cube + 0, dtype).reshape(state.shape)


def _dot(a: Data, b: Data) -> Data:
    """Row by row, as Python integers, which cannot overflow."""
    if a.dtype.kind == "i":
        a, b = a.astype(object), b.astype(object)
        return np.asarray(a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1])
    a, b = a.astype(F64), b.astype(F64)
    scaled = np.rint(fma(a[:, 1], b[:, 1], a[:, 0] * b[:, 0]) * 2.0**60)
    if not np.all(np.isfinite(scaled)):
        raise bad_weight()
    return np.array([int(value) for value in scaled.tolist()], object)


def _weights(state: Data) -> Data:
    weights = _dot(state, state)
    if not 0 < weights.sum() < 2**63:
        raise bad_weight()
    return weights.astype(U64)


def sample(state: Data, stream: Data, *, shape: Shape) -> Data:
    seed, first_shot, draw = stream.tolist()
    running = np.cumsum(_weights(state))
    shots = np.arange(shape[0], dtype=U64) + first_shot
    x = philox([shots & 0xFFFFFFFF, shots >> 32, draw, 0], seed)
    thresholds = mulhi(x[0] + (x[1] << 32), np.asarray(running[-1]))
    return np.searchsorted(running, thresholds, side="right").astype(I64)


def expect(state: Data, paulis: Data) -> Data:
    _weights(state)
    state = state.astype(I64) if state.dtype == I32 else state
    index = np.arange(len(state))
    totals = []
    for flips, signs in paulis.tolist():
        # Y is i X Z: first the signs, then the flips, then a factor i for each Y.
        negative = np.bitwise_count(index & signs) % 2 == 1
        image = np.where(negative[:, None], -state, state)[index ^ flips]
        for _ in range((flips & signs).bit_count() % 4):
            image = np.stack([-image[:, 1], image[:, 0]], axis=-1)
        totals.append(float(_dot(state, image).sum()) * 2.0**-60)
    return np.array(totals, F64)
