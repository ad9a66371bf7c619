"""Writing one shard: from batches of rows to stored files, and a receipt that is not yet published."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np
import pyarrow as pa

from qdp.bad_rows import BadRows
from qdp.engines.base import Lane
from qdp.format import keys, npy
from qdp.format.receipt import Receipt, Software, StoredFile, Timings
from qdp.format.writer import FileWriter
from qdp.inputs.base import Batch
from qdp.preprocess.transform import Transform
from qdp.results.base import TRUNCATION, Origin, Written
from qdp.results.sidecar import SKIPPED_SCHEMA, sidecar_schema
from qdp.tasks.rejection import reject_bad_rows
from qdp.tasks.table_file import TableFile
from qdp.tasks.workspace import RowsWorkspace


def write_shard(
    workspace: RowsWorkspace, shard: int, batches: Iterator[Batch], transform: Transform
) -> Receipt:
    job, timings, truncation = workspace.config, Timings(), 0.0
    stem = keys.new_data_stem(job.plan_id, shard)
    with ExitStack() as stack:
        stack.callback(workspace.free_lanes.put, lane := workspace.free_lanes.get())
        files = (FileWriter(workspace.store, stem + end) for end in (".npy", ".parquet", ".skipped.parquet"))
        for_matrix, for_sidecar, for_skipped = map(stack.enter_context, files)
        matrix = _MatrixFile(for_matrix, workspace, lane, timings)
        sidecar = stack.enter_context(closing(TableFile(for_sidecar, sidecar_schema(job.layout, job.result))))
        skipped = stack.enter_context(closing(TableFile(for_skipped, SKIPPED_SCHEMA)))
        while True:
            workspace.context.check_running()
            with timings.of("read"):
                if (batch := next(batches, None)) is None:
                    break
                good, bad = reject_bad_rows(batch, job, *job.result.prepare(batch.features, transform))
            made, late = matrix.append(good)
            good, late = reject_bad_rows(good, job, good.features, late)
            if bad := dict(sorted((bad | late).items())):
                columns, reasons = zip(*bad.values(), strict=True)
                skipped.append([pa.repeat(batch.file, len(bad)), list(bad), list(columns), list(reasons)])
            if len(good.rows):
                kept = [] if good.kept is None else good.kept.columns
                sidecar.append([*kept, pa.repeat(good.file, len(good.rows)), good.rows, *made])
                if job.result.columns == [TRUNCATION]:
                    truncation = max(truncation, float(made[0].max()))
        with timings.of("write"):
            stored = matrix.finish(), sidecar.finish(), skipped.finish() if skipped.rows else None
    return Receipt(
        shard=shard,
        rows=matrix.rows,
        skipped_rows=skipped.rows,
        states=stored[0],
        sidecar=stored[1],
        skipped=stored[2],
        truncation=truncation or None,
        worker=workspace.context.info,
        software=Software.current(),
        timings=timings,
    )


class _MatrixFile:
    """A shard's .npy file.

    Rows go into a lane's buffer, after room for the header, and the store reads them from there.
    """

    def __init__(self, writer: FileWriter, workspace: RowsWorkspace, lane: Lane, timings: Timings) -> None:
        self._writer, self._lane, self._timings = writer, lane, timings
        self._context, self._result = workspace.context, workspace.config.result
        self._skips = workspace.config.input.on_bad_row == "skip"
        dtype, width = self._result.stored
        self._matrix = lane.buffer[npy.HEADER_SIZE :].view(dtype).reshape(-1, width)
        self._staged = self.rows = 0

    def append(self, batch: Batch) -> Written:
        """Compute and append the results of a batch. Unless the job skips bad rows, stop at the first one."""
        columns, bad, start = [], BadRows(), 0
        while start < len(batch.rows) and (self._skips or not bad):
            self._context.check_running()
            if self._staged == len(self._matrix):
                with self._timings.of("write"):
                    self._writer.write(self._bytes())
                self._staged = 0
            out = self._matrix[self._staged : self._staged + len(batch.rows) - start]
            rows = slice(start, start + len(out))
            with self._timings.of("encode"):
                origin = Origin(batch.file, batch.rows[rows])
                written = self._result.write(self._lane, batch.features[rows], out, origin, self._skips)
            columns.append(written.columns)
            bad |= {start + row: fault for row, fault in written.bad.items()}
            count = len(out) - len(written.bad)
            self._staged, self.rows, start = self._staged + count, self.rows + count, rows.stop
        return Written([np.concatenate(parts) for parts in zip(*columns, strict=True)], bad)

    def finish(self) -> StoredFile:
        return self._writer.finish(self._bytes(), self._result.stored.header(self.rows))

    def _bytes(self) -> memoryview:
        start = 0 if self._staged == self.rows else npy.HEADER_SIZE
        return self._lane.buffer[start : npy.HEADER_SIZE + self._staged * self._result.stored.row_bytes].data
