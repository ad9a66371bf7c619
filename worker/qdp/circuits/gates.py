"""The gates that a circuit is made of. Readers write every other gate in terms of these.

Each has the matrix that Qiskit gives it, global phase included. Any of them may have any number of controls, so
`cx` is `x` with one control.
"""

import cmath
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qdp.circuits import limits
from qdp.circuits.angles import Angle, Expression, in_order
from qdp.errors import SpecError

Controls: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class GateType:
    qubits: int
    angles: int
    #: With an angle a, the matrix is terms[0] + cos(scale * a) * terms[1] + sin(scale * a) * terms[2]. The
    #: gate's first qubit is the low bit of the matrix's index. Only `u` has no terms: see `Gate.parts`.
    terms: NDArray[np.complex128] | None = None
    scale: float = 1.0
    #: The gate that undoes this one when its angle is negated, if that is another gate.
    inverse: str | None = None


def _fixed(matrix: Any, inverse: str | None = None) -> GateType:
    matrix = np.asarray(matrix, np.complex128)
    return GateType(len(matrix).bit_length() - 1, 0, np.array([matrix, 0 * matrix, 0 * matrix]), 1.0, inverse)


def _rotation(pauli: NDArray[Any]) -> GateType:
    terms = np.array([0 * pauli, np.eye(len(pauli)), -1j * pauli])
    return GateType(len(pauli).bit_length() - 1, 1, terms, 0.5)


_X, _Y, _Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
PAULIS: Mapping[str, NDArray[Any]] = {"X": _X, "Y": _Y, "Z": _Z}
_SX = np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2

GATES: Mapping[str, GateType] = {
    "gphase": GateType(0, 1, np.array([[[0]], [[1]], [[1j]]])),
    "id": _fixed(np.eye(2)),
    "x": _fixed(_X),
    "y": _fixed(_Y),
    "z": _fixed(_Z),
    "h": _fixed((_X + _Z) * math.sqrt(0.5)),
    "s": _fixed(np.diag([1, 1j]), "sdg"),
    "sdg": _fixed(np.diag([1, -1j]), "s"),
    "t": _fixed(np.diag([1, cmath.exp(0.25j * math.pi)]), "tdg"),
    "tdg": _fixed(np.diag([1, cmath.exp(-0.25j * math.pi)]), "t"),
    "sx": _fixed(_SX, "sxdg"),
    "sxdg": _fixed(_SX.conj(), "sx"),
    "p": GateType(1, 1, np.array([np.diag([1, 0]), np.diag([0, 1]), np.diag([0, 1j])])),
    "rx": _rotation(_X),
    "ry": _rotation(_Y),
    "rz": _rotation(_Z),
    "u": GateType(1, 3),
    "swap": _fixed(np.eye(4)[[0, 2, 1, 3]]),
    "rxx": _rotation(np.kron(_X, _X)),
    "ryy": _rotation(np.kron(_Y, _Y)),
    "rzz": _rotation(np.kron(_Z, _Z)),
}


class Gate(NamedTuple):
    #: The gate's key in `GATES`.
    name: str
    qubits: tuple[int, ...] = ()
    angles: tuple[Angle, ...] = ()
    #: Each control's qubit, and the value (0 or 1) at which the gate acts.
    controls: Controls = ()

    @property
    def all_qubits(self) -> tuple[int, ...]:
        return (*(qubit for qubit, _ in self.controls), *self.qubits)

    def controlled(self, controls: Sequence[tuple[int, int]]) -> "Gate":
        return self._replace(controls=(*controls, *self.controls))

    def on(self, qubits: Sequence[int] | Mapping[int, int]) -> "Gate":
        """The same gate with each qubit k replaced by `qubits[k]`."""
        controls = tuple((qubits[qubit], value) for qubit, value in self.controls)
        return Gate(self.name, tuple(qubits[qubit] for qubit in self.qubits), self.angles, controls)

    def inverse(self) -> "Gate":
        angles = tuple(-angle for angle in self.angles)
        if self.name == "u":
            angles = (angles[0], angles[2], angles[1])
        return Gate(GATES[self.name].inverse or self.name, self.qubits, angles, self.controls)

    def parts(self) -> "list[Gate]":
        """The same gate as gates of at most one angle each."""
        if self.name != "u":
            return [self]
        theta, phi, lam = self.angles
        steps = (("p", lam), ("ry", theta), ("p", phi))
        return [Gate(name, self.qubits, (angle,), self.controls) for name, angle in steps]


def same_gate(name: str) -> Callable[..., list[Gate]]:
    """A function from angles to the one gate `name`, for a library's gate that equals one of the `GATES`."""
    return lambda *angles: [Gate(name, tuple(range(GATES[name].qubits)), angles)]


def inverse(gates: Sequence[Gate]) -> list[Gate]:
    return [gate.inverse() for gate in reversed(gates)]


@dataclass(frozen=True, eq=False)
class GateSequence:
    """A circuit as every reader returns it: the gates to apply to |0...0>.

    Qubit k is bit k of an amplitude's index.
    """

    qubits: int
    features: int
    gates: Sequence[Gate]
    #: What the source calls its inputs, for messages. An array has one name for all of its features.
    inputs: Sequence[str] = ()
    #: Whether the source's qubit k is qubit n-1-k here, as for PennyLane. Observables number their qubits as
    #: the source does.
    high_bit_first: bool = False

    def __post_init__(self) -> None:
        if not self.qubits:
            raise SpecError("The circuit has no qubits.")
        _check_count(self.qubits, limits.MAX_QUBITS, "qubits")
        _check_count(self.features, limits.MAX_FEATURES, "features")
        _check_count(len(self.gates), limits.MAX_GATES, "gates")
        angles = [angle for gate in self.gates for angle in gate.angles]
        operations = [node for node in self.expressions if node.arguments]
        _check_count(len(operations), limits.MAX_OPERATIONS, "operations in its angles")
        for value in (*angles, *(argument for node in operations for argument in node.arguments)):
            if isinstance(value, float) and not math.isfinite(value):
                raise SpecError(f"An angle of the circuit holds {value}, which is not a finite number.")

    @functools.cached_property
    def expressions(self) -> list[Expression]:
        """Every expression in the gates' angles, each listed once and after its arguments."""
        return in_order(angle for gate in self.gates for angle in gate.angles)

    @property
    def size(self) -> int:
        """The number of gates, not counting global phases."""
        return sum(bool(gate.qubits or gate.controls) for gate in self.gates)

    @property
    def unused_features(self) -> list[int]:
        """The features on which no gate's angle depends."""
        used = {node.feature for node in self.expressions if not node.arguments}
        return sorted({*range(self.features)} - used)

    @property
    def depth(self) -> int:
        """The length of the longest chain of gates in which each gate shares a qubit with the next."""
        depths = [0] * self.qubits
        for gate in self.gates:
            depth = 1 + max((depths[qubit] for qubit in gate.all_qubits), default=0)
            for qubit in gate.all_qubits:
                depths[qubit] = depth
        return max(depths)


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SpecError(f"The circuit has {count:,} {what}, and the limit is {limit:,}.")
