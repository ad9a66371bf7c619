"""Splits a program into tokens, and refuses by name the parts of the language that we do not run.

It stands in for Lark's own lexer, because it has to skip the arguments that Qiskit writes as Python.
"""

import re
import sys
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from qdp.circuits import limits
from qdp.circuits.qasm.errors import ProgramError, quoted


class Token(NamedTuple):
    #: The name of a terminal in the grammar.
    type: str
    text: str
    at: int


#: The one annotation that is read. It goes on a line of its own, before a declaration of qubits.
HIGH_BIT_FIRST = "@qdp.high_bit_first"
_DIGITS = "[0-9][0-9_]*"
# Qiskit allows all of Unicode's Greek block in a name, and some of it is not `\w`.
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<NAME>(?:[^\W\d]|[\u0370-\u03ff])[\w\u0370-\u03ff]*)(?P<ELEMENT>\[[0-9]{{1,9}}\])?
      | (?P<NUMBER>(?:{_DIGITS}\.?[0-9_]*|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?\w*)
      | (?P<comment>//[^\n]*|/\*.*?\*/|\Z)
      | (?P<PHYSICAL>\$[0-9]+)
      | (?P<STRING>"[^"\n]*"|'[^'\n]*')
      | (?P<ANNOTATION>{re.escape(HIGH_BIT_FIRST)})(?=[ \t]*\n)
      | (?P<symbol>/\*|\+\+|->|\#pragma|(?:\*\*|<<|>>|[-+*/%=!<>])=?|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ARGUMENTS = re.compile(r"\s*\([^;]*\)")
_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

_UNITARY = "A feature map is a unitary circuit."
_REFUSED = {
    word: f"{what} ('{word}') is not supported. {advice}"
    for words, what, advice in (
        ("measure", "Measurement", f"{_UNITARY} Remove its measurements."),
        ("reset", "Reset", f"{_UNITARY} Every qubit starts at 0."),
        ("if else while switch break continue end", "Classical control", "Only 'for' loops are run."),
        ("def return extern", "A subroutine", "Define a 'gate' instead."),
        ("cal defcal defcalgrammar", "Calibration", "Gates are simulated exactly, without pulses."),
        ("delay duration durationof stretch", "Timing", "Gates take no time in a simulation."),
        ("output", "An output variable", "The result of a circuit is its state."),
        ("complex", "A complex number", "Angles are real."),
        ("opaque", "A gate without a body", "Define it with 'gate'."),
        ("pragma #pragma", "A pragma", "It could change what the program means."),
        ("@", "An annotation", "It could change what the program means."),
        ("^", "Exclusive or", "A power is written with '**'."),
        ("& | ~", "A bitwise operator", "Use arithmetic."),
        ("== != < > <= >= !", "A condition", "Angles are made with arithmetic and functions."),
    )
    for word in words.split()
}
#: These words are refused only at the start of a statement, since Qiskit lets a parameter have such a name.
_AT_START = {word: _REFUSED.pop(word) for word in ("switch", "pragma", "opaque", "@")}
_REFUSED["/*"] = "This comment is never closed with '*/'."


def tokens(
    text: str, terminals: Mapping[str, str], ignoring_arguments: Container[str]
) -> Iterator[tuple[Token, int]]:
    """Each token, with the number of brackets that are open after it.

    `terminals` names the grammar's keywords and symbols. The arguments of the gates in `ignoring_arguments` are
    skipped, and the caller may add to those as it reads.
    """
    depth, position, previous = 0, 0, ";"
    while position < len(text):
        match = _TOKEN.match(text, position)
        assert match is not None
        assert match.lastgroup is not None
        kind, position = match.lastgroup, match.end()
        if kind == "comment":
            continue
        if kind == "ELEMENT":
            # Most of a program is operands such as `q[3]`. As one token, each spares the parser a dozen steps.
            word, at = match["NAME"], match.start("NAME")
            if word not in terminals and word not in _REFUSED and previous not in ("qreg", "creg"):
                yield Token(kind, text[at:position], at), depth
                previous = "]"
                continue
            kind, position = "NAME", match.end("NAME")
        word = match[kind]
        at = position - len(word)
        if word in _BRACKETS:
            depth += _BRACKETS[word]
            if depth > limits.MAX_NESTING:
                raise ProgramError(
                    f"Brackets are nested beyond the limit of {limits.MAX_NESTING} levels.", at
                )
        elif word in _REFUSED:
            raise ProgramError(_REFUSED[word], at)
        elif word in _AT_START and previous in (";", "{", "}"):
            raise ProgramError(_AT_START[word], at)
        elif word in ignoring_arguments and previous in (";", "{", "}", "@"):
            position = arguments.end() if (arguments := _ARGUMENTS.match(text, position)) else position
        yield Token(terminals.get(word, kind), word, at), depth
        previous = word


def number(token: Token) -> int | float:
    """The value of a literal."""
    text = token.text
    try:
        if len(text) > 1100:
            raise ValueError
        if text.replace("_", "").isdigit():
            value: int | float = int(text)
        else:
            value = int(text, 0) if text[:2].lower() in ("0x", "0o", "0b") else float(text)
    except ValueError:
        if re.search(r"[0-9.](?:[nuµm]?s|dt)\Z", text):
            raise ProgramError(f"Timing ({quoted(text)}) is not supported.", token.at) from None
        raise ProgramError(f"{quoted(text)} cannot be read as a real number.", token.at) from None
    if abs(value) > sys.float_info.max:
        raise ProgramError(f"{quoted(text)} is too large to be a finite number.", token.at)
    return value
