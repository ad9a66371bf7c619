"""The heartbeat of a job whose output the operator cannot read. The submitter copies it to its own log."""

import contextlib
import functools
import logging

from qdp.errors import OutputError
from qdp.format.reports import Heartbeat
from qdp.spec.handover import RELAY_MARK
from qdp_operator.kube import Kube, KubeError

log = logging.getLogger(__name__)


def relayed_heartbeat(kube: Kube, namespace: str, submitter: str) -> Heartbeat | None:
    """Return the latest heartbeat in the submitter's log.

    The result is None if the log has none or cannot be read, which says nothing about the driver.
    """
    try:
        lines = kube.log_tail(namespace, submitter, "submitter").split(b"\n")
    except KubeError as error:
        if error.status == 403:
            _warn_once(namespace)
        return None
    for line in reversed(lines):
        if line.startswith(mark := RELAY_MARK.encode()):
            with contextlib.suppress(OutputError):
                return Heartbeat.from_json(line.removeprefix(mark), "")
    return None


@functools.cache
def _warn_once(namespace: str) -> None:
    log.warning(
        "The operator may not read pods' logs in the namespace %r, so jobs without a Secret show no progress. Upgrade "
        "the chart, or give its role the rules of manifests/rbac/role.yaml.",
        namespace,
        extra={"namespace": namespace},
    )
