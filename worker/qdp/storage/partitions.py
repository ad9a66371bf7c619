"""Hive keys in paths, as in `day=2026-01-01/`, and the files that filters on them rule out.

This needs no array library, since the operator must arrive at the same list of files as the driver.
"""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal
from urllib.parse import unquote

from qdp.errors import InputError, abridge, printable
from qdp.spec.comparison import Comparison, TextTest, comparison_for, number
from qdp.spec.input import Input

TextKind = Literal["int", "float", "date", "bool", "text"]
Partition = Mapping[str, str | None]

#: For each kind, in order of preference, the texts that it can hold without loss. `007` and a 20-digit id fit
#: no kind, and stay text.
KIND_PATTERNS: dict[TextKind, str] = {
    "int": r"0|-?[1-9][0-9]{0,17}",
    "float": r"-?((0|[1-9][0-9]{0,14})(\.[0-9]+)?|[0-9](\.[0-9]+)?[eE][-+]([0-2]?[0-9]{1,2}|30[0-7]))",
    "date": r"[0-9]{4}-[0-9]{2}-[0-9]{2}",
    "bool": r"true|false|True|False|TRUE|FALSE",
}
_COMPARISONS: dict[TextKind, Comparison] = {
    "int": "number",
    "float": "number",
    "date": "date",
    "bool": "boolean",
}
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: str) -> dict[str, str | None]:
    """The partition keys in a file's path, with their values. Hive's null partition has the value None."""
    pairs = (part.split("=", 1) for part in path.split("/")[:-1] if "=" in part[1:])
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}


def kinds_of(partitions: Iterable[Partition]) -> dict[str, TextKind]:
    values: dict[str, set[str]] = {}
    for partition in partitions:
        for key, value in partition.items():
            values.setdefault(key, set()).update(() if value is None else [value])
    return {key: _kind_of(texts) for key, texts in values.items()}


def _kind_of(texts: set[str]) -> TextKind:
    for kind, pattern in KIND_PATTERNS.items():
        if texts and all(re.fullmatch(pattern, text) for text in texts):
            try:
                values = set(map(datetime.date.fromisoformat if kind == "date" else number, texts))
            except ValueError:
                break
            # 1.1 and 1.10 are two partitions, and must stay so.
            return kind if len(values) == len(texts) else "text"
    return "text"


def select(
    wanted: Input, partitions: Sequence[Partition], kinds: Mapping[str, TextKind]
) -> tuple[list[bool], list[str]]:
    """For each partition, whether it may hold rows that pass the filters; and any warnings for the user.

    If a partition lacks a filter's key, that filter is left to be applied to the file's rows.
    """
    passed, warnings = [True] * len(partitions), []
    for filter in (filter for filter in wanted.filters if filter.column in kinds):
        key = filter.column
        texts = sorted({text for partition in partitions if (text := partition.get(key)) is not None})
        try:
            comparison = _COMPARISONS.get(kinds[key]) or comparison_for(filter, texts, wanted.date_order)
            test = TextTest(filter, comparison, held=f"{kinds[key]}s")
            results: dict[str | None, bool | None] = {text: test(text) for text in texts}
        except InputError as error:
            raise InputError(f"{printable(wanted.uri)}: {error}") from None
        if odd := [f"{key}={text}" for text in texts if results[text] is None]:
            warnings.append(f"A filter takes {abridge(odd)} for null, because the value is not {test.noun}.")
        for n, partition in enumerate(partitions):
            if key in partition:
                passed[n] &= filter.nulls if (result := results.get(partition[key])) is None else result
    return passed, warnings
