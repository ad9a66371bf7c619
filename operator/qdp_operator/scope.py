"""Which jobs this process acts on: those in the chosen namespaces, and none while another replica is active.

The process watches the other jobs all the same, so that it can take them up at once.
"""

import logging
import threading
import time
from collections.abc import Callable

from qdp_operator.kube import Kube, KubeError
from qdp_operator.names import Key
from qdp_operator.settings import Settings

log = logging.getLogger(__name__)


class Scope:
    def __init__(self, kube: Kube, settings: Settings, notify: Callable[[Key], None]) -> None:
        """`notify` is told of each job that comes into the scope or leaves it."""
        self._kube, self._settings, self._notify = kube, settings, notify
        self._lock = threading.Lock()
        self._jobs: set[Key] = set()
        self._namespaces: frozenset[str] = frozenset()
        self.is_active = not settings.leader_lease

    def start(self) -> None:
        """Begin to follow the namespaces' labels and to compete for the Lease, if the settings say so.

        Raises a KubeError if the namespaces cannot be listed, as with a selector that is not valid.
        """
        if selector := self._settings.namespace_selector:
            self._choose(self._kube.namespaces(selector))
            threading.Thread(target=self._follow_labels, args=(selector,), name="scope", daemon=True).start()
        if lease := self._settings.leader_lease:
            log.info("Standing by until this replica holds the Lease %s.", lease)
            arguments = (*lease.split("/"), self._set_active)
            threading.Thread(target=self._kube.contend, args=arguments, name="lease", daemon=True).start()

    def holds(self, key: Key) -> bool:
        return self.is_active and (not self._settings.namespace_selector or key.namespace in self._namespaces)

    def notice(self, key: Key, *, exists: bool) -> None:
        with self._lock:
            (self._jobs.add if exists else self._jobs.discard)(key)

    def _set_active(self, is_active: bool) -> None:
        self.is_active = is_active
        log.info(
            "This replica is active." if is_active else "This replica has lost its Lease, and stands by."
        )
        self._wake(lambda _: True)

    def _follow_labels(self, selector: str) -> None:
        while True:
            time.sleep(self._settings.poll_seconds)
            try:
                self._choose(self._kube.namespaces(selector))
            except KubeError as error:
                log.warning("Cannot list the namespaces, so the same ones are served: %s", error)

    def _choose(self, namespaces: frozenset[str]) -> None:
        changed, self._namespaces = self._namespaces ^ namespaces, namespaces
        for name in sorted(changed):
            verb = "Serving" if name in namespaces else "No longer serving"
            log.info("%s the namespace %r.", verb, name, extra={"namespace": name})
        self._wake(lambda key: key.namespace in changed)

    def _wake(self, is_affected: Callable[[Key], bool]) -> None:
        with self._lock:
            keys = list(filter(is_affected, self._jobs))
        for key in keys:
            self._notify(key)
