"""How `grad`, `value_and_grad` and `stop_gradient` are called, and what they refuse."""

import math

import numpy as np
import pytest

import samebits as sb
from tests.helpers import assert_same_bits
from tests.transform_cases import sample

pytestmark = pytest.mark.usefixtures("on_interpreter")


def test_argnums_containers_and_aux():
    def loss(layer, x, mode, *, scale):
        y = layer["w"][0] * x + layer["b"]
        return (y * scale).sum(), {"y": y, "mode": mode, "count": (y > 0).sum()}

    layer, x = {"w": [np.float32(3)], "b": np.ones(2, np.float32), "idle": 1.0}, np.float32([1, 2])
    function = sb.value_and_grad(loss, argnums=(-2, 0), has_aux=True)
    (value, aux), (by_x, by_layer) = function(layer, x, "train", scale=2)
    assert (value.item(), aux["y"].tolist(), aux["mode"]) == (22, [4, 7], "train")
    assert aux["count"].item() == 2
    assert_same_bits(by_x, np.float32([6, 6]))
    assert_same_bits(by_layer["w"][0], np.float32(6))
    assert_same_bits(by_layer["b"], np.float32([2, 2]))
    assert_same_bits(by_layer["idle"], 0.0)
    gradient, aux = sb.grad(loss, 1, has_aux=True)(layer, x, "test", scale=1)
    assert (gradient.tolist(), aux["mode"]) == ([3, 3], "test")


def test_one_array_in_two_places_is_two_arguments():
    x = sb.asarray(3.0)
    assert [g.item() for g in sb.grad(sb.multiply, (0, 1))(x, x)] == [3, 3]
    assert sb.grad(lambda y: y * x)(x).item() == 3


def test_a_python_float_stays_weak():
    function = sb.value_and_grad(lambda a: (a * np.float32([1, 2])).sum())
    for value, gradient in function(0.1), sb.compile(function)(0.1):
        assert_same_bits(value, np.float32(0.1) + np.float32(0.2))
        assert_same_bits(gradient, 3.0)


def test_conversions():
    def function(x):
        return (x.astype(sb.float16) * 3).astype(sb.complex64).real + x.astype(sb.int32)

    assert_same_bits(sb.grad(function)(np.float64(1.5)), 3.0)
    assert sb.grad(lambda x: x.view(sb.int64).view(sb.float64))(np.float64(1.5)).item() == 0
    assert sb.grad(lambda z: abs(z) ** 2)(3 + 4j).item() == 6 - 8j


def test_an_inner_gradient_does_not_confuse_its_variable_with_the_outer_one():
    assert sb.grad(lambda x: x * sb.grad(lambda y: x + y)(x))(1.0).item() == 1
    assert sb.grad(lambda x: x * sb.grad(lambda y: x * y)(2.0))(3.0).item() == 6
    assert sb.grad(lambda x: sb.grad(lambda y: (y, x * y), has_aux=True)(2.0)[1])(3.0).item() == 2


def test_stop_gradient():
    assert sb.grad(lambda x: x * sb.stop_gradient({"a": x})["a"])(3.0).item() == 3
    assert sb.grad(sb.grad(lambda x: x * x * sb.stop_gradient(x)))(3.0).item() == 6
    rounded = sb.compile(lambda x: x + sb.stop_gradient(sb.round(x) - x))
    value, gradient = sb.value_and_grad(lambda x: sb.vmap(rounded)(x).sum())(np.array([0.25, 1.75]))
    assert (value.item(), gradient.tolist()) == (2, [1, 1])


def test_looking_at_values_changes_nothing(capsys):
    def loss(x, look):
        hidden = sb.tanh(x @ weights)[::-1]
        look(hidden)
        return (hidden[0] * hidden).sum() + x.sum()

    x, weights = sample(3, 4), sb.exp(sample(4, 2))
    expected = sb.grad(loss)(x, id)
    for look in sb.eval, print, sb.digest, lambda h: f"{h[0, 0]:.3f}", lambda h: sb.eval(weights):
        assert_same_bits(sb.grad(loss)(x, look), expected)
    assert capsys.readouterr().out == f"{sb.tanh(x @ weights)[::-1]}\n"


