"""The manifest of an output. In format 2 it is a snapshot, and `manifest.json` says where the snapshots are."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from qdp.document import Count, Document
from qdp.format.plan import MAX_SHARDS, Contents
from qdp.format.receipt import RelativePath, Software

ChangeKind = Literal["create", "append", "replace", "repair"]


class Reference(Document):
    """A document of the output, and the SHA-256 of its bytes."""

    path: RelativePath
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Part(Reference):
    """A file of JSON Lines that is one part of a longer list."""

    lines: Count


class Root(Document):
    """`manifest.json` in format 2."""

    format_version: Literal[2]
    snapshots: Annotated[str, Field(pattern=r"^snapshots/[0-9a-f]{32}$")]
    """The folder of the output's snapshots. The one with the highest number is the output's manifest."""


class Manifest(Contents):
    """What one commit holds, and the only thing that readers trust."""

    snapshot: Count | None = None
    """Its number. Absent in format 1, which counts as snapshot 0."""
    change: ChangeKind | None = None
    """How it came from the snapshot before."""
    time: AwareDatetime | None = None
    """When it was committed."""
    added_rows: Count | None = None
    """The rows that the snapshot before did not have."""
    software: Software
    rows: Count
    skipped_rows: Count
    bytes: Count
    """The size of all .npy files."""
    shard_count: Annotated[int, Field(ge=0, le=MAX_SHARDS)]
    truncation: float | None = None
    """The most by which truncation may have changed any value. Absent where nothing was truncated."""
    inputs_digest: str | None = None
    """A digest of the input files' names, sizes and versions. Absent where the input was not files."""
    preprocess_digest: str | None = None
    """Equal in two outputs exactly if their fitted steps are. Absent where there are none."""
    timings: dict[str, float]
    """Seconds, in the run that committed."""
    plan: Reference | None = None
    """After an append, that of the newest rows. Absent where the input was not files."""
    input_lists: list[Part] | None = None
    """Once rows have been appended: all the input files that the output holds."""
    circuit_file: Reference | None = None
    """The circuit's OpenQASM 3 text. Absent for a named method."""
    earlier_indexes: list[Part] | None = None
    """The parts of the shard index that come before `shardIndex`."""
    shard_index: Reference
    """JSON Lines: the receipts, in input order."""

    @property
    def indexes(self) -> list[Part]:
        """All the parts of the shard index, in order."""
        earlier, last = self.earlier_indexes or [], self.shard_index
        lines = max(0, self.shard_count - sum(part.lines for part in earlier))
        return [*earlier, Part(path=last.path, sha256=last.sha256, lines=lines)]
