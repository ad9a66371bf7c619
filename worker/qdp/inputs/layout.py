"""What planning finds out about the input: where each file's rows are, and which columns are read."""

from dataclasses import dataclass
from typing import NamedTuple

from qdp.document import Count, Document
from qdp.spec.comparison import Comparison
from qdp.storage.base import Entry
from qdp.storage.partitions import TextKind


class Piece(NamedTuple):
    """A stretch of a file that can be read by itself."""

    #: Of the rows that pass the filters: how many come before the piece in the file, and how many it has.
    first: int
    rows: int
    #: The same two numbers for all the file's rows, whether or not they pass.
    origin: int
    length: int
    #: Where the piece lies, in the format's own units: row groups, record batches, bytes of text or rows.
    start: int
    stop: int


class InputFile(Document):
    """An input file, pinned to the version that was planned."""

    path: str
    """Relative to the plan's inputRoot."""
    bytes: Count
    version: str
    """Its ETag, or its modification time and size."""
    format: str
    rows: Count
    """Those that pass the filters."""
    pieces: list[Piece] = []
    types: str | None = None
    """The Arrow schema of its kept and filtered columns, and of JSON's features, as an IPC message in base64."""
    comparisons: list[Comparison | None] = []
    """For each filter on its rows, what a column of text is compared as."""

    @property
    def entry(self) -> Entry:
        return Entry(self.path, self.bytes, self.version)


# This is not a Document, because making 30,000 of those costs as much as parsing a table of that width.
@dataclass(frozen=True, slots=True)
class Feature:
    """A column, which gives `width` features of each row."""

    name: str
    width: Count
    shape: tuple[Count, ...] = ()
    """Of an image or of nested lists."""


class Layout(Document):
    """What is read from each row."""

    features: list[Feature]
    keep: list[str] = []
    kept_schema: str | None = None
    """The Arrow schema of the kept columns, as an IPC message in base64."""
    partition_keys: dict[str, TextKind] = {}
    """The keys in the input's paths, and the kind of each one's values."""
    fills_nulls: bool = False
    """Whether a null feature is read as NaN, for the first step of preprocessing to fill."""

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    def label(self, feature: int | str | None) -> str:
        """Name a position in a row of features in terms of the file's columns, as in `pixels[3]`.

        None stands for the whole row, and a string is already a name.
        """
        columns = self.features
        if isinstance(feature, str):
            return feature
        if feature is None:
            return columns[0].name if len(columns) == 1 else f"{columns[0].name} ... {columns[-1].name}"
        for column in columns:
            if feature < column.width:
                break
            feature -= column.width
        if not column.name:
            return str(feature)
        return column.name if column.width == 1 else f"{column.name}[{feature}]"
