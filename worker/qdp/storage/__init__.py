"""Folders and S3 buckets behind one small interface."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from qdp.calls import described
from qdp.errors import CallError, SpecError
from qdp.spec.job import JobSpec
from qdp.spec.run import RunSettings
from qdp.spec.storage import INPUT_PREFIX
from qdp.spec.uri import S3, canonical_uri, check_uri
from qdp.storage.base import Store

__all__ = ["Connection", "Store", "open_store"]

_ANONYMOUS_ADVICE = "With input.storage.anonymous no credentials are sent, so the bucket must be public."
_INPUT_ADVICE = (
    f"Check the credentials and their rights. The input's are {INPUT_PREFIX}AWS_ACCESS_KEY_ID and "
    f"{INPUT_PREFIX}AWS_SECRET_ACCESS_KEY, which Kubernetes sets from input.storage.secretName. Without them, "
    "the output's are sent."
)


@dataclass(frozen=True)
class Connection:
    """How to reach S3. What is left unset follows the AWS defaults."""

    endpoint: str | None = None
    region: str | None = None
    #: Whose credentials to use: the process's, those that it has for the input, or none.
    identity: Literal["own", "input", "anonymous"] = "own"
    #: The connection for the input, if the input is in a store of its own.
    input: "Connection | None" = None

    @classmethod
    def of(cls, spec: RunSettings) -> "Connection":
        own = spec.input.storage if isinstance(spec, JobSpec) else None
        input = cls(own.endpoint, own.region, "anonymous" if own.anonymous else "input") if own else None
        return cls(spec.storage.endpoint, spec.storage.region, input=input)

    def for_input(self) -> "Connection":
        return self.input or self

    def overridden_by_environment(self, prefix: str = "") -> "Connection":
        """This connection with the environment's endpoints, where it sets any.

        A job file names the endpoint as pods see it, so a laptop's AWS_ENDPOINT_URL must come first.
        """
        ambient = os.getenv(f"{prefix}AWS_ENDPOINT_URL_S3") or os.getenv(f"{prefix}AWS_ENDPOINT_URL")
        input = self.input and self.input.overridden_by_environment(INPUT_PREFIX)
        return replace(self, endpoint=ambient or self.endpoint, input=input)


def open_store(uri: str | os.PathLike[str], connection: Connection | None = None) -> Store:
    if not isinstance(uri, str | os.PathLike):
        raise CallError(f"Expected a folder's path or s3://bucket/prefix, got {described(uri)}.")
    try:
        uri = canonical_uri(check_uri(os.fspath(uri)))
    except ValueError as error:
        raise SpecError(f"{uri!r}: {error}") from None
    if uri.startswith(S3):
        from qdp.storage.s3 import S3Store
        from qdp.storage.s3_clients import input_client, shared_client

        connection = connection or Connection()
        place = connection.endpoint, connection.region
        if connection.identity == "own":
            return S3Store(uri, partial(shared_client, *place))
        is_anonymous = connection.identity == "anonymous"
        advice = _ANONYMOUS_ADVICE if is_anonymous else _INPUT_ADVICE
        return S3Store(uri, partial(input_client, *place, is_anonymous), advice)
    from qdp.storage.local import LocalStore

    return LocalStore(uri)
