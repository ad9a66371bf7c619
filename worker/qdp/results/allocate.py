"""Allocates the arrays that hold results, or raises an error that says what to do about the lack of memory."""

import math
import sys

import numpy as np

from qdp import machine
from qdp.devices import Array, Device
from qdp.errors import CapacityError
from qdp.spec.methods import ITEM_SIZE

#: Asking how much memory is free takes longer than filling an output smaller than this.
SURELY_FITS = 64 << 20


def allocate(shape: tuple[int, ...], dtype: str, device: Device, *, as_tensor: bool = False) -> Array:
    size, on_cpu = math.prod(shape) * ITEM_SIZE[dtype], device.kind == "cpu"
    torch = sys.modules["torch"] if as_tensor else None
    try:
        # The operating system would grant the memory, and kill the process once it is used.
        if on_cpu and size > SURELY_FITS and size > machine.available_memory():
            raise MemoryError
        if torch and not on_cpu:
            # PyTorch's allocator knows which of its streams use the result. CuPy's would not.
            return torch.empty(shape, dtype=getattr(torch, dtype), device=str(device))
        return torch.from_numpy(np.empty(shape, dtype)) if torch else device.xp.empty(shape, dtype)
    except (MemoryError, getattr(torch, "OutOfMemoryError", MemoryError)) as error:
        raise CapacityError(
            f"The states, {shape} of {dtype}, need {size / 2**30:,.1f} GiB, more than "
            f"{'this machine' if on_cpu else device} has free. "
            "Encode fewer rows at a time, or write them to storage with qdp.run."
        ) from error
