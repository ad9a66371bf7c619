"""The tables of docs/jobs.md and docs/command.md, held to the job's models and the command's parser."""

import re
import shlex

import pytest
import yaml

from qdp import errors
from qdp.cli import INTERRUPTED
from qdp.cli.arguments import _parser, parse
from qdp.cli.flags import spec_from_flags
from qdp.spec.job import Job, JobSpec
from qdp.spec.pod_template import _OPEN_IN_MAIN, Container, Metadata, PodSpec, PodVolume
from qdp.spec.pods import Pod, WorkerGroup
from qdp.spec.storage import InputStorage
from tests.docs.pages import blocks, headings, page, quoted, rows, section

#: The table has a row for each field of these sections, and one row for any other section.
SPELT_OUT = ("input", "preprocess", "encoding", "output", "storage")
[COMMANDS] = (action.choices for action in _parser()._actions if action.dest == "command")


def fields_of(model, prefix=""):
    return {prefix + field.alias: field for field in model.model_fields.values()}


def job_fields():
    fields = fields_of(JobSpec)
    for name in SPELT_OUT:
        fields |= fields_of(fields.pop(name).annotation, f"{name}.")
    return fields


def check_fields(titles, fields):
    table = [row for title in titles for row in rows(section("jobs.md", title))]
    stated = {name: default for names, default, _ in table for name in quoted(names)}
    assert stated.keys() == fields.keys()
    for name, default in stated.items():
        field = fields[name]
        assert (default == "required") == field.is_required(), name
        if isinstance(field.default, str | int) or re.fullmatch(r"`.*`|\d+", default):
            assert yaml.safe_load(default.strip("`")) == field.default, name


def flags_of(command):
    return {flag for action in COMMANDS[command]._actions for flag in action.option_strings} - {
        "-h",
        "--help",
    }


def flags_in(title):
    return {flag for row in rows(section("command.md", title)) for flag in re.findall("--[a-z-]+", row[0])}


def test_the_fields_of_a_job():
    own_secret = {"input.storage.secretName": fields_of(InputStorage)["secretName"]}
    check_fields(["Fields", "Kubernetes fields"], job_fields() | own_secret)


def test_the_fields_of_a_worker_group_and_of_the_head():
    check_fields(["Worker groups"], fields_of(WorkerGroup))
    names = [name for row in rows(section("jobs.md", "Worker groups")) for name in quoted(row[0])]
    assert set(names[names.index("resources") :]) == fields_of(Pod).keys()


def test_the_fields_of_a_pod_template():
    parts = [set(quoted(names)) for _, names in rows(section("jobs.md", "What a template may hold"))]
    metadata, *pod, main, sidecar, volume = parts
    assert metadata == fields_of(Metadata).keys()
    assert set().union(*pod) == fields_of(PodSpec).keys() - {"hostNetwork", "hostPID", "hostIPC"}
    assert (main, main | sidecar) == (set(_OPEN_IN_MAIN), set(fields_of(Container)))
    assert volume == fields_of(PodVolume).keys() - {"name"}


def test_the_example_jobs_are_valid():
    first, *fragments = map(yaml.safe_load, blocks(page("jobs.md"), "yaml"))
    Job.parse(first)
    for fragment in fragments:
        JobSpec.parse(first["spec"] | fragment["spec"])


def test_the_commands_and_their_flags():
    usages = {usage.split()[1]: usage for usage, _ in rows(section("command.md", "Commands"))}
    assert usages.keys() == COMMANDS.keys()
    stated = {command: set(re.findall("--[a-z-]+", usage)) for command, usage in usages.items()}
    stated["run"] |= flags_in("Workers")
    stated["encode"] |= flags_in("Workers") | flags_in("Flags of `qdp encode`")
    for command, flags in stated.items():
        # Other pages have the flags of these two.
        assert flags <= flags_of(command) if command in ("kernel", "serve") else flags == flags_of(command)


def test_the_flags_of_encode_name_fields_of_a_job():
    table = rows(section("command.md", "Flags of `qdp encode`"))
    assert {name for _, field in table for name in quoted(field)} <= {*job_fields(), *SPELT_OUT}


def test_the_example_commands_are_valid():
    [example] = blocks(page("command.md"), "sh")
    encode, *_ = [parse(shlex.split(line)[1:]) for line in example.splitlines()]
    spec_from_flags(encode)


def test_the_exit_statuses():
    failures = {kind.exit_status for kind in vars(errors).values() if hasattr(kind, "exit_status")}
    stated = {int(status) for status, _ in rows(section("command.md", "Exit status"))}
    assert stated == {0, INTERRUPTED, *failures}


@pytest.mark.parametrize("name", ["jobs.md", "command.md"])
def test_the_list_of_sections_is_complete(name):
    text = page(name)
    listed = re.findall(r"\[(.*?)\]", re.search(r"^Sections: (.*?)\n\n", text, re.S | re.M)[1])
    assert listed == [title for level, title, _ in headings(text) if level == 2]
