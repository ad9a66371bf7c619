"""`qdp.encode` on what users hold: NumPy, lists, pandas, PyTorch and CuPy."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import qdp
from qdp.errors import CapacityError, InputError, SpecError
from qdp.spec.encoding import Encoding
from tests import reference

X = np.array([[1, 2, 0], [3, 0, 5], [7, 1, 1], [0, 4, 2]], np.float64)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_states(actual, x=X, method="amplitude", qubits=2, **options):
    expected = reference.states(x, Encoding(method=method, **options), qubits)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=2e-6)


def misaligned(x):
    copy = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[:] = x
    return copy


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def spoiled(value, row=2, column=1):
    x = X.copy()
    x[row, column] = value
    return x


FORMS = {
    **{
        dtype: X.astype(dtype)
        for dtype in ("u1", "i2", "i4", "u8", "f2", "f4", ">f4", ">i8", "longdouble", "O")
    },
    "fortran": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": X[::-1].copy()[::-1],
    "misaligned": misaligned(X),
    "read-only": read_only(X),
    "nothing masked": np.ma.masked_array(X, mask=False),
    "lists": X.tolist(),
    "decimals": [tuple(map(Decimal, row)) for row in X],
}


@pytest.mark.parametrize("form", FORMS)
def test_any_numeric_array_gives_the_same_states(form):
    for method, qubits in (("amplitude", 2), ("qiskit-zz", 3)):
        states = qdp.encode(FORMS[form], method)
        assert (type(states), states.dtype) == (np.ndarray, np.complex64)
        assert_states(states, X, method, qubits)


def test_input_is_left_as_it_was():
    x = X.copy()
    for method in ("amplitude", "angle", "qiskit-z", "qiskit-zz", "pennylane-iqp"):
        qdp.encode(x, method)
    assert x.flags.writeable
    np.testing.assert_array_equal(x, X)


def test_one_row_gives_one_state_and_no_rows_give_none():
    assert_states(qdp.encode(X[0])[None], X[:1])
    assert qdp.encode(np.empty((0, 3)), "angle").shape == (0, 8)


def test_basis_takes_booleans_and_indices_that_float32_would_round():
    assert qdp.encode([True, True, False], "basis").argmax() == 3
    index = (1 << 24) + 1
    assert qdp.encode(np.array([index], np.int32), "basis", 25, "float32").argmax() == index


def test_amplitude_takes_complex_rows_and_rows_whose_norm_overflows():
    assert_states(qdp.encode(X + 1j * X[::-1], qubits=3), X + 1j * X[::-1], qubits=3)
    np.testing.assert_allclose(qdp.encode([1.7e308] * 4, dtype="float64"), [0.5] * 4)


@pytest.mark.parametrize("method", ["angle", "iqp", "qiskit-z", "qiskit-zz", "pennylane-iqp"])
def test_huge_angles_give_unit_states(method):
    states = qdp.encode(X * np.array([[1e6], [1e18], [1e100], [1e147]]), method, dtype="complex128")
    np.testing.assert_allclose(np.linalg.norm(states, axis=1), 1, rtol=1e-13)


def test_options_come_in_either_spelling_and_in_numpy_types():
    states = qdp.encode(
        X, "qiskit-zz", np.int64(3), np.complex128, reverseQubits=True, pairs=((0, 1),), alpha=1
    )
    assert_states(states, X, "qiskit-zz", 3, reverse_qubits=True, pairs=[[0, 1]], alpha=1.0)
    same = qdp.encode(X, "qiskit-zz", 3, states.dtype, reverse_qubits=True, pairs=np.array([[0, 1]]), alpha=1)
    np.testing.assert_array_equal(same, states)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "angel"}, "Did you mean 'angle'"),
        ({"method": "qiskit-z", "rep": 2}, "rep: unknown field. Did you mean 'reps'"),
        ({"reps": 2}, "amplitude has no such option"),
        ({"qubits": 1}, "takes up to 2 features a row, but rows have 3"),
        ({"dtype": "complex65"}, "Did you mean 'complex64'"),
        ({"method": "phase", "dtype": "float32"}, "phase states are complex"),
        ({"x": X * 1j, "dtype": "float32"}, "x is complex"),
        ({"x": np.empty((2, 0))}, "rows have 0"),
    ],
)
def test_impossible_arguments_are_refused(arguments, message):
    with pytest.raises(SpecError, match=message):
        qdp.encode(**{"x": X, **arguments})


@pytest.mark.parametrize(
    ("x", "method", "message"),
    [
        (spoiled(np.nan), "amplitude", "row 2, column 1: NaN"),
        (spoiled(-np.inf), "amplitude", "row 2, column 1: infinity"),
        (X * [[1], [0], [1], [0]], "amplitude", "row 1: zero norm.* 2 rows are bad"),
        (spoiled(np.nan), "iqp", "row 2, column 1: NaN"),
        (spoiled(1e200), "qiskit-zz", "row 2, column 1: 1e.200 is too large"),
        (X, "basis", "row 0, column 1: 2 is not a bit"),
        (np.ma.masked_equal(X, 5), "angle", "row 1, column 2: masked"),
        (list(np.ma.masked_equal(X, 5)), "angle", "row 1, column 2: masked"),
        ([[1, 2], [3, None]], "angle", "row 1, column 1: null"),
        ([[1, 2], ["3", 4]], "angle", "row 1, column 0: '3' is text"),
        ([[1, 10**400]], "angle", "row 0, column 1: 1000.* is not a number"),
        ([[1, 2], [3]], "angle", "row 1: it has 1 feature, but row 0 has 2"),
        (X * 1j, "angle", "angle takes real features"),
        (np.array(["1", "2"]), "angle", "must hold numbers"),
        (np.ones((2, 2, 2)), "angle", r"its shape is \(2, 2, 2\)"),
        (3.0, "angle", r"its shape is \(\)"),
    ],
)
def test_bad_input_is_named(x, method, message):
    with pytest.raises(InputError, match=message):
        qdp.encode(x, method)


def test_out_is_filled_and_returned():
    out = np.full((4, 4), np.nan, np.float32)
    assert qdp.encode(X, dtype="float32", out=out) is out
    assert_states(out)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.empty((4, 8), np.complex64), "its shape is"),
        (np.empty((4, 4), np.complex128), "pass dtype='complex128'"),
        (np.empty((4, 4), ">c8"), "it holds >c8"),
        (np.empty((4, 4), np.complex64, order="F"), "C-contiguous"),
        (read_only(np.zeros((4, 4), np.complex64)), "read-only"),
        (misaligned(np.zeros((4, 4), np.complex64)), "its address"),
        ([[0] * 4] * 4, "got list"),
    ],
)
def test_an_unfit_out_is_refused(out, message):
    with pytest.raises(SpecError, match=message):
        qdp.encode(X, out=out)


def test_out_may_not_overlap_x():
    out = np.ones((4, 4), np.float32)
    with pytest.raises(SpecError, match="overlaps"):
        qdp.encode(out[:, :3], dtype="float32", out=out)


def test_an_output_too_large_for_memory_is_refused():
    with pytest.raises(CapacityError, match=r"800,000\.0 GiB"):
        qdp.encode(np.ones((100_000, 30), np.float32), "angle")


@pytest.mark.parametrize(
    "dtypes",
    ["float32", "Int64", "float64[pyarrow]", object, {"a": "int8", "b": "Float32", "c": object}],
    ids=str,
)
def test_a_data_frame_keeps_its_index(dtypes):
    frame = pd.DataFrame(X, index=list("wxyz"), columns=list("abc")).astype(dtypes)
    states = qdp.encode(frame)
    assert states.index.equals(frame.index)
    assert set(states.dtypes) == {np.dtype("complex64")}
    assert_states(states)


def test_a_series_is_one_row():
    state = qdp.encode(pd.Series(X[0], name="first"))
    assert state.name == "first"
    assert_states(state.to_numpy()[None], X[:1])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        *(
            (pd.array([1, None], dtype), r"row 1 \(index 'y'\), column 'b': missing")
            for dtype in ("Int64", "boolean", "float32", "int32[pyarrow]", object)
        ),
        (["1", "2"], "column 'b' holds str"),
        (pd.Categorical([1, 2]), "column 'b' holds category"),
        (pd.to_datetime([1, 2]), "column 'b' holds datetime"),
    ],
)
def test_a_data_frames_faults_name_the_column(column, message):
    with pytest.raises(InputError, match=message):
        qdp.encode(pd.DataFrame({"a": [1, 2], "b": column}, index=["x", "y"]))


@pytest.mark.filterwarnings("ignore:The tensor requires gradients")
def test_a_tensor_of_any_kind_gives_a_tensor(torch):
    x = torch.tensor(X)
    forms = [x.clone().requires_grad_(), x.T.contiguous().T, x.bfloat16(), x.half(), x.long(), x.to_sparse()]
    for form in forms:
        states = qdp.encode(form, "qiskit-z", dtype=torch.complex128)
        assert states.dtype == torch.complex128
        assert_states(states.numpy(), X, "qiskit-z", 3)
    assert_states(qdp.encode((x * 1j).conj()).numpy(), X * -1j)
    assert qdp.encode(x[:0]).shape == (0, 4)


def test_a_tensor_can_be_out(torch):
    out = torch.empty((4, 4), dtype=torch.complex64)
    assert qdp.encode(torch.tensor(X), out=out) is out
    assert_states(out.numpy())
    for unfit in (out.conj(), out.clone().requires_grad_(), out.T, out.to("meta")):
        with pytest.raises(SpecError):
            qdp.encode(torch.tensor(X), out=unfit)


def test_other_array_libraries_are_not_imported():
    script = (
        "import sys, qdp; qdp.encode([1, 2]); print(*{'torch', 'pandas', 'cupy', 'ray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_gpu_arrays_of_any_type_and_layout(cupy):
    assert_states(qdp.encode(cupy.asarray(X.T.astype(np.int64, order="C")).T, "iqp").get(), X, "iqp")
    assert_states(qdp.encode(cupy.asarray(X[0])).get()[None], X[:1])
    assert qdp.encode(cupy.empty((0, 3), np.float32)).shape == (0, 4)


def test_faults_on_a_gpu_are_named(cupy):
    with pytest.raises(SpecError, match="it is on the CPU, but x is on cuda:0"):
        qdp.encode(cupy.asarray(X), out=np.empty((4, 4), np.complex64))
    with pytest.raises(SpecError, match="overlaps"):
        qdp.encode(x := cupy.ones((4, 4), np.float32), dtype="float32", out=x)
    with pytest.raises(InputError, match=r"row 2, column 1: -1e\+200 is too large"):
        qdp.encode(cupy.asarray(spoiled(-1e200)), "qiskit-zz")
    with pytest.raises(CapacityError, match="more than cuda:0 has free"):
        qdp.encode(cupy.ones((100_000, 30), np.float32), "angle")
