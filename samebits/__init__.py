"""Write a program once, and get the same bits on every device."""

# ruff: noqa: F401, F403
# mypy: implicit-reexport
from math import e, inf, nan, pi

# These come first, as they shield the loading of the other modules.
from samebits import _starting
from samebits.ir import float_mode as _float_mode

# isort: split
from samebits import random
from samebits.frontend.array import Array, asarray
from samebits.frontend.charts.api import plot
from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.simulate import lower, sample, simulate
from samebits.frontend.circuit.state import State
from samebits.frontend.compile import compile, default_pipeline
from samebits.frontend.composite import composite
from samebits.frontend.control import *
from samebits.frontend.loops import *
from samebits.frontend.mlir import *
from samebits.frontend.numpy import inspection as _inspection
from samebits.frontend.numpy.bits import *
from samebits.frontend.numpy.contraction import *
from samebits.frontend.numpy.convolution import *
from samebits.frontend.numpy.creation import *
from samebits.frontend.numpy.dlpack import *
from samebits.frontend.numpy.elementwise import *
from samebits.frontend.numpy.indexing import *
from samebits.frontend.numpy.joining import *
from samebits.frontend.numpy.logic import *
from samebits.frontend.numpy.manipulation import *
from samebits.frontend.numpy.products import *
from samebits.frontend.numpy.promotion import *
from samebits.frontend.numpy.reductions import *
from samebits.frontend.numpy.sets import *
from samebits.frontend.numpy.sorting import *
from samebits.frontend.numpy.transcendental import *
from samebits.frontend.packs.api import load, pack
from samebits.frontend.receipts import Receipt, with_receipt
from samebits.frontend.transforms.api import *
from samebits.frontend.tune import tune
from samebits.frontend.verify import Report, verify
from samebits.ir import types as _types
from samebits.ir.errors import (
    BoundsError,
    BuildError,
    DeviceError,
    Error,
    MismatchError,
    OutOfRangeError,
    QasmError,
    QasmWarning,
    TooLargeError,
    TraceError,
    UnavailableError,
    UnsupportedError,
)
from samebits.runtime.allowance import allowing
from samebits.runtime.certificates import Certificate, certify
from samebits.runtime.devices import register_device
from samebits.runtime.evidence import Evidence, checking
from samebits.runtime.inventory import devices
from samebits.runtime.plugins import DevicePlugin
from samebits.runtime.ranks import launcher as _launcher
from samebits.runtime.tuning import TuningWarning

_launcher.guard_job()

__version__ = "0.1.0"
__array_api_version__ = _inspection.API_VERSIONS[-1]
__array_namespace_info__ = _inspection.NamespaceInfo

newaxis = None
bool = bool_ = _types.BOOL
int8, int16, int32, int64 = _types.I8, _types.I16, _types.I32, _types.I64
uint8, uint16, uint32, uint64 = _types.U8, _types.U16, _types.U32, _types.U64
float16, bfloat16, float32, float64 = _types.F16, _types.BF16, _types.F32, _types.F64
complex64, complex128 = _types.C64, _types.C128

_LAYERS = ("codegen", "frontend", "ir", "passes", "runtime")
__all__ = [name for name in dir() if not name.startswith("_") and name not in _LAYERS]
