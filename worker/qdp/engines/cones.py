"""Measures light cones on either dense engine. All cones of one shape, for all rows, are one batch of states."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qdp.circuits.cones import Cones
from qdp.devices import Array
from qdp.maps.recipes import WholeState, gates_recipe


def measure(
    cones: Cones,
    angles: Array,
    measure_states: Callable[[Array, WholeState, Array], None],
    out: Array,
    xp: Any,
) -> None:
    """Write each row's values into `out`, calling `measure_states` once for each shape of cone.

    `angles` holds the values of the table `cones.angles`, as (slots, rows), and `xp` is its array library.
    """
    by_row, parts = xp.ascontiguousarray(angles.T), []
    for program, readout, slots in cones.shapes:
        count = len(out) * len(slots)
        # A cone of fixed gates has no features. An engine takes no empty rows, so it is given one zero a row.
        features = xp.take(by_row, xp.asarray(slots), axis=1) if slots.size else xp.zeros(count, np.float64)
        values = xp.empty((count, readout.width), out.dtype)
        measure_states(
            features.reshape(count, -1), WholeState(gates_recipe(program), program.qubits, readout), values
        )
        parts.append(values.reshape(len(out), -1))
    out[...] = xp.take(xp.concatenate(parts, axis=1), xp.asarray(cones.order), axis=1)


def row_bytes(cones: Cones) -> int:
    """The memory that `measure` needs for each row, beside the states."""
    features = max(shape.slots.size for shape in cones.shapes)
    return 8 * (2 * cones.angles.size + 2 * len(cones.angles.slots) + features + 3 * len(cones.order))


def widest(what: WholeState | Cones) -> int:
    """The number of qubits in the largest state that measuring `what` makes."""
    return max(shape.program.qubits for shape in what.shapes) if isinstance(what, Cones) else what.qubits


def amplitudes(what: WholeState | Cones) -> int:
    """The number of amplitudes in all the states that are made to measure one row."""
    if isinstance(what, Cones):
        return sum(len(shape.slots) << shape.program.qubits for shape in what.shapes)
    return 1 << what.qubits
