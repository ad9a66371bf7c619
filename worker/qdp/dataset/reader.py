"""An output as a sequence of states or of measurements, read on demand."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp.calls import explains_signature
from qdp.dataset.batches import Batches
from qdp.dataset.files import ShardFiles, join_tables
from qdp.dataset.order import Order, Remainder
from qdp.dataset.preparer import RowPreparer
from qdp.devices import Array, device_named
from qdp.errors import SpecError, counted
from qdp.format.committed import Committed
from qdp.maps import Circuit
from qdp.preprocess.fitted import Fitted
from qdp.results import Result, result_in
from qdp.results.circuit import StoredCircuit
from qdp.results.sidecar import SKIPPED_SCHEMA

if TYPE_CHECKING:
    from qdp.dataset.pytorch import TorchStates

_ITERATION_BYTES = 32 << 20


class Dataset:
    """An output's states or measurements, in input order.

    Index it like the first axis of an array: by number, slice, list or mask.
    """

    def __init__(self, output: Committed, device: str = "cpu") -> None:
        self.output, self.manifest, self.uri = output, output.manifest, output.store.uri
        self.device, self.dtype = device_named(device), np.dtype(self.manifest.states.descriptor)
        self.shape = self._open()

    def _open(self) -> tuple[int, int]:
        """Read the index, so that an output that cannot be used fails now. Returns the shape."""
        _ = self.files, self.preparer
        return self.manifest.rows, self.manifest.columns or self.manifest.states.width

    @cached_property
    def files(self) -> ShardFiles:
        return ShardFiles(self.output)

    @cached_property
    def result(self) -> Result:
        return result_in(self.output)

    @cached_property
    def preparer(self) -> RowPreparer:
        return RowPreparer(self.output, self.result)

    def __repr__(self) -> str:
        held = f"{self.manifest.qubits}-qubit {self.dtype} states"
        if self.manifest.columns:
            held = f"rows of {counted(self.manifest.columns, f'{self.dtype} measurement')}"
        return f"<qdp.Dataset {self.uri!r}: {len(self):,} {held}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | np.integer[Any] | slice | Sequence[int] | NDArray[Any]) -> Array:
        rows, width = self._numbers(index), self.manifest.result.width
        return self._read(self.files.gather(rows.ravel())).reshape(*rows.shape, width)

    def __iter__(self) -> Iterator[Array]:
        step = max(1, _ITERATION_BYTES // (self.shape[1] * self.dtype.itemsize))
        for start in range(0, len(self), step):
            yield from self[start : start + step]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.device.fetch(self[:]), dtype)

    @property
    def snapshot(self) -> int:
        """The number by which `qdp.open` gives these rows again, whatever is committed later."""
        return self.output.number

    @property
    def preprocess(self) -> list[Fitted]:
        """The fitted preprocessing steps, as plain numbers."""
        return self.preparer.fitted

    @property
    def circuit(self) -> Circuit | None:
        """The circuit that makes these states from preprocessed features, or None for a named method."""
        made = self.result.feature_map
        return made.circuit if isinstance(made, StoredCircuit) else None

    @property
    def observables(self) -> list[str] | None:
        """The name of each column, such as "X0" or "Z0 Z1", or None unless the output holds measurements."""
        return self.result.names if self.manifest.columns else None

    def rows(self) -> pa.Table:
        """A table with each row's kept columns, `_file`, `_row`, and `_norm` or `_truncation` where they apply."""
        return join_tables(self.files.tables([receipt.sidecar for receipt in self.files.receipts]))

    @explains_signature
    def to_arrow(self, prefix: str = "") -> pa.Table:
        """A table with a named column for each measurement or stored feature, and then the columns of `rows`.

        `prefix` goes before those names, to keep them apart from the kept columns.
        """
        self.manifest.check_has_rows()
        if self.manifest.store == "states":
            raise SpecError("The output holds states, which have no named columns. Use ds[:] and ds.rows().")
        names, rows = [prefix + name for name in self.result.names], self.rows()
        for name in sorted({*names} & {*rows.column_names})[:1]:
            raise SpecError(
                f"The output has a kept column called {name!r} too. Pass a prefix, such as prefix='q_'."
            )
        columns = np.empty((len(names), len(self)), self.result.stored.descriptor)
        step = max(1, _ITERATION_BYTES // self.result.stored.row_bytes)
        for start in range(0, len(self), step):
            columns[:, start : start + step] = self.files.gather(self._numbers(slice(start, start + step))).T
        return pa.table([*map(pa.array, columns), *rows.columns], names=[*names, *rows.column_names])

    def skipped(self) -> pa.Table:
        """A table of the bad rows that were left out, with `_file`, `_row`, `column` and `reason`."""
        files = [receipt.skipped for receipt in self.files.receipts if receipt.skipped]
        return join_tables(self.files.tables(files)) if files else SKIPPED_SCHEMA.empty_table()

    @explains_signature
    def encode(self, x: Any, *, return_truncation: bool = False) -> Array:
        """The states or the measurements of new rows, with this output's fitted preprocessing, encoding and dtype.

        A DataFrame, an Arrow table or a dict of columns is read by name; an array or lists, by position. With
        `return_truncation`, each row's bound on the error of its measurements is returned beside them.
        """
        self.manifest.check_readable()
        features = self.preparer.prepare(x)
        rows, chosen = self.device.put(np.atleast_2d(features)), np.s_[:] if features.ndim == 2 else 0
        if not return_truncation:
            return self.result.compute(rows, self.device)[chosen]
        made, bounds = self.result.with_bounds(rows, self.device)
        return made[chosen], bounds[chosen]

    @explains_signature
    def batches(
        self,
        batch_size: int,
        rank: int = 0,
        world_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        *,
        remainder: Remainder = "pad",
        drop_last: bool = False,
        window_bytes: int | None = None,
        prefetch: int = 2,
        mmap: bool = False,
        verify: bool = False,
    ) -> Batches:
        """One rank's batches for one epoch, each with `states` and `rows`.

        Every rank gets the same number of rows, and `remainder` says whether a few rows are repeated or left
        out to make it so. `drop_last` leaves out a short last batch. `verify` checks each shard's checksum
        before its first row is given.
        """
        self.manifest.check_readable()
        if window_bytes is None:
            # Unshuffled rows need no large window. On S3 a request costs as much as reading a few MiB.
            window_bytes = (16 if not shuffle else 256 if self.files.is_remote else 64) << 20
        dealing = batch_size, rank, world_size, shuffle, seed, epoch, remainder, drop_last, window_bytes
        order = Order(len(self), self.manifest.stored.row_bytes, *dealing)
        return Batches(self.files, self._read, order, prefetch=prefetch, mmap=mmap, verify=verify)

    @explains_signature
    def to_torch(
        self,
        batch_size: int,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        epoch: int = 0,
        **options: Any,
    ) -> "TorchStates":
        """The `batches` as a PyTorch IterableDataset. By default the ranks are those of `torch.distributed`."""
        from qdp.dataset.pytorch import TorchStates

        self.manifest.check_readable()
        batches = partial(self.batches, batch_size, **options)
        return TorchStates(self, batches, rank, world_size, epoch)

    def _read(self, stored: NDArray[Any]) -> Array:
        return self.result.read(stored, self.device)

    def _numbers(self, index: Any) -> NDArray[np.int64]:
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        rows = np.asarray(index)
        if rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)
        if isinstance(index, tuple) or (rows.size and rows.dtype.kind not in "iu"):
            raise TypeError(
                "Index a Dataset with a row number, a slice, a list of numbers, or a mask of all rows."
            )
        if (outside := rows[(rows >= len(self)) | (rows < -len(self))]).size:
            raise IndexError(f"Row {outside[0]} is out of range: there are {len(self):,}.")
        return np.asarray(rows.astype(np.int64) % len(self))
