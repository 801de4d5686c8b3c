"""A case for each public function of arrays. It takes a dtype, and gives arrays."""

import inspect
from functools import partial

import numpy as np

import samebits as sb
from tests.frozen.inputs import noise, tame, wild

# These compute no array of their own, or have their digests among the circuits or the gradients.
OTHERS = """
    async_eval broadcast_shapes can_cast certify checking compile compile_mlir composite
    default_pipeline describe devices digest eval finfo grad iinfo isdtype lower ndim plot
    promote_types register_device result_type sample shape simulate size tune value_and_grad
    verify with_receipt allowing load pack
""".split()
DTYPES = [
    getattr(sb, name)
    for name in """
        bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
        complex64 complex128
    """.split()
]


def x(dtype, *shape, seed=0):
    return sb.asarray(tame(dtype, shape or (5, 7), seed))


def y(dtype, *shape):
    return x(dtype, *shape, seed=1)


def w(dtype, position=0):
    return sb.asarray(wild(dtype, position))


def places(limit, *shape):
    return (noise(np.uint8, int(np.prod(shape)), 2) % limit).astype(np.int64).reshape(shape)


def _reduction(f, t):
    return f(x(t, 3, 301)), f(x(t), axis=0), f(w(t)[:64].reshape(-1, 2), axis=1)


def _product(f, t):
    """It has more than two runs of terms."""
    return f(x(t, 2, 515), y(t, 515))


# How to call the functions that are not elementwise, by their names.
CALLS = {
    "all amax amin any argmax argmin count_nonzero max mean min prod ptp std sum var": _reduction,
    "cumprod cumsum cumulative_prod cumulative_sum diff softmax": lambda f, t: (
        f(x(t, 2, 37), axis=1),
        f(x(t), axis=0),
    ),
    "argsort sort": lambda f, t: (f(w(t)), f(x(t), axis=0, descending=True)),
    """argwhere flatnonzero nonzero unique unique_all unique_counts unique_inverse
    unique_values""": lambda f, t: f(w(t)),
    """atleast_1d atleast_2d atleast_3d diag diagonal empty_like expand_dims flip fliplr flipud
    matrix_transpose permute_dims ravel rot90 trace transpose tril triu unstack""": lambda f, t: f(
        x(t)
    ),
    "dot inner matmul vecdot": _product,
    "allclose append array_equal isin outer vdot": lambda f, t: (f(x(t), y(t)), f(x(t), x(t))),
    "column_stack concat concatenate dstack hstack stack vstack": lambda f, t: f([x(t), y(t)]),
    "array_split dsplit hsplit split vsplit": lambda f, t: f(x(t, 2, 4, 2), 2),
    "repeat roll tile": lambda f, t: f(x(t), 3),
    "moveaxis swapaxes": lambda f, t: f(x(t, 2, 3, 4), 0, 2),
    "empty eye identity ones tri zeros": lambda f, t: f(3, dtype=t),
    "broadcast_arrays meshgrid": lambda f, t: f(x(t, 3), y(t, 1)),
    "around round": lambda f, t: [f(w(t), decimals=places) for places in (0, 2, -1)],
    "arange": lambda f, t: f(0.1, 9, 0.7, dtype=t) if t.kind not in "biu" else f(1, 99, 7, dtype=t),
    "astype": lambda f, t: [f(w(t), to) for to in DTYPES if to.kind == "c" or t.kind != "c"],
    "bitcast": lambda f, t: (f(w(t), sb.uint8), f(sb.asarray(noise(np.uint8, 64, 0)), t)),
    "broadcast_to": lambda f, t: f(x(t), (2, 5, 7)),
    "clip where": lambda f, t: f(w(t), w(t, 1), w(t, 2)),
    "conv2d": lambda f, t: f(x(t, 1, 5, 4, 60), y(t, 3, 3, 30, 2), stride=2, padding="same", groups=2),
    "einsum": lambda f, t: f("ij,kj,kl->l", x(t), y(t), x(t)),
    "from_dlpack": lambda f, t: f(x(t)),
    "full": lambda f, t: f(3, 2.7, dtype=t),
    "full_like": lambda f, t: f(x(t), 2.7),
    "ldexp": lambda f, t: f(w(t), (places(255, len(w(t))) - 127) * 9),
    "linspace": lambda f, t: f(0.1, 9, 13, dtype=t),
    "pad": lambda f, t: [f(x(t), 2, mode) for mode in "constant edge reflect symmetric wrap".split()],
    "reshape": lambda f, t: f(x(t), (7, 5)),
    "searchsorted": lambda f, t: f(sb.sort(w(t)), w(t, 1)),
    "squeeze": lambda f, t: f(x(t, 3, 1)),
    "take": lambda f, t: f(x(t), sb.asarray(places(5, 9)), axis=0),
    "take_along_axis": lambda f, t: f(x(t), sb.asarray(places(7, 5, 2)), axis=1),
    "tensordot": lambda f, t: f(x(t, 2, 20, 30), y(t, 20, 30)),
    "cond": lambda f, t: [f(sb.asarray(p), sb.add, sb.multiply, x(t), y(t)) for p in (0, 1)],
    "fori_loop": lambda f, t: f(0, 3, lambda _, a: a * y(t) + a, x(t)),
    "scan": lambda f, t: f(lambda a, b: (a * b, a + b), y(t, 7), x(t), reverse=True),
    "while_loop": lambda f, t: f(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * c[1]), (0, x(t))),
    "vmap": lambda f, t: f(sb.dot, (0, None))(x(t), y(t, 7)),
}  # fmt: skip
_CALL_OF = {name: call for names, call in CALLS.items() for name in names.split()}


