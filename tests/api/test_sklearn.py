"""The feature maps as scikit-learn's transformers."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import qdp
from qdp.errors import SpecError
from qdp.sklearn import QuantumFeatures, QuantumKernel
from qdp.spec.methods import METHODS

X = np.random.default_rng(0).random((12, 3))
NEW = np.random.default_rng(1).random((5, 3))
#: These take only bits, and only rows of 1, 3, 6, 10 ... features. scikit-learn's rows are neither.
NARROW_METHODS = {"basis": "is not a bit|is out of range", "iqp": "iqp takes 1, 3, 6"}
both = pytest.mark.parametrize("kind", [QuantumFeatures, QuantumKernel])
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")


def circuit(width):
    return qdp.Circuit.from_method("pennylane-iqp", width, reps=2)


def fidelities(a, b, *encoding, **options):
    a, b = (qdp.encode(x, *encoding, dtype="complex128", **options) for x in (a, b))
    return abs(a.conj() @ b.T) ** 2


def failures(estimator):
    """The checks that fail, each with the messages of its error and of that error's causes."""
    found = {}
    for result in check_estimator(estimator, on_fail=None):
        error = result["exception"] if result["status"] == "failed" else None
        while error:
            found[result["check_name"]] = f"{found.get(result['check_name'], '')} {error}"
            error = error.__cause__ or error.__context__
    return found


@both
@pytest.mark.parametrize("method", sorted(METHODS.keys() - NARROW_METHODS.keys()))
@pytest.mark.filterwarnings("ignore:A row of zeros")
def test_a_named_method_passes_every_check(kind, method):
    assert failures(kind(method)) == {}


@pytest.mark.parametrize(
    "estimator",
    [
        QuantumFeatures("angle", "Z", 0.5, shots=100),
        QuantumKernel({"method": "qiskit-zz", "reps": 1}, observables="X,Z", gamma=0.5),
    ],
    ids=repr,
)
def test_other_settings_pass_every_check(estimator):
    assert failures(estimator) == {}


@both
@pytest.mark.parametrize(
    ("encoding", "refusal"), [*NARROW_METHODS.items(), (circuit(3), "the circuit takes 3 features")], ids=str
)
def test_a_narrow_map_fails_only_the_checks_whose_rows_it_cannot_take(kind, encoding, refusal):
    failed = failures(kind(encoding))
    assert {
        name: said for name, said in failed.items() if not re.search(f"{refusal}|basis needs it", said)
    } == {}


def test_features_are_the_measurements_of_the_scaled_rows():
    features = QuantumFeatures("qiskit-zz", ["Z", "X0 Y2"], 0.5, reps=1, entanglement="linear").fit(X)
    expected = qdp.measure(
        NEW / 2, "qiskit-zz", ["Z", "X0 Y2"], dtype="float64", reps=1, entanglement="linear"
    )
    np.testing.assert_array_equal(features.transform(NEW), expected)
    assert list(features.get_feature_names_out()) == ["Z0", "Z1", "Z2", "X0 Y2"]


def test_features_may_be_probabilities_or_come_from_shots():
    features = QuantumFeatures("angle", probabilities=[0, 2], shots=50, seed=3).fit(X)
    expected = qdp.measure(NEW, "angle", probabilities=[0, 2], shots=50, seed=3, dtype="float64")
    np.testing.assert_array_equal(features.transform(NEW), expected)
    assert list(features.get_feature_names_out()) == ["P00", "P01", "P10", "P11"]


def test_the_kernel_is_against_the_fitted_rows_as_they_were():
    rows, kernel = X.copy(), QuantumKernel("qiskit-zz", 0.5, reps=1)
    square = kernel.fit_transform(rows)
    rows[:] = 0
    np.testing.assert_allclose(square, fidelities(X / 2, X / 2, "qiskit-zz", reps=1), atol=1e-12)
    np.testing.assert_allclose(
        kernel.transform(NEW), fidelities(NEW / 2, X / 2, "qiskit-zz", reps=1), atol=1e-12
    )


def test_the_projected_kernel_is_the_gaussian_of_the_features():
    features = QuantumFeatures("qiskit-zz", "X,ZZ", 0.5).fit(X)
    kernel = QuantumKernel("qiskit-zz", 0.5, observables="X,ZZ", gamma=0.3).fit(X)
    expected = rbf_kernel(features.transform(NEW), features.transform(X), gamma=0.3)
    np.testing.assert_allclose(kernel.transform(NEW), expected, atol=1e-12)


def test_a_kernel_from_shots_can_be_projected_for_kernel_pca():
    kernel = QuantumKernel("angle", 0.2, shots=20)
    assert np.linalg.eigvalsh(kernel.fit_transform(X)).min() < -1e-3
    model = make_pipeline(kernel.set_params(psd=True), KernelPCA(kernel="precomputed")).fit(X)
    assert len(model.transform(NEW)) == len(NEW)


