"""The statements of a program, as the parser gives them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias


class Node(NamedTuple):
    """A part of an expression."""

    #: "literal", "name", "operator", "function", "cast", "index", "range", "set" or "join".
    kind: str
    at: int
    #: The number, the name, the operator's symbol or the cast's type.
    value: Any = None
    arguments: "Sequence[Node]" = ()


#: The nodes of some expressions, each after its arguments. A long sum is too deep to walk by recursion.
Code: TypeAlias = Sequence[Node]


def flatten(*roots: Node) -> Code:
    code, stack = [], list(roots)
    while stack:
        code.append(node := stack.pop())
        stack += node.arguments
    code.reverse()
    return code


def names_in(code: Code) -> set[str]:
    return {node.value for node in code if node.kind == "name"}


@dataclass(slots=True)
class Statement:
    at: int
    #: The expressions that are evaluated when the statement runs. Each subclass says what they are.
    code: Code


@dataclass(slots=True)
class Include(Statement):
    """The include of the standard gates."""


@dataclass(slots=True)
class Register(Statement):
    """A declaration of qubits. `code` gives the register's size, or is empty for a single qubit."""

    name: str
    high_bit_first: bool


@dataclass(slots=True)
class Declaration(Statement):
    """A declaration of a classical variable, a constant or an input.

    `code` gives the type's width, the initial value, and then any dimensions. The first two may be None.
    """

    name: str
    #: "const", "input" or "".
    qualifier: str
    type: str


@dataclass(slots=True)
class Assignment(Statement):
    """An assignment to a variable. `code` gives the new value."""

    name: str


@dataclass(slots=True)
class Alias(Statement):
    """A `let` statement. `code` gives the qubits or the array that it names."""

    name: str


@dataclass(slots=True)
class Barrier(Statement):
    """A barrier. `code` gives its qubits."""


@dataclass(slots=True)
class Call(Statement):
    """A call of a gate. `code` gives a number for each modifier, then the angles, then the qubits."""

    gate: str
    #: Each modifier is "ctrl", "negctrl" or "pow". An `inv` is a power of -1.
    modifiers: Sequence[str]
    angles: int
    #: The part of the code that gives the exponents.
    exponents: Code


@dataclass(slots=True)
class Block(Statement):
    body: Sequence[Statement]
    #: The names that are declared in the block itself.
    names: Sequence[str]


@dataclass(slots=True)
class Loop(Block):
    """A `for` loop, whose variable is the first of `names`.

    `code` gives the width of the variable's type, and then the values that the variable takes.
    """

    type: str


@dataclass(slots=True)
class Definition(Statement):
    name: str
    parameters: Sequence[str]
    qubits: Sequence[str]
    block: Block
    #: The offset in the program at which the definition's text ends.
    end: int


def walk(statement: Statement) -> Iterator[Statement]:
    """A statement and all those within it, in the order of the text."""
    stack = [statement]
    while stack:
        yield (statement := stack.pop())
        if isinstance(statement, Block):
            stack += reversed(statement.body)
