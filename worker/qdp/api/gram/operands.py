"""What a user gives for each side of a kernel matrix: an output, or an array of states, measurements or features."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qdp import arrays, dataset
from qdp.api.arguments import features_of, parse_encoding
from qdp.api.measurements import measure
from qdp.bad_rows import first_faults
from qdp.dataset.handoff import check_states
from qdp.devices import CPU
from qdp.errors import InputError, SpecError, abridge, counted
from qdp.maps import FeatureMap, map_for_rows
from qdp.spec.kernel import Kernel
from qdp.spec.measure import Measure, Simulator
from qdp.tasks.kernel.sides import Side

_OUTPUT = str, os.PathLike, dataset.Dataset


def is_output(name: str, given: Any) -> bool:
    if isinstance(given, list | tuple) and any(isinstance(item, _OUTPUT) for item in given[:1]):
        raise SpecError(
            f"{name}: each side is one output or one array of numbers, and this is a list of "
            f"{type(given[0]).__name__}. To compare two outputs, call kernel(a, b)."
        )
    if given is None or isinstance(given, Mapping):
        raise SpecError(f"{name}: expected an output, its place or an array, got {given!r:.60}.")
    return isinstance(given, _OUTPUT)


def stored_or_given(name: str, given: Any, kernel: Kernel) -> Side:
    """The side for an output or an array.

    An array holds states, or measurements if the kernel is Gaussian.
    """
    if is_output(name, given):
        return Side.of_output(given if isinstance(given, dataset.Dataset) else dataset.open(given))
    rows = _matrix(name, given)
    if rows.dtype.char not in "fdFD":
        rows = rows.astype(np.complex128 if rows.dtype.kind == "c" else np.float64)
    if kernel.type == "fidelity":
        try:
            check_states(rows)
        except InputError as error:
            raise InputError(f"{name}: {error} For features, pass encoding=.") from None
        return _of_array(name, "states", rows)
    if rows.dtype.kind == "c":
        raise InputError(f"{name}: a gaussian kernel takes measurements, and these rows are complex.")
    if bad := first_faults(rows, ~(np.abs(rows) < 1e150), "is too large"):
        raise InputError(f"{name}: {arrays.bad_row_error(given, bad)}")
    return _of_array(name, "measurements", rows)


def from_features(
    given: Mapping[str, Any], encoding: dict[str, Any], measured: Measure | None, simulator: Simulator
) -> list[Side]:
    """A side for each array of features.

    With `measured`, each side holds the measurements of its features.
    """
    matrices = {}
    for name, x in given.items():
        if is_output(name, x):
            raise SpecError(
                f"encoding: with it, {name} must be an array of features. An output has its own encoding. To "
                "compare new rows with it, store them with a job like its own, or up to 30 qubits pass ds.encode(x)."
            )
        matrices[name] = _matrix(name, x)
        arrays.warn_of_labels(x, matrices[name])
    _check_same_features(given, matrices)
    parsed, circuit = parse_encoding(encoding)
    made = map_for_rows(circuit or parsed, matrices["a"].shape[1], states=False)
    sides = []
    for name, matrix in matrices.items():
        if bad := made.bad_rows(rows := features_of(matrix, made, CPU)):
            raise InputError(f"{name}: {arrays.bad_row_error(given[name], bad)}")
        if measured:
            # The columns get the same shots as in their own square matrix, and the rows get shots from
            # another seed.
            seed = abs(measured.seed - 1) if name == "a" and len(given) == 2 else measured.seed
            rows = measure(
                rows, encoding, measured.observables, measured.shots, seed, "float64", simulator=simulator
            )
        exact = rows.astype(np.result_type(rows, np.float64), copy=False)
        sides.append(_of_array(name, "measurements" if measured else "features", exact, made))
    return sides


def _check_same_features(given: Mapping[str, Any], matrices: Mapping[str, NDArray[Any]]) -> None:
    first, *others = (matrix.shape[1] for matrix in matrices.values())
    if others and others[0] != first:
        raise InputError(f"A row has {counted(first, 'feature')} in a and {others[0]:,} in b.")
    names = [
        [str(name) for name in x.columns] for x in given.values() if arrays.is_a(x, "pandas", "DataFrame")
    ]
    if len(names) == 2 and names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
        raise InputError(
            f"The features are in another order: {abridge(names[0])} against {abridge(names[1])}."
        )


def _matrix(name: str, given: Any) -> NDArray[Any]:
    try:
        rows: NDArray[Any] = np.atleast_2d(arrays.on_host(given))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not rows.size:
        raise InputError(f"{name}: there are no rows to compare.")
    return rows


def _of_array(
    name: str,
    holds: Literal["states", "features", "measurements"],
    rows: NDArray[Any],
    made: FeatureMap | None = None,
) -> Side:
    return Side(
        name, holds, len(rows), rows.shape[1], rows.dtype, lambda some: rows[some.start : some.stop], made
    )
