"""The grammar of the part of OpenQASM 3 that we read, and its parser."""

import functools
from collections.abc import Container, Iterator, Sequence
from typing import Any

import lark

from qdp.circuits import limits
from qdp.circuits.qasm import statements as s
from qdp.circuits.qasm.errors import ProgramError, quoted
from qdp.circuits.qasm.statements import Node, flatten
from qdp.circuits.qasm.tokens import Token, number, tokens

_GRAMMAR = r"""
?start: statement
    | OPENQASM NUMBER ";"                                                       -> version
    | INCLUDE STRING ";"                                                        -> include
    | [ANNOTATION] QUBIT [size] NAME ";"                                        -> qubit
    | QREG NAME [size] ";"                                                      -> qreg
    | INPUT type NAME ";"                                                       -> input
    | GATE NAME ["(" [names] ")"] [names] LBRACE body RBRACE                    -> definition

?statement: [modifiers] NAME ["(" [expressions] ")"] [operands] ";"             -> call
    | BARRIER [operands] ";"                                                    -> barrier
    | [CONST] type NAME ["=" value] ";"                                         -> declaration
    | CREG NAME [size] ";"                                                      -> creg
    | operand assign expression ";"                                             -> assignment
    | LET NAME "=" joined ";"                                                   -> alias
    | FOR [scalar] NAME "in" ("[" range "]" | set | operand) statement          -> loop
    | [BOX] LBRACE body RBRACE                                                  -> block
    | BOX size                                                                  -> timed_box

body: statement*
names: NAME ("," NAME)* ","?
modifiers: modifier+
modifier: (CTRL | NEGCTRL) ["(" expression ")"] "@" | POW "(" expression ")" "@" | INV "@"
!assign: "=" | "+=" | "-=" | "*=" | "/=" | "%=" | "**="

?type: scalar | ARRAY "[" scalar "," expressions "]"                            -> array
scalar: (FLOAT | ANGLE | INT | UINT | BIT | BOOL) [size]
?size: "[" expression "]"

operands: operand ("," operand)* ","?
?operand: (NAME | PHYSICAL)                                                     -> name
    | ELEMENT                                                                   -> element
    | operand "[" index ("," index)* "]"                                        -> indexed
?joined: operand | set | joined JOIN operand                                    -> join
?index: expression | range | set
range: [expression] COLON [expression] [COLON [expression]]
set: LBRACE (value ("," value)* ","?)? RBRACE
?value: expression | set | STRING                                               -> bits

expressions: expression ("," expression)* ","?
?expression: sum | expression (LEFT | RIGHT) sum                                -> binary
?sum: product | sum (PLUS | MINUS) product                                      -> binary
?product: factor | product (TIMES | DIVIDE | MODULO) factor                     -> binary
?factor: atom | atom POWER factor -> binary | (PLUS | MINUS) factor             -> unary
?atom: operand
    | "(" expression ")"
    | NUMBER                                                                    -> literal
    | (NAME | POW) "(" expressions ")"                                          -> function
    | scalar "(" expression ")"                                                 -> cast

%declare ANNOTATION NAME ELEMENT NUMBER PHYSICAL STRING
OPENQASM: "OPENQASM"
"""
_KEYWORDS = "include qubit qreg creg input const gate barrier let for box ctrl negctrl inv pow"
_KEYWORDS += " array float angle int uint bit bool"
_SYMBOLS = {
    "PLUS": "+",
    "MINUS": "-",
    "TIMES": "*",
    "DIVIDE": "/",
    "MODULO": "%",
    "POWER": "**",
    "JOIN": "++",
}
_SYMBOLS |= {"LEFT": "<<", "RIGHT": ">>", "COLON": ":", "LBRACE": "{", "RBRACE": "}"}
#: Lark hands a rule only the tokens that have a name.
_NAMED = {word.upper(): word for word in _KEYWORDS.split()} | _SYMBOLS

_GLOBAL = ("OPENQASM", "include", "qubit", "qreg", "input", "gate")
_PUNCTUATION = (";", ",", ")", "]", "}", "{", "(", "=", "@", "in")
#: A level of brackets or loops takes at most 11 places on the parser's stack. Signs and powers nest without brackets.
_MAX_STACK = 12 * limits.MAX_NESTING

_Type = tuple[Token, Node, Sequence[Node]]


def _or_none(node: Node | None, at: int) -> Node:
    return node or Node("literal", at)


def _distinct(names: Sequence[tuple[str, int]]) -> list[str]:
    seen: dict[str, None] = {}
    for name, at in names:
        if name in seen:
            raise ProgramError(f"{quoted(name)} is already declared.", at)
        seen[name] = None
    return list(seen)


def _declared(body: Sequence[s.Statement]) -> list[tuple[str, int]]:
    return [(part.name, part.at) for part in body if isinstance(part, s.Declaration | s.Alias)]


