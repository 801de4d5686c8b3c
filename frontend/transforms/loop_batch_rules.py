"""
Loops and branches under `vmap`.

Where lanes disagree on whether to run a body, it runs if any of them wants it. The idle lanes then
repeat the work of a busy one, and their results are dropped. So they cannot fail, or run for ever,
unless that lane does too.
"""

from collections.abc import Sequence
from functools import partial

from samebits.frontend.array import Array
from samebits.frontend.graph import Body, may_fail
from samebits.frontend.numpy import rearrange, views
from samebits.frontend.numpy.maps import apply
from samebits.frontend.numpy.promotion import EXACT, filled
from samebits.frontend.transforms.batching import run_batched
from samebits.frontend.transforms.loop_forms import (
    Arrays,
    Trip,
    along_rows,
    branch,
    repeat,
    spread,
    while_first,
)
from samebits.frontend.transforms.rules import stacked, vmap_rule
from samebits.ir import control, ops
from samebits.ir.functions import is_users
from samebits.ir.types import ArrayType

_Mapped = list[tuple[Array, bool]]


def _all_stacked(arrays: Arrays, have: Sequence[bool], want: Sequence[bool], size: int) -> Arrays:
    return [stacked(x, has or not wants, size) for x, has, wants in zip(arrays, have, want)]


def _flags(
    body: Body, mapped: Sequence[bool], carried: int, size: int
) -> tuple[list[bool], list[bool]]:
    """Which arguments and results of a body are mapped on some trip."""

    def types(flags: list[bool]) -> list[ArrayType]:
        pairs = zip(body.arguments, flags)
        return [ArrayType((size,) * flag + array.shape, array.dtype) for array, flag in pairs]

    def results(arguments: Arrays, flags: list[bool]) -> list[bool]:
        return run_batched(body.listing, arguments, flags, size)[1]

    return spread(mapped, carried, types, results)


def _trip(body: Body, captured: Arrays, taken: list[bool], given: list[bool], size: int) -> Trip:
    def trip(own: Arrays) -> Arrays:
        return _all_stacked(*run_batched(body.listing, own + captured, taken, size), given, size)

    return trip


def _by_lane(busy: Array, chosen: Array, others: Array) -> Array:
    mask = views.view(busy, chosen.shape, (1, *[0] * (chosen.ndim - 1)))
    return apply("where", mask, chosen, others)


def _with_stand_in(busy: Array, arguments: Arrays, mapped: Sequence[bool]) -> Arrays:
    """Gives each idle lane the values of the first busy one, to which no cotangent flows back."""
    lane = busy.argmax()

    def replaced(x: Array) -> Array:
        row = rearrange.gathered(x, views.iota(*x.shape[1:]) + lane * (x.size // len(x)))
        return _by_lane(busy, x, row if x.dtype in EXACT else apply("stop_gradient", row))

    return [replaced(x) if flag and x.size else x for x, flag in zip(arguments, mapped)]


def _masked_trip(
    body: Body, busy: Array, arguments: Arrays, mapped: Sequence[bool], stand_in: bool = True
) -> Arrays:
    """The next carried values, all mapped. Those of the idle lanes stay."""
    given = _with_stand_in(busy, arguments, mapped) if stand_in else arguments
    results = zip(*run_batched(body.listing, given, mapped, len(busy)), arguments)
    return [_by_lane(busy, stacked(new, flag, len(busy)), old) for new, flag, old in results]


@vmap_rule(control.LOOP)
def _loop(size: int, mapped: Sequence[bool], count: Array, *inputs: Array, body: Body) -> _Mapped:
    carried, is_ragged = len(body.results), mapped[0]
    first, captured = list(inputs[:carried]), list(inputs[carried:])
    if not is_ragged:
        taken, given = _flags(body, mapped[1:], carried, size)
        first = _all_stacked(first, mapped[1:], given, size)
        return list(zip(repeat(count, first, _trip(body, captured, taken, given, size)), given))
    taken = [True] * carried + list(mapped[1 + carried :])

    def trip(state: Arrays) -> Arrays:
        done, *own = state
        return [done + 1, *_masked_trip(body, done < count, own + captured, taken)]

    first = [views.literal(0, count.dtype), *_all_stacked(first, mapped[1:], taken, size)]
    return [(x, True) for x in repeat(count.max(), first, trip)[1:]]


def _may_fail(body: Body) -> bool:
    """A user's composite may hold a partial primitive."""
    return any(
        may_fail(op) or (op is ops.MAP and is_users(dict(params)["fn"]))
        for op, params, _ in body.listing.steps
    )


@vmap_rule(control.WHILE)
def _while(size: int, mapped: Sequence[bool], *inputs: Array, body: Body) -> _Mapped:
    carried = len(body.results)
    first, captured = list(inputs[:carried]), list(inputs[carried:])
    taken, given = _flags(body, mapped, carried, size)
    if not given[0]:
        first = _all_stacked(first, mapped, given, size)
        return list(zip(while_first(first, _trip(body, captured, taken, given, size)), given))
    taken[:carried] = [True] * carried

    def trip(state: Arrays) -> Arrays:
        following = _masked_trip(body, state[1], state[1:] + captured, taken, _may_fail(body))
        return [following[0].any(), *following]

    first = _all_stacked(first, mapped, taken, size)
    return [(x, True) for x in while_first([first[0].any(), *first], trip)[1:]]


def _rows_first(arrays: Sequence[Array], mapped: Sequence[bool]) -> Arrays:
    """Swaps the batch with a scan's axis, in either direction."""
    pairs = zip(arrays, mapped)
    return [rearrange.permuted(x, [1, 0, *range(2, x.ndim)]) if flag else x for x, flag in pairs]


@vmap_rule(control.SCAN)
def _scan(
    size: int,
    mapped: Sequence[bool],
    *inputs: Array,
    body: Body,
    carried: int,
    sliced: int,
    length: int,
    reverse: int,
) -> _Mapped:
    taken, given = _flags(body, mapped, carried, size)
    first = _all_stacked(list(inputs[:carried]), mapped, given, size)
    rows = _rows_first(inputs[carried : carried + sliced], mapped[carried:])
    trip = _trip(body, list(inputs[carried + sliced :]), taken, given, size)
    results = along_rows(first, rows, trip, length, reverse)
    return list(zip(results[:carried] + _rows_first(results[carried:], given[carried:]), given))


@vmap_rule(control.COND)
def _cond(
    size: int, mapped: Sequence[bool], flag: Array, *inputs: Array, if_true: Body, if_false: Body
) -> _Mapped:
    operands, taken = list(inputs), list(mapped[1:])
    if not mapped[0]:
        each = (_flags(body, taken, 0, size)[1] for body in (if_true, if_false))
        given = list(map(any, zip(*each)))
        trips = (_trip(body, operands, taken, given, size) for body in (if_true, if_false))
        return list(zip(branch(flag, *(partial(trip, []) for trip in trips)), given))

    def if_wanted(body: Body, busy: Array) -> Arrays:
        def run() -> Arrays:
            trip = _trip(body, [], taken, [True] * len(body.results), size)
            return list(trip(_with_stand_in(busy, operands, taken)))

        def skip() -> Arrays:
            return [filled(0, (size, *array.shape), array.dtype) for array in body.results]

        return branch(busy.any(), run, skip)

    pairs = zip(if_wanted(if_true, flag), if_wanted(if_false, ~flag))
    return [(_by_lane(flag, *pair), True) for pair in pairs]
