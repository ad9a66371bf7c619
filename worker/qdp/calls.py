"""Errors for wrong arguments to a public function, and warnings that point at the user's line."""

import functools
import inspect
import numbers
import operator
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from qdp.errors import CallError, SpecError, printable, suggest

P = ParamSpec("P")
R = TypeVar("R")

#: Frames of these packages may lie between a user's line and our code, as in a scikit-learn Pipeline.
_PACKAGES_ON_THE_WAY = ("qdp", "sklearn", "joblib", "contextlib")


def explains_signature(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function so that a call that does not fit its signature raises a CallError.

    The error suggests the keyword that may have been meant, or lists the function's arguments.
    """

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            if fault := _signature_fault(function, arguments, keywords):
                raise CallError(fault) from None
            raise

    return call


def _signature_fault(
    function: Callable[..., Any], arguments: tuple[Any, ...], keywords: Mapping[str, Any]
) -> str | None:
    signature, called = inspect.signature(function), function.__qualname__.removesuffix(".__init__")
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        known, takes_any = keywords_of(function), inspect.getfullargspec(function).varkw
        for name in (name for name in keywords if name not in known and not takes_any):
            return f"{printable(name)}: {called} has no such argument. {suggest(name, known)}"
        return f"{called}: {error}. Its arguments are {', '.join(known) or 'none'}."
    return None


def keywords_of(function: Callable[..., Any]) -> list[str]:
    """The names of a function's parameters, without `self` and `**keywords`."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.name != "self" and p.kind != p.VAR_KEYWORD]


def whole_number(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise CallError(f"{name}: expected a whole number, got {described(value)}.") from None
    if number < least:
        raise SpecError(f"{name}: must be {least} or more, got {number}.")
    return number


def check_callback(name: str, value: Any, *arguments: str) -> None:
    """Raise a CallError unless `value` is None or a function that can be called with `arguments`."""
    try:
        if value is not None:
            inspect.signature(value).bind(*arguments)
    except TypeError:
        raise CallError(
            f"{name}: expected a function that takes ({', '.join(arguments)}), got {described(value)}."
        ) from None
    except ValueError:
        pass  # Some built-in functions have no signature.


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """The one of `choices` that `value` names, ignoring case. Raises a SpecError if there is none."""
    if (text := str(value).strip().lower()) not in (choices := list(choices)):
        raise SpecError(f"{name}: {described(value)} is not allowed. {suggest(text, choices)}")
    return text


def described(value: Any) -> str:
    """`value` in words for a message: its repr if that is short and simple, else its start or its type."""
    if isinstance(value, type):
        return f"the class {value.__name__}"
    text = repr(value) if isinstance(value, str | bytes | numbers.Number | list | tuple | None) else ""
    is_short = 0 < len(text) <= 60 and text.isprintable()
    if is_short:
        return text
    return (
        f"the text {value[:40]!r}..."
        if isinstance(value, str)
        else f"an object of type {type(value).__name__}"
    )


def warn_caller(message: str) -> None:
    """Issue a UserWarning that points at the user's line.

    Each message is issued once for each call made there.
    """
    entry, level = sys._getframe(), 2
    while entry.f_back and entry.f_back.f_globals.get("__name__", "").split(".")[0] in _PACKAGES_ON_THE_WAY:
        entry, level = entry.f_back, level + 1
    # The record is kept in the outermost of our frames, so it lasts exactly as long as the call.
    if message not in (given := entry.f_locals.setdefault("<warnings>", set())):
        given.add(message)
        warnings.warn(message, stacklevel=level)