@both
def test_a_map_may_have_more_than_30_qubits(kind):
    wide = np.random.default_rng(0).random((4, 40))
    values = kind("angle", bandwidth=0.1).fit_transform(wide)
    if kind is QuantumFeatures:
        np.testing.assert_allclose(values[:, 80:], np.cos(0.2 * wide), atol=1e-12)
    else:
        np.testing.assert_allclose(
            values, np.prod(np.cos(0.1 * (wide - wide[:, None])) ** 2, axis=2), rtol=1e-10
        )


@both
def test_a_circuit_survives_cloning_and_pickling(kind):
    fitted = kind(circuit(3), bandwidth=0.7).fit(X)
    expected = kind("pennylane-iqp", bandwidth=0.7, reps=2).fit(X).transform(NEW)
    for copy in (fitted, clone(fitted).fit(X), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(copy.transform(NEW), expected, atol=1e-12)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(NEW)


@both
def test_sparse_rows_give_what_dense_ones_do(kind):
    rows = scipy.sparse.coo_array(X * (X > 0.3))
    np.testing.assert_allclose(kind("angle").fit_transform(rows), kind("angle").fit_transform(rows.toarray()))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_a_row_of_zeros_gives_zeros_and_a_warning_where_it_has_no_state(form):
    rows = form(X * (np.arange(12) != 4)[:, None])
    with pytest.warns(UserWarning, match="A row of zeros has no amplitude state") as warned:
        results = [
            (kernel := QuantumKernel("amplitude")).fit_transform(rows),
            kernel.transform(rows[3:6]),
            QuantumFeatures("amplitude").fit_transform(rows),
        ]
    assert len(warned) == 3
    np.testing.assert_allclose(results[0], cosine_similarity(rows) ** 2, atol=1e-12)
    np.testing.assert_allclose(results[1], results[0][3:6], atol=1e-12)
    assert np.flatnonzero(~results[2].any(axis=1)).tolist() == [4]
    assert QuantumKernel("amplitude", pad_with=1).fit_transform(rows)[4, 4] == pytest.approx(1)


@both
def test_rows_may_be_on_a_gpu(cupy, kind):
    np.testing.assert_allclose(kind("angle").fit_transform(cupy.asarray(X)), kind("angle").fit_transform(X))


@pytest.mark.parametrize(
    ("estimator", "columns"),
    [
        (QuantumFeatures("angle", "ZZ"), ["Z0 Z1", "Z1 Z2"]),
        (QuantumKernel("angle"), [f"quantumkernel{row}" for row in range(12)]),
    ],
    ids=["features", "kernel"],
)
def test_a_frame_keeps_its_index_and_gets_named_columns(estimator, columns):
    frame = pd.DataFrame(X, index=range(100, 112), columns=["a", "b", "c"])
    estimator = clone(estimator).set_output(transform="pandas")
    for made in (estimator.fit_transform(frame), estimator.transform(frame)):
        assert (list(made.index), list(made.columns)) == (list(frame.index), columns)
    with pytest.raises(ValueError, match="same order"):
        estimator.transform(frame[["c", "b", "a"]])


@pytest.mark.parametrize(
    ("kind", "model", "jobs"),
    [(QuantumKernel, SVC(kernel="precomputed"), 2), (QuantumFeatures, LogisticRegression(), None)],
)
def test_a_grid_search_finds_the_bandwidth_and_the_encoding(kind, model, jobs):
    x, y = make_circles(60, noise=0.03, factor=0.4, random_state=0)
    encodings = ["pennylane-angle", {"method": "qiskit-z", "reps": 1}, circuit(2)]
    grid = {"map__bandwidth": np.array([0.001, 2]), "map__encoding": encodings}
    pipeline = Pipeline([("map", kind("angle")), ("model", model)])
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=jobs, error_score="raise").fit(x, y)
    assert (search.best_params_["map__bandwidth"], search.score(x, y)) == (2, 1)
    assert len({*search.cv_results_["mean_test_score"]}) > 1


@both
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bandwidth": [0.1, 1]}, r"bandwidth: expected one number above 0, got \[0.1, 1\]. To try several"),
        ({"bandwidth": "scale"}, "bandwidth: expected one number above 0, got 'scale'"),
        ({"bandwidth": 0}, "bandwidth: expected one number above 0"),
        ({"bandwith": 1}, "bandwith: Quantum.* has no such argument. Did you mean 'bandwidth'"),
        ({"encoding": lambda x: None}, "encoding: expected a method's name or a qdp.Circuit.*from_pennylane"),
        ({"encoding": circuit(2)}, "the circuit takes 2 features a row, but rows have 3"),
        ({"reps": 2}, "angle has no such option"),
        ({"observables": "W"}, "'W' is not an observable"),
        ({"simulator": "gpu"}, "Choose from: auto, dense, mps"),
    ],
)
def test_a_wrong_parameter_is_named(kind, arguments, message):
    with pytest.raises(SpecError, match=message):
        kind(**{"encoding": "angle", **arguments}).fit_transform(X)
