"""The cores, memory and addresses that this process may use, container limits included."""

import math
import os
import socket
from pathlib import Path

import psutil

from qdp.errors import SpecError, suggest

CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The least of CPU affinity, the container's quota, NUMBA_NUM_THREADS and OMP_NUM_THREADS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers("cpu/cpu.cfs_period_us")
    if len(quota) == 2:
        limits.append(math.ceil(quota[0] / quota[1]))
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if os.environ.get(name, "").isdecimal():
            limits.append(int(os.environ[name]))
    return max(1, min(limits))


def available_memory() -> int:
    """Bytes that can be allocated without swapping or passing the container's limit."""
    available: int = psutil.virtual_memory().available
    for limit in _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes"):
        # The cgroup's own usage counts the page cache, which the kernel gives back on demand.
        available = min(available, limit - psutil.Process().memory_info().rss)
    return max(0, available)


def address_of(interface: str) -> str:
    """The first IPv4 address of a network interface, or else its first IPv6 address that is not link-local."""
    interfaces = psutil.net_if_addrs()
    if interface not in interfaces:
        raise SpecError(f"There is no network interface {interface!r}. {suggest(interface, interfaces)}")
    for family in (socket.AF_INET, socket.AF_INET6):
        for address in interfaces[interface]:
            if address.family == family and "%" not in address.address:
                return address.address
    raise SpecError(f"The network interface {interface!r} has no IP address.")


def _numbers(name: str) -> list[int]:
    """The numbers in a cgroup file.

    The list is empty if the file is absent or says that there is no limit.
    """
    try:
        words = (CGROUP / name).read_text().split()
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []
