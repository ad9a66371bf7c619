"""What a user sees of a call in a notebook: the package's names, warnings, and errors for wrong arguments."""

import contextlib
import subprocess
import sys
import warnings

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import qdp
from qdp.errors import InputError, QdpError, SpecError, suggest
from qdp.sklearn import QuantumFeatures, QuantumKernel

JOB = {"input": {"uri": "in"}, "encoding": {"method": "angle"}, "output": {"uri": "out"}}
X = np.array([[0.6, 0.8], [0.8, 0.6], [1.0, 0.0]])


def output_of(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    np.save((folder := tmp_path_factory.mktemp("calls")) / "x.npy", X)
    qdp.run(
        {
            "input": {"uri": folder / "x.npy"},
            "encoding": {"method": "angle"},
            "output": {"uri": folder / "out"},
        }
    )
    return qdp.open(folder / "out")


def test_importing_the_package_loads_no_library():
    assert (
        output_of("import sys, qdp; dir(qdp); print({'numpy', 'pydantic', 'sklearn'} & {*sys.modules})")
        == "set()"
    )


def test_a_star_gives_the_public_names_and_leaves_pythons_open():
    names = {}
    exec("from qdp import *", names)
    public = {name for name in dir(qdp) if callable(getattr(qdp, name))}
    assert names.keys() - {"__builtins__"} == public - {"open"}
    assert {"encode", "Circuit", "KernelJobSpec", "nearest_psd", "QuantumDataLoader"} < names.keys()


def test_without_the_extras_a_star_works_and_the_estimators_name_theirs():
    program = """
import inspect, sys
sys.modules.update(dict.fromkeys(["sklearn", "ray", "torch", "pandas", "matplotlib", "qiskit", "pennylane"]))
from qdp import *
import qdp
inspect.getmembers(qdp)
try:
    qdp.sklearn
except ImportError as error:
    print(isinstance(error, QdpError), error)
"""
    assert output_of(program).startswith(
        "True qdp.sklearn needs scikit-learn 1.6 or later. Install qdp-encode with"
    )


def test_the_estimators_are_an_attribute_of_the_package():
    assert output_of("import qdp; print(qdp.sklearn.QuantumKernel('angle', 2))") == (
        "QuantumKernel(bandwidth=2, encoding='angle')"
    )


ENTRY_POINTS = {
    "encode": lambda x, ds: qdp.encode(x, "angle"),
    "a list of rows": lambda x, ds: qdp.encode([x[0], x[1], [x[2, 0], 0.0]], "angle"),
    "measure": lambda x, ds: qdp.measure(x, "angle", "Z"),
    "kernel of states": lambda x, ds: qdp.kernel(x, x[:2]),
    "kernel of features": lambda x, ds: qdp.kernel(x, x[:2], encoding="angle"),
    "projected kernel": lambda x, ds: qdp.kernel(x, encoding="angle", observables="Z"),
    "ds.encode": lambda x, ds: ds.encode(x),
    "QdpEngine": lambda x, ds: qdp.QdpEngine(backend="cpu").encode(x, 1),
    "QuantumFeatures": lambda x, ds: QuantumFeatures("angle").fit_transform(x),
    "QuantumKernel": lambda x, ds: QuantumKernel("angle").fit(X).transform(x),
    "Pipeline": lambda x, ds: make_pipeline(QuantumKernel("angle"), "passthrough").fit_transform(x),
}


@pytest.mark.parametrize("call", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_a_tensor_that_requires_gradients_gets_one_warning_at_the_users_line(dataset, call):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, requires_grad=True)
    with pytest.warns(UserWarning, match="requires gradients, but none flow") as warned:
        results = [call(x, dataset), call(x, dataset)]
    assert [(w.filename, w.lineno) for w in warned] == [(__file__, call.__code__.co_firstlineno)] * 2
    with warnings.catch_warnings(action="error"):
        results.append(call(x.detach(), dataset))
        with torch.no_grad():
            results.append(call(x, dataset))
    for result in results:
        np.testing.assert_array_equal(result, call(X, dataset))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qdp.encode(X, shots=10), "shots: unknown field. It is an argument of qdp.measure."),
        (lambda: qdp.encode(X, encoding="angle"), "encoding: unknown field. This function calls it method."),
        (
            lambda: qdp.encode(X, device="cuda"),
            "device: unknown field. The result is made on the device that",
        ),
        (lambda: qdp.encode(X, n_qubits=2), "n_qubits: unknown field. Did you mean 'qubits'?"),
        (
            lambda: qdp.encode(X, steps=2),
            "steps: unknown field. Choose from: x, method, qubits, dtype, out, reps",
        ),
        (
            lambda: qdp.encode(X, ["angle", "iqp"]),
            "method: expected a method's name or a qdp.Circuit, got ['angle'",
        ),
        (lambda: qdp.encode(X, "ring.qasm"), "Read the file, and give its text to Circuit.from_qasm."),
        (lambda: qdp.encode(X, dtype=np.floating), "dtype: the class floating is not allowed."),
        (lambda: qdp.encode(), "encode: missing a required argument: 'x'."),
        (lambda: qdp.measure(X, "angle", "Z", shot=5), "shot: unknown field. Did you mean 'shots'?"),
        (lambda: qdp.measure(X, "angle", "Z", shots=[5, 6]), "shots: should be a valid integer, got [5, 6]."),
        (
            lambda: qdp.measure(X, "angle", "Z", simulator=True),
            'simulator: expected "auto", "dense", "mps" or',
        ),
        (
            lambda: qdp.measure(X, "angle", "Z", method="iqp"),
            "measure: multiple values for argument 'method'.",
        ),
        (lambda: qdp.encode("rows.csv"), "it is 'rows.csv'. Read a file into an array first"),
        (lambda: qdp.open(None), "Expected a folder's path or s3://bucket/prefix, got None."),
        (lambda: qdp.open("out", devise="cpu"), "devise: open has no such argument. Did you mean 'device'?"),
        (lambda: qdp.run(JOB, workers="2"), "workers: expected a whole number, got '2'."),
        (lambda: qdp.run(JOB, on_progress=lambda: 0), "expected a function that takes (progress)"),
        (lambda: qdp.kernel(X, on_progress=lambda done: 0), "expected a function that takes (done, total)"),
        (lambda: qdp.kernel(), "kernel: missing a required argument: 'a'."),
        (lambda: qdp.kernel(X, encoding=len), "encoding: expected a method's name or a qdp.Circuit"),
        (lambda: qdp.kernel(X, encoding="angle", gamma=np.float64), "gamma: should be a valid number"),
        (lambda: qdp.to_pennylane(np.eye(4), wires=2), "wires: expected a list of 2 wires, got 2."),
        (lambda: qdp.Circuit.from_pennylane(len), "missing a required argument: 'features'."),
        (lambda: qdp.encode(iter(X)), "Make a list of it first."),
        (
            lambda: qdp.encode(qdp.Circuit.from_method("angle", 2)),
            "The rows come first, and then the circuit.",
        ),
    ],
)
def test_a_wrong_argument_gets_a_true_message(call, message):
    with pytest.raises((SpecError, InputError)) as caught:
        call()
    assert message in str(caught.value)


