"""Servers and tools that the tests run, installed from conda-forge into a cache folder on first use."""

import asyncio
import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qdp-encode"
PACKAGES = {
    "minio": "minio-server=2025.01.20.14.49.07",
    "weed": "seaweedfs=4.18",
    "mc": "minio-client=2025.3.12.17.29.24",
    "etcd": "etcd=3.4.16",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "kube-controller-manager": "kubernetes-server=1.34.3",
    "kubectl": "kubernetes-client=1.34.3",
    "kube-scheduler": "kubernetes-server=1.34.3",
    "kubelet": "kubernetes-node=1.34.3",
    "kube-proxy": "kubernetes-node=1.34.3",
    "coredns": "coredns=1.8.4",
    "helm": "kubernetes-helm=4.2.0",
    "lua": "lua=5.4",
    "prometheus": "prometheus=2.34.0",
    "go": "go-nocgo=1.26.3",
    "argocd": "argocd-cli=3.4.3",
    "redis-server": "redis-server=8.8.0",
    "flux": "flux=2.8.8",
}
KUBERAY = f"github.com/ray-project/kuberay/ray-operator@v{os.environ.get('QDP_KUBERAY') or '1.8.0'}"
KUEUE = "sigs.k8s.io/kueue@v0.17.0"
KIND = "sigs.k8s.io/kind@v0.33.0"
ARGO_CD = "github.com/argoproj/argo-cd/v3@v3.4.3"
KUSTOMIZE_CONTROLLER = "github.com/fluxcd/kustomize-controller@v1.9.5"
SOURCE_CONTROLLER = "github.com/fluxcd/source-controller@v1.9.5"
QUICKLY = (
    "-gcflags=all=-l -dwarf=false",
    "-ldflags=-s -w",
)  # What we build need not run fast, or be debugged.


def program(name):
    prefix = CACHE / "programs" / PACKAGES[name].replace("=", "-")
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            asyncio.run(_install(PACKAGES[name], prefix))
            (prefix / ".installed").touch()
    return prefix / "bin" / name


def go(*arguments, **environment):
    own = {"GOPATH": str(CACHE / "go"), "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
    inherited = {name: value for name, value in os.environ.items() if name != "GOROOT"}
    return subprocess.check_output([program("go"), *arguments], env=inherited | own | environment, cwd=CACHE)


def go_module(name):
    """The folder of a Go module's files. KubeRay's holds its CRDs."""
    return Path(json.loads(go("mod", "download", "-json", name))["Dir"])


def go_program(module, package=""):
    """Built once from a Go module's source."""
    path, version = module.split("@")
    folder = CACHE / "programs" / f"{path.rpartition('/')[2]}-{version}"
    binary = folder / f"{path}{package}".rpartition("/")[2]
    if not binary.exists():
        go("install", *QUICKLY, f"{path}{package}@{version}", GOBIN=str(folder))
    return binary


def flux_controller(module):
    """`go install` refuses these, whose go.mod takes the API from a folder that is published as a module apart."""
    path, version = module.split("@")
    name = path.rpartition("/")[2]
    binary = CACHE / "programs" / f"{name}-{version}" / name
    if not binary.exists():
        with tempfile.TemporaryDirectory() as source:
            shutil.copytree(go_module(module), source, copy_function=shutil.copyfile, dirs_exist_ok=True)
            go("-C", source, "mod", "edit", f"-dropreplace={path}/api")
            go("-C", source, "build", "-mod=mod", "-buildvcs=false", *QUICKLY, "-o", binary)
    return binary


async def _install(package, prefix):
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
