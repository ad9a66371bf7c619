"""`make release` in a copy of the repository. Docker's place is taken by a script that notes its arguments."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest
import yaml

from tests.deploy.installs import arguments_of, by_kind, helm
from tests.rig.jobs import ROOT

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
REGISTRY = "example.invalid:5000/team"
CHART = "charts/qdp-operator/Chart.yaml"


class Repository:
    def __init__(self, folder):
        self.root, self._docker, self._log = folder / "repository", folder / "docker", folder / "docker.log"
        for name in ("charts", "operator", "requirements", "tools", "worker"):
            shutil.copytree(ROOT / name, self.root / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in (".gitignore", "LICENSE", "Makefile", "NOTICE", "README.md", "pyproject.toml"):
            shutil.copy(ROOT / name, self.root)
        self._log.touch()
        self.docker_does("true")
        self.git("init")
        self.commit()

    def docker_does(self, line):
        self._docker.write_text(f'#!/bin/sh\necho "$@" >> {self._log}\n{line}\n')
        self._docker.chmod(0o755)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        environment = {"PATH": os.environ["PATH"]}
        return subprocess.check_output(command, cwd=self.root, env=environment, text=True).strip()

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--allow-empty", "--message=Snapshot")

    def edit(self, name, old, new):
        (self.root / name).write_text((self.root / name).read_text().replace(old, new))

    def release(self, *variables):
        # It uses the tests' own environment, into which make must not install the copy.
        command = ["make", "release", f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.demo"]
        command += [f"DOCKER={self._docker}", f"REGISTRY={REGISTRY}", *variables]
        environment = {
            name: os.environ[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME") if name in os.environ
        }
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def builds(self):
        """The arguments for each image, by its name."""
        lines = map(str.split, self._log.read_text().splitlines())
        return {words[words.index("-t") + 1]: words for words in lines}

    def refusal(self, *variables):
        done = self.release(*variables)
        assert (done.returncode, (self.root / "dist").exists()) == (2, False)
        assert "Traceback" not in done.stderr
        return done.stderr


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


@pytest.mark.parametrize("tag", [f"v{VERSION}", "reviewed"])
def test_all_has_one_version_and_the_chart_needs_no_values(repository, tag):
    repository.git("tag", tag)
    done, commit = repository.release(), repository.git("rev-parse", "HEAD")
    assert done.returncode == 0, done.stderr
    assert repository.git("status", "--porcelain") == ""

    chart, wheel, source = files = sorted((repository.root / "dist").iterdir())
    assert [file.name for file in files] == [
        f"qdp-operator-{VERSION}.tgz",
        f"qdp_encode-{VERSION}-py3-none-any.whl",
        f"qdp_encode-{VERSION}.tar.gz",
    ]
    with zipfile.ZipFile(wheel) as archive:
        assert (archive.read("qdp/COMMIT").decode(), "qdp_operator/main.py" in archive.namelist()) == (
            commit,
            True,
        )
    with tarfile.open(source) as archive:
        assert archive.extractfile(f"qdp_encode-{VERSION}/worker/qdp/COMMIT").read().decode() == commit

    operator, worker, cpu = (
        f"{REGISTRY}/qdp-{name}:{VERSION}" for name in ("operator", "worker", "worker-cpu")
    )
    builds = repository.builds()
    assert builds.keys() == {operator, worker, cpu}
    assert all(words[0] == "build" for words in builds.values())
    assert all(f"COMMIT={commit}" in builds[name] for name in (worker, cpu))

    described = yaml.safe_load(helm("show", "chart", chart))
    assert (described["version"], described["appVersion"]) == (VERSION, VERSION)
    deployment = by_kind(helm("template", "qdp", chart))["Deployment"]
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == operator
    assert f"--image={worker}" in arguments_of(deployment)


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        (CHART, f"\nversion: {VERSION}", "\nversion: 9.9.9", "Chart.yaml's version is 9.9.9, but"),
        (CHART, f"appVersion: {VERSION}", "appVersion: 9.9.9", "Chart.yaml's appVersion is 9.9.9, but"),
        ("pyproject.toml", f'version = "{VERSION}"', 'version = "9.9.9"', "has the version 9.9.9."),
        ("pyproject.toml", f'version = "{VERSION}"', 'version = "9.9.9rc1"', "needs three numbers"),
    ],
)
def test_files_that_disagree_are_refused(repository, name, old, new, said):
    repository.edit(name, old, new)
    repository.commit()
    assert said in repository.refusal()
    assert repository.builds() == {}


def test_a_git_tag_that_disagrees_is_refused(repository):
    repository.git("tag", "--annotate", "--message=Release", "v9.9.9")
    assert f"v9.9.9 is 9.9.9, but pyproject.toml has the version {VERSION}." in repository.refusal()
    repository.git("tag", f"v{VERSION}")
    repository.commit()
    assert f"The git tag v{VERSION} is on another commit." in repository.refusal()
    assert repository.builds() == {}


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        ("TAG=latest", "TAG is latest, but"),
        ("REGISTRY=", "Name your registry"),
        ("REGISTRY=https://example.invalid", "Give a host and a path"),
    ],
)
def test_a_wrong_variable_is_refused(repository, variable, said):
    assert said in repository.refusal(variable)
    assert repository.builds() == {}


@pytest.mark.parametrize("name", ["README.md", "worker/qdp/untracked.py"])
def test_a_dirty_tree_is_refused(repository, name):
    (repository.root / name).write_text("changed")
    said = repository.refusal()
    assert ("The working tree differs" in said, name in said, repository.builds()) == (True, True, {})


@pytest.mark.parametrize("line", ["exit 1", "echo changed > README.md"])
def test_nothing_is_packaged_if_an_image_fails_or_the_tree_changes_meanwhile(repository, line):
    repository.docker_does(line)
    repository.refusal()
    assert repository.builds()
