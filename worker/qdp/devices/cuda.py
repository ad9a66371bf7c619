"""The only module that imports CuPy: devices, memory, streams, compilation, and CuPy's errors as ours."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qdp.errors import CapacityError, DeviceError

#: A NumPy or a CuPy array.
Array: TypeAlias = Any

_INSTALL = (
    "Install qdp-encode[cuda12] or qdp-encode[cuda13], to suit the CUDA version that nvidia-smi shows, "
    "or use the CPU."
)
# Values of cudaError_t. The driver's CUresult gives running out of memory the same number.
_OUT_OF_MEMORY, _INSUFFICIENT_DRIVER, _NO_DEVICE = 2, 35, 100

#: The GPUs that `use` has opened a context on.
_opened: set[int] = set()
_compiling = threading.RLock()
#: The work whose kernels have been compiled, as pairs of a GPU's index and the key given to `compile_once`.
_compiled: set[tuple[int, Hashable]] = set()


@functools.cache
def xp() -> Any:
    """The `cupy` module. If it cannot be imported, this raises a DeviceError that says what to do."""
    if importlib.util.find_spec("cupy") is None:
        raise DeviceError(f"A GPU needs CuPy, which is not installed. {_INSTALL}")
    _avoid_unwritable_cache()
    try:
        import cupy
    except Exception as error:  # Mismatched CUDA packages fail in many ways besides ImportError.
        raise DeviceError(
            f"CuPy is installed but cannot be imported: {_gist(error)}. Keep one CuPy package, and packages "
            f"for one CUDA version, in an environment (PyTorch from PyPI brings CUDA 13). {_INSTALL}"
        ) from error
    return cupy


def device_count() -> int:
    """The number of GPUs that this process can use.

    If there is none, this raises a DeviceError that says why.
    """
    runtime = xp().cuda.runtime
    try:
        count = int(runtime.getDeviceCount())
    except RuntimeError as error:
        status = getattr(error, "status", None)
        if status == _INSUFFICIENT_DRIVER:
            raise DeviceError(_driver_fault(runtime.driverGetVersion())) from error
        if status != _NO_DEVICE:
            raise DeviceError(f"CUDA cannot start: {_gist(error)}. Check that nvidia-smi works.") from error
        count = 0
    if not count:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f" (CUDA_VISIBLE_DEVICES is {visible!r})"
        raise DeviceError(
            f"No GPU is visible to this process{hint}. Check that nvidia-smi lists one, or use the CPU."
        )
    return count


def current_gpu() -> int:
    """The GPU that `cuda` means in this thread: the one that the program chose with PyTorch or with CuPy."""
    device_count()
    # PyTorch and CuPy agree, except while PyTorch puts off a switch to a GPU with no context. An answer of 0
    # may be merely the default, so any other answer wins.
    torch_cuda = _torch_cuda()
    return int(torch_cuda.current_device() if torch_cuda else 0) or current_index()


@contextlib.contextmanager
def use(index: int) -> Iterator[None]:
    """Make GPU `index` this thread's device.

    CUDA's errors in the block become CapacityErrors or DeviceErrors.
    """
    cuda = xp().cuda
    try:
        with _switched_to(index):
            yield
    except (
        cuda.memory.OutOfMemoryError,
        cuda.runtime.CUDARuntimeError,
        cuda.driver.CUDADriverError,
    ) as error:
        if isinstance(error, MemoryError) or error.status == _OUT_OF_MEMORY:
            raise CapacityError(
                f"cuda:{index} ran out of memory: {_gist(error)}. Encode fewer rows at a time, choose a "
                "smaller dtype, or stop other work on the GPU."
            ) from error
        raise DeviceError(f"cuda:{index} failed: {_gist(error)}.") from error
    except (cuda.compiler.CompileException, cuda.nvrtc.NVRTCError) as error:
        raise DeviceError(f"cuda:{index}: a kernel did not compile: {error}") from error
    except RuntimeError as error:
        # A missing NVRTC or missing CUDA headers show only at the first launch, with no type of CuPy's own.
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").split(".")[0] in ("cupy", "cupy_backends", "cuda"):
            raise DeviceError(f"CuPy failed on cuda:{index}: {_gist(error)}. {_INSTALL}") from error
        raise


def name(index: int) -> str:
    return str(xp().cuda.runtime.getDeviceProperties(index)["name"].decode())


def current_index() -> int:
    return int(xp().cuda.runtime.getDevice())


def free_memory() -> int:
    """The bytes that the current device can still allocate, including those that CuPy's pool holds unused."""
    free, _ = xp().cuda.Device().mem_info
    return int(free + xp().get_default_memory_pool().free_bytes())


def new_stream() -> Any:
    """A stream on the current device that does not wait for the default stream."""
    return xp().cuda.Stream(non_blocking=True)


