"""`QdpEngine` takes the calls that Mahout QDP's does."""

import os
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from qdp import QdpEngine
from qdp.devices import choose_device
from qdp.errors import CapacityError, DeviceError, InputError, SpecError, StoreError

ROWS = np.arange(1.0, 13.0).reshape(3, 4)


@pytest.fixture
def engine():
    return QdpEngine(backend="cpu")


def test_one_sample_is_a_batch_of_one(engine):
    np.testing.assert_allclose(engine.encode([3, 4], 2), [[0.6, 0.8, 0, 0]], atol=1e-7)


def test_names_are_case_insensitive(engine):
    states = engine.encode(np.zeros((3, 2)), num_qubits=2, encoding_method="IQP-Z")
    np.testing.assert_array_equal(states, [[1, 0, 0, 0]] * 3)


@pytest.mark.parametrize("data", [[2], [2, 0, 1], [[2.0], [0.0]], np.array([1, 0])], ids=str)
def test_basis_takes_an_index_for_each_row(engine, data):
    np.testing.assert_array_equal(engine.encode(data, 2, "basis"), np.eye(4)[np.ravel(data).astype(int)])


@pytest.mark.parametrize(
    ("spellings", "dtype"), [("float32 f32 Float", np.complex64), ("FLOAT64 f64 double", np.complex128)]
)
def test_precision_sets_the_type(spellings, dtype):
    for precision in spellings.split():
        assert QdpEngine(0, precision, "cpu").encode([1.0], 1).dtype == dtype


def test_tensors_go_in_and_the_result_goes_to_torch_with_no_copy(engine):
    torch = pytest.importorskip("torch")
    states = engine.encode(torch.zeros(2, 3, dtype=torch.float64), 3, "angle")
    tensor = torch.from_dlpack(states)
    assert tensor.data_ptr() == states.ctypes.data
    assert tensor.tolist() == [[1, 0, 0, 0, 0, 0, 0, 0]] * 2


def test_auto_takes_a_gpu_where_there_is_one():
    assert QdpEngine().backend == choose_device("auto").kind


@pytest.mark.parametrize("backend", ["auto", "cuda"])
def test_a_gpu_that_is_not_there_is_never_turned_into_the_cpu(backend):
    with pytest.raises(DeviceError):
        QdpEngine(999, backend=backend)


@pytest.mark.parametrize("arguments", [{"precision": "half"}, {"backend": "amd"}, {"device_id": -1}], ids=str)
def test_unknown_settings_are_refused(arguments):
    with pytest.raises(SpecError, match=next(iter(arguments))):
        QdpEngine(**arguments)


def test_a_bad_row_is_named(engine):
    with pytest.raises(InputError, match="row 1, column 0: 4 is out of range"):
        engine.encode([3, 4], 2, "basis")


def test_the_result_is_on_the_engines_device_wherever_the_data_is(cupy, engine):
    x = np.array([[3.0, 4.0]])
    for data in (x, x[0].tolist(), x.astype(">f4"), cupy.asarray(x)):
        on_gpu, on_cpu = QdpEngine(backend="cuda").encode(data, 1), engine.encode(data, 1)
        assert (type(on_gpu), type(on_cpu)) == (cupy.ndarray, np.ndarray)
        np.testing.assert_allclose([on_gpu.get(), on_cpu], [[[0.6, 0.8]]] * 2, atol=1e-7)


def test_device_id_chooses_the_gpu(emulator):
    on_gpu_0, engine = emulator.ones(2), QdpEngine(1)
    assert engine.encode([1, 0], 2, "basis").device.id == 1
    with pytest.raises(DeviceError, match="data is on cuda:0"):
        engine.encode(on_gpu_0, 1)


def save(path, rows):
    if path.suffix == ".npy":
        np.save(path, rows)
    elif path.suffix == ".pt":
        torch = pytest.importorskip("torch")
        torch.save(torch.tensor(rows), path)
    elif path.suffix == ".csv":
        np.savetxt(path, rows, delimiter=",", header="a,b,c,d", comments="")
    else:
        write = pq.write_table if path.suffix == ".parquet" else feather.write_feather
        write(pa.table({"data": list(rows)}), path)
    return path


@pytest.mark.parametrize("suffix", [".npy", ".pt", ".parquet", ".arrow", ".feather", ".csv"])
def test_a_file_gives_the_states_of_its_rows(engine, tmp_path, suffix):
    path = save(tmp_path / f"rows{suffix}", ROWS)
    for spelling in (path, str(path), os.fsencode(path)):
        np.testing.assert_array_equal(engine.encode(spelling, 2), engine.encode(ROWS, 2))


def test_a_tensor_proto_has_a_method_of_its_own(engine, tmp_path):
    # The fields are the type (double), the shape (3 by 4) and the content.
    (path := tmp_path / "rows.pb").write_bytes(
        bytes.fromhex("0802 1208 12020803 12020804 2260") + ROWS.tobytes()
    )
    np.testing.assert_array_equal(engine.encode_from_tensorflow(path, 2), engine.encode(ROWS, 2))


