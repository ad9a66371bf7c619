"""Reading API objects into a World. The order matters: each read is at least as fresh as the one before."""

import contextlib
from dataclasses import replace
from datetime import UTC, datetime

from qdp.document import digest_of
from qdp.errors import OutputError, SpecError
from qdp.format.reports import Report
from qdp.spec.job_file import AnySpec
from qdp_operator import names
from qdp_operator.decide import question
from qdp_operator.disruptions import disruption_of, is_lost_head
from qdp_operator.kinds import ENCODE, KINDS, Kind
from qdp_operator.kube import Kube, Object, is_owned
from qdp_operator.names import JobRef
from qdp_operator.probes import Probes
from qdp_operator.producers import Producers
from qdp_operator.render import check_runnable
from qdp_operator.runs import caught_up
from qdp_operator.settings import Settings
from qdp_operator.status import Reason, Status
from qdp_operator.ticks import next_tick
from qdp_operator.waiting import inputs_to_look_up
from qdp_operator.world import Pod, RayJob, Trouble, World

_LONGEST_REQUEST = 256
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_START_FAILURES = (
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "CrashLoopBackOff",
)


def observe(job: Object, kube: Kube, probes: Probes, producers: Producers, settings: Settings) -> World:
    metadata, status = job["metadata"], Status.model_validate(job.get("status", {}))
    ref = JobRef(metadata["namespace"], metadata["name"], metadata["uid"], KINDS[job["kind"]])
    world = World(
        now=datetime.now(UTC).replace(microsecond=0),
        settings=settings,
        job=ref,
        generation=metadata["generation"],
        spec=read_spec(job.get("spec"), ref.kind),
        status=status,
        created=_time(metadata["creationTimestamp"]),
        request=_request(metadata),
    )
    # The status stays as it is stored, for `decide` to compare. What to read follows from the run that is now due.
    due = caught_up(world).status
    if status.attempt:  # No child is created before the status says so.
        # Pods first: a submitter that died of preemption is then never seen without the suspension.
        # Only the wait for the last attempt's pods must see them as they are this instant.
        selector = f"{names.JOB_LABEL}={ref.uid}"
        pods = kube.pods(ref.namespace, selector, cached=bool(due.ray_job) or due.is_final)
        # RayJobs are fetched by name, since a listing costs the API server every RayJob in the namespace. The
        # one before the latest can exist only if a create that timed out landed late.
        attempts = range(max(1, status.attempt - 1), status.attempt + 1)
        ray_jobs = filter(None, [kube.get("rayjobs", ref.namespace, ref.ray_job(n)) for n in attempts])
        owned = tuple(read_ray_job(r) for r in ray_jobs if is_owned(r, ref.uid))
        world = replace(world, ray_jobs=owned, pods=tuple(map(read_pod, pods)))
    if not isinstance(spec := world.spec, str) and (asked := question(replace(world, status=due))):
        world = replace(world, store=probes.ask(ref, spec, asked))
    else:
        probes.forget(ref.key)
    if not isinstance(spec, str) and (inputs := inputs_to_look_up(replace(world, status=due))):
        world = replace(world, producers=producers.of(ref, spec, inputs))
    return world


def _request(metadata: Object) -> str | None:
    """Return the value of the annotation that asks for a run.

    The status repeats the value, so a long one is replaced by its digest.
    """
    value: str = metadata.get("annotations", {}).get(names.RUN_ANNOTATION, "")
    return digest_of(value) if len(value) > _LONGEST_REQUEST else value or None


def read_spec(document: object, kind: Kind = ENCODE) -> AnySpec | str:
    try:
        spec = kind.spec.parse(document, at="spec")
        check_runnable(spec)
        next_tick(spec, datetime.now(UTC))
    except SpecError as error:
        return " ".join(str(error).splitlines())
    return spec


def read_ray_job(ray_job: Object) -> RayJob:
    metadata, status = ray_job["metadata"], ray_job.get("status", {})
    state = status.get("jobDeploymentStatus", "")
    refused = _condition(status.get("rayClusterStatus", {}), "ReplicaFailure", "True")
    return RayJob(
        name=metadata["name"],
        uid=metadata["uid"],
        state=state,
        suspended=bool(ray_job["spec"].get("suspend")) or state in ("Suspending", "Suspended"),
        deleting="deletionTimestamp" in metadata,
        submission_id=status.get("jobId"),
        end_time=_time(status.get("endTime")),
        message=status.get("message", ""),
        trouble=Trouble(Reason.POD_FAILED, refused.get("message", "")) if refused else None,
    )


def read_pod(pod: Object) -> Pod:
    labels, status = pod["metadata"]["labels"], pod.get("status", {})
    view = Pod(
        ray_job=labels.get(names.RAY_JOB_LABEL, ""),
        live=status.get("phase") not in ("Succeeded", "Failed"),
        trouble=_trouble(pod["metadata"]["name"], status),
        disruption=disruption_of(pod),
        is_lost_head=is_lost_head(pod),
    )
    if labels.get(names.ROLE_LABEL) != "submitter":
        return view
    variables = {v["name"]: v.get("value") for v in pod["spec"]["containers"][0].get("env", ())}
    state: Object = next(
        (c.get("state", {}) for c in status.get("containerStatuses", ()) if c["name"] == "submitter"), {}
    )
    view = replace(
        view,
        name=pod["metadata"]["name"],
        submission_id=variables.get("RAY_JOB_SUBMISSION_ID"),
        running_since=_time(state.get("running", {}).get("startedAt")),
    )
    with contextlib.suppress(OutputError):
        return replace(
            view, report=Report.from_json(state.get("terminated", {}).get("message", "").encode(), "")
        )
    return view


def _trouble(name: str, status: Object) -> Trouble | None:
    if (unscheduled := _condition(status, "PodScheduled", "False")) and unscheduled.get(
        "reason"
    ) == "Unschedulable":
        return Trouble(Reason.UNSCHEDULABLE, f"Pod {name} cannot be scheduled: {unscheduled.get('message')}")
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        ends = [container.get(which, {}).get("terminated", {}) for which in ("state", "lastState")]
        if any(end.get("reason") == "OOMKilled" for end in ends):
            return Trouble(
                Reason.OUT_OF_MEMORY, f"Pod {name} was killed for using more than its memory limit."
            )
        # `qdp address` runs ahead of Ray, so its error becomes the container's termination message.
        for said in (end.get("message", "") for end in ends if not container.get("ready")):
            if said.startswith("qdp: "):
                return Trouble(Reason.POD_FAILED, f"Pod {name} cannot start: {said[5:].strip()}")
        waiting = container.get("state", {}).get("waiting", {})
        if waiting.get("reason") in _PULL_FAILURES:
            return Trouble(
                Reason.IMAGE_PULL_FAILED, f"Pod {name} cannot pull the image {container.get('image')}."
            )
        if waiting.get("reason") in _START_FAILURES:
            return Trouble(
                Reason.POD_FAILED, f"Pod {name} cannot start: {waiting.get('message', waiting['reason'])}"
            )
    return None


def _condition(status: Object, kind: str, value: str) -> Object | None:
    return next((c for c in status.get("conditions", ()) if (c["type"], c["status"]) == (kind, value)), None)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
