"""What the operator makes of a job's stores before it starts any pod."""

import base64
import json
from types import SimpleNamespace

import qdp
from qdp.spec.job import JobSpec
from qdp.spec.storage import KEY_VARIABLES
from qdp.storage import open_store
from qdp_operator import store_reader, stores
from qdp_operator.names import STORAGE_LABEL, JobRef
from qdp_operator.settings import Settings
from qdp_operator.world import Question
from tests.operator.test_clusters import templates
from tests.rig.minio import CREDENTIALS, Proxy


def test_a_job_made_again_needs_its_output_and_not_its_input(namespace, start_operator, spec, bucket):
    start_operator()
    namespace.secret()
    for name in ("whole", "emptied"):
        qdp.run(spec(name))
    emptied = open_store(f"{bucket}/emptied")
    emptied.delete([entry.key for entry in emptied.entries() if entry.key.endswith(".npy")])
    namespace.submit("emptied", spec("emptied"))
    assert "missing or cut short" in namespace.reaches("emptied", "OutputConflict", 20, attempt=0)["message"]

    open_store(bucket).delete(["in/digits.parquet"])
    for name in ("whole", "never-run"):
        namespace.submit(name, spec(name))
    namespace.reaches("whole", "Committed", 20, attempt=0)
    namespace.reaches("never-run", "InputMissing")


def test_an_output_too_large_to_check_is_left_to_the_driver(spec, proxy, monkeypatch):
    qdp.run(spec())
    data = {key: base64.b64encode(value.encode()) for key, value in CREDENTIALS.items()}
    kube = SimpleNamespace(secret=lambda *_: {"metadata": {"labels": {STORAGE_LABEL: "true"}}, "data": data})
    reader = store_reader.StoreReader(kube, Settings("image", allowed_endpoints=[proxy.url]))

    def read():
        view = reader.read(JobRef("team", "a", "uid"), JobSpec.parse(spec()), Question("check", 0, 1))
        return bool(view.manifest), view.inputs_match, view.obstacle

    assert read() == (True, True, None)
    for bound in ("MAX_PAGES", "MAX_REPLY_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(stores, bound, 0)
            assert read() == (True, False, None)


def test_an_input_with_its_own_store(namespace, start_operator, spec, proxy, minio_url, bucket, s3):
    def submit(name, job_storage=None, **storage):
        job = spec(name) if job_storage is None else spec(name, storage=job_storage)
        namespace.submit(name, job | {"input": job["input"] | {"storage": storage}})

    def secrets_of(name):
        return [
            {
                v["name"]: v["valueFrom"]["secretKeyRef"]["name"]
                for v in pod["containers"][0]["env"]
                if "valueFrom" in v
            }
            for pod in templates(namespace.ray_job(name)).values()
        ]

    with Proxy(minio_url) as own, Proxy(minio_url) as unlisted:
        signatures = []
        proxy.requests.clear()
        own.tamper = lambda request: signatures.append(request.headers.get("Authorization"))
        start_operator("--allow-endpoint", own.url)
        namespace.secret()
        namespace.secret("input", labelled=False)
        namespace.secret("wrong", AWS_SECRET_ACCESS_KEY="not the key")
        submit("unlisted", endpoint=unlisted.url)
        submit("unlisted-public", {}, endpoint=unlisted.url, anonymous=True)
        submit("absent", {}, endpoint=own.url, secretName="absent")
        submit("own", endpoint=own.url, secretName="input")
        for name in ("unlisted", "unlisted-public"):
            assert unlisted.url in namespace.reaches(name, "EndpointNotAllowed", 20)["message"]
        namespace.reaches("absent", "SecretMissing")
        namespace.reaches("own", "SecretNotLabelled")
        assert unlisted.requests == own.requests == []

        name = bucket.removeprefix("s3://")
        submit("public", {}, endpoint=own.url, anonymous=True)
        namespace.reaches("public", "StoreUnavailable")
        rights = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
        rights["Resource"] = [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"]
        s3.put_bucket_policy(Bucket=name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [rights]}))
        assert (secrets_of("public"), set(signatures)) == ([{}] * 3, {None})

        namespace.kubectl("label", "secret", "input", f"{STORAGE_LABEL}=true")
        submit("shared", endpoint=own.url)
        submit("wrong", endpoint=own.url, secretName="wrong")
        ordinary = dict.fromkeys(KEY_VARIABLES, "keys")
        assert secrets_of("own") == [ordinary | {f"QDP_INPUT_{key}": "input" for key in ordinary}] * 3
        assert secrets_of("shared") == [ordinary] * 3
        namespace.reaches("wrong", "StoreUnavailable")
        assert not [path for _, path in proxy.requests if "/in" in path or "prefix=in" in path]
