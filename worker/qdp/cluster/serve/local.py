"""The service on a private Ray on this machine."""

import contextlib
import ipaddress
import logging
import os
import socket
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import psutil
from ray import serve
from ray.exceptions import RayError
from ray.serve._private import replica

from qdp.cluster import session
from qdp.cluster.serve.application import Encoder, deploy, open_output
from qdp.cluster.serve.settings import Settings
from qdp.errors import ClusterError, SpecError, printable
from qdp.spec.uri import canonical_uri

log = logging.getLogger(__name__)

#: By default Ray kills a proxy that is not ready after three checks of 5 s, which a busy machine can exceed.
_SLOW_START = {"RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60"}


class LoopbackEncoder(Encoder):
    """An encoder whose replica cannot be reached from other machines.

    After it has made the encoder, a replica opens a gRPC port for calls from other deployments. Ray binds that
    port to all interfaces and has no setting for it, so we replace the function that binds it.
    """

    def __init__(self, settings: Settings) -> None:
        if bind := vars(replica).get("add_port_to_grpc_server"):
            vars(replica)["add_port_to_grpc_server"] = lambda server, _: bind(server, "127.0.0.1:0")
        super().__init__(settings)


@contextlib.contextmanager
def serving(arguments: Mapping[str, Any], host: str, port: int) -> Iterator[None]:
    """Serve on a private Ray until the context ends.

    The settings, the output and the port are checked before Ray starts.
    """
    settings = Settings.parse(dict(arguments), snake_case=True)
    open_output(settings)
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise SpecError(
            printable(f"Cannot listen on {host}:{port}: {error}. Choose another --port.")
        ) from None
    gpus = session.local_gpus(settings.device)
    placed = settings.document() | {"uri": canonical_uri(settings.uri), "device": "cuda" if gpus else "cpu"}
    logging.getLogger("ray.serve").disabled = True
    with mock.patch.dict(os.environ, _SLOW_START | dict(os.environ)), session.connected("local", gpus):
        try:
            serve.start(http_options={"host": host, "port": port})
            serve.run(deploy(LoopbackEncoder, Settings.parse(placed, snake_case=True)))
        except (RayError, RuntimeError) as error:
            raise ClusterError(printable(f"The service did not start: {str(error)[-1000:]}")) from None
        # Another version of Ray, or one of its RAY_SERVE_ variables, may open ports that we do not know of.
        if exposed := _exposed_addresses(port):
            log.warning(f"Ray also listens on {', '.join(exposed)}, which other machines may reach.")
        yield


def _exposed_addresses(service_port: int) -> list[str]:
    """List where our child processes listen beyond loopback, apart from the port that the user asked for."""
    exposed = set()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            for connection in child.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN and connection.laddr:
                    host, port = connection.laddr
                    on_loopback = ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
                    if port != service_port and not on_loopback:
                        exposed.add(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    return sorted(exposed)
