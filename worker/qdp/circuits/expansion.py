"""Writes out a library's nested operations as gates, within the limits, and says where a refused one lies."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from qdp.circuits import limits
from qdp.circuits.gates import Controls, Gate
from qdp.errors import SpecError, printable

#: Operations that make no gate take time too, so the number of operations that are visited has its own limit.
_MAX_VISITS = 4 * limits.MAX_GATES


def check_gates(count: int) -> None:
    if count > limits.MAX_GATES:
        raise SpecError(f"The circuit has more than {limits.MAX_GATES:,} gates, which is the limit.")


class Group:
    """A sequence of gates and smaller groups, which may be controlled and raised to a whole power.

    Its size is known before it is written out, however often its parts repeat. Qubit k of a part is
    `qubits[k]` outside the group. The `controls` use the outside numbering too.
    """

    __slots__ = ("controls", "parts", "power", "qubits", "size")

    def __init__(
        self,
        parts: "Iterable[Gate | Group]" = (),
        qubits: Sequence[int] | None = None,
        controls: Controls = (),
        power: int = 1,
    ) -> None:
        self.qubits, self.controls, self.power = qubits, controls, power
        self.parts: list[Gate | Group] = []
        self.size: int = 0
        for part in parts:
            self.add(part)

    def add(self, part: "Gate | Group") -> None:
        if size := abs(self.power) * (part.size if isinstance(part, Group) else 1):
            self.parts.append(part)
            self.size += size
            check_gates(self.size)

    def gates(self, qubits: Sequence[int]) -> list[Gate]:
        gates = []
        stack: list[tuple[Gate | Group, Sequence[int], Controls, bool]] = [(self, qubits, (), False)]
        while stack:
            part, places, controls, inverted = stack.pop()
            if isinstance(part, Gate):
                gate = part.on(places).controlled(controls) if controls else part.on(places)
                gates.append(gate.inverse() if inverted else gate)
            elif part.size:
                controls += tuple((places[qubit], value) for qubit, value in part.controls)
                places = places if part.qubits is None else [places[qubit] for qubit in part.qubits]
                inverted ^= part.power < 0
                order = part.parts if inverted else reversed(part.parts)
                stack += [(inner, places, controls, inverted) for inner in order] * abs(part.power)
        return gates


class Expansion:
    """Tracks one conversion's walk through nested operations, to enforce the limits and to locate errors.

    `place` is the template for an outermost operation's position in messages, such as "circuit.data[{}]". The
    readers recurse, and must take few of Python's frames for each of the `MAX_NESTING` levels.
    """

    def __init__(self, place: str) -> None:
        self._place, self._visits = place, 0
        self._path: list[tuple[int, str]] = []
        self._done: dict[Hashable, tuple[Group, Any]] = {}

    def visit(self, position: int, name: str, convert: Callable[..., Group], *arguments: Any) -> Group:
        """Converts an operation of the circuit, or of the operation that is being visited."""
        self._path.append((position, name))
        self._visits += 1
        try:
            if len(self._path) > limits.MAX_NESTING:
                raise SpecError(
                    f"Operations are nested more than {limits.MAX_NESTING} deep, which is the limit."
                )
            if self._visits > _MAX_VISITS:
                raise SpecError(f"The circuit has more than {_MAX_VISITS:,} operations, which is the limit.")
            return convert(*arguments)
        except OperationError:
            raise
        except (
            Exception
        ) as error:  # A definition is the library's code or the user's, and may raise anything.
            raise OperationError(f"{self._where()}: {explain(error)}") from error
        finally:
            self._path.pop()

    def recall(self, key: Hashable) -> Group | None:
        """The group that was remembered under `key`, or None.

        An operation that recurs shares one group, so definitions that double at each level cost nothing.
        """
        return self._done[key][0] if key in self._done else None

    def remember(self, key: Hashable, operation: Any, group: Group) -> Group:
        # Keys hold the ids of the operation and its attributes. Those objects are kept alive here, so that
        # Python does not reuse their ids.
        self._done[key] = (group, (operation, *getattr(operation, "__dict__", {}).values()))
        return group

    def _where(self) -> str:
        (position, name), *inner = self._path
        steps = [f"{self._place.format(position)} ({printable(name)})"]
        steps += [f"part {position} ({printable(name)})" for position, name in inner]
        return ", ".join(steps if len(steps) <= 4 else [*steps[:2], "...", steps[-1]])


class OperationError(SpecError):
    """An operation cannot be converted, and the message says which."""


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, SpecError) else f"{type(error).__name__}: {printable(str(error))}"


def fingerprint(value: Any) -> Hashable:
    """A hashable key that compares numbers, text, lists and dicts by value, and other objects by identity."""
    if isinstance(value, list | tuple):
        return tuple(map(fingerprint, value))
    if isinstance(value, dict):
        return fingerprint(list(value.items()))
    kind: type = type(value)
    return (kind, value) if isinstance(value, int | float | complex | str) else id(value)
