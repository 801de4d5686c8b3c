"""Runs dynamic circuits: the host walks the tree of outcomes, and a device holds the states."""
