"""Passes that keep every bit. Each one's docstring says why."""
