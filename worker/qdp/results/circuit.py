"""The circuit of a plan or of an output."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from qdp.bad_rows import BadRows
from qdp.circuits.gates import GateSequence
from qdp.devices import CPU, Array, Device
from qdp.maps import Circuit, FeatureMap, circuit_map
from qdp.maps.recipes import Recipe
from qdp.spec.encoding import QASM_DIGEST, Encoding


class StoredCircuit(FeatureMap):
    """A feature map whose circuit is fetched and parsed on first use.

    So stored states are read without parsing the circuit, however long it is.
    """

    name = "circuit"
    is_real = False

    def __init__(self, identity: dict[str, Any], qubits: int, text: Callable[[], str]) -> None:
        """`identity` is the encoding as the job's identity records it, and `text` fetches the OpenQASM."""
        self._options = {name: value for name, value in identity.items() if name != QASM_DIGEST}
        self.qubits, self._text = qubits, text

    @cached_property
    def circuit(self) -> Circuit:
        fields = self._options | {"qasm": self._text(), "qubits": self.qubits}
        return circuit_map(Encoding.parse(fields, at="the manifest's spec.encoding"))

    @property
    def recipe(self) -> Recipe:  # type: ignore[override]
        return self.circuit.recipe

    @property
    def high_bit_first(self) -> bool:  # type: ignore[override]
        return self.circuit.high_bit_first

    def bad_rows(self, x: Array, device: Device = CPU) -> BadRows:
        return self.circuit.bad_rows(x, device)

    def sequence_for(self, width: int) -> GateSequence:
        return self.circuit.sequence_for(width)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "circuit"}
