"""An HTTP transport for reading a store on someone else's behalf, with limits on hosts, bytes and time."""

import contextlib
import functools
import http.client
import re
import socket
import ssl
import threading
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from urllib3.util import make_headers

from qdp.errors import StoreError, printable

MAX_REPLY_BYTES = 5 << 20
_CA_ADVICE = " Name a private CA in storage.caConfigMap. An input.storage needs a caConfigMap of its own."
_AWS_S3 = re.compile(r"([a-z0-9.-]+\.)?s3(\.[a-z]{2}(-[a-z]+)+-[0-9])?\.amazonaws\.com(\.cn)?")


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Route(NamedTuple):
    #: Certificates, as PEM, to trust in place of the machine's.
    authority: str | None = None
    #: The URL of an HTTP proxy.
    proxy: str | None = None


_DIRECT = Route()


def may_ask(url: str, endpoint: str | None) -> bool:
    """Whether `url` is on the endpoint's own host, or is on AWS S3 if there is no endpoint."""
    asked = urlsplit(url)
    if endpoint:
        return asked[:2] == urlsplit(endpoint)[:2]
    return asked.scheme == "https" and bool(_AWS_S3.fullmatch(asked.netloc))


def fetch(
    method: str,
    url: str,
    headers: Mapping[str, str],
    endpoint: str | None,
    seconds: float,
    route: Route = _DIRECT,
) -> Reply:
    """Send one GET or HEAD. It follows no redirect, and ends after `seconds` even if the server keeps trickling."""
    parts = urlsplit(url)
    if method not in ("GET", "HEAD") or not may_ask(url, endpoint):
        raise StoreError(printable(f"Refused to send a {method} to {parts.netloc}."))
    connection, target, for_proxy = _connection(parts, route, seconds)
    late = threading.Event()
    try:
        connection.connect()
        watchdog = threading.Timer(seconds, _cut_off, (connection.sock, late))
        watchdog.daemon = True
        watchdog.start()
        try:
            connection.request(method, target, headers={**headers, **for_proxy})
            with connection.getresponse() as reply:
                body = reply.read(MAX_REPLY_BYTES + 1)
        finally:
            watchdog.cancel()
        if len(body) > MAX_REPLY_BYTES:
            raise StoreError(f"{parts.netloc} sent a reply of more than {MAX_REPLY_BYTES >> 20} MiB.")
        if late.is_set() or reply.length:
            raise ConnectionError("the reply broke off")
        return Reply(reply.status, dict(reply.getheaders()), body)
    except (OSError, http.client.HTTPException) as error:
        if late.is_set() or isinstance(error, TimeoutError):
            raise StoreError(f"{parts.netloc} did not answer within {seconds:g} s.") from None
        way = " by way of the proxy" if route.proxy else ""
        is_unknown = isinstance(error, ssl.SSLCertVerificationError) and not route.authority
        advice = _CA_ADVICE if is_unknown else ""
        raise StoreError(
            printable(f"{parts.netloc} cannot be reached{way}: {error!s:.200}{advice}")
        ) from None
    finally:
        connection.close()


def _connection(
    url: SplitResult, route: Route, seconds: float
) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
    """The connection for `url`, the target of the request, and the headers that it must carry for the proxy."""
    address, target = url.netloc, url._replace(scheme="", netloc="").geturl()
    login: dict[str, str] = {}
    if route.proxy:
        proxy = urlsplit(route.proxy if "://" in route.proxy else f"http://{route.proxy}")
        if proxy.scheme != "http":
            raise StoreError("The operator's proxy must have a URL that starts with http://.")
        user, _, address = proxy.netloc.rpartition("@")
        login = make_headers(proxy_basic_auth=unquote(user))
        address += "" if proxy.port else ":80"
    if url.scheme == "http":
        return (
            http.client.HTTPConnection(address, timeout=seconds),
            url.geturl() if route.proxy else target,
            login,
        )
    connection = http.client.HTTPSConnection(address, timeout=seconds, context=tls_context(route.authority))
    if route.proxy:
        connection.set_tunnel(url.netloc, headers=login)
    return connection, target, {}


@functools.lru_cache(32)
def tls_context(authority: str | None) -> ssl.SSLContext:
    # The comments in a bundle may name a CA in any script, and Python takes only ASCII here.
    return ssl.create_default_context(cadata=authority and authority.encode("ascii", "replace").decode())


def _cut_off(connection: socket.socket, late: threading.Event) -> None:
    late.set()
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
