"""Merges a circuit's gates for the peers, as a user who cares about speed would before calling one."""

import functools
from dataclasses import dataclass

import numpy as np

from benchmarks.circuits.families import Gate, Instance

_X, _Y, _Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
#: In every matrix here, the first qubit is the high bit of the index.
_FIXED = {"h": (_X + _Z) / np.sqrt(2), "cx": np.eye(4)[[0, 1, 3, 2]], "cz": np.diag([1, 1, 1, -1])}
_AXES = {"rx": _X, "ry": _Y, "rz": _Z, "crz": np.diag([0, 0, 1, -1])}
_AXES |= {"rxx": np.kron(_X, _X), "ryy": np.kron(_Y, _Y), "rzz": np.kron(_Z, _Z)}
_DIAGONAL = {"rz", "cz", "crz", "rzz"}
#: Each gate that takes a feature doubles the terms of a block's matrix.
_MOST_VARYING = 6


@dataclass(eq=False)
class Block:
    """Gates that a peer applies as one."""

    qubits: tuple[int, ...]
    gates: list[Gate]

    @property
    def is_fixed(self) -> bool:
        return all(gate.feature is None for gate in self.gates)

    def matrix(self, inputs=None, xp=np):
        """Its matrix, or one for each row of `inputs`, which come from `gate_inputs`."""
        varying, entries = self._expansion
        weights = xp.ones((1, 1) if self.is_fixed else (1, len(inputs)), np.float32)
        for gate in varying:
            half = (angle(gate, inputs) / 2).astype(np.float32)
            weights = xp.concatenate([weights * xp.cos(half), weights * xp.sin(half)])
        matrices = (weights.T @ entries).view(np.complex64).reshape(-1, *[1 << len(self.qubits)] * 2)
        return matrices[0] if self.is_fixed else matrices

    @functools.cached_property
    def _expansion(self):
        """The matrix is a sum of fixed terms, each times a product of the cosines and sines of half angles."""
        terms, varying = np.eye(1 << len(self.qubits), dtype=complex)[None], []
        for gate in self.gates:
            if gate.feature is None:
                terms = self._widen(gate, fixed_matrix(gate)) @ terms
            else:
                terms = np.concatenate([terms, -1j * self._widen(gate, _AXES[gate.name]) @ terms])
                varying.append(gate)
        return varying, terms.astype(np.complex64).reshape(len(terms), -1).view(np.float32)

    def _widen(self, gate, matrix):
        if gate.qubits == self.qubits:
            return matrix
        if len(gate.qubits) == 2:
            return matrix[np.ix_([0, 2, 1, 3], [0, 2, 1, 3])]
        return np.kron(matrix, np.eye(2)) if gate.qubits[0] == self.qubits[0] else np.kron(np.eye(2), matrix)


def fixed_matrix(gate: Gate):
    if gate.offset is None:
        return _FIXED[gate.name]
    axis, half = _AXES[gate.name], gate.offset / 2
    return np.eye(len(axis)) + (np.cos(half) - 1) * axis @ axis - 1j * np.sin(half) * axis


def gate_inputs(circuit: Instance, x, xp=np):
    return xp.arccos(x) if circuit.arccos else x


def angle(gate: Gate, inputs):
    return gate.offset if gate.feature is None else gate.offset + gate.scale * inputs[..., gate.feature]


def without_crz(gates: list[Gate]) -> list[Gate]:
    """Each fixed CRZ as an RZ, which then merges with its neighbours, and an RZZ."""
    parts = []
    for gate in gates:
        if gate.name == "crz" and gate.feature is None:
            parts += [
                Gate("rz", gate.qubits[1:], gate.offset / 2),
                Gate("rzz", gate.qubits, -gate.offset / 2),
            ]
        else:
            parts.append(gate)
    return parts


def merge(gates: list[Gate], width: int, *, fixed_only: bool = False) -> list[Block]:
    """Blocks of up to `width` qubits, at most 2. With `fixed_only`, a gate that takes a feature stays alone."""
    blocks: list[Block] = []

    def may_join(block, more):
        varying = sum(gate.feature is not None for gate in block.gates + more)
        return len(block.qubits) <= width and varying <= (0 if fixed_only else _MOST_VARYING)

    def host(gate):
        """The latest block that can take the gate. A diagonal gate may pass diagonal blocks to reach it."""
        for block in reversed(blocks):
            if set(gate.qubits) <= set(block.qubits) and may_join(block, [gate]):
                return block
            commutes = {gate.name, *(other.name for other in block.gates)} <= _DIAGONAL
            if not commutes and set(gate.qubits) & set(block.qubits):
                break
        return None

    for gate in gates:
        if block := host(gate):
            block.gates.append(gate)
            continue
        block = Block(gate.qubits, [gate])
        # It takes in the one-qubit blocks that come just before it.
        for qubit in gate.qubits:
            before = next((other for other in reversed(blocks) if qubit in other.qubits), None)
            if before and len(before.qubits) == 1 and may_join(block, before.gates):
                block.gates[:0] = before.gates
                blocks.remove(before)
        blocks.append(block)
    return blocks
