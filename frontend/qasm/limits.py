"""Limits on OpenQASM input, far above real use, so that a short file cannot exhaust the machine."""

# Of parentheses, blocks, and gates that call gates.
NESTING = 100
INCLUDE_DEPTH = 32
# Of gates after expansion, and also of statements run and gates called.
GATES = 50_000_000
# Of all qubits together, and of all bits.
REGISTER_WIDTH = 1 << 16
INTEGER_BITS = 4096
