"""The package as users get it: outside the checkout, without its extras."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.jobs import ROOT, committed

UV = Path(sys.executable).parent / "uv"


def output_of(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_a_circuit_job_and_names_its_commit(tmp_path, source):
    repository, work = tmp_path / "repository", tmp_path / "work"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".*", "__pycache__", "out", "tests"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        output_of(*git, *arguments, cwd=repository)
    commit = output_of("git", "rev-parse", "HEAD", cwd=repository)

    shutil.copytree(ROOT / "examples", work / "examples")
    output_of(UV, "venv", "-q", "--python", sys.executable, cwd=work)
    package = f"qdp-encode @ git+file://{repository}"
    if source == "wheel":  # By way of the source archive, which has no .git.
        output_of(
            UV,
            "build",
            "-q",
            "--python",
            sys.executable,
            "--no-build-isolation",
            "-o",
            tmp_path / "dist",
            cwd=repository,
        )
        package = next(tmp_path.glob("dist/*.whl"))
    output_of(
        UV,
        "pip",
        "install",
        "-q",
        "--python",
        ".venv",
        "-c",
        ROOT / "requirements/dev.txt",
        package,
        cwd=work,
    )
    shutil.rmtree(repository)

    without_ray = subprocess.run(
        [".venv/bin/qdp", "run", "examples/digits.yaml", "--ray", "local"], cwd=work, capture_output=True
    )
    assert (without_ray.returncode, b"`ray` extra" in without_ray.stderr) == (2, True)
    first_call = [".venv/bin/python", "-c", "import qdp; qdp.encode([[0], [1]], 'basis', qubits=1)"]
    said = [subprocess.run(first_call, cwd=work, capture_output=True, check=True).stderr for _ in range(2)]
    assert (said[0].count(b"Compiling qdp's CPU code"), said[1]) == (1, b"")
    output_of(".venv/bin/qdp", "run", "examples/circuit.yaml", cwd=work)
    assert "1,797 rows" in output_of(".venv/bin/qdp", "verify", "out/circuit", cwd=work)
    assert committed(work / "out/circuit").manifest.software.commit == commit
    assert list(work.glob(".venv/lib/*/site-packages/qdp/engines/cuda/**/*.cu"))
