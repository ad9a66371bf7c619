"""Engines turn recipes into states: Numba on the CPU, CuPy on a GPU. Each loads on first use."""

import functools

from qdp.devices import Device, Gpu, device_named
from qdp.engines.base import Engine

__all__ = ["Engine", "open_engine", "shared_engine"]


def open_engine(device: Device, threads: int | None = None) -> Engine:
    """A new engine for `device`. An engine on the CPU uses `threads` cores, or by default all of them."""
    if isinstance(device, Gpu):
        from qdp.engines.cuda import CudaEngine

        return CudaEngine(device.index)
    from qdp.engines.cpu import CpuEngine

    return CpuEngine(threads)


@functools.cache
def shared_engine(name: str) -> Engine:
    """The engine that this process shares for work outside a job, on the device called `name`."""
    return open_engine(device_named(name))
