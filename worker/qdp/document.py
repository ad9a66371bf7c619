"""The base class of everything that is stored as JSON, and SHA-256 digests of stored data."""

import hashlib
import json
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from qdp.errors import OutputError, printable

FORMAT_VERSION = 2
Count = Annotated[int, Field(ge=0)]


class Document(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        frozen=True,
        defer_build=True,
    )

    def to_json(self, indent: int | None = None) -> bytes:
        return self.model_dump_json(indent=indent, exclude_none=True).encode() + b"\n"

    @classmethod
    def from_json(cls, data: bytes, place: str) -> Self:
        """Parse a document that was read from `place`, or raise an OutputError.

        Unknown fields are ignored, but an unknown format version is refused.
        """
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            fault = error.errors()[0]
        if fault["loc"] == ("formatVersion",) and fault["type"] == "literal_error":
            raise OutputError(
                f"{printable(place)} is in format version {fault['input']!r:.20}, and this release reads "
                f"versions up to {FORMAT_VERSION}. Upgrade qdp-encode."
            )
        detail = ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
        raise OutputError(
            printable(f"{place} is damaged, or is not a qdp-encode {cls.__name__.lower()} ({detail}).")
        )


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())
