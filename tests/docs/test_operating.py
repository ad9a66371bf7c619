"""The tables of installing.md, operating.md and development.md, against what they describe."""

import re
import tomllib

import yaml

from qdp.format.reports import ManifestSummary
from qdp_operator.metrics import Metrics
from qdp_operator.policy import Policy, Rules
from qdp_operator.status import Reason, Status
from tests.docs.pages import DOCS, blocks, quoted, rows, section

ROOT = DOCS.parent
CHART = ROOT / "charts/qdp-operator"


def table(page, title):
    """Each name in the first column, with the other cells of its row."""
    return {name: rest for first, *rest in rows(section(page, title)) for name in quoted(first)}


def aliases(model):
    return {field.alias or name for name, field in model.model_fields.items()}


def test_chart_values():
    listed = table("installing.md", "Chart values")
    values = {}
    for name, value in yaml.safe_load((CHART / "values.yaml").read_text()).items():
        is_group = name not in listed and isinstance(value, dict) and value
        values |= {f"{name}.{key}": inner for key, inner in value.items()} if is_group else {name: value}
    assert listed.keys() == values.keys()
    for name, (default, _) in listed.items():
        if stated := quoted(default):
            assert yaml.safe_load(stated[0]) == values[name], name
        elif name != "resources":
            assert not values[name], name


def test_build_arguments():
    arguments = re.findall(r'^ARG (\w+)="?([^"\n]*)', (ROOT / "Dockerfile.worker").read_text(), re.M)
    listed = [row for row in rows(section("installing.md", "Build arguments")) if len(row) == 3]
    assert {quoted(name)[0]: "".join(quoted(default)) for name, default, _ in listed} == dict(arguments)


def test_status_fields():
    listed = table("operating.md", "Status fields")
    assert listed.keys() == aliases(Status)
    assert set(quoted(listed["manifest"][0])) == aliases(ManifestSummary)


def test_conditions():
    listed = table("operating.md", "Conditions")
    for phase in ("Pending", "Running", "Suspended", "Succeeded", "Failed"):
        conditions = Status(phase=phase).stamped(1, "2030-01-01T00:00:00Z").conditions
        assert {name: phase in phases for name, (phases,) in listed.items()} == {
            condition.type: condition.status == "True" for condition in conditions
        }


def test_reasons():
    assert table("operating.md", "Reasons").keys() == set(Reason)


def test_alerts():
    rules = (CHART / "files/alerts.yaml").read_text()
    severities = dict(re.findall(r"- alert: (\w+).*?severity: (\w+)", rules, re.S))
    assert {name: cells[0] for name, cells in table("operating.md", "Alerts").items()} == severities


def test_metrics():
    served = {
        metric.name + ("_total" if metric.type == "counter" else "")
        for metric in Metrics(lambda: 0).registry.collect()
        if metric.name.startswith("qdp_")
    }
    assert table("operating.md", "Metrics").keys() == served


def test_policy_keys():
    def described(allowed):
        if allowed in (None, ["*"]):
            return "Any"
        return (
            f"`{str(allowed).lower()}`"
            if isinstance(allowed, bool)
            else ", ".join(map("`{}`".format, allowed))
        )

    strict = Rules.parse(yaml.safe_load((CHART / "values-strict.yaml").read_text())["policy"])
    assert {name: cells[1:] for name, cells in table("operating.md", "The policy").items()} == {
        field.alias: [described(getattr(rules, name)) or "None" for rules in (Rules(), strict)]
        for name, field in Rules.model_fields.items()
    }
    [example] = blocks(section("operating.md", "The policy"), "yaml")
    Policy.parse(yaml.safe_load(example)["policy"])


def test_rights():
    rules = yaml.safe_load((ROOT / "manifests/rbac/role.yaml").read_text())["rules"]
    assert table("operating.md", "Rights") == {
        resource: [", ".join(rule["verbs"])] for rule in rules for resource in rule["resources"]
    }


def test_make_targets():
    targets = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M))
    listed = {command.removeprefix("make ") for command in table("development.md", "Commands")}
    assert listed <= targets
    assert {target for target in targets if target.startswith(("test", "bench"))} <= listed


def test_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    listed = [
        " | ".join(re.sub(r"/|\.py", "", name) for name in quoted(layer))
        for layer, _ in rows(section("development.md", "Layers"))
    ]
    assert ["__main__", *listed] == contracts[0]["layers"]