def test_python_may_branch_on_values():
    def root(x):
        guess = x
        while abs(guess * guess - x) > 1e-14:
            guess = (guess + x / guess) / 2
        return guess

    assert sb.grad(root)(4.0).item() == pytest.approx(1 / 4)
    assert sb.grad(sb.grad(root))(4.0).item() == pytest.approx(-1 / 32)
    assert sb.grad(lambda x: x[x > 0].sum())(np.array([-1.0, 2.0])).tolist() == [0, 1]
    assert sb.grad(lambda x: x * float(sb.stop_gradient(x)))(3.0).item() == 3
    with pytest.raises(sb.TraceError, match="is being traced"):
        sb.compile(sb.grad(root))(4.0)


def test_compile_notices_a_change_in_what_a_transformed_function_reads():
    settings = {"factor": 2.0}
    function = sb.compile(sb.vmap(sb.grad(lambda x: x * settings["factor"])))
    assert function(np.ones(1)).item() == 2
    settings["factor"] = 5.0
    assert function(np.ones(1)).item() == 5


def test_methods():
    class Model:
        factor = 3.0

        def loss(self, x):
            return self.factor * x * x

        slope = sb.grad(loss, argnums=1)

    assert sb.grad(Model().loss)(2.0).item() == Model().slope(2.0).item() == 12


def test_a_users_composite_is_differentiated_as_if_written_out():
    def body(a, b, t):
        return sb.fma(t, sb.tanh(b) - a, a)

    def gradients(function, x):
        loss = sb.grad(lambda x, t: (function(x, x * x, t) * x).sum(), (0, 1))
        return sb.vmap(loss)(x, x[::-1])

    for dtype in np.float32, np.float64:
        x = sample(2, 16, dtype=dtype)
        for actual, expected in zip(
            gradients(sb.composite(dtypes=[dtype])(body), x), gradients(body, x)
        ):
            assert_same_bits(actual, expected)


def test_a_batch_does_not_change_the_gradient_in_a_composites_scalar():
    mix = sb.composite(dtypes=[sb.float32])(lambda x, t: x * t + sb.sin(t * x) * t)
    x, t = sample(8, 50, dtype=np.float32), sample(8, dtype=np.float32)
    together = sb.grad(lambda t: sb.vmap(mix)(x, t).sum())(t)
    assert_same_bits(together, sb.vmap(sb.grad(lambda t, x: mix(x, t).sum()))(t, x))


def test_a_gradient_checks_its_indices():
    with pytest.raises(IndexError, match="index 3 is out of range"):
        sb.eval(sb.compile(sb.grad(lambda x, k: x[k]))(np.ones(3), 3))


def test_a_long_chain():
    def chain(x):
        for _ in range(1500):
            x = -x
        return x

    assert sb.grad(chain)(1.0).item() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.grad(sb.exp)(np.ones(2)), r"one real float, got float64\[2\]"),
        (lambda: sb.grad(lambda x: x * 1j)(1.0), r"got complex128\[\]"),
        (lambda: sb.grad(lambda x: x > 0)(1.0), r"got bool\[\]"),
        (lambda: sb.grad(lambda x: (x, x))(1.0), "has_aux=True"),
        (lambda: sb.grad(sb.exp, has_aux=True)(1.0), r"must return \(value, aux\)"),
        (lambda: sb.grad(sb.exp)(1), "float or complex arguments, got int"),
        (lambda: sb.grad(sb.sum)(np.arange(2)), r"got int64\[2\]"),
        (lambda: sb.grad(sb.exp)({"name": "text"}), "got str"),
        (lambda: sb.grad(sb.exp, 1)(1.0), "argnums has 1, but the call has 1"),
        (lambda: sb.grad(sb.exp, (0, -1))(1.0), "twice"),
        (lambda: sb.grad(sb.exp, 0.5), "argnums"),
        (lambda: sb.grad(sb.exp(1.0)), "takes a function"),
        (lambda: sb.grad(lambda x: math.sin(x))(1.0), "cannot follow"),
        (lambda: sb.grad(lambda x: np.asarray(x * 2).sum())(1.0), "cannot follow"),
        (lambda: sb.grad(lambda x: sb.grad(lambda y: y * float(x))(1.0))(1.0), "cannot follow"),
        (lambda: sb.stop_gradient(object()), "takes arrays and numbers"),
    ],
)
def test_mistakes_are_named_at_the_users_line(call, message):
    with pytest.raises(sb.TraceError, match=message) as caught:
        call()
    assert caught.value.where.file == __file__
