"""The arguments that `qdp.encode` and `qdp.measure` share: the encoding, the dtype and the rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qdp.arrays import is_sparse
from qdp.devices import Array, Device
from qdp.errors import InputError, SpecError, suggest
from qdp.maps import Circuit, FeatureMap, circuit_map
from qdp.spec.encoding import Encoding
from qdp.spec.methods import ITEM_SIZE

_DENSE_BATCH_CELLS = 1 << 20


def parse_encoding(given: Encoding | Circuit | Mapping[str, Any]) -> tuple[Encoding, Circuit | None]:
    """A Circuit is used as it is, since it holds its compiled recipe. It is never written out as text."""
    given = {"method": given} if isinstance(given, Circuit) else given
    circuit = given.get("method") if isinstance(given, Mapping) else None
    if isinstance(given, Mapping) and isinstance(circuit, Circuit) and "qasm" not in given:
        # The options are checked with a stand-in for the text.
        encoding = Encoding.parse({**given, "method": "circuit", "qasm": "-"}, snake_case=True)
        return encoding, circuit_map(encoding, circuit)
    encoding = Encoding.parse(given, snake_case=True)
    if encoding.qasm_uri:
        from qdp.tasks.circuit_file import with_circuit_text

        encoding = with_circuit_text(encoding)
    return encoding, circuit_map(encoding) if encoding.method == "circuit" else None


def dense_batches(given: Any) -> Iterable[tuple[int, Array]]:
    """Matrices of rows, each with the number of its first. Of a sparse matrix, only one is dense at a time."""
    if not is_sparse(given):
        return [(0, given if given.ndim == 2 else given[None])]
    rows, step = given.reshape(-1, given.shape[-1]).tocsr(), max(1, _DENSE_BATCH_CELLS // given.shape[-1])
    return ((start, rows[start : start + step].toarray()) for start in range(0, rows.shape[0], step))


def dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        name = np.dtype(dtype).name
    if name not in ITEM_SIZE:
        raise SpecError(f"dtype: {name!r} is not allowed. {suggest(name, ITEM_SIZE)}")
    return name


def features_of(given: Array, made: FeatureMap, device: Device) -> Array:
    """The contiguous floating-point matrix that an engine takes, of the narrowest type that loses nothing."""
    if (kind := given.dtype.kind) == "c" and not made.normalizes:
        raise InputError(f"x is complex, but {made.name} takes real features. Only amplitude takes both.")
    narrow = given.dtype.itemsize <= {"c": 8, "f": 4}.get(kind, 2)
    wanted = ("complex64", "complex128") if kind == "c" else ("float32", "float64")
    if device.kind == "cuda":
        return device.xp.ascontiguousarray(given, dtype=wanted[not narrow])
    # A long double that overflows becomes infinity, and so a bad row.
    with np.errstate(over="ignore"):
        return np.require(given, wanted[not narrow], ("C_CONTIGUOUS", "ALIGNED"))
