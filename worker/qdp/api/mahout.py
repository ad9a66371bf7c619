"""`QdpEngine`: the calls that Apache Mahout QDP's engine takes."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from qdp.api.arguments import encoding_fields
from qdp.api.arrays import ArrayEncoder
from qdp.api.file_rows import FileRows, path_text
from qdp.api.mahout_errors import as_runtime_errors
from qdp.arrays import as_array, device_of, on_host
from qdp.calls import explains_signature, one_of, whole_number
from qdp.devices import CPU, Array, Gpu, device_named
from qdp.engines import shared_engine
from qdp.errors import DeviceError, InputError, SpecError
from qdp.maps import Circuit

_PRECISIONS = {
    **dict.fromkeys(("float32", "f32", "float"), "float32"),
    **dict.fromkeys(("float64", "f64", "double"), "float64"),
}
_BACKENDS = ("auto", "cpu", "cuda")


class QdpEngine:
    """Encodes on one device. The `auto` backend is GPU `device_id` where there is a GPU, or else the CPU.

    Each of its errors is a RuntimeError as well as one of `qdp.errors`.
    """

    @as_runtime_errors()
    @explains_signature
    def __init__(self, device_id: int = 0, precision: str = "float32", backend: str = "auto") -> None:
        self.precision = _PRECISIONS[one_of("precision", precision, _PRECISIONS)]
        backend = one_of("backend", backend, _BACKENDS)
        self.device_id = whole_number("device_id", device_id, 0)
        # Any GPU but the first is asked for by name, so it is never turned into the CPU.
        self.backend = device_named("cuda" if backend == "auto" and device_id else backend).kind
        self._device = Gpu(self.device_id) if self.backend == "cuda" else CPU
        # A GPU that cannot be used fails here, as in Mahout, and not at the first batch.
        shared_engine(str(self._device))

    @as_runtime_errors()
    @explains_signature
    def encode(
        self,
        data: Any,
        num_qubits: int,
        encoding_method: str | Circuit = "amplitude",
        *,
        features: str | Sequence[str] | None = None,
    ) -> Array:
        """The complex states, as a (rows, 2^num_qubits) NumPy or CuPy array on this engine's device.

        `data` is an array, or the path of a file, in which `features` may name the columns to read. 1-D data is
        one row; for `basis`, it is one index per row.
        """
        dtype = "complex64" if self.precision == "float32" else "complex128"
        encoder = encoder_for(encoding_method, num_qubits, dtype)
        is_basis = encoder.encoding.method == "basis"
        if isinstance(data, str | bytes | os.PathLike):
            rows = FileRows(path_text(data), features, flat_is_one_row=not is_basis)
            data = _joined(list(rows.batches(encoder.feature_map)), rows.path)
        elif features is not None:
            raise SpecError("features: it names the columns of a file, and data is not a path.")
        x = self._move_here(data)
        if x.ndim == 1:
            x = x[:, None] if is_basis else x[None]
        if not x.shape[1]:
            raise SpecError("data: its rows are empty, and a state needs at least one feature.")
        return encoder.encode(x)

    #: Mahout also has a method for each kind of data.
    encode_from_file = encode_from_list = encode_from_numpy = encode_from_pytorch = encode

    @as_runtime_errors()
    @explains_signature
    def encode_from_tensorflow(
        self, path: str | os.PathLike[str], num_qubits: int, encoding_method: str | Circuit = "amplitude"
    ) -> Array:
        """Encode the rows in the TensorProto file at `path`, as `encode` does."""
        return self.encode(path_text(path), num_qubits, encoding_method)

    def _move_here(self, data: Any) -> Array:
        source = device_of(data)
        if source.kind == "cpu" or self.backend == "cpu":
            return self._device.put(on_host(data))
        if str(source) != str(self._device):
            raise DeviceError(f"The data is on {source}, but this engine is on {self._device}.")
        with source.use():
            return as_array(data)


def encoder_for(method: Any, qubits: int | None, dtype: str = "complex64") -> ArrayEncoder:
    """The encoder for a method and a number of qubits. As in Mahout, the method's name may be in any case."""
    method = method.strip().lower() if isinstance(method, str) else method
    return ArrayEncoder(encoding_fields(method, {"qubits": qubits}, argument="encoding_method"), dtype)


def _joined(batches: list[Array], path: str) -> Array:
    if len({batch.shape[1] for batch in batches}) > 1:
        raise InputError(f"The files in {path!r} hold rows of different lengths.")
    return np.concatenate(batches)
