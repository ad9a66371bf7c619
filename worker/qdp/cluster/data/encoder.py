"""States as a column of a batch. Arrow has no complex type, so there a state is pairs of real numbers."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qdp.api.arrays import ArrayEncoder, as_rows
from qdp.cluster.session import device_given
from qdp.devices import DeviceChoice
from qdp.errors import InputError, SpecError, suggest
from qdp.inputs.layout import Feature, Layout
from qdp.maps import Circuit


class StateEncoder:
    """An encoder to pass to `map_batches`, or to call on a dict of NumPy arrays or PyTorch tensors.

    It replaces the `features` columns with the column `output`. `options` are those of `qdp.encode`.
    """

    def __init__(
        self,
        method: str | Circuit = "amplitude",
        features: str | Sequence[str] = "data",
        *,
        output: str = "state",
        dtype: str = "complex64",
        device: DeviceChoice = "auto",
        **options: Any,
    ) -> None:
        self._features, self._output = [features] if isinstance(features, str) else list(features), output
        if not self._features:
            raise SpecError("features: name one column or more.")
        self._encoder = ArrayEncoder({"method": method, **options}, dtype, device_given(device))

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise SpecError('StateEncoder takes a dict of arrays or tensors. Use batch_format="numpy".')
        for name in self._features:
            if name not in batch:
                raise InputError(f"The batch has no column {name!r}. {suggest(name, batch)}")
        rest = {name: column for name, column in batch.items() if name not in self._features}
        if self._output in rest:
            raise InputError(f"The batch already has a column {self._output!r}. Choose another with output=.")
        parts = [as_rows(batch[name]) for name in self._features]
        x = parts[0] if len(parts) == 1 else _library(parts[0]).concatenate(parts, axis=1)
        columns = [Feature(name, part.shape[1]) for name, part in zip(self._features, parts, strict=True)]
        states = self._encoder.encode_batch(x, Layout(features=columns).label)
        return rest | {self._output: as_pairs(states)}


def as_pairs(states: Any) -> Any:
    """A view of complex states with a last axis of (real, imaginary). Real states stay as they are."""
    if (library := _library(states)) is not np:
        return library.view_as_real(states) if states.is_complex() else states
    return states.view(states.real.dtype).reshape(*states.shape, 2) if states.dtype.kind == "c" else states


def as_complex(pairs: Any) -> Any:
    """Complex states from an array or tensor whose last axis is (real, imaginary); a view where possible."""
    if pairs.ndim != 3 or pairs.shape[-1] != 2:
        raise InputError(
            f"Expected a batch of shape (rows, 2^n, 2), got {tuple(pairs.shape)}. Are they real states?"
        )
    if (library := _library(pairs)) is not np:
        return library.view_as_complex(pairs.contiguous())
    return np.ascontiguousarray(pairs).view(np.result_type(pairs.dtype, np.complex64))[..., 0]


def _library(array: Any) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else np
