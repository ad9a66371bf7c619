"""The plan of an output: what its shards will hold, and which input rows or which tile go to each."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, TypeVar

from pydantic import Field, model_validator

from qdp.document import Count, Document
from qdp.errors import SpecError
from qdp.format.npy import Matrix
from qdp.format.receipt import Receipt
from qdp.format.tiles import KernelInfo, TileReceipt
from qdp.inputs.layout import InputFile, Layout
from qdp.preprocess.fitted import Fitted
from qdp.spec.methods import MAX_MAP_QUBITS, MAX_QUBITS, Dtype, StoreKind
from qdp.storage.base import Entry

MAX_SHARDS = 100_000
Way = Literal["state", "cones", "mps", "product", "measurements"]


class CircuitInfo(Document):
    """The circuit of a job whose method is circuit."""

    gates: Count
    """Once loops and definitions are written out."""
    depth: Count
    operations: Count
    """The steps of arithmetic that work out a row's angles."""
    source: str | None = None
    """The qasmUri that it was read from, which is no part of the job's identity."""
    qasm: str | None = None
    """Its text, in a plan. A manifest names a file instead."""

    def without_text(self) -> Self:
        return self.model_copy(update={"qasm": None})


class Simulation(Document):
    """How the rows of a job are measured, or how those of a kernel matrix are compared."""

    way: Way
    """The whole state vector, light cones or a matrix product state. The last two values are for kernels alone."""
    reason: str
    """Why that way was chosen."""
    nanoseconds: Count
    """An estimate of the time that one core takes for a row, or in a kernel for a pair of rows."""
    memory: Count
    """An estimate of the bytes that a row needs meanwhile."""
    tolerance: float | None = None
    """For a matrix product state, the most by which truncation may change a value. With 0, nothing is truncated."""


class Contents(Document):
    """What the shards hold, and how it was made from the features."""

    format_version: Literal[1, 2]
    qubits: Annotated[int, Field(ge=1, le=MAX_MAP_QUBITS)]
    dtype: Dtype
    """Of the measurements, or else of the states, whether or not they are what is stored."""
    store: Literal[StoreKind, "measurements", "kernel"] = "states"
    """A row of a shard is a state, `width` float64 features from which a reader makes one, or its measurements.
    With kernel, a shard is a tile of a matrix."""
    columns: Annotated[int, Field(ge=1)] | None = None
    """The number of measurements in a row. `spec.measure` says what they are."""
    simulation: Simulation | None = None
    width: Annotated[int, Field(ge=1)] | None = None
    """The features that the encoding is given for each row."""
    preprocess: list[Fitted] | None = None
    """The fitted steps, in order. A manifest leaves them to the plan if they have over 50,000 numbers."""
    circuit: CircuitInfo | None = None
    kernel: KernelInfo | None = None
    spec: dict[str, Any]
    """The job's identity: the fields that decide the result, less those at their defaults."""

    @model_validator(mode="after")
    def _says_its_shape(self) -> Self:
        if self.store == "features" and not self.width:
            raise ValueError("stored features need a width")
        if (self.store == "measurements") != bool(self.width and self.columns and self.simulation):
            raise ValueError("measurements, and nothing else, need a width, columns and a simulation")
        if (self.store == "kernel") != bool(self.kernel):
            raise ValueError("a kernel matrix, and nothing else, needs its axes")
        if self.kernel and self.kernel.tile_count > MAX_SHARDS:
            raise ValueError(f"a kernel matrix has at most {MAX_SHARDS:,} tiles")
        if self.store == "states" and self.qubits > MAX_QUBITS:
            raise ValueError(f"states have at most {MAX_QUBITS} qubits")
        return self

    @property
    def states(self) -> Matrix:
        return Matrix(self.dtype, 1 << self.qubits)

    @property
    def result(self) -> Matrix:
        """The dtype and width of the rows that a reader gets: measurements, or else states."""
        self.check_readable()
        return Matrix(self.dtype, self.columns) if self.columns else self.states

    def check_has_rows(self) -> None:
        if self.kernel:
            raise SpecError(
                "The output holds a kernel matrix, and this needs the states, features or measurements of an encode "
                "job. To read the matrix, index it: qdp.open(uri)[a:b]."
            )

    def check_readable(self) -> None:
        """Raise a SpecError if the output is a kernel matrix, or if its states would be too large to make."""
        self.check_has_rows()
        if self.qubits > MAX_QUBITS and not self.columns:
            raise SpecError(
                f"The output holds features for {self.qubits:,} qubits, and a state vector can have at most "
                f"{MAX_QUBITS}. Dataset.to_arrow() gives the features, and qdp.measure takes expectations from them."
            )

    @property
    def stored(self) -> Matrix:
        return Matrix("float64", self.width) if self.store == "features" and self.width else self.result


class Plan(Contents):
    """How the input divides into shards. Never depends on the workers."""

    receipt_type: ClassVar[type[Receipt]] = Receipt
    id: str
    inputs_digest: str
    checksums: dict[str, str] | None = None
    """Of a local input's files, by path. A file that is written again with the same bytes is the same input."""
    input_root: str
    files: list[InputFile]
    layout: Layout
    bounds: list[Count]
    """Shard i holds input rows bounds[i] up to bounds[i + 1], counted through the files in order."""

    @property
    def rows(self) -> int:
        return self.bounds[-1]

    @property
    def shard_count(self) -> int:
        return len(self.bounds) - 1

    def shard_rows(self, shard: int) -> int:
        return self.bounds[shard + 1] - self.bounds[shard]

    def shard_bytes(self, shard: int) -> int:
        return self.shard_rows(shard) * self.stored.row_bytes

    def adopting(self, stored: bytes, place: str) -> Self:
        """The plan that another driver stored first under the same id, pinned to this plan's file versions."""
        return self.from_json(stored, place).pinned_to(
            (file.entry for file in self.files), self.inputs_digest
        )

    def pinned_to(self, entries: Iterable[Entry], inputs_digest: str) -> Self:
        """A copy of this plan with the files' present versions.

        A stored plan needs this if its files have since been written again with the same bytes.
        """
        versions = {entry.key: entry.version for entry in entries}
        files = [
            file.model_copy(update={"version": versions.get(file.path, file.version)}) for file in self.files
        ]
        return self.model_copy(update={"files": files, "inputs_digest": inputs_digest})


class KernelPlan(Contents):
    """How a kernel matrix divides into tiles. Never depends on the workers."""

    receipt_type: ClassVar[type[TileReceipt]] = TileReceipt
    id: str
    inputs_digest: str
    kernel: KernelInfo
    simulation: Simulation

    @property
    def rows(self) -> int:
        return self.kernel.rows.length

    @property
    def shard_count(self) -> int:
        return self.kernel.tile_count

    def shard_rows(self, shard: int) -> int:
        """A tile's share of the matrix, counted in whole rows. The shares add up to `rows`."""
        return self._rows_before[shard + 1] - self._rows_before[shard]

    def shard_bytes(self, shard: int) -> int:
        return 8 * self.kernel.tiles[shard].values

    def adopting(self, stored: bytes, place: str) -> Self:
        """The plan that another driver stored first under the same id, which fixes the tiles and the simulator."""
        return self.from_json(stored, place)

    @cached_property
    def _rows_before(self) -> list[int]:
        totals = itertools.accumulate((tile.values for tile in self.kernel.tiles), initial=0)
        return [total // self.kernel.shape[1] for total in totals]


AnyPlan: TypeAlias = Plan | KernelPlan
AnyReceipt: TypeAlias = Receipt | TileReceipt
P = TypeVar("P", bound=AnyPlan)
