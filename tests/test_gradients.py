"""
Derivatives: accurate against finite differences, and frozen by digests.

`python -m tests.test_gradients` prints the digests, for adding a new case's to frozen.json.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import samebits as sb
from samebits.frontend.graph import count_uses
from samebits.frontend.numpy.maps import apply
from samebits.frontend.transforms import patterns
from samebits.frontend.transforms.formulas import FORMULAS
from samebits.frontend.transforms.rules import VJP_RULES, load_rules
from samebits.ir import functions, ops, types
from samebits.ir.primitives import PRIMITIVES
from tests.frozen import FROZEN
from tests.helpers import assert_same_bits
from tests.transform_cases import CASES, sample, scalar

pytestmark = pytest.mark.usefixtures("on_interpreter")

INEXACT = [types.F16, types.BF16, types.F32, types.F64, types.C64, types.C128]
# Their results change type or bits, so cases of their own cover them.
CONVERSIONS = {"astype", "convert", "bitcast", "reinterpret", "probability"}
FUNCTIONS = sorted(FORMULAS.keys() - CONVERSIONS)
COSTLY = {"powers", "complex products", "complex moves", "long stack", "moduli", "random"}
NESTED = {"concat", "writes", "set", "prod", "extremes", "cumprod", "matmul", "strided conv2d"}


def cases(slow):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in CASES]


def frozen(name):
    return FROZEN["gradients"][name]


def test_every_function_and_op_has_a_derivative():
    load_rules()
    functions.load_library()
    rules = {name: primitive.result for name, primitive in PRIMITIVES.items()}
    rules |= {name: found.result for (name, _), found in functions._COMPOSITES.items()}
    for name, result in rules.items():
        for dtype in INEXACT[2:]:
            if functions.is_defined(name, dtype) and not functions.is_users(name):
                assert name in FORMULAS or result(dtype).kind in "biu", name
    missing = {op for op in ops.OPS.values() if op.name.startswith("array.")} - set(VJP_RULES)
    assert missing == {ops.CONSTANT, ops.TABLE, ops.IOTA, ops.CHECK, ops.ARGSORT, ops.PHILOX}


def test_the_docs_name_every_function():
    page = (Path(__file__).parent.parent / "docs" / "gradients.md").read_text()
    internal = {"convert", "reinterpret", "frexp_fraction", "probability"}
    assert [name for name in FORMULAS.keys() - internal if f"`{name}" not in page] == []


def elementwise(name):
    """The function of operands that are stacked as rows."""

    def function(x):
        if name == "where":
            return sb.where(x[0].real > 0, x[1], x[2])
        if name == "ldexp":
            return sb.ldexp(x[0], np.arange(-4, 4))
        return apply(name, *(x[k] for k in range(len(FORMULAS[name]))))

    return function


def points(name, dtype):
    """Inside the domain, in every quadrant that it has, and away from kinks."""
    x = sample(3, 8) * [[1, -1] * 4, [1, 1, -1, -1] * 2, [1] * 8]
    if dtype in types.COMPLEX:
        x = x * 1.5 + 1j * (sample(3, 8, seed=1) * [1, 1, 1, 1, -1, -1, -1, -1])
    elif name in ("log", "log2", "log10", "sqrt", "acosh", "pow"):
        x[0] = abs(x[0]) * 3 + (name == "acosh")
    elif name not in ("asin", "acos", "atanh", "log1p"):
        x[0] *= 3
    return sb.asarray(x, dtype)


def dtypes_of(name):
    has = [dtype for dtype in INEXACT if functions.is_defined(name, dtype)]
    return [dtype for dtype in has if name != "complex" or dtype not in types.HALVES]


def assert_matches_differences(loss, x, gradient):
    """Along a random direction. A complex gradient is d/d(re) - i d/d(im)."""
    direction = sample(*x.shape, seed=3) - 0.55
    if x.dtype in types.COMPLEX:
        direction = direction + 1j * (sample(*x.shape, seed=4) - 0.55)
    step = 1e-6
    rise = float(loss(x + step * direction)) - float(loss(x - step * direction))
    slope = (np.asarray(gradient) * direction).sum().real
    assert slope == pytest.approx(rise / (2 * step), rel=1e-6, abs=1e-7)


def function_gradients(name):
    return {d: sb.grad(scalar(elementwise(name)))(points(name, d)) for d in dtypes_of(name)}


def digest_of(arrays):
    return sb.digest(np.frombuffer(b"".join(x.tobytes() for x in arrays), np.uint8))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    loss, gradients = scalar(elementwise(name)), function_gradients(name)
    for dtype, gradient in gradients.items():
        x, wide = points(name, dtype), types.C128 if dtype in types.COMPLEX else types.F64
        assert gradient.dtype == dtype
        if name == "stop_gradient":
            assert not gradient.any()
        elif dtype == wide:
            assert_matches_differences(loss, x, gradient)
        else:
            expected = np.asarray(sb.grad(loss)(x.astype(wide)))
            tolerance = 8 * sb.finfo(dtype).eps
            np.testing.assert_allclose(np.asarray(gradient, wide), expected, tolerance)
    assert digest_of(gradients.values()) == frozen(name)


def second_derivative(name):
    dtype = types.F64 if types.F64 in dtypes_of(name) else types.C128
    loss, x = scalar(sb.grad(scalar(elementwise(name)))), points(name, dtype)
    return loss, x, sb.grad(loss)(x)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivative_of_function(name):
    loss, x, gradient = second_derivative(name)
    assert_matches_differences(loss, x, gradient)
    assert sb.digest(gradient) == frozen(f"second {name}")


def case_gradients(name):
    loss = scalar(CASES[name])
    dtypes = [types.F64, types.F32, types.BF16]
    return [sb.grad(loss)(sample(3, 4, dtype=dtype)) for dtype in dtypes]


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    loss, gradients = scalar(CASES[name]), case_gradients(name)
    assert_matches_differences(loss, sb.asarray(sample(3, 4)), gradients[0])
    assert digest_of(gradients) == frozen(f"case {name}")


@pytest.mark.parametrize("name", cases(slow=COSTLY))
def test_neither_a_batch_nor_compile_changes_a_gradient(name):
    loss, xs = scalar(CASES[name]), sample(2, 3, 4, dtype=np.float32)
    alone = sb.compile(sb.grad(loss))(xs[1])
    assert_same_bits(sb.vmap(sb.grad(loss))(xs)[1], alone)
    assert_same_bits(sb.grad(lambda xs: sb.vmap(sb.compile(loss))(xs).sum())(xs)[1], alone)


@pytest.mark.parametrize("name", cases(slow=CASES.keys() - NESTED))
def test_second_derivative_of_case(name):
    loss, x = scalar(sb.grad(scalar(lambda x: CASES[name](x) ** 2))), sb.asarray(sample(3, 4))
    assert_matches_differences(loss, x, sb.grad(loss)(x))


@pytest.mark.parametrize("read", [lambda s: abs(s.amplitudes) ** 2, sb.State.probabilities])
def test_probabilities_of_a_state(read):
    def probabilities(angles):
        circuit = sb.Circuit(2).ry(angles[0], 0).cx(0, 1).rx(angles[1], 1)
        return read(sb.simulate(circuit, "c128"))

    loss, angles = scalar(probabilities), sb.asarray(sample(2))
    assert_matches_differences(loss, angles, sb.grad(loss)(angles))


def test_the_derivative_of_a_probability():
    for dtype in np.float32, np.float64:
        x, g = sample(2, 8, dtype=dtype), sample(8, seed=1)
        gradient = sb.grad(lambda x, g: (apply("probability", *x) * g).sum())(x, g)
        assert_same_bits(gradient, (g * (2 * x.astype(np.float64))).astype(dtype))


def assert_device_agrees(device, losses, args):
    def gradients(args):
        return [sb.grad(loss)(x) for loss, x in zip(losses, args)]

    args = list(map(np.asarray, args))
    for actual, expected in zip(sb.compile(gradients, device=device)(args), gradients(args)):
        assert_same_bits(actual, expected)


def test_devices_agree(device):
    names = ["rows", "strided conv2d", "take along"]
    losses = [scalar(CASES[name]) for name in names]
    assert_device_agrees(device, losses, [sample(3, 4, dtype=np.float32)] * len(names))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_devices_agree_on_case(device, name):
    assert_device_agrees(device, [scalar(CASES[name])], [sample(3, 4, dtype=np.float32)])


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_devices_agree_on_function(device, name):
    args = [points(name, dtype) for dtype in dtypes_of(name)]
    assert_device_agrees(device, [scalar(elementwise(name))] * len(args), args)


def slopes(function, *values, dtype=np.float64):
    return sb.grad(lambda x: function(x).sum())(np.array(values, dtype)).tolist()


def test_ties_and_kinks():
    assert slopes(sb.abs, -2, -0.0, 0.0) == [-1, 1, 1]
    assert slopes(sb.relu, -1, 0, 1) == [0, 0, 1]
    assert slopes(lambda x: sb.maximum(x, 0), -1, 0, 1, np.nan) == [0, 0.5, 1, 1]
    assert slopes(lambda x: sb.clip(x, 0, 1), -1, 0, 0.5, 1, 2) == [0, 0.5, 1, 0.5, 0]
    assert slopes(sb.max, 3, 1, 3, 3, 3) == [0.25, 0, 0.25, 0.25, 0.25]
    assert slopes(sb.min, 3, np.nan) == [0, 1]


def test_no_needless_nan():
    assert slopes(sb.prod, 2, 0, 3) == [0, 6, 0]
    assert slopes(sb.cumprod, 2, 0, 3, 0) == [1, 8, 0, 0]
    assert slopes(lambda x: x**0 + x**1 + x**2 + x**3, 0) == [1]
    assert slopes(lambda y: 0.0**y, 2) == [0]
    assert slopes(lambda x: abs(x + 0j) ** 2 + sb.hypot(x, x) + sb.angle(x + 0j), 0) == [0]
    assert slopes(lambda x: sb.logaddexp(x, -np.inf), -np.inf, 0) == [0.5, 1]
    for function in sb.tanh, sb.sigmoid, sb.erf, sb.atan, sb.softmax:
        assert slopes(function, -1e300, 1e300) == [0, 0]
    assert slopes(sb.asinh, 2.0**600) == slopes(sb.acosh, 2.0**600) == [2.0**-600]
    assert slopes(lambda x: 2.0**600 / x, 2.0**600) == [-(2.0**-600)]


def test_tails_keep_their_digits():
    assert slopes(sb.tanh, 20, dtype=np.float32) == pytest.approx([np.cosh(20) ** -2], 1e-6, 0)
    assert slopes(sb.sigmoid, 40, dtype=np.float32) == pytest.approx([np.exp(-40)], 1e-6, 0)
    assert slopes(sb.expm1, -40, dtype=np.float32) == pytest.approx([np.exp(-40)], 1e-6, 0)


def test_higher_derivatives_at_special_points():
    assert float(sb.grad(sb.grad(sb.grad(sb.tanh)))(0.0)) == -2
    for y in 0.0, 2.0, 3.0:
        mixed = sb.grad(lambda y: sb.grad(sb.pow)(2.0, y))(y)
        assert float(mixed) == pytest.approx(2 ** (y - 1) * (1 + y * np.log(2)))


@pytest.mark.parametrize("exponent", [2, 3, -1, 0.5, 1.5])
def test_a_traced_exponent_gives_the_same_bits(exponent):
    def both(x, exponent):
        first = sb.grad(scalar(lambda x: x**exponent * x))
        return first(x), sb.grad(scalar(first))(x)

    x = sample(32, dtype=np.float32)
    for traced, constant in zip(sb.compile(both)(x, exponent), both(x, exponent)):
        assert_same_bits(traced, constant)


def test_uses_add_in_reverse_order_of_tracing():
    def function(x, *factors):
        a, b, c = (x * factor for factor in factors)
        return c + a + b

    big = 2.0**60
    assert float(sb.grad(function)(1.0, 1.0, big, -big)) == 1
    assert float(sb.grad(function)(1.0, big, -big, 1.0)) == 0

    def through_vmap(x):
        return sb.vmap(lambda one: function(x, one, big, -big))(np.ones(1)).sum()

    assert float(sb.grad(through_vmap)(1.0)) == 1


def test_a_view_collects_its_own_uses_first():
    def function(x):
        flipped = x[::-1]
        return flipped[0] * 2.0**60 + x[1] - flipped[0] * 2.0**60

    assert sb.grad(function)(np.ones(2)).tolist() == [0, 1]


def test_orders_of_summation():
    g = (sample(5, 3, dtype=np.float32) - 0.5) * 10.0 ** np.arange(-2, 3, dtype=np.float32)[:, None]
    x, rows = np.ones((2, 3), np.float32), np.array([1, 1, 0, 1, 1])
    assert_same_bits(sb.grad(lambda x: (x * g).sum())(x[0]), sb.sum(g, 0))
    assert_same_bits(sb.grad(lambda x: (x * g).sum())(x[0, 0]), sb.sum(g))
    gathered = sb.grad(lambda x: (x[rows] * g).sum())(x)
    assert_same_bits(gathered, np.stack([g[2], ((g[0] + g[1]) + g[3]) + g[4]]))


def test_windows_add_as_a_tree_over_the_taps():
    weights, g = sample(3, 2, 1, 1, dtype=np.float32), sample(1, 6, 7, 1, dtype=np.float32)
    layers = np.zeros((3, 2, 1, 8, 8, 1), np.float32)
    for row, column in np.ndindex(3, 2):
        layers[row, column, :, row : row + 6, column : column + 7] = g * weights[row, column]
    gradient = sb.grad(lambda x: (sb.conv2d(x, weights) * g).sum())(layers[0, 0])
    assert_same_bits(gradient, sb.sum(layers, (0, 1)))


def test_a_shared_value_sums_over_the_batch():
    xs, g = sample(300, 2, dtype=np.float32), sample(300, 3, dtype=np.float32, seed=1)

    def loss(w, b):
        return sb.vmap(lambda x, own: ((x @ w + b) * own).sum())(xs, g).sum()

    by_w, by_b = sb.grad(loss, (0, 1))(g[:2], g[0])
    assert_same_bits(by_w, sb.matmul(xs.T, g))
    assert_same_bits(by_b, sb.sum(g, 0))


def test_a_gradient_has_no_negative_zero():
    assert_same_bits(sb.grad(lambda x: (x * -0.0).sum())(np.ones(2)), np.zeros(2))


@pytest.mark.parametrize(
    ("select", "width"),
    [
        (lambda x, k: x[k], 6),
        (lambda x, k: x[k, k], 3),
        (lambda x, k: x[k, 1], 3),
        (lambda x, k: x[:, k], 3),
        (lambda x, k: x[k, :, 1:], 1),
        (lambda x, k: x[k, :, ::-1], 1),
        (lambda x, k: x[..., k], 1),
        (lambda x, k: x[sb.arange(4) - 1, k], 3),
        (lambda x, k: x[sb.arange(4) * 0, k], 3),
        (lambda x, k: sb.vmap(lambda row: x[row])(k), 6),
        (lambda x, k: x[k[0]], None),
        (lambda x, k: x[::-2, k[3], 1:], None),
        (lambda x, k: x[sb.arange(4), k], None),
        (lambda x, k: x[sb.arange(3) * -1 + 3, 1, k[1:]], None),
        (lambda x, k: sb.take_along_axis(x, k[:, None, None], 2), None),
        (lambda x, k: sb.vmap(lambda row, index: row[index])(x, k), None),
    ],
)
def test_a_gather_goes_back_by_whole_rows_or_with_no_scatter(select, width, monkeypatch):
    loss, x, k = scalar(select), sample(4, 2, 3), sb.asarray([1, 0, 1, -1]) + 0
    gradient = sb.grad(loss)(x, k)
    widths = [node.type.shape[1] for node in count_uses([gradient.node]) if node.op is ops.SCATTER]
    assert widths == [width] * bool(width)
    monkeypatch.setattr(patterns, "_DEEPEST", -1)
    assert_same_bits(gradient, sb.grad(loss)(x, k))


def ops_of_gradient(name):
    return {node.op for node in count_uses([sb.grad(scalar(CASES[name]))(sample(3, 4)).node])}


def test_broadcasts_and_windows_need_no_scatter():
    for name in "broadcast", "slices", "conv2d", "strided conv2d", "one index":
        assert ops.SCATTER not in ops_of_gradient(name)
    assert ops.SCATTER in ops_of_gradient("rows")


if __name__ == "__main__":
    digests = {name: digest_of(function_gradients(name).values()) for name in FUNCTIONS}
    digests |= {f"second {name}": sb.digest(second_derivative(name)[2]) for name in FUNCTIONS}
    digests |= {f"case {name}": digest_of(case_gradients(name)) for name in CASES}
    print(json.dumps(digests, indent=1))
