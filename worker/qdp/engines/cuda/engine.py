"""The engine that makes states on one GPU. It works in chunks of rows, to keep its temporary arrays small."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.cones import Cones
from qdp.devices import Array, Gpu, cuda
from qdp.engines import cones
from qdp.engines.cuda import circuit, launch, readout
from qdp.errors import SpecError
from qdp.maps.recipes import Amplitude, ArrayMath, Gates, Product, Recipe, WholeState

#: Bytes of temporary arrays that one call holds at a time, unless a single row needs more.
SCRATCH = 128 << 20


class CudaEngine:
    """The engine on GPU `index`, or on the current GPU. `encode` queues its work on the current CuPy stream."""

    #: `measure` holds one chunk of states, and one chunk of the angles of light cones.
    measuring_memory = 2 * SCRATCH

    def __init__(self, index: int | None = None) -> None:
        self.device = Gpu(cuda.current_gpu() if index is None else index)
        with self.device.use():
            self.description = f"{self.device} ({cuda.name(self.device.index)})"

    def encode(self, x: Array, recipe: Recipe, out: Array) -> Array | None:
        with self.device.use():
            # A kernel's own arguments are checked again as it is launched.
            launch.check_array("features", x, launch.DTYPES[0 if isinstance(recipe, Amplitude) else 2 :])
            qubits = launch.check_states(out)
            if x.ndim != 2 or len(x) != len(out):
                raise SpecError(f"features: shape {x.shape} does not fit states of shape {out.shape}.")
            # CuPy builds other kernels for a single row, whose arrays have fewer dimensions.
            with cuda.compile_once((recipe.name, qubits, x.dtype, out.dtype, len(x) == 1)):
                return _encode_in_chunks(x, recipe, out)

    def measure(self, x: Array, what: WholeState | Cones, out: Array) -> None:
        with self.device.use():
            launch.check_array("out", out, ("float32", "float64"))
            with cuda.compile_once(("measure", type(what).__name__, x.dtype, out.dtype, len(x) == 1)):
                if isinstance(what, WholeState):
                    self._measure_states(x, what, out)
                    return
                launch.check_array("features", x, ("float32", "float64"))
                for rows in _chunks(len(x), cones.row_bytes(what)):
                    angles, _, _ = circuit.angles(what.angles, x[rows])
                    cones.measure(what, angles, self._measure_states, out[rows], cuda.xp())

    def _measure_states(self, x: Array, what: WholeState, out: Array) -> None:
        size, dtype = 1 << what.qubits, np.result_type(out.dtype, np.complex64)
        for rows in _chunks(len(x), size * dtype.itemsize + readout.row_bytes(what.readout, what.qubits)):
            states = cuda.xp().empty((len(x[rows]), size), dtype)
            self.encode(x[rows], what.recipe, states)
            out[rows] = readout.values(states, what.readout)
            del states  # Back to the pool before the next chunk takes its own.

    def lane_memory(self, size: int) -> int:
        # The terms are the states, the features (twice as large when float64 becomes float32), the norms and
        # the temporary arrays.
        return size + 2 * size + min(size, SCRATCH) + SCRATCH

    def lane(self, size: int) -> "CudaLane":
        return CudaLane(self, size)


class CudaLane:
    """A lane with its own stream, device buffer and pinned buffer.

    One lane's copies can then overlap another lane's kernels.
    """

    def __init__(self, engine: CudaEngine, size: int) -> None:
        self._engine = engine
        with engine.device.use():
            self._stream = cuda.new_stream()
            with self._stream:
                self._states = cuda.xp().empty(size, np.uint8)
            self.buffer = cuda.pinned_bytes(size)

    def encode(self, x: NDArray[Any], recipe: Recipe, out: NDArray[Any]) -> NDArray[np.float64] | None:
        if not (out.flags.c_contiguous and np.may_share_memory(out, self.buffer)):
            raise SpecError("out: expected a C-contiguous view of the lane's buffer.")
        if len(x) != len(out):
            raise SpecError(f"out: expected {len(x)} rows, not {len(out)}.")
        norms = np.empty(len(x)) if isinstance(recipe, Amplitude) else None
        # The current device and stream belong to the thread, and a lane may pass from one thread to another.
        with self._engine.device.use(), self._stream:
            states = self._states[: out.nbytes].view(out.dtype).reshape(out.shape)
            for rows in _chunks(len(x), x.nbytes // len(x) + 8):
                chunk_norms = self._engine.encode(cuda.to_device(x[rows]), recipe, states[rows])
                if norms is not None:
                    norms[rows] = cuda.to_host(chunk_norms)
            states.get(out=out, stream=self._stream, blocking=False)
            self._stream.synchronize()
        return norms

    def measure(self, x: NDArray[Any], what: WholeState | Cones, out: NDArray[Any]) -> None:
        with self._engine.device.use(), self._stream:
            values = self._states[: out.nbytes].view(out.dtype).reshape(out.shape)
            self._engine.measure(cuda.to_device(x), what, values)
            values.get(out=out, stream=self._stream, blocking=False)
            self._stream.synchronize()


def _encode_in_chunks(x: Array, recipe: Recipe, out: Array) -> Array | None:
    xp = cuda.xp()
    norms = xp.empty(len(x), np.float64) if isinstance(recipe, Amplitude) else None
    aligned = out.data.ptr % launch.alignment(out) == 0
    # The amplitude recipe needs a sum for each tile of 4,096 values, the partial sums of those, and a few
    # numbers for the row. The other recipes need their parameters, and a converted copy for the kernel.
    scratch = 2 * recipe.row_bytes if norms is None else 64 + out.shape[1] // 128
    scratch += circuit.ROW_BYTES if isinstance(recipe, Gates) else 0
    row_bytes = scratch + (0 if aligned else out.nbytes // len(out))
    for rows in _chunks(len(x), row_bytes):
        states = out[rows] if aligned else xp.empty(out[rows].shape, out.dtype)
        chunk_norms = _make_states(x[rows], recipe, states)
        if norms is not None:
            norms[rows] = chunk_norms
        if not aligned:
            # As bytes, since `out` may not be aligned even for one amplitude.
            out[rows].view(np.uint8)[...] = states.view(np.uint8)
        del states  # Back to the pool before the next chunk takes its own.
    return norms


def _make_states(x: Array, recipe: Recipe, out: Array) -> Array | None:
    xp = cuda.xp()
    math = ArrayMath(xp, lambda angles: (xp.cos(angles), xp.sin(angles)))
    if isinstance(recipe, Amplitude):
        return launch.amplitude(x, out, recipe.pad)
    if isinstance(recipe, Gates):
        circuit.write(recipe.program, x, out)
    elif isinstance(recipe, Product):
        if (factors := recipe.factors(x, math)).dtype.kind == "c" and out.dtype.kind != "c":
            raise SpecError(f"out: {recipe.name} states are complex, so {out.dtype.name} cannot hold them.")
        launch.product(xp.ascontiguousarray(factors, dtype=out.dtype), out)
    else:
        # Where one kernel can make the terms, `recipe.terms` would launch several for each qubit.
        xor = recipe.xor
        turns = launch.xor_turns(x, xor, out) if xor else launch.turns(recipe.terms(x, math), out)
        launch.phase_circuit(turns, out, recipe.reps, recipe.final_hadamard)
    return None


def _chunks(rows: int, row_bytes: int) -> Iterator[slice]:
    step = max(1, SCRATCH // row_bytes)
    return (slice(start, start + step) for start in range(0, rows, step))
