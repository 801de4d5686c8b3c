"""Limits on OpenQASM input, far above real use, so that a short file cannot exhaust the machine."""

from samebits.frontend.classical import arithmetic

# Of parentheses, blocks, and gates that call gates.
NESTING = 100
INCLUDE_DEPTH = 32
# Of gates after expansion, and also of statements run and gates called.
GATES = 50_000_000
# Of all qubits together, and of all bits.
REGISTER_WIDTH = 1 << 16
INTEGER_BITS = arithmetic.INTEGER_BITS
ARRAY_SIZE = 1 << 20
# Of subroutines that call subroutines.
CALL_DEPTH = 50
# Of one chain of operators whose values depend on measurements.
TERMS = 200
# Of one run of a `while` loop whose condition is known while reading.
TRIPS = 100_000