def pinned_bytes(size: int) -> NDArray[np.uint8]:
    """Page-locked host memory, which is released with the array."""
    cuda = xp().cuda
    try:
        # cupyx.empty_pinned would round the size up to a power of two, and keep the memory in a pool.
        memory = cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0)
    except cuda.runtime.CUDARuntimeError as error:
        if error.status != _OUT_OF_MEMORY:
            raise
        raise CapacityError(
            f"Cannot pin {size:,} bytes of host memory. Use a smaller shardSize or fewer workers."
        ) from error
    return np.ndarray((size,), np.uint8, buffer=memory)


def from_dlpack(x: Any) -> Array:
    """A CuPy view of another library's GPU array.

    The current stream waits for whatever is writing the array.
    """
    return xp().from_dlpack(x)


def to_device(host: NDArray[Any]) -> Array:
    """A C-contiguous copy of `host` on the current device."""
    return upload(host, xp().empty(host.shape, host.dtype.newbyteorder("=")))


def upload(host: NDArray[Any], array: Array) -> Array:
    """Copy `host` into the C-contiguous `array`, and return `array`.

    The caller may then change or drop `host`.
    """
    # cupy.asarray would make a pinned copy of the whole array, which CuPy's pool then keeps.
    host = np.asarray(host, array.dtype, order="C")
    if host.size:
        array.set(host)
        # If `host` is itself pinned, the copy has only been queued.
        xp().cuda.get_current_stream().synchronize()
    return array


def overlap(a: Array, b: Array) -> bool:
    """Whether the address ranges of two arrays on one GPU meet."""
    # cupy.may_share_memory takes two DLPack imports for separate allocations, and so answers no.
    (a_start, a_stop), (b_start, b_stop) = _address_range(a), _address_range(b)
    return bool(a.size and b.size) and a_start < b_stop and b_start < a_stop


def to_host(array: Array) -> NDArray[Any]:
    """A copy of `array` in host memory, made once the current stream has caught up."""
    host: NDArray[Any] = array.get()
    return host


@contextlib.contextmanager
def compile_once(work: Hashable) -> Iterator[None]:
    """Let only one thread at a time into the block, until one has finished `work` on the current device.

    CuPy compiles a kernel at its first launch and takes no lock, so threads that start together would each
    compile it. That holds for the kernels behind its array operations too.
    """
    key = current_index(), work
    with contextlib.nullcontext() if key in _compiled else _compiling:
        yield
        _compiled.add(key)


@functools.cache
def kernel(source: str, entry: str, options: tuple[str, ...]) -> Any:
    """A kernel to call with (grid, block, arguments). CuPy compiles it at its first launch on each device."""
    return xp().RawKernel(source, entry, options=options)


@contextlib.contextmanager
def _switched_to(index: int) -> Iterator[None]:
    """Switch to GPU `index` as `cupy.cuda.Device` does, but stay there if switching back would open a context.

    A thread starts on GPU 0 without having used it. Since CUDA 12, choosing a GPU opens a context there, which
    takes memory, and fails if another process has that GPU to itself.
    """
    runtime, previous, torch_cuda = xp().cuda.runtime, current_index(), _torch_cuda()
    try:
        # PyTorch has its own note of the current device, and exports only tensors that are on that device.
        with torch_cuda.device(index) if torch_cuda else contextlib.nullcontext():
            runtime.setDevice(index)
            _opened.add(index)
            yield
    finally:
        if current_index() != previous and (previous != 0 or 0 in _opened or _has_context(0)):
            runtime.setDevice(previous)


def _torch_cuda() -> Any:
    """`torch.cuda` if the program already uses it, and else None."""
    module = sys.modules.get("torch.cuda")
    return module if module and module.is_initialized() else None


def _has_context(index: int) -> bool:
    """Whether any library in this process has opened the GPU. CuPy has no call for this, so the driver is asked."""
    if (driver := _driver()) is None:
        return False
    handle, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    if driver.cuDeviceGet(ctypes.pointer(handle), index) == 0:
        driver.cuDevicePrimaryCtxGetState(handle, ctypes.pointer(flags), ctypes.pointer(active))
    return bool(active.value)


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _address_range(array: Array) -> tuple[int, int]:
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return array.data.ptr + below, array.data.ptr + above + array.itemsize


def _avoid_unwritable_cache() -> None:
    """Keep CuPy's kernel cache in memory if its folder cannot be written.

    CuPy makes that folder on import and writes to it at each compilation, and fails if it cannot.
    """
    folder = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
        # The import still wants a folder that exists. Nothing is read or written there.
        os.environ["CUPY_CACHE_DIR"] = str(Path(__file__).parent)


def _driver_fault(version: int) -> str:
    if not version:
        return (
            "No NVIDIA driver was found. Install one (in a container, pass the GPU in, as with "
            "`docker run --gpus all`), or use the CPU."
        )
    return (
        f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, which is too old for "
        "this CuPy. Update the driver, or install the CuPy for its CUDA version."
    )


def _gist(error: BaseException) -> str:
    """One line of an error. CuPy wraps a failed import in a banner, with the reason as its cause."""
    lines = str(error.__cause__ or error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
