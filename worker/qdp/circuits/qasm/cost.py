"""Counts the gates and the steps of a loop or a definition before it is run, so that a huge one is refused at once.

A loop whose rounds are all alike is counted once and multiplied. Its rounds differ if an inner bound or an exponent
depends on something that changes. Then each round is counted, by running only the statements that those depend on.

A count is never too high, but it can be too low, since it takes a gate on a whole register for one gate. So the
reader also counts as it goes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from qdp.circuits import limits
from qdp.circuits.angles import Expression
from qdp.circuits.qasm import statements as s
from qdp.circuits.qasm.errors import ProgramError
from qdp.circuits.qasm.scope import Hidden, Scope
from qdp.circuits.qasm.values import Truncated, real, whole

#: Counts are capped at this number, which is beyond every limit.
_HUGE = 1 << 60


class Cost(NamedTuple):
    gates: int
    steps: int
    #: The levels of loops, blocks and defined gates.
    depth: int


def exponent(factors: Iterable[Any]) -> int:
    """The power that some `pow` and `inv` modifiers make together."""
    power = 1
    for factor in factors:
        # `pow(1/2)` is meant as a square root, and must not pass for `pow(0)`.
        factor = real(factor) if type(factor) is Truncated else factor
        power = max(-_HUGE, min(power * whole(factor, "The exponent of 'pow'"), _HUGE))
    return power


def count(block: s.Block, scope: Scope, cost_of: Callable[[s.Call], Cost]) -> Cost:
    """What it would take to run a block or a loop. The scope's variables are left as they are."""
    names = _deciding_names(block)
    variables = {name: scope.variables[name] for name in names if name in scope.variables}
    counter = _Counter(Scope(scope.program, variables, in_gate=scope.in_gate), names, cost_of)
    outline = counter.outline(block, 1)
    gates, steps = counter.block(outline)
    scope.program.spend(counter.steps)
    return Cost(min(gates, _HUGE), min(steps, _HUGE), outline.depth)


def _deciding_names(block: s.Block) -> set[str]:
    """The variables that a bound or an exponent depends on, directly or not."""
    pending: set[str] = set()
    sources: dict[str, set[str]] = defaultdict(set)
    for statement in s.walk(block):
        if isinstance(statement, s.Loop):
            pending |= s.names_in(statement.code)
        elif isinstance(statement, s.Call):
            pending |= s.names_in(statement.exponents)
        elif isinstance(statement, s.Declaration | s.Assignment | s.Alias):
            sources[statement.name] |= s.names_in(statement.code)
    names: set[str] = set()
    while pending:
        names.add(name := pending.pop())
        pending |= sources[name] - names
    return names


@dataclass
class _Outline:
    """A block without the statements whose cost is always the same."""

    block: s.Block
    #: The gates and the steps of the statements that were left out, for one round.
    gates: int = 0
    steps: int = limits.STATEMENT_STEPS
    depth: int = 1
    parts: "list[_Outline | s.Statement]" = field(default_factory=list)
    #: The names that the parts read, and whether any of them assigns to a variable.
    reads: set[str] = field(default_factory=set)
    assigns: bool = False


class _Counter:
    def __init__(self, scope: Scope, names: set[str], cost_of: Callable[[s.Call], Cost]) -> None:
        self.scope, self.names, self.cost_of = scope, names, cost_of
        #: The steps that counting has itself taken.
        self.steps = 0

    def outline(self, block: s.Block, level: int) -> _Outline:
        _check_depth(level, block)
        outline = _Outline(block)
        for statement in block.body:
            outline.steps += limits.STATEMENT_STEPS + len(statement.code)
            if isinstance(statement, s.Block):
                outline.parts.append(inner := self.outline(statement, level + 1))
                outline.reads |= inner.reads | s.names_in(statement.code)
                outline.assigns |= inner.assigns
                outline.depth = max(outline.depth, 1 + inner.depth)
            elif isinstance(statement, s.Call):
                cost = self.cost_of(statement)
                _check_depth(level + cost.depth, statement)
                outline.depth = max(outline.depth, 1 + cost.depth)
                if reads := s.names_in(statement.exponents):
                    outline.parts.append(statement)
                    outline.reads |= reads
                else:
                    gates, steps = self._call(statement)
                    outline.gates += gates
                    outline.steps += steps
            elif (
                isinstance(statement, s.Declaration | s.Assignment | s.Alias) and statement.name in self.names
            ):
                outline.parts.append(statement)
                outline.reads |= s.names_in(statement.code)
                outline.assigns |= isinstance(statement, s.Assignment)
        return outline

    def block(self, outline: _Outline) -> tuple[int, int]:
        """The gates and the steps that a block takes, summed over all its rounds if it is a loop."""
        block, scope = outline.block, self.scope
        if not isinstance(block, s.Loop):
            return self._round(outline, scope.enter(block))
        rounds, variables = scope.rounds(block)
        if not outline.parts or not rounds:
            return rounds * outline.gates, rounds * outline.steps
        name, hidden = block.names[0], scope.enter(block)
        if rounds * outline.gates > limits.MAX_GATES or rounds * outline.steps > limits.MAX_STEPS:
            return rounds * outline.gates, rounds * outline.steps
        alike = not outline.assigns and name not in outline.reads
        gates = steps = 0
        for variable in variables:
            scope.variables[name] = variable
            more_gates, more_steps = self._round(outline, hidden)
            if alike:
                return rounds * more_gates, rounds * more_steps
            gates, steps = gates + more_gates, steps + more_steps
            if gates > limits.MAX_GATES or steps > limits.MAX_STEPS:
                break
            if self.steps > limits.MAX_COUNTING_STEPS:
                raise ProgramError(
                    "The rounds of this loop differ in length, and counting them takes more than the limit of "
                    f"{limits.MAX_COUNTING_STEPS:,} steps.",
                    block.at,
                )
        return gates, steps

    def _round(self, outline: _Outline, hidden: Hidden) -> tuple[int, int]:
        gates, steps = outline.gates, outline.steps
        for part in outline.parts:
            statement = part.block if isinstance(part, _Outline) else part
            self.steps += limits.STATEMENT_STEPS + len(statement.code)
            try:
                more_gates, more_steps = self._part(part)
            except ProgramError as error:
                error.locate(statement.at)
                raise
            gates, steps = gates + more_gates, steps + more_steps
        self.scope.leave(hidden)
        return gates, steps

    def _part(self, part: _Outline | s.Statement) -> tuple[int, int]:
        if isinstance(part, _Outline):
            return self.block(part)
        if isinstance(part, s.Call):
            return self._call(part)
        if isinstance(part, s.Assignment):
            self.scope.assign(part)
        elif isinstance(part, s.Declaration | s.Alias):
            self.scope.variables[part.name] = self.scope.variable(part)
        return 0, 0

    def _call(self, call: s.Call) -> tuple[int, int]:
        cost = self.cost_of(call)
        try:
            # An exponent that is a gate's parameter is not known until the gate is called.
            power = abs(
                exponent(x for x in self.scope.evaluate(call.exponents) if not isinstance(x, Expression))
            )
        except ProgramError as error:
            error.locate(call.at)
            raise
        return power * cost.gates, power + cost.steps if power else 0


def _check_depth(depth: int, statement: s.Statement) -> None:
    if depth > limits.MAX_NESTING:
        message = f"Loops and gate definitions are nested beyond the limit of {limits.MAX_NESTING} levels."
        raise ProgramError(message, statement.at)
