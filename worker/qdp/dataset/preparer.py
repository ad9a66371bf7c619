"""Preparing new rows for an output's feature map, as the output's job would have done."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import bad_rows_error
from qdp.dataset.new_rows import numbers_of
from qdp.errors import InputError, counted
from qdp.format.committed import Committed
from qdp.inputs.layout import Layout
from qdp.preprocess.fitted import Fitted
from qdp.preprocess.transform import Transform
from qdp.results import Result
from qdp.spec.reading import Resize


class RowPreparer:
    """Checks and preprocesses new rows for one output. The output's plan is not read until it is needed."""

    def __init__(self, output: Committed, result: Result) -> None:
        self._output, self._result = output, result
        resize = output.manifest.spec.get("input", {}).get("resize")
        self._resize = Resize.parse(resize) if resize else None

    @cached_property
    def layout(self) -> Layout | None:
        """The columns that the output's job read, or None for an output that was made from a Ray dataset."""
        plan = self._output.plan()
        return plan.layout if plan else None

    @property
    def width(self) -> int | None:
        """The number of features in a new row."""
        return self.layout.width if self.layout else self._output.manifest.width

    @cached_property
    def fitted(self) -> list[Fitted]:
        return self._output.fitted()

    @cached_property
    def _transform(self) -> Transform:
        return Transform(self.fitted)

    def prepare(self, x: Any) -> NDArray[Any]:
        """The preprocessed features of `x`, in host memory. A bad row is an InputError.

        The result is 1-D if `x` is a single 1-D row.
        """
        given, unreadable = numbers_of(x, self.layout, self._resize)
        matrix, is_complex = np.atleast_2d(given), given.dtype.kind == "c"
        if self.width and matrix.shape[1] != self.width:
            raise InputError(
                f"A row has {counted(matrix.shape[1], 'feature')}, but this output takes {self.width:,}."
            )
        if is_complex and (
            self.fitted
            or not self._result.feature_map.normalizes
            or not (self._output.manifest.columns or "complex" in self._output.manifest.dtype)
        ):
            raise InputError("The rows are complex, but this output takes real features.")
        with np.errstate(over="ignore"):
            matrix = np.ascontiguousarray(matrix, np.complex128 if is_complex else np.float64)
        features, bad = self._result.prepare(matrix, self._transform)
        if bad := bad | unreadable:
            raise bad_rows_error(bad, self.layout.label if self.layout else str)
        return features if given.ndim == 2 else features[0]
