"""A Qiskit circuit as gates. Each instruction means what it does in Qiskit's `Statevector`."""

import itertools
import math
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from qdp.calls import warn_caller
from qdp.circuits import limits, synthesis
from qdp.circuits.angles import Angle, feature
from qdp.circuits.evolution import Term, axis_rotation, evolution, matrix_evolution, pauli_rotation
from qdp.circuits.expansion import Expansion, Group, check_gates, fingerprint
from qdp.circuits.gates import GATES, Gate, GateSequence, same_gate
from qdp.circuits.synthesis import controls_at
from qdp.errors import SpecError, printable

try:
    import qiskit.circuit as qc
    from qiskit.circuit import library
    from qiskit.quantum_info import Clifford
except ImportError as error:
    raise SpecError("Circuit.from_qiskit needs Qiskit 2: pip install --upgrade qiskit.") from error

from qdp.circuits.qiskit_parameters import to_angle


def _xx_and_yy(theta: Angle, beta: Angle, qubit: int, sign: int) -> list[Gate]:
    turn = Gate("rz", (qubit,), (sign * beta,))
    return [turn, Gate("rxx", (0, 1), (theta / 2,)), Gate("ryy", (0, 1), (sign * theta / 2,)), turn.inverse()]


_STANDARD = library.get_standard_gate_name_mapping()
_BY_NAME: Mapping[str, Callable[..., Sequence[Gate | Group]]] = {
    **{name: same_gate(name) for name in GATES if name != "gphase"},
    "global_phase": same_gate("gphase"),
    "u1": same_gate("p"),
    "u2": lambda phi, lam: [Gate("u", (0,), (math.pi / 2, phi, lam))],
    "u3": same_gate("u"),
    "r": lambda theta, phi: [Gate("u", (0,), (theta, phi - math.pi / 2, math.pi / 2 - phi))],
    "rzx": lambda theta: [pauli_rotation({0: "Z", 1: "X"}, theta)],
    "iswap": lambda: [Gate(name, (0, 1), (-math.pi / 2,)) for name in ("rxx", "ryy")],
    "xx_plus_yy": lambda theta, beta: _xx_and_yy(theta, beta, 0, 1),
    "xx_minus_yy": lambda theta, beta: _xx_and_yy(theta, beta, 1, -1),
}
#: For each class of instruction, a function from its angles to its gates. The key is the class, since a
#: user's gate may have any name.
_GATES = {_STANDARD[name].base_class: gates for name, gates in _BY_NAME.items()} | {
    library.RVGate: lambda *vector: [axis_rotation(*vector)]
}
_REFUSED = (
    (
        (qc.Measure, library.PauliProductMeasurement),
        "A feature map gives a state, so it cannot measure. Pass circuit.remove_final_measurements(inplace=False), "
        "and leave out any other measurement.",
    ),
    (qc.Reset, "A reset is not unitary. Leave it out: every qubit starts at |0>."),
    (library.Initialize, "It resets its qubits, which is not unitary. Use circuit.prepare_state instead."),
    (
        (qc.ControlFlowOp, qc.BreakLoopOp, qc.ContinueLoopOp, qc.Store),
        "A feature map cannot have classical control. Use controlled gates, or for_loop with a fixed range.",
    ),
)
_PRODUCT_FORMULA = "To use the gate's product formula instead, pass circuit.decompose('PauliEvolution')."


def convert(circuit: Any) -> GateSequence:
    if not isinstance(circuit, qc.QuantumCircuit):
        raise SpecError(
            f"Circuit.from_qiskit needs a QuantumCircuit, and was given a {type(circuit).__name__}."
        )
    features = {parameter: feature(index) for index, parameter in enumerate(circuit.parameters)}
    reader = _Reader(features, Expansion("circuit.data[{}]"))
    gates = reader.circuit(circuit, unused=set(circuit.qubits)).gates(range(circuit.num_qubits))
    names = [parameter.name for parameter in features]
    _warn_of_order(names)
    return GateSequence(circuit.num_qubits, len(features), gates, names)


