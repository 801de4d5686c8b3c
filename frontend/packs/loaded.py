"""What packs of functions and of circuits share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from samebits.codegen.program import Program
from samebits.passes.pipeline import Pipeline
from samebits.runtime.packs.building import Builder
from samebits.runtime.packs.container import Contents


class Subject(NamedTuple):
    """
    What is to be packed. `program` is its digest in receipts, and `ir` the manifest's field.

    `build` gives a builder all the programs that it needs, and returns a function's own.
    """

    kind: str
    program: str
    ir: dict[str, Any]
    build: Callable[[Builder], Program | None]
    pipeline: Pipeline | None = None


class Loaded:
    """`manifest` reads as a mapping, `signer` is a public key or None, and `nbytes` the size."""

    def __init__(self, contents: Contents):
        self.manifest = contents.manifest
        self.signer = contents.manifest.signer
        self.nbytes = sum(map(len, contents.members.values()))

    @property
    def _signature(self) -> str:
        return f"signed by {self.signer}" if self.signer else "not signed"

    def test(self) -> None:
        """Tests the binaries on the device that jobs will use."""
        raise NotImplementedError