def _elementwise(f, t):
    parameters = inspect.signature(f).parameters.values()
    count = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
    result = f(*(w(t, position) for position in range(count)))
    for part in result if isinstance(result, tuple) else [result]:
        assert part.shape == w(t).shape, "it is not elementwise, so add it to CALLS or OTHERS"
    return result


_KEY = 2**63 + 7
_UNNAMED = {
    "at.add": lambda t: x(t).at[sb.asarray(places(5, 9))].add(y(t, 9, 7)),
    "at.max": lambda t: x(t).at[sb.asarray(places(5, 9))].max(y(t, 9, 7)),
    "at.min": lambda t: x(t).at[sb.asarray(places(5, 9))].min(y(t, 9, 7)),
    "grad of at.max": lambda t: sb.grad(
        lambda a: (a.at[places(5, 9)].max(a[places(3, 9)]) * y(t)).sum().real
    )(x(t)),
    "pad by statistics": lambda t: [sb.pad(x(t), 2, m) for m in ("maximum", "minimum", "mean")],
    "at.set": lambda t: (x(t).at[places(5, 9)].set(y(t, 9, 7)), x(t).at[1::2].set(y(t, 7))),
    "grad of stop_gradient": lambda t: sb.grad(lambda a: (a * sb.stop_gradient(a)).sum().real)(
        x(t)
    ),
    "linalg.norm": lambda t: [np.linalg.norm(x(t), p, 1) for p in (None, 0, 1, 3, np.inf)],
}
_RANDOM = {
    "bits normal uniform": lambda f, t: f(sb.random.key(_KEY), (67,), t),
    "integers": lambda f, t: f(sb.random.key(_KEY), (67,), 3, 100, t),
    "fold_in split": lambda f, t: f(sb.random.key(_KEY), 5),
    "key": lambda f, t: f(x(t)[0, 0]),
}


def cases():
    found = dict(_UNNAMED)
    for name in sb.__all__:
        f = getattr(sb, name)
        if callable(f) and not isinstance(f, type) and name not in OTHERS:
            found[name] = partial(_CALL_OF.get(name, _elementwise), f)
    calls = {name: call for names, call in _RANDOM.items() for name in names.split()}
    for name in sb.random.__all__:
        found[f"random.{name}"] = partial(calls[name], getattr(sb.random, name))
    return found
