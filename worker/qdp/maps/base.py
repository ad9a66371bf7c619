"""What the rest of the project asks of a feature map."""

import abc

from qdp.bad_rows import BadRows
from qdp.circuits.gates import GateSequence
from qdp.devices import CPU, Array, Device
from qdp.maps.recipes import Recipe


class FeatureMap(abc.ABC):
    """A function from a row of features to a state. It can be pickled for a worker."""

    #: The method's name, for messages.
    name: str
    qubits: int
    #: Whether real features always give real amplitudes.
    is_real: bool
    #: Whether what the map's source calls qubit k is bit n-1-k of an amplitude's index.
    high_bit_first: bool
    #: The description from which an engine makes the states. Only a map of at most 30 qubits has a recipe.
    recipe: Recipe

    @property
    def normalizes(self) -> bool:
        """Whether a state is its row divided by the row's norm. Only then may features be complex."""
        return False

    @abc.abstractmethod
    def bad_rows(self, x: Array, device: Device = CPU) -> BadRows:
        """The rows that have no state, each with its first fault. `x` is a floating-point matrix on `device`."""

    @abc.abstractmethod
    def sequence_for(self, width: int) -> GateSequence:
        """The gates that make the same states from rows of `width` features; a SpecError if there are none.

        The width is one that suits the map. Some named methods take several, with other gates for each.
        """
