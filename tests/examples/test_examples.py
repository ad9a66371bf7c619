"""The examples, by the commands on their pages."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qdp
from tests.docs.pages import blocks, section
from tests.rig.jobs import ROOT, cli


@pytest.mark.parametrize("name", ["a quantum-kernel SVM", "a PennyLane classifier", "a projected kernel"])
def test_the_page_runs_and_reaches_its_accuracy(tmp_path, name):
    page = section("measurements.md", f"Example: {name}")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    done = subprocess.run(
        ["sh", "-ec", re.search(r"```sh\n(qdp run.*?)```", page, re.S)[1]],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    assert "crowd" not in done.stderr
    assert float(re.search(r"Test accuracy: ([0-9.]+)", done.stdout)[1]) >= 0.9
    assert "projected" not in name or done.stdout.splitlines()[-2] in page


def test_the_measuring_page_runs(tmp_path, monkeypatch):
    page, names = section("measurements.md", "Measuring"), {}
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    cli(*re.search(r"```sh\nqdp (.*?)```", page, re.S)[1].replace("\\\n", "").split())
    shapes = 0
    for line in "".join(re.findall(r"```python\n(.*?)```", page, re.S)).splitlines():
        exec(line, names)
        if said := re.search(r"# (\(\d+, \d+\))", line):
            assert str(eval(line, names).shape) == said[1]
            shapes += 1
    assert shapes == 4


def test_the_page_on_snapshots_runs(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    page = section("outputs.md", "Appending and replacing") + section("outputs.md", "Snapshots")
    making, freeing = blocks(page, "sh")
    [reading] = blocks(section("format.md", "Reading with NumPy"), "python")
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", making], env=os.environ | path, check=True)
    said = re.findall(r"^(qdp\.open.*?)  # (.*)", page, re.M)
    assert [str(eval(call)) == shape for call, shape in said] == [True, True]
    subprocess.run(["sh", "-ec", freeing], env=os.environ | path, check=True)
    exec(reading.replace("out/digits", "out/week"), names := {})
    np.testing.assert_array_equal(names["states"], qdp.open("out/week")[:])


def test_the_kernel_pages_run(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    jobs, kernels = (section("measurements.md", title) for title in ("Kernel jobs", "Kernel matrices"))
    stored = (ROOT / "docs/format.md").read_text()
    for command in re.search(r"```sh\n(.*?)```", jobs, re.S)[1].splitlines():
        cli(*command.split()[1:])
    names, results = {}, []
    for line in "".join(re.findall(r"```python\n(.*?)```", jobs + kernels, re.S)).splitlines():
        if said := re.search(r"# (.*)", line):
            value = eval(line, names)
            results.append((str(value.shape) if np.ndim(value) else f"{value:.3f}", said[1]))
        else:
            exec(line, names)
    assert [got == said for got, said in results] == [True] * 5
    opening, tiles = re.findall(r"```python\n(.*?)```", stored, re.S)
    exec(opening.replace("out/digits", "out/svm/predict").partition("for part")[0] + tiles, names)
    np.testing.assert_array_equal(names["matrix"], names["predict"])


def test_the_circuits_page_says_what_happens(tmp_path):
    page, names = section("encodings.md", "Your own circuit"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    circuit = names["circuit"]
    assert f"# {circuit.qubits, circuit.features, circuit.gates, circuit.depth}" in page
    np.testing.assert_allclose(qdp.encode([0.6, 1.0], circuit), [0.6, 0, 0, 0.8], atol=1e-6)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert "1,797 rows" in cli("run", "examples/circuit.yaml", cwd=tmp_path).stdout
    assert re.search("# (circuit  .*)", page)[1] in cli("inspect", "out/circuit", cwd=tmp_path).stdout
