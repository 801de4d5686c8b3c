"""A graph as an xDSL module. Importing this loads xDSL, so it is put off until something runs."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from samebits.frontend.graph import Node
from samebits.ir.builder import IRBuilder, module_of, new_block
from samebits.ir.dialects.attributes import location
from samebits.ir.value import Value


def to_module(
    arguments: Sequence[Node], order: Sequence[Node], results: Sequence[Node]
) -> ModuleOp:
    """The traced module. `order` has every other node that the results need, inputs first."""
    builder = IRBuilder(new_block([argument.type for argument in arguments]))
    builder.expands = False
    values: dict[Node, Value] = dict(zip(arguments, map(builder.wrap, builder.block.args)))
    for node in order:
        if node not in values:
            assert node.op is not None
            builder.location = location(node.place)
            operands = [values[source] for source in node.inputs]
            values[node] = builder.apply(node.op, *operands, **dict(node.params))
    return module_of(builder.block, [values[result].handle for result in results])
