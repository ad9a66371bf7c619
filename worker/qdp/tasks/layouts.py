"""Making one layout fit several sources: the types of all input files, or the features of an earlier fit."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from qdp.errors import InputError, abridge, printable
from qdp.inputs.columns import WITHOUT_VIEWS, wider
from qdp.inputs.layout import Feature, Layout
from qdp.inputs.text import NO_FLOAT


def shared_schema(names: Sequence[str], schemas: Sequence[tuple[str, pa.Schema]], is_text: bool) -> pa.Schema:
    """Return one type for each kept column, which holds its values in every file without changing any.

    `schemas` has each file's place and types. In CSV and JSON Lines files (`is_text`), a column whose types
    conflict stays text, unless it is nested.
    """
    shared, exact = dict.fromkeys(names, pa.null()), set[str]()
    for place, field in ((place, field) for place, schema in schemas for field in schema):
        field = field.with_type(WITHOUT_VIEWS.get(field.type.id, field.type))
        if field.metadata == NO_FLOAT or pa.types.is_decimal(field.type):
            exact.add(field.name)
        if (known := shared[field.name]) == field.type:
            continue
        kind = wider(known, field.type)
        if kind is None or (pa.types.is_floating(kind) and field.name in exact):
            if not is_text or known.num_fields or field.type.num_fields:
                problem = f"a kept column, {field.name!r}, is {field.type} here and {known} in earlier files"
                raise InputError(printable(f"{place}: {problem}."))
            kind = pa.string()
        _check_storable(place, field.with_type(kind))
        shared[field.name] = kind
    return pa.schema(shared)


def _check_storable(place: str, field: pa.Field) -> None:
    try:
        pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
    except (pa.ArrowException, OSError):
        problem = f"column {field.name!r} cannot be kept, because Parquet cannot store {field.type!s:.200}"
        raise InputError(printable(f"{place}: {problem}.")) from None


def align_features(layout: Layout, there: list[Feature], fitted_uri: str, place: str) -> Layout:
    """Return `layout` with its features in the order of `there`, the features of an earlier fit.

    If either side has a single list column or array, the two are matched by width alone.
    """
    here = layout.features
    widths, by_name = {f.name: f.width for f in there}, {feature.name: feature for feature in here}
    if widths == {feature.name: feature.width for feature in here}:
        return layout.model_copy(update={"features": [by_name[name] for name in widths]})
    if 1 in (len(here), len(there)) and layout.width == sum(widths.values()) > 1:
        return layout
    extra, lacking = (
        [name or "the whole array" for name in a if name not in b]
        for a, b in ((by_name, widths), (widths, by_name))
    )
    problems = [f"it has {abridge(extra)}"] * bool(extra) + [f"it lacks {abridge(lacking)}"] * bool(lacking)
    widths_differ = f"a row has {layout.width:,}, and there {sum(widths.values()):,}"
    raise InputError(
        f"{place}: its features are not those that {printable(fitted_uri)} was fitted to: "
        f"{', and '.join(problems) or widths_differ}. Choose the same ones with input.features."
    )
