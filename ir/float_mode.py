"""
Shields the host's arithmetic from the caller's floating-point mode.

Each thread has a rounding direction and may flush subnormals, and a library can change both just
by being loaded. Python's floats, its parsing of numbers and NumPy all follow that mode.
"""

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from samebits.ir.errors import UnsupportedError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# These are exact in every mode, as decimal literals would not be.
_ONE, _SMALL = math.ldexp(1, 0), math.ldexp(1, -1000)
_ROUNDS_UP, _ROUNDS_DOWN = math.ldexp(3, -54), math.ldexp(1, -54)
# Room for C's fenv_t on any system.
_Environment = ctypes.c_uint64 * 32


def is_default() -> bool:
    """Only rounding to nearest parts the two sums, and then the product is subnormal."""
    return ((_ONE + _ROUNDS_UP) - (_ONE + _ROUNDS_DOWN)) * _SMALL > 0.0


@functools.cache
def _library() -> tuple[Any, Any]:
    """C's library, and its FE_DFL_ENV."""
    library = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return library, ctypes.byref(_Environment.in_dll(library, "_FE_DFL_ENV"))
    return library, ctypes.c_void_p(-1)


def default_rounding(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs the function with rounding to nearest and subnormals, then restores the mode."""

    @functools.wraps(function)
    def shielded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_default():
            return function(*args, **kwargs)
        library, default = _library()
        library.fegetenv(callers := _Environment())
        try:
            library.fesetenv(default)
            if not is_default():
                hint = "round to nearest and keep subnormals while samebits runs"
                raise UnsupportedError("the floating-point mode cannot be reset here", hint=hint)
            return function(*args, **kwargs)
        finally:
            library.fesetenv(callers)

    return shielded


def default_float_mode(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`default_rounding`, and no `np.seterr` either. Not for code that calls a user's function."""
    return default_rounding(np.errstate(all="ignore")(function))


class _Loading:
    """Our modules load on demand, and parse and compute their constants as they do."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        """Packages that wrap every finder, such as Cirq, pass these by their standard names."""
        if is_default() or not fullname.startswith("samebits."):
            return None
        spec: Any = PathFinder.find_spec(fullname, path)
        if spec and spec.loader:
            spec.loader.exec_module = default_float_mode(spec.loader.exec_module)
        return cast(ModuleSpec | None, spec)


sys.meta_path.insert(0, _Loading())
