"""`qdp doctor`: try each engine against states known in closed form, and a store with real writes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp import software
from qdp.cli import terminal
from qdp.devices import CPU, Device, DeviceChoice, Gpu, cuda
from qdp.engines import open_engine
from qdp.errors import DeviceError, QdpError, counted
from qdp.format import store_check
from qdp.format.npy import HEADER_SIZE
from qdp.format.writer import LEAST_BUFFER
from qdp.maps import feature_map
from qdp.spec.encoding import Encoding
from qdp.spec.uri import S3
from qdp.storage import open_store
from qdp.storage.places import check_output

_TOLERANCE = {"complex64": 2e-6, "complex128": 1e-12}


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
    for method, features, expected in _known_states():
        recipe = feature_map(Encoding.parse({"method": method}), len(expected).bit_length() - 1).recipe
        for dtype, tolerance in _TOLERANCE.items():
            out = lane.buffer.view(dtype)[: len(expected)].reshape(1, -1)
            out[:] = np.nan
            lane.encode(features[None], recipe, out)
            error = float(np.abs(out[0] - expected).max())
            if not error <= tolerance:
                raise DeviceError(f"{engine.description}: a {dtype} {method} state is off by {error:.1e}.")
            worst = max(worst, error)
    return f"ok: {engine.description}, largest error {worst:.0e}"


def _known_states() -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    """Yield a method, its features and the expected state, once for each of three recipes.

    The last state is large enough to take several passes on a GPU.
    """
    yield "amplitude", np.array([2.0, -3, 6]), np.array([2, -3, 6, 0]) / 7
    yield "angle", np.array([np.pi / 3, np.pi / 4]), np.array([1, 3**0.5, 1, 3**0.5]) / 8**0.5
    # H CZ H on qubits 0 and 12, and H Z H = X on qubit 1.
    features, state = np.zeros(13 * 14 // 2), np.zeros(1 << 13)
    features[[1, 13 + 11]] = np.pi
    state[[2, 3, 4098, 4099]] = 0.5, 0.5, 0.5, -0.5
    yield "iqp", features, state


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
