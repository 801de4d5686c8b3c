"""What the main file and its includes share while they are read."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.library import BRAKET, STANDARD, Gate
from samebits.frontend.circuit.storage import Mark
from samebits.frontend.classical.expressions import Expression, Variable
from samebits.frontend.classical.types import Type
from samebits.frontend.qasm.budget import Budget
from samebits.frontend.qasm.gates import GLOBAL_PHASE
from samebits.frontend.qasm.includes import Includes
from samebits.frontend.qasm.inputs import Inputs
from samebits.frontend.qasm.scope import Scope
from samebits.frontend.qasm.source import Source
from samebits.runtime.allowance import allowed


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
    # The loops directly inside that had to be kept, by identity, each with its own such loops.
    undecided: dict[int, Any] = field(default_factory=dict)


class Program:
    def __init__(self, main: Source, version: int, inputs: Mapping[str, Any] | None):
        self.allowed = allowed()
        self.version = version
        self.inputs = Inputs(inputs)
        self.circuit = Circuit(1)
        self.widths = {"qubit": 0, "bit": 0}
        self.is_physical = False
        self.scope: Scope = {}
        newer = BRAKET | {"gphase": GLOBAL_PHASE} if version == 3 else {}
        self.gates: MutableMapping[str, Gate] = STANDARD | newer
        self.defined: set[str] = set()
        self.has_subroutines = self.has_end_in_subroutine = False
        self.budget = Budget()
        # Whether a forecast has counted every step of the loop or the call that is being read.
        self.is_foreseen = False
        self.includes = Includes(main, version)
        # The size of the array that each place in a file declares, and their sum.
        self.arrays: dict[tuple[Source, int], int] = {}
        self.elements = 0
        # The variables that no measurement has influenced yet. The circuit does not hold them.
        self.known: MutableMapping[Variable, Expression] = WeakKeyDictionary()
        self.frames: list[Frame] = []
        self.depth = 0
        # Where an `end` that every shot reaches was.
        self.end: Mark | None = None

    def scratch(self) -> "Program":
        """A copy that can be changed, with an empty circuit."""
        copy = Program.__new__(Program)
        vars(copy).update(vars(self), widths=dict(self.widths), circuit=Circuit(1), frames=[])
        copy.scope, copy.gates = ChainMap({}, self.scope), ChainMap({}, self.gates)
        copy.known, copy.defined, copy.arrays = ChainMap({}, self.known), set(), {}
        return copy
