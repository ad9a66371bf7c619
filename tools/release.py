"""The steps of `make release` before and after it builds the images: `check`, and then `package`."""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import yaml

from tools.programs import program

ROOT = Path(__file__).parents[1]
CHART, DIST = ROOT / "charts/qdp-operator", ROOT / "dist"
#: The chart's value for each image that it names. The worker with CUDA runs on CPUs too.
IMAGES = {"image": "qdp-operator", "workerImage": "qdp-worker"}


def git(*arguments):
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"A release is built from a git checkout, and git says: {done.stderr.strip()}")
    return done.stdout.splitlines()


def faults(registry, image_tag):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    if not re.fullmatch(r"[a-z0-9][-a-z0-9._]*(:[0-9]+)?(/[a-z0-9][-a-z0-9._]*)*", registry):
        yield f"REGISTRY is {registry}. Give a host and a path in lower case, such as registry.example.com/team."
    # Python and Helm spell a pre-release differently, so its files would not have one version.
    if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", version):
        yield f"pyproject.toml has the version {version}. A release needs three numbers, such as 1.2.3."
    others = [(f"Chart.yaml's {key}", str(chart.get(key))) for key in ("version", "appVersion")]
    others += [("TAG", image_tag)]
    tags = git("tag", "--points-at=HEAD", "--list", "v[0-9]*")
    others += [(f"The version of the git tag {tag}", tag.removeprefix("v")) for tag in tags]
    for place, other in others:
        if other != version:
            yield f"{place} is {other}, but pyproject.toml has the version {version}."
    if f"v{version}" not in tags and git("tag", "--list", f"v{version}"):
        yield f"The git tag v{version} is on another commit. Check it out, or raise the version."
    # A file that git does not track would get into the packages too.
    if changes := git("status", "--porcelain", "--untracked-files=normal"):
        yield "\n".join(
            ["The working tree differs from the commit. Commit or remove these changes:", *changes]
        )


def check(registry, version):
    if found := list(faults(registry, version)):
        sys.exit("\n".join(found))


def with_images(values, registry):
    """The text of values.yaml with the repositories filled in. It keeps the comments, for `helm show values`."""
    for key, name in IMAGES.items():
        empty = rf'(?m)^({key}:\n(?: .*\n)*?  repository: )""'
        values, count = re.subn(empty, rf'\1"{registry}/{name}"', values)
        if count != 1:
            sys.exit(f"The chart's values.yaml has no empty {key}.repository to fill in.")
    return values.replace("No image is published, so both repositories are required. ", "")


def package(registry, version):
    check(registry, version)  # The tree may have changed while the images were built.
    with tempfile.TemporaryDirectory() as folder:
        chart, built = shutil.copytree(CHART, Path(folder, CHART.name)), Path(folder, "dist")
        (chart / "values.yaml").write_text(with_images((CHART / "values.yaml").read_text(), registry))
        uv = Path(sys.executable).with_name("uv")
        for command in (
            [program("helm"), "lint", "--quiet", chart],
            [program("helm"), "package", chart, "--destination", built],
            [uv, "build", "--quiet", "--no-build-isolation", "--python", sys.executable, "--out-dir", built],
        ):
            subprocess.run(command, cwd=ROOT, check=True)
        DIST.mkdir(exist_ok=True)
        for file in sorted(built.glob("qdp*")):
            print(f"Built {Path(shutil.copy(file, DIST)).relative_to(ROOT)}.")
    print(f"The chart needs the images in the registry: make push REGISTRY={registry}")


if __name__ == "__main__":
    {"check": check, "package": package}[sys.argv[1]](*sys.argv[2:])
