"""Runs a listing forward while keeping a tape, and then pulls cotangents back along the tape."""

from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.graph import Body, Listing, all_steps
from samebits.frontend.numpy.promotion import EXACT
from samebits.frontend.transforms.formulas import formulas_of
from samebits.frontend.transforms.loop_forms import traced
from samebits.frontend.transforms.replay import at_place, recorded_again, zeros_like
from samebits.frontend.transforms.rules import (
    VJP_RULES,
    Applied,
    accumulated,
    load_rules,
    no_derivative,
    total,
)
from samebits.ir import functions, ops
from samebits.ir.control import RESULT, RegionDef
from samebits.ir.errors import Place
from samebits.ir.ops import OpDef
from samebits.ir.types import BOOL, F32
from samebits.ir.value import Builder, Value, call

# Each value's cotangent so far. For a loop or a branch, it is a list with one for each result.
_Totals = dict[Applied, Any]


def _passing(op: OpDef, params: dict[str, Any], sources: Sequence[Applied]) -> Sequence[Applied]:
    """The sources in which the derivative is not simply zero."""
    if op is ops.MAP and (found := formulas_of(params["fn"], sources[-1].result.dtype)):
        return [source for source, formula in zip(sources, found) if formula]
    return sources


class Tape(Builder):
    """A user's composite records its body here, so its gradient is that of the body written out."""

    expands = False

    def __init__(self, listing: Listing, arguments: Sequence[Array], active: Sequence[bool]):
        load_rules()
        self._arguments = [
            Applied(None, {}, (), x, is_active and x.dtype not in EXACT)
            for x, is_active in zip(arguments, active, strict=True)
        ]
        self._steps: list[Applied] = []
        self._place: Place | None = None
        unused = iter(self._arguments)
        values: list[Applied] = []
        for (op, params, sources), place in zip(listing.steps, listing.places):
            if op is None:
                values.append(next(unused))
            else:
                self._place = place
                values.append(self._applied(op, dict(params), tuple(values[k] for k in sources)))
        self._results = [values[k] for k in listing.results]
        self.results: list[Array] = [step.result for step in self._results]
        self.active = [step.is_active for step in self._results]

    def record(self, op: OpDef, operands: Sequence[Value], params: dict[str, Any]) -> Value:
        return self._wrap(self._applied(op, params, tuple(x.handle for x in operands)))

    def _wrap(self, step: Applied) -> Value:
        return Value(self, step, step.result.node.type)

    def _inlined(self, params: dict[str, Any], sources: Sequence[Applied]) -> Applied:
        # Scalars are broadcast first, as a batch of them would be, so that both add in one order.
        fn, shape = params["fn"], max((source.result.shape for source in sources), key=len)
        operands = [self._wrap(source).broadcast(shape) for source in sources]
        if definition := functions.find_composite(fn, operands[-1].dtype):
            result = definition.body(*operands)
        else:
            result = call(fn, *(x.convert(F32) for x in operands)).convert(params["dtype"])
        step: Applied = result.broadcast(shape).handle
        return step

    def _applied(self, op: OpDef, params: dict[str, Any], sources: tuple[Applied, ...]) -> Applied:
        passing = _passing(op, params, sources)
        varies = any(source.is_active for source in passing)
        if varies and op is ops.MAP and functions.is_users(params["fn"]):
            return self._inlined(params, sources)
        with at_place(self._place) as made:
            made.append(recorded_again(op, [source.result for source in sources], params))
        step = Applied(op, params, sources, made[0], varies, self._place)
        origin = next((source.origin for source in passing if source.origin), None)
        if isinstance(op, RegionDef):
            step.is_active = varies or origin is not None
            # Its integer results inherit this.
            within = (_origin_within(params[name]) for name in op.bodies if varies)
            step.origin = origin or next(filter(None, within), None)
        elif step.result.dtype not in EXACT:
            step.is_active = varies or origin is not None
        else:
            step.is_active = False
            if varies and op in VJP_RULES and VJP_RULES[op].is_fixed_point:
                origin = step
            step.origin = None if step.result.dtype == BOOL else origin
        if step.is_active:
            self._steps.append(step)
        return step

    def pull_back(
        self, cotangents: Sequence[Array | None], totals: Sequence[Array | None] | None = None
    ) -> list[Array | None]:
        """The arguments' cotangents, added onto their `totals`. None stands for zeros."""
        found: _Totals = {
            argument: start
            for argument, start in zip(self._arguments, totals or ())
            if start is not None
        }
        _add(found, self._results, cotangents)
        for step in reversed(self._steps):
            if (cotangent := found.pop(step, None)) is not None:
                with at_place(step.place) as made:
                    _pull_back(step, cotangent, found)
                    made += [found.get(source) for source in step.sources]
        return [total(found[step]) if step in found else None for step in self._arguments]


def _origin_within(body: Body) -> Applied | None:
    """The op, if any, from which a body's results get fixed-point numbers that may vary."""
    found: list[Applied | None] = []

    def try_body(arguments: list[Array]) -> list[Array]:
        tape = Tape(body.listing, arguments, [True] * len(arguments))
        found.extend(result.origin for result in tape._results)
        return []

    used = {step[0] for step, _ in all_steps(body.listing)}
    if any(rule.is_fixed_point and op in used for op, rule in VJP_RULES.items()):
        traced(try_body, body.arguments)
    return next(filter(None, found), None)


def _add(found: _Totals, steps: Sequence[Applied], cotangents: Sequence[Any]) -> None:
    """From the last to the first, as the uses of a value always add."""
    for step, cotangent in reversed(list(zip(steps, cotangents, strict=True))):
        if cotangent is not None and step.is_active and step.result.size:
            found[step] = accumulated(found.get(step), cotangent)


def _pull_back(step: Applied, cotangent: Any, found: _Totals) -> None:
    op = step.op
    assert op is not None
    if op is RESULT:
        (whole,) = step.sources
        found.setdefault(whole, [None] * len(whole.result))[step.params["index"]] = total(cotangent)
        return
    for origin in filter(None, (source.origin for source in step.sources)):
        assert origin.op is not None
        with at_place(origin.place):
            VJP_RULES[origin.op].rule(origin, zeros_like(origin.result))
            raise no_derivative(origin.op.name)
    if op not in VJP_RULES:
        raise no_derivative(op.name)
    rule, takes_deferred, _ = VJP_RULES[op]
    if not isinstance(op, RegionDef):
        _add(found, step.sources, rule(step, cotangent if takes_deferred else total(cotangent)))
        return
    # A body adds onto the totals, as its ops would if they were written out.
    first = {source: k for k, source in reversed(list(enumerate(step.sources)))}
    totals = [
        total(found[source]) if first[source] == k and source in found else None
        for k, source in enumerate(step.sources)
    ]
    for k, (source, new) in enumerate(zip(step.sources, rule(step, cotangent, totals))):
        if new is not None and source.is_active and source.result.size:
            found[source] = new if first[source] == k else accumulated(found.get(source), new)
