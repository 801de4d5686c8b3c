"""What users call: arrays, `compile`, circuits and OpenQASM."""
