"""What the rest of the frontend has to know of a transform that is tracing, or to tell it."""

from contextvars import ContextVar

from samebits.frontend.graph import Node

# Set while `grad` traces. A shortcut that keeps a value's bits may still change its derivative's.
DIFFERENTIATING: ContextVar[bool] = ContextVar("differentiating", default=False)
NAMED_DEVICES: ContextVar[list[str] | None] = ContextVar("named devices", default=None)


def note_device(device: str | None) -> None:
    """A compiled function that names its device takes the transforms around it there."""
    if device is not None and (named := NAMED_DEVICES.get()) is not None:
        named.append(device)


def peeked(node: Node) -> Node:
    """The node's value under `grad`, for printing or evaluating. Otherwise the node itself."""
    while node.trace and (peek := getattr(node.trace.value_of, "peek", None)):
        node = peek(node)
    return node
