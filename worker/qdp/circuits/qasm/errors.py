"""The error for a fault in an OpenQASM program, and parts of its messages."""

from collections.abc import Iterable
from itertools import islice

from qdp.errors import printable, suggest


class ProgramError(Exception):
    """A fault at an offset in the text. `read` turns it into a SpecError with a line and a column."""

    def __init__(self, message: str, at: int | None = None) -> None:
        super().__init__(message)
        self.at = at

    def locate(self, at: int) -> None:
        """Sets the offset unless it is known, so that the nearest caller that knows a place supplies it."""
        if self.at is None:
            self.at = at


def quoted(text: str) -> str:
    return f"'{printable(text if len(text) <= 60 else text[:57] + '...')}'"


def undefined(what: str, name: str, known: Iterable[str], at: int | None = None) -> ProgramError:
    # The search for near names is slow, so it is given only so many, and only short ones.
    names = [other for other in islice(known, 5000) if len(other) <= 60]
    # Of names that differ only in case, such as CX and cx, the last is offered.
    names.sort()
    return ProgramError(f"The {what} {quoted(name)} is not defined. {suggest(name[:60], names)}", at)
