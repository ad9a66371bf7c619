"""Where the tiles of a matrix go: an array in memory, or a .npy file that appears only when it is whole."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from qdp import machine
from qdp.errors import CapacityError, SpecError, printable
from qdp.format import keys, npy
from qdp.format.tiles import Tile
from qdp.results.pairs.base import Values
from qdp.spec.quantity import rough_size
from qdp.spec.uri import canonical_uri
from qdp.storage.local import LocalStore

Shape: TypeAlias = tuple[int, int]
#: A function that writes a tile's values, and their transpose too if it is given an array for that.
Fill: TypeAlias = Callable[[Tile, Values, Values | None], None]
#: A rectangle of the matrix: the row and the column of its first value, and then its values.
Piece: TypeAlias = tuple[int, int, Values]
_PIECE_BYTES = 32 << 20


def to_memory(tiles: Iterable[Tile], fill: Fill, shape: Shape) -> Values:
    if (size := 8 * shape[0] * shape[1]) > (free := machine.available_memory()):
        raise CapacityError(
            f"The matrix needs {rough_size(size)}, and {rough_size(free)} of memory is free. Write it to a file "
            "with output=."
        )
    matrix = np.empty(shape)
    for tile in tiles:
        rows, columns = (slice(band.start, band.stop) for band in (tile.rows, tile.columns))
        fill(tile, matrix[rows, columns], matrix[columns, rows] if tile.is_mirrored else None)
    return matrix


def computed_pieces(tiles: Iterable[Tile], fill: Fill) -> Iterator[Piece]:
    for tile in tiles:
        values = np.empty((len(tile.rows), len(tile.columns)))
        fill(tile, values, mirror := np.empty(values.shape[::-1]) if tile.is_mirrored else None)
        yield tile.rows.start, tile.columns.start, values
        if mirror is not None:
            yield tile.columns.start, tile.rows.start, mirror


def pieces_of(matrix: Any) -> Iterator[Piece]:
    """An array or a stored matrix, cut into pieces of whole rows."""
    step = max(1, _PIECE_BYTES // (8 * matrix.shape[1]))
    return ((row, 0, matrix[row : row + step]) for row in range(0, len(matrix), step))


def path_text(path: Any, name: str) -> str:
    if not isinstance(text := os.fspath(path) if isinstance(path, os.PathLike) else path, str) or not text:
        raise SpecError(f"{name}: expected one path, got {path!r:.60}.")
    return text


def local_file(path: Any, name: str) -> str:
    if "://" in (text := path_text(path, name)):
        raise SpecError(f"{name}: {printable(text)} should be the path of a local file.")
    if os.path.isdir(place := canonical_uri(text)):
        raise SpecError(f"{name}: {printable(text)} is a folder, and should be the path of a local file.")
    return place


def check_spares(path: str, output: str) -> None:
    """Refuse a `path` that would overwrite a file of `output`, from which the matrix is made.

    Any other name in that output's folder is allowed.
    """
    if keys.is_ours(os.path.relpath(os.path.realpath(path), os.path.realpath(output))):
        raise SpecError(printable(f"output: {path} is a file of the input {output}. Choose another name."))


def to_file(pieces: Iterable[Piece], shape: Shape, path: str) -> Values:
    """Write the pieces to a .npy file at `path`, and return the file as a read-only memory map."""
    store, matrix = LocalStore(os.path.dirname(path)), npy.Matrix("float64", shape[1])
    if (size := npy.HEADER_SIZE + shape[0] * matrix.row_bytes) > (free := store.free_space()):
        raise CapacityError(
            f"The matrix needs {rough_size(size)}, and the disk of {printable(path)} has {rough_size(free)} free."
        )
    # The file is written and not mapped, so that a full disk is an error rather than a signal, and memory use
    # stays flat.
    draft = store.begin(os.path.basename(path))
    try:
        draft.send(0, memoryview(matrix.header(shape[0])))
        for row, column, values in pieces:
            for n, line in enumerate(values, row):
                draft.send(npy.HEADER_SIZE + n * matrix.row_bytes + 8 * column, line.data.cast("B"))
        draft.complete(size, 0)
    finally:
        draft.abort()
    mapped: Values = np.load(path, mmap_mode="r")
    return mapped
