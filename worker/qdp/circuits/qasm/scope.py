"""Variables, the expressions that use them, and the count of the work that has been done."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from qdp.circuits import limits
from qdp.circuits.angles import Expression
from qdp.circuits.qasm import arrays, values
from qdp.circuits.qasm.arrays import Array, Range
from qdp.circuits.qasm.errors import ProgramError, quoted, undefined
from qdp.circuits.qasm.statements import Alias, Assignment, Block, Code, Declaration, Loop, names_in
from qdp.circuits.qasm.values import IntegerExpression, Number, Type


class Variable(NamedTuple):
    #: The variable's value, or None until it is given one.
    value: Any
    #: The variable's type, or None if the variable cannot be assigned to.
    type: Type | None = None


#: The variables that a block hides while it runs. A name that hides nothing has None.
Hidden: TypeAlias = Sequence[tuple[str, Variable | None]]


class Program:
    """What all the scopes of a program share."""

    def __init__(self) -> None:
        #: Constants and inputs, which the body of a gate can use too.
        self.constants = {name: Variable(value) for name, value in values.CONSTANTS.items()}
        #: Qubits and the other variables of the outermost scope.
        self.globals: dict[str, Variable] = {}
        self.qubits = self.features = self.steps = self.operations = 0
        self.is_physical = False

    def spend(self, steps: int, ahead: int = 0) -> None:
        """Counts `steps` against the program's limit, and checks that `ahead` more steps would fit too."""
        self.steps += steps
        if self.steps + ahead > limits.MAX_STEPS:
            raise ProgramError(
                f"Writing out the loops, gates and powers takes more than the limit of {limits.MAX_STEPS:,} steps."
            )

    def add_operations(self, count: int) -> None:
        self.operations += count
        if self.operations > limits.MAX_OPERATIONS:
            raise ProgramError(
                f"The angles have more than the limit of {limits.MAX_OPERATIONS:,} operations."
            )

    def add_qubits(self, count: int, *, physical: bool) -> None:
        if self.qubits and physical != self.is_physical:
            raise ProgramError("Physical qubits such as $0 cannot be mixed with declared qubits.")
        self.qubits, self.is_physical = self.qubits + count, physical
        if self.qubits > limits.MAX_QUBITS:
            raise ProgramError(f"The circuit has more than the limit of {limits.MAX_QUBITS:,} qubits.")

    def add_features(self, count: int, kind: Type) -> Callable[[int], Number]:
        """Adds a new input's features, and returns a function from a place in the input to its feature."""
        first, self.features = self.features, self.features + count
        if self.features > limits.MAX_FEATURES:
            raise ProgramError(f"The circuit has more than the limit of {limits.MAX_FEATURES:,} features.")
        make = Expression if kind.is_real else IntegerExpression
        return functools.cache(lambda place: make("feature", feature=first + place))


