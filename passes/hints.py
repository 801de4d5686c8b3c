"""What exact passes know of the target. It travels on the module, so each pass can run alone."""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp

from samebits.ir.dialects.attributes import decode, encode
from samebits.ir.errors import TraceError
from samebits.ir.plan import Tiling

_ATTRIBUTE = "kernel.hints"


@dataclass(frozen=True)
class Hints:
    """Sizes that change speed and never bits. A tiling is named after its format."""

    reduce_block: int = 1024
    q30: Tiling = Tiling(13, 4, 4, 0)
    c64: Tiling = Tiling(13, 4, 4, 0)
    c128: Tiling = Tiling(12, 3, 4, 0)
    # How many terms one point adds up, where a reduction is not along the last axis.
    column_block: int = 16
    # Reductions and maps over rows up to this length become one `kernel.rows`.
    longest_row: int = 0
    # How many outputs keep the device busy in a `kernel.dot`. 0 if it has no such kernel.
    product_outputs: int = 0
    # From this many updates on, a scatter sorts them. Above 0, it lets each point of a kernel
    # give a `kernel.loop` a count of its own.
    sorted_updates: int = 0
    # Above 0, a large reduction of wide rows is a `kernel.reduce` with an `axis`, and this block.
    strip_block: int = 0

    def attach(self, module: ModuleOp) -> None:
        fields = {name: encode(value) for name, value in vars(self).items()}
        module.attributes[_ATTRIBUTE] = DictionaryAttr(fields)

    @staticmethod
    def of(module: ModuleOp) -> "Hints":
        found = module.attributes.get(_ATTRIBUTE)
        if not isinstance(found, DictionaryAttr):
            return Hints()
        fields = {name: decode(value) for name, value in found.data.items()}
        try:
            tilings: dict[str, Any] = {
                name: Tiling(*fields[name]) for name in ("q30", "c64", "c128")
            }
            return Hints(**fields | tilings)
        except (KeyError, TypeError):
            raise TraceError(f"{_ATTRIBUTE} is malformed") from None
