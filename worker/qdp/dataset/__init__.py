"""Reading a committed output."""

import os

from qdp.calls import explains_signature
from qdp.dataset.matrix import KernelMatrix
from qdp.dataset.reader import Dataset
from qdp.format.committed import Committed
from qdp.storage import Connection, open_store

__all__ = ["Dataset", "KernelMatrix", "dataset_of", "open"]


@explains_signature
def open(
    uri: str | os.PathLike[str],
    *,
    snapshot: int | None = None,
    device: str = "cpu",
    endpoint: str | None = None,
    region: str | None = None,
) -> Dataset:
    """Open the committed output in a folder or at s3://bucket/prefix. On a GPU, its rows are CuPy arrays.

    The dataset stays on the snapshot that it opened, which by default is the newest.
    """
    connection = Connection(endpoint, region)
    return dataset_of(Committed.require(open_store(uri, connection), snapshot), device, connection)


def dataset_of(output: Committed, device: str = "cpu", connection: Connection | None = None) -> Dataset:
    return KernelMatrix(output, device, connection) if output.manifest.kernel else Dataset(output, device)
