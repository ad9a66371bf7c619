"""How kernels are compiled: on first use for each type, free of the GIL, and cached where that is possible.

Numba notices a change only in a kernel's own file. After editing one that kernels call, delete the
`.nbi` files in `__pycache__`.
"""

import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counts, which cost an atomic operation per call.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def _adopt_compiled_kernels() -> None:
    """Copy the precompiled kernels of a read-only image to Numba's cache folder.

    Numba reads only a cache that it can write.
    """
    compiled, cache = os.environ.get("QDP_COMPILED_KERNELS"), os.environ.get("NUMBA_CACHE_DIR")
    if compiled and cache and not os.path.exists(cache):
        # The copy is renamed into place, since the actors of one pod start together. If that fails, the
        # kernels are merely compiled again.
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=os.path.dirname(cache)) as draft:
            os.rename(shutil.copytree(compiled, f"{draft}/cache"), cache)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Logs, once, that kernels are being compiled.

    Numba sends the event only for a kernel that is not in its cache.
    """

    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken and started.data["dispatcher"].py_func.__module__.startswith("qdp."):
            self.has_spoken = True
            # A program that has not set up logging, such as a notebook, shows only warnings.
            level = logging.INFO if log.hasHandlers() else logging.WARNING
            log.log(level, "Compiling qdp's CPU code for its first use. This takes some seconds.")

    def on_end(self, ended: event.Event) -> None:
        pass


_adopt_compiled_kernels()
event.register("numba:compile", _Announcer())


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, **_OPTIONS))
    except RuntimeError:
        # No cache folder is writable, as in a read-only container. Each process then compiles for itself.
        return cast(Function, numba.njit(function, nogil=True, **_OPTIONS))


def step(function: Function) -> Function:
    """Compile a function that only kernels call, to be inlined in them."""
    return cast(Function, numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))
