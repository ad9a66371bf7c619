"""`spec.input`: the files to read, and where they live."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from qdp.spec.model import Model, refuse
from qdp.spec.object_names import LabelValue
from qdp.spec.reading import Column, Csv, DateOrder, Filter, Resize
from qdp.spec.storage import InputStorage
from qdp.spec.uri import Uri, canonical_uri


def _below(path: str) -> str:
    if "\0" in path or {"", ".", ".."} & set(path.removesuffix("/").split("/")):
        raise ValueError("must be a path below input.uri, such as train/part-0.parquet.")
    return path.removesuffix("/")


class Locality(Model):
    """Input files, and the nodes that are near them. A preference, which changes no result."""

    prefix: Annotated[str, Field(max_length=1024)] = ""
    """Files whose path starts with this: below input.uri, or in full."""
    partition: Annotated[dict[str, str], Field(max_length=8)] = {}
    """Files that lie in folders named key=value for each of these."""
    node_labels: Annotated[dict[str, LabelValue], Field(min_length=1, max_length=8)]
    """Labels that the near nodes have, such as topology.kubernetes.io/zone."""

    @model_validator(mode="after")
    def _names_files(self) -> Self:
        if not self.prefix and not self.partition:
            raise refuse("prefix", "give a prefix, a partition, or both.")
        return self


class Input(Model):
    """The rows to encode."""

    uri: Uri
    """A file, a folder or a glob; a local path or s3://bucket/key."""
    storage: InputStorage | None = None
    """The input's own endpoint and credentials. By default it has those of spec.storage."""
    paths: list[Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_below)]] = []
    """Files, folders or globs below uri, to be read in this order. By default, all of uri."""
    features: list[Column] = []
    """The feature columns in order, as names or globs. Optional where the choice is plain."""
    keep: list[Column] = []
    """Columns to carry beside the states, as names or globs."""
    filters: Annotated[list[Filter], Field(max_length=64)] = []
    """Take only the rows that pass all of these."""
    date_order: DateOrder | None = None
    """Whether a filter reads 01/02/2026 with the day or the month first. By default, the column must show it."""
    csv: Csv = Csv()
    resize: Resize | None = None
    on_bad_row: Literal["fail", "skip"] = "fail"
    """Whether a row that cannot be encoded stops the job, or is left out and recorded."""
    locality: Annotated[list[Locality], Field(max_length=64)] = []
    """Where parts of the input live. A worker takes the shards that are near it first."""

    @model_validator(mode="after")
    def _names_features_once(self) -> Self:
        if len(set(self.features)) < len(self.features):
            raise refuse("features", "a column is named twice, and can be used only once.")
        return self

    def identity(self) -> dict[str, Any]:
        """The input's part of a job's identity, without the fields that say only how files are reached."""
        fields = self.model_copy(update={"locality": [], "storage": None}).document()
        return fields | {"uri": canonical_uri(self.uri)}
