"""Runs the statements of a program, and collects the gates that they apply."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from qdp.circuits import limits
from qdp.circuits.angles import Expression
from qdp.circuits.gates import Controls, Gate, GateSequence, inverse
from qdp.circuits.qasm import standard
from qdp.circuits.qasm import statements as s
from qdp.circuits.qasm.arrays import Array, qubits_of
from qdp.circuits.qasm.cost import Cost, count, exponent
from qdp.circuits.qasm.errors import ProgramError, quoted, undefined
from qdp.circuits.qasm.scope import Program, Scope, Variable
from qdp.circuits.qasm.slips import advice_for
from qdp.circuits.qasm.standard import Angles, Qubits, Standard
from qdp.circuits.qasm.syntax import parse
from qdp.circuits.qasm.values import real, whole
from qdp.errors import SpecError, counted

_STANDARD = {**standard.BUILT_IN, **standard.INCLUDED, **standard.EXTRA}
_ONE_GATE = Cost(1, 0, 0)


def read(text: str) -> GateSequence:
    """The circuit of an OpenQASM 3 program. Its features are the inputs, in the order of declaration."""
    if len(text) > limits.MAX_QASM_BYTES or len(text.encode(errors="replace")) > limits.MAX_QASM_BYTES:
        raise SpecError(f"The program is longer than the limit of {limits.MAX_QASM_BYTES >> 20} MiB.")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    reader, start = _Reader(text), 0
    try:
        if surrogate := re.search("[\ud800-\udfff]", text):
            raise ProgramError("This character is not valid Unicode.", surrogate.start())
        for statement in parse(text, reader.ignoring_arguments):
            start = statement.at
            reader.run_outermost(statement)
    except ProgramError as error:
        at = start if error.at is None else error.at
        line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
        message = f"line {line}, column {column}: {error}{advice_for(text, at, str(error))}"
        if (caller := text.count("\n", 0, start) + 1) > line:
            message += f" This gate is reached from line {caller}."
        raise SpecError(message) from None
    program = reader.program
    return GateSequence(program.qubits, program.features, reader.gates, reader.inputs, reader.high_bit_first)


class _Defined(NamedTuple):
    angles: int
    qubits: int
    definition: s.Definition
    cost: Cost


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.program = Program()
        self.gates: list[Gate] = []
        self.inputs: list[str] = []
        self.high_bit_first = False
        #: The gates whose meaning is settled, since they have been defined, included or used.
        self.known: dict[str, Standard | _Defined] = dict(standard.BUILT_IN)
        self.ignoring_arguments: set[str] = set()
        self.scope = Scope(self.program, self.program.globals, in_gate=False)

    def run_outermost(self, statement: s.Statement) -> None:
        if isinstance(statement, s.Register | s.Declaration | s.Alias):
            self._declare(statement)
        elif isinstance(statement, s.Definition):
            self._define(statement)
        elif isinstance(statement, s.Include):
            for name, gate in standard.INCLUDED.items():
                if self.known.setdefault(name, gate) is not gate:
                    raise ProgramError(f"'stdgates.inc' defines the gate '{name}', which is already defined.")
        else:
            if isinstance(statement, s.Block):
                cost = count(statement, self.scope, self._cost_of)
                self._check_room(cost.gates, cost.steps)
            self._run((statement,), self.scope, ())

    def _declare(self, statement: s.Register | s.Declaration | s.Alias) -> None:
        name, program = statement.name, self.program
        # Qiskit lets a parameter be called `true` or `false`.
        if name in program.globals or (name in program.constants and name not in ("true", "false")):
            raise ProgramError(f"{quoted(name)} is already declared.")
        if isinstance(statement, s.Register):
            sizes = [whole(size, "The size of a register") for size in self.scope.evaluate(statement.code)]
            if sizes and sizes[0] < 0:
                raise ProgramError("The size of a register cannot be negative.")
            program.globals[name] = Variable(Array(name, program.qubits, tuple(map(range, sizes))))
            program.add_qubits(sizes[0] if sizes else 1, physical=False)
            self.high_bit_first |= statement.high_bit_first
        else:
            qualifier = isinstance(statement, s.Declaration) and statement.qualifier
            (program.constants if qualifier else program.globals)[name] = self.scope.variable(statement)
            if qualifier == "input":
                self.inputs.append(name)

    def _define(self, definition: s.Definition) -> None:
        name, block = definition.name, definition.block
        angles = tuple(Expression("feature") for _ in definition.parameters)
        qubits = tuple(range(len(definition.qubits)))
        scope = self._gate_scope(definition, qubits, angles)
        used = self._names_used(block, scope)
        cost = count(block, scope, self._cost_of)
        if name in self.known:
            raise ProgramError(
                f"The gate {quoted(name)} is already defined, or has been used as a standard gate."
            )
        if angles and all(standard.is_placeholder(p) and p not in used for p in definition.parameters):
            self.ignoring_arguments.add(name)
            definition.parameters, angles = (), ()
        gate = standard.exported_by_qiskit(self.text[definition.at : definition.end])
        is_candidate = (
            name in standard.DEFINITIONS and (len(angles), len(qubits)) == (1, 2) and cost.steps < 500
        )
        if is_candidate and standard.is_rotation(name, self._trial(block, scope), angles[0]):
            gate = standard.EXTRA[name]
        self.known[name] = gate or _Defined(len(angles), len(qubits), definition, cost)

    def _names_used(self, block: s.Block, scope: Scope) -> set[str]:
        """The names in a gate's body, which are checked now in case the gate is never called."""
        declared, used = set(scope.variables), set()
        for statement in s.walk(block):
            if isinstance(statement, s.Block):
                declared.update(statement.names)
            for node in statement.code:
                if node.kind == "name":
                    if node.value not in declared and node.value not in self.program.constants:
                        raise scope.missing(node.value, node.at)
                    used.add(node.value)
        return used

    def _trial(self, block: s.Block, scope: Scope) -> list[Gate]:
        """The gates of a body with unknown parameters, or an empty list if the body needs their values."""
        gates, self.gates = self.gates, []
        try:
            self._run((block,), scope, ())
        except ProgramError:
            self.gates = []
        gates, self.gates = self.gates, gates
        return gates

    def _gate_scope(self, definition: s.Definition, qubits: Qubits, angles: Angles) -> Scope:
        variables = {name: Variable(angle) for name, angle in zip(definition.parameters, angles, strict=True)}
        for name, qubit in zip(definition.qubits, qubits, strict=True):
            variables[name] = Variable(Array(name, qubit, ()))
        return Scope(self.program, variables, in_gate=True)

    def _gate(self, call: s.Call) -> Standard | _Defined:
        if call.gate not in self.known:
            if call.gate not in _STANDARD:
                raise undefined("gate", call.gate, {**_STANDARD, **self.known}, call.at)
            self.known[call.gate] = _STANDARD[call.gate]
        return self.known[call.gate]

    def _cost_of(self, call: s.Call) -> Cost:
        gate = self._gate(call)
        return gate.cost if isinstance(gate, _Defined) else _ONE_GATE

    def _check_room(self, gates: int, steps: int) -> None:
        if len(self.gates) + gates > limits.MAX_GATES:
            raise ProgramError(
                f"The circuit has more than the limit of {limits.MAX_GATES:,} gates, once its loops, definitions "
                "and powers are written out."
            )
        self.program.spend(0, ahead=steps)

    def _run(self, body: Sequence[s.Statement], scope: Scope, controls: Controls) -> None:
        for statement in body:
            try:
                self.program.spend(limits.STATEMENT_STEPS + len(statement.code))
                if isinstance(statement, s.Call):
                    self._call(statement, scope, controls)
                elif isinstance(statement, s.Loop):
                    rounds, variables = scope.rounds(statement)
                    hidden = scope.enter(statement) if rounds else ()
                    for variable in variables:
                        scope.variables[statement.names[0]] = variable
                        self.program.spend(limits.STATEMENT_STEPS)
                        self._run(statement.body, scope, controls)
                        scope.leave(hidden)
                elif isinstance(statement, s.Block):
                    hidden = scope.enter(statement)
                    self._run(statement.body, scope, controls)
                    scope.leave(hidden)
                elif isinstance(statement, s.Declaration | s.Alias):
                    scope.variables[statement.name] = scope.variable(statement)
                elif isinstance(statement, s.Assignment):
                    scope.assign(statement)
                else:
                    for operand in scope.evaluate(statement.code):
                        qubits_of(operand)
            except ProgramError as error:
                error.locate(statement.at)
                raise

    def _call(self, call: s.Call, scope: Scope, outer: Controls) -> None:
        gate, given = self._gate(call), scope.evaluate(call.code)
        first = len(call.modifiers)
        angles = tuple(map(real, given[first : first + call.angles]))
        operands = list(map(qubits_of, given[first + call.angles :]))
        states, power = _modifiers(call.modifiers, given) if first else ((), 1)
        if len(angles) != gate.angles:
            wanted = counted(gate.angles, "angle")
            raise ProgramError(f"{quoted(call.gate)} takes {wanted}, and is given {len(angles):,}.")
        if len(operands) != len(states) + gate.qubits:
            wanted = counted(len(states) + gate.qubits, "qubit") + (" with its controls" if states else "")
            raise ProgramError(f"{quoted(call.gate)} takes {wanted}, and is given {len(operands):,}.")
        rows = self._broadcast(operands)
        if not power:
            return
        cost, times = gate.cost if isinstance(gate, _Defined) else _ONE_GATE, abs(power)
        self._check_room(len(rows) * times * cost.gates, len(rows) * (times + cost.steps))
        for qubits in rows:
            start = len(self.gates)
            controls = (*outer, *zip(qubits, states, strict=False)) if states else outer
            self.program.steps += times + len(controls)
            if isinstance(gate, Standard):
                self.gates += gate.build(qubits[len(states) :], angles, controls)
            else:
                self.program.steps += limits.STATEMENT_STEPS
                inner = self._gate_scope(gate.definition, qubits[len(states) :], angles)
                self._run(gate.definition.block.body, inner, controls)
            if power != 1:
                self._raise_to(power, start)
        self._check_room(0, 0)

    def _broadcast(self, operands: list[Array]) -> list[Qubits]:
        """The qubits of each gate that a call applies. Registers are gone through side by side."""
        sizes = {len(operand.axes[0]) for operand in operands if operand.axes}
        if not sizes:
            rows = [tuple([operand.offset for operand in operands])]
        elif len(sizes) == 1:
            self.program.spend((size := sizes.pop()) * len(operands))
            rows = [
                tuple([o.offset + o.axes[0][k] if o.axes else o.offset for o in operands])
                for k in range(size)
            ]
        else:
            raise ProgramError(
                f"These registers differ in size: one has {min(sizes):,}, another {max(sizes):,}."
            )
        if len(operands) > 1 and any(len(set(row)) < len(row) for row in rows):
            raise ProgramError("The same qubit is given to this gate more than once.")
        return rows

    def _raise_to(self, power: int, start: int) -> None:
        """Raises the gates from `start` on to a power."""
        gates = self.gates[start:]
        self._check_room((abs(power) - 1) * len(gates), 0)
        self.program.spend(len(gates) * (limits.STATEMENT_STEPS if power < 0 else 1))
        if power < 0:
            self.program.add_operations(sum(type(a) is Expression for gate in gates for a in gate.angles))
            gates = inverse(gates)
        self.gates[start:] = gates * abs(power)


def _modifiers(kinds: Sequence[str], numbers: Sequence[Any]) -> tuple[Sequence[int], int]:
    """The value at which each control acts, and the power. The order of controls and powers makes no difference."""
    states: list[int] = []
    for kind, number in zip(kinds, numbers, strict=False):
        if kind != "pow":
            controls = whole(number, "The number of controls")
            if not 1 <= controls <= limits.MAX_QUBITS - len(states):
                raise ProgramError(
                    f"The number of controls must be from 1 to the limit of {limits.MAX_QUBITS:,}."
                )
            states += [int(kind == "ctrl")] * controls
    return states, exponent(number for kind, number in zip(kinds, numbers, strict=False) if kind == "pow")
