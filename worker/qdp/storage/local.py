"""A folder as a store. What it reports as written has been through fsync."""

import contextlib
import errno
import fcntl
import mmap
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from qdp.errors import StoreError, printable
from qdp.storage.base import ChangedError, Entry, MissingError, Upload

#: What a file's name ends in while it is being written.
UNFINISHED = r"\.[0-9a-f]{16}\.tmp"
_LEAST_DIRECT_WRITE = 1 << 20


class LocalStore:
    # A write is small enough that its states are still in the processor's cache when they are checksummed.
    part_size = 16 << 20

    def __init__(self, uri: str) -> None:
        self.uri = uri

    def locate(self, key: str) -> str:
        return os.path.join(self.uri, key)

    def entries(self, folder: str = "") -> Iterator[Entry]:
        return self._walk(folder, frozenset())

    def _walk(self, folder: str, above: frozenset[tuple[int, int]]) -> Iterator[Entry]:
        try:
            with _named(self.locate(folder)):
                here, names = os.stat(self.locate(folder)), os.listdir(self.locate(folder))
        except MissingError:
            return
        if (identity := (here.st_dev, here.st_ino)) in above:  # A link that leads back up.
            return
        for name in names:
            key = f"{folder}/{name}" if folder else name
            if name == "lost+found":  # At the top of a volume, and only root may read it.
                continue
            if entry := self.stat(key):
                yield entry
            elif os.path.isdir(self.locate(key)):
                yield from self._walk(key, above | {identity})
            elif os.path.lexists(self.locate(key)):  # A broken link must not pass for nothing at all.
                yield Entry(key, 0, "unreadable")

    def stat(self, key: str) -> Entry | None:
        try:
            with _named(self.locate(key)):
                status = os.stat(self.locate(key))
        except MissingError:
            return None
        return Entry(key, status.st_size, _version(status)) if stat.S_ISREG(status.st_mode) else None

    def read(self, key: str, limit: int) -> bytes:
        with _named(self.locate(key)), open(self.locate(key), "rb") as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size))

    def read_into(self, key: str, offset: int, buffer: memoryview, version: str | None = None) -> None:
        path = self.locate(key)
        # This uses no file object, which would cost a shuffling loader more than its reads do.
        with _named(path):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                while buffer and (count := os.preadv(descriptor, [buffer], offset)):
                    buffer, offset = buffer[count:], offset + count
                # The version is checked after the read, so that a write during the read is noticed too.
                if buffer or (version is not None and version != _version(os.fstat(descriptor))):
                    raise ChangedError(f"{printable(path)} has changed or was cut short.")
            finally:
                os.close(descriptor)

    def put(self, key: str, data: memoryview, crc: int) -> None:
        with _Draft(self.locate(key)) as draft:
            draft.send(0, data)
            draft.complete(len(data), crc)

    def create(self, key: str, data: bytes) -> bool:
        with _Draft(self.locate(key)) as draft:
            draft.send(0, memoryview(data))
            return draft.link()

    def begin(self, key: str) -> Upload:
        return _Draft(self.locate(key))

    def abort_uploads(self, key: str) -> None:
        """Do nothing, since unfinished files show in a listing and are deleted like any other."""

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            path = self.locate(key)
            with contextlib.suppress(MissingError), _named(path):
                os.unlink(path)
            with contextlib.suppress(OSError):
                for folder in Path(key).parents[:-1]:
                    os.rmdir(self.locate(str(folder)))

    def free_space(self) -> int:
        path = Path(self.uri)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


class _Draft:
    """A file that is written under a temporary name, and takes its real name only when it is whole."""

    def __init__(self, path: str) -> None:
        self._path, self._draft = path, f"{path}.{secrets.token_hex(8)}.tmp"
        with _named(path):
            while True:
                _make_folder(os.path.dirname(path))
                # Another thread may remove the folder, as empty, between these two calls.
                with contextlib.suppress(FileNotFoundError):
                    self._file = open(self._draft, "xb", buffering=0)  # noqa: SIM115
                    return

    def __enter__(self) -> "_Draft":
        return self

    def __exit__(self, *exception: object) -> None:
        self.abort()

    def send(self, offset: int, data: memoryview) -> None:
        with _named(self._path):
            if len(data) >= _LEAST_DIRECT_WRITE:
                start, stop = -offset % mmap.PAGESIZE, len(data) - (offset + len(data)) % mmap.PAGESIZE
                self._write(offset, data[:start])
                start += _write_directly(self._file.fileno(), offset + start, data[start:stop])
                offset, data = offset + start, data[start:]
            self._write(offset, data)

    def complete(self, size: int, crc: int) -> None:
        with _named(self._path):
            self._close_durably()
            os.replace(self._draft, self._path)
            _sync_folder(os.path.dirname(self._path))

    def link(self) -> bool:
        with _named(self._path):
            self._close_durably()
            try:
                os.link(self._draft, self._path)
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                    raise
                raise StoreError(
                    f"{printable(self._path)}: this file system has no hard links, which a safe commit needs. "
                    "Write to another disk, or to S3."
                ) from None
            _sync_folder(os.path.dirname(self._path))
            return True

    def abort(self) -> None:
        self._file.close()
        with contextlib.suppress(OSError):
            os.unlink(self._draft)

    def _write(self, offset: int, data: memoryview) -> None:
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]

    def _close_durably(self) -> None:
        os.fsync(self._file.fileno())
        self._file.close()


def _write_directly(descriptor: int, offset: int, pages: memoryview) -> int:
    """Write past the page cache, and return the number of bytes written.

    Copying into the cache costs more CPU than making the states does. Nothing is written if the file system
    or the buffer's alignment does not allow it. The caller writes the rest in the usual way, and so meets any
    real fault again.
    """
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | getattr(os, "O_DIRECT", 0))
        return os.pwrite(descriptor, pages, offset)
    except OSError:
        return 0
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)


def _version(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_size}"


def _make_folder(path: str) -> None:
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path))
        try:
            os.mkdir(path)
        except FileExistsError:
            if not os.path.isdir(path):
                raise
        _sync_folder(os.path.dirname(path))


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _named(path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise MissingError(f"{printable(path)}: no such file.") from None
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = " The disk is full. Free some space, and run the job again to resume." if full else ""
        raise StoreError(f"{printable(path)}: {error.strerror}.{advice}") from None
