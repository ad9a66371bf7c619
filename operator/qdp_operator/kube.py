"""The few calls that the operator makes to the API server. Objects are plain JSON."""

import json
import logging
import secrets
import socket
from collections.abc import Callable, Container
from functools import partial
from typing import Any, NoReturn, TypeAlias

import urllib3
from kubernetes import client, config
from kubernetes.leaderelection.electionconfig import Config
from kubernetes.leaderelection.leaderelection import LeaderElection
from kubernetes.leaderelection.resourcelock.leaselock import LeaseLock

from qdp.errors import QdpError
from qdp.spec.job import API_VERSION, GROUP, VERSION
from qdp_operator.kinds import KINDS, Kind

log = logging.getLogger(__name__)

Object: TypeAlias = dict[str, Any]

#: The group and the version of each kind that is not in the core API.
_GROUPS = {
    **{kind.plural: API_VERSION for kind in KINDS.values()},
    "rayjobs": "ray.io/v1",
    "networkpolicies": "networking.k8s.io/v1",
}
#: The seconds allowed to connect and to read. The client has no timeout of its own.
_TIMEOUT = (5, 35)


class KubeError(QdpError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Kube:
    def __init__(self) -> None:
        configuration = client.Configuration()
        try:
            config.load_incluster_config(configuration)
        except config.ConfigException:
            try:
                config.load_kube_config(client_configuration=configuration)
            except config.ConfigException as error:
                raise KubeError(f"Not in a cluster, and no kubeconfig can be used: {error}") from None
        configuration.connection_pool_maxsize = 64
        api = client.ApiClient(configuration)
        self._core, self._groups = client.CoreV1Api(api), client.CustomObjectsApi(api)
        self._leases = client.CoordinationV1Api(api)

    def installed_kinds(self) -> list[Kind]:
        resources = _call(self._groups.get_api_resources, GROUP, VERSION, allow=[404]).get("resources", ())
        return [kind for kind in KINDS.values() if any(r["name"] == kind.plural for r in resources)]

    def get(self, plural: str, namespace: str, name: str) -> Object | None:
        get = self._groups.get_namespaced_custom_object
        return _call(get, *_at(plural, namespace), name, allow=[404]) or None

    def cached_list(self, plural: str, namespace: str) -> list[Object]:
        """List a namespace's objects of one kind from the API server's cache, which may lag a little."""
        listing = self._groups.list_namespaced_custom_object
        return list(_call(listing, *_at(plural, namespace), resource_version="0")["items"])

    def secret(self, namespace: str, name: str) -> Object | None:
        return _call(self._core.read_namespaced_secret, name, namespace, allow=[404]) or None

    def config_map(self, namespace: str, name: str) -> Object | None:
        return _call(self._core.read_namespaced_config_map, name, namespace, allow=[404]) or None

    def namespaces(self, selector: str) -> frozenset[str]:
        found = _call(self._core.list_namespace, label_selector=selector, resource_version="0")["items"]
        return frozenset(namespace["metadata"]["name"] for namespace in found)

    def contend(self, namespace: str, name: str, on_change: Callable[[bool], None]) -> NoReturn:
        """Compete for a Lease for ever. `on_change` gets True when it is won, and False when it is lost."""
        lock = LeaseLock(name, namespace, f"{socket.gethostname()}_{secrets.token_hex(4)}")
        lock.api_instance = _Leases(self._leases)
        timing = {"lease_duration": 15, "renew_deadline": 10, "retry_period": 2}  # Kubernetes' own.
        won, lost = partial(on_change, True), partial(on_change, False)
        while True:
            LeaderElection(Config(lock, **timing, onstarted_leading=won, onstopped_leading=lost)).run()

    def pods(self, namespace: str, selector: str, *, cached: bool) -> list[Object]:
        """List the pods that match a label selector.

        A `cached` listing may lag a little, but spares the API server a scan of the namespace in etcd.
        """
        query: Object = {"label_selector": selector, "resource_version": "0" if cached else None}
        return list(_call(self._core.list_namespaced_pod, namespace, **query)["items"])

    def log_tail(self, namespace: str, pod: str, container: str) -> bytes:
        read = self._core.read_namespaced_pod_log
        return _request(read, pod, namespace, container=container, tail_lines=20, limit_bytes=256 << 10)

    def create(self, plural: str, body: Object) -> None:
        # Validation is strict, so that a KubeRay too old to know authOptions refuses the RayJob rather than
        # running it without a token.
        place = _at(plural, body["metadata"]["namespace"])
        _call(self._groups.create_namespaced_custom_object, *place, body, field_validation="Strict")

    def create_event(self, event: Object) -> None:
        _call(self._core.create_namespaced_event, event["metadata"]["namespace"], event)

    def replace_status(self, job: Object, status: Object) -> None:
        """Write a job's status. Raises a KubeError with the status 409 unless `job` is the latest version."""
        place = *_at(KINDS[job["kind"]].plural, job["metadata"]["namespace"]), job["metadata"]["name"]
        _call(self._groups.replace_namespaced_custom_object_status, *place, job | {"status": status})

    def delete(self, plural: str, namespace: str, name: str, uid: str) -> None:
        """Delete an object. It stays, marked as being deleted, until all that it owns has gone."""
        options = {"propagationPolicy": "Foreground", "preconditions": {"uid": uid}}
        delete = self._groups.delete_namespaced_custom_object
        _call(delete, *_at(plural, namespace), name, body=options, allow=[404, 409])


class _Leases:
    """Wraps the Lease API for the client's leader election.

    By itself the election sets no timeout, dies of a broken connection, and keeps quiet about missing rights.
    """

    def __init__(self, api: Any) -> None:
        self._api = api

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: object, **options: object) -> Any:
            try:
                return getattr(self._api, name)(*arguments, **options, _request_timeout=(1, 3))
            except urllib3.exceptions.HTTPError as error:
                raise client.ApiException(reason=str(error)) from None
            except client.ApiException as error:
                if error.status == 403:
                    log.warning(
                        "This replica cannot become active: it may not get, create and update its Lease."
                    )
                raise

        return call


def _at(plural: str, namespace: str) -> tuple[str, ...]:
    return *_GROUPS[plural].split("/"), namespace, plural


def _call(
    request: Callable[..., Any], *arguments: object, allow: Container[int] = (), **options: Any
) -> Object:
    """Return the reply as plain JSON, or an empty object if the reply's HTTP status is in `allow`."""
    try:
        return dict(json.loads(_request(request, *arguments, **options)))
    except KubeError as error:
        if error.status in allow:
            return {}
        raise


def _request(request: Callable[..., Any], *arguments: object, **options: Any) -> bytes:
    try:
        return bytes(request(*arguments, **options, _preload_content=False, _request_timeout=_TIMEOUT).data)
    except (urllib3.exceptions.HTTPError, client.ApiException) as error:
        if not (status := getattr(error, "status", 0)):
            raise KubeError(f"The API server cannot be reached: {error}") from None
        body = (getattr(error, "body", None) or "").strip()
        message = json.loads(body).get("message") if body.startswith("{") else body
        raise KubeError(str(message), status) from None


def is_owned(child: Object, owner_uid: str) -> bool:
    return any(
        o["uid"] == owner_uid and o.get("controller") for o in child["metadata"].get("ownerReferences", ())
    )
