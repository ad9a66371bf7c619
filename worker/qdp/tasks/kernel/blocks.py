"""Computing any tile of a kernel matrix from blocks of rows, which are kept for the tiles to come."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from qdp import machine
from qdp.bad_rows import bad_rows_error
from qdp.devices import CPU, Device
from qdp.engines.cpu.matrices import settle
from qdp.engines.cpu.shots import draw_fidelities
from qdp.engines.threads import Threads, one_blas_thread
from qdp.errors import CapacityError, InputError, printable
from qdp.format.plan import Simulation
from qdp.format.tiles import Tile, bands_of, tiles_of
from qdp.results.pairs.base import Held, RefusedRowsError, Values
from qdp.results.states import States
from qdp.spec.kernel import Kernel
from qdp.spec.measure import Simulator
from qdp.spec.quantity import rough_size
from qdp.tasks.kernel import way
from qdp.tasks.kernel.sides import Side

#: The bytes that the cached blocks may take in host memory. Two blocks are held even if they exceed this.
HOST_BLOCKS_BYTES = 384 << 20
MOST_BLOCK_BYTES = 8 << 30
#: The rows that a thread finishes at a time.
_STRIP = 64


class Comparison:
    """Computes the tiles of one matrix, one at a time and on all its threads. Any thread may call `fill`."""

    def __init__(
        self,
        kernel: Kernel,
        simulator: Simulator,
        simulation: Simulation,
        sides: tuple[Side, Side | None],
        device: Device,
        threads: Threads,
        memory: int | None = None,
    ) -> None:
        """`memory` is the bytes of host memory to plan with, which by default is all that is free."""
        self._kernel, self._threads, self._is_dense = kernel, threads, simulation.way == "state"
        self._rows, self._columns, self._is_square = sides[0], sides[1] or sides[0], not sides[1]
        self._comparer = way.comparer_for(kernel, simulator, simulation, self._rows, self._columns)
        self._device = CPU if self._comparer.is_on_cpu else device
        self._inherited = way.inherited_truncation(kernel, self._rows, self._columns)
        memory = machine.available_memory() if memory is None else memory
        on_gpu = self._device.free_memory() if self._device.kind == "cuda" else None
        free, row_bytes = min(memory, on_gpu or memory), max(1, simulation.memory)
        # Two blocks are held, while a third is read and converted.
        if 4 * row_bytes > free:
            raise CapacityError(
                f"Comparing these states needs {rough_size(4 * row_bytes)}, and {rough_size(free)} is free."
            )
        self._block_rows = max(1, min(free // 8, MOST_BLOCK_BYTES) // row_bytes)
        self._budget = on_gpu // 2 if on_gpu else min(HOST_BLOCKS_BYTES, free // 4)
        self._held: OrderedDict[tuple[int, range], Held] = OrderedDict()
        self._turn = threading.Lock()

    def fill(
        self, tile: Tile, out: Values, mirror: Values | None, check_running: Callable[[], None] = lambda: None
    ) -> float:
        """Write a tile's values to `out`, and their transpose to `mirror` if the tile is mirrored.

        Returns the bound on the error that truncation has caused in them.
        """
        down, across = (bands_of(band, -(-len(band) // self._block_rows)) for band in tile[:2])
        is_diagonal, truncation = self._is_square and not tile.is_mirrored, 0.0
        with self._turn, self._device.use(), one_blas_thread():
            for rows, columns, _ in tiles_of(down, None if is_diagonal else across):
                check_running()
                left, right = self._block(self._rows, rows), self._block(self._columns, columns)
                values = out[_within(tile.rows, rows), _within(tile.columns, columns)]
                self._comparer.compare(left, right, values, self._device, self._threads)
                truncation = max(truncation, left.truncation + right.truncation)
                del left, right  # Or they would stay in memory while the next are made.
            self._finish(tile, out, out if is_diagonal else out[:0] if mirror is None else mirror)
        return truncation + self._inherited

    def _finish(self, tile: Tile, values: Values, mirror: Values) -> None:
        """Draw the shots, if any, cap the values that rounding has left above 1, and fill the mirror.

        A symmetric matrix becomes exactly symmetric, with a diagonal of 1.
        """
        shots, seed, column = self._kernel.shots, self._kernel.seed, tile.columns.start

        def task(start: int, stop: int) -> None:
            if shots:
                draw_fidelities(values[start:stop], shots, seed, tile.rows[start], column, self._is_square)
            settle(values, mirror, start, stop, mirror is values)

        self._threads.spans(task, len(values), _STRIP)

    def _block(self, side: Side, rows: range) -> Held:
        """Return a block of a side's rows, from the cache if it is there.

        The blocks that were used longest ago make room for a new one, but the most recent block always stays.
        """
        if (key := (id(side), rows)) not in self._held:
            sizes = [block.nbytes for block in self._held.values()]
            while len(sizes) > 1 and sum(sizes) + max(sizes) > self._budget:
                self._held.popitem(last=False)
                del sizes[0]
            self._held[key] = self._new_block(side, rows)
        self._held.move_to_end(key)
        return self._held[key]

    def _new_block(self, side: Side, rows: range) -> Held:
        stored: Any = side.read(rows)
        if self._is_dense and side.holds == "features" and side.feature_map:
            real = np.float64 if self._kernel.precision == "double" else np.float32
            dtype = np.dtype(real) if side.is_real else np.result_type(real, np.complex64)
            stored = States(side.feature_map, dtype.name).compute(self._device.put(stored), self._device)
        try:
            held: Held = self._comparer.hold(stored, self._device, self._threads)
        except RefusedRowsError as error:
            first = min(error.bad)
            raise InputError(
                f"{printable(side.name)}: {bad_rows_error({rows[first]: error.bad[first]})}"
            ) from None
        return held


def _within(band: range, block: range) -> slice:
    return slice(block.start - band.start, block.stop - band.start)
