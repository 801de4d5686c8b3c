"""Runs a listing on a batch of arguments."""

from collections.abc import Sequence
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.graph import Listing, caller
from samebits.frontend.transforms.replay import at_place, recorded_again
from samebits.frontend.transforms.rules import VMAP_RULES, load_rules
from samebits.ir.control import RESULT, RegionDef
from samebits.ir.errors import UnsupportedError
from samebits.ir.ops import OpDef


def _batch(
    op: OpDef, params: dict[str, Any], inputs: list[Any], mapped: tuple[Any, ...], size: int
) -> tuple[Any, Any]:
    """The value and whether it is mapped. For a loop or a branch, both are lists."""
    if op is RESULT:
        return inputs[0][params["index"]], mapped[0] and mapped[0][params["index"]]
    if not any(mapped):
        return recorded_again(op, inputs, params), False
    if op not in VMAP_RULES:
        hint = "call the function in a Python loop"
        raise UnsupportedError(f"vmap cannot map {op.name}", where=caller(), hint=hint)
    result = VMAP_RULES[op](size, mapped, *inputs, **params)
    if isinstance(op, RegionDef):
        return [x for x, _ in result], [is_mapped for _, is_mapped in result]
    return result, True


def run_batched(
    listing: Listing, arguments: Sequence[Array], mapped: Sequence[bool], size: int
) -> tuple[list[Array], list[bool]]:
    """The results, and which of them have the batch as their first axis, as the `mapped` do."""
    load_rules()
    unused = zip(arguments, mapped)
    values: list[tuple[Any, Any]] = []
    for (op, params, sources), place in zip(listing.steps, listing.places):
        if op is None:
            values.append(next(unused))
            continue
        inputs, flags = [values[k][0] for k in sources], tuple(values[k][1] for k in sources)
        with at_place(place) as made:
            values.append(_batch(op, dict(params), inputs, flags, size))
            made.append(values[-1][0])
    return [values[k][0] for k in listing.results], [values[k][1] for k in listing.results]
