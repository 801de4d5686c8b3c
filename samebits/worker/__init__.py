"""`samebits serve`, and its client."""

from samebits.worker.client import Client, Program

__all__ = ["Client", "Program"]
