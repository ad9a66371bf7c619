"""The commit protocol. It has no leases or locks: each document that counts is created only if it is absent.

Data goes under random keys, so writers never collide. A receipt picks one write of a shard, and the manifest
picks one set of receipts for the output. Any number of drivers and workers may race or die.
"""

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

from qdp.document import digest_of, sha256
from qdp.errors import OutputError, StoreError, abridge, printable
from qdp.format import keys, snapshots
from qdp.format.change import Change
from qdp.format.committed import MAX_DOCUMENT_BYTES, MAX_MANIFEST_BYTES, OR_REPLACE, Committed, R
from qdp.format.compose import Composer
from qdp.format.manifest import Reference, Root
from qdp.format.plan import AnyPlan, AnyReceipt, Contents, P
from qdp.storage.base import MissingError, Store, UnavailableError, crc64

_CREATE_TRIES = 6
_PARALLEL_READS = 16


def check_unclaimed(store: Store) -> None:
    """Refuse a place that holds anything that we did not write."""
    if os.path.isfile(store.uri):
        raise OutputError(f"{printable(store.uri)} is a file. An output is a new or empty folder.")
    for entry in store.entries():
        if not keys.is_ours(entry.key) and not keys.is_litter(entry.key):
            raise OutputError(
                f"{printable(store.uri)} holds files that are not part of an output, such as "
                f"{printable(entry.key)}. Choose a new or empty place."
            )


def create_or_adopt(store: Store, key: str, data: bytes) -> bytes:
    """Create `key` if it is absent, and return what it then holds, whoever wrote it."""
    for tries in range(_CREATE_TRIES):
        failure = None
        try:
            if store.create(key, data):
                return data
        except StoreError as error:  # The write may have landed and only its reply been lost.
            failure = error
        try:
            return store.read(key, MAX_DOCUMENT_BYTES)
        except MissingError:
            # With no failure, a rival's write was under way and may itself have failed.
            if failure and tries:
                raise failure from None
        time.sleep(0.05 * 2**tries)
    raise UnavailableError(f"{printable(store.locate(key))} can neither be created nor read.")


def stored_plan(store: Store, plan_id: str, kind: type[P]) -> P | None:
    key = keys.plan(plan_id)
    try:
        return cast(P, kind.from_json(store.read(key, MAX_DOCUMENT_BYTES), store.locate(key)))
    except MissingError:
        return None


def plan_to_repair(change: Change, kind: type[P]) -> P:
    """The plan that made the damaged shards, with a new id for the repair."""
    assert change.base
    store = change.base.store
    if not (plan := stored_plan(store, change.damaged_plan, kind)):
        place = printable(store.locate(keys.plan(change.damaged_plan)))
        raise OutputError(
            f"{place} is missing, and its shards cannot be made without it. Restore it, {OR_REPLACE}"
        )
    own_id = change.plan_id(digest_of(["repair", plan.id, sorted(change.damaged)])[:32])
    return cast(P, plan.model_copy(update={"id": own_id}))


def publish_plan(store: Store, plan: P) -> tuple[P, Reference]:
    """Store the plan or adopt the one there, and prove that the store honours "create if absent"."""
    key = keys.plan(plan.id)
    data = create_or_adopt(store, key, ours := plan.to_json())
    check_conditional(store, key, data)
    if data != ours:
        plan = cast(P, plan.adopting(data, store.locate(key)))
    return plan, Reference(path=key, sha256=sha256(data))


def check_conditional(store: Store, key: str, data: bytes) -> None:
    """Try to create `key` again, though it already holds `data`. A store that allows that cannot commit safely."""
    if store.create(key, data):
        raise StoreError(
            f"The store of {printable(store.uri)} ignores conditional writes (If-None-Match), so two writers "
            "could corrupt an output. Use AWS S3, a recent MinIO, or a folder."
        )


