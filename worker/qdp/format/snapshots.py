"""Finding the newest snapshot of an output in format 2, in a few requests however many there are."""

import contextlib

from pydantic import ValidationError

from qdp.document import Document
from qdp.errors import StoreError
from qdp.format import keys
from qdp.format.manifest import Root
from qdp.storage.base import MissingError, Store, crc64


class _Version(Document):
    format_version: int


def folder_in(store: Store, root: bytes) -> str | None:
    """The folder of snapshots that `root`, the bytes of `manifest.json`, names. None if `root` is a manifest."""
    try:
        if _Version.model_validate_json(root).format_version != 2:
            return None
    except ValidationError:
        return None  # Reading it as a manifest says what is wrong.
    return Root.from_json(root, store.locate(keys.MANIFEST)).snapshots


def newest_number(store: Store, folder: str) -> int:
    """The number of the newest snapshot.

    The numbers have no gaps, so the search starts from the hint, and doubles and then halves its step.
    """
    number, step = keys.FIRST_SNAPSHOT, 1
    with contextlib.suppress(MissingError, ValueError):
        number = max(number, int(store.read(keys.hint(folder), 10)))
    while store.stat(keys.snapshot(folder, number + step)):
        number, step = number + step, 2 * step
    while step := step // 2:
        number += step if store.stat(keys.snapshot(folder, number + step)) else 0
    return number


def leave_hint(store: Store, folder: str, number: int) -> None:
    """Record the number of the newest snapshot, as a hint for `newest_number`.

    The hint only saves readers some requests, so it may be lost, or be overwritten by an older one.
    """
    with contextlib.suppress(StoreError):
        store.put(keys.hint(folder), memoryview(data := f"{number}\n".encode()), crc64(data))
