"""
A function's IR in a pack, version 1: its traced ops as JSON. docs/packs.md gives the layout.

The ops and their parameters are those that a program's digest covers, so they keep their meaning in
every release. Nothing here depends on how xDSL prints, or on how composites are expanded.
"""

from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from samebits.frontend.graph import Body, Listing, Step, all_steps
from samebits.frontend.modules import to_module
from samebits.ir import control, functions, ops
from samebits.ir.builder import IRBuilder, main_of, rewrite
from samebits.ir.dialects.array import MapOp
from samebits.ir.dialects.attributes import array_type, dtype_of
from samebits.ir.dialects.base import DefinedOp
from samebits.ir.dialects.control import ControlOp, handed_on
from samebits.ir.errors import Place
from samebits.ir.table import GateTable
from samebits.ir.types import ALL, I64, ArrayType, Data, DType
from samebits.ir.value import Value
from samebits.passes.pipeline import Pipeline, run_passes
from samebits.runtime.packs.container import Members

_CONTROL = (control.LOOP, control.WHILE, control.SCAN, control.COND, control.RESULT)
_OPS = ops.OPS | {op.name: op for op in _CONTROL}
_DTYPES = {dtype.name: dtype for dtype in ALL}


def spell_type(type: ArrayType) -> list[Any]:
    return [type.dtype.name, list(map(int, type.shape))]


def read_dtype(name: str) -> DType:
    return _DTYPES[name]


def read_type(spelled: Any) -> ArrayType:
    name, shape = spelled
    if not all(type(extent) is int and 0 <= extent < 1 << 63 for extent in shape):
        raise ValueError(f"{shape} is no shape")
    return ArrayType(tuple(shape), read_dtype(name))


def short_name(file: str) -> str:
    """A pack tells nothing about the folders of the machine that built it."""
    return PurePath(file).name.strip("<>")


def shown_name(file: object) -> str:
    """In brackets, so that an error never quotes a file of this machine that has the same name."""
    return f"<{short_name(str(file))}>"


def spell_place(place: Place | None) -> list[Any] | None:
    return place and [short_name(place.file), place.line, place.column]


def read_place(spelled: Any) -> Place | None:
    return spelled and Place(shown_name(spelled[0]), int(spelled[1]), int(spelled[2]))


def _column(data: Data | None, members: Members) -> str | None:
    return None if data is None else members.add(data.astype("<i8").tobytes())


def read_column(member: str, rows: int, members: Members) -> Data:
    column = np.frombuffer(members[member], "<i8").astype(I64)
    if len(column) != rows:
        raise ValueError(f"a column has {len(column)} rows, and not {rows}")
    return column


def read_origins(member: str, rows: int, files: int, members: Members) -> Data:
    origins = read_column(member, rows, members)
    if ((origins < 0) | (origins >> 32 >= files)).any():
        raise ValueError("a gate's line is in no file")
    return origins


def _spell_param(param: Any, members: Members) -> Any:
    if isinstance(param, str | bool):
        return param
    if isinstance(param, int | np.integer):
        return int(param)
    if isinstance(param, tuple):
        return [_spell_param(item, members) for item in param]
    if isinstance(param, np.dtype):
        return {"dtype": param.name}
    if isinstance(param, bytes):
        return {"bytes": members.add(param)}
    if isinstance(param, Body):
        return {"body": spell_listing(param.listing, members)}
    assert isinstance(param, GateTable)
    table = {
        "rows": members.add(param.to_bytes()),
        "files": list(map(short_name, param.files)),
        "origins": _column(param.origins, members),
        "sources": _column(param.sources, members),
    }
    return {"gates": table}


def _read_gates(spelled: Any, members: Members) -> GateTable:
    gates, files = (
        GateTable.from_bytes(members[spelled["rows"]]),
        (*map(shown_name, spelled["files"]),),
    )
    origins, sources = spelled["origins"], spelled["sources"]
    return replace(
        gates,
        files=files,
        origins=origins and read_origins(origins, len(gates), len(files), members),
        sources=sources and read_column(sources, len(gates), members),
    )


