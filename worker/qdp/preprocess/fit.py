"""A step's fitted values, from the statistics of the rows that reach it."""

import logging
from collections.abc import Callable

import numpy as np

from qdp.errors import InputError, counted, printable
from qdp.preprocess.fitted import Fill, Fitted, MinMax, Pca, Standardize
from qdp.preprocess.statistics import Statistics
from qdp.spec.preprocess import Step

log = logging.getLogger(__name__)

_EPSILON = float(np.finfo(np.float64).eps)


def without_data(step: Step, width: int) -> Fitted | None:
    """The fitted form of a fill step with a given value, or None for a step that needs the rows."""
    return None if step.value is None else Fill(values=[step.value] * width)


def fit(step: Step, statistics: Statistics, name_of: Callable[[int], str]) -> Fitted:
    """Fits a step to the statistics of its rows. `name_of` names the feature at a position, for messages."""
    squares = statistics.squares.diagonal() if statistics.squares.ndim == 2 else statistics.squares
    with np.errstate(all="ignore"):
        span = statistics.most - statistics.least
        needed = {"fill": statistics.mean, "minmax": span}.get(step.type, squares)
    for wrong, problem in (
        (
            statistics.count == 0,
            "has no value in any row, and so no mean. Give fill a value, or leave it out",
        ),
        (~np.isfinite(needed), "has values too large for float64 to sum"),
    ):
        if wrong.any():
            raise InputError(printable(f"preprocess: {step.type}: {name_of(int(wrong.argmax()))} {problem}."))
    match step.type:
        case "fill":
            return Fill(values=statistics.mean.tolist())
        case "standardize":
            deviation = np.sqrt(squares / statistics.count)
            # What varies by no more than the rounding of its mean is constant, as in scikit-learn.
            noise = statistics.count * _EPSILON * np.abs(statistics.mean)
            scale = np.where(deviation <= noise, 1, deviation)
            return Standardize(mean=statistics.mean.tolist(), scale=scale.tolist())
        case "minmax":
            return MinMax(
                data_min=statistics.least.tolist(),
                data_max=statistics.most.tolist(),
                **{name: step.option(name) for name in ("min", "max", "clip")},
            )
        case "pca":
            return _pca(statistics, step.option("components"))


def _pca(statistics: Statistics, count: int) -> Pca:
    rows = int(statistics.count[0])
    if rows < max(2, count):
        raise InputError(
            f"preprocess: pca: {counted(count, 'component')} cannot be fitted to {counted(rows, 'row')}."
        )
    variances, vectors = np.linalg.eigh(statistics.squares / (rows - 1))
    variances, components = np.maximum(variances[::-1], 0), vectors.T[::-1][:count]
    largest = components[np.arange(count), np.abs(components).argmax(axis=1)]
    if (rank := int((variances > variances[0] * len(variances) * _EPSILON).sum())) < count:
        log.warning(
            "The rows vary in only %s, so the other PCA components are rounding errors, which a later step "
            "would magnify. Keep fewer components.",
            counted(rank, "direction"),
        )
    return Pca(
        mean=statistics.mean.tolist(),
        components=(components * np.sign(largest)[:, None]).tolist(),
        explained_variance=variances[:count].tolist(),
        explained_variance_ratio=(variances[:count] / (variances.sum() or 1)).tolist(),
    )
