"""
Loops and branches under `grad`.

The trips are undone from the last to the first. Each runs its body again from the carried values
that it started with, and adds onto the cotangents of what it captured, as a Python loop would.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, TypeAlias

from samebits.frontend.array import Array
from samebits.frontend.graph import Body, caller
from samebits.frontend.numpy import views
from samebits.frontend.numpy.maps import apply
from samebits.frontend.transforms.loop_forms import (
    Arrays,
    along_rows,
    branch,
    repeat,
    spread,
    traced,
    types_of,
)
from samebits.frontend.transforms.replay import run, zeros_like
from samebits.frontend.transforms.reverse import Tape
from samebits.frontend.transforms.rules import Applied, vjp_rule
from samebits.ir import control, ops
from samebits.ir.errors import UnsupportedError
from samebits.ir.types import I64

_Cotangents: TypeAlias = list[Array | None]
# With a traced count, one state is kept for each set bit of a trip's number, and one more.
_CHECKPOINTS = 40


def _active(body: Body, active: Sequence[bool], carried: int) -> tuple[list[bool], list[bool]]:
    """Which arguments and results of a body vary on some trip."""

    def results(arguments: Arrays, flags: list[bool]) -> list[bool]:
        return Tape(body.listing, arguments, flags).active

    return spread(active, carried, lambda _: body.arguments, results)


def _dense(cotangents: Sequence[Array | None], like: Arrays, wanted: Sequence[bool]) -> Arrays:
    """The wanted ones, with zeros for None."""
    pairs = compress(zip(cotangents, like), wanted)
    return [zeros_like(x) if cotangent is None else cotangent for cotangent, x in pairs]


def _sparse(arrays: Iterable[Array], wanted: Sequence[bool]) -> _Cotangents:
    unused = iter(arrays)
    return [next(unused) if flag else None for flag in wanted]


class _Undoing:
    """
    Pulls cotangents back through a loop. Its `state` is those of the active carried values, and
    then the totals of the active captured ones.
    """

    def __init__(
        self, step: Applied, cotangents: _Cotangents, totals: _Cotangents, carried: int, sliced: int
    ):
        self.body: Body = step.params["body"]
        steering, end = int(step.op is control.LOOP), carried + sliced
        inputs, self.totals = step.inputs[steering:], totals[steering:]
        self.first, self.rows, self.captured = inputs[:carried], inputs[carried:end], inputs[end:]
        active, given = _active(self.body, step.active[steering:], carried)
        self.active, self.wanted = active, (active[:carried], active[carried:end], active[end:])
        self.is_needed = any(x is not None for x in compress(cotangents, given))
        self.state = _dense(cotangents, step.result, self.wanted[0])
        self.state += _dense(self.totals[end:], self.captured, self.wanted[2])
        self.stacked = [x if flag else None for x, flag in zip(cotangents, given)][carried:]

    def forward(self, carried: Arrays, rows: Sequence[Array] = ()) -> Arrays:
        return run(self.body.listing, [*carried, *rows, *self.captured])[: len(carried)]

    def backward(self, state: Arrays, own: Arrays, stacked: Sequence[Array] = ()) -> Arrays:
        """One trip, whose carried values and rows were `own`. The rows' cotangents come last."""
        split, count = sum(self.wanted[0]), len(self.first)
        cotangents = _sparse(state[:split], self.wanted[0])
        cotangents += _sparse(stacked, [x is not None for x in self.stacked])
        totals = [None] * len(own) + _sparse(state[split:], self.wanted[2])
        tape = Tape(self.body.listing, own + self.captured, self.active)
        found = tape.pull_back(cotangents, totals)
        return [
            *_dense(found, own, self.wanted[0]),
            *_dense(found[len(own) :], self.captured, self.wanted[2]),
            *_dense(found[count:], own[count:], self.wanted[1]),
        ]

    def new_totals(self, results: Arrays) -> _Cotangents:
        split, end = sum(self.wanted[0]), len(self.state)
        own = _sparse(results[:split], self.wanted[0]) + _sparse(results[end:], self.wanted[1])
        added = [
            new if old is None or new is None else apply("add", old, new)
            for old, new in zip(self.totals, own)
        ]
        return added + _sparse(results[split:end], self.wanted[2])


