"""Reading every byte of an output, to check its checksums, shapes and values."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from qdp import machine
from qdp.dataset.files import check_checksum, expecting, fetch_table
from qdp.errors import OutputError, printable
from qdp.format import npy
from qdp.format.committed import Committed
from qdp.format.receipt import Receipt
from qdp.results import Result, result_in
from qdp.storage.base import checksum_text, crc64

_CHUNK_BYTES = 16 << 20


def verify(output: Committed) -> Iterator[list[str]]:
    """For each shard in turn, what is wrong with it. An OutputError if the plan, circuit or index is damaged."""
    output.plan()
    output.fitted()
    if output.manifest.circuit:
        output.qasm()
    receipts, result = output.receipts(), result_in(output)
    pool = ThreadPoolExecutor(min(16, machine.usable_cores() + 1))
    try:
        yield from pool.map(lambda receipt: _problems(output, result, receipt), receipts)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _problems(output: Committed, result: Result, receipt: Receipt) -> list[str]:
    problems = []
    for file, rows in (
        (receipt.states, None),
        (receipt.sidecar, receipt.rows),
        (receipt.skipped, receipt.skipped_rows),
    ):
        try:
            if rows is None:
                _check_matrix(output, result, receipt)
            elif file and (found := fetch_table(output.store, file).metadata.num_rows) != rows:
                problems.append(f"{printable(output.store.locate(file.path))} has {found} rows, not {rows}.")
        except OutputError as error:
            problems.append(str(error))
    return problems


def _check_matrix(output: Committed, result: Result, receipt: Receipt) -> None:
    store, matrix, file = output.store, result.stored, receipt.states
    place, row_bytes = printable(store.locate(file.path)), matrix.row_bytes
    size, entry = receipt.rows * row_bytes, store.stat(file.path)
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
        problem = result.verify(chunks, receipt.rows)
        deque(chunks, maxlen=0)  # The checksum needs those that the result did not look at.
    check_checksum(store, file, checksum_text(crc))
    if header != matrix.header(receipt.rows):
        raise OutputError(f"{place} is not {matrix.dtype} of shape ({receipt.rows}, {matrix.width}).")
    if problem:
        raise OutputError(f"{place}: {problem}.")
