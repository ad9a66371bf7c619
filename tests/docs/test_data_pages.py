"""The tables of the pages on inputs, outputs and the format, against the code that they describe."""

import ast
import dataclasses
import inspect
import json
import re
from typing import get_args

import pytest

from qdp.cli.arguments import parse
from qdp.cluster.serve.settings import Settings
from qdp.dataset.batches import Batch
from qdp.dataset.reader import Dataset
from qdp.format.plan import Contents
from qdp.preprocess.fitted import Fitted
from qdp.spec.output import Output
from qdp.spec.preprocess import STEP_OPTIONS
from qdp.spec.reading import Csv, Filter
from qdp.spec.storage import InputStorage
from qdp.storage.listing import _SUFFIXES
from tests.docs.pages import quoted, rows, section


def fields(model):
    return {field.alias: field for field in model.model_fields.values()}


def choices(model, name):
    return get_args(model.model_fields[name].annotation)


def names(page, title, column=0):
    return {name for row in rows(section(page, title)) for name in quoted(row[column])}


@pytest.mark.parametrize(
    ("page", "title", "expected"),
    [
        ("inputs.md", "Filter fields", fields(Filter)),
        ("inputs.md", "CSV fields", fields(Csv)),
        ("inputs.md", "An input in another store", fields(InputStorage)),
        ("outputs.md", "What a batch holds", [field.name for field in dataclasses.fields(Batch)]),
        ("outputs.md", "Modes", choices(Output, "mode")),
        ("outputs.md", "Settings of the service", fields(Settings)),
        ("format.md", "The manifest", choices(Contents, "store")),
    ],
)
def test_a_table_names_all_that_the_code_has_and_no_more(page, title, expected):
    assert names(page, title) == set(expected)


def test_the_suffixes():
    assert names("inputs.md", "Formats", 1) == {suffix for some in _SUFFIXES.values() for suffix in some}


def test_the_defaults_of_a_filter():
    for named, default, _ in rows(section("inputs.md", "Filter fields")):
        for field in map(fields(Filter).get, quoted(named)):
            assert field.is_required() == (default == "required")
            assert quoted(default) == ([json.dumps(field.default)] if field.annotation is bool else [])


def test_the_steps_and_their_defaults():
    said = {
        quoted(step)[0]: {
            name: None if words else json.loads(value)
            for name, value, words in re.findall(r"`(\w+)` \((?:(\d+|true|false)|([^)]+))\)", options)
        }
        for step, options, *_ in rows(section("inputs.md", "Steps"))
    }
    assert said == STEP_OPTIONS


def test_the_fitted_values():
    said = {quoted(step)[0]: quoted(values) for step, values in rows(section("inputs.md", "Fitted values"))}
    assert said == {
        model.model_fields["type"].default: [name for name in model.model_fields if name != "type"]
        for model in get_args(get_args(Fitted)[0])
    }


def test_the_arguments_of_batches():
    said = {}
    for named, default, _ in rows(section("outputs.md", "Arguments of `batches`")):
        unstated = [inspect.Parameter.empty if default == "required" else None]
        said |= zip(quoted(named), list(map(ast.literal_eval, quoted(default))) or unstated, strict=True)
    _, *parameters = inspect.signature(Dataset.batches).parameters.values()
    assert said == {parameter.name: parameter.default for parameter in parameters}


def test_the_flags_and_defaults_of_the_service():
    flags, stated = {}, {}
    for argument, flag, default, _ in rows(section("outputs.md", "Settings of the service")):
        if flag.startswith("`--"):
            flags[flag.strip("`-").replace("-", "_")] = value = quoted(default)[0]
            stated |= dict.fromkeys(quoted(argument), int(value) if value.isdigit() else value)
    assert Settings.parse({"uri": "out", **stated}) == Settings.parse({"uri": "out"})
    parsed = vars(parse(["serve", "out"]))
    assert flags.keys() == parsed.keys() - {"version", "command", "output"}
    assert all(parsed[name] is None or str(parsed[name]) == value for name, value in flags.items())
