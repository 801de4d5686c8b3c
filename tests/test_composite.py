"""A user's ops."""

import re

import numpy as np
import pytest

import samebits as sb
from examples.lerp import lerp
from samebits.ir import functions, value
from samebits.ir.digest import module_digest
from samebits.ir.text import from_text
from samebits.ir.types import FLOATS
from tests.helpers import assert_same_bits, operands, python

pytestmark = pytest.mark.usefixtures("on_interpreter")
X = np.array([1.5, -2.0, 3.25], np.float32)


def op_of(function, *args):
    traced = sb.compile(function).lower(*args, target="cuda").stages["traced"]
    (name,) = re.findall(r'array.map "(.*?)"', traced)
    return name


def test_it_has_the_bits_of_its_body(any_device):
    args = operands(sb.float32, 3)
    a, b, t = map(sb.asarray, args)
    expected = sb.fma(t, b - a, a)
    assert_same_bits(sb.compile(lerp, device=any_device)(*args), expected, *args)
    assert_same_bits(lerp(a.to_device(any_device), b, t), expected, *args)


def test_it_is_one_op_until_it_is_expanded():
    assert op_of(lerp, X, X, X).startswith("lerp#")
    assert "lerp" not in sb.compile(lerp).lower(X, X, X, target="cuda").stages["expand"]
    assert lerp.__name__ == "lerp" and "two roundings" in lerp.__doc__


@pytest.mark.parametrize(
    "args, shape, dtype",
    [
        ((X, 2, 0.5), (3,), sb.float32),
        ((X[:, None], X.astype(np.float64), 1), (3, 3), sb.float64),
        ((X.astype(np.float16), 2, 1), (3,), sb.float32),
        ((np.int8(1), np.int16(3), True), (), sb.float32),
        (([1, 2], 3, 1), (2,), sb.float64),
        ((0, 1, 1), (), sb.float64),
        ((X[:0], 1, 1), (0,), sb.float32),
    ],
)
def test_operands_promote_and_broadcast(args, shape, dtype):
    a, b, t = (np.asarray(arg, dtype) for arg in args)
    assert_same_bits(lerp(*args), np.broadcast_to(a + t * (b - a), shape))


def test_a_body_may_use_numpy_values_defaults_and_other_composites():
    @sb.composite(dtypes=FLOATS)
    def over_values(a, b, t):
        return value.fma(t, b - a, a)

    @sb.composite(dtypes=sb.float32)
    def is_high(x, limit=2.0):
        return (
            np.where(x > 0, lerp(x, np.exp(x), np.float32(0.1)), sb.exp(sb.asarray(X)[0])) > limit
        )

    assert_same_bits(over_values(X, 7, 0.1), lerp(X, 7, 0.1))
    assert is_high(X).tolist() == [False, True, True]
    assert is_high(limit=4.6, x=X).tolist() == [False, False, True]


def test_a_body_may_ignore_its_operands():
    for body, expected in ((lambda x, y: 2, 2), (lambda x, y: y, 5)):
        assert_same_bits(sb.composite(dtypes=FLOATS)(body)(X, 5), np.full_like(X, expected))


def test_a_cell_that_is_edited_and_run_again_gives_the_new_result():
    cell = "@sb.composite(dtypes=sb.float32)\ndef scaled(x):\n    return x * {} + OFFSET"
    notebook = {"sb": sb, "OFFSET": 0, "__name__": "notebook"}
    exec("@sb.composite(dtypes=sb.float32)\ndef outer(x):\n    return -scaled(x)", notebook)
    exec("@sb.compile\ndef compiled(x):\n    return outer(x)", notebook)
    waiting = []
    for factor, offset in ((2, 0), (3, 0), (3, 1), (2, 0)):
        if offset == notebook["OFFSET"] or factor == 2:
            exec(cell.format(factor), notebook)
        notebook["OFFSET"] = offset
        expected = -(X * factor + offset)
        assert_same_bits(notebook["compiled"](X), expected)
        waiting.append((notebook["outer"](X), expected))
    for lazy, expected in waiting:
        assert_same_bits(lazy, expected)


def test_its_meaning_is_its_body_and_not_its_name():
    def meaning(name, body, x=X):
        body.__name__ = name
        return functions.meaning(op_of(sb.composite(dtypes=FLOATS)(body), x))

    plain = meaning("f", lambda x: x * 3 + 0.0)
    assert plain == meaning("g", lambda y: y * 3.0 + 0)
    assert plain != meaning("f", lambda x: x * 3 + -0.0)
    assert plain != meaning("f", lambda x: x * 3 + 0.0, X.astype(np.float64))
    # Receipts hold it, so it never changes.
    assert plain == "8c793823917cbf98f2cf2ed62a542625555ac753adbaa4532582df2bba9f51c1"


@pytest.mark.parametrize(
    "body, message",
    [
        (lambda x: (x, x), "must return one value, not tuple"),
        (lambda x: None, "must return one value, not NoneType"),
        (lambda x: x + X, r"uses an array of shape \(3,\)"),
        (lambda x: sb.stack([x, x]).sum(), r"uses an array of shape"),
        (lambda x: x if x > 0 else -x, "traced"),
        (lambda *xs: xs[0], "one or more operands by position"),
        (lambda x, y: x, "missing a required argument: 'y'"),
        (3, "takes a function"),
    ],
)
def test_a_bad_body_is_refused_at_the_users_line(body, message):
    with pytest.raises(sb.TraceError, match=message) as caught:
        sb.composite(dtypes=FLOATS)(body)(X)
    assert caught.value.where.file == __file__


def test_other_mistakes():
    def exp(x):
        return x

    with pytest.raises(sb.TraceError, match="exp is the name of a built-in op"):
        sb.composite(dtypes=FLOATS)(exp)
    with pytest.raises(sb.TraceError, match="at least one dtype"):
        sb.composite(exp)
    with pytest.raises(sb.TraceError, match="declared for float32, float64"):
        lerp(X, X, 1j)
    with pytest.raises(sb.TraceError, match=r"lerp cannot broadcast \(3,\) and \(2,\)"):
        lerp(X, X[:2], X)
    with pytest.raises(sb.TraceError, match="reads a traced value from outside"):
        sb.compile(lambda y: sb.composite(dtypes=FLOATS)(lambda x: x + y)(X))(X[0])


def test_the_example():
    assert python("examples/lerp.py").stdout == "[[0.25, 0.125, 0.0], [0.5, 0.25, 0.0]]\n"


def test_transforms_see_through_it():
    t = np.float32([0.25, 0.5, 2])
    assert_same_bits(sb.vmap(lerp)(X, -X, t), lerp(X, -X, t))
    assert_same_bits(sb.grad(lambda a: lerp(a, 7, t).sum())(X), 1 - t)
    assert_same_bits(sb.grad(lambda t: lerp(X, 7, t).sum())(t), 7 - X)


def test_a_programs_digest_covers_the_body_and_not_the_name():
    def digest(name, body):
        body.__name__ = name
        lowered = sb.compile(sb.composite(dtypes=FLOATS)(body)).lower(X, target="cuda")
        return module_digest(from_text(lowered.stages["traced"]))

    assert digest("f", lambda x: x * 3) == digest("g", lambda x: x * 3)
    assert digest("f", lambda x: x * 3) != digest("f", lambda x: x * 4)
