"""Checking that a store can do what a job will ask of it.

The trial files are named like an output's own, so a sweep deletes any that are left behind.
"""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator

from qdp.errors import StoreError, printable
from qdp.format import keys
from qdp.format.change import CREATE, Change
from qdp.format.commit import check_conditional, create_or_adopt
from qdp.format.writer import MIN_PART, FileWriter
from qdp.spec.uri import S3
from qdp.storage.base import DeniedError, Store, UnavailableError, crc64

log = logging.getLogger(__name__)


@contextlib.contextmanager
def scratch_key(store: Store, strict: bool = False, change: Change = CREATE) -> Iterator[str]:
    """Yield a key for a trial file, and delete the file afterwards.

    If the store denies the delete, that is only a warning unless `strict`, since a job can still commit there.
    """
    plan_id = change.plan_id(secrets.token_hex(16))
    key, is_new = keys.new_data_stem(plan_id, 0) + ".parquet", not os.path.exists(store.uri)
    try:
        yield key
    except BaseException:
        with contextlib.suppress(StoreError):
            store.delete([key, key + keys.UPLOADING])
        raise
    else:
        try:
            store.delete([key])
        except DeniedError as error:
            if strict:
                raise
            log.warning("Nothing can be deleted, so the files of failed attempts will stay: %s", error)
    finally:
        if is_new and not store.uri.startswith(S3):
            with contextlib.suppress(OSError):
                os.rmdir(store.uri)


def check_commits(store: Store, key: str) -> None:
    """Check what the commit protocol needs: that a key is created only once, and can then be listed and read."""
    check_conditional(store, key, create_or_adopt(store, key, data := secrets.token_bytes(16)))
    if store.uri.startswith(S3):  # Any file system lists its files and reads ranges of them.
        _check_holds(store, key, memoryview(data))


def check_multipart(store: Store, key: str, size: int = MIN_PART + 1, buffers: int = 1) -> None:
    """Write `buffers` of `size` bytes as a worker writes a shard: in parts, with the first sent last."""
    data = memoryview(bytearray(os.urandom(1 << 16) * (1 + (size >> 16))))[:size]
    with FileWriter(store, key) as writer:
        for _ in range(buffers):
            writer.write(data)
        writer.finish(data[:1])
    _check_holds(store, key, data[:16], size * buffers + 1)


def check_cleanup(store: Store, key: str) -> None:
    """Check that unfinished uploads can be aborted, which a sweep needs to free a killed worker's parts."""
    upload = store.begin(key)
    try:
        store.abort_uploads(key)
    finally:
        upload.abort()


def refuses_wrong_checksums(store: Store, key: str) -> bool:
    try:
        store.put(key, memoryview(data := bytearray(b"qdp")), crc64(bytes(data)) ^ 1)
    except (UnavailableError, DeniedError):
        raise
    except StoreError:
        return True
    return False


def _check_holds(store: Store, key: str, start: memoryview, size: int | None = None) -> None:
    listed = [entry for entry in store.entries(key.rpartition("/")[0]) if entry.key == key]
    read = memoryview(bytearray(len(start) - 1))
    if listed:
        store.read_into(key, 1, read, listed[0].version)
    if not listed or listed[0].size != (size or len(start)) or read != start[1:]:
        raise StoreError(
            f"The store of {printable(store.uri)} does not list or give back what was just written to it."
        )
