"""What all our ops share: one assembly format, and verifiers that come from the op records."""

from collections.abc import Sequence
from types import new_class
from typing import Any, ClassVar, Self

from xdsl.ir import Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from samebits.ir.dialects.attributes import array_type, decode, encode, place_of, tensor_type
from samebits.ir.errors import Error, Place
from samebits.ir.ops import OPS, OpDef
from samebits.ir.types import ArrayType


def require(holds: object, rule: str) -> None:
    if not holds:
        raise VerifyException(rule)


class Op(Operation):
    """Prints as `name "headline" %operands {params} (regions) : (types) -> types`."""

    traits = traits_def()
    headline: ClassVar[str | None] = None

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue] = (),
        results: Sequence[ArrayType] = (),
        regions: Sequence[Region] = (),
        **params: Any,
    ) -> Self:
        return cls.create(
            operands=operands,
            result_types=[tensor_type(result) for result in results],
            properties={name: encode(param) for name, param in params.items()},
            regions=regions,
        )

    def param(self, name: str) -> Any:
        return decode(self.properties[name])

    def set_param(self, name: str, param: Any) -> None:
        self.properties[name] = encode(param)

    @property
    def args(self) -> tuple[SSAValue, ...]:
        return tuple(self._operands)

    @property
    def place(self) -> Place | None:
        return place_of(self.location)

    def check(self) -> None:
        """Raises if the op is malformed."""

    def verify_(self) -> None:
        # xDSL verifies the traits of IRDL ops only. Scopes are left to `verification`.
        if self.has_trait(IsTerminator):
            IsTerminator().verify(self)
        try:
            self.check()
        except KeyError as missing:
            raise VerifyException(f"{self.name} lacks {missing}") from None
        except Error as error:
            raise VerifyException(error.message) from None
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise VerifyException(f"{self.name} is malformed: {error}") from None

    def print(self, printer: Printer) -> None:
        params = dict(self.properties)
        if self.headline in params:
            printer.print_string(" ")
            printer.print_attribute(params.pop(self.headline))
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(params)
        printer.print_regions(self.regions)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        params = {cls.headline: encode(parser.parse_str_literal())} if cls.headline else {}
        operands = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        params |= parser.parse_optional_attr_dict()
        regions = parser.parse_region_list()
        parser.parse_punctuation(":")
        signature = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands or (), signature.inputs.data, start),
            result_types=signature.outputs.data,
            properties=params,
            regions=regions,
        )


# These parameters are read from the result's type, and so are not stored.
FROM_RESULT = ("shape", "dtype")
OP_CLASSES: dict[OpDef, type["DefinedOp"]] = {}


class DefinedOp(Op):
    """An op that has a record in `samebits.ir.ops`, and one result."""

    traits = traits_def(Pure())
    definition: ClassVar[OpDef]

    def __init_subclass__(cls, definition: OpDef) -> None:
        cls.definition = definition
        cls.name = definition.name
        cls.__doc__ = definition.doc
        OP_CLASSES[definition] = cls

    @property
    def result(self) -> SSAValue:
        return self.results[0]

    @property
    def type(self) -> ArrayType:
        return array_type(self.results[0].type)

    @property
    def params(self) -> dict[str, Any]:
        return {
            name: getattr(self.type, name) if name in FROM_RESULT else self.param(name)
            for name in self.definition.params
        }

    def check(self) -> None:
        if len(self.results) != 1 or self.regions:
            raise VerifyException(f"{self.name} has one result and no regions")
        inferred = self.definition.infer(*map(array_type, self.operand_types), **self.params)
        if inferred != self.type:
            raise VerifyException(f"{self.name} gives {inferred}, not {self.type}")


def classes_of(dialect: str) -> list[type[Operation]]:
    """The class of each of a dialect's records. One that has none of its own gets a plain one."""
    records = [record for record in OPS.values() if record.name.startswith(f"{dialect}.")]
    for record in records:
        if record not in OP_CLASSES:
            new_class(record.name, (DefinedOp,), {"definition": record})
    return [OP_CLASSES[record] for record in records]
