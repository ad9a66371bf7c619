"""HDF5, through h5py. Each dataset is a column, named by its path."""

import atexit
import contextlib
import weakref
from functools import partial
from typing import Any

import numpy as np

from qdp.advice import conversions
from qdp.errors import missing_extra
from qdp.inputs.formats.arrays import MAX_ARRAYS, Array, ArraysTable, Rows
from qdp.inputs.formats.streams import check_expansion

_OPEN: weakref.WeakSet[Any] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Close the open files at exit.

    Otherwise HDF5 would close them after Python has ended, by calling our file objects, and crash the process.
    """
    for dataset in list(_OPEN):
        with contextlib.suppress(Exception):
            dataset.file.close()


class Hdf5Table(ArraysTable):
    def arrays(self) -> dict[str, Array]:
        found: dict[str, Array] = {}

        def visit(name: str, item: Any) -> bool | None:
            if "MATLAB_class" in item.attrs:
                raise conversions.refusal(self.place, conversions.MATLAB_HDF5)
            if "pandas_type" in item.attrs and not self.wanted.features:
                raise conversions.refusal(self.place, conversions.PANDAS_HDF5)
            # Links to other files are not followed, and neither are datasets whose values lie in other files.
            if hasattr(item, "shape") and not (item.external or item.is_virtual):
                dtype = np.dtype("U1") if _is_text(item) else item.dtype
                step = item.chunks[0] if item.chunks else 1
                found[name] = Array(dtype, item.shape or (), step, partial(self._rows, name))
                check_expansion(item.nbytes, self.file)
            return len(found) > MAX_ARRAYS or None

        try:
            with self._opened() as file:
                file.visititems(visit)
        except (RuntimeError, KeyError, TypeError) as error:
            raise ValueError(error) from None
        return found

    def _opened(self) -> Any:
        try:
            import h5py
        except ModuleNotFoundError:
            raise missing_extra(f"{self.place}: reading HDF5", "h5py", "hdf5") from None
        return h5py.File(self.file.buffered(1 << 16), "r")

    def _rows(self, name: str) -> Rows:
        _OPEN.add(dataset := self._opened()[name])
        if _is_text(dataset):
            return lambda start, stop: np.asarray(dataset.asstr("utf-8")[start:stop], str)
        return lambda start, stop: np.asarray(dataset[start:stop])


def _is_text(dataset: Any) -> bool:
    return dataset.dtype.kind == "S" or (dataset.dtype.metadata or {}).get("vlen") in (str, bytes)
