"""Reading every byte of an output, to check its checksums, shapes and values."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp import machine
from qdp.dataset.files import check_checksum, expecting, fetch_table
from qdp.errors import OutputError, printable
from qdp.format import npy
from qdp.format.committed import Committed
from qdp.format.receipt import Receipt, StoredFile
from qdp.format.tiles import TileReceipt
from qdp.results import Result, result_in
from qdp.storage.base import Store, checksum_text, crc64

_CHUNK_BYTES = 16 << 20


def verify(output: Committed) -> Iterator[list[str]]:
    """Yield a list of problems for each shard in turn. A damaged plan, circuit or index is an OutputError."""
    return (list(found.values()) for found in damaged_files(output))


def damaged_files(output: Committed) -> Iterator[dict[str, str]]:
    """Yield the problems of each shard in turn, as a dict from a damaged file's path to what is wrong with it."""
    output.plan()
    for part in output.manifest.input_lists or ():
        output.read(part)
    output.fitted()
    if output.manifest.circuit:
        output.qasm()
    check: Callable[[Any], dict[str, str]] = (
        partial(_tile_problems, output.store)
        if output.manifest.kernel
        else partial(_problems, output, result_in(output))
    )
    pool = ThreadPoolExecutor(min(16, machine.usable_cores() + 1))
    try:
        yield from pool.map(check, output.index())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _problems(output: Committed, result: Result, receipt: Receipt) -> dict[str, str]:
    problems = {}
    for file, rows in (
        (receipt.states, None),
        (receipt.sidecar, receipt.rows),
        (receipt.skipped, receipt.skipped_rows),
    ):
        if not file:
            continue
        try:
            if rows is None:
                _check_matrix(output.store, receipt.states, result.stored, receipt.rows, result.verify)
            elif (found := fetch_table(output.store, file).metadata.num_rows) != rows:
                raise OutputError(
                    f"{printable(output.store.locate(file.path))} has {found} rows, not {rows}."
                )
        except OutputError as error:
            problems[file.path] = str(error)
    return problems


def _tile_problems(store: Store, receipt: TileReceipt) -> dict[str, str]:
    problems = {}
    shapes = (receipt.rows, receipt.columns), (receipt.columns, receipt.rows)
    for file, (rows, columns) in zip(receipt.files, shapes, strict=False):
        try:
            _check_matrix(store, file, npy.Matrix("float64", columns), rows, _out_of_range)
        except OutputError as error:
            problems[file.path] = str(error)
    return problems


def _out_of_range(chunks: Iterable[NDArray[np.uint8]], rows: int) -> str | None:
    for values in (chunk.view(np.float64) for chunk in chunks):
        for value in values[~((values >= 0) & (values <= 1))][:1]:
            return f"it holds {value:.9g}, which is not from 0 to 1"
    return None


def _check_matrix(
    store: Store,
    file: StoredFile,
    matrix: npy.Matrix,
    rows: int,
    judge: Callable[[Iterable[NDArray[np.uint8]], int], str | None],
) -> None:
    place, row_bytes = printable(store.locate(file.path)), matrix.row_bytes
    size, entry = rows * row_bytes, store.stat(file.path)
    if entry and not entry.size == file.bytes == npy.HEADER_SIZE + size:
        raise OutputError(
            f"{place} has {entry.size:,} bytes, where its rows take {npy.HEADER_SIZE + size:,}."
        )
    header, buffer, crc = bytearray(npy.HEADER_SIZE), np.empty(min(size, _CHUNK_BYTES), np.uint8), 0

    def read(offset: int, chunk: Any) -> Any:
        nonlocal crc
        store.read_into(file.path, offset, memoryview(chunk))
        crc = crc64(memoryview(chunk), crc)
        return chunk

    with expecting(store, file.path), np.errstate(all="ignore"):
        read(0, header)
        chunks = (read(len(header) + start, buffer[: size - start]) for start in range(0, size, _CHUNK_BYTES))
        problem = judge(chunks, rows)
        deque(chunks, maxlen=0)  # The checksum needs those that the result did not look at.
    check_checksum(store, file, checksum_text(crc))
    if header != matrix.header(rows):
        raise OutputError(f"{place} is not {matrix.dtype} of shape ({rows}, {matrix.width}).")
    if problem:
        raise OutputError(f"{place}: {problem}.")
