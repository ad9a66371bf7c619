"""Kernel jobs in this process, to a folder and to MinIO."""

import itertools
import shutil
from collections import Counter

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp.errors import InputError, OutputError, SpecError
from qdp.format import keys
from qdp.format.tiles import bands_of, tiles_of
from qdp.results.pairs import vectors
from qdp.runner.driver import Driver
from qdp.runner.pool import LocalPool
from qdp.spec.kernel import KernelJobSpec
from qdp.storage import open_store
from qdp.storage.local import LocalStore
from qdp.tasks.jobs import task_for
from qdp.tasks.kernel import blocks, spread, task
from tests.rig.jobs import (
    STEPS,
    cli,
    encoded,
    features,
    job,
    job_file,
    kernel_job,
    problems,
    put,
    save,
    snapshot,
)

X, Y = features(50, 4) / 4, features(13, 4, 1) / 4
XYZ = {"observables": ["X", "Y", "Z"]}


def fidelities(a, b):
    a, b = (qdp.encode(rows, "qiskit-zz", dtype="complex128") for rows in (a, b))
    return np.abs(a.conj() @ b.T) ** 2


@pytest.fixture
def made(tmp_path):
    def make(name, rows, method="qiskit-zz", **fields):
        source = save(tmp_path / f"{name}.parquet", {"x": rows, "label": np.arange(len(rows)) % 3})
        return encoded(source, tmp_path / name, method, keep=["label"], shard_size="1Ki", **fields)

    return make


def matrix(rows, output, columns=None, *, workers=None, device="cpu", **fields):
    qdp.run(kernel_job(rows, output, columns, **fields), workers=workers, device=device)
    return qdp.open(output)


@pytest.mark.parametrize("store", ["states", "features"])
def test_both_matrices_of_an_svm(made, place, store):
    train, test = made("train", X, store=store), made("test", Y)
    square, oblong = matrix(train, f"{place}/a", tile=8, workers=2), matrix(test, f"{place}/b", train, tile=8)
    assert (square.shape, square.manifest.shard_count, oblong.manifest.shard_count) == ((50, 50), 28, 14)
    assert_allclose(square[:], fidelities(X, X), atol=1e-6)
    assert_allclose(oblong[:], fidelities(Y, X), atol=1e-6)
    assert ((square[:] == square[:].T).all(), (square[:].diagonal() == 1).all()) == (True, True)
    assert np.linalg.eigvalsh(square)[0] > -1e-13
    assert (oblong.rows(), oblong.columns(), square.columns()) == (test.rows(), train.rows(), train.rows())
    assert problems(square.uri) == problems(oblong.uri) == []
    assert square.manifest.bytes == 8 * 50 * 50 + 128 * 49


def test_on_a_gpu(made, tmp_path, cupy):
    train, test = made("train", X, store="features"), made("test", Y)
    assert_allclose(matrix(train, tmp_path / "a", tile=20, device="cuda")[:], fidelities(X, X), atol=1e-6)
    assert_allclose(matrix(test, tmp_path / "b", train, device="cuda")[:], fidelities(Y, X), atol=1e-6)
    on_gpu = qdp.open(tmp_path / "b", device="cuda")
    assert isinstance(on_gpu[:2], cupy.ndarray)
    assert on_gpu.output.tiles()[0].worker.device.startswith("cuda")


def test_a_gaussian_of_measurements(made, tmp_path):
    from sklearn.metrics.pairwise import rbf_kernel

    train, test = made("train", X, measure=XYZ), made("test", Y, measure=XYZ | {"shots": 100})
    stored = matrix(test, tmp_path / "K", train, type="gaussian", gamma=0.5, tile=9)
    assert_allclose(
        stored[:], rbf_kernel(test[:].astype(float), train[:].astype(float), gamma=0.5), atol=1e-14
    )


def test_a_gaussian_records_the_truncation_of_its_measurements(made, tmp_path):
    rough = {"type": "mps", "maxBond": 1, "tolerance": 1}
    exact, cut = (
        made(name, np.pi + X / 4, "qiskit-zz", measure=XYZ, dtype="float64", simulator=simulator)
        for name, simulator in (("exact", None), ("cut", rough))
    )
    true, stored = (matrix(ds, f"{ds.uri}-K", type="gaussian", gamma=0.01) for ds in (exact, cut))
    assert true.manifest.truncation is None
    assert 1e-12 < np.abs(true[:] - stored[:]).max() < stored.manifest.truncation < 1


