"""What jobs, readers and `qdp verify` ask of a result."""

import abc
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault
from qdp.devices import Array, Device, cuda
from qdp.engines.base import Lane
from qdp.format.npy import Matrix
from qdp.maps import FeatureMap
from qdp.preprocess.transform import Transform

#: The sidecar's column with the most by which truncation may have changed any of a row's measurements.
TRUNCATION = "_truncation"


class Origin(NamedTuple):
    """The file that some rows come from, and their numbers in that file."""

    file: str
    rows: NDArray[np.int64]


class Written(NamedTuple):
    #: The values of the sidecar columns that `Result.columns` names, for the good rows.
    columns: list[NDArray[np.float64]]
    #: The rows that only simulating showed to be bad.
    bad: BadRows = {}


class Result(abc.ABC):
    """What a job stores for each row, and how that is computed, read and verified.

    It can be pickled for a worker.
    """

    feature_map: FeatureMap
    #: The width and the dtype of a stored row.
    stored: Matrix

    @property
    def row_cost(self) -> int:
        """The work of one row, counted in bytes of states. The size and the deadline of a shard follow from it."""
        return self.stored.row_bytes

    @property
    def columns(self) -> list[str]:
        """The names of the float64 columns that this result adds to a shard's sidecar."""
        return ["_norm"] if self.feature_map.normalizes else []

    @property
    def names(self) -> list[str]:
        """The names of the values in a stored row."""
        return [f"x{k}" for k in range(self.stored.width)]

    @property
    def scratch(self) -> int:
        """The bytes that the state of one row takes while it is measured."""
        return 0

    def compile(self) -> None:
        """Parse and compile a circuit now, so that the lanes do not each do it within their first shard's deadline."""
        _ = self.feature_map.recipe

    def prepare(self, x: NDArray[Any], transform: Transform) -> tuple[NDArray[Any], BadRows]:
        """Preprocess the rows `x` as they were read, and return their features and the bad rows."""

        def refused(features: NDArray[Any]) -> BadRows:
            bad = self.feature_map.bad_rows(features)
            if transform.keeps_columns or self.feature_map.name != "circuit":
                return bad
            # After PCA a feature is no column of the input, and a circuit treats each feature in its own way.
            return {row: Fault(n, f"component {n}: {reason}") for row, (n, reason) in bad.items()}

        return transform.prepare(x, refused)

    @abc.abstractmethod
    def write(self, lane: Lane, x: NDArray[Any], out: NDArray[Any], origin: Origin, skips: bool) -> Written:
        """Fill `out`, a view of the lane's buffer, from features that `prepare` let through.

        A row that turns out to be bad leaves no gap in `out`. `skips` says that the job skips bad rows. If it
        does not, the other rows need not be written once a bad one is found.
        """

    @abc.abstractmethod
    def compute(self, x: Array, device: Device, out: Array | None = None) -> Array:
        """The states or measurements of the features `x`, which are on `device`.

        A bad row raises an InputError.
        """

    def with_bounds(
        self, x: Array, device: Device, out: Array | None = None
    ) -> tuple[Array, NDArray[np.float64]]:
        """The column and the reason, as the text that follows the row's number in a message."""
        return self.compute(x, device, out), np.zeros(len(x))

    def read(self, stored: NDArray[Any], device: Device, out: Array | None = None) -> Array:
        """The states or measurements of these stored rows, on `device`. `out` may be given only on a GPU."""
        return device.put(stored) if out is None else cuda.upload(stored, out)

    def verify(self, chunks: Iterable[NDArray[np.uint8]], rows: int) -> str | None:
        """A description of what is wrong with a shard's rows, or None.

        The rows' bytes come in chunks whose size is a power of two.
        """
        return None
