"""A case for each gate, modifier, recipe and readout. It takes a format, and gives arrays."""

from functools import partial

import numpy as np

import samebits as sb
from samebits.frontend.circuit import library
from samebits.frontend.circuit.methods import GateMethods
from samebits.ir.circuit_types import RECIPES
from tests.frozen.inputs import tame

GATES = library.STANDARD | library.BRAKET | library.HQSLIB
ANGLES = (0.3, -1.7, 2.9, 11.1)
ENERGY = {"Z0 X3": 0.5, "Y1 Y2": -1.25, "I": 0.1}
# A gate with no entry in GATES, or a modifier.
_STATEMENTS = {
    "gphase": "gphase(0.3); ctrl(2) @ gphase(0.4) q[1], q[3];",
    "ctrl @": "ctrl(2) @ rzz(0.3) q[4], q[0], q[2], q[1];",
    "negctrl @": "negctrl @ u3(1, 2, 3) q[4], q[0];",
    "inv @": "inv @ cu(1, 2, 3, 4) q[2], q[0]; inv @ sx q[1]; inv @ t q[1];",
    "pow @": "pow(3) @ t q[0]; pow(-2) @ sx q[1]; pow(0.3) @ u3(1, 2, 3) q[2]; pow(0.5) @ x q[3];",
    "matrix": "\n@samebits.matrix 0.5 0.1 0 -0.7 0.25 0 0.3 0.6\nctrl @ not_unitary q[1], q[3];",
    "expressions": "rx(sin(0.3) + exp(0.2) * ln(3.0) / sqrt(2.0) - arctan(0.4) ** 1.5) q[0];",
}
_DYNAMIC = """
    bit[3] c; c[0] = measure q[0]; if (c[0]) { ry(0.3) q[1]; h q[1]; } reset q[2];
    c[1] = measure q[3]; rx(0.4 * int(c)) q[4]; cx q[4], q[1]; c[2] = measure q[1];
"""


def _circuit(text):
    return sb.Circuit.from_qasm(f'OPENQASM 3; include "hqslib1.inc"; qubit[5] q; {text}')


def statement(name):
    gate = GATES[name]
    angles = f"({', '.join(map(str, ANGLES[: gate.parameters]))})".removesuffix("()")
    return f"{name}{angles} {', '.join(f'q[{q}]' for q in (3, 0, 4, 1, 2)[: gate.qubits])};"


def _start(format):
    words = tame(sb.float64, (32, 2), 0) / 32
    word = {"q30": np.int32, "c64": np.float32, "c128": np.float64}[format]
    return (words * (2**30 if format == "q30" else 1)).astype(word)


def _state(circuit, format, **options):
    return sb.simulate(circuit, format, initial=_start(format), **options)


def _words(text, format, **options):
    return _state(_circuit(text), format, **options).words


def _method(name, format):
    """The methods that take any number of controls. The others are the gates of their names."""
    circuit = getattr(sb.Circuit(5), name)(*ANGLES[: name != "mcx"], [4, 0, 1], 2)
    return _state(circuit, format).words


def _readouts(format):
    state = _state(sb.Circuit(5).h(0), format)
    return state.amplitudes, state.probabilities(), state.expectation(ENERGY), state.sample(99, 7)


def _shots(format, optimize=0):
    circuit, start = _circuit(_DYNAMIC), _start(format)
    counts = sb.sample(circuit, 99, 7, format, initial=start, optimize=optimize)
    text = np.frombuffer(repr(sorted(counts.items())).encode(), np.uint8)
    return text, _state(circuit, format, seed=7, shot=3, optimize=optimize).words


def _gradient(format, optimize=0):
    def energy(t, start):
        circuit = sb.Circuit(5).rx(t[0], 0).ry(t[1], 1).crz(t[2], 1, 3).p(t[3], 2).gphase(t[0])
        circuit.cx(0, 2).u(t[1], t[2], t[3], 3)
        return sb.simulate(circuit, format, initial=start, optimize=optimize).expectation(ENERGY)

    return sb.grad(energy, (0, 1))(np.array(ANGLES), _start(format))


# It names its gates, so that a new one does not change its digests.
_MIXED = """
    h x y z s sdg t tdg sx sxdg id rx ry rz p u cx cy cz ch swap rzz u cx u rxx ecr ccx cswap h ry
    cp crz iswap rx y cx x rz
"""


def mixed(format, **options):
    text = "".join(
        statement(name) + statement("u3") * (k % 5 == 0) for k, name in enumerate(_MIXED.split())
    )
    return _words(text + _STATEMENTS["gphase"] + _STATEMENTS["matrix"], format, **options)


def cases():
    found = {f"gate {name}": partial(_words, statement(name)) for name in GATES}
    found |= {name: partial(_words, text) for name, text in _STATEMENTS.items()}
    methods = {name for name in vars(GateMethods) if not name.startswith("_")}
    found |= {f"gate {name}": partial(_method, name) for name in methods - GATES.keys()}
    found |= {"basis": lambda format: sb.simulate(_circuit("h q;"), format, initial=9).words}
    found |= {"readouts": _readouts}
    for recipe in (0, *RECIPES):
        for name, case in {"gates": mixed, "shots": _shots, "gradient": _gradient}.items():
            found[f"optimize={recipe} {name}"] = partial(case, optimize=recipe)
    return found
