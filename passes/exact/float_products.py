"""
Rounded q30 products as float64 fma, for processors whose integer multipliers are slow.

Write a word m as 2^t times an odd number, and let c be half that number's inverse modulo 2^32.
Then m c / 2^30 is a whole number K plus half of the spacing of the values m a / 2^30. Adding it
breaks every tie upward and moves nothing else across a half, so that

    (m a + 2^29) >> 30  =  round(m (a + c) / 2^30) - K.

An fma into an accumulator near 1.5 * 2^52 does exactly that rounding.

A tie needs a to be an odd multiple of 2^(29 - t). Amplitudes that are all smaller than that, as in
most wide states, need no c and so only half the arithmetic. Each row gets such a `small` twin, and
the region `reach` gives the size below which a word's twin may run.
"""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Region
from xdsl.passes import ModulePass

from samebits.ir.builder import IRBuilder
from samebits.ir.composites.floats import ROUNDER
from samebits.ir.dialects.kernel import SweepOp, yielded
from samebits.ir.formats import FRACTION_BITS
from samebits.ir.kernel_builder import BodyBuilder
from samebits.ir.types import F64, I32, I64
from samebits.ir.value import Value, fma, where
from samebits.passes.exact.simplify import known, made_by
from samebits.passes.exact.specialize import ROWS, set_bodies

SMALL = "small_"


class Term(NamedTuple):
    """A signed rounded product of two of a row's arguments. Without a `word`, the factor is 1."""

    sign: int
    value: int
    word: int | None


class NoMatch(Exception):
    """Another pass has changed the arithmetic, so it stays as it is."""


def operands_of(value: Value, fn: str) -> list[Value]:
    if operands := made_by(value, fn):
        return operands
    raise NoMatch


def _argument(wide: Value, among: range) -> int:
    narrow = operands_of(wide, "convert")[0].handle
    if wide.dtype == I64 and isinstance(narrow, BlockArgument) and narrow.index in among:
        return narrow.index
    raise NoMatch


def terms_of(value: Value, sign: int) -> list[Term]:
    for fn, second_sign in (("add", sign), ("sub", -sign)):
        if parts := made_by(value, fn):
            return terms_of(parts[0], sign) + terms_of(parts[1], second_sign)
    if parts := made_by(value, "neg"):
        return terms_of(parts[0], -sign)
    if known(value) == 0:
        return []
    if not (parts := made_by(value, "shr")):
        return [Term(sign, _argument(value, range(4)), None)]
    product, bias = operands_of(parts[0], "add")
    if known(parts[1]) != FRACTION_BITS or known(bias) != 1 << FRACTION_BITS - 1:
        raise NoMatch
    word, factor = operands_of(product, "mul")
    return [Term(sign, _argument(factor, range(4)), _argument(word, range(4, 8)))]


def scaled(word: Value) -> Value:
    return word.convert(F64) * 2.0**-FRACTION_BITS


def nudge_of(word: Value) -> tuple[Value, Value]:
    """c and K."""
    wide = word.convert(F64)
    odd = (wide / (word & -word | word.eq(0).convert(I32)).convert(F64)).convert(I32)
    # Correct in 5 bits at first, and each of Newton's steps doubles that.
    inverse = odd * 3 ^ 2
    for _ in range(3):
        inverse = inverse * (2 - odd * inverse)
    exact_anyway = (word & (1 << FRACTION_BITS) - 1).eq(0)
    nudge = where(exact_anyway, 0, inverse).convert(F64) * 0.5
    return nudge, fma(scaled(word), nudge, ROUNDER) - ROUNDER


def _reach() -> Region:
    body = BodyBuilder([I32])
    fraction = body.args[0] & (1 << FRACTION_BITS) - 1
    return body.finish([2.0 ** (FRACTION_BITS - 1) / (fraction & -fraction).convert(F64)])


def _sum(terms: list[Term], args: list[Value], small: bool) -> Value:
    if len(terms) == 1 and terms[0].word is None:
        return args[terms[0].value] if terms[0].sign > 0 else -args[terms[0].value]
    if not terms or any(term.word is None for term in terms):
        raise NoMatch
    words = [args[term.word] for term in terms if term.word is not None]
    total, factors = args[0].like(ROUNDER), [args[term.value] for term in terms]
    if not small:
        for k, (term, word) in enumerate(zip(terms, words)):
            nudge, excess = nudge_of(word)
            total = total - excess if term.sign > 0 else total + excess
            factors[k] = factors[k] + nudge
    for term, word, factor in zip(terms, words, factors):
        total = fma(scaled(word) if term.sign > 0 else -scaled(word), factor, total)
    return total - ROUNDER


def _float_row(block: Block, small: bool) -> Region:
    reader, row = IRBuilder(block), BodyBuilder([F64] * 4 + [I32] * 4)
    wide = [operands_of(reader.wrap(part), "convert")[0] for part in yielded(block)]
    return row.finish([_sum(terms_of(part, 1), row.args, small) for part in wide])


def _rewrite(sweep: SweepOp) -> None:
    bodies = sweep.bodies
    if any(len(bodies[name].ops) > 1 for name in ("enter", "leave")):
        raise NoMatch
    rows = {name: _float_row(bodies[name], small=False) for name in ROWS}
    rows |= {SMALL + name: _float_row(bodies[name], small=True) for name in ROWS}
    enter, leave = BodyBuilder([I32]), BodyBuilder([F64])
    conversions = {
        "enter": enter.finish([enter.args[0].convert(F64)]),
        "leave": leave.finish([leave.args[0].convert(I32)]),
        "reach": _reach(),
    }
    set_bodies(sweep, conversions | rows)


@dataclass(frozen=True)
class FloatProducts(ModulePass):
    """Exact: the module's docstring has the identity. Every other step is on whole numbers."""

    name = "float-products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sweep in [inner for inner in op.walk() if isinstance(inner, SweepOp)]:
            if sweep.state.dtype == I32 and "enter" in sweep.bodies:
                try:
                    _rewrite(sweep)
                except NoMatch:
                    continue
