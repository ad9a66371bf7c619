"""Pods that were lost by no fault of their job: to a drain, a preemption, or a node that went away."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from qdp.errors import printable
from qdp_operator import names
from qdp_operator.status import Disruption
from qdp_operator.world import Pod


def disruption_of(pod: Mapping[str, Any]) -> Disruption | None:
    conditions = {(c["type"], c["status"]): c for c in pod.get("status", {}).get("conditions", ())}
    if sign := conditions.get(("DisruptionTarget", "True")):
        cause = ": ".join(filter(None, [sign.get("reason"), sign.get("message")]))
    # A node that dies without notice gets its pods that condition only after five minutes. Well before that,
    # Kubernetes marks them as not ready and leaves their containers ready, which a kubelet does only for a gate.
    elif ("ContainersReady", "True") in conditions and not pod["spec"].get("readinessGates"):
        sign, cause = conditions.get(("Ready", "False")), "its node stopped answering"
    if not sign or not sign.get("lastTransitionTime"):
        return None
    message = f"Pod {pod['metadata']['name']} was lost to a disruption ({cause:.300})."
    return Disruption(time=datetime.fromisoformat(sign["lastTransitionTime"]), message=printable(message))


def is_lost_head(pod: Mapping[str, Any]) -> bool:
    """Whether the pod is a Ray head that has been lost for good to a disruption.

    Until the pod is being deleted or has ended, a disruption may be called off, and a node may answer again.
    """
    metadata, phase = pod["metadata"], pod.get("status", {}).get("phase")
    is_going = "deletionTimestamp" in metadata or phase in ("Succeeded", "Failed")
    return is_going and metadata["labels"].get(names.ROLE_LABEL) == "head" and bool(disruption_of(pod))


class Disruptions:
    """Remembers the disrupted pods that the watch has shown.

    The pods of a deleted node are gone before any listing can show why.
    """

    def __init__(self) -> None:
        #: For each job, the latest lost head (under True) and the latest other disrupted pod (under False).
        self._latest: dict[names.Key, dict[bool, Pod]] = {}

    def notice(self, job: names.Key, pod: Mapping[str, Any]) -> None:
        if disruption := disruption_of(pod):
            ray_job, is_head = pod["metadata"]["labels"].get(names.RAY_JOB_LABEL, ""), is_lost_head(pod)
            lost = Pod(ray_job, live=False, disruption=disruption, is_lost_head=is_head)
            self._latest[job] = self._latest.get(job, {}) | {is_head: lost}

    def lost_pods(self, job: names.Key) -> tuple[Pod, ...]:
        return tuple(self._latest.get(job, {}).values())

    def forget(self, job: names.Key) -> None:
        self._latest.pop(job, None)
