"""Feature maps: what an encoding means for rows of a given width."""

import functools
from dataclasses import replace

from qdp.errors import SpecError, abridge, counted, printable
from qdp.maps.base import FeatureMap
from qdp.maps.circuit import Circuit
from qdp.maps.named import NamedMap
from qdp.spec.encoding import Encoding
from qdp.spec.methods import BEYOND_STATES, MAX_MAP_QUBITS, MAX_QUBITS

__all__ = ["Circuit", "FeatureMap", "check_has_states", "circuit_map", "feature_map", "map_for_rows"]


def feature_map(encoding: Encoding, qubits: int) -> FeatureMap:
    return circuit_map(encoding) if encoding.method == "circuit" else NamedMap(encoding, qubits)


def map_for_rows(
    encoding: Encoding | Circuit, width: int, origin: str = "", *, states: bool = True
) -> FeatureMap:
    """The feature map for rows of `width` features. Raises a SpecError if such rows do not suit it.

    `origin` follows the width in a circuit's error, and says how the rows came to have that width. `states`
    says whether state vectors are wanted, which limits the map's qubits.
    """
    if isinstance(encoding, Encoding) and encoding.method != "circuit":
        return feature_map(encoding, encoding.qubits_for(width, MAX_QUBITS if states else MAX_MAP_QUBITS))
    circuit = circuit_map(encoding) if isinstance(encoding, Encoding) else encoding
    if states:
        check_has_states(circuit)
    if circuit.features != width:
        inputs = f", which are {abridge(names)}" if (names := circuit.sequence.inputs) else ""
        raise SpecError(
            f"encoding: the circuit takes {counted(circuit.features, 'feature')} a row, but rows have "
            f"{width:,}{origin}. Choose other features, or change the circuit's inputs{inputs}."
        )
    return circuit


def check_has_states(made: FeatureMap) -> None:
    if made.qubits > MAX_QUBITS:
        name = "the circuit" if made.name == "circuit" else made.name
        raise SpecError(f"encoding: {name} has {made.qubits:,} qubits. {BEYOND_STATES}")


def circuit_map(encoding: Encoding, circuit: Circuit | None = None) -> Circuit:
    """Applies the encoding's options to `circuit`, which by default is read from `encoding.qasm`."""
    try:
        circuit = circuit or Circuit.from_qasm(encoding.qasm or "")
    except SpecError as error:
        raise SpecError(f"{printable(encoding.qasm_uri or 'encoding.qasm')}: {error}") from None
    if encoding.qubits not in (None, circuit.qubits):
        raise SpecError(
            f"encoding.qubits: it is {encoding.qubits}, but the circuit has {counted(circuit.qubits, 'qubit')}. "
            "Leave it out."
        )
    return _reversed(circuit) if encoding.reverse_qubits else circuit


@functools.lru_cache(maxsize=8)
def _reversed(circuit: Circuit) -> Circuit:
    """The circuit with its qubits reversed. The result is cached, so that it is compiled only once."""
    order = range(circuit.qubits)[::-1]
    gates = [gate.on(order) for gate in circuit.sequence.gates]
    return Circuit(replace(circuit.sequence, gates=gates, high_bit_first=not circuit.high_bit_first))
