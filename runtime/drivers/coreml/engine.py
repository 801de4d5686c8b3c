"""
The real driver. No setting forces a model onto the Neural Engine, and its CPU would give the same
bits. So each model's compute plan is read, and each gives known answers before it is used.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from blake3 import blake3

from samebits.codegen.coreml import packages
from samebits.codegen.coreml.packages import Package, coremltools
from samebits.codegen.coreml.script import OUTPUT, input_name
from samebits.codegen.program import Target
from samebits.ir import digits
from samebits.ir.errors import DeviceError, UnavailableError
from samebits.ir.types import F16, F32, Data
from samebits.runtime import cache
from samebits.runtime.drivers.coreml.device import CoreMlDevice, Model
from samebits.runtime.drivers.coreml.emulated import emulate
from samebits.runtime.drivers.forks import refuse_fork
from samebits.runtime.probe import ProbeError, probe

_UNITS = {"MLCPUComputeDevice": "the CPU", "MLGPUComputeDevice": "the GPU", "NoneType": "no device"}
_REPORT = "please report this, with the Mac's model and its version of macOS"


class PlacementError(DeviceError):
    """Core ML would run part of a model elsewhere."""


def _compiled(package: Package, system: str) -> bytes:
    """The `.mlmodelc` as a zip file."""

    def build() -> bytes:
        with coremltools(f"compile {package.name}") as ct, tempfile.TemporaryDirectory() as folder:
            source = packages.unzip(package.archive, Path(folder, f"{package.name}.mlpackage"))
            made = ct.models.utils.compile_model(str(source), str(source.with_suffix(".mlmodelc")))
            return packages.zipped(Path(made))

    digest = blake3(package.archive).hexdigest()
    return cache.fetch(cache.key_of("coreml compiled 1", digest, system, packages.version()), build)


def _require_placed(ct: Any, path: str, name: str) -> None:
    from coremltools.models.compute_device import MLNeuralEngineComputeDevice
    from coremltools.models.compute_plan import MLComputePlan

    plan = MLComputePlan.load_from_path(path, compute_units=ct.ComputeUnit.CPU_AND_NE)
    program, placed, elsewhere = plan.model_structure.program, 0, []
    for op in program.functions["main"].block.operations if program else ():
        if (fn := op.operator_name.rpartition(".")[2]) != "const":
            usage = plan.get_compute_device_usage_for_mlprogram_operation(op)
            unit = usage and usage.preferred_compute_device
            if isinstance(unit, MLNeuralEngineComputeDevice):
                placed += 1
            else:
                kind = type(unit).__name__
                elsewhere.append(f"{fn} ({op.outputs[0].name}) on {_UNITS.get(kind, kind)}")
    if elsewhere or not placed:
        raise PlacementError(
            f"Core ML does not place all of the model {name} on the Neural Engine: "
            f"its plan has {', '.join(elsewhere) or 'no ops'}",
            hint="no setting can force that; coreml:emulated runs the same package on the host",
        )


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _trial_inputs(layout: digits.Layout) -> list[Data]:
    """Random digits, and some lanes in which all are at their bound."""
    random, inputs = np.random.default_rng(0), []
    for port, bound in zip(digits.ports(layout), digits.bounds(layout)):
        largest = np.broadcast_to(bound, port.shape(layout.lanes)).astype(int)
        data = random.integers(-largest, largest, endpoint=True)
        if not port.is_uniform:
            data[..., 0], data[..., 1] = largest[..., 0], -largest[..., 0]
        inputs.append(data.astype(F32))
    return inputs


def _symptom(got: Data, wanted: Data) -> str:
    if not got.any():
        return "only zeros"
    rows, flat = wanted.reshape(-1, wanted.shape[-1]), got.ravel()
    lanes = rows.shape[1]
    for pitch in range(lanes + 1, min(2 * lanes, flat.size - lanes) + 1):
        if np.array_equal(flat[pitch : pitch + lanes], rows[1]):
            return f"rows with padded strides, {pitch} elements apart and not {lanes}"
    index = tuple(np.argwhere(got != wanted)[0].tolist())
    return f"{got[index]:g} in place of {wanted[index]:g}, at {index}"


class _Loaded:
    """A model on the Neural Engine."""

    def __init__(self, package: Package, system: str):
        self._name, self._layout = package.name, digits.Layout(*package.layout)
        self._opener = os.getpid()
        compiled, folder = _compiled(package, system), tempfile.mkdtemp(prefix="samebits-")
        weakref.finalize(self, _remove, folder, os.getpid())
        path = str(packages.unzip(compiled, Path(folder, f"{package.name}.mlmodelc")))
        with coremltools(f"load {package.name}", DeviceError) as ct:
            _require_placed(ct, path, package.name)
            self._model = ct.models.CompiledMLModel(path, compute_units=ct.ComputeUnit.CPU_AND_NE)
        inputs = _trial_inputs(self._layout)
        wanted = emulate(package)(inputs)
        self._shape = wanted.shape
        if not np.array_equal(got := self._predict(inputs), wanted):
            message = (
                f"coreml failed its probe: the model {self._name} gave {_symptom(got, wanted)}"
            )
            raise ProbeError(message, hint=_REPORT)

    def _predict(self, inputs: Sequence[Data]) -> Data:
        refuse_fork("coreml", self._opener)
        given = {input_name(k): np.ascontiguousarray(data) for k, data in enumerate(inputs)}
        with coremltools(f"run {self._name}", DeviceError):
            output = self._model.predict(given).get(OUTPUT)
        is_array = isinstance(output, np.ndarray)
        if not is_array or output.shape != self._shape or output.dtype not in (F16, F32):
            found = f"{output.dtype} {output.shape}" if is_array else "no array"
            message = f"the model {self._name} gave {found}, not float16 {self._shape}"
            raise DeviceError(message, hint=_REPORT)
        return np.asarray(output, F32)

    def __call__(self, inputs: Sequence[Data]) -> Data:
        lanes = inputs[-1].shape[-1]
        padding = [(0, 0)] * 3 + [(0, self._layout.lanes - lanes)]
        pairs = zip(digits.ports(self._layout), inputs)
        output = self._predict([x if port.is_uniform else np.pad(x, padding) for port, x in pairs])
        if not ((np.rint(output) == output) & (abs(output) <= digits.EXACT)).all():
            message = f"the model {self._name} gave what is no integer of at most {digits.EXACT}"
            raise DeviceError(message, hint=_REPORT)
        return output[..., :lanes]


class EngineDevice(CoreMlDevice):
    def __init__(self, system: str, cores: int, target: Target):
        super().__init__()
        self.name, self.target, self._system = target.backend, target, system
        # Apple's frameworks crash or hang in a forked child.
        self._opener = os.getpid()
        self.description = f"Apple Neural Engine, {cores} cores"
        self.driver = f"Core ML on {system}, through coremltools {packages.version()}"

    def load_model(self, package: Package) -> Model:
        refuse_fork(self.name, self._opener)
        return _Loaded(package, self._system)


def open_engine(system: str, targets: Sequence[Target]) -> EngineDevice:
    """With the first target for which Core ML places the probe's models on the Neural Engine."""
    with coremltools("list the compute devices", UnavailableError):
        from coremltools.models.compute_device import MLComputeDevice, MLNeuralEngineComputeDevice

        units = MLComputeDevice.get_all_compute_devices()
        cores = [x.total_core_count for x in units if isinstance(x, MLNeuralEngineComputeDevice)]
    if not cores:
        raise UnavailableError("Core ML finds no Neural Engine", hint="a virtual machine has none")
    for target in targets[:-1]:
        try:
            probe(device := EngineDevice(system, cores[0], target))
            return device
        except PlacementError:
            continue
    return EngineDevice(system, cores[0], targets[-1])
