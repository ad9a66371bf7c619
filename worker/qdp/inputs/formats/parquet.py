"""Parquet. An extent is a row group, or a run of small ones."""

import itertools
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from qdp.inputs.base import BATCH_BYTES, Columns, Extent, Reader, Table, joined
from qdp.inputs.columns import TEXT, value_type
from qdp.inputs.filters import Condition
from qdp.spec.comparison import comparison_for

MAX_FOOTER_BYTES = 256 << 20
#: An extent up to this size is fetched in one request; a larger one is streamed.
_FETCH_BYTES = 16 << 20


class ParquetTable(Table):
    def open(self) -> None:
        end = bytes(self.file.read_at(max(0, self.entry.size - 8), 8))
        if end[4:] == b"PAR1" and int.from_bytes(end[:4], "little") > MAX_FOOTER_BYTES:
            raise self.refuse(f"its footer is larger than the limit of {MAX_FOOTER_BYTES >> 20} MiB.")
        parquet = pq.ParquetFile(self.file.reopened(), pre_buffer=False)
        self._metadata, self.schema = parquet.metadata, parquet.schema_arrow
        self._paths = parquet.reader.column_paths

    def is_empty(self) -> bool:
        # Some writers leave the file's own count at 0.
        return not any(self._metadata.row_group(n).num_rows for n in range(self._metadata.num_row_groups))

    def extents(self, columns: Columns) -> Iterator[Extent]:
        groups = list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))
        origins = itertools.accumulate((group.num_rows for group in groups), initial=0)
        conditions = [
            (self._paths.index([f.column]), Condition(f, kind))
            for f in self.wanted.filters
            if [f.column] in self._paths and f.column in columns.others
            # The statistics of text are in alphabetical order, so they only help a filter that compares text.
            if value_type(kind := self.schema.field(f.column).type) not in TEXT
            or comparison_for(f, (), None) == "text"
        ]
        return joined(
            (Extent(origin, group.num_rows, n, n + 1), group.total_byte_size)
            for n, (origin, group) in enumerate(zip(origins, groups, strict=False))
            if all(_may_pass(condition, group.column(leaf).statistics) for leaf, condition in conditions)
        )

    def reader(self, columns: Columns) -> Reader:
        wanted = set(columns.all)
        return partial(self._read, [n for n, path in enumerate(self._paths) if path[0] in wanted])

    def _read(self, leaves: list[int], extent: Extent, size: int) -> Iterator[pa.RecordBatch]:
        first, last = self._metadata.row_group(extent.start), self._metadata.row_group(extent.stop - 1)
        low, end = (
            c.dictionary_page_offset or c.data_page_offset
            for c in (first.column(leaves[0]), last.column(leaves[-1]))
        )
        high = end + last.column(leaves[-1]).total_compressed_size
        source = self.file.reopened()
        if 0 < high - low <= _FETCH_BYTES:
            source.hold(low, high)
        # Rows may be far larger than their features, as when images are scaled down.
        chunks = map(first.column, leaves[:64])
        weight = sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)
        size = max(1, min(size, 2 * BATCH_BYTES * max(1, first.num_rows) // max(1, weight)))
        # Memory stays bounded only without pre_buffer and with a buffer size, which is for each column.
        file = pq.ParquetFile(
            source,
            metadata=self._metadata,
            pre_buffer=False,
            buffer_size=max(4096, BATCH_BYTES // len(leaves)),
            page_checksum_verification=True,
        )
        groups = list(range(extent.start, extent.stop))
        yield from file.reader.iter_batches(size, groups, column_indices=leaves, use_threads=False)


def _may_pass(condition: Condition, statistics: pq.Statistics | None) -> bool:
    if statistics is None or not statistics.has_min_max:
        return True
    if condition.filter.nulls and not (statistics.has_null_count and statistics.null_count == 0):
        return True
    return condition.may_pass(statistics.min, statistics.max)
