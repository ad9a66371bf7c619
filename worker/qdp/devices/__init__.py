"""Where arrays live and engines run: the CPU, or one GPU."""

import contextlib
import re
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qdp import machine
from qdp.devices import cuda
from qdp.devices.cuda import Array
from qdp.errors import DeviceError, SpecError, counted

__all__ = ["CPU", "Array", "Device", "DeviceChoice", "DeviceKind", "Gpu", "choose_device", "device_named"]

DeviceKind = Literal["cpu", "cuda"]
#: What a user may ask of a job. `auto` is a GPU where one can be used, and `cuda` never turns into the CPU.
DeviceChoice = Literal["auto", "cpu", "cuda"]


class Device:
    """The CPU, whose arrays are NumPy's. `Gpu` is the only other kind."""

    kind: DeviceKind = "cpu"

    def __str__(self) -> str:
        return "cpu"

    @property
    def xp(self) -> Any:
        """The library of this device's arrays: NumPy or CuPy."""
        return np

    def use(self) -> contextlib.AbstractContextManager[None]:
        """Make this the thread's current device, on which `xp` allocates."""
        return contextlib.nullcontext()

    def put(self, host: NDArray[Any]) -> Array:
        """An array on this device with the values of `host`. It is a copy only if it has to be."""
        return host

    def fetch(self, array: Array) -> NDArray[Any]:
        """A NumPy array with the values of an array on this device. It is a copy only if it has to be."""
        return np.asarray(array)

    def free_memory(self) -> int:
        return machine.available_memory()


class Gpu(Device):
    """GPU `index`, or else the one that the program has made current.

    A DDP program may make this object before it picks the rank's GPU, or pickle it for the ranks. So while the
    current GPU is still the default, the choice waits for the first use, and a pickled copy chooses again.
    """

    kind: DeviceKind = "cuda"

    def __init__(self, index: int | None = None) -> None:
        if index is not None and not 0 <= index < (count := cuda.device_count()):
            raise DeviceError(f"There is no cuda:{index}: this process sees {counted(count, 'GPU')}.")
        self._named = index
        self._index = cuda.current_gpu() or None if index is None else index

    def __getstate__(self) -> dict[str, int | None]:
        return {"_named": self._named, "_index": self._named}

    def __str__(self) -> str:
        return f"cuda:{self.index}"

    @property
    def index(self) -> int:
        if self._index is None:
            self._index = cuda.current_gpu()
        return self._index

    @property
    def xp(self) -> Any:
        return cuda.xp()

    def use(self) -> contextlib.AbstractContextManager[None]:
        return cuda.use(self.index)

    def put(self, host: NDArray[Any]) -> Array:
        with self.use():
            return cuda.to_device(host)

    def fetch(self, array: Array) -> NDArray[Any]:
        with self.use():
            return cuda.to_host(array)

    def free_memory(self) -> int:
        with self.use():
            return cuda.free_memory()


CPU = Device()


def device_named(name: object) -> Device:
    """The device that a user means by auto, cpu, cuda or cuda:N."""
    if not (named := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", str(name))):
        raise SpecError(f"device: {name!r} is not allowed. Choose from: auto, cpu, cuda, cuda:N.")
    try:
        return CPU if named[0] == "cpu" else Gpu(int(named[1]) if named[1] else None)
    except DeviceError:
        if named[0] != "auto":
            raise
        return CPU


def check_choice(choice: str) -> None:
    if choice not in ("auto", "cpu", "cuda"):
        raise SpecError(f"device: {choice!r} is not allowed. Choose from: auto, cpu, cuda.")


def choose_device(choice: DeviceChoice) -> Device:
    """The device for a job's workers. A job spreads them over the GPUs, so `cuda:N` is refused."""
    check_choice(choice)
    return device_named(choice)
