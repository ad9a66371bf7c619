"""Arrays, registers and ranges. An array is a view, so declaring or slicing one takes no time for each element."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qdp.circuits import limits
from qdp.circuits.qasm.errors import ProgramError, quoted
from qdp.circuits.qasm.values import Number, Type, whole
from qdp.errors import counted

#: The most dimensions that OpenQASM allows an array.
_MAX_DIMENSIONS = 7


class Range(NamedTuple):
    """`start:step:stop`, which includes both ends. A part that is left out is None."""

    start: int | None
    step: int
    stop: int | None

    def values(self) -> range:
        if self.start is None or self.stop is None:
            raise ProgramError("The range of a loop needs both a start and an end.")
        if (self.stop - self.start) // self.step > limits.MAX_STEPS:
            raise ProgramError(f"This loop is longer than the limit of {limits.MAX_STEPS:,} steps.")
        return range(self.start, self.stop + (1 if self.step > 0 else -1), self.step)


def make_range(*parts: Any) -> Range:
    start, step, stop = (None if part is None else whole(part, "Each part of a range") for part in parts)
    if step == 0:
        raise ProgramError("The step of a range cannot be 0.")
    return Range(start, step or 1, stop)


class Array(NamedTuple):
    """A view of an array of numbers, of a register of qubits, or of a single qubit, which has no axes.

    An element's place is the offset plus one entry of each axis.
    """

    name: str
    offset: int
    axes: tuple[Sequence[int], ...]
    #: The function that gives the element at a place. It is None for qubits, since a qubit's place is its
    #: number.
    element: Callable[[int], Number] | None = None

    def select(self, indices: Sequence[Any]) -> "Array | Number":
        if len(indices) > len(self.axes):
            has = counted(len(self.axes), "dimension")
            raise ProgramError(f"{quoted(self.name)} has {has}, which is too few for this index.")
        offset, axes = self.offset, []
        for axis, index in zip(self.axes, indices, strict=False):
            if type(index) is Range:
                axes.append(self._slice(axis, index))
            elif type(index) is list:
                axes.append([axis[self._position(axis, part)] for part in index])
            else:
                offset += axis[self._position(axis, index)]
        rest = (*axes, *self.axes[len(indices) :])
        return (
            self.element(offset)
            if self.element and not rest
            else Array(self.name, offset, rest, self.element)
        )

    def _position(self, axis: Sequence[int], index: Any) -> int:
        position = index if type(index) is int else whole(index, "An index")
        if not -len(axis) <= position < len(axis):
            raise ProgramError(
                f"The index {position:.15g} is out of range for {quoted(self.name)}, whose size is {len(axis):,}."
            )
        return position % len(axis)

    def _slice(self, axis: Sequence[int], span: Range) -> Sequence[int]:
        first, last = (0, -1) if span.step > 0 else (-1, 0)
        start = self._position(axis, first if span.start is None else span.start)
        stop = self._position(axis, last if span.stop is None else span.stop)
        count = (stop - start) // span.step + 1
        if count < 1:
            raise ProgramError(f"This slice of {quoted(self.name)} is empty.")
        return axis[start :: span.step if count > 1 else 1][:count]


def size_of(shape: Sequence[int]) -> int:
    if len(shape) > _MAX_DIMENSIONS:
        raise ProgramError(f"An array can have at most {_MAX_DIMENSIONS} dimensions.")
    if any(length < 0 for length in shape):
        raise ProgramError("A size cannot be negative.")
    if math.prod(length or 1 for length in shape) > limits.MAX_FEATURES:
        raise ProgramError(f"This array is larger than the limit of {limits.MAX_FEATURES:,} elements.")
    return math.prod(shape)


def make_array(name: str, shape: Sequence[int], element: Callable[[int], Number]) -> Array:
    """An array whose places count from 0, with the last index changing fastest."""
    strides = [math.prod(shape[k + 1 :]) or 1 for k in range(len(shape))]
    axes = tuple(range(0, length * stride, stride) for length, stride in zip(shape, strides, strict=True))
    return Array(name, 0, axes, element)


def elements(name: str, kind: Type, shape: Sequence[int], value: Any) -> list[Number]:
    """The elements of an array's initial value, which is written in braces."""
    level = [value]
    for length in shape:
        if any(type(part) is not list or len(part) != length for part in level):
            wanted = " by ".join(f"{length:,}" for length in shape)
            raise ProgramError(f"{quoted(name)} needs {wanted} values, in braces.")
        level = [item for part in level for item in part]
    return [kind.store(item) for item in level]


def qubits_of(value: Any) -> Array:
    if type(value) is not Array or value.element:
        raise ProgramError("Qubits are needed here, not a classical value.")
    return value


def join(*parts: Any) -> Array:
    """Joins qubits and registers into one register, in which no qubit may be repeated."""
    numbers: dict[int, None] = {}
    for part in map(qubits_of, parts):
        for place in part.axes[0] if part.axes else (0,):
            if part.offset + place in numbers:
                raise ProgramError(f"A qubit of {quoted(part.name)} is repeated.")
            numbers[part.offset + place] = None
    return Array("", 0, (list(numbers),))


def sizeof(*arguments: Any) -> int:
    if type(arguments[0]) is not Array or len(arguments) > 2:
        raise ProgramError("'sizeof' takes an array, and optionally the number of a dimension.")
    array, dimension = arguments[0], whole(arguments[1], "A dimension") if arguments[1:] else 0
    if not 0 <= dimension < len(array.axes):
        raise ProgramError(
            f"{quoted(array.name)} has {counted(len(array.axes), 'dimension')}, counted from 0."
        )
    return len(array.axes[dimension])
