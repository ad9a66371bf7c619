"""Composing the manifest that a change leads to, and writing the documents that the manifest names."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from qdp.document import Document, sha256
from qdp.errors import InputError, OutputError
from qdp.format import keys
from qdp.format.change import Change
from qdp.format.committed import OR_REPLACE, Committed, count_rows
from qdp.format.held import files_of, held_files
from qdp.format.manifest import Manifest, Part, Reference
from qdp.format.plan import AnyReceipt, Contents, Plan
from qdp.format.receipt import Software
from qdp.preprocess.fitted import count_numbers, fitted_digest

#: The most fitted numbers that a manifest holds. More would make it too large for the operator to poll.
MOST_FITTED_IN_MANIFEST = 50_000
#: A snapshot is never deleted, and an output may have thousands. So those after the first are kept small.
_MOST_FITTED_IN_LATER_SNAPSHOTS = 200
#: Each part of a list has at least this many times the lines of the next. So n lines lie in about log n parts,
#: and each line is copied about log n times in all.
_GROWTH = 8


class Composer:
    def __init__(self, change: Change, plan_id: str, write: Callable[[str, bytes], object]) -> None:
        self._change, self._plan_id, self._write = change, plan_id, write

    def manifest(self, contents: Contents, receipts: Sequence[AnyReceipt], **fields: Any) -> Manifest:
        """Write the documents that the new manifest names, and return that manifest.

        `receipts` are those of the shards that this change made, and not those of earlier snapshots.
        """
        kind, base = self._change.kind, self._change.base
        if base and kind == "append":
            assert isinstance(contents, Plan)
            fields = dict(base.manifest) | fields | self._appended(base, contents, receipts)
        elif base and kind == "repair":
            fields = dict(base.manifest) | self._repaired(base, receipts) | {"timings": fields["timings"]}
        else:
            fields = self._whole(contents, receipts) | fields
        if count_numbers(fields["preprocess"] or []) > (
            _MOST_FITTED_IN_LATER_SNAPSHOTS if base else MOST_FITTED_IN_MANIFEST
        ):
            fields["preprocess"] = None
        if base or fields["format_version"] > 1:
            number, now = base.number + 1 if base else keys.FIRST_SNAPSHOT, datetime.now(UTC)
            fields = {"added_rows": fields["rows"]} | fields
            fields |= {
                "format_version": 2,
                "snapshot": number,
                "change": kind,
                "time": now.replace(microsecond=0),
            }
        return Manifest(**fields | {"software": Software.current()})

    def _whole(self, contents: Contents, receipts: Sequence[AnyReceipt]) -> dict[str, Any]:
        totals = _totals(contents, receipts)
        if not totals["rows"]:
            skipped = totals["skipped_rows"]
            raise InputError(f"All {skipped:,} rows are bad. Run without onBadRow: skip to see why.")
        fields = {name: getattr(contents, name) for name in Contents.model_fields}
        fields |= totals | self._index([], receipts)
        if contents.circuit and contents.circuit.qasm:
            # The text goes in a file of its own, since a long circuit would make the manifest too large.
            self._write(key := keys.circuit(self._plan_id), text := contents.circuit.qasm.encode())
            fields["circuit"] = contents.circuit.without_text()
            fields["circuit_file"] = Reference(path=key, sha256=sha256(text))
        digest = fitted_digest(contents.preprocess or [])
        return fields | {"preprocess_digest": digest, "truncation": _truncation(receipts)}

    def _appended(self, base: Committed, plan: Plan, receipts: Sequence[AnyReceipt]) -> dict[str, Any]:
        added, before, planned = _totals(plan, receipts), base.manifest, {file.path for file in plan.files}
        files = files_of(plan, (entry for entry in self._change.files if entry.key not in planned))
        if not before.input_lists:
            files = held_files(base) + files
        return {
            **{name: getattr(before, name) + count for name, count in added.items()},
            **self._index(before.indexes, receipts),
            "input_lists": self._extended(before.input_lists or [], files, keys.input_list),
            "added_rows": added["rows"],
            "truncation": _truncation([before, *receipts]),
        }

    def _repaired(self, base: Committed, receipts: Sequence[AnyReceipt]) -> dict[str, Any]:
        index = list(base.index())
        for receipt in receipts:
            if index[place := self._change.damaged[receipt.shard]].rows != receipt.rows:
                raise OutputError(
                    f"Shard {place} had {index[place].rows:,} rows, and has {receipt.rows:,} when this release "
                    f"makes it. Repair it with the release that wrote it, {OR_REPLACE}"
                )
            index[place] = receipt
        return self._index([], index) | {"added_rows": 0, "truncation": _truncation(index)}

    def _index(self, parts: list[Part], receipts: Sequence[AnyReceipt]) -> dict[str, Any]:
        *earlier, last = self._extended(parts, receipts, keys.shard_index)
        return {
            "earlier_indexes": earlier or None,
            "shard_index": Reference(path=last.path, sha256=last.sha256),
        }

    def _extended(
        self, parts: list[Part], lines: Sequence[Document], key: Callable[[str, str], str]
    ) -> list[Part]:
        """Write the new lines as the last part of a list, and return all the list's parts.

        Any small parts at the end of the list are merged into the new one.
        """
        data, count = b"".join(line.to_json() for line in lines), len(lines)
        while parts and parts[-1].lines < _GROWTH * count:
            assert self._change.base
            *parts, last = parts
            data, count = self._change.base.read(last) + data, count + last.lines
        self._write(path := key(self._plan_id, digest := sha256(data)), data)
        return [*parts, Part(path=path, sha256=digest, lines=count)]


def _totals(contents: Contents, receipts: Sequence[AnyReceipt]) -> dict[str, int]:
    rows, skipped = count_rows(contents, receipts)
    size = sum(receipt.matrix_bytes for receipt in receipts)
    return {"rows": rows, "skipped_rows": skipped, "bytes": size, "shard_count": len(receipts)}


def _truncation(parts: Sequence[AnyReceipt | Manifest]) -> float | None:
    return max(part.truncation or 0 for part in parts) or None
