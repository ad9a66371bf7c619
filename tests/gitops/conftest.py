import ctypes
import os
import subprocess

import pytest

from tests.deploy.installs import new_namespace
from tests.gitops.team import Team, git_server
from tests.rig.control_plane import CRD, control_plane, ray_job_crd
from tests.rig.minio import minio
from tools.programs import program

CLONE_NEWNET = 0x40000000


@pytest.fixture(scope="module")
def loopback_only(programs):
    """A network namespace for all that follows, since Argo CD's controller always listens on every address."""
    for name in ("etcd", "kube-apiserver", "kubectl", "minio"):
        program(name)
    ray_job_crd()
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        assert libc.unshare(CLONE_NEWNET) == 0, f"These tests need root: {os.strerror(ctypes.get_errno())}"
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), CLONE_NEWNET) == 0


@pytest.fixture(scope="module")
def minio_url(loopback_only, tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as url:
        yield url


@pytest.fixture(scope="module")
def plane(loopback_only, tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes"), [CRD, ray_job_crd()]) as plane:
        yield plane


@pytest.fixture
def team(plane, bucket, minio_url, tmp_path):
    with git_server(tmp_path) as url:
        yield Team(new_namespace(plane), bucket, minio_url, tmp_path, url)


@pytest.fixture(params=["encode", "kernel"])
def jobs(request, team):
    """The team's namespace, as it holds jobs of one kind."""
    return team.namespace if request.param == "encode" else team.namespace.kernels
