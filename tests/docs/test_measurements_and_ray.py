"""The tables and signatures of measurements.md and ray.md, against the code."""

import ast
import inspect
import re
from pathlib import Path

import pytest
import yaml

import qdp
from qdp.cli.arguments import parse
from qdp.spec.input import Locality
from qdp.spec.kernel import KernelFields
from qdp.spec.measure import Measure, Simulator
from qdp.spec.model import Model
from qdp.spec.run import RunSettings
from tests.docs.pages import blocks, quoted, rows, section


def fields(model, prefix=""):
    """By their paths in a job file. An optional section, which has a table of its own, counts as one field."""
    found = {}
    for field in model.model_fields.values():
        if inspect.isclass(field.annotation) and issubclass(field.annotation, Model):
            found |= fields(field.annotation, f"{prefix}{field.alias}.")
        else:
            found[prefix + field.alias] = field
    return found


def column(page, title, number):
    """One column of a section's table, by the field that each row names."""
    return {quoted(row[0])[0]: row[number] for row in rows(section(page, title))}


def check_default(said, field):
    if field.is_required():
        assert said == "required"
    elif field.default is None:
        assert said != "required"
        assert not quoted(said)
    else:
        assert yaml.safe_load(*quoted(said)) == field.default


@pytest.mark.parametrize(
    ("title", "model", "defaults"),
    [
        ("Fields of `measure`", Measure, 2),
        ("Fields of `simulator`", Simulator, 1),
        ("Fields of a kernel job", KernelFields, 1),
    ],
)
def test_a_table_has_the_fields_and_defaults_of_its_model(title, model, defaults):
    said, real = column("measurements.md", title, defaults), fields(model)
    assert said.keys() == real.keys()
    for name, field in real.items():
        check_default(said[name], field)


def test_the_flags_for_measuring_exist():
    for flag in column("measurements.md", "Fields of `measure`", 1).values():
        parse(["encode", "in", "out", "--method", "angle", *quoted(flag), "1"])


def test_the_options_of_a_kernel_are_those_of_the_command_and_the_function():
    table = rows(section("measurements.md", "Options of a kernel"))
    flags = {flag.split()[0] for row in table for flag in quoted(row[0])}
    parsed = vars(parse(["kernel", "a", "--output", "K.npy"])).keys() - {"command", "version", "a", "b"}
    assert flags == {f"--{name}" for name in parsed}
    keywords = {name for row in table for name in quoted(row[1])}
    assert keywords == inspect.signature(qdp.kernel).parameters.keys() - {"a", "b", "options"}


def test_the_fields_of_locality_are_those_of_the_model():
    assert column("ray.md", "Locality", 1).keys() == fields(Locality).keys()


def test_the_defaults_of_retries_are_those_of_the_model():
    said, real = column("ray.md", "Retries and deadlines", 1), fields(RunSettings)
    assert said.keys() == {name for name in real if name.startswith("shard")}
    for name, default in said.items():
        check_default(default, real[name])


@pytest.mark.parametrize(
    ("page", "title", "source", "name"),
    [
        ("measurements.md", "`qdp.measure`", "api/measurements.py", "measure"),
        ("ray.md", "In `map_batches`", "cluster/data/encoder.py", "__init__"),
    ],
)
def test_a_signature_is_that_of_the_code(page, title, source, name):
    # The source is parsed and not imported, since importing Ray Data takes seconds.
    tree = ast.parse((Path(qdp.__file__).parent / source).read_text(encoding="utf-8"))
    [real] = (node.args for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == name)
    real.args = [argument for argument in real.args if argument.arg != "self"]
    for argument in (*real.args, *real.kwonlyargs, real.kwarg):
        argument.annotation = None
    [shown] = blocks(section(page, title), "text")
    [said] = ast.parse(re.sub(r"^[\w.]+", "def f", shown.strip()) + ": ...").body
    assert ast.unparse(said.args) == ast.unparse(real)
