"""How a kernel matrix is cut into tiles, and the receipt of one."""

from functools import cached_property
from typing import Annotated, NamedTuple

from pydantic import Field

from qdp.document import Count, Document
from qdp.format.receipt import Software, StoredFile, WorkerInfo

_Positive = Annotated[int, Field(ge=1)]


class Tile(NamedTuple):
    rows: range
    columns: range
    #: Whether the tile lies above the diagonal of a symmetric matrix, and so stands for its transpose too.
    is_mirrored: bool

    @property
    def values(self) -> int:
        return len(self.rows) * len(self.columns) * (1 + self.is_mirrored)


class Axis(Document):
    """The output whose rows are one axis of a kernel matrix."""

    uri: str
    digest: str
    """Of the manifest that was read, which pins the snapshot."""
    snapshot: Count | None = None
    """The number of that snapshot."""
    length: _Positive
    bands: _Positive
    """Band k runs from length * k // bands up to the start of the next."""


class KernelInfo(Document):
    """The shape of a kernel matrix, and what it was made from."""

    rows: Axis
    columns: Axis | None = None
    """Absent where the rows were compared with themselves."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.length, (self.columns or self.rows).length

    @property
    def tile_count(self) -> int:
        return count_tiles(self.rows.bands, self.columns.bands if self.columns else None)

    @cached_property
    def tiles(self) -> list[Tile]:
        across = bands_of(range(self.columns.length), self.columns.bands) if self.columns else None
        return tiles_of(bands_of(range(self.rows.length), self.rows.bands), across)


def count_tiles(down: int, across: int | None) -> int:
    return down * across if across else down * (down + 1) // 2


def bands_of(whole: range, count: int) -> list[range]:
    return [whole[len(whole) * k // count : len(whole) * (k + 1) // count] for k in range(count)]


def tiles_of(down: list[range], across: list[range] | None) -> list[Tile]:
    """The tiles of a matrix whose bands of rows are `down`, and whose bands of columns are `across`.

    If `across` is None the matrix is symmetric, and no tile lies below the diagonal. Every other band is
    taken from right to left, so that each tile shares its rows or its columns with the tile before it.
    """
    return [
        Tile(rows, columns, not across and rows != columns)
        for k, rows in enumerate(down)
        for columns in (across or down[k:])[:: -1 if k % 2 else 1]
    ]


class TileReceipt(Document):
    """The write that counts for a tile; also one line of the shard index."""

    shard: Count
    row: Count
    column: Count
    """With `row`, the place of the tile's first value in the matrix."""
    rows: Count
    columns: Count
    values: StoredFile
    """A .npy file of float64, of shape (rows, columns)."""
    mirror: StoredFile | None = None
    """Its transpose, which is the tile across the diagonal of a symmetric matrix."""
    truncation: float | None = None
    """The most by which truncation may have changed any of its values, unless that is 0."""
    worker: WorkerInfo | None = None
    software: Software | None = None
    timings: dict[str, float] = {}
    """Seconds."""

    @property
    def files(self) -> list[StoredFile]:
        return [file for file in (self.values, self.mirror) if file]

    @property
    def matrix_bytes(self) -> int:
        return sum(file.bytes for file in self.files)

    @property
    def tile(self) -> Tile:
        rows, columns = range(self.row, self.row + self.rows), range(self.column, self.column + self.columns)
        return Tile(rows, columns, self.mirror is not None)
