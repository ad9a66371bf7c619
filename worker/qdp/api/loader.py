"""`QuantumDataLoader`: Apache Mahout QDP's builder of batches, over our readers and `QdpEngine`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from qdp.api.arrays import ArrayEncoder
from qdp.api.file_rows import FileRows, Nulls, path_text
from qdp.api.mahout import QdpEngine, encoder_for
from qdp.api.mahout_errors import as_runtime_errors
from qdp.calls import explains_signature, one_of, whole_number
from qdp.devices import CPU
from qdp.errors import SpecError
from qdp.maps import Circuit
from qdp.results.allocate import allocate

#: The engine's backend and precision for each name. Mahout's PyTorch backend works in double precision.
_BACKENDS = {
    "auto": ("auto", "float32"),
    "cpu": ("cpu", "float32"),
    "cuda": ("cuda", "float32"),
    "rust": ("auto", "float32"),
    "pytorch": ("auto", "float64"),
}


class QuantumDataLoader:
    """An iterable of batches of states, made from a file or from random rows as they are asked for.

    Each method that sets something returns the loader, so that calls can be chained.
    """

    @as_runtime_errors()
    @explains_signature
    def __init__(
        self,
        device_id: int = 0,
        num_qubits: int = 16,
        batch_size: int = 64,
        total_batches: int = 100,
        encoding_method: str | Circuit = "amplitude",
        seed: int | None = None,
    ) -> None:
        self._device_id, self._backend = whole_number("device_id", device_id, 0), "auto"
        self._file: FileRows | None = None
        self._nulls: Nulls = "warn"
        self._wants_synthetic = False
        self.qubits(num_qubits).encoding(encoding_method).batches(total_batches, batch_size).seed(seed)

    @as_runtime_errors()
    @explains_signature
    def qubits(self, n: int) -> Self:
        self._qubits = whole_number("num_qubits", n, 1)
        return self

    @as_runtime_errors()
    @explains_signature
    def encoding(self, method: str | Circuit) -> Self:
        """Set the encoding to a named method, or to a Circuit, which sets the number of qubits too."""
        encoder_for(method, None)
        self._method = method
        return self.qubits(method.qubits) if isinstance(method, Circuit) else self

    @as_runtime_errors()
    @explains_signature
    def batches(self, total: int, size: int = 64) -> Self:
        """Set the number of batches to `total`, and the number of rows in a batch to `size`.

        `total` applies only to random rows. A file is always read to its end.
        """
        self._total, self._size = whole_number("total_batches", total, 1), whole_number("batch_size", size, 1)
        return self

    @as_runtime_errors()
    @explains_signature
    def seed(self, s: int | None = None) -> Self:
        """Set the seed of the random rows. None stands for 0."""
        self._seed = 0 if s is None else whole_number("seed", s, 0)
        return self

    @as_runtime_errors()
    @explains_signature
    def source_synthetic(self, total_batches: int | None = None) -> Self:
        """Encode random rows, as the loader also does by default."""
        self._wants_synthetic = True
        return self if total_batches is None else self.batches(total_batches, self._size)

    @as_runtime_errors()
    @explains_signature
    def source_file(
        self,
        path: str | os.PathLike[str],
        streaming: bool = False,
        *,
        features: str | Sequence[str] | None = None,
    ) -> Self:
        """Read the rows from a file, a folder or a glob, which may be local or on S3.

        `features` may name the columns to read. Every format is streamed, whatever `streaming` says.
        """
        self._file = FileRows(path_text(path), features)
        return self

    @as_runtime_errors()
    @explains_signature
    def null_handling(self, policy: str) -> Self:
        """Set what a missing value means: 0 with "fill_zero", or an error with "reject".

        By default a missing value is 0, and gives a warning.
        """
        self._nulls = cast(Nulls, one_of("null_handling", policy, ("fill_zero", "reject")))
        return self

    @as_runtime_errors()
    @explains_signature
    def backend(self, name: str) -> Self:
        """Choose one of QdpEngine's backends, or one of Mahout's.

        Mahout's "rust" means "auto", and its "pytorch" gives complex128 tensors.
        """
        self._backend = one_of("backend", name, _BACKENDS)
        return self

    def as_torch_dataset(self) -> Any:
        """An IterableDataset of whole batches as tensors, for `DataLoader(dataset, batch_size=None)`."""
        from qdp.api.loader_dataset import LoaderDataset

        return LoaderDataset(self._states)

    def __iter__(self) -> Iterator[Any]:
        if self._backend != "pytorch":
            return self._states()
        import torch

        return map(torch.from_dlpack, self._states())

    def _states(self, worker: int = 0, workers: int = 1) -> Iterator[Any]:
        """The batches of states for one of `workers` workers, to whom the batches are dealt in turn."""
        with as_runtime_errors():
            backend, precision = _BACKENDS[self._backend]
            engine, method, qubits = (
                QdpEngine(self._device_id, precision, backend),
                self._method,
                self._qubits,
            )
            for number, rows in enumerate(self._rows(encoder_for(method, qubits))):
                if number % workers == worker:
                    yield engine.encode(rows, qubits, method)

    def _rows(self, encoder: ArrayEncoder) -> Iterator[NDArray[Any]]:
        if not self._file:
            return self._random_rows(encoder)
        if self._wants_synthetic:
            raise SpecError("A loader has one source, but source_synthetic and source_file were both called.")
        file = replace(self._file, nulls=self._nulls, flat_is_one_row=encoder.encoding.method != "basis")
        return _in_batches_of(self._size, file.batches(encoder.feature_map))

    def _random_rows(self, encoder: ArrayEncoder) -> Iterator[NDArray[Any]]:
        """Batches of random rows.

        A row is one index for `basis`, and otherwise as many numbers from 0 to 1 as the method takes.
        """
        qubits, method = self._qubits, encoder.encoding.method
        widths = {"amplitude": 1 << qubits, "basis": 1, "iqp": qubits * (qubits + 1) // 2}
        width = encoder.circuit.features if encoder.circuit else widths.get(method, qubits)
        encoder.feature_map(width)  # Too many qubits are refused before any memory is taken.
        random, size = np.random.default_rng(self._seed), self._size
        for _ in range(self._total):
            if method == "basis":
                yield random.integers(1 << qubits, size=(size, 1))
            else:
                random.random(out=(rows := allocate((size, width), "float64", CPU)))
                yield rows


def _in_batches_of(size: int, parts: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """The rows of `parts`, regrouped into batches of `size` rows.

    The last batch may be short, and so may a batch that comes before rows of another length.
    """
    held: list[NDArray[Any]] = []
    count = 0
    for part in parts:
        while len(part):
            if held and (count == size or part.shape[1] != held[0].shape[1]):
                yield np.concatenate(held)
                held, count = [], 0
            held.append(part[: size - count])
            part, count = part[len(held[-1]) :], count + len(held[-1])
    if held:
        yield np.concatenate(held)
