"""What is measured in a state, and the sums over its amplitudes that give it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: The factors of a Pauli string: each one's qubit and letter, from the lowest qubit.
Pauli: TypeAlias = tuple[tuple[int, str], ...]
#: The columns of `Sums.terms`. Each is a mask of an amplitude's index.
FLIP, SIGNS, FIXED, WANTED = range(4)


class Sums(NamedTuple):
    """The sums over a state's amplitudes from which a readout's values are taken.

    A term is the sum of conj(state[i ^ FLIP]) * state[i] over each i whose FIXED bits are WANTED. An i with
    an odd number of the bits SIGNS counts negatively. Terms are in the order of their flips, and the first is
    the squared norm, by which every value is divided.
    """

    terms: NDArray[np.int32]
    #: For each value, twice the number of its term, plus 1 if it takes the imaginary part.
    picks: NDArray[np.int64]
    #: For each value, the factor by which the real or imaginary part of its term is multiplied.
    factors: NDArray[np.float64]


@dataclass(frozen=True)
class Readout:
    """Either the expectations of Pauli strings, or the probabilities of the outcomes on some qubits."""

    paulis: tuple[Pauli, ...] = ()
    #: Bit k of an outcome is the value of the qubit `marginal[k]`.
    marginal: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return len(self.paulis) or 1 << len(self.marginal)

    def on(self, qubits: Sequence[int] | Mapping[int, int]) -> "Readout":
        """The same readout with each qubit k replaced by `qubits[k]`."""
        paulis = (tuple(sorted((qubits[qubit], letter) for qubit, letter in pauli)) for pauli in self.paulis)
        return Readout(tuple(paulis), tuple(qubits[qubit] for qubit in self.marginal))

    @functools.cached_property
    def sums(self) -> Sums:
        if self.marginal:
            terms = np.zeros((1 + self.width, 4), np.int32)
            for bit, qubit in enumerate(self.marginal):
                terms[1:, FIXED] |= 1 << qubit
                terms[1:, WANTED] |= (np.arange(self.width, dtype=np.int32) >> bit & 1) << qubit
            return Sums(terms, np.arange(2, 2 * len(terms), 2), np.ones(self.width))
        wanted, parts, factors = zip(*map(_term_of, self.paulis), strict=True)
        places = {term: place for place, term in enumerate(sorted({(0, 0, 0, 0), *wanted}))}
        picks = [2 * places[term] + part for term, part in zip(wanted, parts, strict=True)]
        return Sums(np.array(list(places), np.int32), np.array(picks), np.array(factors))


def _term_of(pauli: Pauli) -> tuple[tuple[int, int, int, int], int, float]:
    """A Pauli string's term, the part of it that counts, and that part's factor.

    The string is i^y X^flip Z^signs, where y counts its Ys. The half of the sum in which the highest flipped bit
    is 1 mirrors the other half. So it is left out, and X and Y on that qubit are the two parts of one term.
    """
    flip = sum(1 << qubit for qubit, letter in pauli if letter != "Z")
    signs = sum(1 << qubit for qubit, letter in pauli if letter != "X")
    if not flip:
        return (0, signs, 0, 0), 0, 1.0
    pivot, y = 1 << flip.bit_length() - 1, (flip & signs).bit_count()
    return (flip, signs & ~pivot, pivot, 0), y % 2, (2.0, -2.0, -2.0, 2.0)[y % 4]
