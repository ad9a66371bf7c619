"""Container images for the test node, built with buildah and no registry.

Usage, as root: python -m tests.rig.images NAME... Each is saved as an archive that the node imports.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from qdp import software
from tests.rig.jobs import ROOT
from tools.programs import CACHE, KUBERAY, KUEUE, PACKAGES, go_module, go_program, program

FOLDER = CACHE / "images"
DEBIAN_PACKAGES = (
    "buildah catatonit containerd containernetworking-plugins debootstrap iproute2 iptables runc"
)
OURS = {
    "worker-cpu": ("Dockerfile.worker", "VARIANT=cpu"),
    "worker-cuda12": ("Dockerfile.worker",),
    "operator": ("Dockerfile.operator",),
}
GITOPS_PROGRAMS = {"argocd", "flux", "redis-server"}
#: Version 0.1.0. With `first-` before its name, one of our images is built from this commit.
FIRST_RELEASE = "400f9201d54a8e6f0c1ab1a90dc24263dd95e663"


def tag(name):
    return f"localhost/{name}:test"


def archive(name):
    return FOLDER / f"{name}.tar"


def buildah(*arguments):
    # It writes locks and caches under these folders whatever it is told, so it gets private ones.
    private = 'for folder in /run /var/lib /var/cache; do mount -n -t tmpfs none $folder; done; exec "$@"'
    command = ["unshare", "--mount", "sh", "-ec", private, "sh", "buildah", "--storage-driver=overlay"]
    command += [f"--root={FOLDER}/layers", "--runroot=/run/buildah", *arguments]
    subprocess.run(command, check=True, env=os.environ | {"TMPDIR": str(FOLDER)})


def build(name, dockerfile, context, *arguments):
    # The machine's certificate authorities are lent to the build alone, for a package index behind a proxy.
    (FOLDER / "pip.conf").write_text("[global]\ncert = /run/ca.crt\ndisable-pip-version-check = true\n")
    authorities = os.environ.get("PIP_CERT", "/etc/ssl/certs/ca-certificates.crt")
    flags = ["--isolation=chroot", "--pull-never", "--layers", f"--tag={tag(name)}", f"--file={dockerfile}"]
    flags += [f"--iidfile={FOLDER}/{name}.id"]
    flags += [f"--volume={authorities}:/run/ca.crt:ro", f"--volume={FOLDER}/pip.conf:/etc/pip.conf:ro"]
    buildah("build", *flags, *(f"--build-arg={argument}" for argument in arguments), context)


def build_base():
    """Debian with Python, in place of the python:slim that the Dockerfiles start from."""
    if (done := FOLDER / "base.done").exists():
        return
    shutil.rmtree(context := FOLDER / "base", ignore_errors=True)
    packages = "--include=python3,python3-venv,ca-certificates"
    subprocess.run(
        ["debootstrap", "--variant=minbase", packages, "bookworm", context / "root"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    for unneeded in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "dev"):
        shutil.rmtree(context / "root" / unneeded)
    (context / "Dockerfile").write_text("FROM scratch\nCOPY root /\nENV PATH=/usr/sbin:/usr/bin:/sbin:/bin\n")
    build("base", context / "Dockerfile", context)
    shutil.rmtree(context)
    done.touch()


def build_around(name, binary, base, place, *command):
    shutil.rmtree(context := FOLDER / "context", ignore_errors=True)
    context.mkdir()
    shutil.copy(binary, context / "binary")
    entrypoint = ", ".join(f'"{word}"' for word in (place, *command))
    (context / "Dockerfile").write_text(
        f"FROM {base}\nCOPY binary {place}\nUSER 65532\nENTRYPOINT [{entrypoint}]\n"
    )
    build(name, context / "Dockerfile", context)


def unpack_first_release(folder, *paths):
    """It needs the project's history."""
    files = subprocess.check_output(["git", "archive", FIRST_RELEASE, *paths], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)


def build_ours(name, source, commit):
    dockerfile, *arguments = OURS[name.removeprefix("first-")]
    build(name, source / dockerfile, source, f"BASE_IMAGE={tag('base')}", f"COMMIT={commit}", *arguments)


def make(name):
    if name in OURS:
        build_ours(name, ROOT, software.commit() or "")
    elif name.startswith("first-"):
        with tempfile.TemporaryDirectory() as source:
            unpack_first_release(source)
            build_ours(name, Path(source), FIRST_RELEASE)
    elif name == "minio":
        build_around(name, program("minio"), tag("base"), "/usr/bin/minio")
    elif name == "pause":
        build_around(name, shutil.which("catatonit"), "scratch", "/pause", "-P")
    else:
        module, package = {"kuberay": (KUBERAY, ""), "kueue": (KUEUE, "/cmd/kueue")}[name]
        go_module(module)
        build_around(name, go_program(module, package), "scratch", "/manager")
    built, saved = FOLDER / f"{name}.id", FOLDER / f"{name}.saved"
    if not saved.exists() or saved.read_text() != built.read_text():
        for stale in (saved, archive(name)):
            stale.unlink(missing_ok=True)
        buildah("push", "--quiet", tag(name), f"docker-archive:{archive(name)}:{tag(name)}")
        built.rename(saved)


if __name__ == "__main__":
    needed = ("buildah", "catatonit", "containerd", "debootstrap", "ip", "iptables", "runc")
    if os.geteuid() or not all(map(shutil.which, needed)):
        sys.exit(f"Tests on real pods need root, and Debian's packages: {DEBIAN_PACKAGES}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in PACKAGES.keys() - GITOPS_PROGRAMS:  # The node has no route to fetch them by.
        program(name)
    build_base()
    for name in sys.argv[1:]:
        make(name)
    buildah("rmi", "--prune")
