"""`spec.measure` and `spec.simulator`: the numbers to take from each state, and how the state may be simulated."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from qdp.errors import SpecError, counted
from qdp.spec.encoding import Qubit
from qdp.spec.model import Model, refuse

MAX_OBSERVABLES, MAX_MARGINAL_QUBITS, MAX_SHOTS = 100_000, 20, 100_000_000
_FACTOR = re.compile(r"([XYZ])([0-9]{1,9})")
#: The factors of one observable in the order given: each one's qubit and letter.
Factors = tuple[tuple[int, str], ...]


def _observable(value: Any) -> str:
    # YAML 1.1, which kubectl reads, takes a bare Y for true.
    text = "Y" if value is True else value.strip() if isinstance(value, str) else ""
    if re.fullmatch("[XYZ]{1,2}", text):
        return text
    factors = _FACTOR.findall(text)
    if not factors or _FACTOR.sub("", text).strip():
        raise ValueError(
            f"{value!r:.60} is not an observable. Write X, Y or Z for that Pauli on every qubit, a pair such as ZZ "
            "for every two neighbours, or letters with their qubits, such as 'X0 Z3'."
        )
    if len({int(qubit) for _, qubit in factors}) < len(factors):
        raise ValueError(f"{value!r:.60} names a qubit twice.")
    return " ".join(f"{letter}{int(qubit)}" for letter, qubit in factors)


#: An observable's text. It has no type in the CRD, so that the API server accepts a bare Y.
Observable = Annotated[
    str, BeforeValidator(_observable), WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})
]


class Measure(Model):
    """The numbers that the output holds for each row, in place of its state."""

    # The CRD's rules cannot see a field that has no type.
    model_config = ConfigDict(
        json_schema_extra={"oneOf": [{"required": ["observables"]}, {"required": ["probabilities"]}]}
    )

    observables: Annotated[list[Observable], Field(min_length=1, max_length=MAX_OBSERVABLES)] | None = None
    """Pauli strings such as "X0 Z3". A bare letter stands for each qubit, and a bare pair for each two neighbours."""
    probabilities: Annotated[list[Qubit], Field(min_length=1, max_length=MAX_MARGINAL_QUBITS)] | None = None
    """In place of observables: the probability of each outcome on these qubits."""
    shots: Annotated[int, Field(ge=1, le=MAX_SHOTS)] | None = None
    """Estimate each number from this many shots. By default the numbers are exact."""
    seed: Annotated[int, Field(ge=0, le=2**53)] = 0
    """A row's shots depend only on this, the row's file and its number in the file."""

    @model_validator(mode="after")
    def _asks_for_one_thing(self) -> Self:
        if (self.observables is None) == (self.probabilities is None):
            raise refuse("observables", "give exactly one of observables and probabilities.")
        if self.probabilities and len({*self.probabilities}) < len(self.probabilities):
            raise refuse("probabilities", "a qubit is listed twice.")
        return self

    def identity(self) -> dict[str, Any]:
        return {name: value for name, value in self.document().items() if name != "seed" or self.shots}

    def paulis(self, qubits: int) -> list[Factors]:
        """The observables on that many qubits, one for each column. A SpecError if the measure does not fit them."""
        for qubit in self.probabilities or ():
            _check_qubit("probabilities", str(qubit), qubit, qubits)
        paulis: list[Factors] = []
        for text in self.observables or ():
            paulis += _expanded(text, qubits)
            if len(paulis) > MAX_OBSERVABLES:
                raise SpecError(
                    f"measure.observables: on {qubits:,} qubits they make more than {MAX_OBSERVABLES:,} columns, "
                    "which is the limit."
                )
        return paulis

    def columns(self, qubits: int) -> int:
        """The number of values in a row. Raises a SpecError if the measure does not fit the qubits."""
        return len(self.paulis(qubits)) or 1 << len(self.probabilities or ())

    def names(self, qubits: int) -> list[str]:
        """The name of each column. A probability's name is P and then the column's number in binary."""
        if count := len(self.probabilities or ()):
            return [f"P{outcome:0{count}b}" for outcome in range(1 << count)]
        return [" ".join(f"{letter}{qubit}" for qubit, letter in pauli) for pauli in self.paulis(qubits)]


def _expanded(text: str, qubits: int) -> Iterator[Factors]:
    if text.isalpha():
        _check_qubit("observables", text, len(text) - 1, qubits)
        yield from (tuple(enumerate(text, first)) for first in range(qubits - len(text) + 1))
    else:
        factors = tuple((int(qubit), letter) for letter, qubit in _FACTOR.findall(text))
        _check_qubit("observables", text, max(factors)[0], qubits)
        yield factors


def _check_qubit(field: str, text: str, qubit: int, qubits: int) -> None:
    if qubit >= qubits:
        raise SpecError(
            f"measure.{field}: {text:.60} is out of range. The map has {counted(qubits, 'qubit')}, numbered from 0."
        )


class Simulator(Model):
    """How the states are simulated for measuring."""

    type: Literal["auto", "dense", "mps"] = "auto"
    """dense is the whole state vector or each observable's light cone, and mps is a matrix product state."""
    tolerance: Annotated[float, Field(ge=0, le=1)] = 1e-6
    """The most by which the truncation of a matrix product state may change any number."""
    max_bond: Annotated[int, Field(ge=1, le=4096)] = 256
    """The largest bond dimension. A row that needs a larger one to keep within the tolerance is a bad row."""