def _read_param(spelled: Any, members: Members) -> Any:
    match spelled:
        case str() | int():
            return spelled
        case list():
            return tuple(_read_param(item, members) for item in spelled)
        case {"dtype": name}:
            return read_dtype(name)
        case {"bytes": member}:
            return members[member]
        case {"body": listing}:
            return Body(read_listing(listing, members))
        case {"gates": table}:
            return _read_gates(table, members)
    raise ValueError("a parameter is of an unknown kind")


def spell_listing(listing: Listing, members: Members) -> dict[str, Any]:
    steps = [
        ["argument", spell_type(params), [], None]
        if op is None
        else [
            op.name,
            {k: _spell_param(v, members) for k, v in params},
            sources,
            spell_place(place),
        ]
        for (op, params, sources), place in zip(listing.steps, listing.places)
    ]
    return {"steps": steps, "results": listing.results}


def _earlier(numbers: Any, count: int) -> tuple[int, ...]:
    if not all(type(number) is int and 0 <= number < count for number in numbers):
        raise ValueError("a value is used before it is made")
    return tuple(numbers)


def read_listing(spelled: Any, members: Members) -> Listing:
    steps: list[Step] = []
    types, places = [], []
    for name, params, sources, place in spelled["steps"]:
        places.append(read_place(place))
        if name == "argument":
            types.append(read_type(params))
            steps.append((None, types[-1], ()))
            continue
        op, sources = _OPS[name], _earlier(sources, len(steps))
        own = {key: _read_param(params[key], members) for key in op.params}
        types.append(op.infer(*(types[source] for source in sources), **own))
        steps.append((op, tuple(own.items()), sources))
    results = _earlier(spelled["results"], len(steps))
    return Listing(tuple(steps), results, tuple(types), tuple(places))


def _listing_of(block: Block) -> Listing:
    rows: list[tuple[Step, ArrayType, Place | None]] = []
    numbers: dict[SSAValue, int] = {}

    def add(value: SSAValue, step: Step, place: Place | None) -> None:
        numbers[value] = len(rows)
        rows.append((step, array_type(value.type), place))

    for argument in block.args:
        add(argument, (None, array_type(argument.type), ()), None)
    for op in block.ops:
        sources = tuple(numbers[operand] for operand in op.operands)
        if isinstance(op, DefinedOp):
            add(op.result, (op.definition, tuple(op.params.items()), sources), op.place)
        elif isinstance(op, ControlOp):
            bodies = zip(op.definition.bodies, (Body(_listing_of(body)) for body in op.blocks))
            whole = len(rows)
            step = (op.definition, (*bodies, *op.params.items()), sources)
            rows.append((step, control.SEVERAL, op.place))
            for index, result in enumerate(op.results):
                own = (("index", index), *array_type(result.type)._asdict().items())
                add(result, (control.RESULT, own, (whole,)), op.place)
    steps, types, places = zip(*rows)
    return Listing(steps, tuple(numbers[value] for value in handed_on(block)), types, places)


def _inline_composite(op: DefinedOp, builder: IRBuilder) -> Value | None:
    if not isinstance(op, MapOp) or not functions.is_users(op.fn):
        return None
    builder.expands = False
    definition = functions.find_composite(op.fn, dtype_of(op.args[-1]))
    assert definition is not None
    result: Value = definition.body(*map(builder.wrap, op.args))
    return result.broadcast(op.type.shape)


def _has_composites(module: ModuleOp) -> bool:
    return any(isinstance(op, MapOp) and functions.is_users(op.fn) for op in module.walk())


def self_contained(listing: Listing, pipeline: Pipeline | None) -> Listing:
    """With the user's composites and the passes that change bits applied, so it needs neither."""
    changing = pipeline.changing if pipeline else ()
    maps = (dict(params) for (op, params, _), _ in all_steps(listing) if op is ops.MAP)
    if not changing and not any(functions.is_users(params["fn"]) for params in maps):
        return listing
    module = to_module(listing)
    if pipeline and changing:
        count = max(k for k, step in enumerate(pipeline.semantic, 1) if step is changing[-1])
        run_passes(module, pipeline.semantic[:count])
    while _has_composites(module):
        rewrite(module, _inline_composite)
    return _listing_of(main_of(module).body.block)
