"""Reading the documents of a committed output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from qdp.document import Document, sha256
from qdp.errors import OutputError, abridge, printable
from qdp.format import keys
from qdp.format.manifest import Manifest, Reference, Root
from qdp.format.plan import AnyReceipt, Contents, Plan
from qdp.format.receipt import Receipt
from qdp.format.tiles import TileReceipt
from qdp.preprocess.fitted import Fitted, fitted_digest
from qdp.spec.encoding import QASM_DIGEST
from qdp.spec.uri import canonical_uri
from qdp.storage.base import MissingError, Store
from qdp.storage.listing import Listing

R = TypeVar("R", Receipt, TileReceipt)

MAX_MANIFEST_BYTES = 4 << 20
MAX_DOCUMENT_BYTES = 1 << 30
REPAIR = "To repair it, delete manifest.json and the damaged files, and run the job again."


class _Version(Document):
    format_version: int


@dataclass(frozen=True)
class Committed:
    store: Store
    manifest: Manifest
    #: Of the manifest's stored bytes.
    digest: str
    #: Where those bytes are: `manifest.json` in format 1, and a snapshot in format 2.
    key: str = keys.MANIFEST

    @classmethod
    def find(cls, store: Store) -> Self | None:
        try:
            data = store.read(keys.MANIFEST, MAX_MANIFEST_BYTES)
        except MissingError:
            return None
        if (key := _newest_snapshot(store, data) or keys.MANIFEST) != keys.MANIFEST:
            data = store.read(key, MAX_MANIFEST_BYTES)
        return cls(store, Manifest.from_json(data, store.locate(key)), f"sha256:{sha256(data)}", key)

    @classmethod
    def require(cls, store: Store) -> Self:
        if found := cls.find(store):
            return found
        first = next(iter(store.entries()), None)
        if first and keys.is_ours(first.key):
            raise OutputError(f"{printable(store.uri)} has no manifest yet. Run its job again to finish it.")
        advice = " A matrix in one file is read with numpy.load." * store.uri.endswith(".npy")
        raise OutputError(f"{printable(store.uri)} is not an output: it has no {keys.MANIFEST}.{advice}")

    def check_identity(self, identity: dict[str, Any]) -> None:
        """Where a job's qasmUri has not been read, as in the operator, any circuit's text passes."""
        spec = self.manifest.spec
        if bool(self.manifest.kernel) != ("rows" in identity):
            kind = "a kernel" if self.manifest.kernel else "an encode"
            raise OutputError(
                f"{printable(self.store.uri)} holds the output of {kind} job. Choose another output, or delete "
                "this one."
            )
        if self.manifest.circuit and isinstance(encoding := spec.get("encoding"), dict):
            identity = identity | {
                "encoding": {QASM_DIGEST: encoding.get(QASM_DIGEST), **identity["encoding"]}
            }
        if changes := differences(spec, identity):
            raise OutputError(
                printable(f"{self.store.uri} holds the output of another job: {'; '.join(changes):.500}. ")
                + "Choose another output, or delete this one."
            )

    def has_circuit_from(self, uri: str) -> bool:
        return bool(self.manifest.circuit and self.manifest.circuit.source == canonical_uri(uri))

    def check_inputs(self, listing: Listing, plan: Plan | None = None) -> None:
        """With the plan, local files are compared by their bytes, and the error names the files."""
        if self.manifest.inputs_digest == listing.digest:
            return
        now = {entry.key: entry.version for entry in listing.files}
        then = {file.path: file.version for file in plan.files} if plan else now
        if plan and plan.checksums and listing.checksums:
            now, then = listing.checksums, plan.checksums
            if now == then:
                return
        which = abridge(sorted({key for key, _ in now.items() ^ then.items()})) or "files"
        raise OutputError(
            f"{printable(self.store.uri)} was made from other input: {which} added, removed or modified since. "
            "Choose another output, or delete this one."
        )

    def check_present(self) -> None:
        """By a listing alone. `qdp verify` reads the bytes."""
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
        """None for a kernel matrix too, whose manifest says all that its plan does."""
        if not (reference := self.manifest.plan):
            return None
        data = self._read(reference)
        return None if self.manifest.kernel else Plan.from_json(data, self.store.locate(reference.path))

    def qasm(self) -> str:
        """The text of the circuit, for an output that has one."""
        if not self.manifest.circuit_file:
            raise OutputError(f"{printable(self.store.locate(self.key))} names no circuit file.")
        return self._read(self.manifest.circuit_file).decode(errors="replace")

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

    def _index(self, kind: type[R]) -> list[R]:
        """Checked against the manifest's totals."""
        manifest, place = self.manifest, self.store.locate(self.manifest.shard_index.path)
        receipts = [kind.from_json(line, place) for line in self._read(manifest.shard_index).splitlines()]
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

    def _read(self, reference: Reference) -> bytes:
        place = printable(self.store.locate(reference.path))
        try:
            data = self.store.read(reference.path, MAX_DOCUMENT_BYTES)
        except MissingError:
            raise OutputError(f"{place} is missing.") from None
        if sha256(data) != reference.sha256:
            raise OutputError(f"{place} is damaged: its SHA-256 is not the one in the manifest.")
        return data


def count_rows(contents: Contents, receipts: Sequence[AnyReceipt]) -> tuple[int, int]:
    """The rows that an output holds, and those that it left out."""
    if contents.kernel:
        return contents.kernel.rows.length, 0
    shards = [receipt for receipt in receipts if isinstance(receipt, Receipt)]
    return sum(shard.rows for shard in shards), sum(shard.skipped_rows for shard in shards)


def _newest_snapshot(store: Store, root: bytes) -> str | None:
    """The key of the manifest of an output in format 2, given its `manifest.json`."""
    try:
        if _Version.model_validate_json(root).format_version != 2:
            return None
    except ValidationError:
        return None  # Reading it as a manifest says what is wrong.
    folder = Root.from_json(root, store.locate(keys.MANIFEST)).snapshots
    first = keys.snapshot(folder, keys.FIRST_SNAPSHOT)
    found = {
        entry.key
        for entry in store.entries(folder)
        if keys.is_ours(entry.key) and entry.key.endswith(".json")
    }
    if max(found, default=first) > first:
        raise OutputError(
            f"{printable(store.uri)} has been changed since its first commit, and this release reads only an "
            "output's first snapshot. Upgrade qdp-encode."
        )
    if not found:
        raise OutputError(f"{printable(store.locate(first))} is missing. {REPAIR}")
    return max(found)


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
    """A section that is absent on one side is compared field by field."""
    return (there or {}, here or {}) if isinstance(there or here, dict) else (there, here)
