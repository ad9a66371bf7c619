"""What a worker is told about a kernel job, what it keeps between tiles, and how it writes one."""

import mmap
import queue
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from qdp import machine
from qdp.dataset import dataset_of
from qdp.engines.threads import Threads
from qdp.errors import CapacityError, InputError, OutputError
from qdp.format import commit, keys, npy
from qdp.format.committed import Committed
from qdp.format.plan import KernelPlan
from qdp.format.receipt import Software, StoredFile, Timings
from qdp.format.tiles import Tile, TileReceipt
from qdp.format.writer import FileWriter
from qdp.results.pairs.base import Values
from qdp.runner.task import SharedFile, WorkerContext
from qdp.spec.kernel import KernelJobSpec
from qdp.spec.measure import Simulator
from qdp.spec.quantity import rough_size
from qdp.spec.uri import S3, canonical_uri
from qdp.storage import Connection, Store, open_store
from qdp.tasks.kernel.blocks import Comparison
from qdp.tasks.kernel.sides import Side

#: One tile is computed at a time, while the others are written. A GPU is quick, and needs more writers.
_LANES = {"cpu": 2, "cuda": 6}


class TilesConfig:
    """What a worker is told about a kernel job.

    It holds the manifests that the driver read, so a worker never sees another commit of an input.
    """

    def __init__(
        self,
        spec: KernelJobSpec,
        connection: Connection,
        plan: KernelPlan,
        inputs: Mapping[str, Committed],
        simulator: Simulator,
    ) -> None:
        self.output_uri, self.connection, self.inputs = canonical_uri(spec.output.uri), connection, inputs
        self.plan_id, self.tile_count = plan.id, plan.shard_count
        self.kernel, self.simulator, self.simulation = spec.kernel, simulator, plan.simulation
        self.most_values = max(len(tile.rows) * len(tile.columns) for tile in plan.kernel.tiles)
        self.shared_inputs: Sequence[SharedFile] = [
            SharedFile(field, side.store.uri, entry)
            for field, side in inputs.items()
            if not side.store.uri.startswith(S3)
            and (entry := side.store.stat(side.manifest.shard_index.path))
        ]

    def open(self, context: WorkerContext) -> "TilesWorkspace":
        store = open_store(self.output_uri, self.connection)
        return TilesWorkspace(self, context, store, _LANES[context.engine.device.kind])


class _TileFile:
    """A reused buffer, with room for the header before the values. Its pages are taken only as they are used."""

    def __init__(self, most_values: int) -> None:
        self._memory = mmap.mmap(-1, npy.HEADER_SIZE + 8 * most_values, flags=mmap.MAP_PRIVATE)

    def values(self, rows: int, columns: int) -> Values:
        return np.frombuffer(self._memory, np.float64, rows * columns, npy.HEADER_SIZE).reshape(rows, columns)

    def write(self, store: Store, key: str, values: Values) -> StoredFile:
        header = npy.Matrix("float64", values.shape[1]).header(len(values))
        with FileWriter(store, key) as writer:
            return writer.finish(memoryview(self._memory)[: len(header) + values.nbytes], header)


class TilesWorkspace:
    def __init__(self, config: TilesConfig, context: WorkerContext, store: Store, most_lanes: int) -> None:
        self._config, self._context, self._store = config, context, store
        memory, need = machine.available_memory() // context.neighbours, 16 * config.most_values
        if need > memory:
            raise CapacityError(
                f"The job does not fit this machine's memory: a tile needs {rough_size(need)}, and "
                f"{rough_size(memory)} is free. Lower output.shardSize, or give the worker more memory."
            )
        self.lanes = max(1, min(most_lanes, config.tile_count, memory // 4 // need))
        self._buffers: queue.SimpleQueue[tuple[_TileFile, _TileFile]] = queue.SimpleQueue()
        for _ in range(self.lanes):
            self._buffers.put((_TileFile(config.most_values), _TileFile(config.most_values)))
        self._comparison = Comparison(
            config.kernel,
            config.simulator,
            config.simulation,
            open_sides(config.inputs),
            context.engine.device,
            Threads(context.cores),
            memory - self.lanes * need,
        )

    def reserve(self, shard: tuple[int, Tile]) -> tuple[int, Tile]:
        return shard

    def write_tile(self, shard: tuple[int, Tile]) -> TileReceipt:
        (number, tile), timings, mirror = shard, Timings(), None
        stem, shape = keys.new_data_stem(self._config.plan_id, number), (len(tile.rows), len(tile.columns))
        for_values, for_mirror = buffers = self._buffers.get()
        try:
            with timings.of("compare"), as_input():
                values = for_values.values(*shape)
                turned = for_mirror.values(*shape[::-1]) if tile.is_mirrored else None
                truncation = self._comparison.fill(tile, values, turned, self._context.check_running)
            with timings.of("write"):
                stored = for_values.write(self._store, f"{stem}.npy", values)
                if turned is not None:
                    mirror = for_mirror.write(self._store, f"{stem}.mirror.npy", turned)
        finally:
            self._buffers.put(buffers)
        receipt = TileReceipt(
            shard=number,
            row=tile.rows.start,
            column=tile.columns.start,
            rows=shape[0],
            columns=shape[1],
            values=stored,
            mirror=mirror,
            truncation=truncation or None,
            worker=self._context.info,
            software=Software.current(),
            timings=timings,
        )
        return commit.publish_receipt(self._store, self._config.plan_id, receipt)


def open_sides(inputs: Mapping[str, Committed]) -> tuple[Side, Side | None]:
    with as_input():
        rows, *columns = (Side.of_output(dataset_of(side)) for side in inputs.values())
    return rows, next(iter(columns), None)


@contextmanager
def as_input() -> Iterator[None]:
    """Turn an OutputError into an InputError, since a damaged output is bad input to a job that reads it."""
    try:
        yield
    except OutputError as error:
        raise InputError(str(error)) from None
