"""A stored kernel matrix, of which any rows are read without the rest."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from qdp import machine
from qdp.dataset.files import StackedFiles
from qdp.dataset.reader import Dataset
from qdp.devices import Array
from qdp.errors import CapacityError, OutputError, printable
from qdp.format.committed import Committed
from qdp.format.npy import Matrix
from qdp.format.receipt import StoredFile
from qdp.format.tiles import Axis
from qdp.results.allocate import SURELY_FITS
from qdp.spec.quantity import rough_size
from qdp.storage import Connection, open_store

_PARALLEL_BANDS = 8
#: The most that is read from one band at a time, before it is copied into place.
_PIECE_BYTES = 16 << 20


class KernelMatrix(Dataset):
    """A stored kernel matrix.

    Index it by rows, as in `K[a:b]`, or by rows and columns, as in `K[a:b, c:d]` and `K[np.ix_(i, j)]`.
    """

    def __init__(self, output: Committed, device: str = "cpu", connection: Connection | None = None) -> None:
        assert output.manifest.kernel
        self._kernel, self._connection = output.manifest.kernel, connection
        super().__init__(output, device)

    def _open(self) -> tuple[int, int]:
        # In this order the files of each band of columns come from the top down, the mirrors among them.
        found: dict[range, list[tuple[StoredFile, int]]] = defaultdict(list)
        for receipt in sorted(self.output.tiles(), key=lambda receipt: (receipt.row, receipt.column)):
            found[receipt.tile.columns].append((receipt.values, receipt.rows))
            if receipt.mirror:
                found[receipt.tile.rows].append((receipt.mirror, receipt.columns))
        self._bands = {
            columns: StackedFiles(self.output.store, Matrix("float64", len(columns)), files)
            for columns, files in found.items()
        }
        return self._kernel.shape

    def __repr__(self) -> str:
        return f"<qdp.Dataset {self.uri!r}: a kernel matrix of {self.shape[0]:,} by {self.shape[1]:,}>"

    def __getitem__(self, index: Any) -> Array:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) not in (1, 2) or any(part is None for part in parts):
            raise IndexError("Index a kernel matrix by its rows, or by its rows and then its columns.")
        index = [slice(None) if p is ... else list(p) if isinstance(p, tuple) else p for p in parts]
        rows = self._numbers(index[0])
        if len(index) == 1:
            return self.device.put(self._gather(rows.ravel(), None).reshape(*rows.shape, self.shape[1]))
        try:
            columns = np.arange(self.shape[1])[index[1]]
        except IndexError:
            raise IndexError(f"{index[1]!r:.60} is no choice among {self.shape[1]:,} columns.") from None
        values = self._gather(rows.ravel(), columns.ravel())
        if any(isinstance(part, slice) for part in index):
            return self.device.put(values.reshape(rows.shape + columns.shape))
        places = (np.arange(numbers.size).reshape(numbers.shape) for numbers in (rows, columns))
        return self.device.put(values[tuple(places)])

    def rows(self) -> pa.Table:
        """The kept columns of the output that gave the matrix its rows, such as their labels."""
        return self._table(self._kernel.rows)

    def columns(self) -> pa.Table:
        """The kept columns of the output that gave the matrix its columns."""
        return self._table(self._kernel.columns or self._kernel.rows)

    def _table(self, axis: Axis) -> pa.Table:
        if not (source := Committed.find(open_store(axis.uri, self._connection))):
            raise OutputError(
                printable(f"The kept columns are read from {axis.uri}, which holds no output now.")
            )
        if source.digest != axis.digest and axis.snapshot is not None and axis.snapshot < source.number:
            source = Committed.require(source.store, axis.snapshot)
        if source.digest != axis.digest:
            raise OutputError(
                printable(
                    f"{axis.uri} has changed since {self.uri} was made from it, so its kept columns may not fit."
                )
            )
        return Dataset(source).rows()

    def _gather(self, rows: Any, columns: Any) -> Any:
        """Read these rows of the matrix. If `columns` are given, only the bands that hold any of them are read."""
        shape = len(rows), self.shape[1] if columns is None else len(columns)
        if (size := 8 * shape[0] * shape[1]) > SURELY_FITS and size > (free := machine.available_memory()):
            raise CapacityError(
                f"These rows need {rough_size(size)}, and {rough_size(free)} of memory is free. Read fewer at a time."
            )
        out = np.empty(shape)

        def read(band: range) -> None:
            targets: Any = slice(band.start, band.stop)
            sources: Any = slice(None)
            if columns is not None:
                targets = np.flatnonzero((columns >= band.start) & (columns < band.stop))
                if not len(sources := columns[targets] - band.start):
                    return
            step = max(1, _PIECE_BYTES // (8 * len(band)))
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                out[part, targets] = self._bands[band].gather(rows[part])[:, sources]

        first, *others = self._bands
        read(first)  # It goes alone, or in a new process each thread would make an S3 client.
        with ThreadPoolExecutor(_PARALLEL_BANDS) as pool:
            list((pool.map if self._bands[first].is_remote else map)(read, others))
        return out
