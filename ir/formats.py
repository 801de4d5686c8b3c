"""The number formats of a state, and the errors for leaving them."""

from samebits.ir.errors import OutOfRangeError, Place, TraceError
from samebits.ir.types import F32, F64, I32, DType

FORMATS: dict[str, DType] = {"q30": I32, "c64": F32, "c128": F64}
FRACTION_BITS = 30
WEIGHT_BITS = 60

BAD_WEIGHT = "the state's total weight is 0, or is 2^63 or more"
NOT_UNITARY = "gate {} is not unitary, so the adjoint method cannot undo it to find a gradient"


def word_type(name: str) -> DType:
    if not isinstance(name, str) or name not in FORMATS:
        raise TraceError(f"unknown format {name!r}", hint=f"the formats are {', '.join(FORMATS)}")
    return FORMATS[name]


def format_name(word: DType) -> str:
    return next(name for name, dtype in FORMATS.items() if dtype == word)


def one(word: DType) -> int:
    """The word that stands for 1."""
    return 1 << FRACTION_BITS if word == I32 else 1


def _range_error(what: str, gate: int, word: DType, where: Place | None) -> OutOfRangeError:
    return OutOfRangeError(
        f"{what} of gate {gate} is outside the range of {format_name(word)}",
        gate=gate,
        where=where,
        hint="q30 holds values from -2 up to 2; c64 and c128 hold more" if word == I32 else None,
    )


def bad_word(gate: int, word: DType, where: Place | None) -> OutOfRangeError:
    return _range_error("a matrix entry", gate, word, where)


def overflow(gate: int, word: DType, where: Place | None) -> OutOfRangeError:
    return _range_error("a result", gate, word, where)


def bad_weight() -> OutOfRangeError:
    return OutOfRangeError(BAD_WEIGHT)
