"""A store with a private CA, a Secret with its own names for the keys, and a proxy in the way."""

import json
import os
import subprocess
import sys

import boto3
import pytest

from qdp.errors import SpecError
from qdp.spec.handover import VARIABLE
from tests.operator.test_clusters import templates
from tests.operator.test_pod_templates import pods_of
from tests.operator.worlds import job_spec
from tests.rig.forward_proxy import ForwardProxy
from tests.rig.jobs import ROOT, job
from tests.rig.minio import CREDENTIALS, Authority, minio


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """The URL of a MinIO that speaks https and holds the digits, and its CA."""
    folder = tmp_path_factory.mktemp("private")
    with minio(folder, authority=(authority := Authority(folder))) as url:
        keys = {name.lower(): value for name, value in CREDENTIALS.items()}
        client = boto3.client("s3", endpoint_url=url, verify=str(authority.certificate), **keys)
        client.create_bucket(Bucket="data")
        client.put_object(
            Bucket="data", Key="in/a.parquet", Body=(ROOT / "examples/digits.parquet").read_bytes()
        )
        yield url, authority


def private_job(url, **storage):
    spec = job("s3://data/in", "s3://data/out", features=["pixel_*"])
    return spec | {"storage": {"endpoint": url, "secretName": "keys", **storage}}


def set_config_map(namespace, name, **data):
    document = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
    namespace.kubectl("apply", "-f-", document=document)


def test_a_private_ca_serves_its_own_job_and_no_other(namespace, start_operator, private, tmp_path):
    url, authority = private
    start_operator("--allow-endpoint", url)
    namespace.secret()
    namespace.submit("a", private_job(url, caConfigMap={"name": "ca", "key": "bundle"}))
    namespace.reaches("a", "ConfigMapMissing")
    set_config_map(namespace, "ca", other="")
    namespace.reaches("a", "ConfigMapInvalid", message="The ConfigMap 'ca' has no bundle.")
    set_config_map(namespace, "ca", bundle=Authority(tmp_path).certificate.read_text())
    assert "CERTIFICATE_VERIFY_FAILED" in namespace.reaches("a", "StoreUnavailable")["message"]
    set_config_map(namespace, "ca", bundle="text")
    assert "is not a certificate" in namespace.reaches("a", "ConfigMapInvalid")["message"]
    set_config_map(namespace, "ca", bundle=f"# Főtanúsítvány\r\n{authority.certificate.read_text()}")
    for pod in templates(namespace.ray_job("a")).values():
        container, source = (
            pod["containers"][0],
            {"name": "ca", "items": [{"key": "bundle", "path": "ca.crt"}]},
        )
        assert {"name": "qdp-ca", "configMap": source} in pod["volumes"]
        assert {"name": "qdp-ca", "mountPath": "/etc/qdp-ca", "readOnly": True} in container["volumeMounts"]
        assert {"name": "AWS_CA_BUNDLE", "value": "/etc/qdp-ca/ca.crt"} in container["env"]
    namespace.submit("b", private_job(url))
    assert "storage.caConfigMap" in namespace.reaches("b", "StoreUnavailable")["message"]


def test_each_store_has_its_own_ca(private):
    """With the variables that a pod gets, the input's client follows the input's section alone."""
    url, authority = private
    code = """
import json, os
from qdp.spec.handover import VARIABLE, Handover
from qdp.storage import Connection, open_store
spec = Handover.parse(json.loads(os.environ[VARIABLE])).spec
print([entry.key for entry in open_store(spec.input.uri, Connection.of(spec).for_input()).entries()])
"""

    def listing(of_output, of_input):
        source = {"uri": "s3://data/in", "storage": {"endpoint": url, **of_input}}
        [head] = pods_of(job_spec(input=source, storage=of_output))["head"]["containers"]
        given = {
            v["name"]: str(authority.certificate) if "/ca.crt" in v["value"] else v["value"]
            for v in head["env"]
        }
        assert "caConfigMap" not in given[VARIABLE]  # An older image would refuse it.
        environment = {"PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true", **CREDENTIALS, **given}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    trusting = {"caConfigMap": {"name": "ca"}}
    assert listing({}, trusting) == "['a.parquet']\n"
    assert "CERTIFICATE_VERIFY_FAILED" in listing(trusting, {})


def test_a_secret_with_other_key_names(namespace, start_operator, spec, proxy):
    start_operator()
    keys = {"accessKeyId": "rootUser", "secretAccessKey": "rootPassword"}
    namespace.secret(
        **dict.fromkeys(CREDENTIALS, ""), **dict(zip(keys.values(), CREDENTIALS.values(), strict=True))
    )
    namespace.submit("a", spec())
    assert "give them in secretKeys" in namespace.reaches("a", "SecretInvalid")["message"]
    source = spec()["input"] | {"storage": {"endpoint": proxy.url}}  # It borrows the job's Secret.
    namespace.edit("a", storage={"secretKeys": keys | {"sessionToken": "absent"}})
    assert "has no absent" in namespace.reaches("a", "SecretInvalid", observedGeneration=2)["message"]
    namespace.edit("a", storage={"secretKeys": {"sessionToken": None}}, input=source)
    env = templates(namespace.ray_job("a"))["head"]["containers"][0]["env"]
    assert {v["name"]: v["valueFrom"]["secretKeyRef"]["key"] for v in env if "valueFrom" in v} == {
        "AWS_ACCESS_KEY_ID": "rootUser",
        "AWS_SECRET_ACCESS_KEY": "rootPassword",
        "AWS_SESSION_TOKEN": "AWS_SESSION_TOKEN",
    }
    [handover] = (json.loads(v["value"]) for v in env if v["name"] == VARIABLE)
    assert handover["spec"]["storage"] == {"endpoint": proxy.url, "secretName": "keys"}
    with pytest.raises(AssertionError, match="needs a secretName"):
        namespace.submit("b", spec(storage={"secretKeys": keys}))
    with pytest.raises(SpecError, match=r"storage\.secretKeys: needs a secretName"):
        job_spec(storage={"secretKeys": keys})


@pytest.mark.parametrize(
    ("flags", "bypasses", "methods"),
    [
        (["--use-proxy"], False, {"GET", "HEAD", "CONNECT"}),
        (["--use-proxy"], True, {"CONNECT"}),
        ([], False, set()),
    ],
)
def test_the_operator_takes_a_proxy_when_told(
    flags, bypasses, methods, plane, namespace, start_operator, spec, proxy, private, monkeypatch
):
    url, authority = private
    namespace.secret()
    set_config_map(namespace, "ca", **{"ca.crt": authority.certificate.read_text()})
    direct = [plane.url, proxy.url] if bypasses else [plane.url]
    with ForwardProxy() as forward:
        with monkeypatch.context() as patch:
            for name in ("http_proxy", "https_proxy", "no_proxy"):
                patch.delenv(name, raising=False)
                patch.setenv(name.upper(), forward.url)
            patch.setenv("NO_PROXY", ",".join(address.partition("//")[2] for address in direct))
            running = start_operator("--allow-endpoint", url, "--log-level=debug", *flags)
        namespace.submit("plain", spec())
        namespace.submit("secure", private_job(url, caConfigMap={"name": "ca"}))
        for name in ("plain", "secure"):
            namespace.ray_job(name)
    seen = {method for method, _ in forward.requests}
    assert (seen <= methods, seen - {"HEAD"}) == (True, methods - {"HEAD"})
    log = running.log.read_text()
    assert ('"severity": "debug"' in log, CREDENTIALS["AWS_SECRET_ACCESS_KEY"] in log) == (True, False)
