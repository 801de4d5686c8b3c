"""Packs of functions and circuits: their IR, and the programs that each one needs."""
