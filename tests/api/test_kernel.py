import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp.api.gram import here
from qdp.api.gram.plot import _axis
from qdp.engines import shared_engine
from qdp.errors import CapacityError, InputError, SpecError
from qdp.results.pairs import vectors
from qdp.tasks.kernel import blocks, spread
from qdp.tasks.kernel.sides import Side
from tests.rig.jobs import STEPS, cli, encoded, features, save, unit


def plainly(a, b):
    return np.abs(a.astype(complex).conj() @ b.T) ** 2


def test_it_matches_qiskits_fidelities(tmp_path):
    from qiskit.circuit.library import zz_feature_map  # Here, since `make test-gpu` has no Qiskit.
    from qiskit.quantum_info import Statevector, state_fidelity

    x, circuit = features(24, 8) * 0.1 + 3, zz_feature_map(8, reps=2)
    for name, rows in (("a", x[:15]), ("b", x[15:])):
        np.save(tmp_path / f"{name}.npy", rows)
        encoded(tmp_path / f"{name}.npy", tmp_path / name, "qiskit-zz", dtype="complex128", shard_size=20_000)
    states = [Statevector(circuit.assign_parameters(row)) for row in x]
    theirs = np.array([[state_fidelity(a, b) for b in states] for a in states])
    assert np.median(theirs) > 0.1
    assert_allclose(qdp.kernel(tmp_path / "a"), theirs[:15, :15], rtol=0, atol=1e-10)
    assert_allclose(qdp.kernel(tmp_path / "b", tmp_path / "a"), theirs[15:, :15], rtol=0, atol=1e-10)


@settings(max_examples=60)
@given(
    rows=st.integers(1, 40),
    columns=st.none() | st.integers(1, 40),
    block=st.integers(3, 45),
    held=st.integers(3, 45),
    strip=st.integers(1, 9),
    dtypes=st.lists(
        st.sampled_from(["float32", "float64", "complex64", "complex128"]), min_size=2, max_size=2
    ),
    to_file=st.booleans(),
)
def test_any_blocks_give_the_same_matrix(
    tmp_path_factory, rows, columns, block, held, strip, dtypes, to_file
):
    a, b = (
        count
        and qdp.encode(features(count, 3, count), "angle" if "float" in dtype else "qiskit-zz", dtype=dtype)
        for count, dtype in zip((rows, columns), dtypes, strict=True)
    )
    output = tmp_path_factory.mktemp("gram") / "new/K.npy" if to_file else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(here, "MOST_BAND_ROWS", block)
        patch.setattr(blocks, "MOST_BLOCK_BYTES", 24 * 8 * held)
        patch.setitem(vectors.PIECE, "cpu", (strip, 2 * strip))
        matrix = qdp.kernel(a, b, output=output)
    assert_allclose(matrix, plainly(a, a if b is None else b), atol=2e-6)
    assert matrix.dtype == np.float64
    assert columns or ((matrix == matrix.T).all() and (matrix.diagonal() == 1).all())


