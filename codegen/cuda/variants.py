"""What a race may choose on `cuda`."""

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from samebits.codegen.cuda.products import TILES, Tile
from samebits.codegen.cuda.sweep_special import Style
from samebits.codegen.program import Target
from samebits.codegen.variants import Family, circuit_family, dot_family, reduce_family
from samebits.ir.plan import Tiling


class Sweep(NamedTuple):
    """`registers` is the most that a thread may have. None leaves the kernel's own bounds."""

    tiling: Tiling
    registers: int | None = None


def _sweeps(format: str, base: Tiling, roomy: int) -> Family[Sweep]:
    half, quarter = (base._replace(tile=base.tile - fewer) for fewer in (1, 2))
    between = roomy * 5 // 8
    variants = {
        f"tile{half.tile}": Sweep(half),
        f"tile{half.tile}_registers{between}": Sweep(half, between),
        f"tile{half.tile}_registers{roomy}": Sweep(half, roomy),
        f"registers{roomy}": Sweep(base, roomy),
        f"tile{quarter.tile}": Sweep(quarter),
        **{
            f"run{low}": Sweep(base._replace(tile_low=low))
            for low in (base.tile_low - 1, base.tile_low + 1)
        },
    }
    return circuit_family("sweep", format, Sweep(base), variants)


# A tile has 64 KB, the most that every card since Turing gives a block.
SWEEPS = {
    "q30": _sweeps("q30", Tiling(13, 4, 4, 0), 128),
    "c64": _sweeps("c64", Tiling(13, 4, 4, 0, turns=1), 128),
    "c128": _sweeps("c128", Tiling(12, 3, 4, 0, turns=1), 256),
}
# These are of the specialised kernels. Each setting replaces fields of the format's style.
STYLES = {"q30": Style(twins=6), "c64": Style(), "c128": Style(registers=128)}
_LOADS = {"prefetch": {"ahead": 264}, "streaming": {"streams": True}}
_PRODUCTS = {"integer": {"twins": 0}, **{f"float{k}of8": {"twins": k} for k in (8, 4, 5, 7)}}


def _changes(format: str) -> list[Family[dict[str, Any]]]:
    roomy = 2 * STYLES[format].registers
    threads = {
        f"amplitudes{1 << stage}_registers{roomy}": {"stage": stage, "registers": roomy}
        for stage in (5, 4)
    }
    kinds: dict[str, Any] = {"thread": threads, "load": _LOADS}
    if format == "q30":
        kinds = {"product": _PRODUCTS} | kinds
    kinds["unroll"] = {"never": {"unrolls": False}}
    return [circuit_family(kind, format, {}, variants) for kind, variants in kinds.items()]


CHANGES = {format: _changes(format) for format in STYLES}


def style_of(format: str, target: Target) -> Style:
    style = STYLES[format]
    for family in CHANGES[format]:
        style = style._replace(**family.chosen(target))
    return style


REDUCE = reduce_family(4096, {"block1024": 1024, "block2048": 2048})
COLUMNS = replace(reduce_family(64, {"block16": 16, "block32": 32}), name="columns")
# How many packs of a row one thread holds.
CHUNKS = replace(reduce_family(4, {"chunks2": 2, "chunks8": 8, "chunks1": 1}), name="rows")
# None leaves the choice to each product's shape.
_TILES = [*list(TILES)[:5], Tile(128, 128, 8, 16, 8, 2)]
DOT: Family[Tile | None] = dot_family("dot", None, {tile.name: tile for tile in _TILES})
DOT_THIN: Family[int | None] = dot_family(
    "dot_thin", None, {f"columns{width}": width for width in (8, 16)}, is_thin=True
)
# Below this many outputs, a product's runs are computed side by side.
DOT_SPLIT = dot_family("dot_split", 1 << 20, {"below262144": 1 << 18, "never": 1})

FAMILIES: list[Family[Any]] = [
    *SWEEPS.values(),
    *chain(*CHANGES.values()),
    REDUCE,
    COLUMNS,
    CHUNKS,
    DOT,
    DOT_THIN,
    DOT_SPLIT,
]
