"""The `Table` that each input format implements, and the batches of rows that are read from a table."""

import abc
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault
from qdp.errors import InputError, QdpError, printable
from qdp.spec.input import Input
from qdp.storage.base import PinnedFile

#: About how many bytes of features are read at a time.
BATCH_BYTES = 8 << 20
MAX_WIDTH = 1 << 30
MAX_HEADER_BYTES = 16 << 20
#: A batch that is read from CSV has all its features in this column, as one list of floats for each row.
FEATURES = "\0features"


class NoValuesError(InputError):
    """A file's features are all null, so only another file can tell their shape."""


class UnreadableRow(Fault):
    """A row that cannot be divided into cells, so that no filter can rule it out."""


@dataclass(frozen=True)
class Batch:
    """Rows of one file, in order: their features, their kept columns, and where they came from."""

    file: str
    #: The number of each row in the file.
    rows: NDArray[np.int64]
    #: A C-contiguous floating-point array of shape (rows, width).
    features: NDArray[Any]
    kept: pa.RecordBatch | None = None
    #: The rows whose features could not be read, by position in the batch. Their values mean nothing.
    faults: BadRows = field(default_factory=dict)


class Columns(NamedTuple):
    features: Sequence[str]
    #: The columns that are kept or filtered on.
    others: Sequence[str]
    #: The partition keys, which may be features but are not in the file.
    constants: Mapping[str, pa.Scalar] = {}
    #: The column types that `Table.column_types` found when the job was planned.
    types: pa.Schema = pa.schema([])
    fills_nulls: bool = False
    #: A reader of a text format calls this with each extent's bad rows, by their numbers in the file.
    note_faults: Callable[[BadRows], None] = lambda _: None

    @property
    def all(self) -> list[str]:
        """The names of the columns that must be read from the file, which leaves out the partition keys."""
        return [name for name in dict.fromkeys([*self.features, *self.others]) if name not in self.constants]


class Extent(NamedTuple):
    """A run of `length` rows that begins at the file's row `origin`.

    `start` and `stop` say where the rows lie, in the format's own units, such as row groups or bytes.
    """

    origin: int
    length: int
    start: int
    stop: int


#: A reader takes an extent and a batch size, and gives all the extent's rows in batches of at most about that
#: size. It is asked for extents in order.
Reader = Callable[[Extent, int], Iterable[pa.RecordBatch]]


class Table(abc.ABC):
    """An input file as named columns. Threads may share a table, but only one at a time may use a reader."""

    schema: pa.Schema
    #: Where reading must begin in order to reach a row: at the "row" itself, at the start of its "extent", or
    #: at the "start" of the file.
    seeks_to = "extent"
    #: The decimal mark of a CSV table, whose cells are text until `typed` or a filter gives them a meaning.
    #: It is None in every other format.
    decimal: str | None = None
    #: Whether several columns of single numbers are taken as the features when the job names none. This is
    #: false for a file of arrays, where each array may as well be a sample.
    is_one_table = True
    #: The number of the last row if that row is the sum of the others, and otherwise -1.
    total_row = -1

    def __init__(self, file: PinnedFile, wanted: Input) -> None:
        self.file, self.entry, self.place, self.wanted = file, file.entry, file.place, wanted
        #: Sentences that tell the user what was assumed about the file.
        self.remarks: list[str] = []
        with self.named():
            self.open()

    @abc.abstractmethod
    def open(self) -> None:
        """Set `schema`, from the file's header or footer."""

    @abc.abstractmethod
    def is_empty(self) -> bool: ...

    @abc.abstractmethod
    def extents(self, columns: Columns) -> Iterable[Extent]:
        """Divide the file into extents, leaving out any that are known to fail the job's filters.

        This may read the whole file.
        """

    @abc.abstractmethod
    def reader(self, columns: Columns) -> Reader: ...

    def settle(self) -> None:  # noqa: B027
        """Correct `schema` if it was guessed from the first rows alone. This may read the whole file."""

    def column_types(self, extents: Sequence[Extent], columns: Columns) -> pa.Schema:
        """The column types that the plan must record for the workers.

        They include at least the types of `columns.others`, and they hold for the whole file.
        """
        return pa.schema([(name, self.schema.field(name).type) for name in columns.others])

    def typed(self, column: pa.Array, kind: pa.DataType) -> pa.Array:
        if pa.types.is_dictionary(kind) and column.type == kind and column.dictionary.null_count:
            column = column.dictionary_decode().dictionary_encode()  # Parquet stores no null in a dictionary.
        return column if column.type == kind else column.cast(kind)

    def refuse(self, problem: str, kind: type[InputError] = InputError) -> InputError:
        return kind(f"{self.place}: {printable(problem)}")

    @contextlib.contextmanager
    def named(self) -> Iterator[None]:
        """Put the file's name in each input error, and turn the libraries' many errors for damage into one."""
        try:
            yield
        except QdpError as error:
            if isinstance(error, InputError) and not str(error).startswith(self.place):
                raise self.refuse(str(error), type(error)) from None
            raise
        except MemoryError:
            raise self.refuse("a part of it is too large to read into memory, or it is damaged.") from None
        except _DAMAGE as error:
            said = printable(str(error).strip())
            raise InputError(f"{self.place} is damaged or cut short: {said:.200}") from None


_DAMAGE = (pa.ArrowException, OSError, EOFError, ValueError, OverflowError, RecursionError, BadZipFile)


def batch_rows(width: int) -> int:
    return max(1, min(1 << 16, BATCH_BYTES // (8 * max(1, width))))


def joined(extents: Iterable[tuple[Extent, int]]) -> Iterator[Extent]:
    """Join small neighbouring extents, so that they are planned and fetched as one.

    Each extent is given with its size in bytes.
    """
    run, total = None, 0
    for extent, size in extents:
        if run and run.stop == extent.start and total + size <= BATCH_BYTES:
            run, total = run._replace(length=run.length + extent.length, stop=extent.stop), total + size
            continue
        if run:
            yield run
        run, total = extent, size
    if run:
        yield run
