"""How an attempt ends if it commits nothing, and what that costs the job."""

from datetime import timedelta
from typing import NamedTuple

from qdp.errors import counted
from qdp.spec.job_file import AnySpec
from qdp_operator.status import Disruption, Reason, Status
from qdp_operator.world import StoreView, World

#: The driver's exit statuses that no retry cures.
FINAL_EXITS = {2: Reason.INVALID_SPEC, 3: Reason.BAD_INPUT, 4: Reason.OUTPUT_CONFLICT}
#: How long a submitter may take to report after KubeRay has seen its job end.
REPORT_GRACE = timedelta(seconds=60)
#: A disruption explains an attempt's end if that comes within this time plus the heartbeat's deadline. A
#: missing heartbeat is the slowest way to notice a disruption.
DISRUPTION_GRACE = timedelta(minutes=5)
MAX_RETRY_SECONDS = 300


class Ending(NamedTuple):
    """How an attempt ended, if it turns out to have committed nothing."""

    message: str
    final: Reason | None = None


def ending_of(world: World) -> Ending | None:
    ray_job, report = world.current, world.report
    if not ray_job or ray_job.deleting:
        return Ending("Its RayJob was deleted.") if ray_job or world.status.ray_job_uid else None
    if ray_job.state == "ValidationFailed":
        return Ending(f"KubeRay refused the RayJob: {ray_job.message}", Reason.INVALID_SPEC)
    if ray_job.suspended and not ray_job.ended:  # Preemption kills the submitter, and that is no failure.
        return None
    if report:
        message = report.message or "The driver succeeded, but there is no manifest."
        return Ending(message, FINAL_EXITS.get(report.exit_status or 0))
    if _has_lost_its_head(world):
        return Ending("The driver was lost with the Ray head.")
    if not ray_job.ended:
        return None
    if (
        any(pod.live for pod in world.submitters)
        and ray_job.end_time
        and world.now < ray_job.end_time + REPORT_GRACE
    ):
        return None
    return Ending(f"Its RayJob ended as {ray_job.state}, with no manifest and no report from the submitter.")


def _has_lost_its_head(world: World) -> bool:
    """Whether the Ray head was lost after the submitter started.

    The submitter would take two minutes to report the loss. A head that is lost before the driver starts does
    not count, since KubeRay replaces it.
    """
    starts = [pod.running_since for pod in world.submitters if pod.running_since]
    heads = (pod for pod in world.pods if pod.is_lost_head and pod.ray_job == world.status.ray_job)
    return bool(starts) and any(pod.disruption and pod.disruption.time >= min(starts) for pod in heads)


def silence(world: World, status: Status, store: StoreView) -> Ending | None:
    starts = [pod.running_since for pod in world.submitters if pod.running_since]
    # A submitter that relays the heartbeat always has one to show, and an earlier release's submitter never
    # has. So with no readable store and no heartbeat, nothing is known of the driver.
    if not starts or not (store.readable or store.heartbeat):
        return None
    signs = [*starts, status.store_recovery_time, store.heartbeat.time if store.heartbeat else None]
    if (store.time - max(filter(None, signs))).total_seconds() <= world.settings.heartbeat_seconds:
        return None
    return Ending(f"The driver wrote no heartbeat for {world.settings.heartbeat_seconds:g} s.")


def recent_disruption(world: World, status: Status) -> Disruption | None:
    """Return the current attempt's latest disruption, if it is recent enough to explain the attempt's end.

    The status keeps the disruption, since the pod is soon gone.
    """
    seen = [status.disruption, *(pod.disruption for pod in world.pods if pod.ray_job == status.ray_job)]
    since = world.now - DISRUPTION_GRACE - timedelta(seconds=world.settings.heartbeat_seconds)
    return max((one for one in seen if one and one.time >= since), key=lambda one: one.time, default=None)


def retry(world: World, spec: AnySpec, status: Status, ending: Ending) -> Status:
    message, retries = ending.message, status.retries
    wait = timedelta(seconds=int(min(MAX_RETRY_SECONDS, world.settings.retry_seconds * 2**retries)))
    closed = status.without_attempt().but(next_attempt_time=world.now + wait)
    if status.disruption:
        message = f"{status.disruption.message} That costs no retry. {message}"
        closed = closed.but(disruptions=status.disruptions + 1, last_failure=message)
        return closed.saying("Pending", Reason.DISRUPTED, f"Attempt {status.attempt} was lost: {message}")
    if world.pod_trouble:
        message += f" {world.pod_trouble.message}"
    elif status.reason == Reason.OUT_OF_MEMORY:  # KubeRay soon replaces such a pod.
        message += f" {status.message}"
    # An attempt that met an outage of the store is not held against the job.
    if status.store_recovery_time is None and (retries := retries + 1) > spec.backoff_limit:
        summary = f"Gave up after {counted(retries, 'failed attempt')}. The last: {message}"
        return status.but(last_failure=message).saying("Failed", Reason.BACKOFF_LIMIT_EXCEEDED, summary)
    return retrying(closed.but(retries=retries, last_failure=message))


def retrying(status: Status) -> Status:
    if status.reason == Reason.DISRUPTED:
        return status
    return status.saying(
        "Pending", Reason.RETRYING, f"Attempt {status.attempt} failed: {status.last_failure}"
    )
