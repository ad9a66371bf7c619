"""Applying fitted steps. A row's result depends on that row alone, to the last bit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault, first_faults
from qdp.preprocess.fitted import Fill, Fitted, MinMax, Pca, Standardize
from qdp.preprocess.statistics import Floats

_LEAST_RANGE = 10 * float(np.finfo(np.float64).eps)


class Transform:
    def __init__(self, steps: Sequence[Fitted] = (), *, fills: bool = False) -> None:
        """If `fills` is true, a NaN does not make a row bad, even if no fill step is among `steps` yet."""
        self._steps = [_function(step) for step in steps]
        self.fills = fills or any(isinstance(step, Fill) for step in steps)
        #: Whether each feature that comes out is still the one that went in at its position.
        self.keeps_columns = not any(isinstance(step, Pca) for step in steps)

    def apply(self, x: NDArray[Any]) -> tuple[Floats, BadRows]:
        """The transformed rows, and the bad rows that no step can take. A bad row's result means nothing."""
        bad = first_faults(x, np.isinf(x) if self.fills else ~np.isfinite(x), "is not finite")
        x = x.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            for step in self._steps:
                x = step(x)
        return x, bad

    def prepare(self, x: NDArray[Any], refused: Callable[[Any], BadRows]) -> tuple[NDArray[Any], BadRows]:
        """The transformed rows for a feature map, and the bad rows with their faults in terms of `x`.

        `refused` finds the transformed rows that the feature map itself refuses.
        """
        if not self._steps:
            return x, refused(x)
        x, before = self.apply(x)
        after = {
            row: Fault(feature if self.keeps_columns else None, f"{reason}, after preprocessing")
            for row, (feature, reason) in refused(x).items()
        }
        return x, after | before


def _function(step: Fitted) -> Callable[[Floats], Floats]:
    match step:
        case Fill():
            return partial(_fill, np.array(step.values))
        case Standardize():
            return partial(_standardize, np.array(step.mean), np.array(step.scale))
        case Pca():
            return partial(_project, np.array(step.mean), np.array(step.components))
        case MinMax():
            span = np.subtract(step.data_max, step.data_min)
            span[span < _LEAST_RANGE] = 1
            return partial(_rescale, np.array(step.data_min), span, step.min, step.max, step.clip)


def _fill(values: Floats, x: Floats) -> Floats:
    return np.where(np.isnan(x), values, x)


def _standardize(mean: Floats, scale: Floats, x: Floats) -> Floats:
    return (x - mean) / scale


def _project(mean: Floats, components: Floats, x: Floats) -> Floats:
    # The dot products are taken one at a time, since a matrix product rounds differently with the batch's
    # size.
    projected: Floats = np.vecdot((x - mean)[:, None, :], components)
    return projected


def _rescale(start: Floats, span: Floats, least: float, most: float, clip: bool, x: Floats) -> Floats:
    x = (x - start) / span * (most - least) + least
    return np.clip(x, least, most, out=x) if clip else x
