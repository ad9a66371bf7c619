"""The gates of the named methods, on any number of qubits. Their states are those of the methods' own kernels."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Annotated, Any

from pydantic import Field

from qdp.circuits import limits
from qdp.circuits.angles import Angle, Expression, apply, feature
from qdp.circuits.gates import Gate, GateSequence
from qdp.errors import SpecError
from qdp.spec.encoding import Encoding, Pair, plain

#: float64 holds every whole number of this many bits.
_INDEX_BITS = 53


class _WideEncoding(Encoding):
    """An encoding with as many pairs as a circuit may have gates, which is more than a job file may list."""

    pairs: Annotated[list[Pair], Field(max_length=limits.MAX_GATES)] | None = None


def method_gates(arguments: Mapping[str, Any], features: int) -> GateSequence:
    """The gates for an encoding's fields and a number of features, both as a user gave them in Python."""
    encoding = _WideEncoding.parse({name: plain(value) for name, value in arguments.items()}, snake_case=True)
    _check_has_gates(encoding)
    if not isinstance(features, Integral) or not 1 <= features <= limits.MAX_FEATURES:
        raise SpecError(
            f"features: expected the number of features in a row, from 1 to {limits.MAX_FEATURES:,}, "
            f"got {features!r:.60}."
        )
    return named_gates(encoding, encoding.qubits_for(int(features), limits.MAX_QUBITS), int(features))


def _check_has_gates(encoding: Encoding) -> None:
    if encoding.method not in _BUILDERS:
        raise SpecError(
            f"method: {encoding.method} has no gates of its own. Those that have: {', '.join(_BUILDERS)}."
        )


def named_gates(encoding: Encoding, qubits: int, width: int) -> GateSequence:
    """The gates for rows of `width` features, a width that suits the method on that many qubits."""
    _check_has_gates(encoding)
    _check_size(encoding, qubits, width)
    gates = _BUILDERS[encoding.method](encoding, qubits, [feature(k) for k in range(width)])
    if encoding.high_bit_first:
        order = range(qubits)[::-1]
        gates = [gate.on(order) for gate in gates]
    return GateSequence(qubits, width, gates, high_bit_first=encoding.high_bit_first)


def _check_size(encoding: Encoding, qubits: int, width: int) -> None:
    """Refuses too large a circuit before any gate is made.

    All the pairs of thousands of qubits would be too many even to list.
    """
    pairs = encoding.entangled_pairs(qubits) if "pairs" in encoding.facts.options else ()
    counted = sum(1 for _ in itertools.islice(pairs, limits.MAX_GATES))
    reps = encoding.option("reps")
    if (reps * (2 * qubits + counted) if reps else width) > limits.MAX_GATES:
        raise SpecError(
            f"{encoding.method} on {qubits:,} qubits has more than {limits.MAX_GATES:,} gates, which is the limit."
        )


def _hadamards(qubits: int) -> list[Gate]:
    return [Gate("h", (k,)) for k in range(qubits)]


def _layer(name: str, angles: Iterable[Angle]) -> list[Gate]:
    """One gate `name` for each angle, with angle k on qubit k."""
    return [Gate(name, (k,), (angle,)) for k, angle in enumerate(angles)]


def _basis(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    bits: Sequence[Angle] = x
    if len(x) < n:
        if n > _INDEX_BITS:
            raise SpecError(
                f"qubits: one index can set at most {_INDEX_BITS} qubits, not {n:,}. Give a bit for each qubit."
            )
        bits = [apply("fmod", apply("floor", x[0] / 2**k), 2) for k in range(n)]
    # ry(pi) takes |0> to |1>, where rx(pi) would add a phase.
    return _layer("ry", (math.pi * bit for bit in bits))


def _angle(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    return _layer("ry", (2 * value for value in x))


def _phase(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    return _hadamards(n) + _layer("p", x)


def _iqp(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    # A row of iqp-z ends before the pairs.
    pairs = zip(itertools.combinations(range(n), 2), x[n:], strict=False)
    controlled = [Gate("p", (k,), (value,), ((j, 1),)) for (j, k), value in pairs]
    return _hadamards(n) + _layer("p", x[:n]) + controlled + _hadamards(n)


def _qiskit_z(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    reps: int = encoding.option("reps")
    return (_hadamards(n) + _layer("p", (2 * value for value in x))) * reps


def _qiskit_zz(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    """The gates of Qiskit's ZZ feature map, with rzz for each pair.

    Qiskit's cx, p(a), cx is rzz(a) with a global phase of a / 2. Unlike cx, the rzz gates all commute.
    """
    reps: int = encoding.option("reps")
    alpha, reflected = encoding.option("alpha"), [math.pi - value for value in x]
    scaled = [alpha * value for value in reflected]
    pairs = [Gate("rzz", (j, k), (scaled[j] * reflected[k],)) for j, k in encoding.entangled_pairs(n)]
    phase = [Gate("gphase", (), (_sum([gate.angles[0] for gate in pairs]) * (reps / 2),))] if pairs else []
    return (_hadamards(n) + _layer("p", (alpha * value for value in x)) + pairs) * reps + phase


def _sum(terms: list[Angle]) -> Angle:
    """Adds the terms in pairs, which keeps both the rounding error and the expression's depth small."""
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]


def _pennylane_angle(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    return _layer(encoding.option("rotation"), x)


def _pennylane_iqp(encoding: Encoding, n: int, x: Sequence[Expression]) -> list[Gate]:
    reps: int = encoding.option("reps")
    pairs = [Gate("rzz", (j, k), (x[j] * x[k],)) for j, k in encoding.entangled_pairs(n)]
    return (_hadamards(n) + _layer("rz", x) + pairs) * reps


#: The function that makes each method's gates. Each puts feature k on qubit k, whatever the method's qubit
#: order.
_BUILDERS: Mapping[str, Callable[[Encoding, int, Sequence[Expression]], list[Gate]]] = {
    "basis": _basis,
    "angle": _angle,
    "phase": _phase,
    "iqp-z": _iqp,
    "iqp": _iqp,
    "qiskit-z": _qiskit_z,
    "qiskit-zz": _qiskit_zz,
    "pennylane-angle": _pennylane_angle,
    "pennylane-iqp": _pennylane_iqp,
}
