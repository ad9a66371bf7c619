"""Reading a committed output as a Ray dataset, either of references to shards or of states.

Both datasets are built from the manifest, so neither runs the job again.
"""

import itertools
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata
from ray.data.extensions import ArrowTensorArray

from qdp.cluster import session
from qdp.cluster.data.encoder import as_pairs
from qdp.dataset.files import fetch_table, read_rows
from qdp.devices import CPU
from qdp.errors import InputError
from qdp.format.committed import Committed
from qdp.format.receipt import Receipt
from qdp.results import result_in
from qdp.storage import Connection, open_store

_BLOCK_BYTES = 32 << 20


def read_references(
    uri: str | os.PathLike[str],
    *,
    endpoint: str | None = None,
    region: str | None = None,
    snapshot: int | None = None,
) -> ray.data.Dataset:
    """Return a Ray dataset with one row for each shard of an output.

    Its columns are `shard`, `first_row`, `rows`, the URIs `states` and `sidecar`, `bytes` and `checksum`.
    """
    return references_of(Committed.require(open_store(uri, Connection(endpoint, region)), snapshot))


def references_of(output: Committed) -> ray.data.Dataset:
    receipts, locate = output.receipts(), output.store.locate
    starts = itertools.accumulate((receipt.rows for receipt in receipts), initial=0)
    references = [
        {
            "shard": number,
            "first_row": start,
            "rows": receipt.rows,
            "states": locate(receipt.states.path),
            "sidecar": locate(receipt.sidecar.path),
            "bytes": receipt.states.bytes,
            "checksum": receipt.states.checksum,
        }
        for number, (start, receipt) in enumerate(zip(starts, receipts, strict=False))
    ]
    session.stay_connected()
    # The table is cut into blocks, so that a step that maps over the references is spread over the cluster.
    table, step = pa.Table.from_pylist(references), -(-len(references) // 200)
    return ray.data.from_arrow([table.slice(n, step) for n in range(0, len(table), step)])


def read_states(
    uri: str | os.PathLike[str],
    *,
    column: str = "state",
    endpoint: str | None = None,
    region: str | None = None,
    ray_options: dict[str, Any] | None = None,
    snapshot: int | None = None,
) -> ray.data.Dataset:
    """Return a Ray dataset with each row's state or measurements in `column`.

    The other columns are those of `Dataset.rows`. A complex state comes as pairs of real numbers, which
    `as_complex` converts.
    """
    source = _States(Committed.require(open_store(uri, Connection(endpoint, region)), snapshot), column)
    session.stay_connected()
    states: ray.data.Dataset = ray.data.read_datasource(source, ray_remote_args=ray_options)
    return states


class _States(ray.data.Datasource):
    def __init__(self, output: Committed, column: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._read = partial(_read_shard, output, column)
        self._row_bytes = output.manifest.result.row_bytes
        self._receipts = [receipt for receipt in output.receipts() if receipt.rows]

    def estimate_inmemory_data_size(self) -> int:
        return sum(receipt.rows * self._row_bytes for receipt in self._receipts)

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        return [
            ray.data.ReadTask(
                partial(self._read, receipt),
                BlockMetadata(
                    num_rows=receipt.rows,
                    size_bytes=receipt.rows * self._row_bytes,
                    input_files=None,
                    exec_stats=None,
                ),
            )
            for receipt in self._receipts
        ]


def _read_shard(output: Committed, column: str, receipt: Receipt) -> Iterator[pa.Table]:
    store, manifest, result = output.store, output.manifest, result_in(output)
    rows, step = fetch_table(store, receipt.sidecar).read(), max(1, _BLOCK_BYTES // manifest.result.row_bytes)
    if column in rows.column_names:
        raise InputError(f"The output has a kept column called {column!r}. Choose another name with column=.")
    for start in range(0, receipt.rows, step):
        stored = np.empty((min(step, receipt.rows - start), result.stored.width), result.stored.descriptor)
        read_rows(store, receipt.states, start, stored)
        states = result.read(stored, CPU)
        yield rows.slice(start, step).append_column(column, ArrowTensorArray.from_numpy(as_pairs(states)))
