"""Handing states to Qiskit and PennyLane. Neither function reorders a state's amplitudes."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp import arrays
from qdp.calls import described, explains_signature
from qdp.errors import CallError, InputError

#: This is far more than complex64's rounding, and far less than a vector that is not a state is likely to
#: miss by.
_NORM_TOLERANCE = 1e-3


@explains_signature
def to_qiskit(states: Any) -> Any:
    """Convert a state to Qiskit's `Statevector`, or a batch of states to a list of them.

    `StatePreparation` and `initialize` accept each one.
    """
    from qiskit.quantum_info import Statevector

    exact = _normalized(states)
    return Statevector(exact) if exact.ndim == 1 else [Statevector(state) for state in exact]


@explains_signature
def to_pennylane(states: Any, wires: Iterable[Any] | None = None) -> Any:
    """Convert states to PennyLane's `StatePrep` operation, which is broadcast over a batch.

    If this is called in a QNode, the operation joins the circuit.
    """
    import pennylane

    exact = _normalized(states)
    qubits = exact.shape[-1].bit_length() - 1
    if qubits > 1 and not isinstance(wires, Iterable | None):
        raise CallError(f"wires: expected a list of {qubits} wires, got {described(wires)}.")
    wires = range(qubits) if wires is None else wires
    # A tensor stays one, so that PennyLane picks PyTorch as the interface and keeps to the tensor's device.
    if arrays.is_a(states, "torch", "Tensor"):
        exact = sys.modules["torch"].from_numpy(exact).to(states.device)
    return pennylane.StatePrep(exact, wires)


def _normalized(states: Any) -> NDArray[np.complex128]:
    """The states as complex128, normalized again. Qiskit wants a norm within 1e-9 of 1, which complex64 misses."""
    exact: NDArray[np.complex128] = arrays.on_host(states).astype(np.complex128)
    check_states(exact)
    exact /= np.linalg.norm(exact, axis=-1, keepdims=True)
    return exact


def check_states(states: NDArray[Any]) -> None:
    """Raise an InputError for rows that cannot be states, such as features that were never encoded."""
    if (width := states.shape[-1]) < 2 or width & (width - 1):
        raise InputError(
            f"A state has 2, 4, 8 ... amplitudes, but these rows have {width}. Encode them first."
        )
    norms = np.sqrt(np.atleast_1d(np.vecdot(states, states).real))
    for row in np.flatnonzero(~(np.abs(norms - 1) <= _NORM_TOLERANCE))[:1]:
        raise InputError(f"row {row} has norm {norms[row]:.6g}, so it is no state. Encode it first.")
