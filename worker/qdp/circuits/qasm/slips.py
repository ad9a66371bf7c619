"""Advice for the slips that people make when they come to OpenQASM 3 from Python or from OpenQASM 2."""

import re

#: Patterns for the text around a fault, with a NUL at the fault itself, and the advice for each. The first
#: match counts.
_SLIPS = [
    (re.compile(pattern), advice)
    for pattern, advice in (
        (r"qubit\s+\0\w+\[", "A register is declared as in 'qubit[4] q;'."),
        (r"(float|angle)(\[\d+\])?\s+\0\w+\[", "An array is declared as in 'input array[float[64], 4] x;'."),
        (r"\brange\0\(", "A range is written as in 'for int i in [0:3]', and includes both ends."),
        (r"\b(np|numpy|math)\0\.", "Write constants and functions without a module, as in 'pi' and 'sin'."),
        (r"\0(?i:cnot)\b", "CNOT is called 'cx'."),
        (r"\0(?i:toffoli)\b", "The Toffoli gate is called 'ccx'."),
        (r"\0(?i:hadamard)\b", "The Hadamard gate is called 'h'."),
    )
]
_FILE_NAME = re.compile(r"[^;\n]{1,4096}\.qasm3?\s*")
_REACH = 80


def advice_for(text: str, at: int, message: str) -> str:
    """A sentence to follow the message of a fault at the offset `at`, or nothing."""
    if _FILE_NAME.fullmatch(text):
        return " This looks like a file's name. Give the file's text, or in a job name the file with qasmUri."
    before = text[max(0, at - _REACH) : at]
    around = f"{before}\0{text[at : at + _REACH]}"
    if advice := next((advice for pattern, advice in _SLIPS if pattern.search(around)), None):
        return f" {advice}"
    if message.startswith("Expected ';'") and before.rstrip(" \t").endswith("\n"):
        return " The statement before this line may lack its ';'."
    return ""
