"""The standard gates as methods, with Qiskit's names and order of arguments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

# A float, or an array of rank 0, which may be traced.
Angle: TypeAlias = Any
# One qubit, or several, to apply the gate to each in turn.
Qubits: TypeAlias = int | Sequence[int]


class GateMethods(ABC):
    """Each method returns the circuit, so calls can be chained."""

    @abstractmethod
    def _named(self, name: str, *args: Any) -> Self: ...

    @abstractmethod
    def _controlled(self, name: str, controls: Qubits, target: int, *params: Angle) -> Self: ...

    def id(self, qubit: Qubits) -> Self:
        return self._named("id", qubit)

    def x(self, qubit: Qubits) -> Self:
        return self._named("x", qubit)

    def y(self, qubit: Qubits) -> Self:
        return self._named("y", qubit)

    def z(self, qubit: Qubits) -> Self:
        return self._named("z", qubit)

    def h(self, qubit: Qubits) -> Self:
        return self._named("h", qubit)

    def s(self, qubit: Qubits) -> Self:
        return self._named("s", qubit)

    def sdg(self, qubit: Qubits) -> Self:
        return self._named("sdg", qubit)

    def t(self, qubit: Qubits) -> Self:
        return self._named("t", qubit)

    def tdg(self, qubit: Qubits) -> Self:
        return self._named("tdg", qubit)

    def sx(self, qubit: Qubits) -> Self:
        return self._named("sx", qubit)

    def sxdg(self, qubit: Qubits) -> Self:
        return self._named("sxdg", qubit)

    def p(self, theta: Angle, qubit: Qubits) -> Self:
        return self._named("p", theta, qubit)

    def rx(self, theta: Angle, qubit: Qubits) -> Self:
        return self._named("rx", theta, qubit)

    def ry(self, theta: Angle, qubit: Qubits) -> Self:
        return self._named("ry", theta, qubit)

    def rz(self, phi: Angle, qubit: Qubits) -> Self:
        return self._named("rz", phi, qubit)

    def r(self, theta: Angle, phi: Angle, qubit: Qubits) -> Self:
        return self._named("r", theta, phi, qubit)

    def u(self, theta: Angle, phi: Angle, lam: Angle, qubit: Qubits) -> Self:
        return self._named("u", theta, phi, lam, qubit)

    def cx(self, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("cx", control_qubit, target_qubit)

    def cy(self, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("cy", control_qubit, target_qubit)

    def cz(self, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("cz", control_qubit, target_qubit)

    def ch(self, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("ch", control_qubit, target_qubit)

    def cs(self, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("cs", control_qubit, target_qubit)

    def csdg(self, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("csdg", control_qubit, target_qubit)

    def csx(self, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("csx", control_qubit, target_qubit)

    def cp(self, theta: Angle, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("cp", theta, control_qubit, target_qubit)

    def crx(self, theta: Angle, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("crx", theta, control_qubit, target_qubit)

    def cry(self, theta: Angle, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("cry", theta, control_qubit, target_qubit)

    def crz(self, theta: Angle, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("crz", theta, control_qubit, target_qubit)

    def cu(
        self,
        theta: Angle,
        phi: Angle,
        lam: Angle,
        gamma: Angle,
        control_qubit: Qubits,
        target_qubit: Qubits,
    ) -> Self:
        return self._named("cu", theta, phi, lam, gamma, control_qubit, target_qubit)

    def swap(self, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("swap", qubit1, qubit2)

    def iswap(self, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("iswap", qubit1, qubit2)

    def dcx(self, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("dcx", qubit1, qubit2)

    def ecr(self, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("ecr", qubit1, qubit2)

    def rxx(self, theta: Angle, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("rxx", theta, qubit1, qubit2)

    def ryy(self, theta: Angle, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("ryy", theta, qubit1, qubit2)

    def rzz(self, theta: Angle, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("rzz", theta, qubit1, qubit2)

    def rzx(self, theta: Angle, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("rzx", theta, qubit1, qubit2)

    def xx_plus_yy(self, theta: Angle, beta: Angle, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("xx_plus_yy", theta, beta, qubit1, qubit2)

    def xx_minus_yy(self, theta: Angle, beta: Angle, qubit1: Qubits, qubit2: Qubits) -> Self:
        return self._named("xx_minus_yy", theta, beta, qubit1, qubit2)

    def ccx(self, control_qubit1: Qubits, control_qubit2: Qubits, target_qubit: Qubits) -> Self:
        return self._named("ccx", control_qubit1, control_qubit2, target_qubit)

    def ccz(self, control_qubit1: Qubits, control_qubit2: Qubits, target_qubit: Qubits) -> Self:
        return self._named("ccz", control_qubit1, control_qubit2, target_qubit)

    def rccx(self, control_qubit1: Qubits, control_qubit2: Qubits, target_qubit: Qubits) -> Self:
        return self._named("rccx", control_qubit1, control_qubit2, target_qubit)

    def cswap(self, control_qubit: Qubits, target_qubit1: Qubits, target_qubit2: Qubits) -> Self:
        return self._named("cswap", control_qubit, target_qubit1, target_qubit2)

    def rcccx(
        self,
        control_qubit1: Qubits,
        control_qubit2: Qubits,
        control_qubit3: Qubits,
        target_qubit: Qubits,
    ) -> Self:
        return self._named("rcccx", control_qubit1, control_qubit2, control_qubit3, target_qubit)

    def mcx(self, control_qubits: Qubits, target_qubit: int) -> Self:
        return self._controlled("x", control_qubits, target_qubit)

    def mcp(self, lam: Angle, control_qubits: Qubits, target_qubit: int) -> Self:
        return self._controlled("p", control_qubits, target_qubit, lam)

    def mcrx(self, theta: Angle, q_controls: Qubits, q_target: int) -> Self:
        return self._controlled("rx", q_controls, q_target, theta)

    def mcry(self, theta: Angle, q_controls: Qubits, q_target: int) -> Self:
        return self._controlled("ry", q_controls, q_target, theta)

    def mcrz(self, lam: Angle, q_controls: Qubits, q_target: int) -> Self:
        return self._controlled("rz", q_controls, q_target, lam)

    def u1(self, theta: Angle, qubit: Qubits) -> Self:
        return self._named("u1", theta, qubit)

    def u2(self, phi: Angle, lam: Angle, qubit: Qubits) -> Self:
        return self._named("u2", phi, lam, qubit)

    def u3(self, theta: Angle, phi: Angle, lam: Angle, qubit: Qubits) -> Self:
        return self._named("u3", theta, phi, lam, qubit)

    def cu1(self, theta: Angle, control_qubit: Qubits, target_qubit: Qubits) -> Self:
        return self._named("cu1", theta, control_qubit, target_qubit)

    def cu3(
        self, theta: Angle, phi: Angle, lam: Angle, control_qubit: Qubits, target_qubit: Qubits
    ) -> Self:
        return self._named("cu3", theta, phi, lam, control_qubit, target_qubit)
