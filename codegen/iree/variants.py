"""What a race may choose on `cpu`."""

from dataclasses import replace
from functools import cache
from typing import Any

from xdsl.ir import Operation

from samebits.codegen.iree.points import MANY_POINTS
from samebits.codegen.iree.processors import PROCESSORS
from samebits.codegen.iree.products import Blocking
from samebits.codegen.variants import Family, circuit_family, dot_family, reduce_family
from samebits.ir.dialects.array import MapOp, ReduceOp
from samebits.ir.dialects.attributes import array_type
from samebits.ir.formats import FORMATS
from samebits.ir.plan import Tiling


def _tilings(base: Tiling) -> dict[str, Tiling]:
    """Each is named after the counts of qubits that it changes."""
    tile, stage = base.tile - 1, base.stage - 1
    return {
        f"tile{tile}_stage{stage}": base._replace(tile=tile, stage=stage),
        **{f"tile{k}": base._replace(tile=k) for k in (base.tile + 1, base.tile - 1)},
        **{f"stage{k}": base._replace(stage=k) for k in (base.stage + 1, base.stage - 1)},
        f"run{base.tile_low + 2}": base._replace(tile_low=base.tile_low + 2),
    }


@cache
def sweeps(arch: str) -> dict[str, Family[Tiling]]:
    """A tile has 256 KB and a stage 16 KB. q30 computes in float64, so it is like c128."""
    lane_bits = (PROCESSORS[arch].vector_bytes // 4).bit_length() - 1
    single, double = Tiling(15, 5, 11, 5, turns=1), Tiling(14, 5, 10, lane_bits)
    bases = {"q30": double, "c64": single, "c128": double._replace(turns=1)}
    return {
        name: circuit_family("sweep", name, base, _tilings(base)) for name, base in bases.items()
    }


# Whether the products are computed in float64.
PRODUCT_Q30 = circuit_family("product", "q30", True, {"integer": False})
# The most runs of the next tile that are asked for between two instructions.
PREFETCH = {name: circuit_family("prefetch", name, 16, {"off": 0, "runs4": 4}) for name in FORMATS}
REDUCE = reduce_family(2048, {"block512": 512, "block1024": 1024})
DOT = dot_family(
    "dot",
    Blocking(),
    {
        "block2048": Blocking(row_bytes=2048),
        "block512": Blocking(row_bytes=512),
        "vectors3": Blocking(vectors=3),
        "rows528": Blocking(most_rows=528),
    },
)
# Below this many outputs, a product's runs are computed side by side.
DOT_SPLIT = dot_family("dot_split", 1 << 10, {"below65536": 1 << 16})
COLUMNS = replace(reduce_family(256, {"block64": 64, "in_loops": 0}), name="columns")


def _is_large(op: Operation) -> bool:
    return isinstance(op, MapOp | ReduceOp) and array_type(op.args[0].type).size >= MANY_POINTS


# How many vectors run side by side.
CHAINS = Family("vectors", 4, {"chains2": 2, "chains8": 8}, _is_large, REDUCE.answers)


def families(arch: str) -> list[Family[Any]]:
    return [
        PRODUCT_Q30,
        *sweeps(arch).values(),
        *PREFETCH.values(),
        REDUCE,
        COLUMNS,
        CHAINS,
        DOT,
        DOT_SPLIT,
    ]
