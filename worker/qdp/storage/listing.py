"""Which files an input URI names, in the order that their rows take."""

import fnmatch
import hashlib
import itertools
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from qdp.errors import InputError, SpecError, abridge, printable, words
from qdp.spec.input import Input
from qdp.spec.uri import S3, canonical_uri
from qdp.storage.base import DeniedError, Entry, Store, checksum_of
from qdp.storage.partitions import TextKind, kinds_of, partition_of, select

#: Hugging Face writes these beside its data.
_DESCRIPTIONS = ("dataset_info.json", "state.json", "dataset_dict.json")
#: A local input up to this size is recognised by its checksums. A larger one would keep the workers waiting.
MAX_CHECKSUMMED_BYTES = 8 << 30
_SPLITS = {"train": ("train", "training"), "test": ("test", "testing", "val", "valid", "validation")}
_SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "csv": (".csv", ".tsv", ".csv.gz", ".tsv.gz"),
    "jsonl": (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"),
    "npy": (".npy",),
    "npz": (".npz",),
    "torch": (".pt", ".pth"),
    "safetensors": (".safetensors",),
    "hdf5": (".h5", ".hdf5"),
    "tensorproto": (".pb",),
}


class NoInputError(InputError):
    """The input has no files, or none that the filters leave."""


@dataclass(frozen=True)
class Listing:
    #: The store of the folder that the files' keys are relative to.
    store: Store
    #: All the data files, those that the filters rule out included.
    found: Sequence[Entry]
    #: Files in the folder that are neither data nor hidden.
    ignored: Sequence[str] = ()
    partition_keys: Mapping[str, TextKind] = field(default_factory=dict)
    #: The keys of the files whose partitions fail the filters. They may change without changing the job.
    ruled_out: Set[str] = frozenset()
    warnings: Sequence[str] = ()

    @cached_property
    def files(self) -> list[Entry]:
        return [entry for entry in self.found if entry.key not in self.ruled_out]

    @property
    def digest(self) -> str:
        return _digest(self.files)

    @cached_property
    def checksums(self) -> dict[str, str]:
        """The checksum of each file of a local input, by key. Empty for S3, and for a very large input.

        A local file's modification time changes even when it is written again with the same bytes.
        """
        if self.store.uri.startswith(S3) or sum(entry.size for entry in self.files) > MAX_CHECKSUMMED_BYTES:
            return {}
        with ThreadPoolExecutor(4) as pool:
            sums = pool.map(lambda entry: checksum_of(self.store, *entry), self.files)
            return {entry.key: checksum for entry, checksum in zip(self.files, sums, strict=True)}

    @property
    def content_digest(self) -> str:
        return _digest([(key, size, self.checksums.get(key, version)) for key, size, version in self.files])

    def require_files(self, wanted: Input) -> Self:
        if self.files:
            return self
        named = [f.column for f in wanted.filters if f.column in self.partition_keys]
        partitions = [partition_of(self.store.locate(entry.key)) for entry in self.found]
        found = dict.fromkeys(f"{key}={part.get(key) or 'null'}" for key in named for part in partitions)
        raise NoInputError(
            f"{printable(wanted.uri)}: no partition passes the filters. There is: {abridge(found)}."
        )


def named_format(key: str) -> str | None:
    """The format that a file's suffix stands for, or None."""
    return next((format for format, suffixes in _SUFFIXES.items() if key.lower().endswith(suffixes)), None)


def _digest(value: object) -> str:
    return "sha256:" + hashlib.sha256(json.dumps(value).encode()).hexdigest()


def list_wanted(wanted: Input, open_store: Callable[[str], Store]) -> Listing:
    """The input's files, of which the filters on partition keys may rule out some or all."""
    listing = list_input(wanted.uri, open_store, wanted.paths)
    partitions = [partition_of(listing.store.locate(entry.key)) for entry in listing.found]
    passed, warnings = select(wanted, partitions, keys := kinds_of(partitions))
    ruled_out = {entry.key for entry, passes in zip(listing.found, passed, strict=True) if not passes}
    warnings += _mixed_splits([entry.key for entry in itertools.compress(listing.found, passed)])
    return replace(listing, partition_keys=keys, ruled_out=ruled_out, warnings=warnings)


def _mixed_splits(keys: Sequence[str]) -> list[str]:
    examples = {}
    for key in keys:
        # The last such word counts, since a folder may be called `train_test_split`.
        named = [split for word in words(key) for split, names in _SPLITS.items() if word in names]
        examples[named[-1] if named else None] = key
    if not _SPLITS.keys() <= examples.keys():
        return []
    return [
        f"The input mixes train and test files, such as {abridge([examples['train'], examples['test']])}. A model "
        "that learns from this output has seen its test rows. Give each its own job, with input.paths or a glob."
    ]


