"""Which columns of a table are features and which are kept."""

import contextlib
import fnmatch
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa

from qdp.errors import InputError, abridge, suggest
from qdp.inputs.base import NoValuesError, Table
from qdp.inputs.columns import can_be_feature, is_null, is_number, is_vector
from qdp.spec.input import Input

#: The sidecar uses these names for its own columns, so no kept column may have one of them.
OWN_COLUMNS = ("_file", "_row", "_norm")
NEVER_ASSUMED = ("label", "labels", "target", "class", "y", "y_true", "id")
_INDEX_NAME = re.compile(r"__index_level_.*|Unnamed: 0(\.[0-9]+)?")


def choose_columns(
    types: dict[str, pa.DataType], wanted: Input, table: Table, keys: Iterable[str]
) -> tuple[list[str], list[str]]:
    """The names of the feature columns and of the kept columns.

    One of the partition `keys` becomes a feature only if the job gives its exact name.
    """
    schema, counts = table.schema, Counter([*table.schema.names, *keys])
    for name in {*wanted.keep, *wanted.features} - types.keys():
        if table.schema.names == [""] and not ({*name} & {*"*?["}):
            raise InputError(f"the file has no named columns, so none is called {name!r}.")
        if f'"range", "name": {json.dumps(name)}'.encode() in (schema.metadata or {}).get(b"pandas", b""):
            raise InputError(f"pandas stored no values for the index {name!r}. Save with reset_index().")
    for name in (filter.column for filter in wanted.filters if counts[filter.column] != 1):
        raise InputError(f"input.filters: no one column is called {name!r}. {suggest(name, types)}")
    keep = _expand(wanted.keep, list(types), {""}, "keep")
    passed_over = {*keep, *keys, *pandas_index(schema)}
    if wanted.features:
        features = _expand(wanted.features, list(types), passed_over, "features")
    else:
        passed_over |= {filter.column for filter in wanted.filters}
        features = _plain_choice({n: t for n, t in types.items() if n not in passed_over}, table)
    for name in features if wanted.features else ():
        # In CSV, a column that is asked for by name is read as numbers, whatever most of its rows hold.
        if not can_be_feature(types[name]) and not (table.decimal and name in wanted.features):
            raise InputError(f"column {name!r} is {types[name]}, not a number or a list of numbers.")
    if twice := [name for name in (*features, *keep) if counts[name] > 1]:
        raise InputError(f"more than one column is called {twice[0]!r}.")
    if taken := [name for name in keep if name in OWN_COLUMNS]:
        raise InputError(f"column {taken[0]!r} cannot be kept, as the output has one of that name.")
    return features, keep


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _expand(patterns: Sequence[str], names: list[str], passed_over: set[str], field: str) -> list[str]:
    """The columns that `patterns` match, in the order of the patterns, and within a glob in the file's order.

    A glob skips the columns in `passed_over`, but an exact name does not.
    """
    chosen, known = dict[str, None](), set(names)
    for pattern in patterns:
        globbed = (name for name in names if name not in passed_over and fnmatch.fnmatchcase(name, pattern))
        matches = [pattern] if pattern in known else list(globbed)
        # A bare `*` does not show that the user wants a label as a feature.
        if (field, pattern) == ("features", "*") and (taken := next(filter(_is_suspect, matches), None)):
            raise InputError(
                f"input.features: * would take {taken!r}, which looks like a label or an id. Keep it."
            )
        if not matches:
            raise InputError(f"input.{field}: no column matches {pattern!r}. {suggest(pattern, names)}")
        chosen |= dict.fromkeys(matches)
    return list(chosen)


def _plain_choice(types: dict[str, pa.DataType], table: Table) -> list[str]:
    vectors = [name for name, kind in types.items() if is_vector(kind)]
    numbers = [name for name, kind in types.items() if is_number(kind)]
    suspects = [name for name in (*vectors, *numbers) if _is_suspect(name)]
    others = [name for name in (*vectors, *numbers) if name not in suspects]
    if vectors and others == vectors[:1]:
        return others
    if numbers and not (vectors or suspects) and (table.is_one_table or len(numbers) == 1):
        return numbers
    refusal = NoValuesError if any(map(is_null, types.values())) else InputError
    if suspects:
        like = (
            "looks like a label or an id. Add it"
            if len(suspects) == 1
            else "look like labels or ids. Add them"
        )
        problem = f"{abridge(map(repr, suspects))} {like} to keep, or name the features"
    elif others:
        problem = f"the features could be any of {abridge(others)}. Name them"
    else:
        found = abridge(f"{name} ({kind})" for name, kind in types.items()) or "none"
        raise refusal(f"no column holds numbers or lists of numbers. Other columns: {found}.")
    raise refusal(f"{problem} (input.features, or --features).")


def _is_suspect(name: str) -> bool:
    return name.strip().lower() in NEVER_ASSUMED


def pandas_index(schema: pa.Schema) -> list[str]:
    names = list(filter(_INDEX_NAME.fullmatch, every := schema.names))
    names += itertools.takewhile(lambda name: name.startswith("Unnamed: "), every)
    with contextlib.suppress(ValueError, TypeError, KeyError):
        names += [name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)]
    return names
