"""`spec.encoding`: a method, its options, and the number of qubits."""

import hashlib
import itertools
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_camel

from qdp.errors import SpecError, abridge
from qdp.spec.methods import ALL_METHODS, BEYOND_STATES, MAX_MAP_QUBITS, MAX_QUBITS, Method, MethodName
from qdp.spec.model import Model, refuse
from qdp.spec.uri import Uri

Qubit = Annotated[int, Field(ge=0, le=MAX_MAP_QUBITS - 1)]
Pair = Annotated[list[Qubit], Field(min_length=2, max_length=2)]
OPTIONS = ("reps", "entanglement", "pairs", "alpha", "rotation", "pad_with", "reverse_qubits")
#: The key under which a job's identity holds the digest of its circuit's text.
QASM_DIGEST = "qasmSha256"


def is_circuit(value: object) -> bool:
    """Whether a value is a `qdp.Circuit`. That class needs NumPy, so it is not imported here."""
    module = sys.modules.get("qdp.maps.circuit")
    return isinstance(value, getattr(module, "Circuit", ()))


def _is_foreign_circuit(value: object) -> bool:
    """Whether a value may be a PennyLane function or a Qiskit circuit."""
    return callable(value) or hasattr(value, "num_qubits")


def plain(value: Any) -> Any:
    """An argument in the types that a job file would give: NumPy's scalars as Python's, tuples as lists."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


class Encoding(Model):
    """How a row of features becomes a state."""

    method: MethodName
    """The encoding method: a named one, or circuit for your own."""
    qasm: Annotated[str, Field(min_length=1)] | None = None
    """The circuit, as an OpenQASM 3 program whose inputs are the features."""
    qasm_uri: Uri | None = None
    """A file that holds the program, in place of qasm: a local path or s3://bucket/key."""
    qubits: Annotated[int, Field(ge=1, le=MAX_MAP_QUBITS)] | None = None
    """Inferred where the number of features settles it. More than 30 need measure, or output.store: features."""
    reps: Annotated[int, Field(ge=1, le=100)] | None = None
    """Repetitions of the circuit: qiskit-z and qiskit-zz (default 2), pennylane-iqp (default 1)."""
    entanglement: Literal["full", "linear", "reverse_linear", "pairwise", "circular", "sca"] | None = None
    """Which pairs of qubits interact: qiskit-zz and pennylane-iqp (default full)."""
    pairs: Annotated[list[Pair], Field(max_length=MAX_MAP_QUBITS)] | None = None
    """The interacting pairs of qubits, listed, in place of entanglement."""
    alpha: Annotated[float, Field(ge=-1e6, le=1e6)] | None = None
    """The factor on every rotation angle: qiskit-zz (default 2)."""
    rotation: Literal["rx", "ry"] | None = None
    """The rotation gate: pennylane-angle (default rx)."""
    pad_with: float | None = None
    """The value that fills a short row up to 2^qubits, before it is normalised: amplitude (default 0)."""
    reverse_qubits: bool | None = None
    """Reverse the method's own qubit order. Every method but amplitude takes it."""

    @model_validator(mode="before")
    @classmethod
    def _circuit_becomes_text(cls, value: Any) -> Any:
        """From Python, a `qdp.Circuit` may be the whole encoding or its method."""
        value = {"method": value} if is_circuit(value) or _is_foreign_circuit(value) else value
        method: Any = value.get("method") if isinstance(value, Mapping) else None
        if is_circuit(method):
            if any(value.get(name) is not None for name in ("qasm", "qasm_uri", "qasmUri")):
                raise refuse("method", "a qdp.Circuit takes no qasm or qasmUri.")
            return {**value, "method": "circuit", "qasm": method.to_qasm()}
        if _is_foreign_circuit(method) or (isinstance(method, str) and ";" in method):
            raise refuse(
                "method",
                "expected a method's name or a qdp.Circuit. Make one with Circuit.from_qasm, from_qiskit or "
                "from_pennylane. In a job file, write method: circuit and give the program as qasm.",
            )
        return value

    @model_validator(mode="after")
    def _has_one_circuit(self) -> Self:
        given = [to_camel(name) for name in ("qasm", "qasm_uri") if getattr(self, name) is not None]
        if given and self.method != "circuit":
            raise refuse(given[0], f"{self.method} has no such option. It belongs to: circuit.")
        if self.method == "circuit" and len(given) != 1:
            raise refuse("qasm", "a circuit needs exactly one of qasm and qasmUri (--circuit FILE).")
        return self

    @model_validator(mode="after")
    def _options_suit_method(self) -> Self:
        for name in OPTIONS:
            if getattr(self, name) is not None and name not in self.facts.options:
                takers = abridge((m for m, method in ALL_METHODS.items() if name in method.options), 10)
                raise refuse(to_camel(name), f"{self.method} has no such option. It belongs to: {takers}.")
        if self.method == "amplitude" and (self.qubits or 0) > MAX_QUBITS:
            raise refuse(
                "qubits", f"amplitude has only state vectors, which have at most {MAX_QUBITS} qubits."
            )
        if self.pairs is not None and self.entanglement is not None:
            raise refuse("pairs", "give pairs or entanglement, not both.")
        if any(j == k for j, k in self.pairs or ()):
            raise refuse("pairs", "a pair needs two different qubits.")
        if self.qubits and (fault := self._pair_outside(self.qubits)):
            raise refuse("pairs", fault)
        return self

    @property
    def facts(self) -> Method:
        return ALL_METHODS[self.method]

    def option(self, name: str) -> Any:
        """An option's value: the one given, or else the method's default."""
        value = getattr(self, name)
        return self.facts.options.get(name) if value is None else value

    def document(self) -> dict[str, Any]:
        defaults = {to_camel(name): value for name, value in self.facts.options.items()}
        return {name: value for name, value in super().document().items() if value != defaults.get(name)}

    def identity(self) -> dict[str, Any]:
        """The encoding's part of a job's identity.

        A circuit counts by the digest of its text. The digest is absent while qasmUri has not been read.
        """
        fields = {name: value for name, value in self.document().items() if name not in ("qasm", "qasmUri")}
        return fields | ({QASM_DIGEST: hashlib.sha256(self.qasm.encode()).hexdigest()} if self.qasm else {})

    @property
    def high_bit_first(self) -> bool:
        """Whether a named method's first feature belongs to the most significant bit of the index."""
        return self.facts.high_bit_first != bool(self.reverse_qubits)

    @property
    def is_real(self) -> bool:
        """Whether real features always give real amplitudes."""
        wanted = self.facts.real_with
        return wanted is not None and all(self.option(name) == value for name, value in wanted.items())

    def dtype_fault(self, dtype: str) -> str | None:
        """Why states of this encoding cannot be held as `dtype`, if they cannot."""
        if dtype.startswith("float") and not self.is_real:
            return (
                f"{self.method} states are complex, so {dtype} cannot hold them. Use complex64 or complex128."
            )
        return None

    def qubits_for(self, width: int, most: int = MAX_QUBITS) -> int:
        """A named method's qubits for rows of `width` features; a SpecError if they do not suit it."""
        method, qubits = self.facts, self.qubits
        if qubits is None and method.feature == "bit" and width == 1:
            raise SpecError("encoding.qubits: basis needs it when a row is one index.")
        widest = MAX_QUBITS if method.feature == "amplitude" else MAX_MAP_QUBITS
        fewest = next((n for n in range(1, widest + 1) if width and method.fits(width, n)), 0)
        if (needed := qubits or fewest) > (most := min(most, widest)):
            raise SpecError(f"encoding: {self.method} would have {needed:,} qubits. {BEYOND_STATES}")
        if not fewest or not method.fits(width, needed):
            if qubits:
                rule = f"on {qubits} qubits takes {method.takes(qubits)} features a row"
            else:
                rule = (
                    f"takes {', '.join(map(method.takes, (1, 2, 3)))} ... {method.takes(most)} features a row"
                )
                rule += f" (1 to {most} qubits)"
            advice = f"Set qubits to {fewest}, or choose" if 0 < fewest <= most else "Choose"
            if method.feature == "bit":
                advice = "Give indices as one column, of shape (rows, 1), or choose"
            raise SpecError(
                f"encoding: {self.method} {rule}, but rows have {width}. {advice} other features."
            )
        if fault := self._pair_outside(needed):
            raise SpecError(f"encoding.pairs: {fault}")
        return needed

    def entangled_pairs(self, qubits: int) -> Iterable[tuple[int, int]]:
        """The interacting pairs (j, k), j < k. A pair that is listed twice acts twice."""
        if self.pairs is not None:
            return [(min(pair), max(pair)) for pair in self.pairs]
        line = list(itertools.pairwise(range(qubits)))
        # The gates of the pairs commute, so their order changes a circuit's depth and never its state. Qiskit's
        # sca only shifts and turns the pairs of circular, from one repetition to the next.
        match self.option("entanglement"):
            case "full":
                return itertools.combinations(range(qubits), 2)
            case "reverse_linear":
                return line[::-1]
            case "pairwise":
                return line[::2] + line[1::2]
            case "circular" | "sca" if qubits > 2:
                return [(0, qubits - 1), *line]
        return line

    def _pair_outside(self, qubits: int) -> str | None:
        pair = next((pair for pair in self.pairs or () if max(pair) >= qubits), None)
        return f"{pair} is out of range: qubits are numbered 0 to {qubits - 1}." if pair else None
