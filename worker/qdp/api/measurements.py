"""`qdp.measure`: an array in, its measurements out, in the same library and on the same device."""

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.api.arguments import dense_batches, dtype_name, encoding_fields, features_of, parse_encoding
from qdp.arrays import as_array, bad_row_error, device_of, is_a, is_sparse, view, warn_of_labels
from qdp.bad_rows import BadRows
from qdp.calls import described, explains_signature
from qdp.devices import Device
from qdp.errors import SpecError
from qdp.format.npy import Matrix
from qdp.maps import Circuit, FeatureMap, map_for_rows
from qdp.results.allocate import allocate
from qdp.results.measured import Measured, warn_of_truncation
from qdp.results.trial import SAMPLE_ROWS
from qdp.results.ways import Ways
from qdp.spec.encoding import Encoding, plain
from qdp.spec.measure import Measure, Simulator
from qdp.spec.methods import real_dtype


@explains_signature
def measure(
    x: Any,
    method: str | Circuit | Mapping[str, Any],
    observables: str | Iterable[str] | None = None,
    shots: int | None = None,
    seed: int = 0,
    dtype: Any = "float32",
    *,
    probabilities: Iterable[int] | None = None,
    simulator: str | Mapping[str, Any] | Simulator | None = None,
    return_truncation: bool = False,
    **options: Any,
) -> Any:
    """The expectations of `observables` in the state of each row of `x`, shape (rows, observables).

    An observable is a Pauli string such as "X0 Z3". A bare "X" stands for that Pauli on each qubit in turn, and a
    bare "ZZ" for each two neighbours. With `probabilities`, a list of qubits, the result is the probability of each
    outcome on those. With `shots`, each value is an estimate, which depends only on `seed` and the row's number.

    `x`, `method` and `options` are as in `qdp.encode`, but there may be thousands of qubits. `simulator` is "auto",
    "dense" or "mps", or a mapping with `type`, `tolerance` and `max_bond`. If a matrix product state is truncated, a
    warning gives the bound on the error. With `return_truncation`, each row's bound is returned beside the values.
    """
    wanted, settings = parse_measure(observables, probabilities, shots, seed), parse_simulator(simulator)
    encoding, circuit = parse_encoding(encoding_fields(method, options, measure))
    dtype = real_dtype(dtype_name(dtype))

    with (device := device_of(x)).use():
        rows = x if is_sparse(x) and x.ndim in (1, 2) else as_array(x)
        ways = _ways(
            circuit, encoding.model_dump_json(), rows.shape[-1], wanted.model_dump_json(exclude={"seed"})
        )
        simulation = ways.choose(settings, dtype, functools.partial(_sample, rows, ways.feature_map, device))
        result = Measured(ways, wanted, simulation, settings.max_bond, Matrix(dtype, ways.readout.width))
        as_tensor = is_a(x, "torch", "Tensor")
        made = allocate((*rows.shape[:-1], result.stored.width), dtype, device, as_tensor=as_tensor)
        values = (view(made) if as_tensor else made).reshape(-1, result.stored.width)
        bounds, bad = np.zeros(len(values)), BadRows()
        for start, batch in dense_batches(rows):
            part = slice(start, start + len(batch))
            bounds[part], found = result.fill(
                features_of(batch, ways.feature_map, device), device, values[part], start
            )
            bad |= {start + row: fault for row, fault in found.items()}
        if bad:
            raise bad_row_error(x, bad)
        if as_tensor and device.kind == "cuda":
            sys.modules["torch"].from_dlpack(values)  # This makes PyTorch's stream wait for the kernels.
    warn_of_labels(x, rows)
    if is_a(x, "pandas", "DataFrame"):
        made = sys.modules["pandas"].DataFrame(made, index=x.index, columns=result.names, copy=False)
    elif is_a(x, "pandas", "Series"):
        made = sys.modules["pandas"].Series(made, index=result.names, name=x.name, copy=False)
    if return_truncation:
        return made, bounds.reshape(rows.shape[:-1])
    warn_of_truncation(bounds)
    return made


def parse_measure(observables: Any, probabilities: Any, shots: Any, seed: Any) -> Measure:
    if observables is None and probabilities is None:
        raise SpecError('observables: name what to measure, such as ["X", "Y", "Z"], or give probabilities.')
    _refuse_operators(observables)
    if isinstance(shots, float) and shots.is_integer():  # As in shots=1e4.
        shots = int(shots)
    fields = {"observables": _listed(observables), "probabilities": _listed(probabilities), "shots": shots}
    return Measure.parse(fields | {"seed": seed}, snake_case=True)


def parse_simulator(given: Any) -> Simulator:
    if not isinstance(given, str | Mapping | Simulator | None):
        raise SpecError(
            f'simulator: expected "auto", "dense", "mps" or a mapping with type, tolerance and max_bond, '
            f"got {described(given)}."
        )
    fields = {"type": given} if isinstance(given, str) else given or {}
    return Simulator.parse(fields, at="simulator", snake_case=True)


def _refuse_operators(observables: Any) -> None:
    """Refuse Qiskit's and PennyLane's operators, some of which can be iterated or printed like our strings."""
    for given in observables if isinstance(observables, list | tuple) else [observables]:
        if type(given).__module__.startswith(("qiskit", "pennylane")):
            raise SpecError(
                f"observables: expected text, got {described(given)}. Write each Pauli string with its qubits, "
                "such as 'X0 Z3'. For a sum, measure its terms and add up the columns."
            )


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return given.split(",")
    try:
        return plain(given if hasattr(given, "tolist") else list(given))
    except TypeError:  # The model says what it expected.
        return given


@functools.lru_cache(maxsize=8)
def _ways(circuit: Circuit | None, encoding: str, width: int, wanted: str) -> Ways:
    """The `Ways` of a map, cached so that the map is compiled once.

    The encoding and the measure come as JSON, since the lists in their models cannot be hashed.
    """
    parsed = Encoding.model_validate_json(encoding)
    made = map_for_rows(circuit or parsed, width, states=False)
    return Ways(made, width, Measure.model_validate_json(wanted), bool(parsed.reverse_qubits))


def _sample(rows: Any, made: FeatureMap, device: Device) -> NDArray[Any]:
    """The good rows among the first few, in host memory, for a trial of matrix product states."""
    first = next((batch[:SAMPLE_ROWS] for _, batch in dense_batches(rows)), np.empty((0, 0)))
    sample = device.fetch(features_of(first, made, device))
    return np.delete(sample, list(made.bad_rows(sample)), axis=0)
