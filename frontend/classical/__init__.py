"""The classical side of dynamic circuits: types, expressions and their values."""
