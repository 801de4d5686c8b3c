"""The array API's account of this namespace."""

from __future__ import annotations

from typing import Any

from samebits.frontend.numpy import promotion
from samebits.frontend.numpy.arguments import MAX_RANK, as_device
from samebits.ir.types import ALL, C128, F64, HALVES, I64, DType
from samebits.runtime.devices import AUTO, device_name
from samebits.runtime.inventory import devices

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class NamespaceInfo:
    """Every device has every dtype."""

    def capabilities(self) -> dict[str, Any]:
        """Shapes may depend on data only outside compiled functions."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_RANK,
        }

    def default_device(self) -> str:
        return device_name(None)

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        as_device(device)
        return {"real floating": F64, "complex floating": C128, "integral": I64, "indexing": I64}

    def devices(self) -> tuple[str, ...]:
        return (AUTO, *(info.name for info in devices() if info.status == "found"))

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes, which leave out float16 and bfloat16."""
        as_device(device)
        standard = sorted(ALL - HALVES, key=lambda dtype: (dtype.kind, dtype.itemsize))
        return {t.name: t for t in standard if kind is None or promotion.isdtype(t, kind)}
