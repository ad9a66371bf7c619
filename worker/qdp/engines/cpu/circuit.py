"""Runs any circuit on the CPU, with one kernel for each precision that walks the circuit's tables.

Small states go through the kernel many rows at a time, one in each lane of a vector. A larger state has its low
qubits in the lanes, and is worked on a tile at a time. Between stages it rests in the output, with its real and
imaginary parts apart until the last. The choice depends only on the number of qubits, never on the batch.
"""

import itertools
import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.circuits import stages as at
from qdp.circuits.fusion import Program
from qdp.circuits.readout import Readout
from qdp.circuits.stages import Shape, lay_out
from qdp.engines.cpu import angles, blocks, paulis
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.simd import advance, aligned_empty, as_reals, emit, fence, start_of
from qdp.engines.cpu.trigonometry import fill_cos_sin
from qdp.engines.cpu.wide import WIDE_BYTES, interleaved, load, splat, transpose, width
from qdp.engines.threads import Threads
from qdp.errors import SpecError

#: A tile stays in the second-level cache, and a piece of a tile in the first-level cache.
_TILE_BYTES, _PIECE_BYTES = 512 << 10, 32 << 10
#: If the states of one row for each lane fit in this size, the lanes are rows. That beats shuffling lanes,
#: even when the states are read from the second-level cache.
_ROWS_BYTES = 64 << 10
_ENTRIES = 512
#: A tile is made of runs of at least this size, which the processor reads ahead.
_RUN_BYTES = 1 << 10
#: The number of features that a thread holds as float64 at once.
_CHUNK_FEATURES = 1 << 16
#: The work of one task, in bytes swept. Less is not worth waking a thread for, and more would delay Ctrl-C.
_LEAST_WORK, _MOST_WORK = 4 << 20, 4 << 30
#: From this size one state is worth sharing among threads.
_SHARED_STATE_BYTES = 2 << 20


