"""The rows of a plan as numbered shards, and where the files of each one live."""

import bisect
import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qdp.format.plan import Plan
from qdp.inputs.cursor import piece_number
from qdp.inputs.layout import InputFile
from qdp.spec.input import Locality
from qdp.storage.partitions import partition_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Span:
    """Rows [start, stop) of a file, counted among those that pass the filters."""

    #: The file, with only the pieces that these rows lie in.
    file: InputFile
    start: int
    stop: int


@dataclass(frozen=True)
class Shard:
    number: int
    spans: tuple[Span, ...]

    @property
    def rows(self) -> int:
        return sum(span.stop - span.start for span in self.spans)


class RowShards:
    """Shard i holds the rows from bounds[i] up to bounds[i + 1]. Each is made when it is asked for."""

    def __init__(
        self, plan: Plan, bounds: Sequence[int], row_cost: int, localities: Sequence[Locality]
    ) -> None:
        self._files, self._bounds, self._localities = plan.files, bounds, localities
        self._starts = [0, *itertools.accumulate(file.rows for file in plan.files)]
        self.cost = bounds[1] * row_cost
        #: For each file, the number of the first entry of `input.locality` that matches it.
        self._places = {
            file.path: next(
                (n for n, at in enumerate(localities) if _holds(at, plan.input_root, file.path)), None
            )
            for file in (plan.files if localities else ())
        }
        for unused in sorted({*range(len(localities))} - {*self._places.values()} - {None}):
            log.warning("input.locality[%d] applies to no input file.", unused)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, number: int) -> Shard:
        start, stop, starts = self._bounds[number], self._bounds[number + 1], self._starts
        spans = (
            _span(self._files[n], max(start, starts[n]) - starts[n], min(stop, starts[n + 1]) - starts[n])
            for n in range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop))
        )
        return Shard(number, tuple(spans))

    def locality_of(self, number: int) -> int | None:
        """The locality of the file that gives the shard the most rows."""
        if not self._localities:
            return None
        return self._places[max(self[number].spans, key=lambda span: span.stop - span.start).file.path]

    def localities_near(self, labels: Mapping[str, str]) -> set[int]:
        return {n for n, at in enumerate(self._localities) if at.node_labels.items() <= labels.items()}


def _holds(locality: Locality, root: str, path: str) -> bool:
    place = os.path.join(root, path)
    prefixed = path.startswith(locality.prefix) or place.startswith(locality.prefix)
    return prefixed and locality.partition.items() <= partition_of(place).items()


def _span(file: InputFile, start: int, stop: int) -> Span:
    first, last = piece_number(file.pieces, start), piece_number(file.pieces, stop - 1)
    return Span(file.model_copy(update={"pieces": file.pieces[first : last + 1]}), start, stop)