def test_a_frameworks_objects_are_pointed_to_their_counterparts():
    qiskit, qml = pytest.importorskip("qiskit"), pytest.importorskip("pennylane")
    node = qml.QNode(lambda x: qml.state(), qml.device("default.qubit"))
    for foreign, cure in [(qiskit.QuantumCircuit(2), "from_qiskit"), (node, "from_pennylane")]:
        with pytest.raises(SpecError, match=f"^method: .*Circuit.{cure}"):
            qdp.measure(X, foreign, "Z")
        with pytest.raises(SpecError, match=f"^encoding_method: .*Circuit.{cure}"):
            qdp.QdpEngine(backend="cpu").encode(X, 2, foreign)
    for operator in (qiskit.quantum_info.SparsePauliOp("ZZ"), [qml.Z(0)]):
        with pytest.raises(SpecError, match="Write each Pauli string with its qubits"):
            qdp.measure(X, "angle", operator)


def test_arguments_that_can_mean_only_one_thing_work():
    linear = {"method": "qiskit-zz", "reverseQubits": False, "reps": 3}
    expected = qdp.encode(X, "qiskit-zz", reps=3, reverse_qubits=True)
    np.testing.assert_array_equal(qdp.encode(X, linear, reverse_qubits=True), expected)
    np.testing.assert_array_equal(qdp.measure(X, "angle", "Z", 1e3), qdp.measure(X, "angle", "Z", 1000))


@pytest.mark.parametrize(
    ("function", "fine", "others"),
    [
        (qdp.encode, {"x": X, "method": "qiskit-zz"}, "qubits dtype out reps pairs entanglement unknown"),
        (qdp.measure, {"x": X, "method": "angle", "observables": "Z"}, "shots seed probabilities simulator"),
        (qdp.QdpEngine, {"backend": "cpu"}, "device_id precision unknown"),
        (qdp.QdpEngine(backend="cpu").encode, {"data": X, "num_qubits": 2}, "encoding_method features"),
        (qdp.QuantumDataLoader, {"num_qubits": 2}, "batch_size total_batches encoding_method seed unknown"),
    ],
    ids=["encode", "measure", "QdpEngine", "QdpEngine.encode", "QuantumDataLoader"],
)
def test_any_value_for_any_argument_works_or_raises_one_of_our_errors(function, fine, others):
    values = [
        None,
        True,
        -1,
        2.5,
        1j,
        "",
        "text",
        b"text",
        [],
        [1, 2],
        ["a"],
        [[1], 2],
        {"a": 1},
        {1},
        X,
        len,
        dict,
    ]
    raw = []
    for name in [*fine, *others.split()]:
        for value in values:
            try:
                with contextlib.suppress(QdpError):
                    function(**fine | {name: value})
            except Exception as error:
                raw.append((name, value, error))
    assert raw == []


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("sead", "'seed'"),
        ("angel", "'angle'"),
        ("entanglment", "'entanglement'"),
        ("MAX_BOND", "'maxBond'"),
        ("bond", "'maxBond'"),
        ("num_qubits", "'qubits'"),
        ("qiskit", "'qiskit-z' or 'qiskit-zz'"),
        *((wrong, None) for wrong in ("steps", "table", "sorts", "plots_dir", "y", "", "range", "shape")),
    ],
)
def test_only_a_near_name_is_suggested(wrong, meant):
    known = "x seed shots reps label plot angle phase entanglement maxBond qubits reverse_qubits qiskit-z qiskit-zz"
    expected = f"Did you mean {meant}?" if meant else f"Choose from: {known.replace(' ', ', ')}."
    assert suggest(wrong, known.split()) == expected
