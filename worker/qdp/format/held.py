"""The input files whose rows an output holds, and which files of a listing are new to it."""

from collections.abc import Iterable

from qdp.document import Count, Document
from qdp.errors import OutputError, abridge, printable
from qdp.format.committed import OR_REPLACE, Committed
from qdp.format.plan import Plan
from qdp.storage.base import Entry, checksum_of
from qdp.storage.listing import Listing


class HeldFile(Document):
    """A line of an input list. Of two lines with one path, the later counts."""

    path: str
    """Relative to the input's folder."""
    bytes: Count
    version: str
    """Its ETag, or its modification time and size."""
    checksum: str | None = None
    """Of a local file, which may be written again with the same bytes."""
    rows: Count
    """Those that passed the filters."""


def files_of(plan: Plan, without_rows: Iterable[Entry] = ()) -> list[HeldFile]:
    files = [(file.entry, file.rows) for file in plan.files] + [(entry, 0) for entry in without_rows]
    checksums = plan.checksums or {}
    return [
        HeldFile(path=path, bytes=size, version=version, checksum=checksums.get(path), rows=rows)
        for (path, size, version), rows in files
    ]


def held_files(output: Committed) -> list[HeldFile]:
    """The input files whose rows the output holds. Until the first append, only its plan records them."""
    if not output.manifest.input_lists:
        return files_of(plan) if (plan := output.plan()) else []
    return [file for part in output.manifest.input_lists for file in output.lines(part, HeldFile)]


def new_files(output: Committed, listing: Listing) -> list[Entry]:
    """The files of the listing that an append should read.

    A file that has changed since it gave the output rows is an OutputError. A file that has gone is ignored.
    """
    if listing.digest == output.manifest.inputs_digest:
        return []
    held = {file.path: file for file in held_files(output)}
    others = [entry for entry in listing.files if not _is_same(held.get(entry.key), entry, listing)]
    if changed := [entry.key for entry in others if entry.key in held and held[entry.key].rows]:
        raise OutputError(
            printable(f"{output.store.uri} was made from {abridge(changed)}, modified since. ")
            + f"New rows go in new files. Restore what was there, {OR_REPLACE} "
            + "A replace would also drop the rows of any file that has been deleted."
        )
    return others


def _is_same(file: HeldFile | None, entry: Entry, listing: Listing) -> bool:
    if not file or file.bytes != entry.size:
        return False
    return file.version == entry.version or bool(
        file.checksum and file.checksum == checksum_of(listing.store, *entry)
    )
