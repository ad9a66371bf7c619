"""What a job's pods tell the operator: a heartbeat in the store, and a last word from the submitter."""

from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import AwareDatetime

from qdp.document import Count, Document
from qdp.format.committed import Committed

#: Kubernetes keeps 4,096 bytes of a termination message.
_MOST_REPORT_BYTES = 4000
MAX_HEARTBEAT_BYTES = 16 << 10


class Progress(Document):
    """How far a job has come."""

    total_shards: Count
    """Shards in the plan."""
    total_rows: Count
    """Rows in the input."""
    shards: Count = 0
    """Shards that are done."""
    rows: Count = 0
    """Input rows that are done, the skipped ones too."""
    bytes_per_second: Count = 0
    """The rate of results written, in the current run."""
    warning: str | None = None
    """What the job's owner should know, such as that its GPUs are idle."""


class Heartbeat(Document):
    """`runs/<run id>.json`. Advisory: no reader of states looks at it."""

    time: AwareDatetime
    progress: Progress | None = None
    #: What the driver waits for, while it has no worker.
    notice: str | None = None

    @classmethod
    def now(cls, progress: Progress | None = None, notice: str | None = None) -> Self:
        return cls(time=datetime.now(UTC), progress=progress, notice=notice)


class ManifestSummary(Document):
    """The committed manifest."""

    uri: str
    """Where it is."""
    digest: str
    """The SHA-256 of its stored bytes."""
    snapshot: Count | None = None
    """Its number, for `qdp.open(uri, snapshot=...)`."""
    rows: Count
    """Rows in the output."""
    added_rows: Count | None = None
    """Those of them that the snapshot before did not have."""
    columns: Count | None = None
    """Columns, where the output is a kernel matrix."""
    skipped_rows: Count
    """Bad rows that were left out."""
    shards: Count
    """Shards in the output."""
    bytes: Count
    """The size of all .npy files."""
    truncation: float | None = None
    """The most by which the truncation of matrix product states may have changed any value."""

    @classmethod
    def of(cls, output: Committed) -> Self:
        manifest = output.manifest
        return cls(
            uri=output.store.locate(output.key),
            digest=output.digest,
            snapshot=output.number,
            rows=manifest.rows,
            added_rows=manifest.rows if manifest.added_rows is None else manifest.added_rows,
            columns=manifest.kernel and manifest.kernel.shape[1],
            skipped_rows=manifest.skipped_rows,
            shards=manifest.shard_count,
            bytes=manifest.bytes,
            truncation=manifest.truncation,
        )

    def rows_added_since(self, digest: str | None, rows: int, mode: str) -> int:
        """The rows added by a run that began when the output had this `digest` and this many `rows`.

        The run may have committed several snapshots.
        """
        if digest == self.digest:
            return 0
        if mode == "append" and self.rows >= rows:
            return self.rows - rows
        return self.rows if self.added_rows is None else self.added_rows


class Report(Document):
    """The submitter's termination message."""

    #: Kueue restarts a RayJob under a new id, and only the current submitter is to be believed.
    submission_id: str
    outcome: Literal["exited", "head-lost"]
    #: The exit status of the driver.
    exit_status: int | None = None
    message: str = ""
    #: The manifest, as it was read back from the store and checked against the job's identity.
    manifest: ManifestSummary | None = None
    #: The rows that the driver added to the output. An earlier release's submitter does not say.
    added_rows: Count | None = None

    def as_termination_message(self) -> bytes:
        report = self
        while len(data := report.to_json()) > _MOST_REPORT_BYTES and report.message:
            report = report.model_copy(update={"message": report.message[: len(report.message) * 3 // 4]})
        return data
