"""`qdp doctor`: try each engine against results known in closed form, and a store with real writes."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qdp import software
from qdp.circuits.readout import Readout
from qdp.cli import terminal
from qdp.devices import CPU, Device, DeviceChoice, Gpu, cuda
from qdp.engines import open_engine
from qdp.engines.base import Lane
from qdp.errors import DeviceError, QdpError, counted
from qdp.format import store_check
from qdp.format.npy import HEADER_SIZE
from qdp.format.writer import LEAST_BUFFER
from qdp.maps import Circuit, FeatureMap, feature_map
from qdp.maps.recipes import WholeState
from qdp.spec.encoding import Encoding
from qdp.spec.uri import S3
from qdp.storage import open_store
from qdp.storage.places import check_output

_TOLERANCE = (("complex64", 2e-6), ("complex128", 1e-12))
_GHZ = """include "stdgates.inc"; input array[float, 2] x; qubit[13] q;
ry(x[0]) q[0]; for int i in [0:11] { cx q[i], q[i + 1]; } p(x[1]) q[12];"""


class _Known(NamedTuple):
    name: str
    #: Fills an array of one row with the engine's result.
    compute: Callable[[NDArray[Any]], object]
    expected: NDArray[Any]


def examine(choice: DeviceChoice, store: str | None) -> None:
    terminal.table({"qdp": f"{software.version()}, commit {software.commit() or 'unknown'}"})
    terminal.table({"ray": _installed("ray") or "not installed; --ray needs the `ray` extra"})
    checks: dict[str, Callable[[], str]] = {}
    if choice != "cuda":
        checks["cpu"] = functools.partial(_try_engine, CPU)
    if choice != "cpu":
        checks["cuda"] = functools.partial(_try_gpus, required=choice == "cuda")
    if store:
        checks["store"] = functools.partial(_try_store, store)
    failed = []
    for name, check in checks.items():
        try:
            terminal.table({name: check()})
        except QdpError as error:
            terminal.table({name: f"FAILED: {error}"})
            failed.append(name)
    if failed:
        raise QdpError(f"{counted(len(failed), 'check')} failed: {', '.join(failed)}.")


def _installed(package: str) -> str | None:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def _try_gpus(required: bool) -> str:
    try:
        count = cuda.device_count()
    except DeviceError as error:
        if required:
            raise
        return f"not present: {error}"
    return "; ".join(_try_engine(Gpu(index)) for index in range(count))


def _try_engine(device: Device) -> str:
    engine = open_engine(device)
    lane, worst = engine.lane(16 << 13), 0.0
    for (name, compute, expected), (dtype, tolerance) in itertools.product(_known_results(lane), _TOLERANCE):
        kind = dtype if np.iscomplexobj(expected) else np.finfo(dtype).dtype.name
        out = lane.buffer.view(kind)[: len(expected)].reshape(1, -1)
        out[:] = np.nan
        compute(out)
        error = float(np.abs(out[0] - expected).max())
        if not error <= tolerance:
            raise DeviceError(f"{engine.description}: a {kind} {name} is off by {error:.1e}.")
        worst = max(worst, error)
    return f"ok: {engine.description}, largest error {worst:.0e}"


def _known_results(lane: Lane) -> Iterator[_Known]:
    """Yield a state for each kind of recipe, and then the expectations of a circuit.

    A state of 13 qubits is large enough to take several passes on a GPU.
    """

    def known_state(made: FeatureMap, features: ArrayLike, state: ArrayLike) -> _Known:
        compute = functools.partial(lane.encode, np.array([features], np.float64), made.recipe)
        return _Known(f"{made.name} state", compute, np.asarray(state, complex))

    def named(method: str, qubits: int) -> FeatureMap:
        return feature_map(Encoding.parse({"method": method}), qubits)

    yield known_state(named("amplitude", 2), [2, -3, 6], np.array([2, -3, 6, 0]) / 7)
    yield known_state(named("angle", 2), [np.pi / 3, np.pi / 4], np.array([1, 3**0.5, 1, 3**0.5]) / 8**0.5)
    # H CZ H on qubits 0 and 12, and H Z H = X on qubit 1.
    features, state = np.zeros(13 * 14 // 2), np.zeros(1 << 13, complex)
    features[[1, 13 + 11]] = np.pi
    state[[2, 3, 4098, 4099]] = 0.5, 0.5, 0.5, -0.5
    yield known_state(named("iqp", 13), features, state)

    circuit, (tilt, phase) = Circuit.from_qasm(_GHZ), (1.0, 2.0)
    state = np.zeros(1 << 13, complex)
    state[[0, -1]] = np.cos(tilt / 2), np.sin(tilt / 2) * np.exp(1j * phase)
    yield known_state(circuit, [tilt, phase], state)
    others = tuple((qubit, "X") for qubit in range(1, 13))
    what = WholeState(circuit.recipe, 13, Readout((((12, "Z"),), ((0, "X"), *others), ((0, "Y"), *others))))
    values = np.array([np.cos(tilt), np.sin(tilt) * np.cos(phase), np.sin(tilt) * np.sin(phase)])
    yield _Known("expectation", functools.partial(lane.measure, np.array([[tilt, phase]]), what), values)


def _try_store(uri: str) -> str:
    check_output(uri, "STORE")
    store = open_store(uri)
    # Writing two of a worker's buffers gives whole parts, a part that spans both, and a short last part.
    multipart = functools.partial(store_check.check_multipart, size=LEAST_BUFFER + HEADER_SIZE, buffers=2)
    for check in (store_check.check_commits, multipart, store_check.check_cleanup):
        with store_check.scratch_key(store, strict=True) as key:
            check(store, key)
    passed = f"ok: {store.uri} takes conditional and multipart writes, reads, listings and deletes"
    with store_check.scratch_key(store, strict=True) as key:
        if not store.uri.startswith(S3) or store_check.refuses_wrong_checksums(store, key):
            return passed
    return f"{passed}. WARNING: it accepts a wrong checksum, so run `qdp verify` on each output"