class Scope:
    """The variables of the program, or of one call of a gate. A block hides some of them while it runs."""

    def __init__(self, program: Program, variables: dict[str, Variable], *, in_gate: bool) -> None:
        self.program, self.variables, self.in_gate = program, variables, in_gate

    def evaluate(self, code: Code) -> list[Any]:
        """The value of each expression in the code."""
        stack: list[Any] = []
        try:
            for kind, at, value, arguments in code:  # noqa: B007
                if kind == "literal":
                    stack.append(value)
                elif kind == "name":
                    stack.append(self._value(value))
                else:
                    first = len(stack) - len(arguments)
                    stack[first:] = [self._apply(kind, value, stack[first:])]
        except ProgramError as error:
            error.locate(at)
            raise
        return stack

    def _apply(self, kind: str, name: Any, given: list[Any]) -> Any:
        if kind == "index":
            if type(given[0]) is not Array:
                raise ProgramError(
                    "Only an array or a register can be indexed. In 'float[4] x' the 4 is a number of bits; an array "
                    "is declared as in 'array[float[64], 4] x'."
                )
            return self._copied(given[0].select(given[1:]))
        if kind == "operator":
            result = values.operate(name, *given)
        elif kind == "function":
            result = arrays.sizeof(*given) if name == "sizeof" else values.call(name, *given)
        elif kind == "cast":
            result = values.scalar_type(name, given[0]).cast(given[1])
        elif kind == "join":
            return self._copied(arrays.join(*given))
        else:
            return arrays.make_range(*given) if kind == "range" else given
        if isinstance(result, Expression):
            self.program.add_operations(1)
        return result

    def _copied(self, value: Any) -> Any:
        """Returns `value`, after spending a step for each entry copied into a list. A range is free."""
        if type(value) is Array and value.axes and type(value.axes[0]) is list:
            self.program.spend(len(value.axes[0]))
        return value

    def _value(self, name: str) -> Any:
        variable = self.variables.get(name) or self.program.constants.get(name)
        if variable is None:
            if name[0] != "$" or self.in_gate:
                raise self.missing(name)
            qubit = int(min(float(name[1:]), limits.MAX_QUBITS))
            self.program.add_qubits(max(0, qubit + 1 - self.program.qubits), physical=True)
            return Array(name, qubit, ())
        return _no_value(name) if variable.value is None else variable.value

    def missing(self, name: str, at: int | None = None) -> ProgramError:
        if self.in_gate and (name in self.program.globals or name[0] == "$"):
            message = "A gate can use only its own parameters and qubits, constants and inputs."
            return ProgramError(f"{quoted(name)} cannot be used here. {message}", at)
        return undefined("name", name, [*self.variables, *self.program.constants], at)

    def variable(self, statement: Declaration | Alias) -> Variable:
        """The variable that a statement declares."""
        if isinstance(statement, Alias):
            return self._alias(statement)
        name, (width, value, *lengths) = statement.name, self.evaluate(statement.code)
        kind = values.scalar_type(statement.type, width)
        shape = [values.whole(length, "A size") for length in lengths]
        size = arrays.size_of(shape)
        if statement.qualifier == "input":
            feature = self.program.add_features(size, kind)
            return Variable(arrays.make_array(name, shape, feature) if shape else feature(0))
        if value is None and statement.qualifier == "const":
            raise ProgramError(f"The constant {quoted(name)} needs a value.")
        if not shape:
            return Variable(
                None if value is None else kind.store(value), None if statement.qualifier else kind
            )
        if value is None:
            return Variable(arrays.make_array(name, shape, lambda _: _no_value(name)))
        return Variable(arrays.make_array(name, shape, arrays.elements(name, kind, shape, value).__getitem__))

    def _alias(self, alias: Alias) -> Variable:
        # Qiskit writes overlapping classical registers as aliases of bits that are never given a value.
        parts = [self.variables.get(name) for name in names_in(alias.code)]
        if parts and all(part and part.value is None for part in parts):
            return Variable(None)
        (value,) = self.evaluate(alias.code)
        if type(value) is not Array:
            raise ProgramError("An alias must name qubits or an array.")
        return Variable(value._replace(name=alias.name))

    def assign(self, statement: Assignment) -> None:
        name = statement.name
        if (variable := self.variables.get(name) or self.program.constants.get(name)) is None:
            raise self.missing(name)
        if variable.type is None:
            raise ProgramError(f"{quoted(name)} cannot be assigned to. Only a scalar variable can be.")
        self.variables[name] = Variable(variable.type.store(*self.evaluate(statement.code)), variable.type)

    def rounds(self, loop: Loop) -> tuple[int, Iterator[Variable]]:
        """The number of a loop's rounds, and its variable in each."""
        width, given = self.evaluate(loop.code)
        kind = values.scalar_type(loop.type, width)
        items: Iterable[Any]
        if type(given) is Array and given.element and len(given.axes) == 1:
            count = len(given.axes[0])
            items = (given.element(given.offset + place) for place in given.axes[0])
        elif type(given) in (Range, list):
            count = len(items := given.values() if type(given) is Range else given)
        else:
            raise ProgramError("A loop runs over a range, a set, or an array of numbers with one dimension.")
        return count, (Variable(kind.store(item), kind) for item in items)

    def enter(self, block: Block) -> Hidden:
        """The variables that a block will hide, for `leave` to put back."""
        return [(name, self.variables.get(name)) for name in block.names]

    def leave(self, hidden: Hidden) -> None:
        for name, variable in hidden:
            if variable is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = variable


def _no_value(name: str) -> NoReturn:
    raise ProgramError(f"{quoted(name)} has no value. Give it one, or declare it as an 'input'.")
