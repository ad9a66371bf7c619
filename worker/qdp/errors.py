"""Expected failures. Each carries the exit status that tells a caller whether a retry can help."""

import difflib
import re
from collections.abc import Iterable


class QdpError(Exception):
    """A failure whose message is all that a user needs."""

    exit_status = 1


class SpecError(QdpError, ValueError):
    """The job, or a call's arguments, cannot be carried out as written."""

    exit_status = 2


class CallError(SpecError, TypeError):
    """A call does not fit the function's signature, or has an argument of a type that it never takes."""


class CapacityError(QdpError):
    """The job does not fit the memory or the disk that it was given."""

    exit_status = 2


class InputError(QdpError, ValueError):
    """An input file, column or row cannot be encoded."""

    exit_status = 3


class OutputError(QdpError):
    """The output belongs to another job, or is damaged."""

    exit_status = 4


class StoreError(QdpError):
    """A folder or an S3 endpoint did not do what was asked."""


class DeviceError(QdpError, RuntimeError):
    """A GPU was asked for and cannot be used."""


class ClusterError(QdpError):
    """Ray cannot be reached, or cannot supply workers."""


class MissingExtraError(SpecError, ImportError):
    """A package is needed that only one of the extras installs."""


def missing_extra(task: str, package: str, extra: str) -> SpecError:
    return MissingExtraError(
        f"{task} needs {package}. Install qdp-encode with its `{extra}` extra: pip install 'qdp-encode[{extra}]'."
    )


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the `known` names that may have been meant, or lists them all when none was."""
    names = list(dict.fromkeys(known))
    same = [name for name in names if _spelling(name) == _spelling(wrong)]
    if near := same or _shortened(wrong, names) or _misspelt(wrong, names):
        return f"Did you mean {' or '.join(map(repr, near[:3]))}?"
    return f"Choose from: {abridge(names, 16)}." if names else "There is none to choose from."


def _spelling(name: str) -> str:
    """`name` without case, separators or a prefix for a count: `numQubits` and `n_qubits` both give `qubits`."""
    return re.sub("^(n|num)_|^num(?=[A-Z])|[-_ ]", "", name).lower()


def _shortened(wrong: str, names: list[str]) -> list[str]:
    """The names that `wrong` may abbreviate, or none if there are more than three.

    An abbreviation is a name's start or its last words, such as `amp` for `amplitude` or `bond` for
    `maxBond`.
    """
    ending = words(wrong) if wrong.isalpha() else []
    near = [
        name
        for name in names
        if (len(wrong) > 2 and name.lower().startswith(wrong.lower()))
        or (len(wrong) > 1 and ending and words(name)[-len(ending) :] == ending)
    ]
    return near if len(near) <= 3 else []


def _misspelt(wrong: str, names: list[str]) -> list[str]:
    """The names that `wrong` may be a misspelling of.

    Those are the nearest names, if they are within one slip, or within one slip in four letters for a long
    name.
    """
    given, spellings = _spelling(wrong), {_spelling(name): name for name in names}
    slips = {near: _slips(given, near) for near in difflib.get_close_matches(given, spellings, n=8)}
    fewest = min(slips.values(), default=0)
    return [
        spellings[near]
        for near, count in slips.items()
        if count == fewest <= max(1, len(near) // 4, len(given) // 4)
    ]


def _slips(first: str, second: str) -> int:
    """The number of letters that are missing, extra, wrong or out of place between two words."""
    edits = [edit for edit in difflib.SequenceMatcher(a=first, b=second).get_opcodes() if edit[0] != "equal"]
    count = sum(max(b - a, d - c) for _, a, b, c, d in edits)
    is_moved = sorted(first) == sorted(second) and all(edit[0] != "replace" for edit in edits)
    return count // 2 if is_moved else count


def abridge(names: Iterable[str], limit: int = 6) -> str:
    """Names joined for a message, with the middle of a long list left out."""
    shown = list(names)
    if len(shown) > limit:
        shown = [*shown[: limit - 2], "...", shown[-1]]
    return ", ".join(map(printable, shown))


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a name cannot forge a line or drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def words(name: str) -> list[str]:
    """The words of `TripId`, `trip_id` or `data/trip-id2.csv`, in lower case."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
