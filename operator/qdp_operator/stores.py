"""Opening a job's stores with the job's own Secrets, and bounds on how much the operator reads of them."""

import base64
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from qdp.format.committed import MAX_DOCUMENT_BYTES
from qdp.spec.job_file import AnySpec
from qdp.spec.storage import Storage
from qdp.spec.uri import canonical_uri
from qdp.storage.guarded import MAX_REPLY_BYTES
from qdp.storage.s3 import S3Store
from qdp.storage.s3_clients import guarded_client
from qdp_operator.kinds import input_storage
from qdp_operator.kube import Kube
from qdp_operator.names import STORAGE_LABEL
from qdp_operator.settings import Settings
from qdp_operator.status import Reason

#: A listing of more pages than this, of 1,000 objects each, is not held in memory.
MAX_PAGES = 10
#: A listing that is only digested, a page at a time, may have this many.
MAX_DIGESTED_PAGES = 1000
SECRET_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class ObstacleError(Exception):
    """Its arguments are a reason and a message."""


class TooMuchError(Exception):
    """The question must be left to the driver."""


class BoundedStore(S3Store):
    _most_pages: int | None = None
    _document_bytes = 0

    def read(self, key: str, limit: int) -> bytes:
        """Plans, indexes and lists of files grow with an output, so together they get the bytes of one reply."""
        if limit == MAX_DOCUMENT_BYTES and (entry := self.stat(key)):
            self._document_bytes += entry.size
            if self._document_bytes > MAX_REPLY_BYTES:
                raise TooMuchError
        return super().read(key, limit)

    def digest_of_listing(self) -> str:
        digest, self._most_pages = hashlib.sha256(), MAX_DIGESTED_PAGES
        for entry in self.entries():
            digest.update(json.dumps(entry).encode())
        return digest.hexdigest()

    def _pages(self, prefix: str) -> Iterator[Any]:
        for count, page in enumerate(super()._pages(prefix)):
            if count == (self._most_pages or MAX_PAGES):
                raise TooMuchError
            yield page


_Keys: TypeAlias = tuple[str, str, str | None]
_Opener: TypeAlias = Callable[[str], BoundedStore]


class JobStores:
    """Opens a job's stores, after checking their endpoints and Secrets."""

    def __init__(self, kube: Kube, settings: Settings, namespace: str, spec: AnySpec) -> None:
        self._kube, self._settings, self._namespace, self._spec = kube, settings, namespace, spec
        self._secrets: dict[str, _Keys] = {}
        self._openers: dict[tuple[object, ...], _Opener] = {}

    def of_job(self) -> _Opener | None:
        """None if the job names no Secret."""
        storage = self._spec.storage
        return self._opener(storage, storage.secret_name) if storage.secret_name else None

    def of_input(self) -> _Opener | None:
        """For an input that has a store of its own."""
        storage = input_storage(self._spec)
        if not storage:
            return None
        return self._opener(
            storage, None if storage.anonymous else storage.secret_name or self._spec.storage.secret_name
        )

    def without_keys(self, error: Exception) -> str:
        """A store's error may quote the request. Whole words only, as a key may be as plain as `minio`."""
        message = str(error)
        for value in filter(None, itertools.chain(*self._secrets.values())):
            message = re.sub(rf"(?<![\w.-])(?<!//){re.escape(value)}(?![\w-])", "[hidden]", message)
        return message

    def _opener(self, storage: Storage, secret_name: str | None) -> _Opener:
        if not self._settings.allows(storage.endpoint):
            message = (
                f"The operator may not read {storage.endpoint}. An administrator can allow it, with the chart's "
                "storage.allowedEndpoints or with --allow-endpoint."
            )
            raise ObstacleError(Reason.ENDPOINT_NOT_ALLOWED, message)
        if secret_name and secret_name not in self._secrets:
            self._secrets[secret_name] = self._read_secret(self._namespace, secret_name)
        secret = self._secrets[secret_name] if secret_name else None
        if (key := (storage.endpoint, storage.region, secret_name)) not in self._openers:
            client = guarded_client(storage.endpoint, storage.region, secret, self._settings.store_seconds)
            self._openers[key] = lambda uri: BoundedStore(canonical_uri(uri), lambda: client)
        return self._openers[key]

    def _read_secret(self, namespace: str, name: str) -> _Keys:
        secret = self._kube.secret(namespace, name)
        if not secret:
            raise ObstacleError(
                Reason.SECRET_MISSING, f"Waiting for the Secret {name!r} in the namespace {namespace!r}."
            )
        if secret["metadata"].get("labels", {}).get(STORAGE_LABEL) != "true":
            command = f"kubectl -n {namespace} label secret {name} {STORAGE_LABEL}=true"
            message = f"The Secret is not marked for jobs to use: {command}"
            raise ObstacleError(Reason.SECRET_NOT_LABELLED, message)
        values = [
            base64.b64decode(secret.get("data", {}).get(key, "")).decode("latin-1") for key in SECRET_KEYS
        ]
        for key, value in zip(SECRET_KEYS, values, strict=True):
            if not value and key != SECRET_KEYS[-1]:
                raise ObstacleError(Reason.SECRET_INVALID, f"The Secret {name!r} has no {key}.")
            if not re.fullmatch("[ -~]*", value):
                message = (
                    f"{key} in the Secret {name!r} has a newline or another character that a key cannot have."
                )
                raise ObstacleError(Reason.SECRET_INVALID, message)
        return values[0], values[1], values[2] or None
