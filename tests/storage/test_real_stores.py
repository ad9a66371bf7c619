"""Stores as users have them: with narrow rights, of another make, and apart from the input's."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import qdp
from qdp.errors import SpecError, StoreError
from qdp.format.writer import FileWriter
from qdp.storage import Connection, open_store
from qdp.storage.s3_clients import input_client, shared_client
from qdp.storage.s3_parts import EqualParts
from tests.docs.pages import blocks, section
from tests.rig.jobs import cli, features, job, problems, put, save, snapshot, unit
from tests.rig.minio import add_user
from tests.rig.seaweedfs import seaweedfs

X = features(40, 4)
#: One shard of 20 MiB.
LARGE = {"encoding": {"qubits": 16}, "shard_size": "32Mi"}


@pytest.fixture
def digits(tmp_path, bucket):
    put(bucket, "data/digits/0.parquet", save(tmp_path / "0.parquet", {"x": X}).read_bytes())
    return f"{bucket}/data/digits"


@pytest.fixture(scope="module")
def seaweed_url(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as url:
        shared_client(url, None).create_bucket(Bucket="weed")
        yield url


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr("qdp.tasks.workspace.BUFFER_BUDGET", 16 << 20)


def become(monkeypatch, variables, prefix=""):
    for name, value in variables.items():
        monkeypatch.setenv(prefix + name, value)
    shared_client.cache_clear()
    input_client.cache_clear()


def documented_policy(bucket):
    [policy] = blocks(section("inputs.md", "Rights in the store"), "json")
    return policy.replace("BUCKET", bucket.removeprefix("s3://"))


@pytest.mark.parametrize("suffix", ["", "/*.parquet"])
def test_the_documented_rights_are_enough(
    tmp_path, minio_url, bucket, digits, monkeypatch, small_buffers, caplog, suffix
):
    become(monkeypatch, add_user(minio_url, tmp_path, documented_policy(bucket)))
    assert qdp.run(job(digits + suffix, output := f"{bucket}/features/digits", **LARGE)).rows == 40
    assert (problems(output), caplog.text) == ([], "")
    assert "WARNING" not in cli("doctor", "--device=cpu", output).stdout
    with pytest.raises(StoreError, match="Check the credentials and their rights"):
        qdp.run(job(digits, f"{bucket}/features/other"))


def test_a_missing_key_that_is_answered_with_403(digits, bucket, proxy):
    """As AWS does for a caller who may not list the whole bucket."""
    proxy.tamper = lambda r: (403, "AccessDenied") if r.command == "HEAD" else None
    store = open_store(digits, Connection(proxy.url))
    assert store.stat("0.par") is None
    with pytest.raises(StoreError, match="their rights"):
        store.stat("0.parquet")


def test_parts_are_equal_but_for_the_last(bucket, proxy):
    sizes, data = {}, os.urandom(19 << 20)
    proxy.tamper = lambda r: sizes.update(dict.fromkeys(re.findall(r"partNumber=(\d+)", r.path), len(r.body)))
    with FileWriter(store := open_store(bucket, Connection(proxy.url)), "key") as writer:
        writer.write(memoryview(data))
        writer.write(memoryview(data))
        writer.finish(memoryview(data)[:7], b"header")
    assert sizes == {"1": 16 << 20, "2": 16 << 20, "3": (6 << 20) + 7}
    assert store.read("key", 1 << 30) == b"header" + data[6:] + data + data[:7]


@given(sizes=st.lists(st.integers(0, 25), max_size=8), order=st.randoms())
def test_pieces_in_any_order_make_the_same_parts(sizes, order):
    data, parts = bytes(range(sum(sizes))), {}
    pieces = [(sum(sizes[:n]), size) for n, size in enumerate(sizes)]
    order.shuffle(pieces)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qdp.storage.s3_parts.PART_BYTES", 8)
        cutter = EqualParts(lambda number, part: parts.update({number: bytes(part)}))
        for offset, size in pieces:
            cutter.add(offset, memoryview(data)[offset : offset + size])
        cutter.finish()
    assert parts == {1 + at // 8: data[at : at + 8] for at in range(0, len(data), 8)}


@pytest.mark.parametrize(
    ("tamper", "said"),
    [
        (lambda r: (403, "AccessDenied") if r.command == "PUT" else None, "their rights"),
        (lambda r: (501, "NotImplemented") if r.command == "POST" else None, "NotImplemented"),
        (
            lambda r: (501, "NotImplemented") if "Range" in r.headers and "/out/" in r.path else None,
            "NotImplemented",
        ),
    ],
    ids=["no writes", "no multipart uploads", "no ranges"],
)
def test_a_store_is_checked_before_a_worker_starts(digits, bucket, proxy, monkeypatch, tamper, said):
    monkeypatch.setattr("qdp.runner.pool.LocalPool.launch", lambda *_: pytest.fail("A worker was started."))
    proxy.tamper = tamper
    with pytest.raises(StoreError, match=said):
        qdp.run(
            job(
                digits, f"{bucket}/out", encoding={"qubits": 20}, shard_size="1Gi", steps=[{"type": "minmax"}]
            )
        )
    assert snapshot(f"{bucket}/out") == []


def test_a_job_that_may_delete_nothing_commits_with_a_warning(digits, bucket, proxy, caplog):
    proxy.tamper = lambda r: (403, "AccessDenied") if r.command == "DELETE" else None
    assert qdp.run(job(digits, f"{bucket}/out")).rows == 40
    assert "Nothing can be deleted" in caplog.text


def test_seaweedfs_runs_a_job_whose_input_is_in_minio(
    minio_url, seaweed_url, digits, monkeypatch, small_buffers
):
    become(monkeypatch, {"AWS_ENDPOINT_URL": seaweed_url})
    qdp.run(job(digits, "s3://weed/out", storage={"endpoint": minio_url}, **LARGE))
    assert_allclose(qdp.open("s3://weed/out")[:][:, :4], unit(X), atol=1e-7)
    assert problems("s3://weed/out") == []


def test_seaweedfs_lets_one_of_racing_creates_win(seaweed_url):
    store = open_store("s3://weed/race", Connection(seaweed_url))
    for key in "abcdefgh":
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(store.create, key * 8, [b"%d" % n for n in range(8)]))
        assert (won.count(True), store.read(key, 9)) == (1, b"%d" % won.index(True))


def test_the_doctor_notices_that_seaweedfs_takes_a_wrong_checksum(seaweed_url):
    said = cli("doctor", "--device=cpu", "s3://weed/doctor", env={"AWS_ENDPOINT_URL": seaweed_url}).stdout
    assert "ok: s3://weed/doctor" in said
    assert "it accepts a wrong checksum" in said


def test_an_input_with_credentials_of_its_own(tmp_path, minio_url, bucket, digits, monkeypatch):
    reader = add_user(minio_url, tmp_path, documented_policy(bucket))
    writer = add_user(minio_url, tmp_path, documented_policy(bucket).replace("digits", "other"))
    spec = job(digits, f"{bucket}/features/other", storage={"endpoint": minio_url})
    become(monkeypatch, writer)
    with pytest.raises(StoreError, match=r"QDP_INPUT_AWS_ACCESS_KEY_ID.* the output's are sent"):
        qdp.run(spec)
    become(monkeypatch, {"AWS_ACCESS_KEY_ID": "half"}, "QDP_INPUT_")
    with pytest.raises(SpecError, match="Set both"):
        qdp.run(spec)
    become(monkeypatch, reader, "QDP_INPUT_")
    assert "storage" not in qdp.run(spec, ray="local", workers=1).spec["input"]


def test_a_public_input_is_read_with_no_credentials(tmp_path, s3, bucket, digits, proxy):
    name = bucket.removeprefix("s3://")
    rights = {
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{name}{end}" for end in ("", "/*")],
    }
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", **rights}]}
    s3.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))
    signed = []
    proxy.tamper = lambda r: signed.append("Authorization" in r.headers)
    flags = ["--method=amplitude", "--input-storage", "anonymous=true"]
    cli("encode", digits, tmp_path / "out", *flags, env={"QDP_INPUT_AWS_ENDPOINT_URL": proxy.url})
    assert (len(qdp.open(tmp_path / "out")), set(signed)) == (40, {False})


def test_an_input_with_no_endpoint_is_on_aws_wherever_the_output_is(s3):
    assert input_client(None, "eu-west-1", True).meta.endpoint_url.endswith(".amazonaws.com")


def test_a_whole_output_outlives_its_input(digits, bucket):
    manifest = qdp.run(spec := job(digits, f"{bucket}/out"))
    open_store(digits).delete(["0.parquet"])
    assert qdp.run(spec) == manifest
    open_store(f"{bucket}/out").delete(e.key for e in snapshot(f"{bucket}/out") if e.key.endswith(".npy"))
    with pytest.raises(qdp.errors.OutputError, match="is damaged"):
        qdp.run(spec)


@pytest.mark.parametrize(
    ("source", "output", "said"),
    [
        *(("in.csv", f"s3://bb/{key}", "output.uri: .* has `//`") for key in ("/out", "a//b", "a/../b")),
        ("in.csv", "s3://fast--usw2-az1--x-s3/out", "output.uri: .* directory bucket"),
        ("s3://fast--usw2-az1--x-s3/in", "out", "input.uri: .* directory bucket"),
    ],
)
def test_places_that_are_refused_before_any_request(source, output, said):
    with pytest.raises(SpecError, match=said):
        qdp.run(job(source, output))
