"""The `samebits` command."""

from samebits.cli.app import main

__all__ = ["main"]
