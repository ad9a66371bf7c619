"""Converts the arrays, tensors, frames and lists that users hold to NumPy or CuPy arrays.

PyTorch and pandas are never imported here, only looked up among the loaded modules. A program that holds one
of their objects has imported them already.
"""

import numbers
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from qdp.advice import leaks
from qdp.bad_rows import BadRows, Fault, bad_rows_error
from qdp.calls import described, warn_caller
from qdp.devices import CPU, Array, Device, Gpu, cuda
from qdp.errors import InputError, SpecError, counted, printable

#: DLPack's device types for CUDA memory and CUDA managed memory.
_DLPACK_CUDA = (2, 13)


def device_of(x: Any) -> Device:
    """The device that holds `x`."""
    if is_a(x, "torch", "Tensor"):
        if x.device.type not in ("cpu", "cuda"):
            raise SpecError(f"A tensor on {x.device} cannot be used. Move it to the CPU or to a CUDA device.")
        return Gpu(int(x.device.index)) if x.is_cuda else CPU
    kind, index = x.__dlpack_device__() if hasattr(type(x), "__dlpack_device__") else (None, 0)
    return Gpu(int(index)) if kind in _DLPACK_CUDA else CPU


def as_array(x: Any) -> Array:
    """`x` as a numeric NumPy or CuPy array of one or two dimensions.

    The array is on the same device as `x`, and is a view of `x` where that is possible.
    """
    if is_a(x, "torch", "Tensor"):
        array = view(_plain_tensor(x))
    elif device_of(x).kind == "cuda":
        array = view(x)
    elif is_a(x, "pandas", "DataFrame") or is_a(x, "pandas", "Series"):
        array = _from_pandas(x)
    else:
        array = x.toarray() if is_sparse(x) else _from_sequence(x)
    if not array.ndim and array.dtype.kind not in "biufc":
        raise _not_rows(x)
    if array.ndim not in (1, 2):
        advice = "Flatten each sample, as with x.reshape(len(x), -1)." if array.ndim else "Put it in a list."
        raise InputError(
            f"x must be one row (1-D) or a batch of rows (2-D), but its shape is {array.shape}. {advice}"
        )
    _refuse_masked(x)
    if array.dtype.kind == "O":
        return _from_objects(x, array)
    if array.dtype.kind not in "biufc":
        raise InputError(f"x must hold numbers, but its dtype is {array.dtype}.")
    return array


def on_host(x: Any) -> Array:
    """`x` as a numeric NumPy array of one or two dimensions. An array on a GPU is copied to the host."""
    with (device := device_of(x)).use():
        return device.fetch(as_array(x))


