"""Runs that save their progress, and go on from there when they are started again."""
