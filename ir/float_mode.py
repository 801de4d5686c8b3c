"""
Shields the host's arithmetic from the caller's floating-point mode.

Each thread has a rounding direction and may flush subnormals, and a library can change both just
by being loaded. Python's floats, its parsing of numbers and NumPy all follow that mode.
"""

import ctypes
import functools
import math
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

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


def saved() -> Any:
    """This thread's mode for `restore`, or None if it is the default."""
    if is_default():
        return None
    _library()[0].fegetenv(environment := _Environment())
    return environment


def reset() -> None:
    if not is_default():
        library, default = _library()
        library.fesetenv(default)
        if not is_default():
            hint = "round to nearest and keep subnormals while samebits runs"
            raise UnsupportedError("the floating-point mode cannot be reset here", hint=hint)


def restore(environment: Any) -> None:
    if environment is not None:
        _library()[0].fesetenv(environment)


def default_rounding(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs the function with rounding to nearest and subnormals, then restores the mode."""

    @functools.wraps(function)
    def shielded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_default():
            return function(*args, **kwargs)
        environment = saved()
        try:
            reset()
            return function(*args, **kwargs)
        finally:
            restore(environment)

    return shielded


def default_float_mode(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`default_rounding`, and no `np.seterr` either. Not for code that calls a user's function."""
    quiet = np.errstate(all="ignore")(function)
    return default_rounding(quiet)
