"""An S3 prefix as a store."""

import base64
import contextlib
import io
import itertools
import os
import re
import ssl
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import urllib3
from botocore import exceptions

from qdp.errors import StoreError, printable
from qdp.spec.uri import S3
from qdp.storage.base import ChangedError, DeniedError, Entry, MissingError, UnavailableError, Upload, crc64
from qdp.storage.s3_parts import EqualParts

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef

_READ_TRIES = 3
_IF_DENIED = "Check the credentials and their rights."
_FULL = "The store's disk is full. Free some space, and run the job again to resume."
#: In OpenSSL's name for an error, these show that the two sides cannot agree, and not that a connection broke.
_TLS_MISMATCH = re.compile(
    "CERTIFICATE|UNKNOWN_CA|PROTOCOL|VERSION|CIPHER|HANDSHAKE_FAILURE|UNRECOGNIZED_NAME"
)
_EXPIRED = ("ExpiredToken", "TokenRefreshRequired", "InvalidTokenId")
_BROKEN_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)
_COPY_SIZE = 1 << 20


class S3Store:
    part_size = 128 << 20

    def __init__(self, uri: str, connect: Callable[[], "S3Client"], if_denied: str = _IF_DENIED) -> None:
        self.uri, self._connect, self._if_denied = uri, connect, if_denied
        self._held: tuple[int, S3Client] | None = os.getpid(), connect()
        self._bucket, _, prefix = uri.removeprefix(S3).partition("/")
        self._prefix = f"{prefix}/" if prefix else ""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_held": None}

    @property
    def _client(self) -> "S3Client":
        """The S3 client. A new one is made in another process, which has its own connections and credentials."""
        if not self._held or self._held[0] != os.getpid():
            self._held = os.getpid(), self._connect()
        return self._held[1]

    def locate(self, key: str) -> str:
        return f"{self.uri}/{key}"

    def entries(self, folder: str = "") -> Iterator[Entry]:
        prefix = self._prefix + (f"{folder}/" if folder else "")
        with self._named(folder):
            for page in self._pages(prefix):
                for item in page.get("Contents", ()):
                    if not item["Key"].endswith("/"):  # Consoles make such objects to stand for folders.
                        yield Entry(
                            item["Key"].removeprefix(self._prefix), item["Size"], item["ETag"].strip('"')
                        )

    def stat(self, key: str) -> Entry | None:
        try:
            with self._finding(key):
                head = self._client.head_object(**self._at(key))
        except MissingError:
            return None
        return Entry(key, head["ContentLength"], head["ETag"].strip('"'))

    def read(self, key: str, limit: int) -> bytes:
        with self._finding(key), contextlib.closing(self._client.get_object(**self._at(key))["Body"]) as body:
            data = bytearray()
            while len(data) < limit and (piece := body.read(min(_COPY_SIZE, limit - len(data)))):
                data += piece
            return bytes(data)

    def read_into(self, key: str, offset: int, buffer: memoryview, version: str | None = None) -> None:
        request: dict[str, Any] = self._at(key) | ({"IfMatch": f'"{version}"'} if version else {})
        done, end = 0, offset + len(buffer) - 1
        with self._named(key):
            for tries in itertools.count(1):
                reply = self._client.get_object(**request, Range=f"bytes={offset + done}-{end}")
                # The client retries requests, but not a body that breaks off.
                try:
                    with contextlib.closing(reply["Body"]) as body:
                        if reply["ContentLength"] != len(buffer) - done:
                            raise self._changed(key)
                        while piece := body.read(_COPY_SIZE):
                            buffer[done : done + len(piece)] = piece
                            done += len(piece)
                    return
                except _BROKEN_CONNECTION:
                    if tries == _READ_TRIES:
                        raise

    def put(self, key: str, data: memoryview, crc: int) -> None:
        with self._named(key):
            self._client.put_object(**self._at(key), **_payload(data, crc))

    def create(self, key: str, data: bytes) -> bool:
        with self._named(key):
            try:
                self._client.put_object(
                    **self._at(key), **_payload(memoryview(data), crc64(data)), IfNoneMatch="*"
                )
            except exceptions.ClientError as error:
                if _status(error) in (409, 412):
                    return False
                raise
        return True

    def begin(self, key: str) -> Upload:
        return _Multipart(self, key)

    def abort_uploads(self, key: str) -> None:
        place = self._at(key)
        with self._named(key):
            listing = self._client.list_multipart_uploads(Bucket=self._bucket, Prefix=place["Key"])
        for upload in listing.get("Uploads", ()):
            if upload["Key"] == place["Key"]:
                with contextlib.suppress(MissingError), self._named(key):
                    self._client.abort_multipart_upload(**place, UploadId=upload["UploadId"])

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._named(key):
                self._client.delete_object(**self._at(key))

    def free_space(self) -> None:
        return None

    def _pages(self, prefix: str) -> Iterator[Any]:
        return iter(
            self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
        )

    def _at(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _changed(self, key: str) -> ChangedError:
        return ChangedError(f"{printable(self.locate(key))} has changed or was cut short.")

    @contextlib.contextmanager
    def _finding(self, key: str) -> Iterator[None]:
        """As `_named`, but a denial becomes a MissingError if a listing shows that the key does not exist.

        AWS answers 403 for a missing key, unless the caller may list it.
        """
        try:
            with self._named(key):
                yield
        except DeniedError:
            with contextlib.suppress(DeniedError), self._named(key):
                first = self._client.list_objects_v2(
                    Bucket=self._bucket, Prefix=self._prefix + key, MaxKeys=1
                )
                if [item["Key"] for item in first.get("Contents", ())] != [self._prefix + key]:
                    raise MissingError(f"{printable(self.locate(key))}: no such object.") from None
            raise

    @contextlib.contextmanager
    def _named(self, key: str) -> Iterator[None]:
        place, endpoint = printable(self.locate(key)), self._client.meta.endpoint_url
        try:
            yield
        except exceptions.ClientError as error:
            code, said = (str(error.response.get("Error", {}).get(part, "")) for part in ("Code", "Message"))
            if code == "NoSuchBucket":
                raise StoreError(f"{place}: there is no bucket {self._bucket!r} at {endpoint}.") from None
            if _status(error) == 404:
                raise MissingError(f"{place}: no such object.") from None
            if _status(error) in (412, 416):
                raise self._changed(key) from None
            answer = f"{place}: {endpoint} answered {printable(f'{code} ({said:.200})')}."
            if code in _EXPIRED:
                raise StoreError(
                    f"{answer} The credentials have expired. Renew them, and run the job again to resume."
                ) from None
            if _status(error) in (408, 409, 429, 500, 502, 503, 504) or code in (
                "RequestTimeout",
                "IncompleteBody",
            ):
                raise UnavailableError(answer) from None
            if _status(error) in (401, 403):
                raise DeniedError(f"{answer} {self._if_denied}") from None
            raise StoreError(f"{answer} {_FULL}" if _status(error) == 507 else answer) from None
        except exceptions.NoCredentialsError:
            raise StoreError(
                f"{place}: no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            ) from None
        except (exceptions.BotoCoreError, urllib3.exceptions.HTTPError) as error:
            passing = isinstance(error, _BROKEN_CONNECTION) and not _is_tls_mismatch(error)
            raise (UnavailableError if passing else StoreError)(
                f"{place}: the request to {endpoint} failed: {printable(str(error)):.300}"
            ) from None


class _Multipart:
    def __init__(self, store: S3Store, key: str) -> None:
        self._store, self._key, self._client = store, key, store._client
        self._parts: list[CompletedPartTypeDef] = []
        self._cutter = EqualParts(self._send_part)
        with store._named(key):
            upload = self._client.create_multipart_upload(
                **store._at(key), ChecksumAlgorithm="CRC64NVME", ChecksumType="FULL_OBJECT"
            )
        self._at: dict[str, Any] = store._at(key) | {"UploadId": upload["UploadId"]}

    def send(self, offset: int, data: memoryview) -> None:
        self._cutter.add(offset, data)

    def _send_part(self, number: int, data: memoryview) -> None:
        with self._store._named(self._key):
            reply = self._client.upload_part(
                **self._at, PartNumber=number, **_payload(data, crc := crc64(data))
            )
        self._parts.append({"PartNumber": number, "ETag": reply["ETag"], "ChecksumCRC64NVME": _header(crc)})

    def complete(self, size: int, crc: int) -> None:
        self._cutter.finish()
        try:
            with self._store._named(self._key):
                self._client.complete_multipart_upload(
                    **self._at,
                    MultipartUpload={"Parts": sorted(self._parts, key=lambda part: part["PartNumber"])},
                    ChecksumCRC64NVME=_header(crc),
                    ChecksumType="FULL_OBJECT",
                )
        except MissingError:
            # The reply to a first try was lost, and the second found the upload already over.
            entry = self._store.stat(self._key)
            if not entry or entry.size != size:
                raise

    def abort(self) -> None:
        with contextlib.suppress(StoreError), self._store._named(self._key):
            self._client.abort_multipart_upload(**self._at)


class _Body(io.RawIOBase):
    """A request body that hands the socket slices of a buffer, where BytesIO would copy it twice."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._data))[whence]
        return self._position

    def read(self, size: int = -1) -> memoryview:
        piece = self._data[self._position : None if size < 0 else self._position + size]
        self._position += len(piece)
        return piece


def _payload(data: memoryview, crc: int) -> dict[str, Any]:
    # Below a MiB the copy costs less than the `Expect: 100-continue` round trip that a file body brings.
    body = _Body(data) if len(data) > _COPY_SIZE else bytes(data)
    return {"Body": body, "ContentLength": len(data), "ChecksumCRC64NVME": _header(crc)}


def _header(crc: int) -> str:
    return base64.b64encode(crc.to_bytes(8)).decode()


def _status(error: exceptions.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _is_tls_mismatch(error: object) -> bool:
    """Whether the error means that the two sides cannot agree on TLS, so that a retry would not help.

    botocore and urllib3 each wrap the error below them, and call any trouble under TLS an SSLError.
    """
    if isinstance(error, exceptions.SSLError):
        return _is_tls_mismatch(error.kwargs.get("error"))
    if isinstance(error, urllib3.exceptions.SSLError):
        # A file of certificates that cannot be read, or a name that the certificate lacks.
        own = (FileNotFoundError, PermissionError, ValueError)
        return any(isinstance(cause, own) or _is_tls_mismatch(cause) for cause in error.args)
    return isinstance(error, ssl.SSLError) and bool(
        _TLS_MISMATCH.search(getattr(error, "reason", None) or "")
    )
