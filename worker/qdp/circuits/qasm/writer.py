"""Writes a circuit as OpenQASM 3, from which the reader makes the same gates and the same angles to the bit."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qdp.circuits import limits
from qdp.circuits.angles import Angle, Expression, in_order
from qdp.circuits.gates import Gate, GateSequence
from qdp.circuits.qasm.standard import CONTROLLED, DEFINITIONS
from qdp.circuits.qasm.tokens import HIGH_BIT_FIRST
from qdp.circuits.qasm.values import FUNCTIONS
from qdp.errors import SpecError

#: Levels of precedence, here called tightness. An expression that binds more loosely than its place needs is
#: put in brackets.
_SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(5)
#: An operator's symbol and tightness, and the tightness that each side needs. Floats do not associate, so the right
#: side of a sum is never another sum without brackets.
_OPERATORS = {
    "add": (" + ", _SUM, _SUM, _PRODUCT),
    "subtract": (" - ", _SUM, _SUM, _PRODUCT),
    "multiply": (" * ", _PRODUCT, _PRODUCT, _SIGNED),
    "divide": (" / ", _PRODUCT, _PRODUCT, _SIGNED),
    "power": (" ** ", _POWER, _ATOM, _ATOM),
}
_FUNCTIONS = {operation: name for name, operation in reversed(FUNCTIONS.items())}
_NAMES = {"u": "U", "sxdg": "inv @ sx"}

#: An expression that is this deep gets a variable, which keeps it within the reach of parsers that recurse.
_MAX_DEPTH = 32
#: Qiskit's importer has neither variables nor arrays. So features are scalars unless there are very many, and a
#: short expression is repeated rather than named unless the circuit is large.
_MAX_SCALARS = 10_000
_MAX_REPEATED_LENGTH = 120
_MAX_USES_TO_REPEAT = 10_000


def write(sequence: GateSequence) -> str:
    used = {gate.name for gate in sequence.gates}
    lines = ["OPENQASM 3.0;", 'include "stdgates.inc";']
    if sequence.features <= _MAX_SCALARS:
        # Qiskit sorts parameters by name, so the numbers are padded.
        feature = f"x_{{:0{len(str(max(0, sequence.features - 1)))}}}"
        lines += [f"input float[64] {feature.format(k)};" for k in range(sequence.features)]
    else:
        feature = "features[{}]"
        lines.append(f"input array[float[64], {sequence.features}] features;")
    lines += [definition for name, definition in DEFINITIONS.items() if name in used]
    lines += [HIGH_BIT_FIRST] * sequence.high_bit_first
    lines.append(f"qubit[{sequence.qubits}] q;")
    angles = _Angles([angle for gate in sequence.gates for angle in gate.angles], feature)
    lines += angles.declarations
    size = sum(map(len, lines)) + len(lines)
    for gate in sequence.gates:
        lines.append(_statement(gate, angles))
        if (size := size + len(lines[-1]) + 1) > limits.MAX_QASM_BYTES:
            raise SpecError(
                f"As OpenQASM, the circuit would be longer than the limit of {limits.MAX_QASM_BYTES >> 20} MiB."
            )
    return "\n".join(lines) + "\n"


def _statement(gate: Gate, angles: "_Angles") -> str:
    states = [state for _, state in gate.controls]
    if all(states) and (gate.name, len(states)) in CONTROLLED:
        text = CONTROLLED[gate.name, len(states)]
    else:
        runs = [("ctrl" if state else "negctrl", len(list(run))) for state, run in itertools.groupby(states)]
        text = "".join(f"{word} @ " if count == 1 else f"{word}({count}) @ " for word, count in runs)
        text += _NAMES.get(gate.name, gate.name)
    if gate.angles:
        text += f"({', '.join(angles.text(angle).text for angle in gate.angles)})"
    return f"{text} {', '.join(f'q[{qubit}]' for qubit in gate.all_qubits)}".rstrip() + ";"


class _Text(NamedTuple):
    text: str
    tightness: int = _ATOM
    depth: int = 0

    def within(self, needed: int) -> str:
        return self.text if self.tightness >= needed else f"({self.text})"


class _Angles:
    """The text of each angle. Shared and deep parts get variables, so the text grows only as the circuit does."""

    def __init__(self, angles: Sequence[Angle], feature: str) -> None:
        nodes = in_order(angles)
        uses = Counter(map(id, itertools.chain(angles, *(node.arguments for node in nodes))))
        longest_repeated = _MAX_REPEATED_LENGTH if uses.total() <= _MAX_USES_TO_REPEAT else 0
        self.declarations: list[str] = []
        self._texts: dict[int, _Text] = {}
        for node in nodes:
            text = self._operation(node) if node.arguments else _Text(feature.format(node.feature))
            is_shared = node.arguments and uses[id(node)] > 1 and len(text.text) > longest_repeated
            if is_shared or text.depth >= _MAX_DEPTH:
                name = f"t_{len(self.declarations)}"
                self.declarations.append(f"float[64] {name} = {text.text};")
                text = _Text(name)
            self._texts[id(node)] = text
            for argument in node.arguments:
                if uses[id(argument)] == 1:
                    self._texts.pop(id(argument), None)

    def text(self, angle: Angle) -> _Text:
        if isinstance(angle, Expression):
            return self._texts[id(angle)]
        text = repr(float(angle))
        return _Text(text, _SIGNED if text[0] == "-" else _ATOM)

    def _operation(self, node: Expression) -> _Text:
        parts = [self.text(argument) for argument in node.arguments]
        depth = 1 + max(part.depth for part in parts)
        if node.operation in _OPERATORS:
            symbol, tightness, left, right = _OPERATORS[node.operation]
            return _Text(parts[0].within(left) + symbol + parts[1].within(right), tightness, depth)
        if node.operation == "negative":
            return _Text("-" + parts[0].within(_ATOM), _SIGNED, depth)
        return _Text(f"{_FUNCTIONS[node.operation]}({', '.join(part.text for part in parts)})", _ATOM, depth)
