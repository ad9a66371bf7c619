"""Writing any Ray dataset to an output. The sink commits all rows or none, and cannot resume."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockAccessor

from qdp.cluster.session import device_given, node_name, this_node
from qdp.devices import DeviceChoice
from qdp.engines import shared_engine
from qdp.errors import InputError, OutputError, SpecError, StoreError, abridge, printable
from qdp.format import commit, keys
from qdp.format.change import Change
from qdp.format.committed import Committed
from qdp.format.manifest import Manifest
from qdp.format.plan import MAX_SHARDS, Contents
from qdp.format.receipt import Receipt
from qdp.format.reports import Heartbeat
from qdp.inputs.layout import Feature
from qdp.inputs.memory import MemoryTable
from qdp.inputs.source import Source
from qdp.maps import Circuit
from qdp.preprocess.transform import Transform
from qdp.runner.output import OpenOutput
from qdp.runner.retry import retry_call
from qdp.runner.task import WorkerContext
from qdp.runner.worker import this_worker
from qdp.spec.job import JobSpec
from qdp.storage import Connection, open_store
from qdp.storage.places import check_output
from qdp.tasks.circuit_file import with_circuit
from qdp.tasks.planner import plan_rows
from qdp.tasks.shard_writer import write_shard
from qdp.tasks.workspace import RowsConfig, RowsWorkspace

_FILE_FIELDS = ("paths", "locality", "csv", "storage")


@dataclass(frozen=True)
class _Written:
    task: int
    features: list[Feature]
    contents: Contents
    receipts: list[Receipt]


class StateSink(ray.data.Datasink[_Written | None]):
    """A sink for `Dataset.write_datasink` that encodes rows as it writes them, and then sets `manifest`.

    `fields` are a job's fields without their section names: `features`, `keep`, `qubits`, `dtype` and so on.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        method: str | Circuit = "amplitude",
        *,
        device: DeviceChoice = "auto",
        min_rows_per_write: int | None = None,
        **fields: Any,
    ) -> None:
        if given := [name for name in _FILE_FIELDS if name in fields]:
            raise SpecError(f"{given[0]} is for input files, and a dataset has none.")
        if fields.get("preprocess"):
            raise SpecError(
                "preprocess needs input files, which can be read more than once. Use encode_parquet."
            )
        self._spec = JobSpec.from_fields({"uri": "dataset"}, output, method=method, **fields).anchored()
        check_output(self._spec.output.uri, "output")
        self._connection = Connection.of(self._spec).overridden_by_environment()
        self._spec = with_circuit(self._spec, self._connection)
        self._device, self._min_rows = device, min_rows_per_write
        if self._spec.output.mode == "append":
            raise SpecError(
                "mode: append takes the new files of an input, and a dataset has none. Use encode_parquet."
            )
        store, self._change = open_store(self._spec.output.uri, self._connection), Change()
        if self._spec.output.mode == "replace" and (base := Committed.find(store)):
            base.check_kind(self._spec.identity())
            self._change = Change("replace", base)
        token, self._started = secrets.token_hex(16), time.monotonic()
        self._id, self._mark = self._change.plan_id(token), keys.run(token)
        self.manifest: Manifest | None = None
        self._check_open()

    @property
    def min_rows_per_write(self) -> int | None:
        return self._min_rows

    @property
    def _output(self) -> OpenOutput:
        store = open_store(self._spec.output.uri, self._connection)
        return OpenOutput(store, self._spec.shard_retries, self._change)

    def on_write_start(self, schema: pa.Schema | None = None) -> None:
        self._check_open()
        self._output.check_store()
        self._started = time.monotonic()
        # A node that does not find this marker does not share the folder.
        commit.create_or_adopt(self._output.store, self._mark, Heartbeat.now().to_json())

    def write(self, blocks: Iterable[Any], ctx: Any) -> _Written | None:
        tables = [table for block in blocks if len(table := BlockAccessor.for_block(block).to_arrow())]
        if not tables:
            return None
        spec, store = self._spec, self._output.store
        if not retry_call(lambda: store.stat(self._mark), spec.shard_retries):
            self._check_open()
            raise SpecError(f"The node {node_name()} does not share the driver's {printable(store.uri)}.")
        rows = pa.concat_tables(tables, promote_options="permissive")
        source = Source(MemoryTable(rows, f"block {ctx.task_idx}", spec.input), {}, {})
        if not (plan := plan_rows(spec, self._id, source)):
            return None
        engine, [file] = shared_engine(str(device_given(self._device))), plan.files
        context = WorkerContext(engine, this_worker(engine, *this_node()))
        workspace = RowsWorkspace(RowsConfig(spec, self._connection, plan), context, store, most_lanes=1)

        def write(bounds: tuple[int, int]) -> Receipt:
            batches = source.cursor(file, plan.layout).batches(file.pieces, *bounds)
            return write_shard(workspace, ctx.task_idx % MAX_SHARDS, batches, Transform())

        receipts = [retry_call(partial(write, b), spec.shard_retries) for b in pairwise(plan.bounds)]
        # The driver has a circuit's text, which may be long, so no task sends it back.
        contents = Contents.model_validate(dict(plan, circuit=plan.circuit and plan.circuit.without_text()))
        return _Written(ctx.task_idx, plan.layout.features, contents, receipts)

    def on_write_complete(self, write_result: Any) -> None:
        """Commit the shards that the write tasks made.

        Each task's result counts once, so if Ray ran a task twice, the spare files are deleted.
        """
        written = sorted(filter(None, write_result.write_returns), key=lambda part: part.task)
        if not written:
            raise InputError("The dataset has no rows.")
        _check_alike(written)
        in_order = [receipt for part in written for receipt in part.receipts]
        if len(in_order) > MAX_SHARDS:
            raise SpecError(
                f"More than {MAX_SHARDS:,} shards were made. Raise min_rows_per_write or shard_size."
            )
        identity = self._spec.identity()
        del identity["input"]["uri"]
        # Each block chose its own way to measure. If any may have truncated, the manifest says so.
        output, contents = self._output, max((part.contents for part in written), key=_tolerance)
        circuit = contents.circuit and contents.circuit.model_copy(update={"qasm": self._spec.encoding.qasm})
        contents = contents.model_copy(update={"spec": identity, "circuit": circuit})
        receipts = [receipt.model_copy(update={"shard": n}) for n, receipt in enumerate(in_order)]
        timings = {"encode": round(time.monotonic() - self._started, 3)}
        publish = partial(output.commit, self._id, contents, receipts, timings=timings)
        if (committed := output.conclude(publish)).plan_id != self._id:
            raise self._taken()
        self.manifest = committed.manifest
        with contextlib.suppress(StoreError):
            output.store.delete([self._mark])

    def _check_open(self) -> None:
        if self._change.outcome(store := self._output.store):
            raise self._taken()
        if not self._change.base:
            commit.check_unclaimed(store)

    def _taken(self) -> OutputError:
        place = printable(self._spec.output.uri)
        if self._change.base:
            return OutputError(f"{place} has had another commit since this sink was made. Make a new sink.")
        return OutputError(f'{place} holds a committed output. Choose another, or pass mode="replace".')


def _tolerance(contents: Contents) -> float:
    return (contents.simulation and contents.simulation.tolerance) or 0


def _check_alike(written: list[_Written]) -> None:
    first = written[0]
    for part in written:
        if part.features != first.features:
            here, there = (abridge(f"{f.name} ({f.width})" for f in p.features) for p in (part, first))
            raise InputError(
                f"block {part.task} has the features {here}, but block {first.task} has {there}."
            )