@pytest.mark.parametrize(("method", "way"), [("angle", "product"), ("qiskit-zz", "mps")])
def test_stored_features_past_30_qubits(made, tmp_path, method, way):
    x, options = features(20, 40) / 30, {"entanglement": "linear"} if way == "mps" else {}
    stored = matrix(made("wide", x, method, store="features", encoding=options), tmp_path / "K", tile=7)
    assert (stored.manifest.simulation.way, stored.manifest.qubits) == (way, 40)
    assert 1e-4 < np.median(stored[:]) < 0.99
    assert_allclose(stored[:], qdp.kernel(x, encoding=method, **options), rtol=1e-12)


def test_a_row_past_the_tolerance_is_named(made, tmp_path):
    x = np.zeros((30, 40))
    x[21] = 1
    rows = made("wide", x, "pennylane-iqp", store="features", encoding={"entanglement": "linear", "reps": 3})
    with pytest.raises(InputError, match=r"wide: row 21: .*simulator.maxBond"):
        matrix(rows, tmp_path / "K", tile=8, simulator={"type": "mps", "maxBond": 2})


def test_shots_do_not_depend_on_tiles_or_workers(made, tmp_path):
    train = made("train", X)
    noisy = qdp.kernel(train, shots=100, seed=5)
    for tile, workers in ((7, 2), (64, 1)):
        assert_array_equal(
            matrix(train, tmp_path / f"{tile}", tile=tile, workers=workers, shots=100, seed=5), noisy
        )


