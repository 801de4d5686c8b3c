"""
A made-up Mac. It stands in for coremltools' compiled extension, which exists only on macOS, so
that all of coremltools' own Python runs between the driver and this file.
"""

import platform
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from samebits.codegen.coreml import packages
from samebits.runtime.drivers.coreml.device import graph_of
from samebits.runtime.drivers.coreml.strict import Evaluator


@dataclass
class Mac:
    """`place` gives an op's device from its model's name, its own, and the lanes. `spoil` edits an output."""

    system: str = "Darwin"
    machine: str = "arm64"
    release: str = "15.1"
    has_engine: bool = True
    build_error: str | None = None
    place: object = lambda model, op, lanes: "engine"
    spoil: object = lambda model, output: output
    compiled: list = field(default_factory=list)
    predictions: int = 0


class _Unit:
    def get_total_core_count(self):
        return 16


_graphs = {}


def _graph_at(path):
    """The made-up compiler only copies the package."""
    name = Path(path).stem
    assert path.endswith(".mlmodelc") and Path(path, "Manifest.json").is_file()
    assert Path(path, "Data/com.apple.CoreML/weights").is_dir()
    if name not in _graphs:
        _graphs[name] = graph_of(packages.Package(name, (), packages.zipped(Path(path))))
    return name, _graphs[name]


def install(mac, monkeypatch):
    with packages.coremltools("load"):
        from coremltools.models import _compiled_model, compute_device, compute_plan, utils

    def units():
        made = {
            "cpu": compute_device.MLCPUComputeDevice(_Unit()),
            "engine": compute_device.MLNeuralEngineComputeDevice(_Unit()),
        }
        return made if mac.has_engine else {"cpu": made["cpu"]}

    class Plan:
        def __init__(self, path):
            self.name, graph = _graph_at(path)
            self.lanes = [*graph.inputs.values()][-1][0][-1]
            named = [("const", "k"), *((f"ios16.{step.fn}", step.result) for step in graph.steps)]
            ops = [
                compute_plan.MLModelStructureProgramOperation(
                    {},
                    fn,
                    [compute_plan.MLModelStructureProgramNamedValueType(name, None)],
                    [],
                    None,
                )
                for fn, name in named
            ]
            block = compute_plan.MLModelStructureProgramBlock([], ops, list(graph.outputs))
            main = compute_plan.MLModelStructureProgramFunction([], block)
            program = compute_plan.MLModelStructureProgram({"main": main})
            self.model_structure = compute_plan.MLModelStructure(None, program, None)

        def get_compute_device_usage_for_mlprogram_operation(self, op):
            fn = op.operator_name.removeprefix("ios16.")
            place = None if fn == "const" else mac.place(self.name, fn, self.lanes)
            return place and compute_plan.MLComputePlanDeviceUsage(
                units()[place], [*units().values()]
            )

    class Model:
        def __init__(self, path, compute_units, function_name, hints, asset):
            assert compute_units == "CPU_AND_NE"
            self.name, self.graph = _graph_at(path)

        def predict(self, data, state=None):
            mac.predictions += 1
            assert {name: x.shape for name, x in data.items()} == {
                name: shape for name, (shape, _) in self.graph.inputs.items()
            }
            # The extension borrows each array's memory as writable.
            assert all(x.dtype == np.float32 and x.flags.carray for x in data.values())
            outputs = Evaluator(self.name, self.graph, lenient=True)(data)
            return {name: mac.spoil(self.name, x) for name, x in outputs.items()}

        @staticmethod
        def compileModel(path):
            if mac.build_error:
                raise RuntimeError(mac.build_error)
            mac.compiled.append(Path(path).stem)
            return shutil.copytree(
                path, tempfile.mkdtemp(dir=Path(path).parent), dirs_exist_ok=True
            )

        @staticmethod
        def get_all_compute_devices():
            return [*units().values()]

        @staticmethod
        def get_compute_plan(path, compute_units):
            assert compute_units == "CPU_AND_NE"
            return compute_plan.MLComputePlan(Plan(path))

    monkeypatch.setattr(platform, "system", lambda: mac.system)
    monkeypatch.setattr(platform, "machine", lambda: mac.machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (mac.release, ("", "", ""), mac.machine))
    extension = SimpleNamespace(_MLModelProxy=Model)
    monkeypatch.setitem(sys.modules, "coremltools.libcoremlpython", extension)
    for module in (_compiled_model, compute_device, compute_plan):
        monkeypatch.setattr(module, "_MLModelProxy", Model)
    for module in (_compiled_model, utils):
        monkeypatch.setattr(module, "_macos_version", lambda: (15, 1))
    monkeypatch.setattr(compute_plan, "_MLComputePlanProxy", Plan)
    for kind in ("CPU", "NeuralEngine"):
        monkeypatch.setattr(compute_device, f"_ML{kind}ComputeDeviceProxy", _Unit)
