"""Deleting the files of ours that no snapshot names, and that none can come to name.

A plan can commit only as the snapshot that it was made for. So once that snapshot exists, the plans for it are dead,
and only then may they be swept. A later snapshot names no more of their files than that one did.
"""

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from qdp.errors import OutputError
from qdp.format import keys
from qdp.format.committed import Committed, LostError
from qdp.format.damage import noted_repair
from qdp.format.manifest import Reference
from qdp.format.reports import Heartbeat
from qdp.storage.base import Entry, MissingError, Store

_PARALLEL_READS = 16
#: A job may be appending while its output is cleaned, so its heartbeat or mark stays for this long.
_RUN_LIFE = timedelta(days=1)


def sweep(output: Committed, keep_snapshots: int | None = None) -> tuple[int, int]:
    """Delete the output's leftover files, and return how many files and bytes were deleted.

    If `keep_snapshots` is given, the files of all but that many of the newest snapshots are deleted too.
    """
    store, named = output.store, _named_by(output)
    if noted_repair(output):
        named.add(keys.damage(output.folder))
    entries = list(store.entries())
    kept = range(output.number)[::-1][: None if keep_snapshots is None else keep_snapshots - 1]
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        for earlier in filter(None, pool.map(output.at, kept)):
            with contextlib.suppress(LostError):  # It has been freed already.
                _add_named(named, earlier)
    named |= {entry.key for entry in entries if _is_of_live_run(store, entry.key)}
    return _delete(output, entries, named)


def sweep_after_commit(output: Committed) -> None:
    """Delete the leftovers of the plans that this commit has ended.

    No other plan is looked at, so the cost grows with the change and not with the output.
    """
    if output.manifest.change in (None, "create"):
        _delete(
            output,
            [e for e in output.store.entries() if e.key != keys.damage(output.folder)],
            _named_by(output),
        )
        return
    # Whatever a snapshot names in those plans' folders is in the last part of its index.
    named = {part.path for part in output.manifest.indexes[:-1]}
    _add_named(named, output)
    _delete(output, output.store.entries(keys.plans_for(output.folder, output.number)), named)


def _named_by(output: Committed) -> set[str]:
    output.index()  # Nothing is deleted on the word of an index that does not add up.
    _add_named(named := {keys.MANIFEST, keys.hint(output.folder)}, output)
    return named


def _add_named(named: set[str], output: Committed) -> None:
    """Add to `named` the files that a snapshot names.

    Snapshots share the parts of their indexes, so a part that is already in `named` is not read again.
    """
    manifest = output.manifest
    for part in (part for part in manifest.indexes[::-1] if part.path not in named):
        for receipt in output.receipts_in(part):
            plan_id = keys.plan_of(receipt.files[0].path)
            named |= {keys.plan(plan_id), keys.receipt(plan_id, receipt.shard)}
            named |= {file.path for file in receipt.files}
        named.add(part.path)
    documents: list[Reference | None] = [manifest.plan, manifest.circuit_file, *(manifest.input_lists or ())]
    named |= {document.path for document in documents if document}


def _is_of_live_run(store: Store, key: str) -> bool:
    if key.startswith(keys.RUNS) and keys.is_ours(key):
        with contextlib.suppress(MissingError, OutputError):
            return datetime.now(UTC) - Heartbeat.from_json(store.read(key, 1 << 20), key).time < _RUN_LIFE
    return False


def _is_dead(output: Committed, key: str) -> bool:
    """Whether the file may be deleted if `output` does not name it, because no later snapshot can name it."""
    if (number := keys.written_for(output.folder, key)) is None:
        return keys.is_ours(key)
    # A snapshot's document is never deleted, or a late writer could take its number.
    return number <= output.number and key != keys.snapshot(output.folder, number)


def _delete(output: Committed, entries: Iterable[Entry], named: set[str]) -> tuple[int, int]:
    store = output.store
    leftovers = [entry for entry in entries if entry.key not in named and _is_dead(output, entry.key)]
    # Indexes go first, so that a snapshot either opens whole or not at all.
    store.delete(entry.key for entry in leftovers if keys.is_index(entry.key))
    for entry in leftovers:
        if entry.key.endswith(keys.UPLOADING):
            store.abort_uploads(entry.key.removesuffix(keys.UPLOADING))
    store.delete(entry.key for entry in leftovers if not keys.is_index(entry.key))
    return len(leftovers), sum(entry.size for entry in leftovers)