class _Builder:
    """Lark calls the method that is named after a rule, with the rule's parts, as soon as it has read them."""

    def body(self, parts: list[Any]) -> list[Any]:
        return parts

    names = modifiers = operands = expressions = body

    def version(self, parts: list[Any]) -> None:
        version = parts[1]
        if version.text.partition(".")[0] != "3":
            advice = "Convert it with Qiskit: qiskit.qasm3.dumps(QuantumCircuit.from_qasm_str(text))."
            message = f"This is OpenQASM {quoted(version.text)[1:-1]}, and only OpenQASM 3 is supported."
            raise ProgramError(f"{message} {advice}" if version.text[0] == "2" else message, version.at)

    def include(self, parts: list[Any]) -> s.Include:
        keyword, file = parts[0], parts[1].text[1:-1]
        if file != "stdgates.inc":
            raise ProgramError(
                f"The include of {quoted(file)} is not supported. Only OpenQASM 3's 'stdgates.inc' can be "
                "included, so define other gates in the program itself.",
                keyword.at,
            )
        return s.Include(keyword.at, ())

    def qubit(self, parts: list[Any]) -> s.Register:
        annotation, keyword, size, name = parts
        return s.Register(keyword.at, flatten(size) if size else (), name.text, bool(annotation))

    def qreg(self, parts: list[Any]) -> s.Register:
        return self.qubit([None, parts[0], parts[2], parts[1]])

    def creg(self, parts: list[Any]) -> s.Declaration:
        keyword, name, size = parts
        return self.declaration([None, self.scalar([keyword._replace(text="bit"), size]), name, None])

    def input(self, parts: list[Any]) -> s.Declaration:
        return self.declaration([*parts, None])

    def declaration(self, parts: list[Any]) -> s.Declaration:
        qualifier, (kind, width, dimensions), name, value = parts
        at = (qualifier or kind).at
        code = flatten(width, _or_none(value, at), *dimensions)
        return s.Declaration(at, code, name.text, qualifier.text if qualifier else "", kind.text)

    def scalar(self, parts: list[Any]) -> _Type:
        kind, size = parts
        if kind.text == "bit" and size:
            return kind, Node("literal", kind.at), [size]
        return kind, _or_none(size, kind.at), []

    def array(self, parts: list[Any]) -> _Type:
        keyword, (kind, width, bits), dimensions = parts
        return kind._replace(at=keyword.at), width, [*dimensions, *bits]

    def assign(self, parts: list[Any]) -> Any:
        return parts[0]

    def assignment(self, parts: list[Any]) -> s.Assignment:
        target, sign, value = parts
        if target.kind != "name":
            raise ProgramError("Assignment to a part of an array or a register is not supported.", target.at)
        if sign.text != "=":
            value = Node("operator", sign.at, sign.text[:-1], (target, value))
        return s.Assignment(target.at, flatten(value), target.value)

    def alias(self, parts: list[Any]) -> s.Alias:
        keyword, name, value = parts
        # Qiskit writes overlapping registers as sets of single qubits.
        value = value._replace(kind="join") if value.kind == "set" else value
        return s.Alias(keyword.at, flatten(value), name.text)

    def barrier(self, parts: list[Any]) -> s.Barrier:
        return s.Barrier(parts[0].at, flatten(*parts[1] or ()))

    def modifier(self, parts: list[Any]) -> tuple[str, Node]:
        keyword = parts[0]
        if keyword.text == "inv":
            return "pow", Node("literal", keyword.at, -1)
        return keyword.text, parts[1] or Node("literal", keyword.at, 1)

    def call(self, parts: list[Any]) -> s.Call:
        modifiers, name, angles, operands = parts[0] or (), parts[1], parts[2] or (), parts[3] or ()
        code = flatten(*(node for _, node in modifiers), *angles, *operands)
        exponents = flatten(*(node for kind, node in modifiers if kind == "pow")) if modifiers else ()
        return s.Call(name.at, code, name.text, [kind for kind, _ in modifiers], len(angles), exponents)

    def block(self, parts: list[Any]) -> s.Block:
        _, opening, body, _ = parts
        return s.Block(opening.at, (), body, _distinct(_declared(body)))

    def timed_box(self, parts: list[Any]) -> None:
        raise ProgramError("Timing (a 'box' with a duration) is not supported.", parts[0].at)

    def loop(self, parts: list[Any]) -> s.Loop:
        keyword, scalar, name, values, body = parts
        kind, width = (scalar[0].text, scalar[1]) if scalar else ("int", Node("literal", keyword.at))
        if name.text.startswith("_loop_i_"):
            # This is Qiskit's name for a loop's parameter. It declares an int, but means `i/2` as a real number.
            kind = "float"
        body = body.body if type(body) is s.Block else [body]
        names = _distinct([(name.text, name.at), *_declared(body)])
        return s.Loop(keyword.at, flatten(width, values), body, names, kind)

    def definition(self, parts: list[Any]) -> s.Definition:
        keyword, name, parameters, qubits, opening, body, closing = parts
        parameters, qubits = parameters or (), qubits or ()
        _distinct([*((token.text, token.at) for token in (*parameters, *qubits)), *_declared(body)])
        formals = [token.text for token in parameters], [token.text for token in qubits]
        block = self.block([None, opening, body, closing])
        return s.Definition(keyword.at, (), name.text, *formals, block, closing.at + 1)

    def name(self, parts: list[Any]) -> Node:
        return Node("name", parts[0].at, parts[0].text)

    def literal(self, parts: list[Any]) -> Node:
        return Node("literal", parts[0].at, number(parts[0]))

    def element(self, parts: list[Any]) -> Node:
        _, text, at = parts[0]
        name, index = text[:-1].split("[")
        return Node("index", at, None, (Node("name", at, name), Node("literal", at, int(index))))

    def indexed(self, parts: list[Any]) -> Node:
        return Node("index", parts[0].at, None, parts)

    def join(self, parts: list[Any]) -> Any:
        left, sign, right = parts
        if left.kind != "join":
            return Node("join", sign.at, None, [left, right])
        left.arguments.append(right)
        return left

    def range(self, parts: list[Any]) -> Node:
        start, colon, middle, second_colon, last = parts
        bounds = (start, middle, last) if second_colon else (start, None, middle)
        return Node("range", colon.at, None, [_or_none(bound, colon.at) for bound in bounds])

    def set(self, parts: list[Any]) -> Node:
        return Node("set", parts[0].at, None, parts[1:-1])

    def bits(self, parts: list[Any]) -> Node:
        _, text, at = parts[0]
        digits = text[1:-1].replace("_", "")
        if digits.strip("01"):
            raise ProgramError(f"{quoted(text[1:-1])} is not a string of bits.", at)
        return Node("set", at, None, [Node("literal", at, int(digit)) for digit in reversed(digits)])

    def binary(self, parts: list[Any]) -> Node:
        return Node("operator", parts[1].at, parts[1].text, parts[::2])

    def unary(self, parts: list[Any]) -> Any:
        sign, operand = parts
        return operand if sign.text == "+" else Node("operator", sign.at, "negative", (operand,))

    def function(self, parts: list[Any]) -> Node:
        return Node("function", parts[0].at, parts[0].text, parts[1])

    def cast(self, parts: list[Any]) -> Node:
        (kind, width, bits), value = parts
        if bits:
            raise ProgramError("A cast to a register of bits is not supported.", kind.at)
        return Node("cast", kind.at, kind.text, (width, value))