def write(program: Program, x: NDArray[Any], out: NDArray[Any], threads: Threads, stream: bool) -> None:
    """Write the state of each row of `x` into `out`."""
    reals, state_bytes, table = as_reals(out), out[0].nbytes, program.angles
    if out.dtype.kind != "c" or out.shape[1] != 1 << program.qubits or x.shape[1] < table.width:
        raise SpecError(
            f"features: shape {x.shape} and {out.dtype} states {out.shape} do not fit the circuit."
        )
    lanes, (shape, tables) = WIDE_BYTES // reals.itemsize, _laid_out(program, reals.dtype)
    stages, tiles = len(tables[0]), 1 << program.qubits - shape.tile_qubits
    buffers = threading.local()

    def run(rows: slice, stage: int, end_stage: int, tile: int, end_tile: int) -> None:
        if not hasattr(buffers, "scratch"):
            buffers.scratch = _scratch(program, shape, reals.dtype, len(x))
        bits, span = (shape.lane_qubits, shape.tile_qubits), (stage, end_stage, tile, end_tile)
        _run(
            table.arrays, tables, _features(x[rows]), reals[rows], buffers.scratch, *bits, *span, stream, None
        )

    work = state_bytes * (len(program.blocks) + 8)
    # Threads that share a state wait for each other at every stage, so they do it only if whole rows would idle them.
    would_idle = 8 * (-len(x) % threads.count) > len(x)
    if tiles > 1 and (work > _MOST_WORK or (would_idle and state_bytes >= _SHARED_STATE_BYTES)):
        for row, stage in itertools.product(range(len(x)), range(stages)):
            threads.spans(
                partial(run, slice(row, row + 1), stage, stage + 1), tiles, -(-tiles // (8 * threads.count))
            )
        return
    share = len(x) if threads.count == 1 else max(_LEAST_WORK // work, len(x) // (8 * threads.count))
    count = max(1, min(share, _MOST_WORK // work, _CHUNK_FEATURES // max(1, x.shape[1])))
    count += 0 if shape.lane_qubits else -count % lanes
    threads.spans(lambda start, stop: run(slice(start, stop), 0, stages, 0, tiles), len(x), count)


def can_measure(qubits: int, readout: Readout, dtype: np.dtype[Any]) -> bool:
    """Whether `measure` can do this readout.

    It takes only Pauli strings, and only states that fit in one tile.
    """
    return not readout.marginal and 2 * dtype.itemsize << qubits <= _TILE_BYTES


def measure(program: Program, x: NDArray[Any], readout: Readout, out: NDArray[Any]) -> None:
    """Write the readout of each row of `x` into `out`, using only this thread.

    Each state is measured in the tile in which it was made.
    """
    if x.shape[1] < program.angles.width or out.shape != (len(x), readout.width):
        raise SpecError(f"features: shape {x.shape} and values {out.shape} do not fit the circuit.")
    lanes, (shape, tables) = WIDE_BYTES // out.itemsize, _laid_out(program, out.dtype)
    stages, scratch = len(tables[0]), _scratch(program, shape, out.dtype, len(x))
    resting = np.empty((lanes if stages > 1 and shape.lane_qubits else 0, 2 << program.qubits), out.dtype)
    spare = (
        aligned_empty(paulis.SCRATCH_VECTORS * lanes, out.dtype),
        np.empty(2 * lanes * len(readout.sums.terms)),
    )
    count = max(1, _MOST_WORK // ((8 << program.qubits) * (len(program.blocks) + 8)))
    for start in range(0, len(x), count):
        rows, sizes = slice(start, start + count), (shape.lane_qubits, shape.tile_qubits, 0, stages, 0, 1)
        reading = *readout.sums, *spare, out[rows]
        _run(program.angles.arrays, tables, _features(x[rows]), resting, scratch, *sizes, False, reading)


def _laid_out(program: Program, real: np.dtype[Any]) -> tuple[Shape, Any]:
    if (key := ("cpu", real)) not in program.derived:
        lanes, amplitude = WIDE_BYTES // real.itemsize, 2 * real.itemsize
        shape = Shape(0, 0, program.qubits, _ENTRIES)
        if (state_bytes := amplitude << program.qubits) * lanes > _ROWS_BYTES:
            run_size, tile_size = _RUN_BYTES // amplitude, min(state_bytes, _TILE_BYTES) // amplitude
            shape = Shape(_log2(lanes), _log2(run_size), _log2(tile_size), _ENTRIES)
        *indices, terms = lay_out(program, shape)
        program.derived[key] = shape, (*indices, terms.astype(real))
    laid_out: tuple[Shape, Any] = program.derived[key]
    return laid_out


def _scratch(
    program: Program, shape: Shape, real: np.dtype[Any], rows: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A thread's two buffers: one for the angles, and one for a tile and the entries of coefficients."""
    table, lanes = program.angles, WIDE_BYTES // real.itemsize
    # The tile has room for a whole square of vectors to be transposed.
    vectors = (2 << shape.tile_qubits - shape.lane_qubits) + lanes + 4 * _ENTRIES
    numbers = np.zeros((table.size + 3 * len(table.slots)) * min(lanes, rows) + lanes)
    return numbers, aligned_empty(vectors * lanes, real)


def _features(x: NDArray[Any]) -> NDArray[np.float64]:
    features = np.asarray(x, np.float64)
    features.flags.writeable = False  # Read-only and writable arrays would each be compiled for.
    return features


def _log2(number: int) -> int:
    return number.bit_length() - 1


@kernel
def _run(
    angle_table: Any,
    tables: Any,
    x: Any,
    out: Any,
    buffers: Any,
    lane_bits: int,
    tile_bits: int,
    first_stage: int,
    end_stage: int,
    first_tile: int,
    end_tile: int,
    stream: bool,
    reading: Any,
) -> None:
    """Take every row of `x` through some stages. `buffers` are the thread's own memory.

    With a `reading`, a finished state is measured and not delivered, and `out` only holds states between stages.
    """
    stages, block_table, branches, factor_angles, terms = tables
    numbers, scratch = buffers
    tile, size, rows, reals = start_of(scratch), 1 << tile_bits, len(x), out.shape[1]
    w = width(tile)
    entries = advance(tile, len(scratch) - 4 * w * _ENTRIES)
    # Rows share the making of coefficients, unless a state would then have to leave the cache between stages.
    whole = reals == 2 * size
    for first in range(0, rows, w if whole else 1):
        count = min(w, rows - first) if whole else 1
        total = len(angle_table[3]) * count
        given, cos, sin = numbers[:total], numbers[total:], numbers[2 * total :]
        angles.work_out(angle_table, x[first : first + count], advance(start_of(sin), total), given)
        fill_cos_sin(given, cos, sin)
        for number in range(first_stage, end_stage):
            stage, last = advance(start_of(stages), number * stages.shape[1]), number == len(stages) - 1
            for k in range(stage[at.FIRST_BRANCH], stage[at.END_BRANCH]):
                branch = advance(start_of(branches), k * branches.shape[1])
                blocks.work_out(
                    entries,
                    branch,
                    start_of(factor_angles),
                    start_of(terms),
                    start_of(cos),
                    start_of(sin),
                    count,
                )
            for row in range(count if lane_bits else 1):
                state = advance(start_of(out), (first + row if reading is None else row) * reals)
                for place in range(first_tile, end_tile):
                    if place & stage[at.SKIP]:
                        continue
                    corner = _spread(place, (reals // 2 - 1) & ~stage[at.TILE])
                    if number == 0:
                        _begin(tile, size, lane_bits, place)
                    elif lane_bits:
                        _gather(tile, state, corner, stage[at.TILE], stage[at.DEAD])
                    members = block_table[stage[at.FIRST_BLOCK] : stage[at.END_BLOCK]]
                    _sweep(tile, size, place * size, members, advance(entries, row), lane_bits)
                    if reading is not None and last:
                        _read(tile, size, lane_bits, first + row, count, reading)
                    elif lane_bits:
                        _scatter(tile, state, corner, stage[at.TILE], last, stream and whole)
                    elif last:
                        _deliver_rows(tile, state, count, reals, stream)
    fence()


@step
def _read(tile: Any, size: int, lane_bits: int, first: int, count: int, reading: Any) -> None:
    """Measure the tile, which holds the row `first`, or `count` rows in its lanes."""
    terms, picks, factors, spare, sums, out = reading
    if lane_bits:
        sums[: 2 * len(terms)] = 0
        piece = min(size, width(tile) * paulis.PIECE_VECTORS)
        paulis.add_pieces(tile, True, piece, 0, size, terms, start_of(spare), start_of(sums))
    else:
        paulis.of_rows(tile, size, count, terms, start_of(spare), start_of(sums))
    for row in range(1 if lane_bits else count):
        paulis.pick(advance(start_of(sums), 2 * row * len(terms)), picks, factors, start_of(out[first + row]))


@step
def _sweep(tile: Any, size: int, outer: int, members: Any, entries: Any, lane_bits: int) -> None:
    """Apply blocks to a tile. A run of blocks that flip only low qubits is taken a piece at a time."""
    scale, first = 2 * width(tile) >> lane_bits, 0
    piece = min(size, _PIECE_BYTES // (2 * WIDE_BYTES) << lane_bits)
    while first < len(members):
        end = first
        while end < len(members) and members[end, at.FLIP] < piece:
            end += 1
        length, end = (piece, end) if end > first + 1 else (size, first + 1)
        for start in range(0, size, length):
            for k in range(first, end):
                block = advance(start_of(members), k * members.shape[1])
                blocks.apply(advance(tile, start * scale), length, outer + start, block, entries, lane_bits)
        first = end


@step
def _spread(number: int, mask: int) -> int:
    """The low bits of a number, moved to the set bits of a mask."""
    spread = 0
    while number:
        spread |= (number & 1) * (mask & -mask)
        number, mask = number >> 1, mask & mask - 1
    return spread


@step
def _begin(tile: Any, size: int, lane_bits: int, place: int) -> None:
    """Fill the tile with its part of the state |0...0>. `place` is the tile's number."""
    w, zero = width(tile), splat(tile, 0.0)
    for k in range(size >> lane_bits):
        blocks.write(tile, 2 * w * k, (zero, zero))
    for lane in range(0 if place else w >> lane_bits):
        tile[lane] = 1


@step
def _gather(tile: Any, state: Any, corner: int, qubits: int, dead: int) -> None:
    """Copy a tile out of `state`.

    Where a dead qubit is 1 the state is not yet written, so the tile gets zeros.
    """
    w, zero, index = width(tile), splat(tile, 0.0), 0
    qubits &= -w
    while True:
        blocks.write(
            tile, 0, (zero, zero) if (corner | index) & dead else blocks.read(state, 2 * (corner | index))
        )
        tile, index = advance(tile, 2 * w), (index - qubits) & qubits
        if not index:
            return


@step
def _scatter(tile: Any, state: Any, corner: int, qubits: int, last: bool, stream: bool) -> None:
    w, index = width(tile), 0
    qubits &= -w
    while True:
        a, b = blocks.read(tile, 0)
        if last:
            a, b = interleaved(a, b)
        emit(state, 2 * (corner | index), a, stream and last)
        emit(state, 2 * (corner | index) + w, b, stream and last)
        tile, index = advance(tile, 2 * w), (index - qubits) & qubits
        if not index:
            return


@step
def _deliver_rows(tile: Any, out: Any, count: int, reals: int, stream: bool) -> None:
    """Transpose a tile whose lanes are rows, and write it to the first `count` rows of `out`."""
    w = width(tile)
    for k in range(0, reals, w):
        transpose(advance(tile, k * w))
    for row in range(count):
        for k in range(0, reals - w + 1, w):
            emit(out, row * reals + k, load(tile, (k + row) * w), stream)
        for k in range(reals if reals < w else 0):
            out[row * reals + k] = tile[row * w + k]
