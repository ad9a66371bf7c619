"""AWS clients: this process's own, and guarded ones that carry a job's keys."""

import functools
import io
import os
import threading
from typing import TYPE_CHECKING, Any

import boto3
import urllib3
from botocore import UNSIGNED, exceptions
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.utils import get_environ_proxies

from qdp.errors import SpecError
from qdp.spec.storage import CA_VARIABLE, INPUT_PREFIX, KEY_VARIABLES
from qdp.storage import guarded

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# We send a CRC of our own with each write, so hashing the payload again would only triple its CPU cost.
_CONFIG = Config(
    signature_version="s3v4",
    s3={"payload_signing_enabled": False},
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    retries={"mode": "standard", "total_max_attempts": 5},
    connect_timeout=10,
    max_pool_connections=128,
)


@functools.cache
def shared_client(endpoint: str | None, region: str | None) -> "S3Client":
    """A client with this process's own credentials."""
    return _client({}, endpoint, region)


@functools.cache
def input_client(endpoint: str | None, region: str | None, anonymous: bool) -> "S3Client":
    """The client for an input that has a store of its own, and so must not follow AWS_ENDPOINT_URL."""
    given = {name.lower(): os.environ.get(INPUT_PREFIX + name) or None for name in KEY_VARIABLES}
    given["profile_name"] = os.environ.get(f"{INPUT_PREFIX}AWS_PROFILE") or None
    if bool(given["aws_access_key_id"]) != bool(given["aws_secret_access_key"]):
        raise SpecError(
            f"Set both {INPUT_PREFIX}{KEY_VARIABLES[0]} and {INPUT_PREFIX}{KEY_VARIABLES[1]}, or neither."
        )
    signing = {"signature_version": UNSIGNED} if anonymous else {}
    # If the variable is unset, the input trusts the same authorities as the output. If it is empty, the input
    # trusts the public ones.
    bundle = os.environ.get(INPUT_PREFIX + CA_VARIABLE)
    verify = None if bundle is None else bundle or True
    return _client(given, endpoint, region, verify, ignore_configured_endpoint_urls=True, **signing)


def _client(
    session: dict[str, Any],
    endpoint: str | None,
    region: str | None,
    verify: str | bool | None = None,
    **options: Any,
) -> "S3Client":
    config = _CONFIG.merge(Config(**options))
    try:
        return boto3.Session(**session).client(
            "s3", endpoint_url=endpoint, region_name=region, verify=verify, config=config
        )
    except (ValueError, exceptions.BotoCoreError) as error:
        advice = ". It should start with http:// or https://." if "Invalid endpoint" in str(error) else ""
        raise SpecError(f"The S3 settings cannot be used: {error}{advice}") from None


# A forked child, such as a data loader's worker, must not use its parent's connections.
os.register_at_fork(after_in_child=shared_client.cache_clear)
os.register_at_fork(after_in_child=input_client.cache_clear)

_SESSION_LOCK = threading.Lock()
_session = functools.cache(boto3.Session)


@functools.lru_cache(32)
def guarded_client(
    endpoint: str | None,
    region: str | None,
    keys: tuple[str, str, str | None] | None,
    seconds: float,
    authority: str | None = None,
    use_proxy: bool = False,
) -> "S3Client":
    """A client that only reads, and only through `qdp.storage.guarded`.

    It signs its requests with `keys`, or leaves them unsigned if there are none.
    """

    def send(request: Any, **_: object) -> AWSResponse:
        proxies = get_environ_proxies(request.url) if use_proxy else {}
        route = guarded.Route(authority, proxies.get(request.url.partition(":")[0]))
        reply = guarded.fetch(request.method, request.url, dict(request.headers), endpoint, seconds, route)
        body = urllib3.HTTPResponse(io.BytesIO(reply.body), preload_content=False)
        return AWSResponse(request.url, reply.status, reply.headers, body)  # type: ignore[arg-type]

    options: dict[str, Any] = {"retries": {"total_max_attempts": 1}, "ignore_configured_endpoint_urls": True}
    # The session must never look for this process's own credentials.
    key_id, secret, token = keys or ("unsigned", "unsigned", None)
    options |= {} if keys else {"signature_version": UNSIGNED}
    with _SESSION_LOCK:  # One session loads the service's model once, but is not safe for threads.
        client = _session().client(
            "s3",
            endpoint_url=endpoint,
            region_name=region or "us-east-1",
            aws_access_key_id=key_id,
            aws_secret_access_key=secret,
            aws_session_token=token,
            config=_CONFIG.merge(Config(**options)),
        )
    client.meta.events.register("before-send", send)  # type: ignore[arg-type]
    return client
