"""A program's digest: what it computes, whatever it is called and however it is compiled."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from blake3 import blake3

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.graph import Listing
from samebits.runtime.documents import NUMERICS, digest_of_fields
from samebits.runtime.fingerprint import source_digest

if TYPE_CHECKING:
    from samebits.passes.pipeline import Pipeline


def _program_digest(**parts: Any) -> str:
    return digest_of_fields(
        {"kind": "samebits program", "version": 1, "numerics": NUMERICS, **parts}
    )


@lru_cache(maxsize=64)
def _traced_digest(listing: Listing) -> str:
    from samebits.frontend.modules import to_module
    from samebits.ir.digest import module_digest

    return module_digest(to_module(listing))


def function_digest(listing: Listing, pipeline: Pipeline | None) -> str:
    """Covers the traced ops, and what a user's passes that change bits made of them."""
    if pipeline is None or not pipeline.changing:
        return _program_digest(ops=_traced_digest(listing))

    from samebits.frontend.modules import to_module
    from samebits.ir.digest import module_digest
    from samebits.passes.pipeline import run_passes

    module, last = to_module(listing), pipeline.changing[-1]
    count = max(number for number, step in enumerate(pipeline.semantic, 1) if step is last)
    run_passes(module, pipeline.semantic[:count])
    return _program_digest(ops=_traced_digest(listing), changed=module_digest(module))


def circuit_digest(circuit: Circuit, format: str, optimize: int) -> str:
    from samebits.frontend.circuit.encoding import encode

    gates = blake3(encode(circuit)).hexdigest()
    return _program_digest(circuit=gates, format=format, optimize=optimize)


def tracer_digest() -> str | None:
    """Of the source that decides which ops a function becomes. None if it was just edited."""
    layers = {name: source_digest(f"samebits.{name}") for name in ("frontend", "ir", "passes")}
    return digest_of_fields(layers) if all(layers.values()) else None
