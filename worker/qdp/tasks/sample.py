"""A few rows from the start of the input, as the feature map would be given them."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp.errors import InputError
from qdp.inputs.columns import pack_schema
from qdp.inputs.layout import InputFile, Layout
from qdp.inputs.source import Source
from qdp.maps import FeatureMap
from qdp.preprocess.fit import fit, without_data
from qdp.preprocess.fitted import Fitted
from qdp.preprocess.statistics import summarize
from qdp.preprocess.transform import Transform
from qdp.spec.preprocess import Step

_MOST_ROWS = 10_000


def sample_rows(
    source: Source, file: InputFile, layout: Layout, made: FeatureMap, fitted: list[Fitted], steps: list[Step]
) -> NDArray[Any]:
    """Return the preprocessed features of the good rows in the file's first batch. There may be none.

    Steps that are not `fitted` yet are fitted to this batch, since the real fit takes a pass over the input.
    """
    layout = layout.model_copy(update={"keep": [], "kept_schema": pack_schema(pa.schema([]))})
    batch = next(source.cursor(file, layout).batches(file.pieces, 0, min(file.rows, _MOST_ROWS)))
    x, fitted = np.delete(batch.features, list(batch.faults), axis=0), list(fitted)
    # A batch may be too small for a step that the whole input suits.
    with contextlib.suppress(InputError):
        for step in () if fitted else steps:
            given, bad = Transform(fitted, fills=layout.fills_nulls).apply(x)
            if not (statistics := summarize([np.delete(given, list(bad), axis=0)], step.type == "pca")):
                return x[:0]
            fitted.append(without_data(step, layout.width) or fit(step, statistics, str))
        features, bad = Transform(fitted).prepare(x, made.bad_rows)
        return np.delete(features, list(bad), axis=0)
    return x[:0]
