"""Checks the arguments of the CUDA kernels, and launches them on this thread's current stream."""

import functools
from collections.abc import Collection, Mapping
from importlib import resources
from typing import Any

import numpy as np

from qdp.devices import Array, cuda
from qdp.errors import SpecError
from qdp.maps.recipes import XorPhases

DTYPES = ("complex64", "complex128", "float32", "float64")
#: An index within a row, counted in real numbers, has to fit 32 bits.
MAX_QUBITS = 30
BLOCK = 256
#: A block of the amplitude or the phase-circuit kernel holds 2^12 values, 16 in each thread.
_TILE_BITS = 12
_TILE = 1 << _TILE_BITS
#: The number of index bits that each pass of a Hadamard layer transforms, after the first pass.
_PASS_BITS = 8
#: For each input type, the sum of squares below which a row may have lost digits, and the factor by which
#: such a row is scaled up.
_TINY = {"float32": (2.0**-120, 2.0**100), "float64": (2.0**-900, 2.0**600)}
#: The factor for a row whose sum of squares overflowed.
_SHRINK = 2.0**-600


def amplitude(x: Array, out: Array, pad: float = 0.0) -> Array:
    """Write each row of `x`, filled up with `pad` and divided by its norm, into `out`. Returns the norms.

    This waits for the stream, since a row whose squares overflowed or underflowed has to be run again.
    """
    check_output(out)
    check_array("features", x, DTYPES if out.dtype.kind == "c" else _TINY)
    if x.ndim != 2 or len(x) != len(out) or x.shape[1] > out.shape[1]:
        raise SpecError(f"features: shape {x.shape} does not fit states of shape {out.shape}.")
    # The padding is real, so among the parts of complex numbers it takes every second place.
    padding = (pad, 2 if x.dtype.kind == "c" else 1) if pad and x.shape[1] < out.shape[1] else (0.0, 0)
    if x.dtype.kind == "c":
        x, out = x.view(_part(x)), out.view(_part(out))
    _check_aligned("features", x, x.itemsize)

    xp = cuda.xp()
    squares = _normalize(x, out, *padding)
    tiny, grow = _TINY["float64" if padding[0] else x.dtype.name]
    doubtful = (squares < tiny) | xp.isinf(squares)
    if not doubtful.any():
        return xp.sqrt(squares)
    # The boosts are powers of two, so that scaling rounds nothing.
    boosts = xp.ones(len(x), np.float64)
    boosts[squares < tiny] = grow
    boosts[xp.isinf(squares)] = _SHRINK
    return xp.sqrt(xp.where(doubtful, _normalize(x, out, *padding, boosts), squares)) / boosts


