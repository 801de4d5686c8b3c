"""Turns types, places and op parameters into xDSL attributes, and back."""

from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from samebits.ir import types
from samebits.ir.errors import Place, TooLargeError, TraceError
from samebits.ir.plan import Plan
from samebits.ir.table import GateTable
from samebits.ir.types import ArrayType, DType

_ELEMENT_TYPES: dict[DType, Attribute] = {
    types.BOOL: builtin.i1,
    types.F16: builtin.f16,
    types.BF16: builtin.bf16,
    types.F32: builtin.f32,
    types.F64: builtin.f64,
    types.C64: builtin.ComplexType(builtin.f32),
    types.C128: builtin.ComplexType(builtin.f64),
    **{dtype: builtin.IntegerType(types.width(dtype)) for dtype in types.SIGNED},
    **{
        dtype: builtin.IntegerType(types.width(dtype), builtin.Signedness.UNSIGNED)
        for dtype in types.UNSIGNED
    },
}
_DTYPES = {element: dtype for dtype, element in _ELEMENT_TYPES.items()}
# Attributes are slow to hash and to take apart, so each tensor type remembers its ArrayType.
_REMEMBERED = "samebits_array_type"


@lru_cache(maxsize=4096)
def tensor_type(array: ArrayType) -> builtin.TensorType[Attribute]:
    return builtin.TensorType(_ELEMENT_TYPES[array.dtype], array.shape)


def array_type(tensor: Attribute) -> ArrayType:
    known: ArrayType | None = tensor.__dict__.get(_REMEMBERED)
    if known is None:
        if not (
            isinstance(tensor, builtin.TensorType)
            and tensor.element_type in _DTYPES
            and tensor.has_static_shape()
        ):
            raise TraceError(f"{tensor} is not a tensor of a fixed shape and a known element type")
        known = ArrayType(tensor.get_shape(), _DTYPES[tensor.element_type])
        tensor.__dict__[_REMEMBERED] = known
    return known


def dtype_of(value: SSAValue) -> DType:
    return array_type(value.type).dtype


@lru_cache(maxsize=4096)
def location(place: Place | None) -> builtin.LocationAttr:
    if place is None:
        return builtin.UnknownLoc()
    return builtin.FileLineColLoc(
        builtin.StringAttr(place.file), builtin.IntAttr(place.line), builtin.IntAttr(place.column)
    )


def place_of(loc: builtin.LocationAttr) -> Place | None:
    if isinstance(loc, builtin.NameLoc) and isinstance(loc.location, builtin.FileLineColLoc):
        loc = loc.location
    if not isinstance(loc, builtin.FileLineColLoc):
        return None
    return Place(loc.filename.data, loc.line.data, loc.column.data)


@irdl_attr_definition
class BytesAttr(Data[bytes]):
    """Raw bytes in hex. xDSL's dense attributes lose -0.0 and misread infinities."""

    name = "array.bytes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        with parser.in_angle_brackets():
            return bytes.fromhex(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'<"{self.data.hex()}">')


# Tables and plans are too long to print in an op, so they follow the module, under their names.
APPENDIX: ContextVar[dict[str, bytes]] = ContextVar("appendix")


def appendix_name(data: GateTable | Plan) -> str:
    return data.digest[:16]


def _parse_reference(parser: AttrParser) -> bytes:
    with parser.in_angle_brackets():
        name = parser.parse_str_literal()
        parser.parse_punctuation(",")
        parser.parse_integer()
        parser.parse_identifier()
    appendix = APPENDIX.get({})
    if name not in appendix:
        parser.raise_error(f"no `// data {name}` line follows the module")
    return appendix[name]


@irdl_attr_definition
class GateTableAttr(Data[GateTable]):
    name = "circuit.table"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> GateTable:
        return GateTable.from_bytes(_parse_reference(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'<"{appendix_name(self.data)}", {len(self.data)} gates>')


@irdl_attr_definition
class PlanAttr(Data[Plan]):
    name = "circuit.plan"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Plan:
        return Plan.from_bytes(_parse_reference(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'<"{appendix_name(self.data)}", {len(self.data)} sweeps>')


def encode(param: Any) -> Attribute:
    if isinstance(param, GateTable):
        return GateTableAttr(param)
    if isinstance(param, Plan):
        return PlanAttr(param)
    return _encode_small(param)


def _fitting(number: int) -> int:
    """xDSL takes an i64 of 2^63 or more as its bits, and reads it back as a negative number."""
    if not -(1 << 63) <= number < 1 << 63:
        raise TooLargeError(f"the program needs the size or position {number}, beyond an int64")
    return int(number)


@lru_cache(maxsize=4096)
def _encode_small(param: str | bytes | int | tuple[Any, ...]) -> Attribute:
    if isinstance(param, str):
        return builtin.StringAttr(param)
    if isinstance(param, bytes):
        return BytesAttr(param)
    if isinstance(param, int):
        return builtin.IntegerAttr(_fitting(param), builtin.i64)
    if any(isinstance(item, str) for item in param):
        return builtin.ArrayAttr(map(builtin.StringAttr, param))
    return builtin.DenseArrayBase.from_list(builtin.i64, [*map(_fitting, param)])


def decode(attribute: Attribute) -> Any:
    if type(attribute) is builtin.StringAttr:
        return attribute.data
    if isinstance(attribute, builtin.ArrayAttr):
        return tuple(map(decode, attribute.data))
    if isinstance(attribute, Data):
        return attribute.data
    if isinstance(attribute, builtin.IntegerAttr):
        return attribute.value.data
    if isinstance(attribute, builtin.DenseArrayBase):
        return tuple(attribute.get_values())
    raise TraceError(f"{attribute} is not a valid parameter")
