"""A real node with everything installed as a user would. Its bridge network does not enforce NetworkPolicy."""

import contextlib
import json
import os
from pathlib import Path

import pytest

from tests.e2e.jobs import Jobs
from tests.rig import images, node, sandbox
from tests.rig.control_plane import KubectlError
from tools.deploy import JOBS, Cluster, Images


@pytest.fixture(scope="session")
def plane():
    if sandbox.VARIABLE not in os.environ:
        pytest.skip("These tests need a machine of their own: run `make test-cluster` as root.")
    with node.node(Path(os.environ[sandbox.VARIABLE])) as plane:
        yield plane


@pytest.fixture(scope="session")
def cluster(plane):
    node.load(*(names := ("worker-cpu", "operator", "kuberay", "minio")))
    # No provisioner here, so MinIO's claim gets a folder.
    (disk := plane.folder / "minio").mkdir()
    disk.chmod(0o777)
    spec = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": str(disk)}}
    plane.kubectl(
        "create",
        "-f-",
        document={
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": "minio"},
            "spec": spec,
        },
    )
    cluster = Cluster(plane.kubeconfig)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(plane.folder))
        cluster.install(Images(*map(images.tag, names)), "pollSeconds=3", "retrySeconds=1")
    return cluster


@pytest.fixture
def jobs(cluster, plane, monkeypatch):
    from qdp.storage.s3_clients import shared_client

    service = json.loads(cluster.kubectl("-n", "minio", "get", "service", "minio", "-ojson"))
    with cluster.minio() as variables:
        for name, value in (
            variables | {"AWS_ENDPOINT_URL": f"http://{service['spec']['clusterIP']}:9000"}
        ).items():
            monkeypatch.setenv(name, value)
    shared_client.cache_clear()
    yield (jobs := Jobs(plane))
    # Shown only if the test failed.
    print(
        plane.kubectl("get", "-A", "qej,qkj,rayjobs,pods", "-owide"),
        plane.kubectl("-n", JOBS, "get", "events")[-6000:],
    )
    for pod in jobs.pods():
        with contextlib.suppress(KubectlError):
            print(
                pod["metadata"]["name"],
                plane.kubectl("-n", JOBS, "logs", "--tail=25", pod["metadata"]["name"]),
            )
    jobs.delete_all()
