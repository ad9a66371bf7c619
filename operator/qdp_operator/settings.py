"""The operator's settings, which the administrator gives on its command line."""

import argparse
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml

from qdp.errors import SpecError
from qdp.spec.storage import ENDPOINT_PATTERN
from qdp_operator.policy import Policy

_NAMESPACE = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


@dataclass(frozen=True)
class Settings:
    image: str
    namespaces: Sequence[str] = ()
    allowed_endpoints: Sequence[str] = ()
    kuberay_namespace: str | None = None
    kuberay_proxy_sources: Sequence[str] = ()
    ray_version: str = "2.61.0"
    poll_seconds: float = 15
    heartbeat_seconds: float = 300
    retry_seconds: float = 10
    store_seconds: float = 10
    bind: str = "0.0.0.0"
    metrics_port: int = 8080
    health_port: int = 8081
    namespace_selector: str | None = None
    policy: Policy = field(default_factory=Policy)
    use_proxy: bool = False
    leader_lease: str | None = None
    log_level: str = "info"

    def allows(self, endpoint: str | None, namespace: str = "") -> bool:
        """Whether the operator may read a store for the jobs of a namespace. No endpoint means AWS S3."""
        listed = [*self.allowed_endpoints, *(self.policy.of(namespace).endpoints or ())]
        return endpoint is None or endpoint.rstrip("/") in [url.rstrip("/") for url in listed]


def parse_settings(argv: Sequence[str] | None = None) -> Settings:
    parser = argparse.ArgumentParser(
        prog="qdp-operator",
        description="Run QdpEncodeJobs and QdpKernelJobs as KubeRay RayJobs.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--image", required=True, help="the worker image of jobs that name none")
    many = partial(add, action="append")
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--namespace",
        action="append",
        dest="namespaces",
        metavar="NAME",
        help="to watch; repeatable (default: all)",
    )
    where("--namespace-selector", metavar="SELECTOR", help="serve only the namespaces with these labels")
    add("--policy-file", dest="policy", type=_policy, metavar="PATH", help="what jobs may use, as YAML")
    add("--use-proxy", action="store_true", help="reach stores as HTTPS_PROXY, HTTP_PROXY and NO_PROXY say")
    add("--leader-lease", type=_lease, metavar="NAMESPACE/NAME", help="act only while holding this Lease")
    add("--log-level", choices=("debug", "info", "warning", "error"), help="(default: info)")
    stores = "a store besides AWS S3 that the operator may read; repeatable"
    many("--allow-endpoint", dest="allowed_endpoints", type=_endpoint, metavar="URL", help=stores)
    only = "let only the KubeRay in this namespace reach a job's dashboard"
    add("--kuberay-namespace", metavar="NAME", help=only)
    many(
        "--kuberay-proxy-source",
        dest="kuberay_proxy_sources",
        type=_source,
        metavar="CIDR|NAMESPACE",
        help="where the API server's requests to pods come from, if KubeRay has useKubernetesProxy; repeatable",
    )
    for flag, kind, meaning in (
        ("ray-version", str, "the version of Ray in the image"),
        ("poll-seconds", _positive, "how often an unfinished job is looked at"),
        ("heartbeat-seconds", _positive, "how long a driver may be silent before its attempt is replaced"),
        ("retry-seconds", _positive, "the wait before the first retry; it doubles, up to 5 minutes"),
        ("store-seconds", _positive, "the most time that one request to a store may take"),
        ("bind", str, "the address of the two ports below"),
        ("metrics-port", int, "serves /metrics"),
        ("health-port", int, "serves /healthz"),
    ):
        add(f"--{flag}", type=kind, help=f"{meaning} (default: {getattr(Settings, flag.replace('-', '_'))})")
    return Settings(**vars(parser.parse_args(argv)))


def _endpoint(url: str) -> str:
    if not re.fullmatch(ENDPOINT_PATTERN, url):
        raise argparse.ArgumentTypeError("expected a URL such as http://minio.minio:9000")
    return url


def _policy(path: str) -> Policy:
    try:
        return Policy.parse(yaml.safe_load(Path(path).read_bytes()))
    except (OSError, yaml.YAMLError, SpecError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None


def _lease(text: str) -> str:
    if not re.fullmatch(f"{_NAMESPACE}/[-a-z0-9.]+", text):
        raise argparse.ArgumentTypeError("expected a namespace and a name, such as qdp-system/qdp-operator")
    return text


def _source(text: str) -> str:
    if re.fullmatch(_NAMESPACE, text):
        return text
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise argparse.ArgumentTypeError("expected a range such as 10.0.0.0/28, or a namespace") from None


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)
