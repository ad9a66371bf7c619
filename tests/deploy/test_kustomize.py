"""The folders of manifests/, applied to a real API server as the manual says."""

import os
import subprocess

import boto3
import pytest

from qdp.spec.job_file import load_jobs
from qdp_operator.names import STORAGE_LABEL
from qdp_operator.settings import Settings, parse_settings
from tests.deploy.installs import (
    MANIFESTS,
    arguments_of,
    assert_restricted,
    await_crd,
    by_kind,
    get,
    new_namespace,
)
from tests.rig.control_plane import CRD
from tests.rig.minio import minio


@pytest.fixture
def namespace(plane):
    yield new_namespace(plane)
    plane.kubectl("delete", "--ignore-not-found", "-f", CRD)


def test_the_crd_alone_accepts_every_example(plane, namespace):
    plane.kubectl("apply", "-k", MANIFESTS / "crd")
    await_crd(plane)
    namespace.kubectl("apply", "-f", MANIFESTS / "examples")
    jobs = [spec for path in (MANIFESTS / "examples").iterdir() for spec in load_jobs(path)]
    assert len(get(namespace, "qej,qkj")["items"]) == len(jobs) > len(namespace.items("qdpencodejobs")) > 0


def test_the_install_and_an_overlay_that_names_both_images(plane, namespace):
    plane.kubectl("apply", "-k", MANIFESTS / "install")
    await_crd(plane)
    account = "--as=system:serviceaccount:qdp-system:qdp-operator"
    assert namespace.kubectl("auth", "can-i", "create", "rayjobs", account) == "yes\n"

    plane.kubectl("apply", "-k", MANIFESTS / "overlay")
    deployment = get(plane, "-n", "qdp-system", "deployment/qdp-operator")
    assert_restricted(namespace, deployment)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "registry.example.com/qdp-operator:v1"
    assert parse_settings(arguments_of(deployment)) == Settings(
        image="registry.example.com/qdp-worker:v1",
        allowed_endpoints=["http://minio.minio:9000"],
        kuberay_namespace="kuberay",
    )


def test_minio_and_the_secret_for_jobs(plane, namespace):
    plane.kubectl("apply", "-k", MANIFESTS / "minio")
    namespace.kubectl("apply", "-f", MANIFESTS / "minio/job-secret.yaml")
    made = get(plane, "-n", "minio", "deployment/minio", "service/minio", "pvc/minio", "secret/minio-root")
    deployment, service, _, root = made["items"]
    assert_restricted(namespace, deployment)
    assert service["spec"]["selector"] == deployment["spec"]["template"]["metadata"]["labels"]
    secret = get(namespace, "secret/minio")
    assert secret["metadata"]["labels"] == {STORAGE_LABEL: "true"}
    assert secret["data"] == {
        "AWS_ACCESS_KEY_ID": root["data"]["MINIO_ROOT_USER"],
        "AWS_SECRET_ACCESS_KEY": root["data"]["MINIO_ROOT_PASSWORD"],
    }


def test_minio_takes_the_init_containers_folders_for_buckets(tmp_path):
    pod = by_kind((MANIFESTS / "minio/deployment.yaml").read_text())["Deployment"]["spec"]["template"]["spec"]
    drive = pod["containers"][0]["command"][2]
    command = [word.replace(drive, str(tmp_path / "data")) for word in pod["initContainers"][0]["command"]]
    assert all(word.startswith(str(tmp_path)) for word in command if os.path.isabs(word))
    subprocess.run(command, check=True)
    with minio(tmp_path) as url:
        s3 = boto3.client("s3", endpoint_url=url)
        assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["data", "states"]
        s3.put_object(Bucket="states", Key="a", Body=b"kept", IfNoneMatch="*")
        assert s3.get_object(Bucket="states", Key="a")["Body"].read() == b"kept"
