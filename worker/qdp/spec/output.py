"""`spec.output`: where and how the result is stored."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, WithJsonSchema

from qdp.spec.methods import Dtype, StoreKind
from qdp.spec.model import Model
from qdp.spec.quantity import SIZE_PATTERN, exact_size, parse_size
from qdp.spec.uri import Uri

MAX_SHARD_SIZE = 64 << 30
#: The fields of an output that are no part of a job's identity.
OUTSIDE_IDENTITY = ("uri", "mode")


def _shard_size(value: Any) -> str:
    size = parse_size(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not 1 <= size <= MAX_SHARD_SIZE:
        raise ValueError(f"must be between 1 byte and {exact_size(MAX_SHARD_SIZE)}.")
    return exact_size(size)


ShardSize = Annotated[
    str,
    BeforeValidator(_shard_size),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": SIZE_PATTERN, "maxLength": 32}),
]


class Output(Model):
    """Where and how the states are stored."""

    uri: Uri
    """A folder or s3://bucket/prefix that holds nothing but this job's output."""
    dtype: Dtype = "complex64"
    """The type of an amplitude; a real type needs real states. With measure, only its precision counts."""
    shard_size: ShardSize = "128Mi"
    """The most bytes in a shard, up to 64Gi. A shard holds at least one row, and is smaller if its rows are slow."""
    store: StoreKind = "states"
    """With features, a shard holds the preprocessed features, and whoever reads it makes the states."""
    mode: Literal["create", "append", "replace"] = "create"
    """What becomes of rows that are there: create never changes them, append adds new files, replace swaps them."""
