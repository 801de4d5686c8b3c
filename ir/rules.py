"""How the type rule of an op refuses its operands."""

from samebits.ir.errors import TraceError


def require(holds: bool, rule: str) -> None:
    if not holds:
        raise TraceError(rule)
