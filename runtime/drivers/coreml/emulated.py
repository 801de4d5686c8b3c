"""Reloads each saved package, and evaluates it in strict float16."""

from collections.abc import Sequence

import numpy as np

from samebits.codegen.coreml import packages
from samebits.codegen.coreml.packages import Package
from samebits.codegen.coreml.script import OUTPUT, input_name
from samebits.codegen.program import Target
from samebits.ir.types import Data
from samebits.runtime.drivers.coreml.device import CoreMlDevice, Model, graph_of
from samebits.runtime.drivers.coreml.strict import Evaluator
from samebits.runtime.plugins import EMULATED


def emulate(package: Package) -> Model:
    evaluate = Evaluator(package.name, graph_of(package))

    def model(inputs: Sequence[Data]) -> Data:
        return evaluate({input_name(k): data for k, data in enumerate(inputs)})[OUTPUT]

    return model


class EmulatedDevice(CoreMlDevice):
    provenance = EMULATED

    def __init__(self, target: Target):
        super().__init__()
        self.target = target
        self.description = f"packages of coremltools {packages.version()}, in strict float16"
        self.driver = f"NumPy {np.__version__}"

    def load_model(self, package: Package) -> Model:
        return emulate(package)
