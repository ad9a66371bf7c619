"""`QuantumDataLoader` builds batches with the calls that Mahout QDP's does."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import qdp
from qdp import QuantumDataLoader
from qdp.errors import InputError, SpecError
from qdp.spec.methods import METHODS

ROWS = np.random.default_rng(0).random((23, 4))


def loader(size=5):
    return QuantumDataLoader().backend("cpu").qubits(2).batches(3, size=size)


@pytest.fixture
def folder(tmp_path):
    """`ROWS` in three files with small row groups, of which one file has no rows."""
    for number, rows in enumerate((ROWS[:9], ROWS[:0], ROWS[9:])):
        table = pa.table({"data": pa.array(rows.tolist(), pa.list_(pa.float64()))})
        pq.write_table(table, tmp_path / f"part-{number}.parquet", row_group_size=4)
    return tmp_path


@pytest.mark.parametrize("method", [*METHODS, qdp.Circuit.from_method("iqp", 6)], ids=str)
def test_random_rows_suit_every_method(method):
    batches = np.array(list(loader().qubits(3).encoding(method).source_synthetic(2)))
    assert (batches.shape, batches.dtype) == ((2, 5, 8), np.complex64)
    np.testing.assert_allclose(np.linalg.norm(batches, axis=-1), 1, rtol=1e-6)
    assert not np.array_equal(*batches)


def test_the_seed_settles_the_random_rows_of_every_pass():
    seeded = QuantumDataLoader(0, 2, 5, 3, "Angle", 7).backend("cpu")
    np.testing.assert_array_equal(list(seeded), list(seeded))
    np.testing.assert_array_equal(list(seeded), list(loader().encoding("angle").seed(7)))
    assert not np.array_equal(list(seeded), list(loader().encoding("angle").seed(8)))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("size", "lengths"), [(5, [5, 5, 5, 5, 3]), (1, [1] * 23), (23, [23]), (99, [23])])
def test_files_are_read_to_their_end_in_batches_of_the_size(folder, streaming, size, lengths):
    batches = list(loader(size).source_file(folder, streaming=streaming))
    assert [len(batch) for batch in batches] == lengths
    np.testing.assert_array_equal(np.concatenate(batches), qdp.encode(ROWS))


def test_a_file_is_opened_only_when_its_rows_are_due(folder):
    (folder / "part-2.parquet").write_text("spoilt")
    batches = iter(loader().source_file(folder))
    assert len(next(batches)) == 5
    with pytest.raises(RuntimeError, match=r"part-2\.parquet is not what its name says"):
        list(batches)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_nulls_are_filled_or_refused(tmp_path, suffix):
    path = tmp_path / f"gaps{suffix}"
    if suffix == ".csv":
        path.write_text("a,b\n1,1\n,2\n3,\n")
    else:
        pq.write_table(pa.table({"a": [1, None, 3], "b": [1, 2, None]}), path)
    gaps, expected = loader(1).source_file(path), qdp.encode([[1, 1], [0, 2], [3, 0]], qubits=2)
    with pytest.warns(UserWarning, match="taken as 0") as warned:
        np.testing.assert_array_equal(np.concatenate(list(gaps)), expected)
    assert [warning.filename for warning in warned] == [__file__]
    np.testing.assert_array_equal(np.concatenate(list(gaps.null_handling("fill_zero"))), expected)
    with pytest.raises(InputError, match=rf"gaps\{suffix}: row 1, column a: null"):
        list(gaps.null_handling("reject"))


def test_a_bad_row_has_its_number_in_the_file(tmp_path):
    np.save(path := tmp_path / "rows.npy", ROWS * (np.arange(23) != 17)[:, None])
    with pytest.raises(InputError, match=r"rows\.npy: row 17: zero norm"):
        list(loader().source_file(path))


def test_flat_arrays_of_several_lengths_are_each_a_row(tmp_path):
    for length in (2, 3):
        np.save(tmp_path / f"{length}.npy", np.ones(length))
    expected = qdp.encode([[1, 1, 0], [1, 1, 1]])
    np.testing.assert_array_equal(np.concatenate(list(loader().source_file(tmp_path))), expected)


def test_the_pytorch_backend_gives_tensors_in_double_precision(folder):
    torch = pytest.importorskip("torch")
    states = torch.cat(list(loader().source_file(folder).backend("pytorch")))
    np.testing.assert_allclose(states.cpu(), qdp.encode(ROWS, dtype="complex128"), rtol=1e-12)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_torch_dataset_gives_each_batch_once(folder, workers):
    torch = pytest.importorskip("torch")
    dataset = pickle.loads(pickle.dumps(loader().source_file(folder).as_torch_dataset()))
    batches = list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=workers))
    np.testing.assert_array_equal(torch.cat(batches), qdp.encode(ROWS))


def test_batches_are_made_on_the_gpu(cupy, folder):
    batches = [batch.get() for batch in loader(23).source_file(folder).backend("cuda")]
    np.testing.assert_allclose(batches, [qdp.encode(ROWS)], atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuantumDataLoader(device_id=-1), "device_id: must be 0 or more"),
        (
            lambda: QuantumDataLoader(qubits=2),
            "qubits: QuantumDataLoader has no such argument. Did you mean 'num_q",
        ),
        (lambda: loader().qubits("2"), "num_qubits: expected a whole number, got '2'"),
        (lambda: loader().batches(1, size=0), "batch_size: must be 1 or more"),
        (lambda: loader().source_synthetic(0), "total_batches: must be 1 or more"),
        (lambda: loader().seed(0.5), "seed: expected a whole number"),
        (lambda: loader().encoding("angel"), "Did you mean 'angle'"),
        (lambda: loader().source_file(""), "path: it is empty"),
        (lambda: loader().source_file(["a.npy", "b.npy"]), "path: expected one file, folder or glob"),
        (lambda: loader().source_file("s3://bucket/a.npy#2"), "a query or a fragment"),
        (lambda: loader().null_handling("skip"), "Choose from: fill_zero, reject"),
        (lambda: loader().backend("amd"), "backend: 'amd' is not allowed"),
        (lambda: list(loader().source_file("a.npy").source_synthetic()), "source_synthetic and source_file"),
        (lambda: list(loader().qubits(40).encoding("angle")), "at most 30 qubits"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(SpecError, match=message):
        call()
