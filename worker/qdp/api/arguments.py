"""The arguments that `qdp.encode` and `qdp.measure` share: the encoding, the dtype and the rows."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from pydantic.alias_generators import to_camel

from qdp.arrays import is_sparse
from qdp.calls import described, keywords_of
from qdp.devices import Array, Device
from qdp.errors import InputError, SpecError, printable, suggest
from qdp.maps import Circuit, FeatureMap, circuit_map
from qdp.spec.encoding import OPTIONS, Encoding, plain
from qdp.spec.methods import ITEM_SIZE, METHODS

_DENSE_BATCH_CELLS = 1 << 20
#: Advice for the arguments of one function that users try on another.
_ELSEWHERE = {
    **dict.fromkeys(
        ("observables", "probabilities", "shots", "seed", "simulator"), "It is an argument of qdp.measure."
    ),
    **dict.fromkeys(
        ("max_bond", "tolerance"), "It is a field of the simulator of qdp.measure or qdp.kernel."
    ),
    "bandwidth": "Multiply the features by it, as the estimators in qdp.sklearn do.",
    "device": "The result is made on the device that holds x.",
    "encoding": "This function calls it method.",
    "out": "It is an argument of qdp.encode.",
}


def encoding_fields(
    method: Any,
    options: Mapping[str, Any],
    function: Callable[..., Any] | None = None,
    argument: str = "method",
) -> dict[str, Any]:
    """Merge a call's method and its options into the fields that `parse_encoding` takes.

    The method is a name, a Circuit or a mapping. For error messages, `function` is the function that was
    called, and `argument` is its name for the method.
    """
    method = method.document() if isinstance(method, Encoding) else method
    fields = dict(method) if isinstance(method, Mapping) else {"method": _method(method, argument)}
    known = [*Encoding.model_fields, *map(to_camel, Encoding.model_fields)]
    options = {name: value for name, value in options.items() if value is not None}
    for name in (name for name in options if name not in known):
        choices = [*(keywords_of(function) if function else ()), "qubits", *OPTIONS]
        raise SpecError(f"{printable(name)}: unknown field. {_ELSEWHERE.get(name) or suggest(name, choices)}")
    for name, value in options.items():
        fields.pop(to_camel(name), None)
        fields[name] = value
    return {name: plain(value) for name, value in fields.items()}


def _method(given: Any, argument: str) -> str | Circuit:
    if isinstance(given, Circuit):
        return given
    if isinstance(given, os.PathLike) or (isinstance(given, str) and given.endswith(".qasm")):
        advice = "Read the file, and give its text to Circuit.from_qasm."
    elif isinstance(given, str):
        if ";" not in given:
            return given
        advice = "Make one with Circuit.from_qasm(text)."
    elif hasattr(given, "num_qubits"):
        advice = "Make one with Circuit.from_qiskit(circuit)."
    elif callable(given) or type(given).__module__.startswith("pennylane"):
        advice = (
            "Make one with Circuit.from_pennylane(function, features), from a function that applies gates."
        )
    else:
        advice = f"The names are {', '.join(METHODS)}."
    raise SpecError(
        f"{argument}: expected a method's name or a qdp.Circuit, got {described(given)}. {advice}"
    )


def parse_encoding(given: Encoding | Circuit | Mapping[str, Any]) -> tuple[Encoding, Circuit | None]:
    """The validated encoding, and its Circuit if it has one.

    A Circuit that is given is used as it is, and never written out as text, since it holds its compiled
    recipe.
    """
    given = {"method": given} if isinstance(given, Circuit) else given
    circuit = given.get("method") if isinstance(given, Mapping) else None
    if isinstance(given, Mapping) and isinstance(circuit, Circuit) and "qasm" not in given:
        # The options are checked with a stand-in for the text.
        encoding = Encoding.parse({**given, "method": "circuit", "qasm": "-"}, snake_case=True)
        return encoding, circuit_map(encoding, circuit)
    encoding = Encoding.parse(given, snake_case=True)
    if encoding.qasm_uri:
        from qdp.tasks.circuit_file import with_circuit_text

        encoding = with_circuit_text(encoding)
    return encoding, circuit_map(encoding) if encoding.method == "circuit" else None


def dense_batches(given: Any) -> Iterable[tuple[int, Array]]:
    """The rows as dense matrices, each after the number of its first row.

    A dense array is one batch. A sparse matrix is made dense only one batch at a time.
    """
    if not is_sparse(given):
        return [(0, given if given.ndim == 2 else given[None])]
    rows, step = given.reshape(-1, given.shape[-1]).tocsr(), max(1, _DENSE_BATCH_CELLS // given.shape[-1])
    return ((start, rows[start : start + step].toarray()) for start in range(0, rows.shape[0], step))


def dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        with contextlib.suppress(TypeError):
            name = np.dtype(dtype).name
    if name not in ITEM_SIZE:
        shown = repr(name) if name.isidentifier() else described(dtype)
        raise SpecError(f"dtype: {shown} is not allowed. {suggest(name, ITEM_SIZE)}")
    return name


def features_of(given: Array, made: FeatureMap, device: Device) -> Array:
    """`given` as the contiguous floating-point matrix that an engine takes.

    Its type is the narrowest that loses nothing.
    """
    if (kind := given.dtype.kind) == "c" and not made.normalizes:
        raise InputError(f"x is complex, but {made.name} takes real features. Only amplitude takes both.")
    narrow = given.dtype.itemsize <= {"c": 8, "f": 4}.get(kind, 2)
    wanted = ("complex64", "complex128") if kind == "c" else ("float32", "float64")
    if device.kind == "cuda":
        return device.xp.ascontiguousarray(given, dtype=wanted[not narrow])
    # A long double that overflows becomes infinity, and so a bad row.
    with np.errstate(over="ignore"):
        return np.require(given, wanted[not narrow], ("C_CONTIGUOUS", "ALIGNED"))
