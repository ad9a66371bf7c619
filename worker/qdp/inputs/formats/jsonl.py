"""JSON Lines: an object on each line, or a bare list of numbers."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from qdp.advice import conversions
from qdp.bad_rows import BadRows, Fault
from qdp.inputs.base import Columns, Extent, UnreadableRow
from qdp.inputs.columns import LISTS, is_null, is_number, wider
from qdp.inputs.formats.lines import MAX_ROW_BYTES, LinesTable

MAX_KEYS, _MOST_INNER_KEYS, _SAMPLE_ROWS = 100_000, 1000, 200
_KEY = re.compile(rb'"([^"]*+)"\s*+:')
#: A parser for when only the types of values are wanted. It skips converting fractions, which is most of the
#: cost of parsing.
_OUTLINE = json.JSONDecoder(parse_float=lambda _: 0.5).decode


class JsonlTable(LinesTable):
    def open(self) -> None:
        head, is_all = self.head(MAX_ROW_BYTES, 3)
        lines = _lines(head)[:_SAMPLE_ROWS]
        self._is_empty, rows = is_all and not lines, [_row(line) for line in lines if line != b"null"]
        # Refuse a whole table on one line, a document over many lines, or a file with no JSON at all.
        items = {type(item) for row in rows[:1] if row and type(row.get("")) is list for item in row[""]}
        is_document = lines[:1] in ([b"["], [b"{"]) and not any(rows[:3])
        is_table = dict in items or (
            len(rows) == 1 and (list in items or {"columns", "data"} <= {*(rows[0] or ())})
        )
        if is_table or is_document or 0 < rows.count(None) == len(rows):
            raise conversions.refusal(self.place, conversions.JSON_DOCUMENT)
        self._types: dict[str, pa.DataType] = {}
        self._learn(rows)
        self._sampled = dict(self._types)

    def _learn(self, rows: Iterable[dict[str, Any] | None]) -> None:
        """Record the types of new keys, and of keys that have had only nulls until these rows."""
        values, known = dict[str, list[Any]](), self._known()
        for row in filter(None, rows):
            for name in (name for name in row if name not in known):
                values.setdefault(name, []).extend([] if row[name] is None else [row[name]])
        self._types |= {name: _usual_type(sample[:_SAMPLE_ROWS]) for name, sample in values.items()}
        if len(self._types) > MAX_KEYS:
            raise self.refuse(f"it has more keys than the limit of {MAX_KEYS:,}. Use a list.")
        self.schema = pa.schema(self._types)

    def _known(self) -> set[str]:
        return {name for name, kind in self._types.items() if not is_null(kind)}

    def settle(self) -> None:
        self.extents(Columns([], []))

    def scan(self, text: bytes, origin: int) -> int:
        wanted, known, lines = self.wanted, self._known(), _lines(text)
        named = {*wanted.features, *wanted.keep, *(filter.column for filter in wanted.filters)}
        if not wanted.features or named - known:
            # A look at the texts in quotes, and then at the keys among them, spares most files from being parsed.
            parts, keys = pc.split_pattern(pa.scalar(text), b'"').values, {*map(str.encode, known)}
            quoted = parts.take(np.arange(1, len(parts), 2)).unique().to_pylist()
            if not keys or ({*quoted} - keys and {*_KEY.findall(text)} - keys):
                self._learn(map(_row, lines))
        return len(lines)

    def parse(self, text: bytes, count: int, columns: Columns) -> tuple[pa.Table, BadRows]:
        # Types are always given, or Arrow would turn text that looks like a date into one.
        known = self._types | {field.name: field.type for field in columns.types}
        types = {n: known[n] if n in columns.others else _floats(known[n]) for n in columns.all}
        if (table := _parse_quickly(text, count, types, columns.others)) is not None:
            return table, {}
        # Arrow stops at the first value of another type, and cannot say where it was.
        rows, parsed, faults = [_row(line, json.loads) for line in _lines(text)], {}, BadRows()
        faults |= {n: UnreadableRow("", "not a JSON object or list") for n, r in enumerate(rows) if r is None}
        for name, kind in types.items():
            values = [(row or {}).get(name) for row in rows]
            if kind == pa.string():
                values = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
            for n in [] if _fits(values, kind) else [n for n, v in enumerate(values) if not _fits([v], kind)]:
                faults[n] = Fault("", f"{name or 'the row'} is {json.dumps(values[n]):.60}, not {kind}")
                values[n] = None
            parsed[name] = pa.array(values, kind)
        return pa.table(parsed), faults

    def column_types(self, extents: Sequence[Extent], columns: Columns) -> pa.Schema:
        """Find the types of the kept and filtered keys over the whole file, and of features that appear late.

        A kept or filtered key becomes text if no one type fits its values, such as 1 and "n/a", or a 20-digit id.
        """
        types = {name: self._types[name] for name in columns.others}
        stream, keys = self.stream(), set[bytes]()
        for extent in extents if types else ():
            text = bytes(stream.read_at(extent.start, extent.stop - extent.start))
            # Arrow would drop the new keys of an object within the row.
            if "struct<" in str(types) or _parse_quickly(text, extent.length, types, types) is None:
                rows, keys = list(filter(None, map(_row, _lines(text)))), keys.union(_KEY.findall(text))
                for name, kind in types.items():
                    is_map = "struct<" in str(kind) and len(keys) > len(self._types) + _MOST_INNER_KEYS
                    found = None if is_map else _type_of([row.get(name) for row in rows])
                    other = kind if name in columns.features else pa.string()
                    types[name] = (found and wider(kind, found)) or other
        late = [name for name in columns.all if self._types[name] != self._sampled.get(name)]
        return pa.schema(types | {name: self._types[name] for name in late if name not in types})


def _parse_quickly(text: bytes, rows: int, types: dict[str, Any], exact: Iterable[str]) -> pa.Table | None:
    """Parse `text` with Arrow, or return None if Python's parser is needed.

    Arrow will do if every line is an object with values of these `types`, and no number in the `exact`
    columns may have been rounded.
    """
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    parsing = pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore")
    if not re.match(rb"\s*{", text):
        return None
    try:
        table = pyarrow.json.read_json(pa.py_buffer(text), reading, parsing)
    except pa.ArrowException:
        return None
    floats = (table[name].to_numpy() for name in exact if types[name] == pa.float64())
    return None if len(table) != rows or any((abs(c) >= 2**53).any() for c in floats) else table


def _lines(text: bytes) -> list[bytes]:
    return [line for line in text.replace(b"\r", b"\n").split(b"\n") if line and not line.isspace()]


def _row(line: bytes, parse: Callable[[str], Any] = _OUTLINE) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        value = parse(line.decode())
        return {"": value} if isinstance(value, list) else value if isinstance(value, dict) else None
    return None


def _type_of(values: list[Any], kind: pa.DataType | None = None) -> pa.DataType | None:
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError, RecursionError):
        return pa.array(values, kind).type
    return None


def _usual_type(values: list[Any]) -> pa.DataType:
    each = (_type_of([value]) or pa.string() for value in values)
    return _type_of(values) or Counter(each).most_common(1)[0][0]


def _floats(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, LISTS):
        return pa.list_(_floats(kind.value_type))
    return pa.float64() if pa.types.is_null(kind) or (is_number(kind) and kind != pa.bool_()) else kind


def _fits(values: list[Any], kind: pa.DataType) -> bool:
    # Arrow would take a text for a list of its characters.
    return (kind == pa.string() or str not in map(type, values)) and _type_of(values, kind) is not None
