"""All that a job's spec asks of its namespace: accounts, images, Secrets and the rest, each with its field."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from qdp.spec.job_file import AnySpec
from qdp.spec.pod_template import Container, PodSpec, PodTemplate, PodVolume, Reference
from qdp.spec.pods import Pod
from qdp.spec.storage import Storage
from qdp.spec.uri import S3
from qdp_operator.kinds import input_storage, places

#: Stands for AWS S3 among endpoints.
AWS = "aws"
QUEUE_PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"


class What(Enum):
    SERVICE_ACCOUNT = "service account"
    IMAGE = "image"
    PRIORITY_CLASS = "priority class"
    SECRET = "Secret"
    CONFIG_MAP = "ConfigMap"
    VOLUME_CLAIM = "volume claim"
    CSI_DRIVER = "CSI driver"
    ENDPOINT = "endpoint"
    AUTOSCALING = "autoscaling"
    TOKEN = "token"


class Use(NamedTuple):
    what: What
    name: str
    field: str
    #: The object must exist before a pod is made, and a Secret must have the label.
    is_awaited: bool = False


def uses(spec: AnySpec) -> list[Use]:
    return list(_of_job(spec))


def storages(spec: AnySpec) -> dict[str, Storage]:
    own = input_storage(spec)
    return {"spec.storage": spec.storage} | ({"spec.input.storage": own} if own else {})


def pods_of(spec: AnySpec) -> dict[str, Pod]:
    """The head, whose fields the submitter shares, and the worker groups that the spec lists."""
    return {"spec.head": spec.head} | {f"spec.workers[{n}]": group for n, group in enumerate(spec.workers)}


def _of_job(spec: AnySpec) -> Iterator[Use]:
    yield from _named(What.IMAGE, spec.image, "spec.image")
    yield from _named(What.SERVICE_ACCOUNT, spec.service_account_name, "spec.serviceAccountName")
    if _falls_back_on_the_default_account(spec):
        yield Use(What.SERVICE_ACCOUNT, "default", "spec.serviceAccountName")
    yield from _named(What.PRIORITY_CLASS, spec.queue_priority_class, "spec.queuePriorityClass")
    for n, name in enumerate(spec.image_pull_secrets):  # Only the kubelet reads these, so they need no label.
        yield Use(What.SECRET, name, f"spec.imagePullSecrets[{n}]")
    for n, volume in enumerate(spec.volumes):
        yield Use(What.VOLUME_CLAIM, volume.claim_name, f"spec.volumes[{n}].claimName")
    for at, storage in storages(spec).items():
        yield from _of_storage(spec, storage, at)
    yield from _of_template(spec.pod_template, "spec.podTemplate")
    for at, pod in pods_of(spec).items():
        yield from _named(What.PRIORITY_CLASS, pod.priority_class_name, f"{at}.priorityClassName")
        yield from _named(What.PRIORITY_CLASS, pod.labels.get(QUEUE_PRIORITY_LABEL), f"{at}.labels")
        for n, variable in enumerate(pod.env):
            yield from _of_variable(variable.name, variable.value, f"{at}.env[{n}]")
        yield from _of_template(pod.pod_template, f"{at}.podTemplate")
    for n, group in enumerate(spec.workers):
        if group.min_replicas is not None:
            yield Use(What.AUTOSCALING, "", f"spec.workers[{n}].minReplicas")


def _falls_back_on_the_default_account(spec: AnySpec) -> bool:
    if spec.service_account_name or spec.pod_template.spec.service_account_name:
        return False
    return not spec.workers or not all(
        p.pod_template.spec.service_account_name for p in pods_of(spec).values()
    )


def _of_storage(spec: AnySpec, storage: Storage, at: str) -> Iterator[Use]:
    elsewhere = "input.uri" if input_storage(spec) else None
    is_used = storage is not spec.storage or any(
        uri.startswith(S3) for field, uri in places(spec).items() if field != elsewhere
    )
    if is_used:
        yield Use(What.ENDPOINT, (storage.endpoint or AWS).rstrip("/"), f"{at}.endpoint")
    if storage.secret_name:  # The Secret and the CA are awaited when the store is opened.
        yield Use(What.SECRET, storage.secret_name, f"{at}.secretName")
    if storage.ca_config_map:
        yield Use(What.CONFIG_MAP, storage.ca_config_map.name, f"{at}.caConfigMap")


def _of_template(template: PodTemplate, at: str) -> Iterator[Use]:
    priority = template.metadata.labels.get(QUEUE_PRIORITY_LABEL)
    yield from _named(What.PRIORITY_CLASS, priority, f"{at}.metadata.labels")
    yield from _of_pod(template.spec, f"{at}.spec")


def _of_pod(pod: PodSpec, at: str) -> Iterator[Use]:
    yield from _named(What.SERVICE_ACCOUNT, pod.service_account_name, f"{at}.serviceAccountName")
    yield from _named(What.PRIORITY_CLASS, pod.priority_class_name, f"{at}.priorityClassName")
    if pod.automount_service_account_token:
        yield Use(What.TOKEN, "", f"{at}.automountServiceAccountToken")
    for n, secret in enumerate(pod.image_pull_secrets):
        yield _secret(secret.name, f"{at}.imagePullSecrets[{n}]")
    for field, containers in (("containers", pod.containers), ("initContainers", pod.init_containers)):
        for n, container in enumerate(containers):
            yield from _of_container(container, f"{at}.{field}[{n}]")
    for n, volume in enumerate(pod.volumes):
        yield from _of_volume(volume, f"{at}.volumes[{n}]")


def _of_container(container: Container, at: str) -> Iterator[Use]:
    yield from _named(What.IMAGE, container.image, f"{at}.image")
    for n, variable in enumerate(container.env):
        yield from _of_variable(variable.name, variable.value, f"{at}.env[{n}]")
        if source := variable.value_from:
            yield from _referred(source.secret_key_ref, source.config_map_key_ref, f"{at}.env[{n}]")
    for n, whole in enumerate(container.env_from):
        yield from _referred(whole.secret_ref, whole.config_map_ref, f"{at}.envFrom[{n}]")


def _of_variable(name: str, value: str | None, at: str) -> Iterator[Use]:
    """Yield the endpoint that a variable names, since the AWS client uses it if the job names none."""
    if name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        yield from _named(What.ENDPOINT, value and value.rstrip("/"), at)


def _of_volume(volume: PodVolume, at: str) -> Iterator[Use]:
    yield from _referred(None, volume.config_map, at)
    if volume.secret:
        yield _secret(volume.secret.secret_name, at)
    if volume.persistent_volume_claim:
        yield Use(What.VOLUME_CLAIM, volume.persistent_volume_claim.claim_name, at)
    if volume.csi:
        yield Use(What.CSI_DRIVER, volume.csi.driver, at)
        yield from _referred(volume.csi.node_publish_secret_ref, None, at)
    for source in volume.projected.sources if volume.projected else ():
        yield from _referred(source.secret, source.config_map, at)
        if source.service_account_token is not None:
            yield Use(What.TOKEN, "", at)


def _referred(secret: Reference | None, config_map: Reference | None, at: str) -> Iterator[Use]:
    if secret:
        yield _secret(secret.name, at)
    if config_map:
        yield Use(What.CONFIG_MAP, config_map.name, at, is_awaited=not config_map.optional)


def _secret(name: str, at: str) -> Use:
    """Return the use of a Secret.

    Even an optional Secret is awaited, or a pod would get whatever was later given that name.
    """
    return Use(What.SECRET, name, at, is_awaited=True)


def _named(what: What, name: str | None, at: str) -> Iterator[Use]:
    if name:
        yield Use(what, name, at)
