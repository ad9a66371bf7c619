"""The variants of the CUDA kernels that the launch code asks for."""

import mmap

import numpy as np

from qdp import Circuit
from qdp.circuits.readout import Readout
from qdp.engines.cuda import CudaEngine, readout
from tests.circuits.reference import random_sequence
from tests.rig.recipes import recipe

#: What CuPy adds to a kernel's own options.
CUPY_OPTIONS = ["-ftz=true", "--device-as-default-execution-space"]

CASES = [
    ("amplitude", {}, "float32", "complex64"),
    ("amplitude", {}, "float64", "complex128"),
    ("amplitude", {}, "float64", "float32"),
    ("amplitude", {}, "complex64", "complex128"),
    *(("angle", {}, "float64", dtype) for dtype in ("complex64", "complex128", "float32", "float64")),
    ("iqp", {}, "float64", "complex128"),
    ("qiskit-zz", {"reps": 3}, "float64", "complex64"),
    ("pennylane-iqp", {}, "float64", "complex128"),
]


def untouched(cupy, width, dtype):
    """One row of zeros that takes address space but no memory."""
    pages = mmap.mmap(-1, width * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE, mmap.PROT_READ)
    return cupy.ndarray(np.frombuffer(pages, dtype).reshape(1, width), cupy.cuda.Device())


def asked_for(emulator, monkeypatch, qubits):
    """For each kernel's name, its source by its options."""
    asked = {}

    def record(kernel, grid, block, arguments):
        assert 0 < grid[0] < 1 << 31
        asked.setdefault(kernel.name, {})[kernel.options] = kernel.code
        if kernel.name == "amplitude":
            arguments[2].fill(0)  # A sum of zero brings on the rescaling variants.

    monkeypatch.setattr(emulator.RawKernel, "__call__", record)
    for method, options, kind, dtype in CASES:
        width = {"amplitude": 1 << qubits, "iqp": qubits * (qubits + 1) // 2}.get(method, qubits)
        x, out = untouched(emulator, width, kind), untouched(emulator, 1 << qubits, dtype)
        CudaEngine().encode(x, recipe(method, qubits, **options), out)
    circuit = Circuit(random_sequence(0, qubits, 20))
    for kind, dtype in (("float32", "complex64"), ("float64", "complex128")):
        x, out = untouched(emulator, circuit.features, kind), untouched(emulator, 1 << qubits, dtype)
        CudaEngine().encode(x, circuit.recipe, out)
        readout.values(out, Readout((((0, "X"),),)))

    return asked
