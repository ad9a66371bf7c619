"""Looking at the first rows of a job's first file for columns that should not be, or should have been, features."""

import contextlib
from collections.abc import Sequence
from typing import Any

from qdp.advice import conversions, leaks
from qdp.errors import abridge
from qdp.inputs.base import Columns, Table
from qdp.inputs.choose import is_among, pandas_index
from qdp.inputs.columns import TEXT
from qdp.inputs.layout import InputFile, Layout
from qdp.inputs.source import Source
from qdp.spec.comparison import number


def check_text_columns(table: Table, format: str) -> None:
    """Refuse a text column that holds vectors, and warn of one that holds numbers.

    Such a column would be left out of the features unnoticed, and other columns taken in its place.
    """
    wanted, schema = table.wanted, table.schema
    ignored = [] if wanted.features else [*wanted.keep, *(filter.column for filter in wanted.filters)]
    text_ids = {kind.id for kind in TEXT}
    texts = [name for name, kind in zip(schema.names, schema.types, strict=True) if kind.id in text_ids]
    names = [
        name
        for name in texts
        if is_among(name, wanted.features or ["*"]) and not is_among(name, ignored)
        if len(schema.get_all_field_indices(name)) == 1
    ]
    if not names or not table.is_one_table or table.is_empty():
        return
    with table.named():
        read = table.reader(columns := Columns([], names))
        batches = (batch for extent in table.extents(columns) for batch in read(extent, 16) if len(batch))
        with contextlib.closing(batches):
            first: dict[str, list[object]] = next((batch.to_pydict() for batch in batches), {})
    for name in names:
        cells = [str(cell) for cell in first.get(name, ()) if cell]
        if 2 * sum(map(conversions.is_vector, cells)) > len(cells):
            raise conversions.vectors_refusal(table.place, name, cells, _in_pandas(table, format))
        if any("." in cell for cell in cells) and all(number(cell) is not None for cell in cells):
            table.remarks.append(
                f"Column {name!r} holds numbers written as text. Save them as numbers to use them."
            )


def _in_pandas(table: Any, format: str) -> str:
    """Return Python code that reads the file `f` into a DataFrame `t`, for an error message to suggest.

    The code rounds no long id, and `007` stays `007`.
    """
    if format == "jsonl":
        return 't = p.DataFrame([json.loads(s) for s in open(f, "rb") if s.strip()], dtype=object)'
    if format != "csv":
        opener = "open_stream" if table.seeks_to == "start" else "open_file"
        read = "parquet.read_table(f)" if format == "parquet" else f"ipc.{opener}(f).read_all()"
        return f"t = pyarrow.{read}.to_pandas(integer_object_nulls=True)"
    above = len(bytes(table.stream().read_at(0, table.start)).rstrip().splitlines())
    has_header = table.schema.names != list(map(str, range(len(table.schema))))
    return (
        f't = p.read_csv(f, sep=chr({ord(table.delimiter)}), encoding="{table.encoding}", skipinitialspace=True, '
        f"skiprows={above - has_header}, header={0 if has_header else None}, dtype=str, keep_default_na=False)"
        ".rename(columns=str)"
        '.apply(lambda s: n if (n := p.to_numeric(s, errors="coerce")).astype(str).equals(s) else s)'
    )


def doubts(source: Source, file: InputFile, layout: Layout, inherited: Sequence[str]) -> list[str]:
    """Return warnings about the features that we chose: columns left out, and columns that may be labels.

    A feature that the user named, or that is `inherited` from a reused fit, is not doubted.
    """
    wanted, schema, found = source.table.wanted, source.table.schema, []
    used = {feature.name for feature in layout.features}
    used |= {*layout.keep, *(filter.column for filter in wanted.filters), *pandas_index(schema)}
    unused = [f"{name} ({schema.field(n).type})" for n, name in enumerate(schema.names) if name not in used]
    if unused and not wanted.features:
        found.append(f"Not taken as features: {abridge(unused, 20)}")
    named = {"", *wanted.features, *inherited}
    ours = [feature for feature in layout.features if feature.width == 1 and feature.name not in named]
    if not ours or layout.width == 1:
        return found
    sampled = Layout(features=[ours[n] for n in leaks.sampled(len(ours))], fills_nulls=True)
    rows = next(
        source.cursor(file, sampled, leaks.SAMPLE_ROWS).batches(file.pieces, 0, file.rows)
    ).features.real
    values = {feature.name: column for feature, column in zip(sampled.features, rows.T, strict=True)}
    if suspects := leaks.suspects(
        [feature.name for feature in ours], values, is_whole=len(rows) == file.rows
    ):
        found.append(f"{suspects} If so, add it to keep (--keep). If not, name the features (--features).")
    return found