def product(factors: Array, out: Array) -> None:
    """Write the Kronecker product of each row's `factors` into `out`.

    `factors` has the shape (rows, qubits, 2) and the dtype of `out`.
    """
    check_output(out)
    qubits = _qubits(out)
    _check_parameters("factors", factors, out.dtype.name, (len(out), qubits, 2))
    per_thread = 2 << min(max(qubits - 6, 0), 3)
    _launch("product.cu", "product", out, out.size // per_thread, (factors, out, np.uint64(len(out))))


def turns(terms: Array, out: Array) -> Array:
    """Convert a PhaseCircuit's terms from radians to the integers that `phase_circuit` takes for `out`."""
    _check_parameters("terms", terms, "float64", (len(out), _term_count(out)))
    return _turns(terms, None, 1.0, out)


def xor_turns(x: Array, phases: XorPhases, out: Array) -> Array:
    """The same integers that `turns` returns, computed by one kernel straight from the features `x`."""
    check_array("features", x, ("float32", "float64"))
    _check_parameters("features", x, x.dtype.name, (len(out), _qubits(out)))
    # The counts are a few KiB at most. Unlike `cuda.to_device`, `asarray` does not wait for the stream.
    counts = cuda.xp().asarray(phases.counts)
    flags = {"REVERSE": phases.reverse, "REFLECTED": phases.reflected, "CENTRED": phases.centred}
    return _turns(x, counts, phases.scale, out, **flags)


def phase_circuit(turns: Array, out: Array, reps: int, final_hadamard: bool) -> None:
    """Write the states [H] (D H)^reps |0> into `out`.

    `turns` holds a PhaseCircuit's terms, as integers of `turn_bits(out)` bits.
    """
    check_output(out, ("complex64", "complex128"))
    n = _qubits(out)
    _check_parameters("terms", turns, f"int{turn_bits(out)}", (len(out), _term_count(out)))

    def sweep(*, load: bool, first: int, bits: int, rephase: bool = False) -> None:
        # The first layer of Hadamards is free: it makes all ones, and leaves only its factor.
        scale = _part(out).type(2.0 ** (-(bits + (0 if load else n)) / 2))
        flags = {"LOAD": load, "PHASE": first == 0, "FIRST": first, "BITS": bits, "REPHASE": rephase}
        arguments = (turns, out, np.uint64(out.size), scale)
        _launch("iqp.cu", "iqp_pass", out, -(-out.size // 16), arguments, **flags)

    layers = reps - 1 + final_hadamard
    # If a state fits in one tile, the pass of the last Hadamard layer also applies the closing D.
    fused = n <= _TILE_BITS and layers > 0 and not final_hadamard
    for layer in range(layers):
        sweep(load=layer > 0, first=0, bits=min(n, _TILE_BITS), rephase=fused and layer == layers - 1)
        for first in range(_TILE_BITS, n, _PASS_BITS):
            sweep(load=True, first=first, bits=min(_PASS_BITS, n - first))
    if not final_hadamard and not fused:
        sweep(load=layers > 0, first=0, bits=0)


def turn_bits(out: Array) -> int:
    """The width of the integers that hold the angles of states like `out`."""
    return 8 * _part(out).itemsize


def alignment(out: Array) -> int:
    """The alignment in bytes that `out` needs.

    The kernels store two amplitudes at once, in up to 16 bytes.
    """
    return min(16, 2 * int(out.itemsize))


def check_array(name: str, array: Array, dtypes: Collection[str]) -> None:
    """Raise a SpecError unless `array` is on the current GPU, not empty, C-contiguous and of one of `dtypes`.

    A kernel is handed a bare pointer, and would silently misread any other array.
    """
    if not isinstance(array, cuda.xp().ndarray):
        raise SpecError(f"{name}: expected an array on the GPU, not {type(array).__name__}.")
    if array.dtype.name not in dtypes:
        raise SpecError(f"{name}: expected {' or '.join(dtypes)}, not {array.dtype.name}.")
    if not array.size:
        raise SpecError(f"{name}: the batch is empty.")
    if not array.flags.c_contiguous:
        raise SpecError(f"{name}: expected a C-contiguous array.")
    if array.device.id != cuda.current_index():
        raise SpecError(f"{name}: expected cuda:{cuda.current_index()}, not cuda:{array.device.id}.")


def check_states(out: Array, dtypes: Collection[str] = DTYPES) -> int:
    """Check that `out` can hold a batch of states, and return their number of qubits."""
    check_array("out", out, dtypes)
    if out.ndim != 2 or out.shape[1].bit_count() != 1 or not 1 <= _qubits(out) <= MAX_QUBITS:
        raise SpecError(f"out: expected shape (rows, 2^n) with n from 1 to {MAX_QUBITS}, not {out.shape}.")
    return _qubits(out)


def check_output(out: Array, dtypes: Collection[str] = DTYPES) -> int:
    """Check that `out` can hold states and is aligned for a kernel's stores. Returns the number of qubits."""
    qubits = check_states(out, dtypes)
    _check_aligned("out", out, alignment(out))
    return qubits


def run(file: str, entry: str, threads: int, arguments: tuple[Any, ...], flags: Mapping[str, object]) -> None:
    """Launch at least `threads` threads of a kernel, which is compiled once for each set of `flags`."""
    defines = (
        f"-D{name}={int(value) if isinstance(value, bool) else value}" for name, value in flags.items()
    )
    variant = _source(file), entry, ("--std=c++17", *defines)
    with cuda.compile_once(variant):
        cuda.kernel(*variant)((-(-threads // BLOCK),), (BLOCK,), arguments)


def pairwise_sum(parts: Array) -> Array:
    """The sum along the second axis, whose length is a power of two.

    CuPy's sum() picks its order from the array's shape, so a row's last bits would depend on its batch.
    """
    while half := parts.shape[1] // 2:
        parts = parts[:, :half] + parts[:, half:]
    return parts[:, 0]


def _normalize(x: Array, out: Array, pad: float, pad_step: int, boosts: Array | None = None) -> Array:
    """Write the normalised states, and return each row's sum of squares.

    With `boosts`, each row is first multiplied by its boost, and a row whose boost is 1 is skipped.
    """
    rows, size = out.shape
    kind = "double" if x.itemsize == 8 else "float"
    flags: dict[str, int | str] = {"INPUT": kind, "RESCALE": boosts is not None, "PAD_STEP": pad_step}

    def sweep(stage: str, squares: Array) -> Array:
        arguments = (x, out, squares, np.uint64(rows), np.uint32(x.shape[1]), boosts, np.float64(pad))
        _launch("amplitude.cu", "amplitude", out, out.size // min(size, 16), arguments, STAGE=stage, **flags)
        return squares

    if size <= _TILE:
        return sweep("WHOLE", cuda.xp().empty(rows, np.float64))
    return sweep("SCALE", pairwise_sum(sweep("MEASURE", cuda.xp().empty((rows, size // _TILE), np.float64))))


def _turns(x: Array, counts: Array | None, scale: float, out: Array, **flags: bool) -> Array:
    made = cuda.xp().empty((len(out), _term_count(out)), f"int{turn_bits(out)}")
    arguments = (x, counts, np.float64(scale), made, np.uint64(made.size))
    kind = "double" if x.itemsize == 8 else "float"
    _launch("turns.cu", "make_turns", out, made.size, arguments, INPUT=kind, XOR=counts is not None, **flags)
    return made


def _launch(
    file: str, entry: str, out: Array, threads: int, arguments: tuple[Any, ...], **flags: int | str
) -> None:
    flags = {"N": _qubits(out), "DOUBLE": _part(out).itemsize == 8, "REAL": out.dtype.kind == "f", **flags}
    run(file, entry, threads, arguments, flags)


@functools.cache
def _source(file: str) -> str:
    folder = resources.files("qdp.engines.cuda") / "kernels"
    return "".join((folder / name).read_text("utf-8") for name in ("types.cuh", file))


def _check_parameters(name: str, array: Array, dtype: str, shape: tuple[int, ...]) -> None:
    check_array(name, array, (dtype,))
    _check_aligned(name, array, array.itemsize)
    if array.shape != shape:
        raise SpecError(f"{name}: expected shape {shape}, not {array.shape}.")


def _check_aligned(name: str, array: Array, boundary: int) -> None:
    if array.data.ptr % boundary:
        raise SpecError(f"{name}: expected an address that is a multiple of {boundary}.")


def _qubits(out: Array) -> int:
    return int(out.shape[1]).bit_length() - 1


def _term_count(out: Array) -> int:
    return 1 + _qubits(out) * (_qubits(out) + 1) // 2


def _part(array: Array) -> np.dtype[Any]:
    """The type of an element's real part."""
    return np.dtype(np.finfo(array.dtype).dtype)
