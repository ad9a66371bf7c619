"""Carrying out a Decision."""

import logging

from qdp.spec.job import API_VERSION
from qdp_operator import render
from qdp_operator.kube import Kube, KubeError, Object, is_owned
from qdp_operator.status import Reason, Status
from qdp_operator.world import Decision, Trouble, World

log = logging.getLogger(__name__)

#: The reason of the Event that goes with a status's warning.
SHARED_OUTPUT = "SharedOutput"


def apply(decision: Decision, world: World, job: Object, kube: Kube) -> Trouble | None:
    """Write the status, and delete and create children. Returns why a child was refused, if one was.

    A KubeError with the status 409 means that `job` is out of date.
    """
    status, ref = decision.status, world.job
    # An unchanged status is also written before an action. The write fails if the job has changed since it
    # was read, which stops an action that rests on an old version.
    if status != world.status or decision.create or decision.delete:
        kube.replace_status(job, status.model_dump(mode="json", exclude_none=True))
    if _news(status) != _news(world.status):
        _announce(world, status, status.reason or "", status.message or "", kube)
    if status.warning and status.warning != world.status.warning:
        _announce(world, status, SHARED_OUTPUT, status.warning, kube)
    for ray_job in decision.delete:
        kube.delete("rayjobs", ref.namespace, ray_job.name, ray_job.uid)
    if not decision.create:
        return None
    assert not isinstance(world.spec, str)
    assert status.image
    if trouble := _create(kube, "networkpolicies", render.network_policy(ref, world.settings), ref.uid):
        return trouble
    labels = job["metadata"].get("labels")
    child = render.ray_job(ref, world.spec, status.attempt, status.image, world.settings, labels)
    return _create(kube, "rayjobs", child, ref.uid)


def _create(kube: Kube, plural: str, child: Object, owner: str) -> Trouble | None:
    """Create a child unless it exists, and return why it was refused, if it was.

    An existing child is never updated, since Kueue edits it.
    """
    kind, namespace, name = child["kind"], child["metadata"]["namespace"], child["metadata"]["name"]
    try:
        kube.create(plural, child)
    except KubeError as error:
        if error.status == 404 and kind == "RayJob":
            return Trouble(
                Reason.KUBERAY_MISSING, "The cluster has no RayJob resource. Install KubeRay 1.5.1 or later."
            )
        if error.status in (0, 429):
            raise
        if error.status != 409:
            return Trouble(Reason.CHILD_REFUSED, f"The {kind} was refused: {error}")
        if (found := kube.get(plural, namespace, name)) and not is_owned(found, owner):
            return Trouble(Reason.CHILD_REFUSED, f"A {kind} called {name} exists, and is not this job's.")
    return None


def _news(status: Status) -> tuple[object, ...]:
    """Return the parts of a status whose change is announced.

    A scheduled run that finds nothing to do changes none of them.
    """
    return status.reason, status.attempt, status.run_request, status.manifest and status.manifest.digest


def _announce(world: World, status: Status, reason: str, message: str, kube: Kube) -> None:
    job, routine = world.job, reason != SHARED_OUTPUT and Reason(reason).is_routine
    facts = {**job.key.log_fields, "phase": status.phase, "reason": reason}
    log.log(logging.INFO if routine else logging.WARNING, "%s", message, extra=facts)
    if reason == Reason.CHECKING:
        return
    event = {
        "metadata": {"namespace": job.namespace, "generateName": f"{job.stem}."},
        "involvedObject": {
            "apiVersion": API_VERSION,
            "kind": job.kind.name,
            "namespace": job.namespace,
            "name": job.name,
            "uid": job.uid,
        },
        "type": "Normal" if routine else "Warning",
        "reason": reason,
        "message": message[:1000],
        "source": {"component": "qdp-operator"},
        "firstTimestamp": world.now.isoformat(),
        "lastTimestamp": world.now.isoformat(),
        "count": 1,
    }
    try:
        kube.create_event(event)
    except KubeError as error:
        log.warning("Cannot record an Event: %s", error, extra=facts)
