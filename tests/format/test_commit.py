import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import pytest
from numpy.testing import assert_allclose

import qdp
from qdp.errors import OutputError, StoreError
from qdp.format import commit, keys
from qdp.format.writer import MIN_WRITE, FileWriter
from qdp.storage import open_store
from tests.rig.jobs import ROOT, cli, committed, features, job, problems, put, save, snapshot, unit
from tools.generate import generated

X = features(20, 4)


@pytest.fixture
def spec(tmp_path):
    source = save(tmp_path / "in/a.parquet", {"x": X})
    return lambda output, **fields: job(source.parent, output, shard_size=160, **fields)


def assert_whole(output):
    assert_allclose(qdp.open(output)[:], unit(X), atol=1e-7)
    assert problems(output) == []


def test_a_finished_job_writes_nothing_and_another_changes_nothing(tmp_path, spec, place):
    manifest = qdp.run(spec(place))
    before = snapshot(place)
    assert qdp.run(spec(place)) == manifest
    said = cli("encode", tmp_path / "in", place, "--method", "angle", "--shard-size", 160, status=4).stderr
    assert "encoding.method is 'amplitude' there and 'angle' here" in said
    save(tmp_path / "in/b.parquet", {"x": X})
    with pytest.raises(OutputError, match=r"made from other input: b\.parquet added"):
        qdp.run(spec(place))
    assert snapshot(place) == before


@pytest.mark.parametrize(
    "key", ["thesis.tex", "manifest.json", "runs/monday.json", f"{'a' * 32}/data/x.npy", ".env"]
)
def test_a_place_with_the_users_files_is_never_taken(spec, place, key):
    put(place, key, b'{"mine": true}')
    before = snapshot(place)
    with pytest.raises(OutputError):
        qdp.run(spec(place))
    assert snapshot(place) == before


def test_a_file_is_never_taken(tmp_path, spec):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(OutputError, match="is a file"):
        qdp.run(spec(tmp_path / "file"))


def test_racing_drivers_agree(spec, place):
    with ThreadPoolExecutor(3) as pool:
        manifests = list(pool.map(qdp.run, [spec(place)] * 3))
    assert manifests[0] == manifests[1] == manifests[2]
    assert_whole(place)


def test_a_job_that_loses_the_output_midway_says_so(spec, place):
    def rival(progress):
        if progress.shards == 1:
            qdp.run(spec(place, dtype="float64"))

    with pytest.raises(OutputError, match="output of another job"):
        qdp.run(spec(place), on_progress=rival)
    assert_whole(place)


def test_a_shard_whose_data_was_deleted_is_made_again(spec, place):
    qdp.run(spec(place))
    before = committed(place).receipts()
    open_store(place).delete([before[1].states.path])
    with pytest.raises(OutputError, match=r"is damaged.*verify --repair"):
        qdp.run(spec(place))
    open_store(place).delete([keys.MANIFEST])
    qdp.run(spec(place))
    assert [a == b for a, b in zip(before, committed(place).receipts(), strict=True)] == [
        True,
        False,
        True,
        True,
    ]
    assert_whole(place)


def test_every_write_may_lose_its_reply(spec, bucket, proxy, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    proxy.tamper = lambda r: (
        "drop reply" if r.command == "PUT" and proxy.requests.count(("PUT", r.path)) == 1 else None
    )
    qdp.run(spec(bucket))
    assert_whole(bucket)
    assert len(snapshot(bucket)) == 3 + 3 * 4


def test_a_store_that_ignores_the_condition_is_refused(spec, bucket, proxy, s3):
    def overwrite(request):
        if request.headers["If-None-Match"]:
            s3.delete_object(Bucket=bucket[5:], Key=request.path.split("/", 2)[2])

    proxy.tamper = overwrite
    with pytest.raises(StoreError, match="ignores conditional writes"):
        qdp.run(spec(bucket))
    assert snapshot(bucket) == []
    assert "FAILED" in cli("doctor", bucket, "--device", "cpu", status=1).stdout


def test_clean_deletes_only_our_leftovers_and_only_after_a_commit(spec, place, request):
    store, zombie = open_store(place), keys.new_data_stem("0" * 32, 3) + ".npy"
    put(place, zombie, b"late")
    assert "Deleted nothing" in cli("clean", place).stdout
    assert store.stat(zombie)
    qdp.run(spec(place))
    put(place, "notes.txt", b"mine")
    before = snapshot(place)
    FileWriter(store, zombie).write(memoryview(bytes(MIN_WRITE)))
    assert "Deleted" in cli("clean", place).stdout
    assert snapshot(place) == before
    if place.startswith("s3"):
        uploads = request.getfixturevalue("s3").list_multipart_uploads
        assert "Uploads" not in uploads(Bucket=place.split("/")[2], Prefix=f"place/{zombie}")


def test_the_first_receipt_wins(tmp_path, spec):
    qdp.run(spec(tmp_path / "out"))
    output = committed(tmp_path / "out")
    first = output.receipts()[0]
    assert (
        commit.publish_receipt(output.store, output.plan().id, first.model_copy(update={"rows": 1})) == first
    )


def test_documents_follow_the_published_schemas(tmp_path, spec):
    manifest = qdp.run(spec(tmp_path / "out"))
    shutil.move(tmp_path / "out", moved := tmp_path / "moved")
    assert_whole(moved)
    lines = (moved / manifest.shard_index.path).read_text().splitlines()
    documents = {
        "manifest": (moved / "manifest.json").read_text(),
        "plan": (moved / manifest.plan.path).read_text(),
    }
    for name, text in [*documents.items(), *(("receipt", line) for line in lines)]:
        jsonschema.validate(json.loads(text), json.loads((ROOT / f"schemas/{name}.v1.json").read_text()))
    assert_allclose(
        np.load(moved / json.loads(lines[0])["states"]["path"], mmap_mode="r"), unit(X[:5]), atol=1e-7
    )


def test_generated_files_are_current():
    assert [path for path, text in generated().items() if path.read_text() != text] == [], (
        "run `make schemas`"
    )
