"""The commit protocol. It has no leases or locks: all that counts is created once, if absent.

Data goes under random keys, so writers never collide. A receipt picks one write of a shard, and the
manifest picks one set of receipts for the output. Any number of drivers and workers may race or die.
"""

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from qdp.document import sha256
from qdp.errors import InputError, OutputError, StoreError, abridge, printable
from qdp.format import keys
from qdp.format.committed import MAX_DOCUMENT_BYTES, Committed, R, count_rows
from qdp.format.manifest import Manifest, Reference, Root
from qdp.format.plan import AnyPlan, AnyReceipt, Contents, P, Plan
from qdp.format.receipt import Software
from qdp.preprocess.fitted import count_numbers, fitted_digest
from qdp.storage.base import MissingError, Store, UnavailableError

_CREATE_TRIES = 6
_PARALLEL_READS = 16
#: More would make the manifest too large for the operator to poll.
MOST_FITTED_IN_MANIFEST = 50_000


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


def stored_plan(store: Store, plan_id: str) -> Plan | None:
    key = keys.plan(plan_id)
    try:
        return Plan.from_json(store.read(key, MAX_DOCUMENT_BYTES), store.locate(key))
    except MissingError:
        return None


def publish_plan(store: Store, plan: P) -> tuple[P, Reference]:
    """Store the plan or adopt the one there, and prove that the store honours "create if absent"."""
    key = keys.plan(plan.id)
    data = create_or_adopt(store, key, ours := plan.to_json())
    check_conditional(store, key, data)
    if data != ours:
        plan = cast(P, plan.adopting(data, store.locate(key)))
    return plan, Reference(path=key, sha256=sha256(data))


def check_conditional(store: Store, key: str, data: bytes) -> None:
    """Create `key`, which already holds `data`, again. A store that allows it cannot commit safely."""
    if store.create(key, data):
        raise StoreError(
            f"The store of {printable(store.uri)} ignores conditional writes (If-None-Match), so two writers "
            "could corrupt an output. Use AWS S3, a recent MinIO, or a folder."
        )


def publish_receipt(store: Store, plan_id: str, receipt: R) -> R:
    """The receipt that counts for the shard: this one, unless another write of it was first."""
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
    """Free shards to be made again. Racing is safe: a manifest names data files, never receipts."""
    store.delete(keys.receipt(plan_id, shard) for shard in shards)


def commit(
    store: Store, plan_id: str, contents: Contents, receipts: Sequence[AnyReceipt], **fields: Any
) -> Committed:
    """Write the index and any circuit, then the manifest with its `fields`. Returns the manifest that won."""
    if lost := without_data(store, plan_id, dict(enumerate(receipts))):
        raise StoreError(
            f"The files of shards {abridge(map(str, lost))} are not in {printable(store.uri)}. Either they were "
            "deleted, or the workers do not share this folder."
        )
    rows, skipped = count_rows(contents, receipts)
    if not rows:
        raise InputError(f"All {skipped:,} rows are bad. Run without onBadRow: skip to see why.")
    index = b"".join(receipt.to_json() for receipt in receipts)
    index_key = keys.shard_index(plan_id, digest := sha256(index))
    create_or_adopt(store, index_key, index)
    fields |= {name: getattr(contents, name) for name in Contents.model_fields}
    if count_numbers(contents.preprocess or []) > MOST_FITTED_IN_MANIFEST:
        fields["preprocess"] = None
    if contents.circuit and contents.circuit.qasm:
        # In a file of its own, since a long circuit would make the manifest too large as well.
        create_or_adopt(store, key := keys.circuit(plan_id), text := contents.circuit.qasm.encode())
        fields["circuit"] = contents.circuit.without_text()
        fields["circuit_file"] = Reference(path=key, sha256=sha256(text))
    manifest = Manifest(
        preprocess_digest=fitted_digest(contents.preprocess or []),
        software=Software.current(),
        rows=rows,
        skipped_rows=skipped,
        bytes=sum(receipt.matrix_bytes for receipt in receipts),
        truncation=max(receipt.truncation or 0 for receipt in receipts) or None,
        shard_count=len(receipts),
        shard_index=Reference(path=index_key, sha256=digest),
        **fields,
    )
    data = manifest.to_json(indent=2)
    if manifest.format_version > 1:
        # The snapshot counts only once manifest.json names its folder, so one key decides among all formats.
        folder = keys.snapshot_folder(sha256(data))
        create_or_adopt(store, keys.snapshot(folder, keys.FIRST_SNAPSHOT), data)
        data = Root(format_version=2, snapshots=folder).to_json(indent=2)
    create_or_adopt(store, keys.MANIFEST, data)
    return Committed.require(store)


def sweep(output: Committed) -> tuple[int, int]:
    """Delete what we wrote and the manifest does not name. Returns how many files and bytes that was."""
    store, manifest = output.store, output.manifest
    plan_id = manifest.shard_index.path.partition("/")[0]
    named = {keys.MANIFEST, manifest.shard_index.path, keys.plan(plan_id), keys.circuit(plan_id)}
    for receipt in output.index():
        named |= {keys.receipt(plan_id, receipt.shard), *(file.path for file in receipt.files)}
    # A snapshot's document is never deleted, or a late writer could take its number.
    snapshots = f"{os.path.dirname(output.key)}/"
    ours = (entry for entry in store.entries() if keys.is_ours(entry.key))
    leftovers = [entry for entry in ours if entry.key not in named and not entry.key.startswith(snapshots)]
    for entry in leftovers:
        if entry.key.endswith(keys.UPLOADING):
            store.abort_uploads(entry.key.removesuffix(keys.UPLOADING))
    store.delete(entry.key for entry in leftovers)
    return len(leftovers), sum(entry.size for entry in leftovers)
