"""
The float16 models that stand for integer ops. They are few, and every program shares them.

A model is named after its digest, so a name always means the same arithmetic.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from samebits.ir import digits
from samebits.ir.builder import new_block
from samebits.ir.dialects import mil
from samebits.ir.digits import BYTE, Layout
from samebits.ir.types import F16, ArrayType, Data

# A model with more rows than this in an input gets fewer lanes.
_USUAL_ROWS = 256


class _Tensor(NamedTuple):
    handle: SSAValue
    bound: Data


class _Graph:
    """Builds a model's body."""

    def __init__(self, layout: Layout):
        self.layout, ports = layout, digits.ports(layout)
        self.block = new_block([ArrayType(port.shape(layout.lanes), F16) for port in ports])
        self.inputs = [*map(_Tensor, self.block.args, digits.bounds(layout))]
        self.spelling: list[object] = [layout]

    def _add(self, op: Operation, bound: Data) -> _Tensor:
        self.block.add_op(op)
        return _Tensor(op.results[0], bound)

    def const(self, value: Data | int) -> _Tensor:
        data = np.asarray(value, F16)
        self.spelling.append(data.tobytes())
        return self._add(
            mil.ConstOp.make([], [ArrayType(data.shape, F16)], data=data.tobytes()), data
        )

    def op(self, fn: str, *operands: _Tensor) -> _Tensor:
        self.spelling.append(fn)
        bound = mil.bound_of(fn, [operand.bound for operand in operands])
        result = mil.result_type(fn, bound, self.layout.lanes)
        return self._add(mil.ComputeOp.make([x.handle for x in operands], [result], fn=fn), bound)


def _product(graph: _Graph) -> _Tensor:
    """Digits i and j make a term of the power i + j."""
    digit = np.arange(graph.layout.digits)
    gathering = digits.powers(graph.layout)[:, None] == np.add.outer(digit, digit).ravel()
    terms = graph.op("mul", *graph.inputs)
    return graph.op("matmul", graph.const(gathering[None, None]), terms)


def _comparison(fn: str) -> Callable[[_Graph], _Tensor]:
    return lambda g: g.op("select", g.op(fn, *g.inputs), g.const(1), g.const(0))


def _plain(fn: str) -> Callable[[_Graph], _Tensor]:
    return lambda g: g.op(fn, *g.inputs)


def _where(graph: _Graph) -> _Tensor:
    condition, *choices = graph.inputs
    return graph.op("select", graph.op("not_equal", condition, graph.const(0)), *choices)


class _Kind(NamedTuple):
    form: str
    width: int
    body: Callable[[_Graph], _Tensor]


_KINDS = {
    "add": _Kind("each", 64, _plain("add")),
    "sub": _Kind("each", 64, _plain("sub")),
    "neg": _Kind("each", 64, lambda g: g.op("mul", *g.inputs, g.const(-1))),
    "sum": _Kind("sum", 64, _plain("reduce_sum")),
    "product": _Kind("product", 32, _product),
    "dot": _Kind("dot", 32, lambda g: g.op("reduce_sum", g.op("mul", *g.inputs))),
    "gate": _Kind("matrix", 32, _plain("matmul")),
    "minimum": _Kind("each", BYTE, _plain("minimum")),
    "maximum": _Kind("each", BYTE, _plain("maximum")),
    "where": _Kind("each", BYTE, _where),
    **{
        name: _Kind("each", BYTE, _comparison(fn))
        for name, fn in zip(("eq", "ne", "lt", "le"), mil.COMPARISONS)
    },
}


class Models:
    """Adds to a module the models that its kernels call."""

    def __init__(self, module: ModuleOp, radix: int, lanes: int):
        self._module, self._radix, self._lanes = module, radix, lanes
        self._names: dict[object, str] = {}

    def name(self, kind: str, operands: int, pairs: Sequence[int] = ()) -> str:
        if (key := (kind, operands, tuple(pairs))) not in self._names:
            self._names[key] = self._add(*key)
        return self._names[key]

    def _add(self, kind: str, operands: int, pairs: tuple[int, ...]) -> str:
        form, width, body = _KINDS[kind]
        layout = Layout(form, self._radix, width, operands, self._lanes, pairs)
        rows = max(port.picks.size for port in digits.ports(layout) if not port.is_uniform)
        layout = layout._replace(lanes=self._lanes >> ((rows - 1) // _USUAL_ROWS).bit_length())
        graph = _Graph(layout)
        graph.block.add_op(mil.ReturnOp.make([body(graph).handle]))
        name = f"{kind}_{blake3(repr(graph.spelling).encode()).hexdigest(8)}"
        if name not in models_of(self._module):
            model = mil.ModelOp.make(regions=[Region(graph.block)], name=name, **layout._asdict())
            self._module.body.block.add_op(model)
        return name


def models_of(module: ModuleOp) -> dict[str, mil.ModelOp]:
    return {op.param("name"): op for op in module.ops if isinstance(op, mil.ModelOp)}
