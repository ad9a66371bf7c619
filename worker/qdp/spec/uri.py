"""The two kinds of place that a job names: a local path, or s3://bucket/key."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

S3 = "s3://"
BUCKET_PATTERN = r"[A-Za-z0-9][-A-Za-z0-9_.]{1,254}"


def check_uri(uri: str) -> str:
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", uri)
    if scheme and not uri.startswith(S3):
        raise ValueError(f"{scheme[0]} is not supported. Use a local path or s3://bucket/key.")
    if scheme and not re.match(rf"{S3}{BUCKET_PATTERN}(/|\Z)", uri):
        raise ValueError("should start with a bucket's name, as in s3://bucket/key.")
    if not uri or "\0" in uri:
        raise ValueError("must not be empty or hold a NUL character.")
    return uri


Uri = Annotated[
    str,
    Field(min_length=1, max_length=1024),
    BeforeValidator(lambda uri: os.fspath(uri) if isinstance(uri, os.PathLike) else uri),
    AfterValidator(check_uri),
]


def canonical_uri(uri: str) -> str:
    """The URI in its standard form: absolute, and with no slash at the end.

    S3 keys are never unescaped, so `%` and `+` stand for themselves.
    """
    return uri.rstrip("/") if uri.startswith(S3) else os.path.abspath(os.path.expanduser(uri))