@functools.cache
def _parser() -> tuple[lark.Lark, dict[str, str]]:
    """The parser of one statement, and the name of each keyword and symbol."""
    grammar = _GRAMMAR + "".join(f'{name}: "{text}"\n' for name, text in _NAMED.items())
    parser = lark.Lark(grammar, parser="lalr", lexer="basic", transformer=_Builder())
    return parser, {terminal.pattern.value: terminal.name for terminal in parser.terminals}


def parse(text: str, ignoring_arguments: Container[str]) -> Iterator[s.Statement]:
    """The outermost statements, each as soon as it has been read, so that a long program is never held whole."""
    parser, terminals = _parser()
    state: Any = None
    for token, depth in tokens(text, terminals, ignoring_arguments):
        if state is None:
            state = parser.parse_interactive()
            feed, stack = state.parser_state.feed_token, state.parser_state.state_stack
        try:
            feed(token)
        except lark.UnexpectedToken:
            if token.text in _GLOBAL and depth:
                raise ProgramError(
                    f"'{token.text}' cannot be used inside brackets or braces.", token.at
                ) from None
            raise _unexpected(state, quoted(token.text), token.at) from None
        if len(stack) > _MAX_STACK:
            raise ProgramError(f"This is nested beyond the limit of {limits.MAX_NESTING} levels.", token.at)
        if not depth and token.text in (";", "}") and "$END" in state.choices():
            if statement := state.feed_eof():
                yield statement
            state = None
    if state is not None:
        raise _unexpected(state, "the end of the program", len(text.rstrip()))


def _unexpected(state: Any, found: str, at: int) -> ProgramError:
    accepted, terminals = state.accepts(), _parser()[1]
    if "FOR" in accepted:
        wanted = ["a statement", *["'}'"] * ("RBRACE" in accepted)]
    elif "NUMBER" in accepted:
        wanted = ["a number or an expression"]
    else:
        nouns = {"QUBIT": "'qubit'", "NAME": "a name", "FLOAT": "a type", "STRING": "a file's name in quotes"}
        wanted = [noun for terminal, noun in nouns.items() if terminal in accepted]
        wanted += [f"'{text}'" for text in _PUNCTUATION if terminals[text] in accepted]
    return ProgramError(f"Expected {' or '.join(wanted) or repr('[')}, but found {found}.", at)
