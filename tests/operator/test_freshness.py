"""The operator and the driver agree on whether there is work, in each mode and on a real store."""

import base64
from dataclasses import replace
from types import SimpleNamespace

import pytest

import qdp
from qdp.errors import OutputError
from qdp.format.damage import note_damage
from qdp.runner.driver import Driver
from qdp.spec.job import JobSpec
from qdp.spec.kernel import KernelJobSpec
from qdp.storage import open_store
from qdp.tasks.jobs import task_for
from qdp_operator import stores
from qdp_operator.names import STORAGE_LABEL
from qdp_operator.settings import Settings
from qdp_operator.store_reader import StoreReader
from qdp_operator.world import Question, settled_digest
from tests.operator.worlds import JOB
from tests.rig.jobs import committed, features, job, kernel_job, put, save
from tests.rig.minio import CREDENTIALS
from tests.rig.sample_circuit import QASM, X


class Place:
    """An input of one file, its output, and what may then happen to them."""

    def __init__(self, bucket, proxy, folder):
        self.bucket, self.folder, self.fields = bucket, folder, {}
        self.extra = {"storage": {"endpoint": proxy.url, "secretName": "keys"}, "schedule": "@daily"}
        data = {key: base64.b64encode(value.encode()) for key, value in CREDENTIALS.items()}
        secret = {"metadata": {"labels": {STORAGE_LABEL: "true"}}, "data": data}
        kube = SimpleNamespace(secret=lambda *_: secret)
        self.reader = StoreReader(kube, Settings("image", allowed_endpoints=[proxy.url]))
        self.upload("a", features(3, 4))

    def upload(self, name, x):
        put(self.bucket, f"in/{name}.parquet", save(self.folder / "file.parquet", {"x": x}).read_bytes())

    def spec(self, mode):
        return JobSpec.parse(
            job(f"{self.bucket}/in", f"{self.bucket}/out", mode=mode, **self.fields) | self.extra
        )

    def look(self, spec, settled=None):
        view = self.reader.read(JOB, spec, Question("check", 0, 1, settled=settled))
        assert not view.obstacle
        return view

    def verdicts(self, spec):
        """The operator's and then the driver's: nothing to do, work, or a conflict."""
        view = self.look(spec)
        try:
            driver = "-" if Driver(task_for(spec)).finished() else "w"
        except OutputError:
            driver = "c"
        return ("c" if view.conflict else "-" if view.inputs_match else "w") + driver

    def new_file(self):
        self.upload("b", features(2, 4, seed=1))

    def another_file(self):
        self.upload("c", features(2, 4, seed=2))

    def empty_file(self):
        self.upload("empty", features(0, 4))

    def changed_file(self):
        self.upload("a", features(3, 4, seed=3))

    def expiry(self):
        open_store(self.bucket).delete(["in/a.parquet"])

    def append(self):
        qdp.run(self.spec("append"))

    def other_job(self):
        self.fields = {"method": "angle"}

    def lost_shard(self):
        open_store(f"{self.bucket}/out").delete([committed(f"{self.bucket}/out").receipts()[0].states.path])

    def note(self):
        note_damage(output := committed(f"{self.bucket}/out"), [output.receipts()[0].states.path])


@pytest.fixture
def place(bucket, proxy, tmp_path):
    return Place(bucket, proxy, tmp_path)


@pytest.mark.parametrize(
    ("events", "under_create_append_and_replace"),
    [
        ("", "-- -- --"),
        ("new_file", "cc ww ww"),
        ("empty_file", "cc w- ww"),
        ("changed_file", "cc cc ww"),
        ("expiry", "-- -- --"),
        ("other_job", "cc cc ww"),
        ("lost_shard", "cc -- cc"),
        ("lost_shard note", "ww ww ww"),
        ("new_file append", "-- -- ww"),
        ("new_file append expiry", "-- -- ww"),
        ("new_file append another_file", "wc ww ww"),
    ],
)
def test_an_encode_job(place, events, under_create_append_and_replace):
    qdp.run(place.spec("create"))
    for event in events.split():
        getattr(place, event)()
    found = [place.verdicts(place.spec(mode)) for mode in ("create", "append", "replace")]
    assert " ".join(found) == under_create_append_and_replace


def test_a_kernel_job(place, bucket):
    def verdicts(output="matrix", **fields):
        specs = (
            kernel_job(f"{bucket}/out", f"{bucket}/{output}", mode=m, **fields) for m in ("create", "replace")
        )
        return [place.verdicts(KernelJobSpec.parse(spec | place.extra)) for spec in specs]

    place.append()
    qdp.run(job(f"{bucket}/in", f"{bucket}/states"))
    qdp.run(KernelJobSpec.parse(kernel_job(f"{bucket}/out", f"{bucket}/matrix")))
    assert (verdicts(), verdicts(shots=5), verdicts("states")) == (["--", "--"], ["cc", "ww"], ["cc", "cc"])
    place.new_file()
    place.append()
    assert verdicts() == ["cc", "ww"]


@pytest.mark.parametrize(
    "doubt", ["a file with no rows", "a long listing", "a long list of files", "a circuit's file"]
)
def test_what_only_a_driver_can_tell_is_asked_once(place, bucket, monkeypatch, doubt):
    change = place.another_file
    if doubt == "a circuit's file":
        put(bucket, "map.qasm", QASM.encode())
        place.upload("a", X)
        place.fields = {"method": "circuit", "encoding": {"qasmUri": f"{bucket}/map.qasm"}}
        change = lambda: put(bucket, "map.qasm", f"{QASM}h q;".encode())  # noqa: E731
    place.append()
    if doubt == "a long listing":
        monkeypatch.setattr(stores, "MAX_PAGES", 0)
    elif doubt == "a long list of files":
        place.new_file()
        place.append()
        place.expiry()
        monkeypatch.setattr(stores, "MAX_REPLY_BYTES", 0)
    elif doubt == "a file with no rows":
        place.empty_file()
    before = place.look(spec := place.spec("append"))
    settled = settled_digest(before.inputs_seen, before.manifest.digest)
    assert not before.inputs_match
    assert replace(place.look(spec, settled), time=before.time) == replace(before, inputs_match=True)
    change()
    assert not place.look(spec, settled).inputs_match


def test_a_tick_of_an_append_neither_lists_the_output_nor_reads_its_lists(place, proxy):
    place.append()
    proxy.requests.clear()
    assert place.look(place.spec("append")).inputs_match
    paths = [path for _, path in proxy.requests]
    assert [path for path in paths if "prefix=out" in path or path.endswith((".jsonl", "plan.json"))] == []
    assert len(paths) < 10
