"""Expectations after a last layer of gates, from the matrix product state before it.

For each value s of an observable's qubits along their axes, the layer acts on every other qubit with a matrix of its
own, M_s. The expectation is then a sum over pairs (s, t) of product operators, with M_s^H M_t on the other qubits.
Those strings are the same for every Pauli on the same qubits, and only their coefficients differ.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from qdp.circuits.chain import LastLayer, projectors
from qdp.circuits.fusion import Factor
from qdp.circuits.gates import PAULIS
from qdp.circuits.readout import Pauli
from qdp.engines.mps.readout import right_environments
from qdp.engines.mps.state import Complex, Floats, acted

#: For each value of an observable's qubits, the matrix (rows, 2, 2) on each site that the layer then acts on.
_Branches = dict[tuple[int, ...], dict[int, Complex]]


def values(
    tensors: list[Complex],
    layer: LastLayer,
    paulis: tuple[Pauli, ...],
    product: Callable[[list[Factor]], Complex],
) -> Floats:
    """The expectations of `paulis` after `layer`, with the shape (rows, values).

    `product` multiplies some factors together for each row, and returns the shape (rows, products, 2, 2).
    """
    rows, (whole, *rights) = len(tensors[0]), right_environments(tensors)
    lefts, out = [np.ones_like(whole)], np.zeros((rows, len(paulis)))
    for tensor in tensors[:-1]:
        lefts.append(_grown(lefts[-1], tensor, None))
    columns: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for column, pauli in enumerate(paulis):
        columns[tuple(site for site, _ in pauli)].append(column)

    for support, members in columns.items():
        branches = _branches(layer, support, rows, product)
        for s, t in itertools.combinations_with_replacement(branches, 2):
            units = {
                site: _unit(layer.axes.get(site, "Z"), a, b) for site, a, b in zip(support, s, t, strict=True)
            }
            felt = {
                other
                for site, a, b in zip(support, s, t, strict=True)
                if a != b
                for other in layer.fans.get(site, ())
            }
            string = {site: _adjoint(branches[s][site]) @ branches[t][site] for site in felt} | units
            environment = lefts[min(string)]
            for site in range(min(string), max(string) + 1):
                environment = _grown(environment, tensors[site], string.get(site))
            expectation = environment.reshape(rows, 1, -1) @ rights[max(string)].reshape(rows, -1, 1)
            for column in members:
                term = expectation
                for site, letter in paulis[column]:
                    own = _adjoint(branches[s][site]) @ (PAULIS[letter] @ branches[t][site])
                    term = term @ (own.reshape(rows, 1, 4) @ units[site].conj().reshape(4, 1))
                # The pair (t, s) gives the conjugate.
                out[:, column] += term[:, 0, 0].real * (1 if s == t else 2)
    return np.clip(out / whole[:, 0].real, -1, 1) + 0.0


def _branches(
    layer: LastLayer, support: tuple[int, ...], rows: int, product: Callable[[list[Factor]], Complex]
) -> _Branches:
    """The matrices that the layer puts on each site, for each value of the qubits in `support`.

    A site of the support gets the gates that lie within the support, followed by its trailing gates.
    """
    fans = [
        {
            other: product(factors)
            for other, factors in layer.fans.get(site, {}).items()
            if other not in support[:k]
        }
        for k, site in enumerate(support)
    ]
    identity = np.tile(np.eye(2, dtype=np.complex128), (rows, 1, 1))
    trailing = {
        site: product(layer.trailing[site])[:, 0] if site in layer.trailing else identity for site in support
    }
    branches: _Branches = {}
    for bits in itertools.product((0, 1), repeat=len(support)):
        branches[bits] = matrices = dict(trailing)
        for fan, bit in zip(fans, bits, strict=True):
            for site, both in fan.items():
                own = np.ascontiguousarray(both[:, bit])
                matrices[site] = matrices[site] @ own if site in matrices else own
    return branches


@functools.cache
def _unit(axis: str, s: int, t: int) -> Complex:
    """The matrix |s><t| in the eigenbasis of the Pauli `axis`, up to a phase."""
    projector: Complex = projectors(axis)[0, s]
    return projector if s == t else projector @ PAULIS["X" if axis == "Z" else "Z"]


def _adjoint(matrices: Complex) -> Complex:
    return np.ascontiguousarray(matrices.conj().mT)


def _grown(environment: Complex, tensor: Complex, matrices: Complex | None) -> Complex:
    """Extend a left environment across one site, with the operator `matrices` on that site if it is given."""
    rows, left, _, right = tensor.shape
    ket = (environment @ tensor.reshape(rows, left, 2 * right)).reshape(tensor.shape)
    ket = ket if matrices is None else acted(matrices, ket)
    return tensor.reshape(rows, 2 * left, right).conj().mT @ ket.reshape(rows, 2 * left, right)