def _warn_of_order(names: list[str]) -> None:
    """Warns if Qiskit has sorted numbered parameters as text, which would give a third column to x10."""
    for first, second in itertools.pairwise(names):
        stems = first.rstrip(string.digits), second.rstrip(string.digits)
        if stems[0] == stems[1] and len(first) > len(second):
            warn_caller(
                f"The features are in the order of circuit.parameters, where {printable(first)} comes before "
                f"{printable(second)}. A ParameterVector keeps the order of its numbers.",
            )
            return


class _Reader:
    """Makes groups whose qubit k is the k-th qubit of the circuit or the operation."""

    def __init__(
        self, features: Mapping[Any, Angle], expansion: Expansion, synthesised: bool = False
    ) -> None:
        self._features, self._expansion = features, expansion
        #: Whether the reader is within a `ControlledGate`, where Qiskit has replaced evolutions by product
        #: formulas.
        self._synthesised = synthesised

    def circuit(self, circuit: Any, unused: set[Any] | None = None) -> Group:
        """The gates of a circuit or a definition. `unused` holds the qubits that are known to be at |0>."""
        whole, unused = Group(), unused or set()
        if (phase := self._angle(circuit.global_phase)) != 0.0:
            whole.add(Gate("gphase", (), (phase,)))
        places = {qubit: place for place, qubit in enumerate(circuit.qubits)}
        for position, instruction in enumerate(circuit.data):
            operation, qubits = instruction.operation, instruction.qubits
            read = self._first_operation if unused.issuperset(qubits) else self._operation
            group = self._expansion.visit(position, operation.name, read, operation)
            if group.size:
                unused.difference_update(qubits)
                whole.add(Group([group], [places[qubit] for qubit in qubits]))
        return whole

    def _angle(self, value: Any) -> Angle:
        return to_angle(value, self._features)

    def _first_operation(self, operation: Any) -> Group:
        """Converts an operation whose qubits are all still at |0>.

        There, a state preparation needs none of the rest of the unitary that Qiskit builds around the state.
        """
        is_state = type(operation) is library.StatePreparation and operation.name == "state_preparation"
        if is_state and len(operation.params) == 1 << operation.num_qubits:
            return synthesis.preparation(operation.params)
        return self._operation(operation)

    def _operation(self, operation: Any) -> Group:
        if gates := _GATES.get(getattr(operation, "base_class", None)):
            return Group(gates(*map(self._angle, operation.params)))
        if isinstance(operation, qc.ControlledGate) and (group := self._controlled(operation)):
            return group
        key = fingerprint([self._synthesised, type(operation), getattr(operation, "__dict__", operation)])
        return self._expansion.recall(key) or self._expansion.remember(
            key, operation, self._compound(operation)
        )

    def _compound(self, operation: Any) -> Group:
        match operation:
            case qc.Barrier() | qc.Delay():
                return Group()
            case qc.AnnotatedOperation():
                return self._annotated(operation)
            case qc.ForLoopOp():
                return self._loop(*operation.params)
            case qc.BoxOp():
                return self.circuit(operation.body)
            case Clifford():
                return self.circuit(operation.to_circuit())
            case library.PauliEvolutionGate() if not self._synthesised:
                sums = operation.operator if isinstance(operation.operator, list) else [operation.operator]
                terms = [
                    Term(dict(zip(qubits, letters, strict=True)), self._angle(weight))
                    for part in sums
                    for letters, qubits, weight in part.to_sparse_list()
                ]
                return evolution(terms, self._angle(operation.time), _PRODUCT_FORMULA)
            case library.PauliProductRotationGate():
                letters = reversed(operation.pauli().to_label())
                word = {qubit: letter for qubit, letter in enumerate(letters) if letter != "I"}
                return pauli_rotation(word, self._angle(operation.params[0]))
            case library.HamiltonianGate():
                synthesis.check_matrix_qubits(operation.num_qubits)
                return matrix_evolution(operation.params[0], self._angle(operation.params[1]))
            case library.UnitaryGate():
                return synthesis.unitary(operation.params[0])
            case library.DiagonalGate():
                return synthesis.diagonal(operation.params)
            case library.UCPauliRotGate():
                name, angles = f"r{operation.rot_axes.lower()}", [*map(self._angle, operation.params)]
                return synthesis.multiplexed(name, angles, 0, range(1, operation.num_qubits))
        for kinds, reason in _REFUSED:
            if isinstance(operation, kinds):
                raise SpecError(reason)
        return self._defined(operation)

    def _defined(self, operation: Any) -> Group:
        """Converts an operation by its matrix or by its definition.

        Qiskit prefers the matrix. The two agree for Qiskit's own gates, but may not for a user's gate.
        """
        if hasattr(operation, "__array__") and not operation.is_parameterized():
            is_small = operation.num_qubits <= synthesis.MAX_MATRIX_QUBITS
            if (
                is_small and not operation.base_class.__module__.startswith("qiskit.")
            ) or operation.definition is None:
                synthesis.check_matrix_qubits(operation.num_qubits)
                return synthesis.unitary(np.asarray(operation))
        if getattr(operation, "definition", None) is None:
            raise SpecError("It is opaque. Give it a definition, or replace it with a UnitaryGate.")
        return self.circuit(operation.definition)

    def _controlled(self, gate: Any) -> Group | None:
        """The base gate under controls, or None where only the gate's own definition can be trusted."""
        base, count = gate.base_gate, gate.num_ctrl_qubits
        controls, targets = controls_at(range(count), gate.ctrl_state), range(count, gate.num_qubits)
        if base is None or (len(targets) != base.num_qubits and type(gate) is not library.MCMTGate):
            return None  # It has ancillas.
        if base.base_class is library.UGate and len(gate.params) == 4:
            *angles, phase = map(self._angle, gate.params)
            return Group([Gate("u", (0,), tuple(angles)), Gate("gphase", (), (phase,))], targets, controls)
        if base.base_class in _GATES:
            group = self._operation(base)
        elif not base.params or type(base) is library.UnitaryGate or _is_current(base):
            reader = _Reader(self._features, self._expansion, synthesised=True)
            group = self._expansion.visit(0, base.name, reader._operation, base)
        else:
            return None
        if type(gate) is library.MCMTGate:
            return Group(Group([group], [target], controls) for target in targets)
        return Group([group], targets, controls)

    def _annotated(self, operation: Any) -> Group:
        base = operation.base_op
        powers = [
            modifier.power for modifier in operation.modifiers if isinstance(modifier, qc.PowerModifier)
        ]
        if any(isinstance(power, qc.ParameterExpression) or power % 1 for power in powers):
            if any(isinstance(value, qc.ParameterExpression) for value in (*operation.params, *powers)):
                raise SpecError(
                    "A power of a gate with parameters must be a whole number. Scale its angle instead."
                )
            synthesis.check_matrix_qubits(operation.num_qubits)
            return synthesis.unitary(operation.to_matrix().data)
        group, width = self._expansion.visit(0, base.name, self._operation, base), base.num_qubits
        for modifier in operation.modifiers:
            if isinstance(modifier, qc.ControlModifier):
                count = modifier.num_ctrl_qubits
                group = Group(
                    [group], range(count, count + width), controls_at(range(count), modifier.ctrl_state)
                )
                width += count
            else:
                group = Group(
                    [group], power=int(modifier.power) if isinstance(modifier, qc.PowerModifier) else -1
                )
        return group

    def _loop(self, values: Sequence[int], variable: Any, body: Any) -> Group:
        steps = len(values[: limits.MAX_GATES + 1])
        check_gates(steps)
        if not isinstance(variable, qc.Parameter) or variable not in body.parameters:
            return Group([self.circuit(body)], power=steps)
        bodies = (self.circuit(body.assign_parameters({variable: value})) for value in values)
        return Group(_alike(bodies, steps))


def _alike(bodies: Iterator[Group], steps: int) -> Iterator[Group]:
    """Yields a loop's bodies, after checking from the first that all of them fit the limit on gates.

    The first is enough, since the bodies differ only in their angles.
    """
    if first := next(bodies, None):
        check_gates(first.size * steps)
        yield first
        yield from bodies


def _is_current(base: Any) -> bool:
    """Whether the definition of a controlled gate's base gate has the base gate's present parameters.

    Binding a controlled gate's parameters leaves the old ones in that definition.
    """
    if not all(isinstance(value, qc.Parameter) for value in base.params) or base.definition is None:
        return False
    return list(base.definition.parameters) == list(base.params)
