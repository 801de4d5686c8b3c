"""`describe`: what a lazy array is waiting for."""

from samebits.frontend.array import Array
from samebits.frontend.evaluate import is_evaluated
from samebits.frontend.graph import GRAPH_LOCK, Node, caller, count_uses, in_order
from samebits.ir.errors import TraceError
from samebits.runtime.devices import device_name

_DESCRIBED_OPS = 20


def _state(node: Node, waiting: int) -> str:
    if node.trace is not None:
        return f"traced in {node.trace.name}"
    if node.failure is not None:
        return f"failed: {node.failure.message}"
    device = node.ran_on or device_name(node.device)
    if is_evaluated(node):
        return f"on {device}, evaluated"
    return f"on {device}, {waiting} {'op' if waiting == 1 else 'ops'} from a value"


def _spell(node: Node, names: dict[Node, str]) -> str:
    assert node.op is not None
    params = dict(node.params)
    name = params.get("fn") if node.op.name == "array.map" else node.op.name.partition(".")[2]
    operands = [
        names.get(source) or dict(source.params).get("value") or str(source.type)
        for source in node.inputs
    ]
    return f"  {names[node]} = {name}({', '.join(operands)}) : {node.type}  {node.place}"


def describe(array: Array) -> str:
    """The array's type, device and state, and the last ops that it waits for. Nothing runs."""
    if not isinstance(array, Array):
        raise TraceError(f"describe takes an sb.Array, got {type(array).__name__}", where=caller())
    node = array.node
    with GRAPH_LOCK():
        graph = () if is_evaluated(node) else count_uses([node])
        waiting = in_order(
            one for one in graph if one.op and (one is node or "value" not in dict(one.params))
        )
        shown = waiting[-_DESCRIBED_OPS:]
        hidden = len(waiting) - len(shown)
        names = {one: f"%{number}" for number, one in enumerate(shown, hidden)}
        lines = [f"{node.type} {_state(node, len(waiting))}", *["  ..."] * bool(hidden)]
        return "\n".join([*lines, *(_spell(one, names) for one in shown)])
