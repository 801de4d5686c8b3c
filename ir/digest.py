"""
The digest of a module's ops, in version 1 of their encoding.

A value's digest covers the op that makes it, and the digests of that op's operands. So names,
source lines, messages and the order of independent ops play no part.
"""

import json
from typing import Any

from blake3 import blake3
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from samebits.ir.builder import main_of
from samebits.ir.dialects.array import CheckOp, ConstantOp, MapOp
from samebits.ir.dialects.attributes import array_type, decode
from samebits.ir.functions import meaning
from samebits.ir.table import GateTable
from samebits.ir.types import U8, canonical

_ENCODING = "samebits ops 1"


def _encode(param: object) -> Any:
    if isinstance(param, bytes):
        return blake3(param).hexdigest()
    if isinstance(param, GateTable):
        columns = (param.kinds.astype(U8), param.targets.astype(U8), param.controls.astype("<i8"))
        return [param.qubits, *(column.tobytes() for column in columns)]
    raise TypeError(f"a {type(param).__name__} has no canonical encoding")


def _hash(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=_encode)
    return blake3(text.encode()).hexdigest()


def _type(value: SSAValue) -> str:
    return str(array_type(value.type))


def _params(op: Operation) -> dict[str, Any]:
    params = {name: decode(attribute) for name, attribute in op.properties.items()}
    if isinstance(op, ConstantOp):
        params["value"] = canonical(op.value).tobytes()
    elif isinstance(op, MapOp):
        params["fn"] = meaning(op.fn)
    elif isinstance(op, CheckOp):
        del params["message"]
    return params


def _block_digest(block: Block) -> str:
    digests: dict[SSAValue, str] = {
        argument: _hash("argument", number, _type(argument))
        for number, argument in enumerate(block.args)
    }
    *body, terminator = block.ops
    for op in body:
        operands = [digests[operand] for operand in op.operands]
        bodies = [_block_digest(region.block) for region in op.regions]
        whole = _hash(op.name, _params(op), operands, bodies)
        digests |= {result: _hash(whole, k, _type(result)) for k, result in enumerate(op.results)}
    return _hash([*map(_type, block.args)], [digests[value] for value in terminator.operands])


def module_digest(module: ModuleOp) -> str:
    return _hash(_ENCODING, _block_digest(main_of(module).body.block))