def _with_all_states(loop: _Undoing, length: int, reverse: int) -> Arrays:
    """Runs the loop again, and keeps from each trip those carried values that undoing it reads."""
    count, size = len(loop.first), len(loop.state)
    stacked = [x for x in loop.stacked if x is not None]

    def undo(state: Arrays, carried: Arrays, rows: Arrays) -> Arrays:
        return loop.backward(state, carried + rows[: len(loop.rows)], rows[len(loop.rows) :])

    row_types = [x.node.type._replace(shape=x.shape[1:]) for x in loop.rows + stacked]
    trial, _ = traced(
        lambda xs: undo(xs[count : count + size], xs[:count], xs[count + size :]),
        types_of(loop.first + loop.state) + row_types,
    )
    read = {source for _, _, sources in trial.listing.steps for source in sources}
    is_kept = [number in read for number in range(count)]

    def keep(own: Arrays) -> Arrays:
        return [*loop.forward(own[:count], own[count:]), *compress(own, is_kept)]

    def trip(own: Arrays) -> Arrays:
        carried = _dense(_sparse(own[size:], is_kept), loop.first, [True] * count)
        return undo(own[:size], carried, own[size + sum(is_kept) :])

    kept = along_rows(loop.first, loop.rows, keep, length, reverse)[count:]
    return along_rows(loop.state, kept + loop.rows + stacked, trip, length, 1 - reverse)


def _with_checkpoints(loop: _Undoing, trips: Array) -> Arrays:
    """
    For a count that cannot size an array. The state before trip j is written to slot popcount(j).

    Once trip t is reached, the slots hold the states at t with its low bits cleared, one more in
    each. Trip t - 1 is found again from the last of those before t, so n trips take n log n.
    """
    count = len(loop.first)

    def advance(own: Arrays) -> Arrays:
        number, carried = own[0] + 1, loop.forward(own[1 : 1 + count])
        slot = apply("popcount", number)
        return [number, *carried, *(x.at[slot].set(y) for x, y in zip(own[1 + count :], carried))]

    def undo(own: Arrays) -> Arrays:
        (wanted, known, *slots), state = own[: 2 + count], own[2 + count :]
        start = [x[apply("popcount", known)] for x in slots]
        _, *found = repeat(wanted - known, [known, *start, *slots], advance)
        state = loop.backward(state, found[:count])
        return [wanted - 1, wanted & wanted - 1, *found[count:], *state]

    slots = [views.broadcast(x, (_CHECKPOINTS, *x.shape)) for x in loop.first]
    first = [apply("sub", trips, views.literal(1, I64)), views.literal(0, I64), *slots]
    return repeat(trips, first + loop.state, undo)[2 + count :]


@vjp_rule(control.LOOP)
def _loop(step: Applied, cotangents: _Cotangents, totals: _Cotangents) -> _Cotangents:
    loop, trips = _Undoing(step, cotangents, totals, len(cotangents), 0), step.inputs[0]
    if not loop.is_needed:
        return []
    if trips.node.op is ops.CONSTANT:
        results = _with_all_states(loop, max(int(dict(trips.node.params)["value"]), 0), 0)
    else:
        results = _with_checkpoints(loop, trips)
    return [None, *loop.new_totals(results)]


@vjp_rule(control.SCAN)
def _scan(step: Applied, cotangents: _Cotangents, totals: _Cotangents) -> _Cotangents:
    params = step.params
    loop = _Undoing(step, cotangents, totals, params["carried"], params["sliced"])
    if not loop.is_needed:
        return []
    return loop.new_totals(_with_all_states(loop, params["length"], params["reverse"]))


@vjp_rule(control.WHILE)
def _while(step: Applied, cotangents: _Cotangents, _: Any) -> _Cotangents:
    given = _active(step.params["body"], step.active, len(cotangents))[1]
    if any(x is not None for x in compress(cotangents, given)):
        raise UnsupportedError(
            "grad has no derivative of while_loop, whose number of trips is not known beforehand",
            where=caller(),
            hint="use fori_loop, whose bounds may be traced, or scan; "
            "or pass the loop's result through sb.stop_gradient",
        )
    return []


@vjp_rule(control.COND)
def _cond(step: Applied, cotangents: _Cotangents, totals: _Cotangents) -> _Cotangents:
    (flag, *operands), active = step.inputs, step.active[1:]

    def undo(body: Body) -> Arrays:
        found = Tape(body.listing, operands, active).pull_back(cotangents, totals[1:])
        return _dense(found, operands, active)

    if_true, if_false = step.params["if_true"], step.params["if_false"]
    return [None, *_sparse(branch(flag, lambda: undo(if_true), lambda: undo(if_false)), active)]
