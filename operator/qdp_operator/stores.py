"""Opening a job's stores with the job's own Secrets, and bounds on how much the operator reads of them."""

import hashlib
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
from qdp_operator.objects import JobObjects, ObstacleError
from qdp_operator.settings import Settings
from qdp_operator.status import Reason

#: A listing of more pages than this, of 1,000 objects each, is not held in memory.
MAX_PAGES = 10
#: The most pages of a listing that is only digested, one page at a time.
MAX_DIGESTED_PAGES = 1000


class TooMuchError(Exception):
    """An answer would take more reading than the operator allows itself, so it is left to the driver."""


class BoundedStore(S3Store):
    _most_pages: int | None = None
    _document_bytes = 0

    def read(self, key: str, limit: int) -> bytes:
        """Read an object, or raise a TooMuchError.

        Plans, indexes and lists of files grow with an output, so together they may take only the bytes that
        one reply may.
        """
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


_Opener: TypeAlias = Callable[[str], BoundedStore]


class JobStores:
    """Opens a job's stores, after checking their endpoints, Secrets and certificate authorities."""

    def __init__(self, kube: Kube, settings: Settings, namespace: str, spec: AnySpec) -> None:
        self._settings, self._namespace, self._spec = settings, namespace, spec
        self.objects = JobObjects(kube, namespace)
        self._keys_used: set[str | None] = set()

    def of_job(self) -> _Opener | None:
        """Return a function that opens a URI in the job's own store, or None if the job names no Secret."""
        storage = self._spec.storage
        return self._opener(storage, storage) if storage.secret_name else None

    def of_input(self) -> _Opener | None:
        """Return a function that opens a URI in the input's own store, or None if the input has none."""
        storage = input_storage(self._spec)
        if not storage:
            return None
        has_own_identity = storage.anonymous or storage.secret_name
        return self._opener(storage, storage if has_own_identity else self._spec.storage)

    def without_keys(self, error: Exception) -> str:
        """Return an error's message with the keys hidden, since a store's error may quote the request.

        Only whole words are hidden, as a key may be as plain as `minio`.
        """
        message = str(error)
        for value in filter(None, self._keys_used):
            message = re.sub(rf"(?<![\w.-])(?<!//){re.escape(value)}(?![\w-])", "[hidden]", message)
        return message

    def _opener(self, storage: Storage, identity: Storage) -> _Opener:
        """Return a function that opens URIs in `storage`, with the Secret that `identity` names."""
        settings = self._settings
        if not settings.allows(storage.endpoint, self._namespace):
            message = (
                f"The operator may not read {storage.endpoint}. An administrator can allow it, with the chart's "
                "storage.allowedEndpoints or with --allow-endpoint."
            )
            raise ObstacleError(Reason.ENDPOINT_NOT_ALLOWED, message)
        keys, authority = self.objects.keys(identity), self.objects.authority(storage.ca_config_map)
        self._keys_used.update(keys or ())
        client = guarded_client(
            storage.endpoint, storage.region, keys, settings.store_seconds, authority, settings.use_proxy
        )
        return lambda uri: BoundedStore(canonical_uri(uri), lambda: client)
