"""Passes that are written with xDSL's own tools, which promise less than our passes rely on."""

import numpy as np
import pytest
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern
from xdsl.rewriter import Rewriter
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

import samebits as sb
from samebits.ir.builder import main_of
from samebits.ir.dialects.array import MapOp, ReduceOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.dialects.control import ControlOp, YieldOp
from samebits.ir.text import from_text
from samebits.runtime.checks import levels
from tests.helpers import assert_same_bits
from tests.test_pipelines import DEFAULT, doing

X = np.arange(1, 13).reshape(3, 4)


def looping(x):
    return sb.fori_loop(0, 3, lambda i, y: y * y, x + x) - x


def first(module, kind):
    return next(op for op in module.walk() if isinstance(op, kind))


def reach_outside(module):
    first(first(module, ControlOp), MapOp).operands[0] = main_of(module).args[0]


def use_too_early(module):
    first(module, MapOp).operands[0] = first(module, ControlOp).results[0]


def use_what_is_detached(module):
    first(module, MapOp).detach()


def end_too_early(module):
    body = first(module, ControlOp).blocks[0]
    body.insert_op_before(YieldOp.make(body.args), body.first_op)


@pytest.mark.parametrize(
    "action, message",
    [
        (reach_outside, "operand 0 of array.map is not defined"),
        (use_too_early, "operand 0 of array.map is not defined"),
        (use_what_is_detached, "of control.loop is not defined"),
        (end_too_early, "must be the last operation"),
    ],
)
def test_what_xdsl_does_not_verify_is_blamed_on_the_pass(action, message):
    function = sb.compile(looping, pipeline=DEFAULT.insert(doing(action), after="expand"))
    with pytest.raises(sb.BuildError, match=f"the pass odd left invalid IR: .*{message}"):
        function.lower(X, target="cuda")


def negated_twice(op):
    """Exact for integers. xDSL gives all three ops the name of the one that they replace."""
    terms = MapOp.make(op.args, [array_type(op.args[0].type)], fn="neg")
    total = ReduceOp.make(terms.results, [op.type], **op.params)
    return [terms, total, MapOp.make(total.results, [op.type], fn="neg")]


class NegateTwice(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, ReduceOp):
            rewriter.replace(op, negated_twice(op))


def by_pattern(module):
    PatternRewriteWalker(NegateTwice(), apply_recursively=False).rewrite_module(module)


def by_hand(module):
    Rewriter.replace_op(op := first(module, ReduceOp), negated_twice(op))


@pytest.mark.parametrize("action", [by_pattern, by_hand])
def test_a_check_does_not_take_a_new_step_for_the_old_result(action, device, monkeypatch):
    monkeypatch.setattr(levels.Checked, "_is_small", lambda *_: False)
    monkeypatch.setattr(levels.records, "load", lambda key: None)
    pipeline = DEFAULT.insert(doing(action), after="expand")
    function = sb.compile(
        lambda x: x.sum(1) * 3 + x[::-1, 0], device=device, pipeline=pipeline, check="spot"
    )
    assert_same_bits(function(X), X.sum(1) * 3 + X[::-1, 0])


@pytest.mark.parametrize("after", ["expand", "buffers"])
def test_xdsls_own_passes_keep_zeros_apart_and_checks_alive(after, device):
    def program(x, i):
        zeros = sb.where(x > 5, 0.0, -0.0)
        return 1 / zeros, looping(x), x[0, i] * 0

    pipeline = DEFAULT
    for step in (CanonicalizePass(), CommonSubexpressionElimination(), DeadCodeElimination()):
        pipeline = pipeline.insert(step, after=after)
    function = sb.compile(program, device=device, pipeline=pipeline, check="full")
    assert_same_bits(function(X, np.int64(1))[0], np.where(X > 5, np.inf, -np.inf))
    with pytest.raises(IndexError):
        function(X, np.int64(4))[2].item()


def test_a_composite_with_any_letters_in_its_name_reads_back():
    def body(x):
        return x + x

    body.__name__ = "exp\N{GREEK SMALL LETTER SIGMA}"
    traced = sb.compile(sb.composite(dtypes="int64")(body)).lower(X, target="cuda").stages["traced"]
    assert first(from_text(traced), MapOp).fn.startswith("expu03c3#")
