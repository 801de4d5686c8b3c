"""
The `mil` dialect: float16 models for Core ML that compute on the digits of integers.

A model's verifier proves that it is exact. So no valid module holds one that could round.
"""

import re
from collections.abc import Sequence

import numpy as np
from xdsl.ir import Block, Dialect, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure

from samebits.ir import digits
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.base import Op, require
from samebits.ir.types import BOOL, BOOLS, F16, F64, INTEGERS, ArrayType, Data

COMPARISONS = ("equal", "not_equal", "less", "less_equal")
# The names that MIL gives to each op's operands.
OPERANDS = {
    **dict.fromkeys(("add", "sub", "mul", "matmul", "minimum", "maximum", *COMPARISONS), "x y"),
    "select": "cond a b",
    "reduce_sum": "x",
}
SUMMED_AXIS = 2
LONGEST_AXIS = 16384


def bound_of(fn: str, operands: Sequence[Data]) -> Data:
    """
    From bounds on its operands' magnitudes, one on the sum of the magnitudes of an op's terms.

    That also bounds every partial sum, in any order or grouping, and after any fusing of ops.
    """
    require(len(OPERANDS.get(fn, "").split()) == len(operands) > 0, f"cannot prove {fn} exact")
    x, y = operands[0], operands[-1]
    if fn in ("add", "sub"):
        return np.asarray(x + y)
    if fn in ("mul", "matmul"):
        return np.asarray(x * y if fn == "mul" else x @ y)
    if fn == "reduce_sum":
        return np.asarray(x.sum(SUMMED_AXIS, keepdims=True))
    largest: Data = np.max(np.broadcast_arrays(*operands), axis=0)
    return np.ones_like(largest) if fn in COMPARISONS else largest


def result_type(fn: str, bound: Data, lanes: int) -> ArrayType:
    return ArrayType((*bound.shape[:-1], lanes), BOOL if fn in COMPARISONS else F16)


class ConstOp(Op):
    name = "mil.const"
    traits = traits_def(Pure())

    @property
    def value(self) -> Data:
        return np.frombuffer(self.param("data"), F16).reshape(
            array_type(self.result_types[0]).shape
        )

    def check(self) -> None:
        require(bool((self.value == np.rint(self.value)).all()), "a constant holds integers")


class ComputeOp(Op):
    """The op of MIL that is called `fn`. `reduce_sum` works along `SUMMED_AXIS`, and keeps it."""

    name = "mil.compute"
    headline = "fn"
    traits = traits_def(Pure())

    @property
    def fn(self) -> str:
        return str(self.param("fn"))


class ReturnOp(Op):
    name = "mil.return"
    traits = traits_def(IsTerminator())


class ModelOp(Op):
    """Its parameters are a `name` and the fields of a `digits.Layout`, which gives its inputs."""

    name = "mil.model"
    headline = "name"
    traits = traits_def(IsolatedFromAbove())

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def layout(self) -> digits.Layout:
        return digits.Layout(*map(self.param, digits.Layout._fields))

    def peak(self) -> int:
        """The greatest magnitude that any value or partial sum can have."""
        bounds: dict[SSAValue, Data] = {
            arg: bound.astype(F64) for arg, bound in zip(self.body.args, digits.bounds(self.layout))
        }
        for op in list(self.body.ops)[:-1]:
            (result,) = op.results
            if isinstance(op, ConstOp):
                bounds[result] = abs(op.value.astype(F64))
                continue
            fn = op.fn if isinstance(op, ComputeOp) else op.name
            bounds[result] = bound_of(fn, [bounds[operand] for operand in op.operands])
            wanted = result_type(fn, bounds[result], self.layout.lanes)
            require(array_type(result.type) == wanted, f"{fn} gives {wanted}")
        return int(max(bound.max() for bound in bounds.values()))

    def check(self) -> None:
        name, layout, last = self.param("name"), self.layout, self.body.last_op
        # It goes into a script that the build executes.
        require(re.fullmatch(r"\w+", name, re.ASCII), f"{name!r} is no plain name")
        require(layout.radix > 1 and layout.radix.bit_count() == 1, "the radix is a power of two")
        require(layout.width in (digits.BYTE, 32, 64), "operands have 8, 32 or 64 bits")
        inputs = [ArrayType(port.shape(layout.lanes), F16) for port in digits.ports(layout)]
        require([*map(array_type, self.body.arg_types)] == inputs, "the inputs do not fit")
        longest = max(max(one.shape) for one in inputs)
        require(longest <= LONGEST_AXIS, f"an axis has at most {LONGEST_AXIS} elements")
        require(isinstance(last, ReturnOp) and len(last.operands) == 1, "returns one value")
        assert last is not None
        size = layout.results * len(digits.powers(layout)) * layout.lanes
        require(array_type(last.operand_types[0]).size == size, "the output does not fit")
        require(
            (peak := self.peak()) <= digits.EXACT,
            f"in radix {layout.radix}, a partial sum of the model {name} can reach "
            f"{peak}, but float16 is exact only up to {digits.EXACT}",
        )


class CallOp(Op):
    """In a kernel's body: the host splits integers, the model `callee` runs, and the host joins."""

    name = "mil.call"
    headline = "callee"
    traits = traits_def(Pure())

    def check(self) -> None:
        callee, ops = self.param("callee"), getattr(self.get_toplevel_object(), "ops", ())
        found = [op.layout for op in ops if isinstance(op, ModelOp) and op.param("name") == callee]
        require(len(found) == 1, f"needs one model called {callee}")
        (layout,), counts = found, (len(self.operands), len(self.results))
        require(counts == (layout.arity, layout.results), f"does not fit {callee}")
        for dtype in map(dtype_of, self.operands):
            fits = dtype in INTEGERS | BOOLS and 8 * dtype.itemsize <= layout.width
            require(fits, f"the bound of {callee} does not hold for {dtype}")


MIL = Dialect("mil", [ModelOp, ConstOp, ComputeOp, ReturnOp, CallOp])
