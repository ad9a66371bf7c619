"""Reading the Secrets and ConfigMaps that a job names, from its own namespace."""

import base64
import re
import ssl

from qdp.spec.job_file import AnySpec
from qdp.spec.storage import KEY_VARIABLES, CaConfigMap, Storage
from qdp.storage.guarded import tls_context
from qdp_operator.kube import Kube, KubeError, Object
from qdp_operator.names import STORAGE_LABEL
from qdp_operator.status import Reason
from qdp_operator.uses import What, storages, uses

Keys = tuple[str, str, str | None]


class ObstacleError(Exception):
    """Something keeps the job from starting for now. The arguments are a `Reason` and a message."""


def names_objects(spec: AnySpec) -> bool:
    """Whether `JobObjects.check` has anything to look at."""
    has_own = any(storage.secret_name or storage.ca_config_map for storage in storages(spec).values())
    return has_own or any(use.is_awaited for use in uses(spec))


class JobObjects:
    """A job's Secrets and ConfigMaps, each fetched once. A missing or unfit one raises an ObstacleError."""

    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._secrets: dict[str, Object] = {}
        self._config_maps: dict[str, Object] = {}

    def check(self, spec: AnySpec) -> None:
        """Check the Secrets and ConfigMaps that the job's pods need.

        The kubelet would give a pod any Secret, so this must pass before each attempt.
        """
        for storage in storages(spec).values():
            self.keys(storage)
            self.authority(storage.ca_config_map)
        for use in uses(spec):
            if use.is_awaited:
                (self._secret if use.what is What.SECRET else self._config_map)(use.name)

    def keys(self, storage: Storage) -> Keys | None:
        if not (name := storage.secret_name):
            return None
        data, keys = self._secret(name).get("data", {}), storage.secret_keys
        wanted = (keys.access_key_id, keys.secret_access_key, keys.session_token)
        values = [base64.b64decode(data.get(key, "")).decode("latin-1") for key in wanted]
        needed = (True, True, keys.session_token != KEY_VARIABLES[2])
        for key, value, is_needed in zip(wanted, values, needed, strict=True):
            if is_needed and not value:
                advice = "If it has other names for its keys, give them in secretKeys."
                raise ObstacleError(Reason.SECRET_INVALID, f"The Secret {name!r} has no {key}. {advice}")
            if not re.fullmatch("[ -~]*", value):
                message = (
                    f"{key} in the Secret {name!r} has a newline or another character that a key cannot have."
                )
                raise ObstacleError(Reason.SECRET_INVALID, message)
        return values[0], values[1], values[2] or None

    def authority(self, source: CaConfigMap | None) -> str | None:
        """Return the CA certificates in a ConfigMap as PEM text, or None if the job names none."""
        if not source:
            return None
        text: str | None = self._config_map(source.name).get("data", {}).get(source.key)
        if not text:
            raise ObstacleError(
                Reason.CONFIG_MAP_INVALID, f"The ConfigMap {source.name!r} has no {source.key}."
            )
        try:
            tls_context(text)
        except (ssl.SSLError, ValueError):
            message = f"{source.key} in the ConfigMap {source.name!r} is not a certificate in PEM form."
            raise ObstacleError(Reason.CONFIG_MAP_INVALID, message) from None
        return text

    def _secret(self, name: str) -> Object:
        if not (secret := self._secrets.get(name) or self._kube.secret(self._namespace, name)):
            raise ObstacleError(Reason.SECRET_MISSING, self._waiting_for("Secret", name))
        if secret["metadata"].get("labels", {}).get(STORAGE_LABEL) != "true":
            command = f"kubectl -n {self._namespace} label secret {name} {STORAGE_LABEL}=true"
            message = f"The Secret is not marked for jobs to use: {command}"
            raise ObstacleError(Reason.SECRET_NOT_LABELLED, message)
        return self._secrets.setdefault(name, secret)

    def _config_map(self, name: str) -> Object:
        try:
            found = self._config_maps.get(name) or self._kube.config_map(self._namespace, name)
        except KubeError as error:
            if error.status != 403:
                raise
            message = "The operator may not read ConfigMaps. Give it the rules of manifests/rbac/role.yaml."
            raise ObstacleError(Reason.CONFIG_MAP_MISSING, message) from None
        if not found:
            raise ObstacleError(Reason.CONFIG_MAP_MISSING, self._waiting_for("ConfigMap", name))
        return self._config_maps.setdefault(name, found)

    def _waiting_for(self, kind: str, name: str) -> str:
        return f"Waiting for the {kind} {name!r} in the namespace {self._namespace!r}."
