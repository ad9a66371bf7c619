"""The rows of input files as batches in memory, read as a job reads them but with no plan and no output."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qdp.api.arguments import features_of
from qdp.bad_rows import Fault
from qdp.calls import described, warn_caller
from qdp.devices import CPU
from qdp.errors import CallError, InputError, SpecError, printable
from qdp.inputs.base import Batch
from qdp.inputs.columns import is_vector
from qdp.inputs.formats import open_table
from qdp.inputs.layout import InputFile, Layout
from qdp.inputs.source import Source
from qdp.maps import FeatureMap
from qdp.spec.encoding import plain
from qdp.spec.input import Input
from qdp.storage import open_store
from qdp.storage.listing import list_wanted
from qdp.storage.partitions import partition_of
from qdp.tasks.column_checks import check_text_columns, doubts

log = logging.getLogger(__name__)

#: What to do with a null: take it as 0 with a warning, take it as 0 in silence, or raise an error.
Nulls = Literal["warn", "fill_zero", "reject"]
_FORMATS_WITH_NULLS = ("parquet", "arrow", "csv", "jsonl")


def path_text(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise CallError(f"path: expected one file, folder or glob, got {described(path)}.")
    if not (text := os.fsdecode(path)):
        raise SpecError("path: it is empty.")
    if re.search(r"://.*\.\w+(\?\w+=|#)", text):
        raise SpecError(f"path: {text!r:.200} ends in a query or a fragment. Name the object alone.")
    return text


@dataclass(frozen=True)
class FileRows:
    #: A file, a folder or a glob; a local path or s3://bucket/key.
    path: str
    features: str | Sequence[str] | None = None
    nulls: Nulls = "warn"
    #: Whether a file of one 1-D array is one row, rather than one value for each row.
    flat_is_one_row: bool = True

    def batches(self, map_for: Callable[[int], FeatureMap]) -> Iterator[NDArray[Any]]:
        """Yield the features as matrices of any number of rows. A bad row raises an InputError.

        `map_for` returns the feature map for rows of a given width, and that map says which rows are bad.
        """
        has_warned = False
        for source, file, layout in self._files():
            batches = source.cursor(file, layout).batches(file.pieces, 0, file.rows)
            if self._is_one_row(source, file):
                row = np.concatenate([batch.features for batch in batches]).T
                batches = iter([Batch(file.path, np.zeros(1, np.int64), row)])
            for batch in batches:
                if layout.fills_nulls and (missing := np.isnan(batch.features)).any():
                    batch = replace(batch, features=np.where(missing, 0, batch.features))
                    if self.nulls == "warn" and not has_warned:
                        has_warned = True
                        warn_caller(
                            f"{source.table.place} has missing values, which are taken as 0, as in Mahout QDP. "
                            "QuantumDataLoader.null_handling can refuse them, and a job can fill or skip them."
                        )
                yield _good_features(batch, map_for(batch.features.shape[1]), source.table.place, layout)

    def _files(self) -> Iterator[tuple[Source, InputFile, Layout]]:
        """Yield the files that have rows. The first file settles the features, and the others must fit it."""
        features = [self.features] if isinstance(self.features, str) else plain(self.features)
        wanted, layout = Input.parse({"uri": self.path, "features": features}), None
        listing = list_wanted(wanted, open_store)
        for entry in listing.files:
            table, format = open_table(listing.store, entry, wanted)
            source = Source(table, partition_of(listing.store.locate(entry.key)), listing.partition_keys)
            check_text_columns(table, format)
            if not (file := _scan(source, format)).rows:
                continue
            if layout is None:
                layout = source.choose(file)
                table.remarks += [*listing.warnings, *doubts(source, file, layout, [])]
            source.check(file, layout)
            for remark in table.remarks:
                log.warning("%s: %s", table.place, remark)
            fills = self.nulls != "reject" and format in _FORMATS_WITH_NULLS
            yield source, file, layout.model_copy(update={"fills_nulls": fills})
        if layout is None:
            raise InputError(f"{printable(self.path)}: the input has no rows.")

    def _is_one_row(self, source: Source, file: InputFile) -> bool:
        types = source.table.schema.types
        is_flat = file.format in ("npy", "torch") and len(types) == 1 and not is_vector(types[0])
        return is_flat and self.flat_is_one_row


def _scan(source: Source, format: str) -> InputFile:
    try:
        return source.scan(format)
    except InputError as error:
        # The readers advise on a job's fields and flags, and a call has neither.
        advice = r"(Add it to keep, or name the features|Name them) \(input\.features, or --features\)"
        raise InputError(re.sub(advice, "Name the feature columns with features=", str(error))) from None


def _good_features(batch: Batch, made: FeatureMap, place: str, layout: Layout) -> NDArray[Any]:
    features: NDArray[Any] = features_of(batch.features, made, CPU)
    if not (bad := made.bad_rows(features) | batch.faults):
        return features
    column, reason = bad[first := min(bad)]
    label = layout.label(column) if layout.width == features.shape[1] else column
    raise InputError(f"{place}: row {batch.rows[first]}{Fault(label, reason)} Rows count from 0.")
