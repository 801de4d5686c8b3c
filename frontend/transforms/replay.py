"""Records a listing's ops again, on other arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from samebits.frontend.array import Array
from samebits.frontend.graph import Listing, Node, record
from samebits.frontend.numpy.promotion import filled
from samebits.frontend.regions import record_several, replay
from samebits.frontend.trees import flatten
from samebits.ir.control import RESULT, RegionDef
from samebits.ir.errors import Error, Place
from samebits.ir.ops import OpDef
from samebits.ir.types import BOOL, ArrayType


def recorded(op: OpDef, *inputs: Array, **params: Any) -> Array:
    return Array(record(op, *(x.node for x in inputs), **params))


def recorded_again(op: OpDef, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
    """A step of a listing. The value of a loop or a branch is the list of its results."""
    if op is RESULT:
        return inputs[0][params["index"]]
    if isinstance(op, RegionDef):
        return list(map(Array, record_several(op, [x.node for x in inputs], **params)))
    return recorded(op, *inputs, **params)


def run(listing: Listing, arguments: Sequence[Array]) -> list[Array]:
    return list(map(Array, replay(listing, [x.node for x in arguments])))


def zeros_like(x: Array) -> Array:
    return filled(0, x.shape, x.dtype, x)


@contextmanager
def at_place(place: Place | None) -> Iterator[list[Any]]:
    """
    Gives the user's line to an error, or to the new ops behind the arrays that are put in the list.

    Otherwise they would all name the line that called the transform.
    """
    start = Node(ArrayType((), BOOL)).serial
    results: list[Any] = []
    try:
        yield results
    except Error as error:
        error.where = place or error.where
        raise
    waiting = [x.node for x in flatten(results)[0] if isinstance(x, Array)]
    seen: set[Node] = set()
    while waiting and place is not None:
        node = waiting.pop()
        if node.serial > start and node not in seen:
            seen.add(node)
            node.place = place
            waiting += node.inputs
