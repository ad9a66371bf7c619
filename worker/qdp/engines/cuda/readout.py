"""Reduces states on a GPU to expectations or probabilities. The readout is an argument, so it causes no compile."""

import numpy as np

from qdp.circuits.readout import Readout
from qdp.devices import Array, cuda
from qdp.engines.cuda import launch

#: A slab is the part of a state that one warp sums for one term.
_SLAB_QUBITS = 12
#: The most sums, over all slabs and terms, that one launch makes for one row.
_MOST_SUMS = 1 << 21


def values(states: Array, readout: Readout) -> Array:
    """The expectations or probabilities of each state, as a float64 array of shape (rows, values)."""
    xp, qubits = cuda.xp(), launch.check_output(states, ("complex64", "complex128"))
    # The outcomes of a marginal divide a state among themselves, so each term sums over fewer qubits.
    free = qubits - len(readout.marginal)
    slab_bits = max(0, free - _SLAB_QUBITS)
    lane_bits = min(5, max(0, free - 4))
    terms, step, parts = readout.sums.terms, max(1, _MOST_SUMS >> slab_bits), []
    for start in range(bool(readout.marginal), len(terms), step):
        some = xp.asarray(terms[start : start + step])
        sums = xp.empty((len(states), 1 << slab_bits, 2 * len(some)), np.float64)
        sizes = map(np.int32, (len(some), qubits, slab_bits, lane_bits))
        arguments = (states, np.uint64(len(states)), some, *sizes, sums)
        flags = {"DOUBLE": states.itemsize == 16, "REAL": False}
        launch.run("readout.cu", "add_terms", sums.size // 2 << lane_bits, arguments, flags)
        parts.append(launch.pairwise_sum(sums))
    sums = xp.concatenate(parts, axis=1)
    if readout.marginal:
        return sums[:, ::2] / launch.pairwise_sum(sums[:, ::2])[:, None]
    picked = xp.take(sums, xp.asarray(readout.sums.picks), axis=1)
    return xp.clip(picked * xp.asarray(readout.sums.factors) / sums[:, :1], -1.0, 1.0) + 0.0


def row_bytes(readout: Readout, qubits: int) -> int:
    """The memory that `values` needs for each row."""
    terms = len(readout.sums.terms)
    slab_bits = max(0, qubits - len(readout.marginal) - _SLAB_QUBITS)
    return 32 * (min(terms << slab_bits, _MOST_SUMS) + terms + readout.width)
