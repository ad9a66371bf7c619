"""Angles as a table of operations, which the engines walk, and which finds the rows whose angles are not finite."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault
from qdp.circuits.angles import OPERATIONS, Angle, Expression, in_order

#: An operation's name and the numbers of its argument nodes. A feature has its index in place of arguments,
#: and a constant has its value.
_Node = tuple[Any, ...]
#: The number of values that `bad_rows` aims to hold at once.
_BATCH_VALUES = 1 << 19
#: For each of these operations, a function from bounds on its arguments' sizes to a bound on its result's
#: size.
_BOUNDS: dict[str, Any] = {
    **dict.fromkeys(("add", "subtract"), np.add),
    **dict.fromkeys(("negative", "absolute", "sin", "arctan", "tanh"), np.abs),
    **dict.fromkeys(("cos", "sign", "floor", "ceil"), lambda size: size + 1),
    **dict.fromkeys(("arcsin", "arccos"), lambda size: np.where(size <= 1, 4.0, np.inf)),
    **dict.fromkeys(("exp", "sinh", "cosh"), lambda size: 2 * np.exp(size)),
    "multiply": np.multiply,
}


class AngleTable:
    """The operations that compute some angles from a row, with a numbered slot for every value.

    The features that are used come first, then the constants, then the operations. Equal expressions share a
    slot. Operations come after their arguments, and those of one kind and depth lie together, so that one
    call to NumPy does them all.
    """

    def __init__(self, angles: Sequence[Angle]) -> None:
        depths: dict[_Node, int] = {}
        numbers: dict[_Node, int] = {}
        nodes: list[_Node] = []
        known: dict[int, int] = {}

        def number(node: _Node, depth: int) -> int:
            if node not in numbers:
                numbers[node], depths[node] = len(nodes), depth
                nodes.append(node)
            return numbers[node]

        def argument(angle: Angle) -> int:
            # A constant's key is its hexadecimal text, since 0.0 and -0.0 would be the same key as floats.
            is_constant = not isinstance(angle, Expression)
            return number(("constant", float(angle).hex()), 1) if is_constant else known[id(angle)]

        for part in in_order(angles):
            given = [argument(angle) for angle in part.arguments]
            depth = 2 + max((depths[nodes[k]] for k in given), default=-2)
            known[id(part)] = number((part.operation, *(given or [part.feature])), depth)

        wanted = [argument(angle) for angle in angles]
        order = sorted(nodes, key=lambda node: (depths[node], node[0]))
        slots = {numbers[node]: slot for slot, node in enumerate(order)}
        self.size = len(order)
        #: The slot of each of the given angles.
        self.slots = np.array([slots[place] for place in wanted], np.int32)
        self.features = np.array([node[1] for node in order if node[0] == "feature"], np.int32)
        self.constants = np.array([float.fromhex(node[1]) for node in order if node[0] == "constant"])
        self._first = len(self.features) + len(self.constants)
        codes, rest = {name: code for code, name in enumerate(OPERATIONS)}, order[self._first :]
        #: For each operation, its place in `OPERATIONS` and the slots of its first and last arguments.
        self.operations = np.array(
            [(codes[node[0]], slots[node[1]], slots[node[-1]]) for node in rest], np.int32
        ).reshape(-1, 3)
        self._runs: list[tuple[str, slice, list[NDArray[np.intp]]]] = []
        start = 0
        for (_, name), run in itertools.groupby(rest, lambda node: (depths[node], node[0])):
            stop = start + len(list(run))
            arguments = list(self.operations[start:stop, 1 : 1 + OPERATIONS[name].nin].T.astype(np.intp))
            self._runs.append((name, slice(self._first + start, self._first + stop), arguments))
            start = stop

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        """The arrays from which an engine's kernel computes the angles."""
        return self.features, self.constants, self.operations, self.slots

    @property
    def width(self) -> int:
        """The fewest features that a row may have."""
        return int(self.features.max(initial=-1)) + 1

    def values(self, x: NDArray[Any]) -> NDArray[np.float64]:
        """The value of every slot for every row of `x`, with the shape (slots, rows)."""
        values = np.empty((self.size, len(x)))
        values[: len(self.features)] = x.T[self.features]
        values[len(self.features) : self._first] = self.constants[:, None]
        with np.errstate(all="ignore"):
            for name, run, arguments in self._runs:
                values[run] = OPERATIONS[name](*(values[slots] for slots in arguments))
        return values

    def finite_up_to(self, largest: float) -> bool:
        """True only if every angle is finite for all features of at most this size. It may err towards False."""
        sizes = np.empty(self.size)
        sizes[: len(self.features)], sizes[len(self.features) : self._first] = largest, np.abs(self.constants)
        with np.errstate(all="ignore"):
            for name, run, arguments in self._runs:
                if name == "divide" and np.all(self._is_constant(arguments[1])):
                    sizes[run] = sizes[arguments[0]] / sizes[arguments[1]]
                elif name in _BOUNDS:
                    sizes[run] = _BOUNDS[name](*(sizes[slots] for slots in arguments))
                else:
                    return False
        return bool(np.all(sizes < 1e300))

    def bad_rows(self, x: NDArray[Any]) -> BadRows:
        """The rows of `x` that have an angle that is not finite, each with its fault."""
        bad: BadRows = {}
        step = max(16, _BATCH_VALUES // max(1, self.size))
        for start in range(0, len(x), step):
            values = self.values(x[start : start + step])
            if not (finite := np.isfinite(values[self.slots])).all():
                for row in np.flatnonzero(~finite.all(axis=0)).tolist():
                    bad[start + row] = self._fault(values[:, row], self.slots[finite[:, row].argmin()])
        return bad

    def _is_constant(self, slots: Any) -> Any:
        return (len(self.features) <= slots) & (slots < self._first)

    def _arguments(self, slot: int) -> list[int]:
        return [] if slot < self._first else self.operations[slot - self._first, 1:].tolist()

    def _fault(self, values: NDArray[np.float64], slot: int) -> Fault:
        """Traces a non-finite angle to the operation where it arose, and names its first feature."""
        while spoilt := [k for k in self._arguments(slot) if not np.isfinite(values[k])]:
            slot = spoilt[0]
        seen, stack = {slot}, [slot]
        while stack:
            stack.extend(fresh := {*self._arguments(stack.pop())} - seen)
            seen |= fresh
        first, *others = sorted((k for k in seen if k < len(self.features)), key=self.features.__getitem__)
        if slot == first:
            return Fault(int(self.features[first]), "NaN" if np.isnan(values[first]) else "infinity")
        name = list(OPERATIONS)[self.operations[slot - self._first, 0]]
        given = ", ".join(f"{values[k]:.15g}" for k in self._arguments(slot)[: OPERATIONS[name].nin])
        company = f", with {len(others):,} other feature{'s' * (len(others) > 1)}," if others else ""
        reason = f"{values[first]:.15g}{company} makes an angle that is not finite, by way of {name}({given})"
        return Fault(int(self.features[first]), reason)
