"""`qdp.Circuit`: any parametrised circuit as a feature map."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from qdp.bad_rows import BadRows, first_faults
from qdp.calls import explains_signature
from qdp.circuits.angle_table import AngleTable
from qdp.circuits.fusion import fuse
from qdp.circuits.gates import GateSequence
from qdp.devices import CPU, Array, Device
from qdp.errors import SpecError
from qdp.maps.base import FeatureMap
from qdp.maps.named_gates import method_gates
from qdp.maps.recipes import Gates, gates_recipe
from qdp.spec.methods import MAX_QUBITS


class Circuit(FeatureMap):
    """A circuit whose angles depend on a row's features. It goes wherever the name of a method goes.

    Its state is the one that its source would give, global phase included. Qubit 0 is the low bit of an
    amplitude's index for OpenQASM and Qiskit, and wire 0 is the high bit for PennyLane.
    """

    name = "circuit"
    is_real = False

    def __init__(self, sequence: GateSequence, text: str | None = None) -> None:
        """Wraps a sequence of gates. Users call one of the `from_` methods instead."""
        if not isinstance(sequence, GateSequence):
            raise SpecError(
                "Make a Circuit with Circuit.from_qasm, from_qiskit, from_pennylane or from_method."
            )
        self.sequence, self._text = sequence, text
        self.qubits, self.high_bit_first = sequence.qubits, sequence.high_bit_first
        #: The number of features in a row.
        self.features = sequence.features

    @staticmethod
    @explains_signature
    def from_qasm(text: str) -> "Circuit":
        """The circuit of an OpenQASM 3 program. Its inputs, in the order of declaration, are the features."""
        if not isinstance(text, str):
            advice = " Use Circuit.from_qiskit." if hasattr(text, "num_qubits") else ""
            raise SpecError(f"An OpenQASM program must be text, not {type(text).__name__}.{advice}")
        return _read(text)

    @staticmethod
    @explains_signature
    def from_qiskit(circuit: Any) -> "Circuit":
        """Converts a Qiskit `QuantumCircuit`.

        Its unbound parameters, in the order of `circuit.parameters`, are the features.
        """
        from qdp.circuits.from_qiskit import convert

        return Circuit(convert(circuit))

    @staticmethod
    @explains_signature
    def from_pennylane(function: Callable[..., Any], features: int) -> "Circuit":
        """The gates that `function(x)` applies to a row `x` of that many features, on wires 0 to n-1."""
        from qdp.circuits.from_pennylane import convert

        return Circuit(convert(function, features))

    @staticmethod
    @explains_signature
    def from_method(method: str, features: int, qubits: int | None = None, **options: Any) -> "Circuit":
        """The gates of a named method for rows of that many features. `amplitude` has none.

        `qubits` and `options` are as in `qdp.encode`, except that there may be more than 30 qubits.
        """
        return Circuit(method_gates({"method": method, "qubits": qubits, **options}, features))

    def to_qasm(self) -> str:
        """The circuit as OpenQASM 3, from which `from_qasm` makes the same states and measurements."""
        from qdp.circuits.qasm import write

        if self._text is None:
            self._text = write(self.sequence)
        return self._text

    @property
    def gates(self) -> int:
        """The number of gates, once loops and definitions are written out."""
        return self.sequence.size

    @functools.cached_property
    def depth(self) -> int:
        return self.sequence.depth

    @functools.cached_property
    def recipe(self) -> Gates:  # type: ignore[override]
        return gates_recipe(fuse(self.sequence))

    @functools.cached_property
    def _angles(self) -> AngleTable:
        if self.qubits <= MAX_QUBITS:
            return self.recipe.program.angles
        return AngleTable([angle for gate in self.sequence.gates for angle in gate.angles])

    def bad_rows(self, x: Array, device: Device = CPU) -> BadRows:
        if not x.size:
            return {}
        # If a bound on the largest feature shows that every angle is finite, the features can stay on a GPU.
        ends = x if device.kind == "cpu" else device.fetch(abs(x).max(keepdims=True))
        largest, angles = float(np.maximum(-ends.min(), ends.max())), self._angles
        if np.isfinite(largest) and angles.finite_up_to(largest):
            return {}
        x = device.fetch(x)
        return angles.bad_rows(x) | first_faults(x, ~np.isfinite(x), "is not finite")

    def sequence_for(self, width: int) -> GateSequence:
        return self.sequence

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would walk the angles by recursion, and they may be deeper than Python's stack.
        return Circuit.from_qasm, (self.to_qasm(),)

    def __repr__(self) -> str:
        return f"<Circuit: qubits={self.qubits}, features={self.features}, gates={self.gates}, depth={self.depth}>"


@functools.lru_cache(maxsize=8)
def _read(text: str) -> Circuit:
    """Reads a program. The result is cached, since a worker is sent the same text with every task."""
    from qdp.circuits.qasm import read

    return Circuit(read(text), text)
