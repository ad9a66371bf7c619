"""Observe, decide, apply: for one job at a time, whenever anything about it may have changed."""

import time
from dataclasses import replace

from qdp_operator.access import AccessWarnings
from qdp_operator.apply import apply
from qdp_operator.decide import decide
from qdp_operator.disruptions import Disruptions
from qdp_operator.kinds import KINDS
from qdp_operator.kube import Kube, KubeError
from qdp_operator.metrics import Metrics
from qdp_operator.names import Key
from qdp_operator.observe import observe
from qdp_operator.probes import Probes
from qdp_operator.producers import Producers
from qdp_operator.settings import Settings
from qdp_operator.shared_outputs import SharedOutputs
from qdp_operator.store_reader import StoreReader
from qdp_operator.work_queue import WorkQueue
from qdp_operator.world import Trouble

#: Even a job that waits for nothing is looked at this often, in case an event was missed.
RESYNC_SECONDS = 600


class Reconciler:
    def __init__(self, kube: Kube, settings: Settings) -> None:
        self._kube, self._settings = kube, settings
        self.queue = WorkQueue()
        self.access = AccessWarnings()
        self.metrics = Metrics(self.queue.depth)
        self._probes = Probes(
            StoreReader(kube, settings),
            settings.poll_seconds,
            lambda job: self.queue.add(job.key),
            self.metrics.record_read,
        )
        self._producers = Producers(kube)
        self._outputs = SharedOutputs(kube, self.queue.add)
        self.disruptions = Disruptions()
        self._refusals: dict[Key, tuple[Trouble, float]] = {}

    def reconcile(self, key: Key) -> float | None:
        """Reconcile one job.

        Returns the seconds until it should be looked at again, or None if it is gone.
        """
        with self.metrics.seconds.time(), self.metrics.errors.count_exceptions():
            plural = KINDS[key.kind].plural
            try:
                job = self._kube.get(plural, key.namespace, key.name)
            except KubeError as error:
                if error.status != 403:
                    raise
                self.access.warn(key.namespace, plural)
                self.forget(key)
                # The job may outlast the refusal, and no event would tell of it then.
                return self._settings.poll_seconds
            refusal, since = self._refusals.get(key, (None, 0))
            if not job or "deletionTimestamp" in job["metadata"]:  # Its children go by owner reference.
                self.forget(key)
                return None
            world = observe(job, self._kube, self._probes, self._producers, self._settings)
            pods = world.pods + self.disruptions.lost_pods(key)
            world = replace(world, pods=pods, refusal=refusal, rival=self._outputs.rival_of(key, job))
            decision = decide(world)
            try:
                refused = apply(decision, world, job, self._kube)
            except KubeError as error:
                if error.status in (404, 409):  # The job changed while we looked.
                    return 0.1
                raise
            self.metrics.record_job(world, decision.status)
            if not refused:
                self._refusals.pop(key, None)
            # A webhook may word each refusal anew. Showing them all would loop, as a status write wakes us.
            elif not refusal or time.monotonic() - since >= self._settings.poll_seconds:
                self._refusals[key] = refused, time.monotonic()
                return 0
            return RESYNC_SECONDS if decision.wake is None else min(decision.wake, RESYNC_SECONDS)

    def forget(self, key: Key) -> None:
        self._probes.forget(key)
        self._outputs.forget(key)
        self.disruptions.forget(key)
        self._refusals.pop(key, None)
        self.metrics.forget(key)
