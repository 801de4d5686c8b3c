"""The xDSL dialects: `array` and `circuit` say what is computed, and `kernel` says how."""
