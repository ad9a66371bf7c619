"""One call from Parquet files to committed shards and a dataset of references."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import ray.data

from qdp.cluster import session
from qdp.cluster.data.source import references_of
from qdp.cluster.pool import RayPool
from qdp.devices import DeviceChoice
from qdp.errors import SpecError
from qdp.maps import Circuit
from qdp.runner.driver import Driver
from qdp.spec.job import JobSpec
from qdp.spec.uri import S3, canonical_uri
from qdp.tasks.encode import EncodeTask

Path = str | os.PathLike[str]


def encode_parquet(
    paths: Path | Sequence[Path],
    output: Path,
    method: str | Circuit = "amplitude",
    *,
    workers: int | None = None,
    device: DeviceChoice = "auto",
    nodes: Sequence[str] = (),
    ray_options: Mapping[str, Any] | None = None,
    **fields: Any,
) -> ray.data.Dataset:
    """Run or resume the job now, as `qdp.run` does, and return `read_references(output)`.

    `fields` are a job's fields without their section names: `features`, `keep`, `qubits`, `dtype` and so on.
    """
    spec = JobSpec.from_fields(_input(paths), output, method=method, **fields)
    pool = RayPool("auto", device, workers, nodes=nodes, options=ray_options)
    driver = Driver(EncodeTask(spec))
    committed = driver.finished()
    session.stay_connected()
    return references_of(committed or driver.run(pool))


def _input(paths: Path | Sequence[Path]) -> dict[str, Any]:
    uris = [canonical_uri(os.fspath(p)) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if len(uris) == 1:
        return {"uri": uris[0]}
    shared = []
    for parts in zip(*(uri.split("/")[:-1] for uri in uris), strict=False):
        if len({*parts}) > 1 or {*parts[0]} & {*"*?["}:  # The root is a folder, and never a glob.
            break
        shared.append(parts[0])
    if not shared or (uris[0].startswith(S3) and len(shared) < 3):
        raise SpecError("paths: give one or more, all local or all in one bucket.")
    return {
        "uri": "/".join(shared) or "/",
        "paths": ["/".join(uri.split("/")[len(shared) :]) for uri in uris],
    }
