"""A PennyLane function as gates: calls it once on symbols, and numbers the wires of what it applied."""

import numbers
import os
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from qdp.circuits import limits, symbols
from qdp.circuits.expansion import explain
from qdp.circuits.gates import GateSequence
from qdp.errors import SpecError, printable

try:
    import autoray  # type: ignore[import-untyped]
    import pennylane as qml
except ImportError as error:
    raise SpecError("Circuit.from_pennylane needs PennyLane: pip install --upgrade pennylane.") from error

from qdp.circuits.pennylane_operations import BoundedQueue, Reader, cure_for

# qml.math picks a library by the class of its argument.
autoray.register_backend(symbols.Symbol, "numpy")
_LIBRARIES = ("autograd", "autoray", "functools", "numpy", "pennylane", "qdp", "scipy", "torch")
_ONLY_NUMPY = "\nThe features are symbols here. Apply only arithmetic, @ and NumPy's functions to them."
_ONLY_FEATURES = "\nIt is given only the features. Bind the rest, as in lambda x: function(x, weights)."


def convert(function: Callable[..., Any], features: int) -> GateSequence:
    if not callable(function):
        raise SpecError(
            f"Circuit.from_pennylane needs a function, and was given a {type(function).__name__}."
        )
    is_count = isinstance(features, numbers.Integral) and not isinstance(features, bool)
    if not is_count or not 0 <= features <= limits.MAX_FEATURES:
        raise SpecError(
            f"features: must be a whole number from 0 to {limits.MAX_FEATURES:,}, and is {features!r}."
        )
    device: Mapping[Any, int] | None = None
    if isinstance(function, qml.QNode):
        if len(function.compile_pipeline):
            raise SpecError(
                "The QNode has transforms, which are not applied. Pass qnode.func to do without them."
            )
        if function.device.wires is not None:
            device = {wire: place for place, wire in enumerate(function.device.wires)}
        function = function.func
    # The operations stay a plain list. Making a tape of them would walk every nested product in full, however
    # often it doubles.
    operations, measurements = _record(function, int(features)), []
    while operations and isinstance(operations[-1], qml.measurements.MeasurementProcess):
        measurements.append(operations.pop())
    if any(isinstance(operation, qml.measurements.MeasurementProcess) for operation in operations):
        raise SpecError("The function applies an operation after a measurement. Measurements must come last.")
    reader = Reader(device)
    with qml.QueuingManager.stop_recording():
        group = reader.operations(operations)
    for measurement in measurements:
        reader.places(measurement.wires)
    gates = group.gates(range(reader.width - 1, -1, -1))
    return GateSequence(reader.width, int(features), gates, high_bit_first=True)


def _record(function: Callable[..., Any], features: int) -> list[Any]:
    queue = BoundedQueue()
    try:
        with queue:
            function(symbols.row(features))
    except Exception as error:  # The user's code may raise anything.
        raise SpecError(_describe(error, len(queue))) from error
    return list(queue.queue)


def _describe(error: Exception, position: int) -> str:
    """The message for an error in the user's function, with its last line and the operation being made."""
    place, operation = "The function", None
    for frame, line in traceback.walk_tb(error.__traceback__):
        if isinstance(frame.f_locals.get("self"), qml.QNode):
            return f"{place}: It calls a QNode, which would be run. Call qnode.func in its place."
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            place, operation = f"{printable(os.path.basename(frame.f_code.co_filename))}, line {line}", None
        elif operation is None and isinstance(made := frame.f_locals.get("self"), qml.operation.Operator):
            operation = made
    if operation is None:
        is_foreign = isinstance(error, TypeError) and any(
            word in str(error) for word in ("Symbol", "object_")
        )
        if isinstance(error, TypeError) and place == "The function" and "required" in str(error):
            return f"{place}: {explain(error)}{_ONLY_FEATURES}"
        return f"{place}: {explain(error)}{_ONLY_NUMPY if is_foreign else ''}"
    arguments = [
        value for frame, _ in traceback.walk_tb(error.__traceback__) for value in frame.f_locals.values()
    ]
    reason = cure_for(operation) if any(isinstance(value, symbols.Symbols) for value in arguments) else None
    return f"{place}, operation {position} ({type(operation).__name__}): {reason or explain(error)}"
