"""Going on when the operator has no rights in one of its namespaces.

Deleting a namespace deletes the operator's Role there, and the API server then answers 403. It does the same for
kernel jobs under the Role of an earlier release. Kopf tries a refused watch a few times, logs each try as an error,
and then ends the process. We have it try for ever, and turn those errors into a warning that says what to do.
"""

import itertools
import logging
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from qdp_operator.kinds import KERNEL

log = logging.getLogger(__name__)

#: The logger to which Kopf's watches report their requests.
KOPF_WATCH_LOGGER = "kopf._cogs.clients.watching"
_REFUSED_REQUEST = re.compile(
    r"will retry: GET \S+?(?:/namespaces/([^/\s]+))?/(\w+)(?:\?\S*)? -> APIForbiddenError"
)
_WARNING_SECONDS = 300


@dataclass(frozen=True)
class EndlessBackoffs:
    """The waits between the tries of a request. Kopf iterates over them afresh for each request."""

    longest: float

    def __iter__(self) -> Iterator[float]:
        return (min(seconds, self.longest) for seconds in itertools.chain((1, 2, 4, 8), itertools.repeat(15)))


class AccessWarnings(logging.Filter):
    """Warns every few minutes about each namespace in which the operator has no rights.

    As a filter on Kopf's logger, it replaces Kopf's errors about refused requests with those warnings.
    """

    def __init__(self) -> None:
        super().__init__()
        self._warned: dict[tuple[str | None, bool], float] = {}

    def warn(self, namespace: str | None, plural: str) -> None:
        is_kernel = plural == KERNEL.plural
        if time.monotonic() - self._warned.get((namespace, is_kernel), -math.inf) < _WARNING_SECONDS:
            return
        self._warned[namespace, is_kernel] = time.monotonic()
        if is_kernel:
            log.warning(
                "The operator may not watch %ss in %s, so they get no status. If its role there is from an earlier "
                "release, upgrade the chart or give it the rules of manifests/rbac/role.yaml.",
                KERNEL.name,
                f"the namespace {namespace!r}" if namespace else "the cluster",
                extra={"namespace": namespace},
            )
            return
        if namespace is None:
            log.warning(
                "The operator has no right to watch the cluster. Restore its ClusterRole and binding."
            )
            return
        log.warning(
            "The operator has no rights in the namespace %r, which may have been deleted. It serves the others, "
            "and will serve this one again once its Role and RoleBinding are back.",
            namespace,
            extra={"namespace": namespace},
        )

    def filter(self, record: logging.LogRecord) -> bool:
        if refused := _REFUSED_REQUEST.search(record.getMessage()):
            self.warn(refused[1], refused[2])
        return not refused
