"""A stand-in for CuPy that runs on the CPU. With its parent folder on PYTHONPATH, `--device cuda` works.

It offers a subset of CuPy's names and no others, and refuses what CuPy refuses. `QDP_EMULATED_GPUS` (1)
and `QDP_EMULATED_MEMORY` (8 GiB each, in bytes) describe the devices; `CUDA_VISIBLE_DEVICES` can hide them.
"""

import numpy as np

from . import _arrays, cuda
from ._arrays import asarray, asnumpy, empty, from_dlpack, may_share_memory, ndarray
from ._kernels import RawKernel

__all__ = ["RawKernel", "asarray", "asnumpy", "cuda", "empty", "from_dlpack", "may_share_memory", "ndarray"]
__version__ = "14.0.0+emulated"

_FUNCTIONS = """
    abs add all any arange arctan2 argmax ascontiguousarray clip concatenate copyto cos exp flatnonzero floor
    full isfinite isinf isnan multiply ones rint shares_memory sin sqrt stack subtract take where zeros
"""
globals().update({name: _arrays.on_device(getattr(np, name)) for name in _FUNCTIONS.split()})


def get_default_memory_pool():
    return cuda.memory.MemoryPool()
