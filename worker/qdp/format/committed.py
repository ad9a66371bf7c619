"""Reading the documents of a committed output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from qdp.calls import whole_number
from qdp.document import Document, sha256
from qdp.errors import OutputError, abridge, printable
from qdp.format import keys, snapshots
from qdp.format.manifest import Manifest, Part, Reference
from qdp.format.plan import AnyReceipt, Contents, Plan
from qdp.format.receipt import Receipt
from qdp.format.tiles import TileReceipt
from qdp.preprocess.fitted import Fitted, fitted_digest
from qdp.spec.encoding import QASM_DIGEST
from qdp.spec.uri import canonical_uri
from qdp.storage.base import MissingError, Store
from qdp.storage.listing import Listing

R = TypeVar("R", Receipt, TileReceipt)
D = TypeVar("D", bound=Document)

MAX_MANIFEST_BYTES = 4 << 20
MAX_DOCUMENT_BYTES = 1 << 30
REPAIR = "To repair it, run `qdp verify --repair` on it, and then its job again."
#: The end of the advice in most conflicts.
OR_REPLACE = "or set output.mode to replace (--mode replace)."


class LostError(OutputError):
    """A document that a manifest names is not there."""


@dataclass(frozen=True)
class Committed:
    """One snapshot of an output."""

    store: Store
    manifest: Manifest
    #: The SHA-256 of the manifest's stored bytes, as `sha256:<hex>`.
    digest: str
    #: The manifest's key: `manifest.json` in format 1, and the snapshot's own file in format 2.
    key: str = keys.MANIFEST

    @classmethod
    def find(cls, store: Store) -> Self | None:
        """The newest snapshot in the store, or None if nothing is committed there."""
        try:
            root = store.read(keys.MANIFEST, MAX_MANIFEST_BYTES)
        except MissingError:
            return None
        if not (folder := snapshots.folder_in(store, root)):
            return cls._of(store, keys.MANIFEST, root)
        found = cls._stored(
            store, key := keys.snapshot(folder, number := snapshots.newest_number(store, folder))
        )
        if not found and number == keys.FIRST_SNAPSHOT:  # It has just come from format 1.
            found = cls._stored(store, keys.snapshot(folder, 0))
        if not found:
            raise OutputError(
                f"{printable(store.locate(key))} is missing. Restore it, or delete manifest.json and run the job again."
            )
        return found

    @classmethod
    def require(cls, store: Store, snapshot: int | None = None) -> Self:
        if found := cls.find(store):
            return found if snapshot is None else found._earlier(whole_number("snapshot", snapshot, 0))
        first = next(iter(store.entries()), None)
        if first and keys.is_ours(first.key):
            raise OutputError(f"{printable(store.uri)} has no manifest yet. Run its job again to finish it.")
        advice = " A matrix in one file is read with numpy.load." * store.uri.endswith(".npy")
        raise OutputError(f"{printable(store.uri)} is not an output: it has no {keys.MANIFEST}.{advice}")

    @classmethod
    def _of(cls, store: Store, key: str, data: bytes) -> Self:
        return cls(store, Manifest.from_json(data, store.locate(key)), f"sha256:{sha256(data)}", key)

    @classmethod
    def _stored(cls, store: Store, key: str) -> Self | None:
        try:
            return cls._of(store, key, store.read(key, MAX_MANIFEST_BYTES))
        except MissingError:
            return None

    @property
    def folder(self) -> str:
        """The folder of the output's snapshots. In format 1, the folder that they will have in format 2."""
        return self.key.rpartition("/")[0] or keys.snapshot_folder(self.digest.removeprefix("sha256:"))

    @property
    def number(self) -> int:
        return keys.written_for(self.folder, self.key) or 0

    @property
    def plan_id(self) -> str:
        """The id of the plan that was committed as this snapshot."""
        return self.manifest.shard_index.path.rpartition("/")[0]

    def at(self, number: int) -> Self | None:
        """The snapshot of the same output that has this number, or None if there is none."""
        return self if number == self.number else self._stored(self.store, keys.snapshot(self.folder, number))

    def is_freed(self) -> bool:
        """Whether `qdp clean` has deleted this snapshot's files. The newest snapshot is never freed."""
        return not all(self.store.stat(part.path) for part in self.manifest.indexes)

    def _earlier(self, number: int) -> Self:
        place = printable(self.store.uri)
        if not (found := self.at(number)):
            raise OutputError(f"{place} has no snapshot {number}. Its newest is {self.number}.")
        if number < self.number and found.is_freed():
            raise OutputError(f"Snapshot {number} of {place} has been freed by `qdp clean --keep-snapshots`.")
        return found

    def check_kind(self, identity: dict[str, Any]) -> None:
        """Refuse a kernel job on an encode job's output, and the reverse. Not even a replace may change the kind."""
        if bool(self.manifest.kernel) != ("rows" in identity):
            kind = "a kernel" if self.manifest.kernel else "an encode"
            raise OutputError(
                f"{printable(self.store.uri)} holds the output of {kind} job. Choose another output, or delete "
                "this one."
            )

    def check_identity(self, identity: dict[str, Any]) -> None:
        """Refuse a job whose identity differs from the output's.

        If the job's qasmUri has not been read, as in the operator, the circuits' texts are not compared.
        """
        spec = self.manifest.spec
        self.check_kind(identity)
        if self.manifest.circuit and isinstance(encoding := spec.get("encoding"), dict):
            identity = identity | {
                "encoding": {QASM_DIGEST: encoding.get(QASM_DIGEST), **identity["encoding"]}
            }
        if changes := differences(spec, identity):
            raise OutputError(
                printable(f"{self.store.uri} holds the output of another job: {'; '.join(changes):.500}. ")
                + f"Choose another output, {OR_REPLACE}"
            )

    def has_circuit_from(self, uri: str) -> bool:
        return bool(self.manifest.circuit and self.manifest.circuit.source == canonical_uri(uri))

    def check_inputs(self, listing: Listing, plan: Plan | None = None) -> None:
        """Refuse input files that differ from those that the output was made from.

        If the `plan` is given, local files are compared by their checksums, and the error names the files.
        """
        if self.manifest.inputs_digest == listing.digest:
            return
        now = {entry.key: entry.version for entry in listing.files}
        then = {file.path: file.version for file in plan.files} if plan else now
        if plan and plan.checksums and listing.checksums:
            now, then = listing.checksums, plan.checksums
            if now == then:
                return
        modified = {key for key in now.keys() & then.keys() if now[key] != then[key]}
        changes = {
            "added": now.keys() - then.keys(),
            "removed": then.keys() - now.keys(),
            "modified": modified,
        }
        said = ", and ".join(f"{abridge(sorted(keys))} {how}" for how, keys in changes.items() if keys)
        raise self.other_input(said or "files added, removed or modified")

    def other_input(self, difference: str) -> OutputError:
        return OutputError(
            f"{printable(self.store.uri)} was made from other input: {difference} since. To add the rows of new "
            f"files, set output.mode to append. Otherwise choose another output, {OR_REPLACE}"
        )

    def check_present(self) -> None:
        """Refuse an output whose files are missing or cut short. This only lists them; `qdp verify` reads them."""
        sizes = {entry.key: entry.size for entry in self.store.entries()}
        files = (file for receipt in self.index() for file in receipt.files)
        lost = [file.path for file in files if sizes.get(file.path) != file.bytes]
        if (circuit := self.manifest.circuit_file) and not sizes.get(circuit.path):
            lost.append(circuit.path)
        if lost:
            raise OutputError(
                f"{printable(self.store.uri)} is damaged: {abridge(lost, 3)} missing or cut short. {REPAIR}"
            )

    def plan(self) -> Plan | None:
        """The snapshot's plan, or None if it has none.

        A kernel matrix also gives None, once its plan has been checked, since its manifest says all that the
        plan does.
        """
        if not (reference := self.manifest.plan):
            return None
        data = self.read(reference)
        return None if self.manifest.kernel else Plan.from_json(data, self.store.locate(reference.path))

    def qasm(self) -> str:
        """The text of the circuit, for an output that has one."""
        if not self.manifest.circuit_file:
            raise OutputError(f"{printable(self.store.locate(self.key))} names no circuit file.")
        return self.read(self.manifest.circuit_file).decode(errors="replace")

    def fitted(self) -> list[Fitted]:
        """The steps of preprocessing, checked against the manifest's digest."""
        steps, digest = self.manifest.preprocess, self.manifest.preprocess_digest
        if digest and not steps and (plan := self.plan()):
            steps = plan.preprocess
        if fitted_digest(steps or []) != digest:
            place = printable(self.store.locate(self.key))
            raise OutputError(f"{place} is damaged: its fitted values do not match their digest.")
        return steps or []

    def receipts(self) -> list[Receipt]:
        """The shard index of an encode job's output."""
        self.manifest.check_has_rows()
        return self._index(Receipt)

    def tiles(self) -> list[TileReceipt]:
        """The shard index of a kernel matrix."""
        assert self.manifest.kernel
        receipts = self._index(TileReceipt)
        if [receipt.tile for receipt in receipts] != self.manifest.kernel.tiles:
            place = printable(self.store.locate(self.manifest.shard_index.path))
            raise OutputError(f"{place} is damaged: its tiles are not those of the manifest's matrix.")
        return receipts

    def index(self) -> Sequence[AnyReceipt]:
        return self.tiles() if self.manifest.kernel else self.receipts()

    def receipts_in(self, part: Part) -> Sequence[AnyReceipt]:
        return self.lines(part, TileReceipt) if self.manifest.kernel else self.lines(part, Receipt)

    def _index(self, kind: type[R]) -> list[R]:
        """All the receipts in the shard index, checked against the manifest's totals."""
        manifest, place = self.manifest, self.store.locate(self.manifest.shard_index.path)
        receipts = [receipt for part in manifest.indexes for receipt in self.lines(part, kind)]
        rows, skipped = count_rows(manifest, receipts)
        for name, stated, found in (
            ("shardCount", manifest.shard_count, len(receipts)),
            ("rows", manifest.rows, rows),
            ("skippedRows", manifest.skipped_rows, skipped),
            ("bytes", manifest.bytes, sum(receipt.matrix_bytes for receipt in receipts)),
        ):
            if stated != found:
                raise OutputError(
                    f"{printable(place)} adds up to {name} {found}; the manifest says {stated}."
                )
        return receipts

    def lines(self, part: Part, kind: type[D]) -> list[D]:
        place = self.store.locate(part.path)
        return [kind.from_json(line, place) for line in self.read(part).splitlines()]

    def read(self, reference: Reference) -> bytes:
        place = printable(self.store.locate(reference.path))
        try:
            data = self.store.read(reference.path, MAX_DOCUMENT_BYTES)
        except MissingError:
            raise LostError(f"{place} is missing.") from None
        if sha256(data) != reference.sha256:
            raise OutputError(f"{place} is damaged: its SHA-256 is not the one in the manifest.")
        return data


