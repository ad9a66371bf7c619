"""The Ray actor that holds a job's worker. Results go from its engine to the store, and only receipts come back."""

import asyncio
import functools
import json
import os
from collections.abc import Sequence

import ray

from qdp.cluster.session import device_given, node_name, this_node
from qdp.cluster.shared_paths import check_here
from qdp.devices import DeviceChoice
from qdp.runner.task import SharedFile, T, Work, WorkerConfig
from qdp.runner.worker import Worker
from qdp.spec.handover import NODE_LABELS_VARIABLE


# The driver replaces a dead actor itself, since it must also hand the actor's shards to others.
@ray.remote(max_restarts=0)
class QdpTaskActor:
    """The methods are coroutines, so that shards reach the worker in the order in which they were sent."""

    def __init__(self, config: WorkerConfig, device: DeviceChoice) -> None:
        # The worker is made on first use. An error here would reach the driver only as a traceback's text.
        self._worker = functools.cache(lambda: Worker(config, device_given(device), *this_node()))

    async def ready(self, shared: Sequence[SharedFile]) -> tuple[str, int, dict[str, str]]:
        """Make the worker. Returns its description, its number of lanes, and the labels of its node."""
        check_here(shared)
        labels = json.loads(os.environ.get(NODE_LABELS_VARIABLE, "{}"))
        labels |= ray.get_runtime_context().get_node_labels()
        return f"{self._worker().description} on {node_name()}", self._worker().lanes, labels

    async def run(self, work: Work[T], shard: object) -> T:
        return await asyncio.wrap_future(self._worker().submit(work, shard))
