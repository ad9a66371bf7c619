"""The CPU engine's own seams: vector tails, tiles, blocks, chunks, threads and streaming stores."""

import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from qdp.engines.cpu import CpuEngine
from qdp.engines.cpu.trigonometry import cos_sin
from qdp.engines.threads import Threads
from qdp.spec.encoding import Encoding
from tests import reference
from tests.rig.jobs import ROOT
from tests.rig.recipes import recipe

TOLERANCE = {"complex64": 2e-6, "float32": 2e-6, "complex128": 1e-12, "float64": 1e-12}
#: Between them, every recipe with real and complex factors, and with and without the last Hadamard.
KINDS = ["amplitude", "angle", "qiskit-z", "iqp", "qiskit-zz"]


def features(method, rows, qubits):
    width = {"amplitude": (3 << qubits) // 4, "iqp": qubits * (qubits + 1) // 2}.get(method, qubits)
    return np.random.default_rng(qubits).uniform(0, 3, (rows, width)).astype(np.float32)


def encode(x, method, qubits, dtype="complex64", threads=1, offset=0):
    """The states, made `offset` items into a buffer whose margins must stay untouched."""
    buffer = np.full((len(x) << qubits) + 16 + offset, np.nan, dtype)
    out = buffer[8 + offset : -8].reshape(len(x), -1)
    CpuEngine(threads).encode(x, recipe(method, qubits), out)
    assert np.isnan(buffer[: 8 + offset]).all()
    assert np.isnan(buffer[-8:]).all()
    return out


@pytest.mark.parametrize("qubits", [*range(1, 15), 17, 18])
@pytest.mark.parametrize("method", KINDS)
def test_every_size_and_type_matches_the_reference(method, qubits):
    x, encoding = features(method, 3 if qubits < 15 else 1, qubits), Encoding(method=method)
    expected = reference.states(x, encoding, qubits)
    for dtype, tolerance in TOLERANCE.items():
        if not encoding.dtype_fault(dtype):
            assert np.linalg.norm(encode(x, method, qubits, dtype) - expected, axis=1).max() < tolerance


def test_a_transform_of_several_passes_matches_the_product_state():
    x = features("iqp-z", 1, 22)
    no_pairs = np.pad(x, ((0, 0), (0, 22 * 21 // 2)))
    assert np.abs(encode(no_pairs, "iqp", 22, threads=2) - encode(x, "iqp-z", 22)).max() < 2e-7


@pytest.mark.parametrize(("qubits", "rows"), [(1, 200_001), (3, 30_001), (10, 1101), (16, 17), (21, 2)])
@pytest.mark.parametrize("method", KINDS)
def test_bits_do_not_depend_on_batch_threads_or_alignment(method, qubits, rows):
    x = features(method, rows, qubits)
    whole = encode(x, method, qubits).view(np.uint64)
    assert np.array_equal(encode(x, method, qubits, threads=3).view(np.uint64), whole)
    assert np.array_equal(encode(x[1:], method, qubits, offset=1).view(np.uint64), whole[1:])
    for row in (0, rows // 2, rows - 1):
        assert np.array_equal(encode(x[row : row + 1], method, qubits).view(np.uint64)[0], whole[row])


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_amplitude_pads_every_width(dtype):
    for width in range(1, 33):
        x = features("amplitude", 3, 6)[:, :width].copy()
        qubits = max(1, (width - 1).bit_length())
        for n in (qubits, qubits + 2):
            expected = reference.states(x, Encoding(method="amplitude"), n)
            np.testing.assert_allclose(encode(x, "amplitude", n, dtype), expected, atol=TOLERANCE[dtype])


@pytest.mark.parametrize("qubits", [5, 21])
@pytest.mark.parametrize(
    ("dtype", "size"),
    [
        *(("float64", size) for size in (1e200, 1e-200, 1e300, 1e-155, 5e-324)),
        *(("float32", size) for size in (3e38, 1e-45)),
        ("complex64", 1e30j),
        ("complex128", 1e-200 + 1e-200j),
    ],
)
def test_amplitude_takes_rows_of_any_size(dtype, size, qubits):
    width = (1 << qubits) - 3
    x, out = np.full((1, width), size, dtype), np.empty((1, 1 << qubits), np.complex128)
    value = complex(x[0, 0])
    norms = CpuEngine(2).encode(x, recipe("amplitude", qubits), out)
    np.testing.assert_allclose(norms, abs(value) * width**0.5, rtol=1e-11, atol=5e-324)
    np.testing.assert_allclose(out[0, :width], value / abs(value) / width**0.5, rtol=1e-11)
    assert not out[0, width:].any()


@pytest.mark.parametrize("qubits", [5, 21])
def test_a_bad_amplitude_row_shows_in_its_norm(qubits):
    x = np.zeros((4, 1 << qubits), np.float32)
    x[1:, -1] = np.nan, np.inf, 2
    norms = CpuEngine(1).encode(x, recipe("amplitude", qubits), np.empty_like(x))
    np.testing.assert_array_equal(norms, [0, np.nan, np.inf, 2])


def test_cos_sin_agree_with_numpy_at_every_size():
    rng = np.random.default_rng(0)
    sizes = 10.0 ** np.concatenate([rng.uniform(-3, 8, 20_000), rng.uniform(-300, 300, 1000)])
    angles = np.concatenate([sizes, -sizes, np.arange(-99, 99) * np.pi / 4])
    np.testing.assert_allclose(cos_sin(angles), [np.cos(angles), np.sin(angles)], rtol=0, atol=4e-16)


@pytest.mark.parametrize("method", ["qiskit-z", "qiskit-zz"])
def test_many_small_states_need_little_memory(method):
    x, out = features(method, 500_000, 2), np.empty((500_000, 4), np.complex64)
    engine, made = CpuEngine(1), recipe(method, 2)
    engine.encode(x[:1], made, out[:1])
    tracemalloc.start()
    engine.encode(x, made, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < engine.lane_memory(0)


def test_lanes_fill_their_buffers_at_the_same_time():
    engine, x = CpuEngine(2), features("iqp", 4 * 300, 10)

    def fill(part):
        lane = engine.lane(len(part) << 13)
        assert lane.buffer.ctypes.data % 64 == 0
        out = lane.buffer.view(np.complex64).reshape(len(part), -1)
        lane.encode(part, recipe("iqp", 10), out)
        return out

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(np.concatenate(list(pool.map(fill, np.split(x, 4)))), encode(x, "iqp", 10))


def test_every_thread_takes_work():
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(Threads(3).spans(lambda start, stop: barrier.wait(), 3, 1)) == [0, 1, 2]


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_threads_work_in_a_forked_child():
    threads = Threads(2)
    assert threads.spans(max, 5, 2) == [2, 4, 5]
    child = multiprocessing.get_context("fork").Process(target=threads.spans, args=(max, 5, 2), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_kernels_run_with_no_cache_folder_and_no_vector_extensions(tmp_path):
    (tmp_path / "file").touch()
    settings = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CPU_NAME": "generic",
    }
    script = (
        f"import numpy, qdp; numpy.save({str(tmp_path / 'state')!r}, qdp.encode([1, 2, 3, 4], 'qiskit-zz'))"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
    expected = reference.states([[1, 2, 3, 4]], Encoding(method="qiskit-zz"), 4)[0]
    np.testing.assert_allclose(np.load(tmp_path / "state.npy"), expected, atol=2e-6)


#: Compiles for the width of vector that this processor does not have. LLVM splits a vector that is too wide.
OTHER_WIDTH = """
import numpy as np, qdp
from qdp.engines.cpu import wide
from qdp.spec.encoding import Encoding
from tests import reference
wide.WIDE_BYTES, wide._PERMUTE = 96 - wide.WIDE_BYTES, ""
for qubits in (1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 15, 18):
    x = np.random.default_rng(qubits).uniform(0, 3, (2, qubits))
    expected = reference.states(x, Encoding(method="qiskit-zz", reps=3), qubits)
    for dtype, error in (("complex64", 2e-6), ("complex128", 1e-12)):
        states = qdp.encode(x, "qiskit-zz", reps=3, dtype=dtype)
        np.testing.assert_allclose(states, expected, atol=error, rtol=0, err_msg=f"{qubits} {dtype}")
"""


def test_phase_circuits_are_right_with_vectors_of_the_other_width(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", OTHER_WIDTH], env=os.environ | settings, cwd=ROOT, check=True)