def list_input(uri: str, open_store: Callable[[str], Store], paths: Sequence[str] = ()) -> Listing:
    """List the file at `uri`, the data files below a folder, or the matches of a glob.

    If `paths` are given, each of them is listed in that way below `uri`. Finding no file is an InputError.
    """
    uri = canonical_uri(uri)
    if not paths:
        return _list(uri, open_store)
    files: dict[str, Entry] = {}
    ignored: list[str] = []
    root = os.path.join(uri, "")
    for part in (_list(root + path, open_store) for path in paths):
        if not (prefix := os.path.join(part.store.uri, "")).startswith(root):
            raise SpecError("input.uri: with input.paths it must be a folder, and not a glob.")
        ignored += (prefix.removeprefix(root) + key for key in part.ignored)
        for entry in part.files:
            if (key := prefix.removeprefix(root) + entry.key) in files:
                raise SpecError(f"input.paths: {printable(key)} is named twice, and can be read only once.")
            files[key] = entry._replace(key=key)
    return Listing(open_store(uri), list(files.values()), ignored)


def _list(uri: str, open_store: Callable[[str], Store]) -> Listing:
    (parent, _, name), denied = uri.rpartition("/"), False
    try:
        if parent != S3[:-1] and (entry := (store := open_store(parent or "/")).stat(name)):
            return Listing(store, [entry])
    except DeniedError:  # Rights to `data/digits/*` are none to the key `data/digits`.
        denied = True
    # A folder may well be called `runs [old]`, so the URI is a glob only where it names nothing as it stands.
    store, pattern = open_store(uri), list[str]()
    entries = list(store.entries())
    if not entries and (split := split_glob(uri))[1]:
        store, pattern = open_store(split[0]), split[1]
        entries = list(store.entries())
    files, ignored = [], []
    for entry in sorted(entries, key=lambda entry: _natural(entry.key)):
        parts = entry.key.split("/")
        # A match may be a folder, and then stands for the data files below it.
        depth = next((n for n in range(len(parts), -1, -1) if _matches(pattern, parts[:n])), None)
        if depth is None or any(map(_is_hidden, parts[depth:])):
            continue
        if depth == len(parts) or named_format(entry.key):
            files.append(entry)
        elif parts[-1] not in _DESCRIPTIONS:
            ignored.append(entry.key)
    if not files:
        found = f"no data files here, only {abridge(ignored)}" if ignored else "no such files"
        advice = " To read them whatever their names, use a glob such as `*`." * bool(ignored)
        if "//" in uri.removeprefix(S3):
            advice = " On S3, `//` is not the same as `/`."
        elif denied and not ignored:
            advice = " If it is one object, the credentials may not read it."
        raise NoInputError(f"{printable(uri)}: {found}.{advice}")
    for key in (entry.key for entry in files):
        if re.search("[\ud800-\udfff]", key):
            raise InputError(f"{printable(store.locate(key))}: the name is not valid UTF-8. Rename the file.")
    return Listing(store, files, ignored)


def split_glob(uri: str) -> tuple[str, list[str]]:
    parts = uri.split("/")
    for n, part in enumerate(parts):
        if re.search(r"[*?\[]", part) and not os.path.isdir("/".join(parts[: n + 1])):
            return "/".join(parts[:n]) or "/", parts[n:]
    return uri, []


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    reachable = {0}
    for glob in pattern:
        if glob == "**":
            for n, part in enumerate(parts):
                if n in reachable and not _is_hidden(part):
                    reachable.add(n + 1)
        else:
            reachable = {n + 1 for n in reachable if n < len(parts) and _part_matches(glob, parts[n])}
    return len(parts) in reachable


def _part_matches(glob: str, part: str) -> bool:
    return fnmatch.fnmatchcase(part, glob) and (_is_hidden(glob) or not _is_hidden(part))


def _is_hidden(part: str) -> bool:
    """Whether a name is a dot file or a marker such as _SUCCESS. A partition such as `_day=1` is not hidden."""
    return part.startswith(".") or (part.startswith("_") and "=" not in part)


def _natural(key: str) -> tuple[list[list[str | int]], str]:
    """A sort key that puts part-2 before part-10."""
    pieces = (re.split(r"([0-9]+)", part) for part in key.split("/"))
    return [[int(p) if n % 2 else p for n, p in enumerate(part)] for part in pieces], key
