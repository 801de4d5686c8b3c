"""Runs a kernel's body for a few neighbouring points in one thread, so that their loads are one."""

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from samebits.codegen.cuda.expressions import Statements, c_type
from samebits.codegen.kernels import Bindings
from samebits.codegen.strides import strides
from samebits.ir.dialects.attributes import dtype_of
from samebits.ir.dialects.kernel import GridOp, LoadOp, LoopOp, StoreOp

# Four float32 are the widest access that a thread has.
PACK = 4
# With more ops than this, a point's arithmetic hides its accesses anyway.
_MOST_OPS = 250


def _packed_accesses(op: GridOp) -> set[Operation]:
    found = strides(op, PACK)
    return {
        inner
        for inner in op.body.ops
        if isinstance(inner, LoadOp | StoreOp)
        and len(inner.args) <= 2
        and found.get(inner.args[0]) == (1, PACK)
    }


def can_pack(op: GridOp) -> bool:
    """Scattered stores would suffer, since the lanes of a warp would no longer be neighbours."""
    ops, packed = list(op.body.ops), _packed_accesses(op)
    if op.extents[-1] % PACK or len(ops) > _MOST_OPS or any(isinstance(x, LoopOp) for x in ops):
        return False
    same = {value for value, stride in strides(op, PACK).items() if not stride.step}
    stores = [inner for inner in ops if isinstance(inner, StoreOp)]
    return bool(packed) and all(store in packed or store.args[0] in same for store in stores)


class Packs:
    """A thread's `width` points. Each has its own names for the body's values."""

    def __init__(self, op: GridOp, width: int):
        self.op, self.width = op, width
        self.bindings = Bindings(op)
        self.code = Statements(self.bindings)
        self.shared = self.code.names
        self.points: list[dict[SSAValue, str]] = []
        self._packed = _packed_accesses(op) if width > 1 else set()

    def start(self, column: str) -> None:
        """The points from this last coordinate on. They know the values that are `shared`."""
        argument = self.op.body.args[len(self.op.extents) - 1]
        self.points = [
            self.shared | {argument: self.code.variable(dtype_of(argument), f"{column} + {k}")}
            for k in range(self.width)
        ]

    def names(self, value: SSAValue) -> Iterator[str]:
        return (point[value] for point in self.points)

    def _access(self, op: LoadOp | StoreOp) -> None:
        value = op.results[0] if isinstance(op, LoadOp) else op.args[1]
        kind = f"<{c_type(dtype_of(value))}, {self.width}>"
        place = f"b{self.bindings.of_slot[op.slot]}, {self.points[0][op.args[0]]}"
        if isinstance(op, StoreOp):
            self.code.line(f"store_pack{kind}({place}, {{{{{', '.join(self.names(value))}}}}});")
            return
        pack = self.code.new_name()
        self.code.line(f"auto {pack} = load_pack{kind}({place});")
        for k, point in enumerate(self.points):
            point[value] = f"{pack}.item[{k}]"

    def run(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if isinstance(op, LoadOp | StoreOp) and op in self._packed:
                self._access(op)
            else:
                for point in self.points:
                    self.code.names = point
                    self.code.run(op)
        self.code.names = self.shared
