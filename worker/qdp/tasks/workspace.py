"""What a worker is told about a job on rows, and the lanes and the reader that it keeps for that job."""

import queue
from collections.abc import Sequence
from functools import cached_property

from qdp import machine
from qdp.engines.base import Lane
from qdp.errors import CapacityError
from qdp.format import npy
from qdp.format.plan import Plan
from qdp.format.writer import LEAST_BUFFER
from qdp.inputs.base import BATCH_BYTES
from qdp.results import result_of
from qdp.runner.task import SharedFile, WorkerContext
from qdp.spec.job import JobSpec
from qdp.spec.quantity import rough_size
from qdp.spec.uri import S3
from qdp.storage import Connection, Store, open_store
from qdp.storage.base import Entry
from qdp.tasks.reader import ReadTicket, ShardReader
from qdp.tasks.shards import Shard

#: The bytes of all a worker's buffers together. A worker with many lanes may take more, since a lane's share
#: is never less than LEAST_BUFFER.
BUFFER_BUDGET = 384 << 20
_MOST_LANES = {"cpu": 64, "cuda": 12}


class RowsConfig:
    """What a worker is told: the job and its plan, without the list of files and the fitted values."""

    def __init__(
        self, spec: JobSpec, connection: Connection, plan: Plan, witness: Entry | None = None
    ) -> None:
        """`witness` is an input file that a node must see, to show that it shares a local input's folder."""
        self.input, self.output_uri, self.connection = spec.input, spec.anchored().output.uri, connection
        self.plan_id, self.input_root, self.layout = plan.id, plan.input_root, plan.layout
        self.result, self.dtype, self.shard_count = result_of(plan), plan.dtype, plan.shard_count
        self.is_on_cpu = bool(plan.simulation and plan.simulation.way == "mps")
        self.most_rows = max(map(plan.shard_rows, range(plan.shard_count)))
        self.shared_inputs: Sequence[SharedFile] = []
        if witness and not plan.input_root.startswith(S3):
            self.shared_inputs = [SharedFile("input.uri", plan.input_root, witness)]

    def open(self, context: WorkerContext) -> "RowsWorkspace":
        # One lane more than there are cores, so that a lane that waits for the store idles no core.
        lanes = min(max(3, context.cores + 1), _MOST_LANES[context.engine.device.kind])
        return RowsWorkspace(self, context, open_store(self.output_uri, self.connection), lanes)


class RowsWorkspace:
    """A worker's lanes and reader. Each lane carries a shard, so reading, encoding and upload overlap."""

    def __init__(self, config: RowsConfig, context: WorkerContext, store: Store, most_lanes: int) -> None:
        self.config, self.context, self.store = config, context, store
        config.result.compile()
        lanes, row_bytes = min(most_lanes, config.shard_count), config.result.stored.row_bytes
        share = max(LEAST_BUFFER, 1 << (BUFFER_BUDGET // lanes).bit_length() - 1)
        rows = min(config.most_rows, -(-min(store.part_size, share) // row_bytes))
        size, memory = npy.HEADER_SIZE + rows * row_bytes, machine.available_memory() // context.neighbours
        self.lanes = min(lanes, self._lanes_that_fit(size, memory))
        self.free_lanes: queue.SimpleQueue[Lane] = queue.SimpleQueue()
        for _ in range(self.lanes):
            self.free_lanes.put(context.engine.lane(size))
        self._read_ahead = min(share // 4, memory // (8 * self.lanes))

    @cached_property
    def reader(self) -> ShardReader:
        store = open_store(self.config.input_root, self.config.connection.for_input())
        return ShardReader(store, self.config.input, self.config.layout, self.lanes, self._read_ahead)

    def reserve(self, shard: Shard) -> ReadTicket:
        return self.reader.reserve(shard)

    def _lanes_that_fit(self, buffer_bytes: int, memory: int) -> int:
        config, engine = self.config, self.context.engine
        # A row is read whole, and is in memory as the file has it, as Arrow, and as floats.
        features = 3 * max(BATCH_BYTES, 8 * config.layout.width)
        # A dense state lies on the engine's device, and a matrix product state on the host.
        scratch = config.result.scratch and config.result.scratch + engine.measuring_memory
        on_gpu = scratch if engine.device.kind == "cuda" and not config.is_on_cpu else 0
        needs = [("this machine's memory", buffer_bytes + features + scratch - on_gpu, memory)]
        if engine.device.kind == "cuda":
            needs.append(
                (engine.description, engine.lane_memory(buffer_bytes) + on_gpu, engine.device.free_memory())
            )
        for name, need, free in needs:
            if need > free:
                raise CapacityError(
                    f"The job does not fit {name}: {'measuring' if scratch else 'encoding'} "
                    f"{config.result.feature_map.qubits}-qubit states in {config.dtype} needs {rough_size(need)}, and "
                    f"{rough_size(free)} is free. Use fewer qubits or a smaller dtype, or give the worker more memory."
                )
        return max(1, min(free // 2 // need for _, need, free in needs))