def is_a(x: Any, module: str, name: str) -> bool:
    """Whether `x` is an instance of the class `module.name`. The module is not imported to find out."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def is_sparse(x: Any) -> bool:
    return is_a(x, "scipy.sparse", "sparray") or is_a(x, "scipy.sparse", "spmatrix")


def warn_of_labels(x: Any, array: Array) -> None:
    """Warn if a column of the frame `x` looks like a label, since every column is encoded as a feature."""
    names = [str(name) for name in getattr(x, "column_names", None) or getattr(x, "columns", ())]
    if array.ndim != 2 or len(names) != array.shape[1] or not isinstance(array, np.ndarray):
        return
    sample = array[: leaks.SAMPLE_ROWS].real
    values = {names[n]: sample[:, n].astype(float) for n in leaks.sampled(len(names))}
    if found := leaks.suspects(names, values, is_whole=len(sample) == len(array)):
        warn_caller(f"{found} If so, drop it from the frame. If not, pass x.to_numpy().")


def view(x: Any) -> Array:
    """A NumPy or CuPy array that shares its memory with `x`, which is a tensor or any array on a GPU."""
    if device_of(x).kind == "cpu":
        return x.numpy()
    return x if isinstance(x, cuda.xp().ndarray) else cuda.from_dlpack(x)


def bad_row_error(x: Any, bad: BadRows) -> InputError:
    """The error for the bad rows of `x`. For a pandas object, it names the row and column by their labels."""
    if not (is_a(x, "pandas", "DataFrame") or is_a(x, "pandas", "Series")):
        return bad_rows_error(bad)
    column, reason = bad[row := min(bad)]
    label = x.index[row : row + 1].tolist()[0] if x.ndim == 2 else row
    note = f" (index {label!r})" if label != row else ""
    bad = bad | {row: Fault(column, "missing (NA or NaN)" if reason == "NaN" else reason)}
    return bad_rows_error(bad, lambda n: repr(x.axes[-1].tolist()[n]), note)


def _not_rows(x: Any) -> InputError:
    advice = "Pass an array, a tensor, a DataFrame or lists of numbers."
    if isinstance(x, str | bytes | os.PathLike):
        advice = "Read a file into an array first, or encode it with qdp.run."
    elif isinstance(x, Iterator):
        advice = "Make a list of it first."
    elif hasattr(x, "qubits") or hasattr(x, "num_qubits"):
        advice = "The rows come first, and then the circuit."
    return InputError(f"x must be one row (1-D) or a batch of rows (2-D), but it is {described(x)}. {advice}")


def _plain_tensor(x: Any) -> Any:
    """`x` as a tensor that NumPy or CuPy can view.

    The result is dense, and has no gradient, no lazy conjugation or negation, and no dtype that only PyTorch
    has.
    """
    torch = sys.modules["torch"]
    if x.requires_grad and torch.is_grad_enabled():
        warn_caller(
            "The tensor requires gradients, but none flow through qdp, so whatever made the tensor will not be "
            "trained by way of this result. If that is intended, pass x.detach() or use torch.no_grad()."
        )
    x = (x.dequantize() if x.is_quantized else x).detach().to_dense().resolve_conj().resolve_neg()
    if x.is_complex() and x.itemsize < 8:
        return x.to(torch.complex64)
    return x.float() if x.is_floating_point() and x.itemsize < 4 else x


def _from_pandas(x: Any) -> Array:
    dtypes = list(x.dtypes) if x.ndim == 2 else [x.dtype]
    for column, dtype in enumerate(dtypes):
        if dtype.kind not in "biufc" and dtype != np.dtype(object):
            place = f"column {printable(repr(x.columns[column]))}" if x.ndim == 2 else "x"
            raise InputError(f"{place} holds {dtype}, not numbers. Convert it, or leave it out.")
    kinds = {dtype.kind for dtype in dtypes}
    if "O" in kinds:
        return np.where(x.isna(), np.nan, x.to_numpy(object))
    if len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype):
        return x.to_numpy()
    return x.to_numpy(np.complex128 if "c" in kinds else np.float64, na_value=np.nan)


def _from_sequence(x: Any) -> Array:
    try:
        array = _stacked(x)
    except (TypeError, RuntimeError) as error:
        if hasattr(x, "num_qubits"):
            raise _not_rows(x) from None
        raise InputError(f"x cannot be read as an array: {error!s:.300}") from None
    except ValueError as error:
        rows = x if isinstance(x, Iterable) else ()
        widths = [
            len(row) if hasattr(row, "__len__") and getattr(row, "ndim", None) != 0 else 1 for row in rows
        ]
        for row, width in enumerate(widths):
            if width != widths[0]:
                raise InputError(
                    f"row {row}: it has {counted(width, 'feature')}, but row 0 has {widths[0]}."
                ) from None
        raise InputError(f"x is not a matrix of numbers: {error}") from None
    # One string in a list turns every number into text, which would hide where it is.
    return np.asarray(x, object) if array.dtype.kind in "US" and isinstance(x, list | tuple) else array


def _stacked(x: Any) -> Array:
    try:
        return np.asarray(x)
    except (TypeError, RuntimeError):
        # NumPy cannot read a tensor that requires gradients, or an array on a GPU, out of a list.
        if not isinstance(x, list | tuple):
            raise
        return np.asarray([_item_on_host(item) for item in x])


def _item_on_host(item: Any) -> Array:
    if (device := device_of(item)).kind == "cpu" and not is_a(item, "torch", "Tensor"):
        return _stacked(item)
    with device.use():
        return device.fetch(view(_plain_tensor(item) if is_a(item, "torch", "Tensor") else item))


def _refuse_masked(x: Any) -> None:
    """Treat a row with a masked value as bad. NumPy would drop the mask and encode the value under it."""
    if not any(isinstance(part, np.ma.MaskedArray) for part in (x if isinstance(x, list | tuple) else [x])):
        return
    mask = np.atleast_2d(np.ma.getmaskarray(np.ma.asarray(x)))
    if rows := np.flatnonzero(mask.any(axis=1)).tolist():
        raise bad_row_error(x, {row: Fault(int(mask[row].argmax()), "masked") for row in rows})


def _from_objects(x: Any, array: Array) -> Array:
    values = np.empty(array.shape, np.complex128)
    for place, value in np.ndenumerate(array):
        try:
            if not isinstance(value, numbers.Number | np.bool_):
                raise TypeError
            values[place] = value
        except (TypeError, ValueError, OverflowError):
            reason = "null" if value is None else f"{value!r:.40} is not a number that float64 can hold"
            reason = f"{value!r:.40} is text, not a number" if isinstance(value, str) else reason
            raise bad_row_error(x, {place[0] if array.ndim == 2 else 0: Fault(place[-1], reason)}) from None
    return values if values.imag.any() else values.real
