"""A `QuantumDataLoader` as a PyTorch IterableDataset."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info


class LoaderDataset(IterableDataset):  # type: ignore[misc]
    """Yields whole batches. The workers of a DataLoader share them out, so that each batch comes once."""

    def __init__(self, share_of: Callable[[int, int], Iterator[Any]]) -> None:
        self._share_of = share_of

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        number, count = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(torch.from_dlpack, self._share_of(number, count))