def test_symmetry_halves_the_work_and_memory_stays_flat(tmp_path, monkeypatch):
    np.save(tmp_path / "in.npy", features(1500, 9))
    ds = encoded(tmp_path / "in.npy", tmp_path / "out", "angle")
    monkeypatch.setattr(here, "MOST_BAND_ROWS", 100)
    monkeypatch.setattr(blocks, "HOST_BLOCKS_BYTES", 1 << 20)
    products, compare = [], vectors.Fidelity.compare
    monkeypatch.setattr(
        vectors.Fidelity, "compare", lambda *given: products.append(given[3].size) or compare(*given)
    )
    ds[0]
    tracemalloc.start()
    try:
        matrix = qdp.kernel(ds, ds.uri, output=tmp_path / "K.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < ds[:].nbytes < matrix.nbytes
    assert sum(products) < 0.56 * matrix.size
    assert_allclose(matrix[::99], plainly(ds[::99], ds[:]), atol=2e-6)
    monkeypatch.setattr("qdp.machine.available_memory", lambda: 1 << 20)
    with pytest.raises(CapacityError, match="Write it to a file"):
        qdp.kernel(ds)


@pytest.mark.parametrize("store", ["states", "features"])
def test_on_a_gpu(tmp_path, cupy, store, monkeypatch):
    shared_engine.cache_clear()
    monkeypatch.setattr(here, "MOST_BAND_ROWS", 8)
    np.save(tmp_path / "in.npy", features(20, 3))
    ds = encoded(tmp_path / "in.npy", tmp_path / "out", "qiskit-zz", store=store, device="cpu")
    assert_allclose(qdp.kernel(ds, device="cuda"), plainly(ds[:], ds[:]), atol=1e-5)
    assert_allclose(qdp.kernel(cupy.asarray(ds[:3]), ds, device="cuda:0"), plainly(ds[:3], ds[:]), atol=1e-5)


def test_outputs_that_differ_are_refused(tmp_path):
    table = dict(zip("abc", features(30, 3).T, strict=True))
    train, test = (
        save(tmp_path / "train.parquet", table),
        save(tmp_path / "test.parquet", table | {"a": table["b"] ** 2}),
    )
    outputs = (tmp_path / str(n) for n in range(99))

    def made(source, **fields):
        return encoded(source, next(outputs), "qiskit-zz", **fields)

    fitted, plain = made(train, steps=STEPS), made(train)
    for a, b, message in (
        (fitted, made(test, steps=STEPS), "was fitted to other rows"),
        (fitted, plain, "preprocessing differs"),
        (
            plain,
            made(test, encoding={"reps": 3}),
            "reps is left at its default in the first and 3 in the second",
        ),
        (plain, made(test, features=["b", "a", "c"]), "in another order: a, b, c against b, a, c"),
        (plain, np.eye(2), "8 amplitudes on one side and 2"),
    ):
        with pytest.raises(SpecError, match=message):
            qdp.kernel(a, b, output=tmp_path / "K.npy")
    assert not list(tmp_path.glob("K*"))
    alike = made(test, preprocess={"from": fitted.uri}, encoding={"reps": 2, "qubits": 3}, store="features")
    assert_allclose(qdp.kernel(alike, fitted), plainly(alike[:], fitted[:]), atol=2e-6)


@pytest.mark.parametrize(("scale", "warning"), [(10, "crowd near 2^-8"), (0.1, ""), (0.001, "crowd near 1")])
def test_crowded_values_are_warned_of(caplog, scale, warning):
    states = qdp.encode(np.random.default_rng(0).random((300, 8)) * scale, "qiskit-zz")
    qdp.kernel(states)
    qdp.kernel(states[:50], states[50:])
    qdp.kernel(states[:1], states)
    assert [warning in message for message in caplog.messages] == [True] * 2 * bool(warning)


def test_the_command_draws_the_matrix_by_label(tmp_path):
    from PIL import Image

    labels = ["$\\bad{$", "b", None] * 20
    source = save(tmp_path / "in.parquet", {"x": features(60, 3), "kind": labels, "id": range(60)})
    ds = encoded(source, tmp_path / "out", "angle", keep=["kind", "id"])
    assert_array_equal(_axis(Side.of_output(ds), "kind").rows, np.arange(60).reshape(20, 3).T.ravel())
    said = cli("kernel", "out", "--output", "K.npy", "--plot", "--label", "knd", cwd=tmp_path, status=2)
    assert ("Did you mean 'kind'" in said.stderr, (tmp_path / "K.npy").exists()) == (True, False)
    cli("kernel", "out", "--output", "K.npy", "--plot", "--label", "kind", cwd=tmp_path)
    assert_array_equal(np.load(tmp_path / "K.npy"), qdp.kernel(ds))
    assert len(Image.open(tmp_path / "K.png").getcolors(1 << 20)) > 200


def test_the_default_matrix_is_positive_semidefinite(engine):
    device = engine.device.kind
    states = qdp.encode(np.random.default_rng(0).uniform(0, 0.1, (1000, 4)), "pennylane-iqp")
    exact, rough = (qdp.kernel(states, device=device, precision=name) for name in ("double", "single"))
    assert np.linalg.eigvalsh(rough)[0] < -1e-7 < -1e-11 < np.linalg.eigvalsh(exact)[0]
    assert_allclose(rough, exact, atol=3e-6)


def test_kernel_pca_accepts_it():
    from sklearn.decomposition import KernelPCA

    states = qdp.encode(np.random.default_rng(0).uniform(0, 0.1, (1000, 4)), "pennylane-iqp")
    assert KernelPCA(kernel="precomputed").fit(qdp.kernel(states)).eigenvalues_.min() > 0


@pytest.mark.parametrize("method", ["amplitude", "angle", "qiskit-zz", "pennylane-iqp"])
def test_features_give_the_kernel_of_their_states(method):
    x, y = features(30, 4), features(9, 4, 1)
    a, b = (qdp.encode(rows, method, dtype="complex128") for rows in (x, y))
    assert_allclose(qdp.kernel(x, encoding=method), plainly(a, a), atol=1e-13)
    assert_allclose(qdp.kernel(y, x, encoding={"method": method}), plainly(b, a), atol=1e-13)


def test_an_encodings_options_and_a_circuit_are_taken():
    x = features(12, 3)
    states = qdp.encode(x, "qiskit-zz", dtype="complex128", reps=3)
    circuit = qdp.Circuit.from_method("qiskit-zz", 3, reps=3)
    for options in ({"encoding": "qiskit-zz", "reps": 3}, {"encoding": circuit}):
        assert_allclose(qdp.kernel(x, **options), plainly(states, states), atol=1e-13)
    complex_rows = x[:, :2] + 1j * x[:, 1:]
    assert_allclose(
        qdp.kernel(complex_rows, encoding="amplitude"), plainly(*[unit(complex_rows)] * 2), atol=1e-14
    )


def test_a_gaussian_is_scikit_learns_rbf_of_the_measurements():
    from sklearn.metrics.pairwise import rbf_kernel

    x, y = features(20, 5), features(7, 5, 1)
    a, b = (qdp.measure(rows, "qiskit-zz", "X,Y,Z", dtype="float64") for rows in (x, y))
    assert_allclose(qdp.kernel(b, a, gamma=0.3), rbf_kernel(b, a, gamma=0.3), atol=1e-14)
    assert_allclose(qdp.kernel(x, encoding="qiskit-zz", type="gaussian"), rbf_kernel(a, gamma=1), atol=1e-14)
    only_z = qdp.kernel(y, x, encoding="qiskit-zz", observables="Z", gamma=2)
    assert_allclose(only_z, rbf_kernel(b[:, 10:], a[:, 10:], gamma=2), atol=1e-14)


def test_a_gaussian_on_a_gpu(cupy):
    a = features(20, 6) / 3
    assert_allclose(
        qdp.kernel(a, gamma=0.3, device="cuda"), qdp.kernel(a, gamma=0.3, device="cpu"), atol=1e-14
    )


def test_shots_are_binomial_and_do_not_depend_on_the_tiles(monkeypatch):
    x = features(150, 2)
    exact, noisy = qdp.kernel(x, encoding="angle"), qdp.kernel(x, encoding="angle", shots=200, seed=3)
    assert ((noisy == noisy.T).all(), (noisy.diagonal() == 1).all()) == (True, True)
    assert_allclose(noisy * 200, np.rint(noisy * 200), atol=1e-9)
    middle = np.triu((exact > 0.1) & (exact < 0.9))
    scores = ((noisy - exact) / np.sqrt(exact * (1 - exact) / 200 + 1e-300))[middle]
    assert abs(scores.mean()) < 4 / np.sqrt(len(scores)) < 0.07
    assert abs(scores.std() - 1) < 0.05
    oblong = qdp.kernel(x, x.copy(), encoding="angle", shots=200, seed=3)
    assert abs(np.corrcoef((oblong - exact)[middle], (noisy - exact)[middle])[0, 1]) < 0.07
    assert (qdp.kernel(x, encoding="angle", shots=200, seed=4) != noisy)[middle].mean() > 0.8
    monkeypatch.setattr(here, "MOST_BAND_ROWS", 37)
    assert_array_equal(qdp.kernel(x, encoding="angle", shots=200, seed=3), noisy)
    assert_array_equal(qdp.kernel(x, x.copy(), encoding="angle", shots=200, seed=3), oblong)


def test_the_projection_is_the_nearest_matrix_with_no_negative_eigenvalue(tmp_path):
    x = features(60, 2)
    noisy = qdp.kernel(x, encoding="angle", shots=50)
    projected = qdp.kernel(x, encoding="angle", shots=50, psd=True, output=tmp_path / "K.npy")
    before = np.linalg.eigvalsh(noisy)
    assert before[0] < -0.1
    assert_allclose(np.linalg.eigvalsh(projected), np.maximum(before, 0), atol=1e-12)
    assert_allclose(np.linalg.norm(projected - noisy), np.linalg.norm(before[before < 0]))
    assert_array_equal(projected, projected.T)
    assert_array_equal(qdp.nearest_psd(noisy), projected)
    with pytest.raises(InputError, match="real square matrix"):
        qdp.nearest_psd(noisy[:3])


def test_the_warning_names_the_encoding_and_comes_once(caplog, monkeypatch):
    monkeypatch.setattr(spread, "_warned", set())
    for seed in range(3):
        qdp.kernel(features(50, 8, seed) * 10, encoding="qiskit-zz")
    qdp.kernel(features(50, 8) * 10, encoding="qiskit-zz", gamma=500)
    first, second = caplog.messages
    assert "for qiskit-zz on 8 qubits crowd near 2^-8" in first
    assert "Lower gamma" in second


def test_a_gaussian_kernel_of_features_takes_shots_when_it_measures():
    train, test = features(6, 3), features(4, 3)
    columns, rows = (qdp.measure(x, "angle", "Z", 50, seed, "float64") for x, seed in ((train, 3), (test, 2)))
    options = {"encoding": "angle", "observables": "Z", "shots": 50, "seed": 3}
    np.testing.assert_array_equal(qdp.kernel(train, **options), qdp.kernel(columns, type="gaussian"))
    np.testing.assert_array_equal(
        qdp.kernel(test, train, **options), qdp.kernel(rows, columns, type="gaussian")
    )


STATES, ROWS = np.eye(4), features(5, 2)


@pytest.mark.parametrize(
    ("sides", "options", "message"),
    [
        ([["out/a", "out/b"]], {}, r"a list of str. To compare two outputs, call kernel\(a, b\)"),
        ([STATES, {"uri": "out"}], {}, "b: expected an output"),
        ([None], {}, "a: expected an output"),
        ([STATES], {"plot": True}, "no local output to draw beside"),
        ([STATES], {"plot": 3}, "plot: expected one path"),
        ([STATES], {"output": ["a.npy", "b.npy"]}, "output: expected one path"),
        ([STATES], {"shot": 3}, "no such option. Did you mean 'shots'"),
        ([STATES], {"normalize": True}, "no such option. Choose from"),
        ([ROWS], {"method": "angle"}, "name their feature map with encoding="),
        ([ROWS], {}, "no state.*For features, pass encoding="),
        ([ROWS], {"encoding": "angle", "reps": 2}, "reps"),
        ([ROWS, ROWS[:, :1]], {"encoding": "angle"}, "2 features in a and 1 in b"),
        ([ROWS, [[1, np.nan]]], {"encoding": "angle"}, "b: row 0, column 1: NaN"),
        (["out/a"], {"encoding": "angle"}, "An output has its own encoding"),
        ([STATES], {"type": "fidelity", "gamma": 1}, "only the gaussian kernel"),
        ([STATES], {"observables": "Z"}, "need encoding="),
        ([STATES, STATES[:2]], {"psd": True}, "one side with itself"),
        ([STATES], {"on_progress": True}, "expected a function"),
        ([STATES], {"workers": 2}, "one process uses all the cores"),
        ([STATES], {"ray": "local"}, "on Ray the matrix needs one"),
        ([STATES], {"output": "s3://bucket/K"}, "this is an array"),
        ([np.empty((0, 4))], {}, "no rows"),
    ],
)
def test_a_wrong_argument_gets_a_true_message(sides, options, message):
    with pytest.raises((SpecError, InputError), match=message):
        qdp.kernel(*sides, **options)


def test_the_matrix_may_lie_beside_its_input_but_not_over_it(tmp_path):
    ds = encoded(save(tmp_path / "in.parquet", {"x": ROWS}), tmp_path / "out")
    for name in ("manifest.json", ds.output.receipts()[0].states.path):
        with pytest.raises(SpecError, match="is a file of the input"):
            qdp.kernel(ds, output=tmp_path / "out" / name)
    assert qdp.kernel(ds, output=tmp_path / "out/K.npy").shape == (5, 5)


def test_plot_true_draws_beside_the_matrix(tmp_path):
    qdp.kernel(features(9, 3), encoding="angle", output=tmp_path / "K.npy", plot=True)
    assert (tmp_path / "K.png").read_bytes().startswith(b"\x89PNG")


def test_a_circuit_in_place_of_the_second_side_is_pointed_to_its_argument():
    with pytest.raises(qdp.QdpError, match=r"b: this is a circuit.*encoding="):
        qdp.kernel([[0.1, 0.2]], qdp.Circuit.from_method("angle", 2))
