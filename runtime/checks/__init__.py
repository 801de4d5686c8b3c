"""Compares what a device computes with the interpreter, and explains a difference."""
