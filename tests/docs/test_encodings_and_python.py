"""The tables and signatures of encodings.md and python.md, against the code."""

import inspect
import re
import tomllib
from typing import get_args

import pytest
import yaml
from pydantic.alias_generators import to_camel

import qdp
from qdp import errors
from qdp.circuits import limits
from qdp.format.reports import Progress
from qdp.spec.encoding import OPTIONS, Encoding
from qdp.spec.methods import ITEM_SIZE, METHODS
from tests.docs.pages import page, quoted, rows, section
from tests.rig.jobs import ROOT


def table(name, title, number=0):
    """The rows of one of a section's tables."""
    return rows(re.findall(r"(?:^\|.*\n)+", section(name, title), re.M)[number])


def names(lines):
    return [name for line in lines for name in quoted(line[0])]


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def signature(function):
    """As the manual writes it: without types or `self`, and with double quotes."""
    found = inspect.signature(function).parameters
    bare = [found[name].replace(annotation=inspect.Parameter.empty) for name in parameters(function)]
    return str(inspect.Signature(bare)).replace("'", '"')


def test_every_method_is_listed_with_its_gates():
    assert names(table("encodings.md", "Named methods")) == list(METHODS)
    assert ["amplitude", *names(table("encodings.md", "A method's gates"))] == list(METHODS)


@pytest.mark.parametrize("option", OPTIONS)
def test_an_option_has_its_methods_and_defaults(option):
    [(_, methods, said, _)] = (
        line for line in table("encodings.md", "Options") if line[0] == f"`{to_camel(option)}`"
    )
    takers = quoted(methods)
    if methods.startswith("all but"):
        takers = [name for name in METHODS if name not in takers]
    defaults = [yaml.safe_load(default.strip("`")) for default in said.split(", ")]
    if len(defaults) == 1:
        defaults *= len(takers)
    assert dict(zip(takers, defaults, strict=True)) == {
        name: method.options[option] for name, method in METHODS.items() if option in method.options
    }


def test_every_field_of_an_encoding_is_listed():
    listed = names(table("encodings.md", "Options") + table("encodings.md", "A circuit in a job"))
    assert set(listed) == set(map(to_camel, Encoding.model_fields))


def test_every_entanglement_and_dtype_is_listed():
    choices, _ = get_args(Encoding.model_fields["entanglement"].annotation)
    assert names(table("encodings.md", "Options", 1)) == list(get_args(choices))
    types = table("encodings.md", "Types and precision")
    sizes = [int(size) for line in types for size in line[1].split(",")]
    assert dict(zip(names(types), sizes, strict=True)) == ITEM_SIZE


def test_the_limits_of_a_circuit():
    assert [limit for _, limit in table("encodings.md", "Limits of a circuit")] == [
        f"{limits.MAX_QUBITS:,}",
        f"{limits.MAX_FEATURES:,}",
        f"{limits.MAX_GATES:,}",
        f"{limits.MAX_OPERATIONS:,}",
        f"{limits.MAX_NESTING:,}",
        f"{limits.MAX_QASM_BYTES >> 20} MiB",
        f"{limits.MAX_STEPS:,}",
        f"{limits.MAX_COUNTING_STEPS:,}",
    ]


def test_the_signatures():
    functions = {f"qdp.{name}": getattr(qdp, name) for name in ("encode", "run", "open")}
    functions |= {"engine.encode": qdp.QdpEngine.encode, "QuantumDataLoader": qdp.QuantumDataLoader}
    for name, function in functions.items():
        assert name + signature(function) in quoted(page("python.md").replace("```", ""))


@pytest.mark.parametrize("title", ["qdp.encode", "qdp.run", "QdpEngine"])
def test_every_argument_is_listed(title):
    assert names(table("python.md", f"`{title}`")) == parameters(getattr(qdp, title.removeprefix("qdp.")))


def test_every_attribute_of_the_progress_is_listed():
    assert set(quoted(table("python.md", "`qdp.run`")[-1][1])) == set(Progress.model_fields)


def test_every_setter_of_the_loader_is_listed():
    methods = vars(qdp.QuantumDataLoader)
    setters = [name for name in methods if not name.startswith(("_", "as_"))]
    listed = names(table("python.md", "`QuantumDataLoader`"))
    assert set(listed) == {name + signature(methods[name]) for name in setters}


@pytest.mark.parametrize("name", ["QuantumFeatures", "QuantumKernel"])
def test_every_parameter_of_a_transformer_is_listed(name):
    pytest.importorskip("sklearn")
    transformer, lines = getattr(qdp.sklearn, name), table("python.md", "Parameters of the transformers")
    listed = names(line for line in lines if line[1] in ("both", f"`{name}`"))
    assert sorted(listed) == sorted(parameters(transformer))
    positional = signature(transformer).partition(", *")[0]
    assert f"{name}{positional})" in names(table("python.md", "scikit-learn"))


def test_every_error_is_listed_with_its_bases():
    listed = {name: quoted(line[1]) for line in table("python.md", "Errors") for name in quoted(line[0])}
    assert listed == {
        name: [base.__name__ for base in error.__bases__ if base is not qdp.QdpError]
        for name, error in inspect.getmembers(errors, inspect.isclass)
        if issubclass(error, qdp.QdpError) and error is not qdp.QdpError
    }


def test_the_table_of_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name for names, _ in rows(section("python.md", "Installing")) for name in quoted(names)} == set(
        extras
    )
