"""The CPU engine cuts a batch into chunks, works out their parameters, and calls the recipe's kernel."""

import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp import machine
from qdp.circuits.cones import Cones
from qdp.devices import CPU
from qdp.engines import cones
from qdp.engines.cpu import amplitude, circuit, phase_circuit, product, readout
from qdp.engines.cpu.simd import aligned_empty
from qdp.engines.cpu.trigonometry import cos_sin
from qdp.engines.threads import THIS_THREAD, Threads
from qdp.maps.recipes import Amplitude, ArrayMath, Gates, PhaseCircuit, Product, Recipe, WholeState

#: A chunk's recipe stays in the cache, and its states take long enough to hide the cost of a Python call.
_RECIPE_BYTES = 2 << 20
_CHUNK_BYTES = 32 << 20
#: Less output than this is not worth waking a thread for.
_TASK_BYTES = 512 << 10
#: From this size one state is worth sharing among threads.
_SHARED_STATE_BYTES = 16 << 20
#: From this size an output would not stay in the cache, so it is written past it.
_STREAM_BYTES = 8 << 20
#: A thread needs this much for a chunk's recipe and the largest scratch state.
_THREAD_BYTES = 5 << 20
#: States that are only measured are made this many bytes at a time, so that they stay in the second cache.
_MEASURED_BYTES = 1 << 20
#: A chunk that is measured has at most this many bytes of features, or of its light cones' angles and values.
_FEATURE_BYTES = 8 << 20
_MATH = ArrayMath(np, cos_sin)


class CpuEngine:
    """Makes states on `threads` cores. By default it takes all that this process may use."""

    device, measuring_memory = CPU, 4 * _FEATURE_BYTES

    def __init__(self, threads: int | None = None) -> None:
        self._threads = Threads(threads or machine.usable_cores())
        self.description = f"cpu ({self._threads.count} thread{'s' * (self._threads.count > 1)})"

    def encode(self, x: NDArray[Any], recipe: Recipe, out: NDArray[Any]) -> NDArray[np.float64] | None:
        state_bytes = out[0].nbytes
        # A state of a few amplitudes has no whole cache lines to stream.
        stream = out.nbytes >= _STREAM_BYTES and state_bytes >= 256 and out.ctypes.data % 16 == 0
        if isinstance(recipe, Gates):
            circuit.write(recipe.program, x, out, self._threads, stream)
            return None
        few_and_large = state_bytes >= _SHARED_STATE_BYTES and len(x) < 8 * self._threads.count
        across, within = (THIS_THREAD, self._threads) if few_and_large else (self._threads, THIS_THREAD)
        norms = np.empty(len(x)) if isinstance(recipe, Amplitude) else None

        def chunk(start: int, stop: int) -> None:
            rows, states = x[start:stop], out[start:stop]
            if isinstance(recipe, Product):
                product.write(recipe.factors(rows, _MATH), states, within, stream)
            elif isinstance(recipe, PhaseCircuit):
                phase_circuit.write(recipe, recipe.terms(rows, _MATH), states, within, stream)
            elif norms is not None and isinstance(recipe, Amplitude):
                norms[start:stop] = amplitude.write(rows, states, within, stream, recipe.pad)

        share = out.nbytes if across.count == 1 else max(_TASK_BYTES, out.nbytes // (4 * across.count))
        rows = min(min(share, _CHUNK_BYTES) // state_bytes, _RECIPE_BYTES // (recipe.row_bytes + 8))
        across.spans(chunk, len(x), max(1, rows))
        return norms

    def measure(self, x: NDArray[Any], what: WholeState | Cones, out: NDArray[Any]) -> None:
        """Each thread takes its own rows, unless a state is so large that the threads should share one."""
        is_shared = cones.widest(what) >= readout.SHARED_QUBITS
        across, engine = (THIS_THREAD, self) if is_shared else (self._threads, _ONE_THREAD)

        def task(start: int, stop: int) -> None:
            if isinstance(what, Cones):
                angles = what.angles.values(x[start:stop])
                cones.measure(what, angles, engine._measure_states, out[start:stop], np)
            else:
                engine._measure_states(x[start:stop], what, out[start:stop])

        row_bytes = cones.row_bytes(what) if isinstance(what, Cones) else 8 * x.shape[1] + 1
        least = max(1, _TASK_BYTES // (8 * cones.amplitudes(what)))
        share = len(x) if across.count == 1 else max(least, len(x) // (4 * across.count))
        across.spans(task, len(x), max(1, min(share, 1024 * least, _FEATURE_BYTES // row_bytes)))

    def _measure_states(self, x: NDArray[Any], what: WholeState, out: NDArray[Any]) -> None:
        if isinstance(what.recipe, Gates) and circuit.can_measure(what.qubits, what.readout, out.dtype):
            circuit.measure(what.recipe.program, x, what.readout, out)
            return
        size, dtype = 1 << what.qubits, np.result_type(out.dtype, np.complex64)
        row_bytes = size * dtype.itemsize + 16 * len(what.readout.sums.terms)
        step = min(len(x), 1 << (_MEASURED_BYTES // row_bytes or 1).bit_length() - 1)
        states = aligned_empty(step * size, dtype).reshape(step, size)
        reader = readout.Reader(what.readout, states, self._threads)
        for start in range(0, len(x), step):
            self.encode(rows := x[start : start + step], what.recipe, states[: len(rows)])
            reader.write(out[start : start + step])

    def lane_memory(self, size: int) -> int:
        return size + _THREAD_BYTES

    def lane(self, size: int) -> "CpuLane":
        # A disk reads straight from a buffer that starts on a page.
        return CpuLane(self, aligned_empty(size, np.uint8, mmap.PAGESIZE))


@dataclass(eq=False)
class CpuLane:
    """Kernels write straight into the buffer, on the engine's threads."""

    engine: CpuEngine
    buffer: NDArray[np.uint8]

    def encode(self, x: NDArray[Any], recipe: Recipe, out: NDArray[Any]) -> NDArray[np.float64] | None:
        return self.engine.encode(x, recipe, out)

    def measure(self, x: NDArray[Any], what: WholeState | Cones, out: NDArray[Any]) -> None:
        self.engine.measure(x, what, out)


_ONE_THREAD = CpuEngine(1)
