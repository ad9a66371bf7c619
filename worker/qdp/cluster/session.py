"""Connecting to Ray, or starting a private one that talks to nothing but this machine."""

import atexit
import contextlib
import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

from qdp import machine
from qdp.devices import CPU, Device, DeviceChoice, Gpu, choose_device, cuda
from qdp.errors import ClusterError, SpecError, printable

log = logging.getLogger(__name__)

_PRIVATE_RESOURCE = "qdp-private"
#: These variables keep a Ray on one machine on loopback, and stop it from reporting anything, even that its
#: usage reports are off.
PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}


def make_private_home(folder: Path) -> None:
    """Write the file that keeps a Ray head whose HOME is `folder` from querying cloud metadata addresses."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")


@contextlib.contextmanager
def connected(address: str, local_gpus: int, object_store: int | None = 80 << 20) -> Iterator[None]:
    """Join the Ray at `address` for the length of the context, or start a private Ray for "local".

    A connection that the caller already has is used and left open. `local_gpus` and `object_store` size a
    private Ray.
    """
    if ray.is_initialized():
        if address == "local":
            raise SpecError('This process is already connected to Ray. Pass ray="auto" to use that cluster.')
        yield
        return
    with contextlib.ExitStack() as stack:
        # Under `uv run`, Ray would otherwise ship the working folder and build a new environment.
        stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        with _keeping_sigterm_handler():
            if address == "local":
                _start_private(stack, local_gpus, object_store)
            else:
                _join(address)
                stack.callback(ray.shutdown)
        yield


def stay_connected() -> None:
    """Connect until the process exits, to RAY_ADDRESS or else to a private Ray.

    A Ray dataset needs this, because it outlives the call that made it.
    """
    if not ray.is_initialized():
        atexit.register((stack := contextlib.ExitStack()).close)
        stack.enter_context(connected(os.environ.get("RAY_ADDRESS", "local"), local_gpus("auto"), None))


def is_private() -> bool:
    """Whether the Ray that we are connected to is one that we started, and so will never grow."""
    return _PRIVATE_RESOURCE in ray.cluster_resources()


def local_gpus(choice: DeviceChoice) -> int:
    return cuda.device_count() if choose_device(choice).kind == "cuda" else 0


def device_given(choice: DeviceChoice) -> Device:
    """Choose a device. In a Ray task or actor, `auto` means a GPU exactly if Ray gave the process one."""
    if choice == "auto" and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE:
        return Gpu() if ray.get_gpu_ids() else CPU
    return choose_device(choice)


def this_node() -> tuple[str, str]:
    """Return the id and the address of the Ray node that this process runs on."""
    return ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]


def node_name() -> str:
    return f"{socket.gethostname()} ({this_node()[1]})"


@contextlib.contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """`ray.init` installs two handlers for SIGTERM: one in Python that exits, and one in C++ that dumps the stack.

    If the program has a handler of its own, we keep the first from being installed and replace the second.
    """
    handler = signal.getsignal(signal.SIGTERM)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        with mock.patch("ray._private.utils.set_sigterm_handler"):
            yield
    finally:
        signal.signal(signal.SIGTERM, handler)


def _start_private(stack: contextlib.ExitStack, gpus: int, object_store: int | None) -> None:
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="qdp-ray-")))
    own_home = str(Path.home())
    make_private_home(home)
    log.info("Starting a private Ray on this machine.")
    stack.callback(_reread_authentication)
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    stack.enter_context(mock.patch.dict(os.environ, PRIVATE_ENVIRONMENT | token))
    _reread_authentication()
    # Ray read the variable for this when it was imported.
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    stack.callback(ray.shutdown)
    packages = os.environ.get("PYTHONUSERBASE", f"{own_home}/.local")
    with mock.patch.dict(os.environ, HOME=str(home), PYTHONUSERBASE=packages):
        ray.init(
            address="local",
            num_cpus=machine.usable_cores(),
            num_gpus=gpus,
            resources={_PRIVATE_RESOURCE: 1},
            object_store_memory=object_store,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            # Actors need the user's own home, for AWS credentials and compiled kernels.
            runtime_env={"env_vars": {"HOME": own_home}},
        )


def _reread_authentication() -> None:
    """Make Ray forget the authentication mode and token that it has read.

    Ray keeps the first that it reads, and this process may use other clusters before or after a private one.
    """
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _join(address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and "/" not in host):
        raise SpecError(f"--ray: expected local, auto or HOST:PORT, got {address!r}.")
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        raise ClusterError(printable(f"Cannot join the Ray cluster at {address}: {error}")) from None
