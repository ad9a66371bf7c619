"""The note of damaged files that `qdp verify --repair` leaves, and the repair that it calls for."""

from collections.abc import Iterable

from qdp.document import Document
from qdp.format import keys
from qdp.format.change import Change
from qdp.format.committed import MAX_DOCUMENT_BYTES, Committed
from qdp.storage.base import MissingError, crc64


class Damage(Document):
    """It counts only as long as the newest snapshot names one of the files."""

    files: list[str]
    """Data files. The shard index stands for all of the output's documents."""


def note_damage(output: Committed, files: Iterable[str]) -> None:
    """Record which files are damaged, for the job's next run to repair.

    The files are not deleted, so their sound parts can be read until that run has made them again.
    """
    data = Damage(files=sorted(files)).to_json(indent=2)
    output.store.put(keys.damage(output.folder), memoryview(data), crc64(data))


def noted_repair(output: Committed) -> Change | None:
    """The next change that the noted damage calls for, or None if there is none.

    It repairs the damaged shards of one plan, or replaces the whole output if a document is damaged.
    """
    store, key = output.store, keys.damage(output.folder)
    try:
        files = {*Damage.from_json(store.read(key, MAX_DOCUMENT_BYTES), store.locate(key)).files}
    except MissingError:
        return None
    if output.manifest.shard_index.path in files:
        return Change("replace", output)
    by_plan: dict[str, dict[int, int]] = {}
    for place, receipt in enumerate(output.index()):
        for path in files.intersection(file.path for file in receipt.files):
            by_plan.setdefault(keys.plan_of(path), {})[receipt.shard] = place
    return next((Change("repair", output, (), plan, shards) for plan, shards in by_plan.items()), None)
