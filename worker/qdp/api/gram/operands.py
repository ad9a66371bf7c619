"""The two sides of a Gram matrix, and whether they may be compared."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdp import arrays
from qdp.dataset import Dataset
from qdp.dataset.handoff import check_states
from qdp.dataset.reader import open as open_dataset
from qdp.devices import Array, Device
from qdp.errors import InputError, SpecError, abridge, printable
from qdp.format.committed import differences

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Operand:
    rows: int
    width: int
    dtype: np.dtype[Any]
    #: States [start, stop), on the device that multiplies.
    read: Callable[[int, int], Array]
    dataset: Dataset | None = None


def operand(given: Any, device: Device) -> Operand:
    """From an output, its place, or an array of states."""
    if isinstance(given, str | os.PathLike):
        given = open_dataset(given)
    if isinstance(given, Dataset):
        if given.observables:
            raise SpecError(
                f"{printable(given.uri)} holds measurements, and a fidelity needs states. For a projected kernel, "
                "give ds[:] to a classical kernel, such as scikit-learn's rbf_kernel."
            )
        given.manifest.check_readable()

        def read(start: int, stop: int) -> Array:
            return given.result.read(given.files.gather(np.arange(start, min(stop, len(given)))), device)

        return Operand(*given.shape, given.dtype, read, given)
    states = np.atleast_2d(arrays.on_host(given))
    if not len(states):
        raise InputError("There are no states to compare.")
    if states.dtype.char not in "fdFD":
        states = states.astype(np.result_type(states.dtype, np.float64))
    check_states(states)
    rows, width = states.shape
    return Operand(rows, width, states.dtype, lambda start, stop: device.put(states[start:stop]))


def check_comparable(a: Operand, b: Operand) -> None:
    if a.dataset is not None and b.dataset is not None and (problem := _mismatch(a.dataset, b.dataset)):
        raise SpecError(printable(f"{a.dataset.uri} and {b.dataset.uri} cannot be compared: {problem}"))
    if a.width != b.width:
        raise SpecError(f"The states have {a.width:,} amplitudes on one side and {b.width:,} on the other.")


def _mismatch(a: Dataset, b: Dataset) -> str | None:
    ours, theirs = [ds.manifest.spec["encoding"] | {"qubits": ds.manifest.qubits} for ds in (a, b)]
    if changes := differences(ours, theirs, "encoding", ("in the first", "in the second")):
        return f"{'; '.join(changes):.500}."
    if a.manifest.preprocess_digest != b.manifest.preprocess_digest:
        return (
            "their preprocessing differs, or was fitted to other rows. Fit it to the training rows alone, and give "
            "the other job `preprocess: {from: <the training output>}`."
        )
    if a.preparer.width and b.preparer.width and a.preparer.width != b.preparer.width:
        return f"their rows had {a.preparer.width:,} and {b.preparer.width:,} features."
    first, second = (
        [f.name for f in ds.preparer.layout.features] if ds.preparer.layout else [] for ds in (a, b)
    )
    if first != second and sorted(first) == sorted(second):
        return f"their features are in another order: {abridge(first)} against {abridge(second)}."
    if first != second and len(first) > 1 and len(second) > 1:
        log.warning("The outputs' features have other names: %s against %s.", abridge(first), abridge(second))
    return None
