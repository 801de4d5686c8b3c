"""Functions written over the primitives. Importing a module here registers its functions."""

from samebits.ir.composites import (
    arithmetic,
    conversion,
    exponential,
    inverse_trigonometric,
    matrices,
    trigonometric,
    weights,
)

__all__ = [
    "arithmetic",
    "conversion",
    "exponential",
    "inverse_trigonometric",
    "matrices",
    "trigonometric",
    "weights",
]