@given(st.integers(1, 30), st.integers(1, 30), st.none() | st.integers(1, 6))
def test_tiles_cover_a_matrix_once_and_each_shares_a_band_with_the_last(rows, bands, across):
    down = bands_of(range(rows), min(rows, bands))
    tiles = tiles_of(down, across and bands_of(range(9), across))
    covered = np.zeros((rows, 9 if across else rows), int)
    for tile in tiles:
        covered[np.ix_(tile.rows, tile.columns)] += 1
        if tile.is_mirrored:
            covered[np.ix_(tile.columns, tile.rows)] += 1
    assert (covered == 1).all()
    strangers = sum(not {*a[:2]} & {*b[:2]} for a, b in itertools.pairwise(tiles))
    assert strangers <= (0 if across else len(down) // 2)


def test_each_pair_is_computed_once_from_states_that_are_read_once(made, tmp_path, monkeypatch):
    train, counts = made("train", features(80, 4)), Counter()
    hold, compare = vectors.Fidelity.hold, vectors.Fidelity.compare
    monkeypatch.setattr(vectors.Fidelity, "hold", lambda *a: counts.update(rows=len(a[1])) or hold(*a))
    monkeypatch.setattr(vectors.Fidelity, "compare", lambda *a: counts.update(pairs=a[3].size) or compare(*a))
    matrix(train, tmp_path / "roomy", tile=10, workers=1)
    assert counts == {"rows": 80, "pairs": 36 * 100}
    # With room for two blocks, a tile needs at most one new one.
    monkeypatch.setattr(blocks, "HOST_BLOCKS_BYTES", 0)
    counts.clear()
    matrix(train, tmp_path / "tight", tile=10, workers=1)
    assert 80 < counts["rows"] <= 36 * 10


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    train = encoded(save(folder / "in.parquet", {"x": X}), folder / "train", "qiskit-zz")
    return matrix(train, folder / "K", tile=8), qdp.kernel(train)


NUMBERS = st.integers(-50, 49)
INDEX = NUMBERS | st.slices(50) | st.lists(NUMBERS, min_size=3, max_size=3)


@settings(max_examples=150)
@given(
    INDEX
    | st.just(...)
    | st.tuples(INDEX, INDEX | st.just(...) | st.just((1, 2, 0)))
    | st.tuples(st.just(...), INDEX)
)
def test_it_is_indexed_as_an_array_is(stored, index):
    assert_allclose(stored[0][index], stored[1][index], atol=1e-14, strict=True)


def test_rows_are_read_without_the_rest(stored, monkeypatch):
    sizes, read_into = [], LocalStore.read_into
    monkeypatch.setattr(LocalStore, "read_into", lambda *a: sizes.append(len(a[3])) or read_into(*a))
    assert stored[0][30:33].nbytes == sum(sizes)
    sizes.clear()
    assert (stored[0][np.ix_([1, 40], [48])].shape, sum(sizes)) == ((2, 1), 2 * 8 * 8)


def test_what_needs_states_says_that_it_holds_a_matrix(stored, tmp_path):
    ds = stored[0]
    for call in (
        lambda: ds.encode(X),
        lambda: ds.batches(4),
        lambda: ds.to_torch(4),
        ds.to_arrow,
        ds.skipped,
    ):
        with pytest.raises(SpecError, match="holds a kernel matrix"):
            call()
    for call in (lambda: qdp.kernel(ds), lambda: matrix(ds, tmp_path / "K")):
        with pytest.raises(SpecError, match="holds a kernel matrix"):
            call()
    assert (ds.observables, len(list(ds)), "50 by 50" in repr(ds)) == (None, 50, True)


def test_an_interrupted_job_resumes(made, place):
    spec = kernel_job(made("train", X), place, tile=8)

    def interrupt(progress):
        if progress.shards == 10:
            raise SpecError("Stopped.")

    with pytest.raises(SpecError, match="Stopped"):
        qdp.run(spec, on_progress=interrupt)
    before, seen = {entry.key for entry in snapshot(place) if "receipts" in entry.key}, []
    qdp.run(spec, on_progress=seen.append)
    assert seen[0].shards == len(before) >= 10
    assert (seen[-1].rows, seen[-1].total_rows, seen[-1].shards) == (50, 50, 28)
    assert_allclose(qdp.open(place)[:], fidelities(X, X), atol=1e-6)


def test_it_pins_its_inputs(made, tmp_path):
    train = made("train", X)
    spec, stored = kernel_job(train, tmp_path / "K"), matrix(train, tmp_path / "K")
    assert stored.manifest.kernel.rows.digest == train.output.digest
    shutil.rmtree(train.uri)
    assert qdp.run(spec) == stored.manifest
    made("train", Y)
    with pytest.raises(OutputError, match="has changed since"):
        qdp.run(spec)
    with pytest.raises(OutputError, match="kept columns may not fit"):
        stored.rows()


def test_the_output_of_another_job_is_refused(made, tmp_path):
    train, other = made("train", X), made("other", X)
    before = snapshot(matrix(train, tmp_path / "K").uri)
    assert qdp.run(kernel_job(train, tmp_path / "K", train, seed=4)).rows == 50
    for spec, message in (
        (kernel_job(train, tmp_path / "K", shots=5), "kernel.shots is left at its default there and 5 here"),
        (job(tmp_path / "train.parquet", tmp_path / "K"), "holds the output of a kernel job"),
        (kernel_job(train, other.uri), "holds the output of an encode job"),
    ):
        with pytest.raises(OutputError, match=message):
            qdp.run(spec)
    assert snapshot(tmp_path / "K") == before


def test_inputs_that_do_not_belong_together_are_refused_with_nothing_written(made, tmp_path):
    states, fitted = made("states", X), made("fitted", X, steps=STEPS)
    measured, only_z = made("measured", X, measure=XYZ), made("z", X, measure={"observables": ["Z"]})
    for rows, columns, fields, message in (
        (made("refitted", Y, steps=STEPS), fitted, {}, "was fitted to other rows"),
        (made("angle", Y, "angle"), states, {}, "encoding.method is 'angle' in the first"),
        (measured, None, {}, "set the kernel's type to gaussian"),
        (states, None, {"type": "gaussian"}, "a gaussian kernel needs measurements"),
        (only_z, measured, {"type": "gaussian"}, "they measure other things"),
        (states, None, {"gamma": 2}, "kernel.gamma: only the gaussian"),
        (tmp_path, None, {}, "overlaps the input"),
    ):
        with pytest.raises(SpecError, match=message):
            qdp.run(kernel_job(rows, tmp_path / "K", columns, **fields))
    assert not (tmp_path / "K").exists()


def test_too_many_tiles_are_refused(made, tmp_path):
    rows = made("train", features(500, 1), "angle")
    with pytest.raises(SpecError, match=r"more than 100,000 tiles.*Raise it to 32"):
        matrix(rows, tmp_path / "K", tile=1)


def test_it_waits_for_its_inputs_only_if_asked_to(made, tmp_path, monkeypatch):
    spec = kernel_job(tmp_path / "test", tmp_path / "K", tmp_path / "train")
    with pytest.raises(InputError, match="rows: no output is committed at"):
        qdp.run(spec)
    monkeypatch.setattr(task, "WAIT_SECONDS", 0)
    notices, missing = [], [("train", X), ("test", Y)]

    def commit_one(notice):
        notices.append(notice)
        if missing:
            made(*missing.pop())

    driver = Driver(task_for(KernelJobSpec.parse(spec), on_wait=commit_one))
    assert not driver.finished()
    assert driver.run(LocalPool("cpu")).manifest.kernel.shape == (13, 50)
    assert ("rows: " in notices[0], "columns: " in notices[1], notices[2:]) == (True, True, [None])


def test_damage_is_found_and_repaired(made, place):
    train = made("train", X)
    stored = matrix(train, place, tile=30)
    mirror = next(receipt.mirror for receipt in stored.output.tiles() if receipt.mirror)
    data = open_store(place).read(mirror.path, mirror.bytes)
    put(place, mirror.path, data[:-8] + np.float64(0.25).tobytes())
    [problem] = problems(place)
    assert f"{mirror.path} is damaged" in problem
    open_store(place).delete([keys.MANIFEST, mirror.path])
    assert_allclose(matrix(train, place, tile=30)[:], fidelities(X, X), atol=1e-6)


def test_a_damaged_input_is_bad_input(made, tmp_path):
    train = made("train", X)
    train.output.store.delete([lost := train.output.receipts()[2].states.path])
    with pytest.raises(InputError, match=f"{lost} is missing"):
        matrix(train, tmp_path / "K")


def test_a_job_warns_of_a_concentrated_kernel(made, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(spread, "_warned", set())
    matrix(made("train", X / 1000), tmp_path / "K")
    assert sum("for qiskit-zz on 4 qubits crowd near 1" in message for message in caplog.messages) == 1


def test_the_commands_take_both_kinds_in_one_file(tmp_path):
    for name, rows in (("train", X), ("test", Y)):
        save(tmp_path / f"{name}.parquet", {"x": rows})
    specs = [
        kernel_job("test", "K", "train", tile=20),
        job("test.parquet", "test", "qiskit-zz", preprocess={"from": "train"}),
        job("train.parquet", "train", "qiskit-zz", steps=STEPS),
    ]
    files = [job_file(tmp_path / f"{n}.yaml", spec) for n, spec in enumerate(specs)]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(yaml.safe_load(file.read_text()) for file in files))
    assert "no output is committed" in cli("plan", "0.yaml", cwd=tmp_path, status=3).stderr
    said = cli("run", "all.yaml", cwd=tmp_path).stdout
    assert "Committed K: a matrix of 13 by 50 in 3 tiles" in said.splitlines()[2]
    for command in (("plan", "0.yaml"), ("inspect", "K"), ("verify", "K")):
        assert "13 by 50 in 3 tiles" in cli(*command, cwd=tmp_path).stdout
    assert "Deleted 0" in cli("clean", "K", cwd=tmp_path).stdout
    with pytest.raises(SpecError, match="expected one job, found 3"):
        qdp.run(tmp_path / "all.yaml")


def test_the_kernel_command_writes_to_s3(made, bucket, tmp_path):
    train, test = made("train", X), made("test", Y)
    cli("kernel", test.uri, train.uri, "--output", f"{bucket}/K", "--shots", 50, "--plot", tmp_path / "K.png")
    assert_array_equal(qdp.open(f"{bucket}/K")[:], qdp.kernel(test, train, shots=50))
    assert (tmp_path / "K.png").exists()
