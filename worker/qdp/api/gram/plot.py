"""A picture of a Gram matrix: the matrix with its rows in order of their label, and a histogram."""

import os
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from qdp.api.gram.targets import local_file
from qdp.errors import SpecError, StoreError, missing_extra, printable, suggest
from qdp.spec.uri import S3
from qdp.tasks.kernel.sides import Side
from qdp.tasks.kernel.spread import Spread

_MOST_PIXELS = 1000
_MOST_TICKS = 30
_FORMATS = (".png", ".svg", ".pdf")
_OUR_COLUMNS = ("_file", "_row", "_norm", "_truncation")


class _Axis(NamedTuple):
    title: str
    #: The rows that are drawn, evenly chosen, in order.
    rows: NDArray[np.int64]
    labels: list[str]


def plot_file(plot: Any, output: str | None, label: Any) -> str | None:
    """The path of the picture, or None if none was asked for.

    `plot=True` means a .png file beside the matrix.
    """
    if label is not None and not isinstance(label, str):
        raise SpecError(f"label: expected the name of a kept column, got {label!r:.60}.")
    if plot is None or plot is False:
        if label is not None:
            raise SpecError("label: it only orders the plot, and none was asked for.")
        return None
    if plot is True:
        if not output or output.startswith(S3):
            raise SpecError("plot: there is no local output to draw beside. Name a file, such as K.png.")
        plot = f"{os.path.splitext(output.rstrip('/'))[0]}.png"
    if not (path := local_file(plot, "plot")).lower().endswith(_FORMATS):
        raise SpecError(f"plot: {printable(path)} should end in {', '.join(_FORMATS)}.")
    return path


class Plot:
    """The picture of a matrix.

    It is set up before the matrix is computed, so that what cannot be drawn is refused before the work.
    """

    def __init__(self, path: str, a: Side, b: Side | None, label: str | None) -> None:
        self._path = path
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise missing_extra("A plot", "matplotlib", "plot") from None
        self._figure = Figure((11, 4.8), layout="constrained")
        self._down = _axis(a, label)
        self._across = _axis(b, label) if b else self._down

    def draw(self, matrix: NDArray[np.float64], spread: Spread) -> None:
        left, right = self._figure.subplots(1, 2, width_ratios=(1.15, 1))
        sample, random = spread.sample, spread.random
        # The diagonal would otherwise take up the whole colour scale.
        top = float(np.quantile(sample, 0.999)) if sample.any() else 1
        image = left.imshow(
            matrix[np.ix_(self._down.rows, self._across.rows)], vmin=0, vmax=top, aspect="auto"
        )
        self._figure.colorbar(image, ax=left, label="kernel", extend="max")
        left.set_title(f"{matrix.shape[0]:,} by {matrix.shape[1]:,}")
        _mark(left.yaxis, self._down)
        _mark(left.xaxis, self._across)
        right.hist(sample, bins=100, range=(0, 1))
        right.set(title="Values off the diagonal", xlabel="kernel", ylabel="pairs in a sample")
        if random is not None:
            right.axvline(random, color="black", linestyle="--", label=f"random states: {random:.2g}")
            right.legend()
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            self._figure.savefig(self._path, dpi=110)
        except OSError as error:
            raise StoreError(f"{printable(self._path)}: {error.strerror}.") from None


def _axis(side: Side, label: str | None) -> _Axis:
    chosen = np.linspace(0, side.count - 1, min(side.count, _MOST_PIXELS)).round().astype(np.int64)
    table = None if side.dataset is None else side.dataset.rows()
    kept = [name for name in (table.column_names if table else ()) if name not in _OUR_COLUMNS]
    if label is not None and label not in kept:
        advice = suggest(label, kept) if kept else "Name it in the job's input.keep."
        raise SpecError(printable(f"label: there is no kept column {label!r}. {advice}"))
    label = label or ("label" if "label" in kept else kept[0] if len(kept) == 1 else None)
    if table is None or label is None:
        return _Axis("row", chosen, [])
    column = table[label].combine_chunks()
    column = column.dictionary_decode() if hasattr(column, "dictionary_decode") else column
    if column.type.num_fields:
        raise SpecError(printable(f"label: the column {label!r} holds {column.type}, which has no order."))
    rows = np.asarray(pc.sort_indices(column), np.int64)[chosen]
    return _Axis(
        f"rows by {label}", rows, [printable(str(value))[:20] for value in column.take(rows).to_pylist()]
    )


def _mark(axis: Any, along: _Axis) -> None:
    """Give an axis its title, and a tick for each run of equal labels.

    A label is a user's text, so a dollar sign in it must not start a formula.
    """
    labels = along.labels
    starts = [n for n in range(len(labels)) if n == 0 or labels[n] != labels[n - 1]]
    groups = list(zip(starts, [*starts[1:], len(labels)], strict=False))[:: 1 + len(starts) // _MOST_TICKS]
    axis.set_label_text(printable(along.title), parse_math=False)
    axis.set_ticks([(a + b - 1) / 2 for a, b in groups], [labels[a] for a, _ in groups], parse_math=False)