def count_rows(contents: Contents, receipts: Sequence[AnyReceipt]) -> tuple[int, int]:
    """The number of rows that an output holds, and the number of bad rows that it left out."""
    if contents.kernel:
        return contents.kernel.rows.length, 0
    shards = [receipt for receipt in receipts if isinstance(receipt, Receipt)]
    return sum(shard.rows for shard in shards), sum(shard.skipped_rows for shard in shards)


def differences(
    there: Any, here: Any, path: str = "", sides: tuple[str, str] = ("there", "here")
) -> list[str]:
    if isinstance(there, dict) and isinstance(here, dict):
        return [
            change
            for name in sorted(there | here)
            for change in differences(
                *_both(there.get(name), here.get(name)), f"{path}.{name}".lstrip("."), sides
            )
        ]
    if path == f"encoding.{QASM_DIGEST}":
        # Where only one side has a circuit, the methods differ, and that says it all.
        return ["the texts of the circuits differ"] if there and here and there != here else []
    shown = ["left at its default" if value is None else repr(value) for value in (there, here)]
    return [] if there == here else [f"{path} is {shown[0]} {sides[0]} and {shown[1]} {sides[1]}"]


def _both(there: Any, here: Any) -> tuple[Any, Any]:
    """Replace a section that is absent on one side with an empty one, so that it is compared field by field."""
    return (there or {}, here or {}) if isinstance(there or here, dict) else (there, here)
