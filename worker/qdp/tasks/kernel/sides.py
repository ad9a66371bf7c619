"""The two sides of a kernel matrix, and whether they may be compared."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qdp.dataset import Dataset
from qdp.errors import SpecError, abridge, counted, printable
from qdp.format import describe
from qdp.format.committed import differences
from qdp.maps import FeatureMap
from qdp.spec.kernel import Kernel
from qdp.spec.measure import Simulator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    """The rows of an output or of an array."""

    #: What messages call the side: an output's place, or an argument's name.
    name: str
    holds: Literal["states", "features", "measurements"]
    count: int
    width: int
    dtype: np.dtype[Any]
    #: Reads a range of rows into host memory, as they are stored.
    read: Callable[[range], NDArray[Any]]
    #: The feature map is unknown for an array of states or of measurements.
    feature_map: FeatureMap | None = None
    dataset: Dataset | None = None

    @classmethod
    def of_output(cls, ds: Dataset) -> "Side":
        if ds.manifest.store == "kernel":
            raise SpecError(f"{printable(ds.uri)} holds a kernel matrix. Name the output of an encode job.")

        def read(rows: range) -> NDArray[Any]:
            return ds.files.gather(np.arange(rows.start, rows.stop))

        stored, made = ds.manifest.stored, ds.result.feature_map
        return cls(ds.uri, ds.manifest.store, len(ds), stored.width, np.dtype(stored.dtype), read, made, ds)

    @property
    def qubits(self) -> int:
        return self.feature_map.qubits if self.feature_map else self.width.bit_length() - 1

    @property
    def is_real(self) -> bool:
        """Whether the side's states are real, be they stored or made from its features."""
        is_made_complex = self.holds == "features" and self.feature_map and not self.feature_map.is_real
        return self.dtype.kind != "c" and not is_made_complex

    @property
    def simulator(self) -> Simulator:
        """The simulator settings of the job that stored this side, or the defaults for an array."""
        stored = self.dataset.manifest.spec.get("simulator", {}) if self.dataset is not None else {}
        return Simulator.parse(stored, at="the manifest's spec.simulator")


def check_sides(kernel: Kernel, rows: Side, columns: Side | None) -> None:
    for side in filter(None, (rows, columns)):
        if kernel.type == "fidelity" and side.holds == "measurements":
            raise SpecError(
                f"{printable(side.name)} holds measurements, and a fidelity needs states. For a projected kernel, "
                "set the kernel's type to gaussian."
            )
        if kernel.type == "gaussian" and side.holds != "measurements":
            raise SpecError(
                f"{printable(side.name)} holds {side.holds}, and a gaussian kernel needs measurements. Give its job "
                "a measure, or take the fidelity."
            )
    if not columns:
        return
    a, b = rows.dataset, columns.dataset
    if a is not None and b is not None and (problem := _mismatch(a, b)):
        raise SpecError(printable(f"{a.uri} and {b.uri} cannot be compared: {problem}"))
    if kernel.type == "gaussian" and rows.width != columns.width:
        raise SpecError(
            f"A row has {counted(rows.width, 'value')} on one side and {columns.width:,} on the other."
        )
    if kernel.type == "fidelity" and rows.qubits != columns.qubits:
        first, second = (f"{1 << n:,}" if n < 64 else f"2^{n}" for n in (rows.qubits, columns.qubits))
        raise SpecError(f"The states have {first} amplitudes on one side and {second} on the other.")


def _mismatch(a: Dataset, b: Dataset) -> str | None:
    ours, theirs = [ds.manifest.spec["encoding"] | {"qubits": ds.manifest.qubits} for ds in (a, b)]
    if changes := differences(ours, theirs, "encoding", ("in the first", "in the second")):
        return f"{'; '.join(changes):.500}."
    measured = [ds.manifest.spec.get("measure", {}).get("probabilities") or ds.observables for ds in (a, b)]
    if measured[0] != measured[1]:
        return f"they measure other things: {describe.measure(a.manifest)} against {describe.measure(b.manifest)}."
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
