"""The ways to make states. Engines implement these, and know nothing of methods or jobs.

Arrays are NumPy's or CuPy's, C-contiguous, with one row per state. Bit k of an amplitude's index is qubit k.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qdp.circuits.fusion import Program
from qdp.circuits.readout import Readout
from qdp.devices import Array


class ArrayMath(NamedTuple):
    """The array module and the trigonometry that an engine passes to a recipe's functions."""

    xp: Any = np
    #: Gives the cosines and the sines of a C-contiguous float64 array.
    cos_sin: Callable[[Array], tuple[Array, Array]] = lambda angles: (np.cos(angles), np.sin(angles))


@dataclass(frozen=True)
class _Recipe:
    name: str
    #: The memory that a row needs at most while its parameters are worked out.
    row_bytes: int


@dataclass(frozen=True)
class Amplitude(_Recipe):
    """The state y / |y|, where y is the row filled up with `pad` to the length of a state."""

    pad: float = 0.0


@dataclass(frozen=True)
class Product(_Recipe):
    """The Kronecker product of one two-amplitude state per qubit."""

    #: Computes each qubit's state from the features, as float64 or complex128 of the shape (rows, qubits, 2).
    factors: Callable[[Array, ArrayMath], Array]


@dataclass(frozen=True)
class XorPhases:
    """The phases of a `PhaseCircuit` in which each pair of qubits interacts through the XOR of its bits.

    theta(b) = scale * (c + sum x_k b_k + sum counts_jk y_j y_k (b_j xor b_k)), over the pairs j < k.
    """

    #: How many times each pair of qubits interacts, as a symmetric float64 matrix in host memory.
    counts: Array
    #: Whether feature k belongs to qubit n-1-k.
    reverse: bool
    #: Whether y is pi - x. Otherwise it is x.
    reflected: bool
    #: Whether c is -(sum x_k + sum counts_jk x_j x_k) / 2. Otherwise it is 0.
    centred: bool
    scale: float


@dataclass(frozen=True)
class PhaseCircuit(_Recipe):
    """The state [H] (D H)^reps |0>, where H is a Hadamard on every qubit and the last H is optional.

    D = diag(exp(i theta)), where theta(b) = c + sum s_k b_k + sum p_jk b_j b_k for the bits b of an index.
    """

    #: Computes the terms of theta from the features: c, the s_k, then the p_jk (j < k) in order. They are
    #: float64 radians, of the shape (rows, 1 + n + n(n-1)/2).
    terms: Callable[[Array, ArrayMath], Array]
    reps: int
    final_hadamard: bool
    #: The same phases as `XorPhases`, if they have that form, for an engine that computes the terms itself.
    xor: XorPhases | None = None


@dataclass(frozen=True)
class Gates(_Recipe):
    """Any circuit, applied to |0...0>."""

    program: Program


Recipe: TypeAlias = Amplitude | Product | PhaseCircuit | Gates


@dataclass(frozen=True)
class WholeState:
    """A readout of the states that a recipe makes."""

    recipe: Recipe
    qubits: int
    readout: Readout


def gates_recipe(program: Program) -> Gates:
    return Gates("circuit", 8 * (program.angles.size + 3 * len(program.angles.slots)), program)
