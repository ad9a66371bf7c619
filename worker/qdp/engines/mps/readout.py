"""Expectations and probabilities of matrix product states, which need not be orthogonal or of norm 1.

An environment is the contraction of a state with itself over all the sites on one side of a bond. Its first bond
index belongs to the conjugated state.
"""

from collections import defaultdict

import numpy as np

from qdp.circuits.readout import Pauli, Readout
from qdp.engines.mps.state import Complex, Floats

#: The bytes of environments that are held at once for the outcomes of a marginal.
_OUTCOME_BYTES = 32 << 20
_Y_PHASES = np.array([-1j, 1j])[:, None]
_Z_SIGNS = np.array([1, -1])[:, None]


def values(tensors: list[Complex], readout: Readout) -> Floats:
    """The expectations or probabilities of each state, with the shape (rows, values)."""
    whole, *rights = right_environments(tensors)
    if readout.marginal:
        return np.maximum(_probabilities(tensors, rights, readout.marginal) / whole[:, 0].real, 0)
    return np.clip(_expectations(tensors, rights, readout.paulis) / whole[:, 0].real, -1, 1) + 0.0


def right_environments(tensors: list[Complex]) -> list[Complex]:
    """The whole state's environment, which is its squared norm, and then the one right of each site."""
    rights = [np.ones((len(tensors[0]), 1, 1), np.complex128)]
    for tensor in reversed(tensors):
        rows, left, _, right = tensor.shape
        ket = (tensor.reshape(rows, 2 * left, right) @ rights[-1].mT).reshape(rows, left, 2 * right)
        rights.append(tensor.reshape(rows, left, 2 * right).conj() @ ket.mT)
    return rights[::-1]


def _expectations(tensors: list[Complex], rights: list[Complex], paulis: tuple[Pauli, ...]) -> Floats:
    """The expectations of `paulis`, not yet divided by the squared norm, in one sweep from the left.

    Pauli strings share an environment for as long as their factors agree.
    """
    out, starting = np.empty((len(tensors[0]), len(paulis))), defaultdict(list)
    for column, pauli in enumerate(paulis):
        starting[pauli[0][0]].append(column)
    # `plain` is the environment that has taken no factor. Each item of `unfinished` is an environment, the
    # number of factors that it has taken, and the columns whose strings go on from it.
    plain = np.ones_like(rights[-1])
    unfinished: list[tuple[Complex, int, list[int]]] = []
    for site, tensor in enumerate(tensors):
        rows, left, _, right = tensor.shape
        bra, following = tensor.reshape(rows, 2 * left, right).conj().mT, []
        for environment, taken, columns in [(plain, 0, starting[site]), *unfinished]:
            ket = (environment @ tensor.reshape(rows, left, 2 * right)).reshape(tensor.shape)
            by_letter: dict[str, list[int]] = defaultdict(list, {} if taken else {"I": []})
            for column in columns:
                qubit, letter = paulis[column][taken]
                by_letter[letter if qubit == site else "I"].append(column)
            for letter, members in by_letter.items():
                grown = bra @ np.ascontiguousarray(_applied(letter, ket)).reshape(rows, 2 * left, right)
                if not (count := taken + (letter != "I")):
                    plain = grown
                if ended := [column for column in members if len(paulis[column]) == count]:
                    out[:, ended] = _closed(grown[:, None], rights[site])
                if len(ended) < len(members):
                    following.append(
                        (grown, count, [column for column in members if len(paulis[column]) > count])
                    )
        unfinished = following
    return out


def _applied(letter: str, ket: Complex) -> Complex:
    if letter in "XY":
        return ket[:, :, ::-1] if letter == "X" else ket[:, :, ::-1] * _Y_PHASES
    return ket if letter == "I" else ket * _Z_SIGNS


def _probabilities(tensors: list[Complex], rights: list[Complex], marginal: tuple[int, ...]) -> Floats:
    """The probability of each outcome on the sites `marginal`, not yet divided by the squared norm.

    Each measured site doubles the number of environments, whose shape is (rows, outcomes, bond, bond).
    """
    out, bits = (
        np.empty((len(tensors[0]), 1 << len(marginal))),
        {site: 1 << k for k, site in enumerate(marginal)},
    )
    last, waiting = max(marginal), [(0, np.ones_like(rights[-1])[:, None], np.zeros(1, np.intp))]
    while waiting:
        site, environments, outcomes = waiting.pop()
        if site > last:
            out[:, outcomes] = _closed(environments, rights[last])
        elif environments.nbytes > _OUTCOME_BYTES and (half := len(outcomes) // 2):
            waiting += [
                (site, environments[:, part], outcomes[part]) for part in (np.s_[:half], np.s_[half:])
            ]
        else:
            parts = (np.ascontiguousarray(tensors[site][:, None, :, value]) for value in (0, 1))
            zero, one = (part.conj().mT @ (environments @ part) for part in parts)
            if site in bits:
                waiting.append(
                    (site + 1, np.concatenate([zero, one], 1), np.r_[outcomes, outcomes | bits[site]])
                )
            else:
                waiting.append((site + 1, zero + one, outcomes))
    return out


def _closed(environments: Complex, right: Complex) -> Floats:
    """Contract each left environment with `right`.

    The result is real, with the shape (rows, environments).
    """
    flat = environments.reshape(*environments.shape[:2], -1)
    closed: Floats = np.vecdot(right.conj().reshape(len(right), 1, -1), flat).real
    return closed
