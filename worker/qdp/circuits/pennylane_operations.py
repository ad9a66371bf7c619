"""PennyLane's operations as gates. Each means what it does on `default.qubit`."""

import cmath
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray

from qdp.circuits import limits, synthesis
from qdp.circuits.angles import Angle, Expression
from qdp.circuits.evolution import Term, evolution, matrix_evolution, pauli_rotation, spectral_evolution
from qdp.circuits.expansion import Expansion, Group, check_gates, fingerprint
from qdp.circuits.gates import Gate, same_gate
from qdp.circuits.symbols import Symbol, as_array, parts
from qdp.errors import SpecError, printable


def _phase_at(first: int, second: int) -> Callable[..., list[Gate]]:
    return lambda phi: [Gate("gphase", (), (phi,), ((0, first), (1, second)))]


def _xy(phi: Angle) -> list[Gate]:
    return [Gate(name, (0, 1), (phi * -0.5,)) for name in ("rxx", "ryy")]


def _excitation(wires: int, sign: int) -> Callable[..., list[Gate]]:
    """Rotates |0..01..1> towards |1..10..0>, and gives every other state the phase sign * phi / 2."""
    controls = tuple((wire, int(wire >= wires // 2)) for wire in range(1, wires))
    change = [Gate("x", (wire,), (), ((0, 1),)) for wire in range(1, wires)]

    def gates(phi: Angle) -> list[Gate]:
        phase = Gate("gphase", (), (phi * (sign / 2),))
        phases = [phase, phase.inverse().controlled(controls)] if sign else []
        return [*change, Gate("ry", (0,), (phi,), controls), *phases, *change]

    return gates


#: For each class of operation, a function from its angles to its gates. Qubit k is the operation's k-th wire.
_GATES: Mapping[type, Callable[..., list[Gate]]] = {
    qml.X: same_gate("x"),
    qml.Y: same_gate("y"),
    qml.Z: same_gate("z"),
    qml.H: same_gate("h"),
    qml.S: same_gate("s"),
    qml.T: same_gate("t"),
    qml.SX: same_gate("sx"),
    qml.SWAP: same_gate("swap"),
    qml.RX: same_gate("rx"),
    qml.RY: same_gate("ry"),
    qml.RZ: same_gate("rz"),
    qml.U3: same_gate("u"),
    qml.PhaseShift: same_gate("p"),
    qml.U1: same_gate("p"),
    qml.IsingXX: same_gate("rxx"),
    qml.IsingYY: same_gate("ryy"),
    qml.IsingZZ: same_gate("rzz"),
    qml.IsingXY: _xy,
    qml.U2: lambda phi, delta: [Gate("u", (0,), (math.pi / 2, phi, delta))],
    qml.Rot: lambda *angles: [
        Gate(name, (0,), (a,)) for name, a in zip(("rz", "ry", "rz"), angles, strict=True)
    ],
    qml.ISWAP: lambda: _xy(math.pi),
    qml.SISWAP: lambda: _xy(math.pi / 2),
    qml.CPhaseShift00: _phase_at(0, 0),
    qml.CPhaseShift01: _phase_at(0, 1),
    qml.CPhaseShift10: _phase_at(1, 0),
    qml.SingleExcitation: _excitation(2, 0),
    qml.SingleExcitationPlus: _excitation(2, 1),
    qml.SingleExcitationMinus: _excitation(2, -1),
    qml.DoubleExcitation: _excitation(4, 0),
    qml.DoubleExcitationPlus: _excitation(4, 1),
    qml.DoubleExcitationMinus: _excitation(4, -1),
    qml.GlobalPhase: lambda phi: [Gate("gphase", (), (-phi,))],
    **dict.fromkeys((qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot), list),
}
#: These operations are converted by their matrices, since their decompositions are approximate or hold only
#: on some states.
_BY_MATRIX = (qml.QubitUnitary, qml.BlockEncode, qml.SpecialUnitary, qml.TemporaryAND)
#: The hyperparameters that count an operation's steps. They are checked against the limit first, since a
#: decomposition lists every step before any can be counted.
_STEPS = ("n", "n_repeats", "iters")
_REFUSED = (
    (
        (qml.ops.MidMeasure, qml.ops.PauliMeasure, qml.ops.Conditional),
        "A feature map gives a state, so it cannot measure in mid-circuit. Use qml.ctrl in place of qml.measure "
        "and qml.cond.",
    ),
    (
        (qml.operation.Channel, qml.QubitDensityMatrix),
        "A feature map gives a pure state. Leave out the noise.",
    ),
    (
        (qml.allocation.Allocate, qml.allocation.Deallocate),
        "Wires cannot be allocated. Give each wire a number.",
    ),
    (qml.operation.CV, "It acts on modes, and a feature map acts on qubits."),
)
_NEED_VALUES = (
    (
        (qml.StatePrep, qml.MottonenStatePreparation),
        "A state cannot be made from features here. Use the method 'amplitude', or put the features in angles.",
    ),
    (
        qml.BasisState,
        "A basis state cannot be made from features here. Use the method 'basis', or qml.RY(np.pi * x[k], k).",
    ),
)
_PRODUCT_FORMULA = "Use qml.TrotterProduct or qml.ApproxTimeEvolution instead."
_NOT_UNITARY = "It is not unitary. The exponent must be an imaginary number times a Hermitian operator."
#: The imaginary part that arithmetic may leave on a real number.
_ROUNDING = 1e-13
_WIDE = (np.dtype(np.float64), np.dtype(np.complex128))


def cure_for(operation: Any) -> str | None:
    """What to use in place of an operation that would need the values of features."""
    return next((cure for kinds, cure in _NEED_VALUES if isinstance(operation, kinds)), None)


class BoundedQueue(qml.queuing.AnnotatedQueue):  # type: ignore[misc]
    """A queue of operations that raises at the limit on gates, which stops code that would never end."""

    def append(self, operation: Any, **notes: Any) -> None:
        super().append(operation, **notes)
        check_gates(len(self))


class Reader:
    """Makes groups whose qubits are the places of wires: their numbers, or their places on the `device`."""

    def __init__(self, device: Mapping[Any, int] | None) -> None:
        self._device, self._expansion = device, Expansion("Operation {}")
        #: The number of wires: the device's, or else one more than the highest wire seen so far.
        self.width = len(device or ())

    def places(self, wires: Iterable[Any]) -> list[int]:
        places = [self._place(wire) for wire in wires]
        self.width = max(self.width, max(places, default=-1) + 1)
        return places

    def _place(self, wire: Any) -> int:
        if self._device is not None:
            if wire not in self._device:
                raise SpecError(f"The QNode's device has no wire {printable(repr(wire))}.")
            return self._device[wire]
        if not isinstance(wire, numbers.Integral) or not 0 <= int(wire) < limits.MAX_QUBITS:
            raise SpecError(
                f"A wire must be a number from 0 to {limits.MAX_QUBITS - 1:,}, and one is {printable(repr(wire))}. "
                "For other labels, pass a QNode whose device lists them."
            )
        return int(wire)

    def operations(self, operations: Iterable[Any]) -> Group:
        """Converts the operations of the whole circuit, which starts from |0...0>."""
        whole, used = Group(), set[Any]()
        for position, operation in enumerate(operations):
            read = self._first_operation if used.isdisjoint(operation.wires) else self._operation
            whole.add(group := self._expansion.visit(position, _name(operation), read, operation))
            used.update(operation.wires if group.size else ())
        return whole

    def _parts(self, operations: Iterable[Any]) -> Group:
        whole = Group()
        for position, operation in enumerate(operations):
            whole.add(self._expansion.visit(position, _name(operation), self._operation, operation))
        return whole

    def _indexed(self, group: Group, wires: Sequence[Any]) -> Group:
        """Puts the gates of a matrix or a vector on `wires`. The first wire is the high bit of its index."""
        return Group([group], self.places(wires)[::-1])

    def _first_operation(self, operation: Any) -> Group:
        """Converts an operation whose wires are all still at |0>.

        There, a state preparation needs none of the rest of the unitary that PennyLane builds around the
        state.
        """
        if isinstance(operation, qml.StatePrep) and not _varies(operation):
            state = as_array(operation.data[0])
            if state.size != 1 << len(operation.wires):
                raise SpecError("It was given several states. The function is called with one row.")
            return self._indexed(synthesis.preparation(state.ravel()), operation.wires)
        return self._operation(operation)

    def _operation(self, operation: Any) -> Group:
        if gates := _GATES.get(type(operation)):
            return Group(gates(*map(_angle, operation.data)), self.places(operation.wires))
        key = _key(operation)
        return self._expansion.recall(key) or self._expansion.remember(
            key, operation, self._compound(operation)
        )

    def _compound(self, operation: Any) -> Group:
        for kinds, reason in _REFUSED:
            if isinstance(operation, kinds):
                raise SpecError(reason)
        wires, options = operation.wires, operation.hyperparameters
        places = self.places(wires)
        match operation:
            case qml.ops.Controlled():
                values = map(int, operation.control_values)
                controls = tuple(zip(self.places(operation.control_wires), values, strict=True))
                return Group([self._parts([operation.base])], controls=controls)
            case qml.ops.Adjoint():
                return Group([self._parts([operation.base])], power=-1)
            case qml.ops.Pow():
                return self._power(operation.base, _angle(operation.z))
            case qml.ops.Exp():
                return self._exponential(operation.base, operation.coeff)
            case qml.ops.Prod() | qml.ops.ChangeOpBasis():
                return self._parts(operation.operands[::-1])
            case qml.ops.SProd():
                return Group([_phase(operation.scalar), self._parts([operation.base])])
            case qml.PauliRot() | qml.MultiRZ():
                word = zip(places, options.get("pauli_word", "Z" * len(wires)), strict=True)
                return pauli_rotation(
                    {p: letter for p, letter in word if letter != "I"}, _angle(operation.data[0])
                )
            case qml.SelectPauliRot():
                name, angles = f"r{options['rot_axis'].lower()}", [*map(_angle, operation.data[0])]
                return synthesis.multiplexed(name, angles, places[-1], places[-2::-1])
            case qml.SpecialUnitary() if _varies(operation):
                words = qml.ops.qubit.special_unitary.pauli_basis_strings(len(wires))
                terms = [
                    Term(
                        {p: letter for p, letter in zip(places, word, strict=True) if letter != "I"},
                        _angle(weight),
                    )
                    for word, weight in zip(words, operation.data[0], strict=True)
                ]
                return evolution(terms, -1.0, "Use qml.ArbitraryUnitary instead.")
            case qml.DiagonalQubitUnitary():
                return self._indexed(synthesis.diagonal(_fixed(operation).data[0]), wires)
            case qml.ControlledSequence():
                steps = enumerate(reversed(self.places(operation.control_wires)))
                base = self._parts([operation.base])
                return Group(Group([base], controls=((place, 1),), power=1 << k) for k, place in steps)
            case qml.TrotterProduct() | qml.ApproxTimeEvolution():
                steps, time = options["n"], _angle(operation.data[-1])
                check_gates(5 ** min(options.get("order", 1) // 2, 20) // 5)
                share = Symbol(time / steps) if isinstance(time, Expression) else time / steps
                step = operation.compute_decomposition(share, wires=wires, **options | {"n": 1})
                return Group([self._parts(step)], power=steps)
        return self._defined(operation)

    def _defined(self, operation: Any) -> Group:
        """Converts an operation by its matrix or by its decomposition.

        PennyLane prefers the matrix. The two agree for PennyLane's own operations, apart from those in
        `_BY_MATRIX`, but may not for a user's operation.
        """
        if type(operation).__module__.startswith("pennylane.ops.qutrit"):
            raise SpecError("It acts on qutrits, and a feature map acts on qubits.")
        if (cure := cure_for(operation)) and _varies(operation):
            raise SpecError(cure)
        by_matrix = isinstance(operation, _BY_MATRIX) or (
            not _is_builtin(operation)
            and operation.has_matrix
            and len(operation.wires) <= synthesis.MAX_MATRIX_QUBITS
            and not _varies(operation)
        )
        if by_matrix or not operation.has_decomposition:
            return self._indexed(synthesis.unitary(_matrix(operation)), operation.wires)
        if _is_builtin(operation):
            for name in _STEPS:
                check_gates(operation.hyperparameters.get(name) or 0)
        with BoundedQueue():
            decomposition = operation.decomposition()
        return self._parts(decomposition)

    def _power(self, base: Any, exponent: Angle) -> Group:
        if not isinstance(exponent, Expression) and exponent.is_integer():
            return Group([self._parts([base])], power=int(exponent))
        if _varies(base):
            raise SpecError(
                "A power of a gate that has features must be a whole number. Scale its angle instead."
            )
        # PennyLane's own fourth root settles the branch. Its eigenvalues have phases that their sines tell apart.
        root = _matrix(qml.ops.Pow(base, 0.25))
        if not np.allclose(root @ root.conj().T, np.eye(len(root)), rtol=0, atol=synthesis.TOLERANCE):
            raise SpecError("Its matrix is not unitary.")
        sines, vectors = np.linalg.eigh((root - root.conj().T) / 2j)
        return self._indexed(spectral_evolution(-4 * np.arcsin(sines), vectors, exponent), base.wires)

    def _exponential(self, base: Any, coefficient: Any) -> Group:
        scale = Symbol(*parts(coefficient))
        while isinstance(base, qml.ops.SProd):
            scale, base = base.scalar * scale, base.base
        # The exponent is -1j * time * factor * base, with a real time.
        real, imaginary = parts(scale)
        time, factor = (
            (-imaginary, 1.0) if real == 0.0 else (real, 1j) if imaginary == 0.0 else (1.0, 1j * scale)
        )
        if base.pauli_rep is None:
            if isinstance(factor, Symbol):
                raise SpecError(_NOT_UNITARY)
            return self._indexed(matrix_evolution(factor * _matrix(base), time), base.wires)
        terms = []
        for word, weight in base.pauli_rep.items():
            real, imaginary = parts(Symbol(*parts(weight)) * factor)
            if isinstance(imaginary, Expression) or abs(imaginary) > _ROUNDING:
                raise SpecError(_NOT_UNITARY)
            terms.append(Term(dict(zip(self.places(word), word.values(), strict=True)), real))
        return evolution(terms, time, _PRODUCT_FORMULA)


def _name(operation: Any) -> str:
    return str(operation.name if isinstance(operation, qml.ops.Pow) else type(operation).__name__)


def _is_builtin(operation: Any) -> bool:
    return type(operation).__module__.startswith("pennylane.")


def _key(operation: Any) -> Any:
    """The key under which an operation's gates are remembered.

    PennyLane's own operations go by identity. Equal templates may still differ, since some are drawn at
    random.
    """
    if _is_builtin(operation):
        return id(operation)
    state = {name: list(v) if isinstance(v, qml.wires.Wires) else v for name, v in vars(operation).items()}
    return type(operation), fingerprint(state)


def _angle(value: Any) -> Angle:
    real, imaginary = parts(value)
    if isinstance(imaginary, Expression) or abs(imaginary) > _ROUNDING:
        raise SpecError("Its angle is complex, and must be real.")
    if not isinstance(real, Expression) and not math.isfinite(real):
        raise SpecError(f"Its angle is {real}, which is not a finite number.")
    return real


def _phase(scalar: Any) -> Gate:
    real, imaginary = parts(scalar)
    if isinstance(real, Expression) or isinstance(imaginary, Expression):
        raise SpecError(
            "It multiplies an operator by a feature, which is not unitary. Use qml.evolve to apply it."
        )
    if not abs(math.hypot(real, imaginary) - 1) <= synthesis.TOLERANCE:
        raise SpecError("Its matrix is not unitary.")
    return Gate("gphase", (), (cmath.phase(complex(real, imaginary)),))


def _varies(operation: Any) -> bool:
    arrays = (as_array(value) for value in operation.data)
    return any(isinstance(item, Symbol) for array in arrays if array.dtype == object for item in array.flat)


def _fixed(operation: Any) -> Any:
    """The operation with its parameters as NumPy arrays of full precision."""
    if _varies(operation):
        raise SpecError(
            "It is given by a matrix, which cannot depend on features. Write it with rotations, or with qml.evolve."
        )
    if all(isinstance(value, float) or getattr(value, "dtype", None) in _WIDE for value in operation.data):
        return operation
    arrays = [as_array(value) for value in operation.data]
    wide = [array.astype(np.complex128 if np.iscomplexobj(array) else np.float64) for array in arrays]
    return qml.ops.functions.bind_new_parameters(operation, wide)


def _matrix(operation: Any) -> NDArray[Any]:
    if not (operation.has_matrix or operation.has_sparse_matrix):
        raise SpecError("It has neither a decomposition nor a matrix.")
    synthesis.check_matrix_qubits(len(operation.wires))
    operation = _fixed(operation)
    matrix = as_array(operation.matrix() if operation.has_matrix else operation.sparse_matrix())
    if matrix.shape != (1 << len(operation.wires),) * 2:
        raise SpecError(
            f"Its matrix has the shape {matrix.shape}, which is not that of one gate on its wires."
        )
    return matrix
