"""What the administrator decides."""

import argparse
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from qdp.spec.storage import ENDPOINT_PATTERN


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

    def allows(self, endpoint: str | None) -> bool:
        """No endpoint means AWS S3."""
        return endpoint is None or endpoint.rstrip("/") in [url.rstrip("/") for url in self.allowed_endpoints]


def parse_settings(argv: Sequence[str] | None = None) -> Settings:
    parser = argparse.ArgumentParser(
        prog="qdp-operator",
        description="Run QdpEncodeJobs and QdpKernelJobs as KubeRay RayJobs.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--image", required=True, help="the worker image of jobs that name none")
    many = partial(add, action="append")
    many("--namespace", dest="namespaces", metavar="NAME", help="to watch; repeatable (default: all)")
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


def _source(text: str) -> str:
    if re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        return text
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise argparse.ArgumentTypeError("expected a range such as 10.0.0.0/28, or a namespace") from None


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)
