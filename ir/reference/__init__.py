"""The interpreter: plain NumPy that spells out every rounding. It defines the right bits."""