def publish_receipt(store: Store, plan_id: str, receipt: R) -> R:
    """Store the receipt, and return the one that counts: this one, unless another write of the shard came first."""
    key = keys.receipt(plan_id, receipt.shard)
    return receipt.from_json(create_or_adopt(store, key, receipt.to_json()), store.locate(key))


def stored_receipts(store: Store, plan: AnyPlan) -> dict[int, AnyReceipt]:
    present = {entry.key for entry in store.entries(keys.receipt_folder(plan.id))}
    wanted = (key for shard in range(plan.shard_count) if (key := keys.receipt(plan.id, shard)) in present)

    def read(key: str) -> AnyReceipt:
        return plan.receipt_type.from_json(store.read(key, MAX_DOCUMENT_BYTES), store.locate(key))

    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        return {receipt.shard: receipt for receipt in pool.map(read, wanted)}


def without_data(store: Store, plan_id: str, receipts: Mapping[int, AnyReceipt]) -> list[int]:
    """Shards whose files someone has deleted or cut short since their receipts were written."""
    sizes = {entry.key: entry.size for entry in store.entries(keys.data_folder(plan_id))}
    return [n for n, receipt in receipts.items() if any(sizes.get(f.path) != f.bytes for f in receipt.files)]


def withdraw_receipts(store: Store, plan_id: str, shards: list[int]) -> None:
    """Delete the shards' receipts, so that the shards are made again.

    A race is safe, because a manifest names data files and never receipts.
    """
    store.delete(keys.receipt(plan_id, shard) for shard in shards)


def commit(
    store: Store,
    change: Change,
    plan_id: str,
    contents: Contents,
    receipts: Sequence[AnyReceipt],
    **fields: Any,
) -> Committed:
    """Write the shard index and any other documents, and then the manifest with its `fields`.

    Returns the commit that won, which may be a rival driver's.
    """
    if lost := without_data(store, plan_id, {receipt.shard: receipt for receipt in receipts}):
        raise StoreError(
            f"The files of shards {abridge(map(str, lost))} are not in {printable(store.uri)}. Either they were "
            "deleted, or the workers do not share this folder."
        )
    manifest = Composer(change, plan_id, partial(create_or_adopt, store)).manifest(
        contents, receipts, **fields
    )
    data = manifest.to_json(indent=2)
    if base := change.base:
        _ensure_format_2(base)
        create_or_adopt(store, keys.snapshot(base.folder, base.number + 1), data)
        snapshots.leave_hint(store, base.folder, base.number + 1)
    else:
        if manifest.format_version > 1:
            # The snapshot counts only once manifest.json names its folder, so one key decides among all formats.
            folder = keys.snapshot_folder(sha256(data))
            create_or_adopt(store, keys.snapshot(folder, keys.FIRST_SNAPSHOT), data)
            data = _root(folder)
        create_or_adopt(store, keys.MANIFEST, data)
    if not (outcome := change.outcome(store)):
        raise _withdrawn(store)
    return outcome


def _ensure_format_2(base: Committed) -> None:
    """Move an output from format 1 to format 2, in which its manifest becomes snapshot 0.

    Rival drivers all write the same bytes, so they need not agree on which of them does it.
    """
    store = base.store
    try:
        root = store.read(keys.MANIFEST, MAX_MANIFEST_BYTES)
    except MissingError:
        raise _withdrawn(store) from None
    if snapshots.folder_in(store, root) == base.folder:
        return
    if keys.snapshot_folder(sha256(root)) != base.folder:
        raise _withdrawn(store)
    create_or_adopt(store, keys.snapshot(base.folder, 0), root)
    store.put(keys.MANIFEST, memoryview(data := _root(base.folder)), crc64(data))


def _root(folder: str) -> bytes:
    return Root(format_version=2, snapshots=folder).to_json(indent=2)


def _withdrawn(store: Store) -> StoreError:
    return StoreError(f"{printable(store.uri)} was deleted while this job ran. Run the job again.")
