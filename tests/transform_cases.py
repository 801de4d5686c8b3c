"""Functions of one (3, 4) array that between them reach every array op, in all its forms."""

import numpy as np

import samebits as sb

INDICES = np.array([2, 0, 2, 2, 1, 0])


def weights(x, *shape):
    return sb.asarray(sample(*shape, seed=5) + 0.5, x.dtype)


def written(x):
    out = sb.zeros((4, 4), x.dtype)
    for row in range(3):
        out[row] = x[row] * out[row - 1] + x[row]
    out[1:3, ::2] *= x[:2, :2]
    return out


def image(x):
    return sb.tile(x, (4, 3)).reshape(2, 6, 6, 2) * weights(x, 2, 6, 6, 2)


def wave(x):
    return x + 1j * x[::-1, ::-1] ** 2


CASES = {
    "itself": lambda x: x,
    "unused": lambda x: weights(x, 2),
    "scalar operands": lambda x: sb.fma(x[0, 0], x[0, 0], x) / x[1, 2] + x[2, 2] * weights(x, 4),
    "reshape": lambda x: x.T.reshape(2, 6)[:, ::-1],
    "slices": lambda x: x[1:, ::2] * x[:2, 3:0:-2] + x[0, :2] + x[:0].sum(),
    "broadcast": lambda x: x[:, None, :] * x[None, :, :1] + sb.broadcast_to(x[0], (3, 3, 4)),
    "diagonal": lambda x: sb.diagonal(x, 1) * sb.trace(x) + sb.tril(x).sum(1),
    "concat": lambda x: sb.concat([x, x[:, :1] * 2, x[:, :0], x * x], axis=1),
    "long stack": lambda x: sb.stack([x[k % 3] * k for k in range(19)], axis=1),
    "pad": lambda x: sb.pad(x, 1) * sb.pad(x, 1, mode="reflect") + sb.pad(x, 1, mode="edge"),
    "roll and repeat": lambda x: sb.repeat(sb.roll(x, 1, 1), 2, 0) * sb.repeat(x, [1, 0, 5], 0),
    "writes": written,
    "mask": lambda x: x.at[x > 0.5].set(0) * x,
    "rows": lambda x: x[INDICES] * x[sb.argsort(x[:, 0])][INDICES],
    "columns": lambda x: x[:, INDICES] * x[INDICES, INDICES],
    "one index": lambda x: x[sb.argmax(x[:, 0])] * x.ravel()[sb.argmin(x)],
    "constant table": lambda x: weights(x, 4, 2)[sb.argmax(x, 1)] * x[:, :2],
    "take along": lambda x: sb.take_along_axis(x, sb.argmin(x, 1)[:, None], 1),
    "set": lambda x: x.at[INDICES].set(sb.tile(x * x, (2, 1))) * x,
    "add": lambda x: x.at[INDICES].add(sb.tile(x * x, (2, 1))) * x,
    "set by value": lambda x: x.at[sb.argmax(x, 0) // 2].set(x.T[:, :1] * x[0]) * x,
    "add by value": lambda x: x.at[sb.argmax(x, 0)[INDICES]].add(x[INDICES] ** 2) * x,
    "sum": lambda x: x.sum() * x.sum(0) + x.mean(1, keepdims=True),
    "prod": lambda x: x.prod() + x.prod(0) + x.prod(1, keepdims=True) + x[:1].prod(0),
    "extremes": lambda x: x.max() * x.min(0) + sb.ptp(x, 1, keepdims=True),
    "statistics": lambda x: x.var(0) + x.std(ddof=1) + sb.softmax(x, 0),
    "cumsum": lambda x: x.cumsum(0) * x.cumsum(1) + sb.diff(x, axis=0, prepend=x[:1] * 2),
    "cumprod": lambda x: x.cumprod().reshape(3, 4) + x.cumprod(0) + x[:1].cumprod(0),
    "sort": lambda x: sb.sort(x, 0) * sb.sort(x, descending=True),
    "matmul": lambda x: x @ x.T + x @ weights(x, 4, 3) + weights(x, 3, 4) @ x[0],
    "stacked": lambda x: (x.reshape(2, 3, 2) @ weights(x, 2, 2, 3)) @ x[:, :2],
    "stacked on the right": lambda x: weights(x, 2, 2, 3) @ x.reshape(2, 3, 2),
    "einsum": lambda x: sb.einsum("ii,ij,kj->ik", x[:, :3], x, x) + sb.vecdot(x, x),
    "conv2d": lambda x: sb.conv2d(image(x), sb.tile(x, (3, 1)).reshape(3, 3, 2, 2), padding=1),
    "strided conv2d": lambda x: sb.conv2d(
        image(x), x.reshape(3, 2, 1, 2), stride=(2, 1), dilation=(1, 2), groups=2
    ),
    "clip": lambda x: sb.clip(x, 0.3, x[0, 0]) * sb.relu(x - 0.5) + sb.fmax(x, x[0]),
    "powers": lambda x: x**2 * x**3 + x**-1 * x**0.5 + x**0 + x**1 + 2**x + x**1.5,
    "parts": lambda x: sb.modf(x * 3)[0] * sb.frexp(x)[0] + sb.ldexp(x, 3) * sb.round(x, 1),
    "moduli": lambda x: abs(wave(x)) ** 2 + sb.angle(wave(x)),
    "complex products": lambda x: (wave(x) @ wave(x).conj().T).imag + wave(x).prod().real,
    "complex moves": lambda x: (wave(x).cumprod(1)[INDICES] * wave(x).max() + wave(x).var()).real,
    "random": lambda x: sb.random.uniform(
        sb.random.fold_in(sb.random.key(sb.argmax(x)), 3), (3, 4), x.dtype, x, 2 + x[0]
    ),
}


def sample(*shape, dtype=np.float64, seed=0):
    """In (0.2, 0.9), from integers, so that every machine has the same bits."""
    words = np.asarray(sb.random.bits(sb.random.key(seed, device="interpreter"), shape))
    return np.asarray(sb.asarray(0.2 + words * (0.7 / 2**32), dtype, "interpreter"))


def scalar(function):
    """A real number that depends on each element of the result in its own way."""

    def loss(*args):
        y = function(*args)
        mix = sb.asarray(sample(2, *y.shape, seed=9), y.real.dtype)
        return (
            (y.real * mix[0] + y.imag * mix[1]).sum() if y.dtype.kind == "c" else (y * mix[0]).sum()
        )

    return loss
