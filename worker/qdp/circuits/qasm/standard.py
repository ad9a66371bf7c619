"""The gates that a program need not define, and the definitions that are recognised as standard gates."""

import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from qdp.circuits.angles import Angle
from qdp.circuits.gates import GATES, Controls, Gate

Qubits: TypeAlias = tuple[int, ...]
Angles: TypeAlias = tuple[Angle, ...]


class Standard(NamedTuple):
    angles: int
    qubits: int
    build: Callable[[Qubits, Angles, Controls], list[Gate]]


def _primitive(name: str, controls: int = 0) -> Standard:
    """One of the `GATES` as a standard gate, whose first `controls` operands are controls."""

    def build(qubits: Qubits, angles: Angles, outer: Controls) -> list[Gate]:
        if controls:
            outer = (*outer, *[(qubit, 1) for qubit in qubits[:controls]])
        return [Gate(name, qubits[controls:], angles, outer)]

    return Standard(GATES[name].angles, controls + GATES[name].qubits, build)


def _u2(qubits: Qubits, angles: Angles, controls: Controls) -> list[Gate]:
    return [Gate("u", qubits, (math.pi / 2, *angles), controls)]


def _cu(qubits: Qubits, angles: Angles, controls: Controls) -> list[Gate]:
    gate = Gate("u", qubits[1:], angles[:3], (*controls, (qubits[0], 1)))
    return [gate] if angles[3] == 0 else [Gate("p", qubits[:1], angles[3:], controls), gate]


def _ecr(qubits: Qubits, _: Angles, controls: Controls) -> list[Gate]:
    a, b = qubits
    gates = [Gate("s", (a,)), Gate("sx", (b,)), Gate("x", (b,), (), ((a, 1),)), Gate("x", (a,))]
    return [gate.controlled(controls) for gate in (*gates, Gate("gphase", (), (-math.pi / 4,)))]


#: The name in stdgates.inc of a gate with some controls.
CONTROLLED = {
    **{(name, 1): f"c{name}" for name in ("x", "y", "z", "h", "p", "rx", "ry", "rz", "swap")},
    ("x", 2): "ccx",
}
#: The gates that are part of the language.
BUILT_IN: Mapping[str, Standard] = {"U": _primitive("u"), "gphase": _primitive("gphase")}
#: The gates that stdgates.inc defines.
INCLUDED: Mapping[str, Standard] = {
    **{name: _primitive(name) for name in "id x y z h s sdg t tdg sx p rx ry rz swap".split()},  # noqa: SIM905
    **{name: _primitive(*gate) for gate, name in CONTROLLED.items()},
    "u1": _primitive("p"),
    "u2": Standard(2, 1, _u2),
    "u3": _primitive("u"),
    "cu": Standard(4, 2, _cu),
    "phase": _primitive("p"),
    "cphase": _primitive("p", 1),
    "CX": _primitive("x", 1),
}
#: Gates that programs use without defining them when they are a device's own gates. A program's own
#: definition takes their place.
EXTRA: Mapping[str, Standard] = {name: _primitive(name) for name in ("rxx", "ryy", "rzz", "sxdg", "u")}

#: Qiskit's exporter leaves out the global phase of every definition. These are the standard gates that have one, as
#: it writes them but for white space. It defines `sx` and `rz` only when it is told to include nothing.
_EXPORTED = {
    "".join(text.replace("#", "_gate_q_").split()): gate
    for text, gate in {
        "gate global_phase(p0) {}": BUILT_IN["gphase"],
        "gate sxdg #0 {s #0; h #0; s #0;}": EXTRA["sxdg"],
        "gate sx #0 {sdg #0; h #0; sdg #0;}": INCLUDED["sx"],
        "gate rz(p0) #0 {p(p0) #0;}": INCLUDED["rz"],
        "gate ecr #0, #1 {s #0; sx #1; cx #0, #1; x #0;}": Standard(0, 2, _ecr),
    }.items()
}


def exported_by_qiskit(definition: str) -> Standard | None:
    """The gate that Qiskit had, if this is its exporter's text for a gate whose phase it drops."""
    return _EXPORTED.get("".join(definition.split()))


def is_placeholder(parameter: str) -> bool:
    """Whether a parameter has the name that Qiskit gives to one whose value is already in the gate's body.

    The arguments are then whatever Python prints for them, as in `pauli(XYZ)` or `state_preparation(0.6, 0.8j)`.
    """
    return re.fullmatch("_gate_p_[0-9]+", parameter) is not None


#: The definitions that the writer gives to the gates that stdgates.inc lacks.
DEFINITIONS = {
    "rxx": "gate rxx(theta) a, b { h a; h b; cx a, b; rz(theta) b; cx a, b; h a; h b; }",
    "ryy": "gate ryy(theta) a, b { inv @ sx a; inv @ sx b; cx a, b; rz(theta) b; cx a, b; sx a; sx b; }",
    "rzz": "gate rzz(theta) a, b { cx a, b; rz(theta) b; cx a, b; }",
}
#: The gates on one qubit that go before and after a ZZ rotation to make each rotation.
_BASES: Mapping[str, list[tuple[Gate, Gate]]] = {
    "rxx": [(Gate("h"), Gate("h"))],
    "ryy": [(Gate("sxdg"), Gate("sx")), (Gate("rx", (), (math.pi / 2,)), Gate("rx", (), (-math.pi / 2,)))],
}


def is_rotation(name: str, gates: list[Gate], angle: Angle) -> bool:
    """Whether gates on qubits 0 and 1 are one of the usual ways to write `rxx`, `ryy` or `rzz`."""
    cx = Gate("x", (1,), (), ((0, 1),))
    core = [cx, Gate("rz", (1,), (angle,)), cx]
    if name == "rzz":
        return gates == core

    def on_both(part: list[Gate], gate: Gate) -> bool:
        return len(part) == 2 and set(part) == {gate._replace(qubits=(qubit,)) for qubit in (0, 1)}

    return gates[2:5] == core and any(
        on_both(gates[:2], a) and on_both(gates[5:], b) for a, b in _BASES[name]
    )
