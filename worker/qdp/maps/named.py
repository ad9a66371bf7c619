"""The feature maps that have names: the recipe of each, and the rows that it refuses."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault, first_faults
from qdp.circuits.gates import GateSequence
from qdp.devices import CPU, Array, Device
from qdp.maps.base import FeatureMap
from qdp.maps.formulas import Formulas
from qdp.maps.named_gates import named_gates
from qdp.maps.recipes import Amplitude, PhaseCircuit, Product, Recipe, XorPhases
from qdp.spec.encoding import Encoding


class NamedMap(FeatureMap):
    def __init__(self, encoding: Encoding, qubits: int) -> None:
        self.name, self.qubits, self.is_real = encoding.method, qubits, encoding.is_real
        self._encoding, self.high_bit_first = encoding, encoding.high_bit_first

    @cached_property
    def recipe(self) -> Recipe:  # type: ignore[override]
        return _recipe(self._encoding, self.qubits)

    @property
    def normalizes(self) -> bool:
        return self._encoding.facts.feature == "amplitude"

    def bad_rows(self, x: Array, device: Device = CPU) -> BadRows:
        if self.normalizes:
            padded = bool(self._encoding.pad_with) and x.shape[1] < 1 << self.qubits
            return _bad_amplitudes(device.fetch(x), padded)
        if self._encoding.facts.feature == "bit":
            return _bad_bits(device.fetch(x), self.qubits)
        limit = min(self._encoding.facts.largest_angle, float(np.finfo(x.dtype).max))
        # If the largest angle is fine then all are, and the features can stay on a GPU.
        ends = x if device.kind == "cpu" else device.fetch(abs(x).max(keepdims=True))
        if not x.size or -limit <= ends.min() <= ends.max() <= limit:
            return {}
        return first_faults(x := device.fetch(x), ~(np.abs(x) <= limit), f"is too large for {self.name}")

    def sequence_for(self, width: int) -> GateSequence:
        return named_gates(self._encoding, self.qubits, width)


def _recipe(encoding: Encoding, qubits: int) -> Recipe:
    name, option = encoding.method, encoding.option
    formulas = Formulas(qubits, reverse=encoding.high_bit_first)
    product = partial(Product, name, 128 * qubits)
    phase_circuit = partial(PhaseCircuit, name, 32 * (1 + qubits * (qubits + 3) // 2))

    def xor_circuit(*, reflected: bool, centred: bool, scale: float) -> Recipe:
        counts = np.zeros((qubits, qubits))
        for pair in encoding.entangled_pairs(qubits):
            counts[pair] += 1
        counts = (counts + counts.T)[np.s_[::-1, ::-1] if formulas.reverse else ...].copy()
        phases = XorPhases(counts, formulas.reverse, reflected, centred, scale)
        return phase_circuit(partial(formulas.xor_terms, phases), option("reps"), False, phases)

    recipes: dict[str, Callable[[], Recipe]] = {
        "amplitude": lambda: Amplitude(name, 0, option("pad_with")),
        "basis": lambda: product(formulas.basis),
        "angle": lambda: product(formulas.angle),
        "phase": lambda: product(formulas.phase),
        "iqp-z": lambda: product(formulas.iqp_z),
        "iqp": lambda: phase_circuit(formulas.iqp_terms, reps=1, final_hadamard=True),
        "qiskit-z": lambda: product(partial(formulas.qiskit_z, option("reps"))),
        "qiskit-zz": lambda: xor_circuit(reflected=True, centred=False, scale=option("alpha")),
        "pennylane-angle": lambda: product(partial(formulas.pennylane_angle, option("rotation"))),
        "pennylane-iqp": lambda: xor_circuit(reflected=False, centred=True, scale=1.0),
    }
    return recipes[name]()


def _bad_bits(x: NDArray[Any], qubits: int) -> BadRows:
    if x.shape[1] > 1:
        return first_faults(x, (x != 0) & (x != 1), "is not a bit (0 or 1)")
    fine = (x >= 0) & (x <= (most := (1 << qubits) - 1)) & (x == np.floor(x))
    return first_faults(x, ~fine, f"is out of range: an index is a whole number from 0 to {most}")


def _bad_amplitudes(x: NDArray[Any], padded: bool) -> BadRows:
    """The rows that cannot be normalised, because they are not finite or are all zeros.

    A row that is `padded` with something other than zero always has a norm.
    """
    # One fast pass clears nearly every row. Its sum may overflow or underflow for a row that is fine.
    with np.errstate(all="ignore"):
        squares = np.vecdot(x, x).real
    suspects = np.flatnonzero(~((squares > 0) & (squares < np.inf)))
    bad = first_faults(rows := x[suspects], ~np.isfinite(rows), "is not finite")
    zeros = () if padded else np.flatnonzero(~rows.any(1))
    bad |= {int(row): Fault(None, "zero norm: every feature is 0") for row in zeros}
    return {int(suspects[row]): fault for row, fault in bad.items()}
