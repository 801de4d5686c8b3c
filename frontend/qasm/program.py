"""What the main file and its includes share while they are read."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.library import BRAKET, STANDARD
from samebits.frontend.circuit.storage import Mark
from samebits.frontend.classical.expressions import Expression, Variable
from samebits.frontend.classical.types import Type
from samebits.frontend.qasm.gates import GLOBAL_PHASE, Budget
from samebits.frontend.qasm.inputs import Inputs
from samebits.frontend.qasm.scope import Scope


@dataclass(eq=False)
class Frame:
    """
    A for, while or def that is being read, inside `depth` blocks that the shots decide.

    One that `is_kept` becomes a loop in the circuit. A subroutine then stores its result in
    `result`, and sets `returned` to get out of any inner loops.
    """

    kind: str
    depth: int
    is_kept: bool = False
    result_type: Type | None = None
    result: Variable | None = None
    returned: Variable | None = None
    has_return: bool = False


class Program:
    def __init__(self, version: int, inputs: Mapping[str, Any] | None):
        self.version = version
        self.inputs = Inputs(inputs)
        self.circuit = Circuit(1)
        self.widths = {"qubit": 0, "bit": 0}
        self.is_physical = False
        self.scope: Scope = {}
        self.gates = STANDARD | (BRAKET | {"gphase": GLOBAL_PHASE} if version == 3 else {})
        self.defined: set[str] = set()
        self.has_subroutines = False
        self.budget = Budget()
        self.including: list[Path] = []
        # The variables that no measurement has influenced yet. The circuit does not hold them.
        self.known: MutableMapping[Variable, Expression] = WeakKeyDictionary()
        self.frames: list[Frame] = []
        self.depth = 0
        # Where an `end` that every shot reaches was.
        self.end: Mark | None = None
