"""An output as a PyTorch IterableDataset."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from qdp.dataset.batches import Batches
from qdp.devices import cuda
from qdp.errors import CapacityError, SpecError

if TYPE_CHECKING:
    from qdp.dataset.reader import Dataset


class TorchBatch(NamedTuple):
    states: Any
    #: The sidecar's columns by name. Each is a tensor if it holds numbers and no nulls, and otherwise a list.
    rows: dict[str, Any]
    #: The `indices` and `padding` of a `Batch`, as tensors.
    indices: Any
    padding: Any


class TorchStates(IterableDataset):  # type: ignore[misc]
    """An IterableDataset that yields whole batches, so give it to `DataLoader(batch_size=None)`."""

    def __init__(
        self,
        dataset: "Dataset",
        batches: Callable[..., Batches],
        rank: int | None,
        world_size: int | None,
        epoch: int,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise SpecError("Give both rank and world_size, or neither.")
        self._batches, self._result, self._device = batches, dataset.result, dataset.device
        self._width, self._dtype = dataset.shape[1], dataset.dtype.name
        self._place = None if rank is None else {"rank": rank, "world_size": world_size}
        # The epoch is in shared memory, since persistent workers are never sent the dataset again.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch. Call this before each epoch, on every rank, to get a new order."""
        self._batches(epoch=epoch, **self._placed())  # Wrong arguments are refused here, and not in a worker.
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self._batches(**self._placed()))

    def __iter__(self) -> Iterator[TorchBatch]:
        worker = get_worker_info()
        if worker and self._device.kind == "cuda":
            raise SpecError("A dataset on a GPU cannot be read by loader workers. Use num_workers=0.")
        batches = self._batches(epoch=int(self._epoch), **self._placed())
        number, count = (worker.id, worker.num_workers) if worker else (0, 1)
        to_tensor = self._gpu_tensor if self._device.kind == "cuda" else self._cpu_tensor
        for batch in batches.share(number, count, to_tensor):
            yield TorchBatch(
                batch.states,
                {name: _column(batch.rows[name]) for name in batch.rows.column_names},
                torch.from_numpy(batch.indices),
                torch.from_numpy(batch.padding),
            )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the rank too, because a spawned loader worker is in no process group and cannot ask for it."""
        return self.__dict__ | {"_place": self._placed()}

    def _cpu_tensor(self, stored: NDArray[Any]) -> Any:
        return torch.from_numpy(self._result.read(stored, self._device))

    def _gpu_tensor(self, stored: NDArray[Any]) -> Any:
        """The states as a tensor in PyTorch's own GPU memory.

        CuPy's pool knows nothing of PyTorch's streams or of `record_stream`. It would give the memory of a
        dropped batch to the next one while a stream was still reading it.
        """
        shape, gpu = (len(stored), self._width), str(self._device)
        try:
            tensor = torch.empty(shape, dtype=getattr(torch, self._dtype), device=gpu)
        except torch.cuda.OutOfMemoryError as error:
            raise CapacityError(
                f"{gpu} has no room for a batch of states. Use a smaller batch_size."
            ) from error
        with self._device.use():
            # Each DLPack exchange makes the taker's current stream wait for the giver's.
            torch.from_dlpack(self._result.read(stored, self._device, cuda.from_dlpack(tensor)))
        return tensor

    def _placed(self) -> dict[str, Any]:
        if self._place:
            return self._place
        if distributed.is_available() and distributed.is_initialized():
            return {"rank": distributed.get_rank(), "world_size": distributed.get_world_size()}
        return {"rank": int(os.environ.get("RANK", 0)), "world_size": int(os.environ.get("WORLD_SIZE", 1))}


def _column(column: pa.ChunkedArray) -> Any:
    numeric = (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or column.type == pa.bool_()
    )
    if not numeric or column.null_count:
        return column.to_pylist()
    return torch.from_numpy(column.to_numpy().copy())