@pytest.mark.parametrize("suffix", [".npy", ".pt"])
@pytest.mark.parametrize(("shape", "method"), [(4, "amplitude"), (4, "basis"), ((4, 1), "amplitude")])
def test_an_array_means_the_same_in_a_file_as_in_memory(engine, tmp_path, suffix, shape, method):
    values = np.array([1.0, 2, 3, 1]).reshape(shape)
    from_file = engine.encode(save(tmp_path / f"values{suffix}", values), 2, method)
    np.testing.assert_array_equal(from_file, engine.encode(values, 2, method), strict=True)


def test_a_folder_is_read_in_order_and_columns_can_be_named(engine, tmp_path):
    for number in (10, 2):
        pq.write_table(
            pa.table({"label": [7], "a": [1.0], "b": [number]}), tmp_path / f"part-{number}.parquet"
        )
    states = engine.encode(tmp_path, 1, features=["b", "a"])
    np.testing.assert_array_equal(states, engine.encode([[2, 1], [10, 1]], 1))
    with pytest.raises(InputError, match=r"'label' looks like a label.* with features="):
        engine.encode(tmp_path, 1)


def test_an_object_on_s3_is_read(engine, s3, bucket, tmp_path):
    s3.upload_file(save(tmp_path / "rows.parquet", ROWS), bucket.removeprefix("s3://"), "rows.parquet")
    np.testing.assert_array_equal(engine.encode(f"{bucket}/rows.parquet", 2), engine.encode(ROWS, 2))


def test_a_files_states_are_made_on_the_gpu(cupy, engine, tmp_path):
    states = QdpEngine(backend="cuda").encode(save(tmp_path / "rows.npy", ROWS), 2)
    np.testing.assert_allclose(states.get(), engine.encode(ROWS, 2), atol=1e-6)


def test_a_null_is_zero_with_a_warning_but_nan_in_an_array_is_a_bad_row(engine, tmp_path):
    pq.write_table(pa.table({"data": [[3.0, None], [None, 1.0]]}), path := tmp_path / "gaps.parquet")
    with pytest.warns(UserWarning, match="gaps.parquet has missing values, which are taken as 0"):
        np.testing.assert_array_equal(engine.encode(path, 1), np.eye(2))
    with pytest.raises(InputError, match=r"nan\.npy: row 1, column 0: NaN"):
        engine.encode(save(tmp_path / "nan.npy", np.array([[1, 1], [np.nan, 1]])), 1)


def test_a_pickle_in_a_file_is_never_loaded(engine, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    for suffix in (".npy", ".pt"):
        path = tmp_path / f"objects{suffix}"
        if suffix == ".npy":
            np.save(path, np.array([MakesAFolder()]))
        else:
            pytest.importorskip("torch").save(MakesAFolder(), path)
        with pytest.raises(InputError, match=path.name):
            engine.encode(path, 1)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("arguments", "kinds", "message"),
    [
        (([0, 0], 1), [InputError, ValueError], "zero norm"),
        (([], 1), [SpecError, ValueError], "empty"),
        (([1, 2, 3], 1), [SpecError], "takes up to 2 features"),
        (([1], 1, "angel"), [SpecError], "Did you mean 'angle'"),
        (([1],), [SpecError, TypeError], "missing a required argument: 'num_qubits'"),
        (({"a": 1}, 1), [InputError], "an object of type dict"),
        (("absent.npy", 1), [InputError, FileNotFoundError], "absent.npy: no such files"),
        (("gs://bucket/rows.npy", 1), [SpecError], "gs:// is not supported"),
        (("s3://bucket/rows.npy?versionId=1", 1), [SpecError], "a query or a fragment"),
        ((np.ones((1 << 16, 1)), 30), [CapacityError], "more than this machine has free"),
    ],
)
def test_an_error_is_a_runtime_error_and_one_of_ours(engine, arguments, kinds, message):
    with pytest.raises(RuntimeError, match=message) as caught:
        engine.encode(*arguments)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy) == str(caught.value)
    assert [kind for kind in kinds if isinstance(copy, kind)] == kinds


def test_a_failing_store_is_a_runtime_error_too(engine, monkeypatch):
    def fail(*_):
        raise StoreError("The store is away.")

    monkeypatch.setattr("qdp.api.file_rows.list_wanted", fail)
    with pytest.raises(RuntimeError, match="away") as caught:
        engine.encode("rows.npy", 1)
    assert isinstance(caught.value, StoreError)


@pytest.mark.parametrize("arguments", [{"precision": "half"}, {"device_id": "0"}, {"gpu": 0}], ids=str)
def test_a_wrong_setting_is_a_runtime_error(arguments):
    with pytest.raises(RuntimeError, match=f"^{next(iter(arguments))}: "):
        QdpEngine(**arguments)
