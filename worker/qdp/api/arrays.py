"""`qdp.encode`: an array in, its states out, in the same library and on the same device."""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from qdp.api.arguments import dense_batches, dtype_name, encoding_fields, features_of, parse_encoding
from qdp.arrays import as_array, bad_row_error, device_of, is_a, is_sparse, view, warn_of_labels
from qdp.bad_rows import BadRows, bad_rows_error
from qdp.calls import explains_signature
from qdp.devices import CPU, Array, Device, cuda
from qdp.errors import InputError, SpecError
from qdp.maps import Circuit, FeatureMap, check_has_states, map_for_rows
from qdp.results.allocate import allocate
from qdp.results.states import States
from qdp.spec.encoding import Encoding
from qdp.spec.methods import ITEM_SIZE


@explains_signature
def encode(
    x: Any,
    method: str | Circuit | Mapping[str, Any] = "amplitude",
    qubits: int | None = None,
    dtype: Any = "complex64",
    out: Any = None,
    **options: Any,
) -> Any:
    """The state of each row of `x`, with the shape (rows, 2^qubits). A 1-D `x` is one row, and gives one state.

    `x` is a NumPy or CuPy array, a PyTorch tensor, a pandas DataFrame or Series, a SciPy sparse matrix, or
    nested lists. `method` is a name, a `qdp.Circuit` or a job's `encoding`, and `options` are the method's, such as
    `reps=2`. `out`, if given, is filled and returned. A bad row is an InputError.
    """
    return ArrayEncoder(encoding_fields(method, {"qubits": qubits, **options}, encode), dtype).encode(x, out)


class ArrayEncoder:
    """An encoding and a dtype, checked once and then applied to any number of arrays."""

    def __init__(
        self, encoding: Encoding | Circuit | Mapping[str, Any], dtype: Any, device: Device = CPU
    ) -> None:
        """`device` is the one that `encode_batch` uses for a batch in host memory."""
        self.encoding, self.circuit = parse_encoding(encoding)
        if self.circuit:
            check_has_states(self.circuit)
        self._dtype, self._device = dtype_name(dtype), device
        if fault := self.encoding.dtype_fault(self._dtype):
            raise SpecError(f"dtype: {fault}")

    def feature_map(self, width: int) -> FeatureMap:
        return map_for_rows(self.circuit or self.encoding, width)

    def encode(self, x: Any, out: Any = None, label: Callable[[Any], str] | None = None) -> Any:
        """The states of `x`, as `qdp.encode` returns them.

        `label` turns a feature's position into its name, for the error about a bad row.
        """
        with (device := device_of(x)).use():
            given = x if is_sparse(x) and x.ndim in (1, 2) else as_array(x)
            result, as_tensor = (
                States(self.feature_map(given.shape[-1]), self._dtype),
                is_a(x, "torch", "Tensor"),
            )
            shape = (*given.shape[:-1], result.stored.width)
            made = allocate(shape, self._dtype, device, as_tensor=as_tensor) if out is None else out
            states = _writable(made, shape, self._dtype, device).reshape(-1, shape[-1])
            overlap = np.may_share_memory if device.kind == "cpu" else cuda.overlap
            if out is not None and not is_sparse(given) and overlap(given, states):
                raise SpecError("out: it overlaps x, which would be overwritten while it is being read.")
            bad: BadRows = {}
            for start, rows in dense_batches(given):
                features = features_of(rows, result.feature_map, device)
                if features.dtype.kind == "c" and self._dtype.startswith("float"):
                    raise SpecError(
                        f"dtype: x is complex, so {self._dtype} cannot hold its states. Use complex64 or complex128."
                    )
                found = result.fill(features, device, states[start:][: len(rows)])
                bad |= {start + row: fault for row, fault in found.items()}
            if bad:
                raise bad_rows_error(bad, label) if label else bad_row_error(x, bad)
            if device.kind == "cuda" and is_a(made, "torch", "Tensor"):
                sys.modules["torch"].from_dlpack(states)  # This makes PyTorch's stream wait for the kernels.
        warn_of_labels(x, given)
        if out is None and is_a(x, "pandas", "DataFrame"):
            return sys.modules["pandas"].DataFrame(made, index=x.index, copy=False)
        if out is None and is_a(x, "pandas", "Series"):
            return sys.modules["pandas"].Series(made, name=x.name, copy=False)
        return made

    def encode_batch(self, batch: Any, label: Callable[[Any], str] | None = None) -> Any:
        """The states of an array or a tensor whose first axis is the rows.

        They are computed on the encoder's device if the batch is in host memory, and are returned in the
        batch's own library and on its own device.
        """
        if device_of(x := as_rows(batch)).kind == "cuda" or self._device.kind == "cpu":
            return self.encode(x, label=label)
        states = self._device.fetch(self.encode(self._device.put(as_array(x)), label=label))
        return states if isinstance(x, np.ndarray) else sys.modules["torch"].from_numpy(states)


def as_rows(batch: Any) -> Any:
    """`batch` as a matrix. Its first axis is the rows, and the other axes are flattened."""
    # Ray gives a list column as an array of arrays.
    if not hasattr(batch, "reshape") or batch.dtype == object:
        try:
            batch = np.array(list(batch) if isinstance(batch, np.ndarray) else batch)
        except ValueError:
            raise InputError("The rows of a batch must all have the same number of features.") from None
    return batch.reshape(len(batch), math.prod(batch.shape[1:]))


def _writable(out: Any, shape: tuple[int, ...], dtype: str, device: Device) -> Array:
    """`out` as a NumPy or CuPy array. Raises a SpecError unless an engine can write the states into it."""
    if str(actual := device_of(out)) != str(device):
        here, there = ("the CPU" if place.kind == "cpu" else place for place in (actual, device))
        raise SpecError(f"out: it is on {here}, but x is on {there}.")
    tensor, on_gpu = is_a(out, "torch", "Tensor"), device.kind == "cuda"
    if not (tensor or on_gpu or isinstance(out, np.ndarray)) or isinstance(out, np.ma.MaskedArray):
        raise SpecError(f"out: expected a NumPy or CuPy array or a PyTorch tensor, got {type(out).__name__}.")
    if tuple(out.shape) != shape:
        raise SpecError(f"out: its shape is {tuple(out.shape)}, but the states' is {shape}.")
    if (held := str(out.dtype).removeprefix("torch.")) != dtype:
        advice = f" To fill it, pass dtype={held!r}." if held in ITEM_SIZE else ""
        raise SpecError(f"out: it holds {held}, but the states are {dtype}.{advice}")
    if tensor and (out.requires_grad or out.is_conj() or out.is_neg() or str(out.layout) != "torch.strided"):
        raise SpecError("out: it must be a dense tensor that needs no gradient and is not a lazy conjugate.")
    states: Array = view(out) if tensor or on_gpu else np.asarray(out)
    if not states.flags.c_contiguous:
        raise SpecError("out: it must be C-contiguous.")
    if not on_gpu and not states.flags.writeable:
        raise SpecError("out: it is read-only.")
    address = states.data.ptr if on_gpu else states.ctypes.data
    if address % (states.itemsize if on_gpu else states.dtype.alignment):
        raise SpecError("out: its address is not aligned for its dtype.")
    return states
