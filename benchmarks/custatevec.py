"""cuStateVec's own simulator, with its gate fusion, through ctypes."""

import cmath
import contextlib
import ctypes
import importlib.metadata
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from benchmarks.workloads import Gates

_LIBRARY = "libcustatevec.so.1"
# From cudaDataType_t, custatevecExMatrixType_t and custatevecMatrixLayout_t.
_TYPES = {"c64": (4, np.complex64), "c128": (5, np.complex128)}
_DENSE, _DIAGONAL, _BY_ROWS = 1, 2, 1


@cache
def library() -> ctypes.CDLL | None:
    """From the wheel `custatevec-cu13`, or the loader's path. That path must have cuBLAS."""
    paths = [_LIBRARY]
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files("custatevec-cu13") or ()
        paths += [str(file.locate()) for file in files if file.name == _LIBRARY]
    for path in paths:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(path)
    return None


def _call(name: str, *args: Any) -> None:
    passed = (arg.ctypes if isinstance(arg, np.ndarray) else arg for arg in args)
    if status := getattr(library(), f"custatevecEx{name}")(*passed):
        raise RuntimeError(f"custatevecEx{name} gave status {status}")


def _made(name: str, *args: Any) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _call(name, ctypes.byref(handle), *args)
    return handle


def _entries(name: str, angles: tuple[float, ...]) -> list[complex]:
    c, s = (math.cos(angles[0] / 2), math.sin(angles[0] / 2)) if angles else (0.5**0.5,) * 2
    if name == "u":
        _, phi, lam = angles
        return [c, -cmath.rect(s, lam), cmath.rect(s, phi), cmath.rect(c, phi + lam)]
    entries: dict[str, list[complex]] = {
        "h": [c, s, s, -c],
        "rx": [c, -1j * s, -1j * s, c],
        "cz": [1, -1],
        "cp": [1, complex(c, s) ** 2],
        "rzz": [complex(c, -s), complex(c, s), complex(c, s), complex(c, -s)],
    }
    return entries[name]


def _in_best_form(gates: Gates) -> Iterator[tuple[str, tuple[float, ...], tuple[int, ...]]]:
    """A `cx` here always opens `cx; rz; cx`, which is one diagonal. Swaps only rename."""
    rows = iter(gates)
    for name, angles, operands in rows:
        if name == "cx":
            (_, angles, _), _ = next(rows), next(rows)
            yield "rzz", angles, operands
        elif name != "swap":
            yield name, angles, operands


def places(gates: Gates, count: int) -> Any:
    """Where the swaps at a circuit's end would move the first `count` amplitudes."""
    index = np.arange(count)
    for a, b in (operands for name, _, operands in gates if name == "swap"):
        index ^= ((index >> a ^ index >> b) & 1) * (1 << a | 1 << b)
    return index


class Simulator:
    """It is spared the circuit's final swaps, so `places` says where its amplitudes belong."""

    def __init__(self, gates: Gates, qubits: int, format: str):
        self._type, self._dtype = _TYPES[format]
        layout = _made("ConfigureStateVectorSingleDevice", self._type, qubits, qubits, 0, 0)
        self._state = _made("StateVectorCreateSingleProcess", layout, None, 0, None)
        fusion = _made("ConfigureSVUpdater", self._type, None, 0)
        self._updater = _made("SVUpdaterCreate", fusion, None)
        for name, angles, operands in _in_best_form(gates):
            matrix = np.array(_entries(name, angles), np.complex128)
            kind = _DENSE if name in ("u", "h", "rx") else _DIAGONAL
            wires = np.array(operands, np.int32)
            controls, targets = np.split(wires, [int(name in ("cz", "cp"))])
            spelling = (matrix, _TYPES["c128"][0], kind, _BY_ROWS, 0, targets, len(targets))
            _call("SVUpdaterEnqueueMatrix", self._updater, *spelling, controls, None, len(controls))

    def reset(self) -> None:
        _call("StateVectorSetZeroState", self._state)
        _call("StateVectorSynchronize", self._state)

    def run(self) -> None:
        _call("SVUpdaterApply", self._updater, self._state, None, 0)
        _call("StateVectorSynchronize", self._state)

    def first_amplitudes(self, count: int) -> Any:
        found, bounds = np.empty(count, self._dtype), map(ctypes.c_int64, (0, count))
        _call("StateVectorGetState", self._state, found, self._type, *bounds, 1)
        _call("StateVectorSynchronize", self._state)
        return found

    def close(self) -> None:
        _call("SVUpdaterDestroy", self._updater)
        _call("StateVectorDestroy", self._state)
