"""Proving that a node sees the same folders as the driver, before it is given a shard."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import ray

from qdp.cluster.session import node_name
from qdp.errors import SpecError, StoreError, printable
from qdp.format import keys
from qdp.format.reports import Heartbeat
from qdp.runner.task import SharedFile, WorkerConfig
from qdp.spec.uri import S3
from qdp.storage import open_store

#: A node that takes longer to answer is not waited for, since its actors make the same check.
_ANSWER_SECONDS = 30


@contextlib.contextmanager
def shared_files(config: WorkerConfig) -> Iterator[list[SharedFile]]:
    """Yield the files that a node must see to prove that it shares the driver's folders.

    These are files of the local inputs, and a temporary file in the output's folder. A place on S3 needs no
    such file.
    """
    found = list(config.shared_inputs)
    if (folder := config.output_uri).startswith(S3):
        yield found
        return
    store, key, existed = open_store(folder), keys.run(secrets.token_hex(16)), os.path.exists(folder)
    store.create(key, Heartbeat.now().to_json())
    try:
        entry = store.stat(key)  # A rival that commits sweeps it away.
        yield [*found, SharedFile("output.uri", folder, entry)] if entry else found
    finally:
        with contextlib.suppress(StoreError, OSError):
            store.delete([key])
            if not existed:
                os.rmdir(folder)


def check_here(shared: Sequence[SharedFile]) -> None:
    for field, folder, entry in shared:
        if open_store(folder).stat(entry.key) != entry:
            raise SpecError(
                f"{field}: the node {node_name()} does not share the driver's {printable(folder)}. "
                "Use S3, or a folder that every node mounts at that path."
            )


def check_nodes(shared: Sequence[SharedFile], node_ids: Sequence[str], runtime_env: Any) -> None:
    task = ray.remote(check_here)
    calls = [
        task.options(
            num_cpus=0, max_retries=0, runtime_env=runtime_env, label_selector={"ray.io/node-id": node}
        ).remote(shared)
        for node in (node_ids if shared else ())
    ]
    done, late = ray.wait(calls, num_returns=len(calls), timeout=_ANSWER_SECONDS) if calls else ([], [])
    for call in late:
        ray.cancel(call)
    for call in done:
        try:
            ray.get(call)
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), SpecError):
                raise cause from None
